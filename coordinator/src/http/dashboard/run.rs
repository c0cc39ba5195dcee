//! The run page: the run's progress, the best time of one search against its trial count, and the failures.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::{
    api::{FailedTrial, FailureList, RunState, SearchReport},
    ids::RunId,
    measurement::Nanos,
    pagination::FailureQuery,
    values::Descriptor,
};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    front_page::{render_changed_picks, render_run_overview},
    layout::{
        Page, PageResult, ROWS_PER_PAGE, build_url, render_badge, render_pager, render_table, render_text, {self},
    },
    plot::{Axis, Plot, PlotColor, WIDE_FIGURE},
};
use crate::{
    http::extract::{Path, Query},
    services::{overviews::OverviewService, reports::ReportService, runs::RunService},
};

/// Trials slower than this multiple of the best time are omitted, because they would compress the time axis.
const MAX_PLOTTED_SLOWDOWN: f64 = 5.0;
const MAX_MARKERS: usize = 600;
const MAX_SHOWN_CAUSES: usize = 20;
const MAX_EXAMPLES_PER_CAUSE: usize = 5;

#[derive(Deserialize)]
pub struct RunPageQuery {
    search: Option<usize>,
    #[serde(default)]
    offset: u32,
}

fn plot_search_trace(search: &SearchReport, trials: &[(Descriptor, Option<Nanos>)]) -> Markup {
    let timed_trials = (1..)
        .zip(trials)
        .filter_map(|(trial_number, (params, time))| Some((f64::from(trial_number), params, (*time)?)))
        .collect_vec();
    let Some(best_time) = timed_trials.iter().map(|(.., time)| *time).min() else { return html! {} };
    let max_plotted_ns = MAX_PLOTTED_SLOWDOWN * best_time.as_f64();
    let mut plot = Plot::new(Axis::for_counts("Trials").with_value(0.0), Axis::for_times());
    let mut steps = Vec::new();
    let mut best_so_far = Nanos(i64::MAX);
    for (index, &(trial_number, params, time)) in
        timed_trials.iter().enumerate().filter(|(_, (.., time))| time.as_f64() <= max_plotted_ns)
    {
        let is_new_best = time < best_so_far;
        if is_new_best {
            steps.extend(steps.last().map(|&(_, previous_best)| (trial_number, previous_best)));
            steps.push((trial_number, time.as_f64()));
            best_so_far = time;
        }
        if is_new_best || index.is_multiple_of(timed_trials.len().div_ceil(MAX_MARKERS)) {
            plot.add_marker(
                if is_new_best { PlotColor::Main } else { PlotColor::Quiet },
                (trial_number, time.as_f64()),
                format!("Trial {trial_number}: {time} with {params}"),
            );
        }
    }
    plot.add_line(PlotColor::Main, steps.into_iter().chain([(trials.len() as f64, best_time.as_f64())]));
    plot.add_legend([(PlotColor::Main, "best so far"), (PlotColor::Quiet, "other trials, up to five times the best")]);
    plot.render_figure(&format!("{} {} on {}", search.workload, search.problem, search.device_class), WIDE_FIGURE)
}

fn render_failure_cause(trials: &[&FailedTrial]) -> Markup {
    let FailedTrial { workload, status, message, .. } = trials[0];
    html! {
        details {
            summary {
                (render_badge(status)) " " (trials.len()) " in " (workload) span.quiet {
                    ": " (format!("{:.110}", message.lines().next().unwrap_or_default()))
                }
            }
            ul {
                @for trial in trials.iter().take(MAX_EXAMPLES_PER_CAUSE) {
                    li { code { (trial.params.to_string()) } " for " (trial.problem.to_string()) " on " (trial.node) }
                }
            }
            pre { (format!("{message:.8000}")) }
        }
    }
}

pub async fn show_run(
    State(run_service): State<Arc<RunService>>,
    State(report_service): State<Arc<ReportService>>,
    State(overview_service): State<Arc<OverviewService>>,
    Path(run): Path<RunId>,
    Query(query): Query<RunPageQuery>,
) -> PageResult {
    let searches = run_service.get_search_progress(run).await?.searches;
    let report = report_service.build_report(run).await?;
    let failures = FailureList { failures: run_service.list_failures(run, &FailureQuery::default()).await? };
    let default_index = searches
        .iter()
        .position_min_by_key(|search| (search.best_ns.is_none(), search.state != RunState::Running, -search.settled));
    let search_index = query.search.filter(|index| *index < searches.len()).or(default_index).unwrap_or(0);
    let trials = overview_service.get_search_trace(run, search_index).await?;
    let build_search_url = |index: usize, offset: &str| {
        build_url(&["runs", &run.to_string()], &[("search", &index.to_string()), ("offset", offset)])
    };
    let render_row = |(index, search): (usize, &SearchReport)| {
        let workload_url = build_url(&["workloads", &search.workload], &[("track", &report.summary.track)]);
        let search_url = build_search_url(index, &query.offset.to_string());
        vec![
            html! { a href=(workload_url) { (search.workload) } },
            html! {
                a href=(search_url) aria-current=[(index == search_index).then_some("true")] {
                    (search.problem.to_string())
                }
            },
            render_text(&search.device_class),
            html! { (render_badge(search.state)) " " (search.message.as_deref().unwrap_or_default()) },
            html! {
                span.nowrap {
                    progress value=(search.settled) max=(search.planned.max(1)) {}
                    " " (search.settled) "/" (search.planned)
                }
            },
            render_text(search.best_ns.map_or_default(|time| time.to_string())),
        ]
    };
    let offset = query.offset as usize;
    let causes = failures.group_by_cause();
    let content = html! {
        (render_run_overview(&report))
        @if let Some(search) = searches.get(search_index) { (plot_search_trace(search, &trials)) }
        @if !report.findings.is_empty() {
            h2 { "Findings" }
            (layout::render_findings(report.findings.iter().take(ROWS_PER_PAGE)))
        }
        (render_changed_picks(&report))
        @if !causes.is_empty() {
            h2 { "Failures, by cause" }
            @for trials in causes.iter().take(MAX_SHOWN_CAUSES) { (render_failure_cause(trials)) }
        }
        @if !searches.is_empty() {
            h2 { "Searches" }
            (render_table(&["Workload", "Problem", "Class", "State", "Trials", ">Best"],
                searches.iter().enumerate().skip(offset).take(ROWS_PER_PAGE).map(render_row)))
            (render_pager(offset, searches.len() > offset + ROWS_PER_PAGE,
                |offset| build_search_url(search_index, offset)))
        }
    };
    Ok(Page::new(format!("Run {run}"), content).with_auto_refresh(report.summary.state == RunState::Running))
}
