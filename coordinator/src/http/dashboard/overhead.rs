//! The overhead page: compares a command's variants with their baseline, with confidence intervals.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::overhead::{OverheadQuery, OverheadRow};
use itertools::Itertools;
use maud::{Markup, html};

use super::{
    layout::{PageResult, ROWS_PER_PAGE, build_url, render_empty_state, render_table, render_text},
    plot::{Axis, FigureSize, Plot, PlotColor},
    workload::{WorkloadPageQuery, WorkloadView},
};
use crate::{
    http::extract::{Path, Query},
    services::{catalogue::CatalogueService, reports::ReportService},
};

const MAX_PLOTTED_ROWS: usize = 16;

fn plot_intervals(metric: &str, rows: &[&OverheadRow]) -> Markup {
    let rows = rows.iter().take(MAX_PLOTTED_ROWS).rev().collect_vec();
    let names = rows.iter().map(|row| row.variant.clone()).collect();
    let mut plot = Plot::new(
        Axis::for_percentages("Overhead, with its 95% interval").with_value(0.0),
        Axis::for_categories("", names),
    );
    plot.add_line(PlotColor::Quiet, [(0.0, -0.4), (0.0, rows.len() as f64 - 0.6)]);
    for (position, row) in (0..).map(f64::from).zip(&rows) {
        let figures = &row.statistics;
        let [overhead, interval] = figures.format_percentages();
        let color = match figures.overhead_pct {
            _ if !figures.significant => PlotColor::Quiet,
            Some(..0.0) => PlotColor::Good,
            _ => PlotColor::Bad,
        };
        plot.add_line(color, figures.interval_pct.into_iter().flatten().map(|bound| (bound, position)));
        let tooltip = format!("{} for {} on {}: {overhead} ({interval})", row.variant, row.problem, row.node);
        plot.add_marker(color, (figures.overhead_pct.unwrap_or(0.0), position), tooltip);
    }
    plot.render_figure(
        &metric.replace('_', " "),
        FigureSize { width: 540, height: 80 + 32 * rows.len() as u32, left_label_width: 150 },
    )
}

pub async fn show_overhead(
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(report_service): State<Arc<ReportService>>,
    Path(name): Path<String>,
    Query(query): Query<WorkloadPageQuery>,
) -> PageResult {
    let view = WorkloadView::load(&catalogue_service, name, &query).await?;
    let rows = report_service
        .list_overhead_rows(&view.name, &OverheadQuery { track: view.track.clone(), run: None, limit: None, offset: 0 })
        .await?;
    let Some(first_row) = rows.first() else {
        return Ok(view.create_page(
            "overhead",
            render_empty_state("No variant has been measured. Add a `[[variant]]` to a command workload, and run it."),
        ));
    };
    let filter_by_metric = |metric: &str| {
        rows.iter().filter(|row| row.statistics.metric == metric && row.statistics.overhead_pct.is_some()).collect_vec()
    };
    let render_row = |row: &OverheadRow| {
        let figures = &row.statistics;
        let [overhead, interval] = figures.format_percentages();
        let variant = html! { (row.variant) span.quiet { " " (row.revision.iter().chain(&row.mode).join(", ")) } };
        let overhead = html! { @if figures.significant { strong { (overhead) } } @else { span.quiet { (overhead) } } };
        vec![
            variant,
            render_text(&row.problem),
            render_text(&figures.metric),
            render_text(figures.format_value(figures.baseline_mean)),
            render_text(figures.format_value(figures.mean)),
            overhead,
            render_text(interval),
            render_text(figures.format_event_costs()),
        ]
    };
    let headings = ["Variant", "Problem", "Metric", ">Baseline", ">Mean", ">Overhead", ">95% interval", "Each event"];
    let content = html! {
        p.quiet {
            a href=(build_url(&["runs", &first_row.run.to_string()], &[])) { "Run " (first_row.run.0) }
            ", " (first_row.statistics.count) " rounds. Grey is within the noise."
        }
        .figures { @for metric in ["wall_time", "reported_time", "cpu_time", "peak_resident_memory"] {
            @let metric_rows = filter_by_metric(metric);
            @if !metric_rows.is_empty() { (plot_intervals(metric, &metric_rows)) }
        } }
        (render_table(&headings, rows.iter().take(5 * ROWS_PER_PAGE).map(render_row)))
    };
    Ok(view.create_page("overhead", content))
}
