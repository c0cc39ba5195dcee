//! The front page: a summary of the latest scheduled runs.

use std::sync::Arc;

use axum::extract::State;
use benchfleet_shared::{
    api::{RunState, RunSummary},
    finding::{FindingKind, FindingList, FindingQuery, UnmeasuredDevice},
    measurement::MAIN_TRACK,
    pagination::RunQuery,
    report::{ChangedPick, Report},
    schedule::Schedule,
};
use itertools::Itertools;
use maud::{Markup, html};

use super::layout::{
    Page, PageResult, build_url, format_date, render_badge, render_code, render_empty_state, render_table, render_text,
    {self},
};
use crate::services::{
    devices::DeviceService, findings::FindingService, reports::ReportService, runs::RunService,
    schedules::ScheduleService,
};

const MAX_LIST_ITEMS: usize = 12;

pub fn render_changed_picks(report: &Report) -> Markup {
    let render_row = |ChangedPick { workload, change }: &ChangedPick| {
        let workload_link = html! {
            a href=(build_url(&["workloads", workload], &[("track", &report.summary.track)])) {
                (workload) " " (change.problem.to_string())
            }
        };
        let previous = change.from.as_ref()?;
        let percent = format!("{:+.1}%", change.change_pct?);
        Some(vec![
            workload_link,
            render_text(&change.device_class),
            render_code(&previous.params),
            render_code(&change.to.params),
            render_text(change.to.time.total_ns),
            render_text(percent),
        ])
    };
    let rows = report.pick_changes.iter().filter_map(render_row).collect_vec();
    html! {
        @if !rows.is_empty() {
            h2 { "Changed picks (" (rows.len()) ")" }
            (render_table(&["Workload", "Class", "From", "To", ">Time", ">Change"],
                rows.into_iter().take(MAX_LIST_ITEMS)))
        }
    }
}

pub fn render_run_overview(report: &Report) -> Markup {
    let RunSummary { run, state, started_at, schedule, .. } = &report.summary;
    html! {
        section.card {
            p.lead {
                (render_badge(state)) " " a href=(build_url(&["runs", &run.to_string()], &[])) {
                    "Run " (run.0) @if let Some(name) = schedule { " of " (name) }
                }
                @let verb = if *state == RunState::Running { "has taken" } else { "took" };
                span.quiet { " began " (format_date(*started_at)) ", and " (verb) " " (report.summary.format_duration()) }
            }
            ul {
                @for line in report.format_overview() { li { (line) } }
                @for warning in report.warnings.iter().take(MAX_LIST_ITEMS) { li.complaint { (warning) } }
            }
        }
    }
}

pub async fn show_last_night(
    State(schedule_service): State<Arc<ScheduleService>>,
    State(run_service): State<Arc<RunService>>,
    State(report_service): State<Arc<ReportService>>,
    State(finding_service): State<Arc<FindingService>>,
    State(device_service): State<Arc<DeviceService>>,
) -> PageResult {
    let schedules = schedule_service.list_schedules().await?;
    let mut runs = schedules.iter().filter_map(|schedule| schedule.last_run).sorted().rev().take(4).collect_vec();
    if runs.is_empty() {
        let latest_run = run_service.list_runs(&RunQuery { limit: Some(1), ..RunQuery::default() }).await?.pop();
        if let Some(summary) = latest_run {
            runs.push(summary.run);
        }
    }
    let mut reports = Vec::new();
    for run in runs {
        reports.push(report_service.build_report(run).await?);
    }
    let FindingList { findings, unmeasured } = finding_service
        .list_findings(&FindingQuery { open: true, ..FindingQuery::from_track(MAIN_TRACK, None) })
        .await?;
    let (slow_devices, software_findings): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.kind == FindingKind::SlowDevice);
    let software_findings = software_findings
        .into_iter()
        .sorted_by_key(|finding| (finding.kind.is_about_time(), finding.kind != FindingKind::Regression))
        .collect_vec();

    let slow_devices = slow_devices
        .iter()
        .sorted_by(|left, right| right.change_pct.total_cmp(&left.change_pct))
        .filter_map(|finding| {
            Some((
                finding.node.clone()?,
                finding.device.clone()?,
                format!("{:.1}% behind its peers on {}", finding.change_pct, finding.workload),
            ))
        });
    let unmeasured_devices = reports.iter().flat_map(|report| &report.unmeasured).chain(&unmeasured);
    let unmeasured_devices = unmeasured_devices.map(|UnmeasuredDevice { node, device, reason, .. }| {
        (node.clone(), device.clone(), format!("not measured: {reason:.200}"))
    });
    let held_devices = device_service.list_devices().await?.into_iter().filter_map(|device| {
        Some((
            device.node,
            device.id,
            format!("{}: {}", device.hold?, device.reason.unwrap_or("no reason given".into())),
        ))
    });
    let devices = held_devices
        .chain(slow_devices)
        .chain(unmeasured_devices)
        .unique_by(|(node, device, _)| (node.clone(), device.clone()))
        .collect_vec();
    let render_device_row = |(node, id, reason): &(String, String, String)| {
        vec![
            html! { a href=(build_url(&["fleet"], &[("node", node)])) { (node) } },
            render_text(id),
            render_text(reason),
        ]
    };
    let render_schedule_row = |schedule: &Schedule| {
        let next_run = if schedule.settings.paused { "paused".into() } else { format_date(schedule.next_at) };
        vec![
            render_text(&schedule.name),
            render_code(format!("{} {}", schedule.settings.cron, schedule.settings.time_zone)),
            render_text(next_run),
            html! { span.complaint { (schedule.status_message.as_deref().unwrap_or_default()) } },
        ]
    };
    let content = html! {
        @if reports.is_empty() {
            (render_empty_state("Nothing has run yet. \
                Start with `benchfleet run FILE`, or push results to `/api/v1/measurements`."))
        }
        @for report in &reports { (render_run_overview(report)) }
        h2 { "Open findings (" (software_findings.len()) ")" }
        @if software_findings.is_empty() {
            p.quiet { "No software has got slower." }
        } @else {
            (layout::render_findings(software_findings.into_iter().take(MAX_LIST_ITEMS)))
            p { a href="/findings" { "All findings" } }
        }
        h2 { "Devices that need attention (" (devices.len()) ")" }
        @if devices.is_empty() {
            p.quiet { "None." }
        } @else {
            (render_table(&["Node", "Device", "Why"], devices.iter().take(MAX_LIST_ITEMS).map(render_device_row)))
            p { a href="/fleet" { "The whole fleet" } }
        }
        @for report in &reports { (render_changed_picks(report)) }
        h2 { "Schedules" }
        @if schedules.is_empty() {
            (render_empty_state("Nothing runs at night yet. \
                Use `benchfleet publish FILE`, and then `benchfleet schedule add nightly NAME --cron '0 2 * * *'`."))
        } @else { (render_table(&["Name", "When", "Next", "Message"], schedules.iter().map(render_schedule_row))) }
    };
    Ok(Page::new("Last night", content))
}
