//! Displays a run's progress: as a progress bar on a terminal, and otherwise as periodic log lines.

use std::time::{Duration, Instant};

use benchfleet_shared::api::{RunReport, RunState};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::show::strip_control_characters;

const LOG_INTERVAL: Duration = Duration::from_secs(15);

pub struct ProgressDisplay {
    bar: ProgressBar,
    last_logged_at: Instant,
}

impl ProgressDisplay {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed_precise} {bar:24} {pos}/{len} {wide_msg}")
            .expect("the progress bar template is valid");
        Self {
            bar: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
            last_logged_at: Instant::now(),
        }
    }

    pub fn show_report(&mut self, report: &RunReport) {
        let iter_searches = || report.searches.iter();
        let planned_count: i64 = iter_searches().map(|search| search.planned).sum();
        let settled_count: i64 = iter_searches()
            .map(|search| if search.state == RunState::Running { search.settled } else { search.planned })
            .sum();
        let Some(search) = iter_searches().find(|search| search.state == RunState::Running) else { return };
        let best_time = search.best_ns.map_or("no timing yet".into(), |time| format!("best {time}"));
        let stage = if search.planned > 0 && search.settled >= search.planned { ", in the final" } else { "" };
        let message = strip_control_characters(&format!("{} {}: {best_time}{stage}", search.workload, search.problem));
        if self.bar.is_hidden() && self.last_logged_at.elapsed() > LOG_INTERVAL {
            eprintln!("{settled_count}/{planned_count} trials; {message}");
            self.last_logged_at = Instant::now();
        }
        self.bar.set_length(planned_count as u64);
        self.bar.set_position(settled_count as u64);
        self.bar.set_message(message);
    }
}
