//! A workload's picks and portfolio pages, and the tabs that all workload pages share.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::{
    api::PickQuery,
    ids::{CellId, DescriptorId},
    measurement::{BenchTime, MAIN_TRACK},
    pick::Pick,
    portfolio::{PortfolioMember, PortfolioQuery},
};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout::{
        Page, PageResult, ROWS_PER_PAGE, build_url, render_badge, render_code, render_empty_state, render_pager,
        render_table, render_text,
    },
    plot::{Axis, Plot, PlotColor, WIDE_FIGURE},
};
use crate::{
    http::{
        extract::{Path, Query},
        problem::ProblemResponse,
    },
    services::{catalogue::CatalogueService, overviews, picks::PickService, portfolios::PortfolioService},
};

pub const NO_PICKS_HINT: &str = "It has no picks. `benchfleet run FILE` makes them, and `benchfleet failures` says \
    why trials failed. A probe has none: its figures are in `benchfleet runs RUN`.";
const TABS: [(&str, &str); 5] = [
    ("", "Picks"),
    ("portfolio", "Portfolio"),
    ("parameters", "Parameters"),
    ("history", "History"),
    ("overhead", "Overhead"),
];
const MAX_PORTFOLIO_SIZE: usize = 8;
const MAX_SHOWN_KERNELS: usize = 24;

#[derive(Deserialize)]
pub struct WorkloadPageQuery {
    track: Option<String>,
    pub cell: Option<CellId>,
    pub descriptor: Option<DescriptorId>,
    #[serde(default)]
    class: String,
    #[serde(default)]
    offset: u32,
}

/// The workload, track and cell that a page shows.
pub struct WorkloadView {
    pub name: String,
    pub track: String,
    tracks: Vec<String>,
    pub cell: Option<CellId>,
}

impl WorkloadView {
    pub fn get_pick_cell(&self, pick: &Pick) -> CellId {
        overviews::compute_cell_id(&pick.workload, &self.track, &pick.problem, &pick.device_class)
    }

    /// Loads the workload's tracks. If `query` has no track, selects `main` if the workload has it, or else the first.
    pub async fn load(
        catalogue_service: &CatalogueService,
        name: String,
        query: &WorkloadPageQuery,
    ) -> Result<Self, ProblemResponse> {
        let tracks = catalogue_service.list_track_names(&name).await?;
        let default_track =
            tracks.iter().find_or_first(|track| *track == MAIN_TRACK).map_or(MAIN_TRACK, String::as_str);
        Ok(Self { name, track: query.track.clone().unwrap_or(default_track.into()), tracks, cell: query.cell })
    }

    pub fn build_tab_url(&self, tab: &str, cell: Option<CellId>, extra_query: &[(&str, &str)]) -> String {
        let path = ["workloads", &self.name, tab];
        let cell = cell.map_or_default(|cell| cell.to_string());
        build_url(
            &path[..if tab.is_empty() { 2 } else { 3 }],
            &[&[("track", self.track.as_str()), ("cell", &cell)], extra_query].concat(),
        )
    }

    pub fn create_page(&self, current_tab: &str, content: Markup) -> Page {
        let content = html! {
            nav.tabs {
                @for (tab, title) in TABS {
                    @let url = self.build_tab_url(tab, self.cell, &[]);
                    a href=(url) aria-current=[(tab == current_tab).then_some("page")] { (title) }
                }
                @if self.tracks.len() > 1 {
                    form.filter {
                        select name="track" aria-label="Track" {
                            @for track in &self.tracks {
                                option value=(track) selected[*track == self.track] { (track) }
                            }
                        }
                        button { "Show" }
                    }
                }
            }
            (content)
        };
        Page::new(&self.name, content)
    }
}

/// Renders a stacked bar with one segment per kernel.
fn render_kernel_breakdown(time: &BenchTime) -> Markup {
    let total_ns: f64 = time.kernel_ns.iter().map(|kernel| kernel.as_f64()).sum::<f64>().max(1.0);
    let segments = time.kernel_ns.iter().take(MAX_SHOWN_KERNELS).enumerate().scan(0.0, |start, (index, kernel)| {
        let width = 100.0 * kernel.as_f64() / total_ns;
        Some((index, kernel, std::mem::replace(start, *start + width), width))
    });
    html! {
        @if time.kernel_ns.len() > 1 {
            svg.bar viewBox="0 0 100 10" preserveAspectRatio="none" {
                @for (index, kernel, start, width) in segments {
                    rect class={ "k" (index % 4) } x=(format!("{start:.2}")) width=(format!("{width:.2}")) height="10" {
                        title { "kernel " (index) ": " (kernel.to_string()) (format!(", {width:.0}%")) }
                    }
                }
            }
            span.quiet { (time.kernel_ns.iter().take(3).join(" + ")) @if time.kernel_ns.len() > 3 { " + …" } }
        }
    }
}

pub async fn show_picks(
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(pick_service): State<Arc<PickService>>,
    Path(name): Path<String>,
    Query(query): Query<WorkloadPageQuery>,
) -> PageResult {
    let view = WorkloadView::load(&catalogue_service, name, &query).await?;
    let all_picks = pick_service.find_best_picks(&view.name, &PickQuery::from_track(&view.track)).await?;
    let matching_picks = all_picks.iter().filter(|pick| query.class.is_empty() || pick.device_class == query.class);
    let page_picks = matching_picks.skip(query.offset as usize).take(ROWS_PER_PAGE + 1).collect_vec();
    let render_row = |pick: &&Pick| {
        let history_url = view.build_tab_url("history", Some(view.get_pick_cell(pick)), &[]);
        vec![
            html! { a href=(history_url) { (pick.problem.to_string()) } },
            html! {
                (render_code(&pick.winner.params)) @if !pick.ties.is_empty() {
                    span.quiet title=(pick.ties.iter().map(|tie| &tie.params).join("\n")) {
                        " tied with " (pick.ties.len())
                    }
                }
            },
            render_text(pick.winner.time.total_ns),
            render_text(pick.gflops.map_or_default(|rate| format!("{rate:.1}"))),
            render_kernel_breakdown(&pick.winner.time),
            html! { (render_badge(pick.check)) @if pick.stale { " " (render_badge("stale")) } },
        ]
    };
    let shown_picks = &page_picks[..page_picks.len().min(ROWS_PER_PAGE)];
    let classes = all_picks.iter().map(|pick| &pick.device_class).dedup().collect_vec();
    let content = html! {
        @if all_picks.is_empty() { (render_empty_state(NO_PICKS_HINT)) }
        @if classes.len() > 1 {
            p.choices {
                @for class in classes { a href=(view.build_tab_url("", None, &[("class", class)])) { (class) } }
            }
        }
        @for picks in shown_picks.chunk_by(|left, right| left.device_class == right.device_class) {
            h2 { (picks[0].device_class) }
            (render_table(&["Problem", "Descriptor", ">Time", ">GFLOP/s", "Kernels", "Check"],
                picks.iter().map(render_row)))
        }
        (render_pager(query.offset as usize, page_picks.len() > ROWS_PER_PAGE,
            |offset| view.build_tab_url("", None, &[("class", &query.class), ("offset", offset)])))
    };
    Ok(view.create_page("", content))
}

pub async fn show_portfolio(
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(portfolio_service): State<Arc<PortfolioService>>,
    Path(name): Path<String>,
    Query(query): Query<WorkloadPageQuery>,
) -> PageResult {
    let view = WorkloadView::load(&catalogue_service, name, &query).await?;
    let portfolio_query = PortfolioQuery {
        n: MAX_PORTFOLIO_SIZE,
        track: view.track.clone(),
        stack: None,
        class: None,
        problem: None,
        weight: None,
    };
    let portfolio = portfolio_service.get_greedy_portfolio(&view.name, &portfolio_query).await?;
    if portfolio.descriptors.is_empty() {
        return Ok(view.create_page("portfolio", render_empty_state(NO_PICKS_HINT)));
    }
    let cell_count = portfolio.cells.len() + portfolio.unserved.len();
    let points = (1..).zip(&portfolio.descriptors).map(|(size, member)| (f64::from(size), 100.0 * member.efficiency));
    let mut plot = Plot::new(
        Axis::for_counts("Descriptors").with_value(1.0).with_value(2.0),
        Axis::for_percentages("Of the best speed").with_value(100.0),
    );
    plot.add_line(PlotColor::Main, points.clone());
    for (point, member) in points.zip(&portfolio.descriptors) {
        plot.add_marker(PlotColor::Main, point, format!("{:.1}% with {}", point.1, member.params));
    }
    let render_row = |(size, member): (usize, &PortfolioMember)| {
        vec![
            render_text(size),
            render_code(&member.params),
            render_text(format!("{:.1}%", 100.0 * member.efficiency)),
            render_text(format!("{} of {cell_count}", member.served)),
        ]
    };
    let content = html! {
        (plot.render_figure("Efficiency against portfolio size, over all problems and classes", WIDE_FIGURE))
        (render_table(&[">Size", "Adds", ">Efficiency", ">Cells served"],
            (1..).zip(&portfolio.descriptors).map(render_row)))
        p.quiet {
            "Each descriptor here is the one that adds most. " code { "benchfleet portfolio NAME -n N" }
            " finds the best set of a size."
        }
    };
    Ok(view.create_page("portfolio", content))
}
