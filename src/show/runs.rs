//! Formats runs and their failures.

use benchfleet_shared::{
    api::{FailedTrial, FailureList, RunList, RunReport, RunSummary, SearchReport},
    measurement::Status,
};
use itertools::Itertools;

use super::{format_local_time, format_table, picks::format_picks, probes::format_probe_results};

/// The maximum number of descriptors that are listed for one failure cause.
const MAX_EXAMPLES_PER_CAUSE: usize = 5;

pub fn format_runs(RunList { runs }: &RunList) -> String {
    if runs.is_empty() {
        return "No runs yet. Start one with `benchfleet run FILE`.".into();
    }
    let format_row = |run: &RunSummary| {
        let state = run.state.to_string();
        let started = format_local_time(run.started_at);
        [
            run.run.to_string(),
            state,
            started,
            run.format_duration(),
            run.schedule.clone().unwrap_or_default(),
            run.track.clone(),
            run.workloads.join(", "),
        ]
    };
    format_table(
        [">Run", "State", "Started", ">Duration", "Schedule", "Track", "Workloads"],
        runs.iter().map(format_row),
    )
}

/// Formats the summary that `run` prints when the run has ended.
pub fn format_run_summary(report: &RunReport) -> String {
    let run = report.summary.run;
    let state = report.summary.state;
    let measured_count: i64 = report.trials.values().sum();
    let counts = report.trials.iter().map(|(status, count)| format!("{count} {status}")).join(", ");
    let counts = if measured_count > 0 { format!(" ({counts})") } else { String::new() };
    let mut text = if report.picks.is_empty() { String::new() } else { format_picks(&report.picks) + "\n" };
    if !report.probes.is_empty() {
        text += &(format_probe_results(&report.probes) + "\n");
    }
    text += &format!(
        "Run {run}: {state} after {}. Trials: {measured_count} measured{counts}, {} reused.\n",
        report.summary.format_duration(),
        report.reused
    );
    if report.trials.keys().any(|status| !matches!(status, Status::Ok | Status::Unsupported)) {
        text += &format!("`benchfleet failures {run}` shows why trials failed.\n");
    }
    text
}

pub fn format_run_details(report: &RunReport) -> String {
    let format_row = |search: &SearchReport| {
        let trials = format!("{}/{}", search.settled, search.planned);
        let best = search.best_ns.map(|time| time.to_string());
        let SearchReport { workload, problem, device_class, state, .. } = search;
        [
            workload.clone(),
            problem.to_string(),
            device_class.clone(),
            state.to_string(),
            trials,
            best.unwrap_or_default(),
        ]
    };
    let searches = format_table(
        ["Workload", "Problem", "Class", "State", ">Trials", ">Best"],
        report.searches.iter().map(format_row),
    );
    format!("{searches}\n{}{}", format_run_summary(report), report.collect_warnings().join("\n"))
}

/// Formats the failures of at most `max_cause_count` causes, the most frequent first.
pub fn format_failures(failures: &FailureList, max_cause_count: usize) -> String {
    if failures.failures.is_empty() {
        return "No trial failed.".into();
    }
    let format_section = |trials: Vec<&FailedTrial>| {
        let FailedTrial { workload, status, message, .. } = trials[0];
        let examples = trials
            .iter()
            .take(MAX_EXAMPLES_PER_CAUSE)
            .map(|trial| format!("  {} for {} on {}\n", trial.params, trial.problem, trial.node))
            .join("");
        let omitted_text = if trials.len() > MAX_EXAMPLES_PER_CAUSE {
            format!("  and {} more\n", trials.len() - MAX_EXAMPLES_PER_CAUSE)
        } else {
            String::new()
        };
        format!(
            "{workload}: {} {status}\n{examples}{omitted_text}{}\n",
            trials.len(),
            message.lines().map(|line| format!("  | {line}")).join("\n")
        )
    };
    failures.group_by_cause().into_iter().take(max_cause_count).map(format_section).join("\n")
}
