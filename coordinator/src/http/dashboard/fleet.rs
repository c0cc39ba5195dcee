//! The fleet page: a heat map, grouped by node, that compares each device with the others in its class.

use std::{cmp::Reverse, sync::Arc};

use axum::extract::State;
use benchfleet_shared::{
    finding::FindingQuery,
    fleet::DeviceSummary,
    measurement::{format_labels, get_default_track},
};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{
    Page, PageResult, build_url, render_badge, render_empty_state, render_table, render_text, {self},
};
use crate::{
    http::extract::Query,
    services::{catalogue::CatalogueService, findings::FindingService, overviews::OverviewService},
};

/// The heat map's shades: the exclusive upper bound of the slowdown in percent, the CSS class and the legend label.
const SHADES: [(f64, &str, &str); 5] = [
    (-2.0, "faster", "over 2% faster"),
    (2.0, "even", "within 2%"),
    (4.0, "behind", "2 to 4% slower"),
    (10.0, "slow", "4 to 10% slower"),
    (f64::INFINITY, "slowest", "over 10% slower"),
];
const MAX_LISTED_DEVICES: usize = 20;

/// A device and the percentage by which its times exceed its peers' times, if it has peers.
type DeviceGap = (DeviceSummary, Option<f64>);

#[derive(Deserialize)]
pub struct FleetPageQuery {
    #[serde(default = "get_default_track")]
    track: String,
    #[serde(default)]
    workload: String,
    node: Option<String>,
}

fn is_unavailable(device: &DeviceSummary) -> bool {
    !["online", "pushed"].contains(&device.get_state().as_str())
}

fn format_peer_gap(gap: Option<f64>) -> String {
    gap.map_or("no peers".into(), |gap| format!("{gap:+.1}%"))
}

fn get_shade_class(gap: Option<f64>) -> &'static str {
    SHADES
        .iter()
        .find(|(upper_bound, ..)| gap.is_some_and(|gap| gap < *upper_bound))
        .map_or("unknown", |(_, shade, _)| shade)
}

fn render_heat_map(devices: &[&DeviceGap], build_node_url: impl Fn(&str) -> String) -> Markup {
    html! {
        .heat {
            @for node in devices.chunk_by(|left, right| left.0.node == right.0.node) {
                a.node href=(build_node_url(&node[0].0.node)) {
                    span.cells { @for (device, gap) in node {
                        i class={ (get_shade_class(*gap)) @if is_unavailable(device) { " away" } }
                        title={ (device.node) " " (device.id) ": " (format_peer_gap(*gap)) ", " (device.get_state()) } {}
                    } }
                    span.name { (node[0].0.node) }
                }
            }
        }
    }
}

pub async fn show_fleet(
    State(overview_service): State<Arc<OverviewService>>,
    State(catalogue_service): State<Arc<CatalogueService>>,
    State(finding_service): State<Arc<FindingService>>,
    Query(FleetPageQuery { track, workload, node }): Query<FleetPageQuery>,
) -> PageResult {
    let workload_filter = Some(workload.as_str()).filter(|name| !name.is_empty());
    let device_gaps = overview_service.list_device_gaps(&track, workload_filter).await?;
    let workloads = catalogue_service.list_workloads().await?;
    let build_node_url =
        |node: &str| build_url(&["fleet"], &[("track", &track), ("workload", &workload), ("node", node)]);
    let render_row = |(device, gap): &DeviceGap| {
        let node_link = html! { a href=(build_node_url(&device.node)) { (device.node) } };
        let reason = device.reason.as_deref().unwrap_or_default();
        vec![
            node_link,
            render_text(&device.id),
            render_text(&device.class),
            render_text(format_peer_gap(*gap)),
            html! { (render_badge(device.get_state())) " " (reason) },
            render_text(device.stacks.values().join("; ")),
        ]
    };
    let headings = ["Node", "Device", "Class", ">Against peers", "State", "Stacks"];
    if let Some(node) = node {
        let node_findings = finding_service
            .list_findings(&FindingQuery {
                node: Some(node.clone()),
                limit: Some(100),
                ..FindingQuery::from_track(&track, workload_filter)
            })
            .await?;
        let labelled_device = device_gaps.iter().find(|(device, _)| device.node == node && !device.labels.is_empty());
        let content = html! {
            (render_table(&headings, device_gaps.iter().filter(|(device, _)| device.node == node).map(render_row)))
            @if let Some((device, _)) = labelled_device {
                p.quiet { "Labels: " (format_labels(&device.labels, ", ")) }
            }
            @for unmeasured in &node_findings.unmeasured {
                p.complaint { (unmeasured.device) " could not be measured: " (unmeasured.reason) }
            }
            h2 { "Findings" }
            @if node_findings.findings.is_empty() {
                p.quiet { "None of its devices has been found slow." }
            } @else {
                (layout::render_findings(&node_findings.findings))
            }
        };
        return Ok(Page::new(format!("Node {node}"), content));
    }
    let classes = device_gaps
        .iter()
        .into_group_map_by(|(device, _)| &device.class)
        .into_iter()
        .sorted_by_key(|(class, devices)| (Reverse(devices.len()), *class));
    let flagged_devices =
        device_gaps.iter().filter(|(device, gap)| *gap >= Some(SHADES[2].0) || is_unavailable(device));
    let flagged_devices =
        flagged_devices.sorted_by(|left, right| right.1.unwrap_or(0.0).total_cmp(&left.1.unwrap_or(0.0))).collect_vec();
    let content = html! {
        @if device_gaps.is_empty() {
            (render_empty_state("No devices yet. Start `benchfleet agent --coordinator URL` on each GPU node."))
        } @else {
            form.filter {
                input type="hidden" name="track" value=(track);
                select name="workload" aria-label="Workload" {
                    option value="" { "All workloads" }
                    @for summary in &workloads {
                        option value=(summary.name) selected[summary.name == workload] { (summary.name) }
                    }
                }
                button { "Show" }
                span.legend {
                    @for (_, shade, label) in SHADES { span { i class=(shade) {} (label) } }
                    span { i.unknown {} "no peers" } span { i.even.away {} "held or offline" }
                }
            }
            @for (class, devices) in classes {
                h2 { (class) span.quiet { " × " (devices.len()) } } (render_heat_map(&devices, build_node_url))
            }
            @if !flagged_devices.is_empty() {
                h2 { "Slow, held or offline (" (flagged_devices.len()) ")" }
                (render_table(&headings, flagged_devices.into_iter().take(MAX_LISTED_DEVICES).map(render_row)))
            }
        }
    };
    Ok(Page::new("Fleet", content))
}
