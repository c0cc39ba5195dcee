//! The pages for one cell, a problem on a device class: the effect of each parameter, and the history.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::{
    api::{HistoryQuery, PickQuery},
    finding::{Finding, FindingKind, FindingQuery},
    parameter_sensitivity::ValueSensitivity,
    pick::{Pick, PickChange},
};
use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    layout::{
        PageResult, format_date, render_code, render_empty_state, render_table, render_text, {self},
    },
    plot::{Axis, NARROW_FIGURE, Plot, PlotColor, WIDE_FIGURE},
    workload::{NO_PICKS_HINT, WorkloadPageQuery, WorkloadView},
};
use crate::{
    http::extract::{Path, Query},
    services::{
        catalogue::CatalogueService,
        findings::FindingService,
        overviews::{MAX_SAMPLED_DESCRIPTORS, OverviewService, SeriesPoint},
        picks::PickService,
    },
};

const SECONDS_PER_DAY: f64 = 86_400.0;
const MAX_CELL_OPTIONS: usize = 1000;

/// Returns the pick of the requested cell, or else the first pick, and the form that selects a cell.
fn select_cell<'a>(view: &WorkloadView, picks: &'a [Pick]) -> Option<(&'a Pick, Markup)> {
    let selected = picks.iter().find_or_first(|pick| view.cell.is_none_or(|cell| cell == view.get_pick_cell(pick)))?;
    let other_picks = picks.iter().take(MAX_CELL_OPTIONS).filter(|pick| *pick != selected);
    let form = html! {
        form.filter {
            input type="hidden" name="track" value=(view.track);
            select name="cell" aria-label="Problem and class" {
                @for pick in [selected].into_iter().chain(other_picks) {
                    option value=(view.get_pick_cell(pick).to_string()) {
                        (pick.problem.to_string()) " on " (pick.device_class)
                    }
                }
            }
            button { "Show" }
        }
    };
    Some((selected, form))
}

fn plot_parameter_effect(effects: &[ValueSensitivity]) -> Markup {
    let names = effects.iter().map(|effect| effect.value.to_string()).collect();
    let mut plot = Plot::new(
        Axis::for_categories(&effects[0].parameter, names),
        Axis::for_percentages("Of the best speed").with_value(0.0).with_value(100.0),
    );
    for (position, effect) in (0..).map(f64::from).zip(effects) {
        let median = 100.0 * effect.median_efficiency;
        let best = 100.0 * effect.best_efficiency;
        let tooltip = format!(
            "{}={}: best {best:.1}%, median {median:.1}% of {} descriptors",
            effect.parameter, effect.value, effect.measurements
        );
        plot.add_line(PlotColor::Grid, [(position, median), (position, best)]);
        plot.add_marker(PlotColor::Quiet, (position, median), tooltip.clone());
        plot.add_marker(PlotColor::Main, (position, best), tooltip);
    }
    plot.add_legend([(PlotColor::Main, "best"), (PlotColor::Quiet, "median")]);
    plot.render_figure(&effects[0].parameter, NARROW_FIGURE)
}

pub async fn show_parameters(
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(pick_service): State<Arc<PickService>>,
    State(overview_service): State<Arc<OverviewService>>,
    Path(name): Path<String>,
    Query(query): Query<WorkloadPageQuery>,
) -> PageResult {
    let view = WorkloadView::load(&catalogue_service, name, &query).await?;
    let picks = pick_service.find_best_picks(&view.name, &PickQuery::from_track(&view.track)).await?;
    let Some((pick, form)) = select_cell(&view, &picks) else {
        return Ok(view.create_page("parameters", render_empty_state(NO_PICKS_HINT)));
    };
    let (effects, descriptor_count) = overview_service.get_parameter_sensitivities(pick, &view.track).await?;
    let varied_parameters =
        effects.chunk_by(|left, right| left.parameter == right.parameter).filter(|group| group.len() > 1).collect_vec();
    let content = html! {
        (form)
        @if varied_parameters.is_empty() {
            (render_empty_state("Only one value of each parameter has a time here. \
                List more under `[params]`, and run it again."))
        } @else {
            p.quiet {
                "Among the " (descriptor_count) " descriptors with a time" @if descriptor_count > MAX_SAMPLED_DESCRIPTORS {
                    ", sampled evenly by rank"
                }
                ". A search favours good ones, so medians flatter."
            }
            .figures { @for group in varied_parameters { (plot_parameter_effect(group)) } }
        }
    };
    Ok(view.create_page("parameters", content))
}

fn to_epoch_days(timestamp: Timestamp) -> f64 {
    timestamp.as_second() as f64 / SECONDS_PER_DAY
}

fn plot_time_series(caption: &str, points: &[SeriesPoint], findings: &[&Finding]) -> Markup {
    let first_day = to_epoch_days(points[0].measured_at);
    let last_day = to_epoch_days(points[points.len() - 1].measured_at);
    let date_format = if last_day - first_day < 7.0 { "%b %d %H:%M" } else { "%b %d %Y" };
    let format_label = |days: f64| {
        Timestamp::from_second((days * SECONDS_PER_DAY) as i64)
            .map_or_default(|timestamp| timestamp.strftime(date_format).to_string())
    };
    let mut plot = Plot::new(
        Axis::new("Date (UTC)", format_label).with_value(first_day - 0.01).with_value(last_day + 0.01),
        Axis::for_times(),
    );
    let (low, high) = points.iter().map(|point| point.total_ns.as_f64()).minmax().into_option().unwrap_or_default();
    for point in points {
        let covers_point = |finding: &&Finding| {
            let is_same_device =
                (finding.node.as_ref(), finding.device.as_ref()) == (Some(&point.node), Some(&point.device));
            is_same_device
                && point.measured_at >= finding.since
                && finding.resolved_at.is_none_or(|end| point.measured_at < end)
        };
        let tooltip =
            format!("{} on {} {}, {}", point.total_ns, point.node, point.device, format_date(point.measured_at));
        plot.add_marker(
            if findings.iter().any(covers_point) { PlotColor::Bad } else { PlotColor::Main },
            (to_epoch_days(point.measured_at), point.total_ns.as_f64()),
            tooltip,
        );
    }
    for finding in findings.iter().filter(|finding| !finding.withdrawn && to_epoch_days(finding.since) >= first_day) {
        let color = if finding.kind == FindingKind::Improvement { PlotColor::Good } else { PlotColor::Bad };
        let day = to_epoch_days(finding.since);
        let top = high + 0.08 * (high - low);
        plot.add_line(color, [(day, low), (day, top)]);
        plot.add_marker(
            color,
            (day, top),
            format!(
                "Finding {}: {} {} on {}. {}",
                finding.id,
                finding.kind,
                finding.format_change(),
                finding.format_location(),
                finding.cause
            ),
        );
    }
    plot.add_legend([
        (PlotColor::Main, "a measurement"),
        (PlotColor::Bad, "regression or slow device"),
        (PlotColor::Good, "improvement"),
    ]);
    plot.render_figure(caption, WIDE_FIGURE)
}

pub async fn show_history(
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(pick_service): State<Arc<PickService>>,
    State(finding_service): State<Arc<FindingService>>,
    State(overview_service): State<Arc<OverviewService>>,
    Path(name): Path<String>,
    Query(query): Query<WorkloadPageQuery>,
) -> PageResult {
    let view = WorkloadView::load(&catalogue_service, name, &query).await?;
    let picks = pick_service.find_best_picks(&view.name, &PickQuery::from_track(&view.track)).await?;
    let findings =
        finding_service.list_findings(&FindingQuery::from_track(&view.track, Some(&view.name))).await?.findings;
    let selected = select_cell(&view, &picks);
    // A probe has findings, but no picks.
    let cell = query
        .cell
        .or(selected.as_ref().map(|(pick, _)| view.get_pick_cell(pick)))
        .or(findings.first().map(layout::get_finding_cell));
    let Some(cell) = cell else { return Ok(view.create_page("history", render_empty_state(NO_PICKS_HINT))) };
    let selected = selected.filter(|(pick, _)| view.get_pick_cell(pick) == cell);
    let cell_findings = findings.iter().filter(|finding| layout::get_finding_cell(finding) == cell).collect_vec();
    let candidates = selected
        .iter()
        .map(|(pick, _)| (&pick.winner.params, &pick.problem))
        .chain(cell_findings.iter().map(|finding| (&finding.params, &finding.problem)));
    let Some((params, problem)) =
        candidates.into_iter().find_or_first(|(params, _)| Some(params.to_id()) == query.descriptor)
    else {
        return Ok(view.create_page("history", render_empty_state(NO_PICKS_HINT)));
    };
    let points = overview_service.list_series_points(cell, params.to_id()).await?;
    let class = selected.as_ref().map(|(pick, _)| pick.device_class.clone());
    let changes = pick_service
        .list_pick_changes(&view.name, &HistoryQuery { track: view.track.clone(), class, limit: Some(2000), offset: 0 })
        .await?;
    let render_change_row = |change: &PickChange| {
        let percent = change.change_pct.map(|percent| format!("{percent:+.1}%")).unwrap_or("first".into());
        vec![
            render_text(format_date(change.at)),
            render_code(&change.to.params),
            render_text(change.to.time.total_ns),
            render_text(percent),
        ]
    };
    let changes =
        changes.iter().filter(|change| change.problem == *problem).take(20).map(render_change_row).collect_vec();
    let descriptor_findings = cell_findings.iter().copied().filter(|finding| finding.params == *params).collect_vec();
    let caption = format!("{params} for {problem}, on up to eight devices");
    let content = html! {
        @if let Some((_, form)) = &selected { (form) }
        @if !points.is_empty() {
            (plot_time_series(&caption, &points, &descriptor_findings))
        }
        @if !cell_findings.is_empty() { h2 { "Findings" } (layout::render_findings(cell_findings)) }
        @if !changes.is_empty() { h2 { "Picks" } (render_table(&["Since", "Descriptor", ">Time", ">Change"], changes)) }
    };
    Ok(view.create_page("history", content))
}
