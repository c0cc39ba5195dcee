//! The pages that list findings, workloads and runs.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::{
    api::{RunSummary, WorkloadSummary},
    finding::FindingQuery,
    pagination::{NameQuery, RunQuery},
};
use maud::html;

use super::layout::{
    Page, PageResult, ROWS_PER_PAGE, build_url, format_date, render_badge, render_empty_state, render_pager,
    render_table, render_text, {self},
};
use crate::{
    http::extract::Query,
    services::{catalogue::CatalogueService, findings::FindingService, runs::RunService},
};

/// Queries fetch one extra row to detect whether there is a next page.
const QUERY_LIMIT: Option<u32> = Some(ROWS_PER_PAGE as u32 + 1);

pub async fn show_findings(
    State(finding_service): State<Arc<FindingService>>,
    Query(query): Query<FindingQuery>,
) -> PageResult {
    let findings = finding_service.list_findings(&FindingQuery { limit: QUERY_LIMIT, ..query.clone() }).await?.findings;
    let build_findings_url = |open: bool, offset: &str| {
        let workload = query.workload.as_deref().unwrap_or_default();
        let node = query.node.as_deref().unwrap_or_default();
        let kind = query.kind.map_or_default(|kind| kind.to_string());
        let open = if open { "true" } else { "" };
        build_url(
            &["findings"],
            &[
                ("track", &query.track),
                ("workload", workload),
                ("node", node),
                ("kind", &kind),
                ("open", open),
                ("offset", offset),
            ],
        )
    };
    let content = html! {
        nav.tabs {
            @for (open, name) in [(false, "All"), (true, "Open")] {
                a href=(build_findings_url(open, "")) aria-current=[(open == query.open).then_some("page")] { (name) }
            }
        }
        @if findings.is_empty() {
            (render_empty_state("No findings. \
                They need six results of a descriptor on a device, as `benchfleet schedule` gathers them."))
        } @else {
            (layout::render_findings(findings.iter().take(ROWS_PER_PAGE)))
            (render_pager(query.offset as usize, findings.len() > ROWS_PER_PAGE,
                |offset| build_findings_url(query.open, offset)))
            p.quiet { "To close one: " code { "benchfleet acknowledge ID --note TEXT" } }
        }
    };
    Ok(Page::new("Findings", content))
}

pub async fn show_workloads(
    State(catalogue_service): State<Arc<CatalogueService>>,
    Query(query): Query<NameQuery>,
) -> PageResult {
    let query = NameQuery { limit: QUERY_LIMIT, ..query };
    let workloads = query.filter_items(catalogue_service.list_workloads().await?, |workload| &workload.name);
    let search_text = query.contains.as_deref().unwrap_or_default();
    let render_row = |workload: &WorkloadSummary| {
        vec![
            html! { a href=(build_url(&["workloads", &workload.name], &[])) { (workload.name) } },
            render_text(workload.measurements),
        ]
    };
    let content = html! {
        form.filter {
            input name="contains" value=(search_text) placeholder="Part of a name" aria-label="Part of a name";
            button { "Find" }
        }
        @if workloads.is_empty() {
            (render_empty_state("No such workloads. `benchfleet run FILE` and `benchfleet import FILE` make one."))
        } @else {
            .slim {
                (render_table(&["Workload", ">Measurements"], workloads.iter().take(ROWS_PER_PAGE).map(render_row)))
            }
        }
        (render_pager(query.offset as usize, workloads.len() > ROWS_PER_PAGE,
            |offset| build_url(&["workloads"], &[("contains", search_text), ("offset", offset)])))
    };
    Ok(Page::new("Workloads", content))
}

pub async fn show_runs(State(run_service): State<Arc<RunService>>, Query(query): Query<RunQuery>) -> PageResult {
    // The page is short because a run's state is aggregated from its searches, and a nightly run has thousands.
    const RUNS_PER_PAGE: usize = 20;
    let query = RunQuery { limit: Some(RUNS_PER_PAGE as u32), ..query };
    let runs = run_service.list_runs(&query).await?;
    let offset = (query.offset as usize + RUNS_PER_PAGE).to_string();
    let track = query.track.as_deref().unwrap_or_default();
    let schedule = query.schedule.as_deref().unwrap_or_default();
    let workload = query.workload.as_deref().unwrap_or_default();
    let older_url =
        build_url(&["runs"], &[("track", track), ("schedule", schedule), ("workload", workload), ("offset", &offset)]);
    let render_row = |summary: &RunSummary| {
        let run_link =
            html! { a href=(build_url(&["runs", &summary.run.to_string()], &[])) { "Run " (summary.run.0) } };
        let schedule = summary.schedule.as_deref().unwrap_or_default();
        vec![
            run_link,
            render_badge(summary.state),
            render_text(format_date(summary.started_at)),
            render_text(summary.format_duration()),
            render_text(schedule),
            render_text(&summary.track),
            render_text(format!("{:.200}", summary.workloads.join(", "))),
        ]
    };
    let content = html! {
        @if runs.is_empty() {
            (render_empty_state("No runs. Start one with `benchfleet run FILE`."))
        } @else {
            (render_table(&["Run", "State", "Started", ">Duration", "Schedule", "Track", "Workloads"],
                runs.iter().map(render_row)))
        }
        @if runs.len() == RUNS_PER_PAGE {
            nav.pager { a href=(older_url) { "Older →" } }
        }
    };
    Ok(Page::new("Runs", content))
}
