//! The layout of every page, and the components that several pages share.

use std::fmt::Display;

use axum::{
    Extension,
    response::{IntoResponse, Response},
};
use benchfleet_shared::{
    finding::{Finding, FindingKind},
    ids::CellId,
    measurement::MAIN_TRACK,
};
use itertools::Itertools;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};

use crate::{http::ProblemResponse, services::overviews};

pub const ROWS_PER_PAGE: usize = 100;
const SECTIONS: [(&str, &str); 5] = [
    ("/", "Last night"),
    ("/findings", "Findings"),
    ("/fleet", "Fleet"),
    ("/workloads", "Workloads"),
    ("/runs", "Runs"),
];

#[derive(Clone)]
pub struct Page {
    title: String,
    content: Markup,
    /// Whether the browser reloads the page every three seconds.
    pub auto_refresh: bool,
    pub is_signed_in: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, content: Markup) -> Self {
        Self { title: title.into(), content, auto_refresh: false, is_signed_in: true }
    }

    pub fn with_auto_refresh(self, auto_refresh: bool) -> Self {
        Self { auto_refresh, ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

pub fn render_document(page: Page, current_url: &str, theme: Option<&str>) -> Markup {
    let section = format!("/{}", current_url.split(['/', '?']).nth(1).unwrap_or_default());
    html! {
        (DOCTYPE)
        html lang="en" data-theme=[theme] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if page.auto_refresh { meta http-equiv="refresh" content="3"; }
                title { (page.title) " · benchfleet" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="data:,";
            }
            body {
                header {
                    a.brand href="/" { "benchfleet" }
                    @if page.is_signed_in {
                        nav {
                            @for (path, name) in SECTIONS {
                                a href=(path) aria-current=[(path == section).then_some("page")] { (name) }
                            }
                        }
                        form method="post" action="/theme" {
                            input type="hidden" name="next" value=(current_url);
                            button.to-light name="theme" value="light" { "Light" }
                            button.to-dark name="theme" value="dark" { "Dark" }
                            button formaction="/sign-out" { "Sign out" }
                        }
                    }
                }
                main { h1 { (page.title) } (page.content) }
            }
        }
    }
}

fn percent_encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).join("").replace('+', "%20")
}

/// Builds a URL from path segments and query parameters. It omits empty values, and the default track except for
/// `/runs`.
pub fn build_url(path: &[&str], query: &[(&str, &str)]) -> String {
    let parameters = query
        .iter()
        .filter(|(name, value)| !value.is_empty() && (path == ["runs"] || (*name, *value) != ("track", MAIN_TRACK)));
    let query = parameters.map(|(name, value)| format!("{name}={}", percent_encode(value))).join("&");
    format!(
        "/{}{}{query}",
        path.iter().map(|part| percent_encode(part)).join("/"),
        if query.is_empty() { "" } else { "?" }
    )
}

pub fn format_date(timestamp: Timestamp) -> String {
    timestamp.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Renders a hint in place of missing content. Text between backticks in `hint` is rendered as code.
pub fn render_empty_state(hint: &str) -> Markup {
    html! {
        p.empty {
            @for (index, part) in hint.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        }
    }
}

pub fn render_badge(state: impl ToString) -> Markup {
    let state = state.to_string();
    html! { span class={ "badge " (state) } { (state.replace('_', " ")) } }
}

/// Renders a table without its empty columns. A heading that starts with `>` marks a numeric column.
pub fn render_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    let rows = rows.into_iter().collect_vec();
    let used_columns = (0..headings.len())
        .filter(|&column| rows.iter().any(|row| !["", "-"].contains(&row[column].0.as_str())))
        .collect_vec();
    let is_numeric = |column: usize| headings[column].starts_with('>');
    html! {
        .scroll { table {
            thead { tr {
                @for &column in &used_columns {
                    th.number[is_numeric(column)] { (headings[column].trim_start_matches('>')) }
                }
            } }
            tbody {
                @for row in &rows {
                    tr { @for &column in &used_columns { td.number[is_numeric(column)] { (row[column]) } } }
                }
            }
        } }
    }
}

pub fn render_text(value: impl Display) -> Markup {
    html! { (value.to_string()) }
}

pub fn render_code(value: impl Display) -> Markup {
    html! { code { (value.to_string()) } }
}

/// Renders the links to the previous and next pages. `build_page_url` returns the URL for an offset.
pub fn render_pager(offset: usize, has_next_page: bool, build_page_url: impl Fn(&str) -> String) -> Markup {
    html! {
        nav.pager {
            @if offset > 0 {
                a href=(build_page_url(&offset.saturating_sub(ROWS_PER_PAGE).to_string())) { "← Previous" }
            }
            @if has_next_page { a href=(build_page_url(&(offset + ROWS_PER_PAGE).to_string())) { "Next →" } }
        }
    }
}

pub fn get_finding_cell(finding: &Finding) -> CellId {
    overviews::compute_cell_id(&finding.workload, &finding.track, &finding.problem, &finding.device_class)
}

pub fn render_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Markup {
    let render_row = |finding: &Finding| {
        let cell = get_finding_cell(finding).to_string();
        let descriptor = finding.params.to_id().to_string();
        let since_date = finding.since.strftime("%Y-%m-%d").to_string();
        let history_url = build_url(
            &["workloads", &finding.workload, "history"],
            &[("track", &finding.track), ("cell", &cell), ("descriptor", &descriptor)],
        );
        let reference_label =
            if finding.kind == FindingKind::SlowDevice { "against its peers" } else { "against its baseline" };
        vec![
            render_text(finding.id),
            render_badge(finding.kind),
            html! { span title=(reference_label) { (finding.format_change()) } },
            html! { a href=(history_url) { (finding.workload) " " (finding.problem.to_string_or_empty()) } },
            render_text(finding.format_location()),
            html! { span.nowrap title=(format_date(finding.since)) { (since_date) } },
            render_text(&finding.cause),
            html! { (finding.get_state()) @if let Some(note) = &finding.note { ": " (note) } },
        ]
    };
    render_table(
        &[">Id", "Kind", ">Time", "Workload", "Where", "Since", "What changed", "State"],
        findings.into_iter().map(render_row),
    )
}

pub type PageResult = Result<Page, ProblemResponse>;
