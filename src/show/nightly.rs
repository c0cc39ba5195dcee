//! Formats schedules, findings, overhead and comparisons.

use benchfleet_shared::{
    comparison::{ComparedCell, ComparedResult, Comparison, ComparisonVerdict},
    finding::{Finding, FindingList},
    measurement::format_labels,
    overhead::{OverheadReport, OverheadRow},
    schedule::{PublicationResponse, Schedule, ScheduleList},
};
use itertools::Itertools;

use super::{format_local_time, format_table};

pub fn format_published_workloads(PublicationResponse { workloads }: &PublicationResponse) -> String {
    let format_state = |changed| if changed { "new" } else { "unchanged" }.into();
    format_table(
        ["Workload", "Version", ""],
        workloads
            .iter()
            .map(|workload| [workload.name.clone(), workload.version.clone(), format_state(workload.changed)]),
    )
}

pub fn format_schedules(ScheduleList { schedules }: &ScheduleList) -> String {
    if schedules.is_empty() {
        return "No schedules yet. Use `benchfleet publish`, and then `benchfleet schedule add`.".into();
    }
    let format_row = |Schedule { name, settings, next_at, last_run, status_message: message }: &Schedule| {
        [
            name.clone(),
            format!("{} {}", settings.cron, settings.time_zone),
            if settings.paused { "paused".into() } else { format_local_time(*next_at) },
            last_run.map_or_default(|run| run.to_string()),
            settings.track.clone(),
            format_labels(&settings.selector, ","),
            format_labels(&settings.labels, ","),
            settings.workloads.join(", "),
            message.clone().unwrap_or_default(),
        ]
    };
    format_table(
        ["Name", "When", "Next", ">Last run", "Track", "Selector", "Labels", "Workloads", "Message"],
        schedules.iter().map(format_row),
    )
}

pub fn format_findings(FindingList { findings, unmeasured }: &FindingList) -> String {
    let format_row = |finding: &Finding| {
        [
            finding.id.to_string(),
            finding.kind.to_string(),
            finding.format_change(),
            format!("{} {}", finding.workload, finding.problem.to_string_or_empty()),
            finding.params.to_string_or_empty(),
            finding.format_location(),
            format_local_time(finding.since),
            [finding.get_state()].into_iter().chain(finding.note.as_deref()).join(": "),
            finding.cause.to_string(),
        ]
    };
    let headings = [">Id", "Kind", ">Time", "Workload", "Descriptor", "Where", "Since", "State", "What changed"];
    let findings_text = if findings.is_empty() {
        "No findings.\n".into()
    } else {
        format_table(headings, findings.iter().map(format_row))
    };
    let failure_lines = unmeasured.iter().map(|failure| {
        let workload = failure.workload.as_deref().unwrap_or_default();
        let reason = failure.reason.lines().next().unwrap_or_default();
        format!("{} {} could not be measured on {workload}: {reason}\n", failure.node, failure.device)
    });
    findings_text + &failure_lines.format("").to_string()
}

fn format_overhead_table(rows: &[&OverheadRow]) -> String {
    if rows.is_empty() {
        return "No variant has been measured. Add a [[variant]] to a command workload, and run it.".into();
    }
    let is_single_device = rows.iter().map(|row| (&row.node, &row.device)).all_equal();
    let format_row = |row: &&OverheadRow| {
        let statistics = &row.statistics;
        let [overhead, interval] = row.statistics.format_percentages();
        [
            row.variant.clone(),
            row.revision.clone().unwrap_or_default(),
            row.mode.clone().unwrap_or_default(),
            row.problem.to_string_or_empty(),
            row.params.to_string_or_empty(),
            if is_single_device { String::new() } else { format!("{} {}", row.node, row.device) },
            statistics.metric.clone(),
            statistics.format_value(statistics.baseline_mean),
            statistics.format_value(statistics.mean),
            overhead + if statistics.significant { " *" } else { "  " },
            interval,
            statistics.format_event_costs(),
        ]
    };
    let headings = [
        "Variant",
        "Revision",
        "Mode",
        "Problem",
        "Descriptor",
        "Device",
        "Metric",
        ">Baseline",
        ">Mean",
        ">Overhead",
        ">95% interval",
        "Each event",
    ];
    format!(
        "{}Run {}, {} rounds. * marks a statistically significant overhead.",
        format_table(headings, rows.iter().map(format_row)),
        rows[0].run,
        rows[0].statistics.count
    )
}

pub fn format_overhead(OverheadReport { rows }: &OverheadReport) -> String {
    format_overhead_table(&rows.iter().collect_vec())
}

pub fn format_overhead_summary(OverheadReport { rows }: &OverheadReport) -> String {
    let wall_time_rows = rows.iter().filter(|row| row.statistics.metric == "wall_time").collect_vec();
    if wall_time_rows.is_empty() {
        String::new()
    } else {
        format_overhead_table(&wall_time_rows) + " `benchfleet overhead NAME` has every metric."
    }
}

pub fn format_comparison(Comparison { passed, cells, unmatched: [only_a_count, only_b_count] }: &Comparison) -> String {
    let format_time =
        |side: &Option<ComparedResult>| side.as_ref().map_or("failed".into(), |result| result.total_ns.to_string());
    let format_row = |cell: &ComparedCell| {
        let change = cell.change_pct.map_or_default(|change| format!("{change:+.1}%"));
        let changed_descriptors =
            cell.a.as_ref().zip(cell.b.as_ref()).filter(|(side_a, side_b)| side_a.params != side_b.params);
        [
            cell.verdict.to_string(),
            cell.workload.clone(),
            cell.problem.to_string_or_empty(),
            cell.device_class.clone(),
            format_time(&cell.a),
            format_time(&cell.b),
            change,
            format!("±{:.1}%", cell.margin_pct),
            changed_descriptors.map_or_default(|(side_a, side_b)| format!("{} → {}", side_a.params, side_b.params)),
        ]
    };
    let regression_count = cells.iter().filter(|cell| cell.verdict <= ComparisonVerdict::Slower).count();
    let verdict = if *passed {
        "B is not slower in any cell".into()
    } else {
        format!("Cells in which B is slower or broken: {regression_count}")
    };
    let unmatched_text = if only_a_count + only_b_count > 0 {
        format!(" Unmatched cells: {only_a_count} only in A, {only_b_count} only in B.")
    } else {
        String::new()
    };
    let rendered_table = format_table(
        ["Verdict", "Workload", "Problem", "Class", ">A", ">B", ">Change", ">Margin", "Best descriptor"],
        cells.iter().map(format_row),
    );
    format!("{rendered_table}Cells compared: {}. {verdict}.{unmatched_text}", cells.len())
}
