//! Formats probe results as one table for each workload and device.

use benchfleet_shared::{
    api::{Distribution, ProbeResult},
    measurement::PRIORITY_IGNORED_METRIC,
};
use itertools::Itertools;

use super::format_table;

pub fn format_probe_results(results: &[ProbeResult]) -> String {
    let format_section = |results: &[ProbeResult]| {
        let ProbeResult { workload, device, .. } = &results[0];
        let headings = ["Case", ">Min", ">Median", ">Trimmed mean", ">p99", ">Max", "Result"];
        format!(
            "{workload} on {}, {} of {}\n{}",
            device.class,
            device.id,
            device.node,
            format_table(headings, results.iter().flat_map(format_probe_rows))
        )
    };
    results
        .chunk_by(|left, right| (&left.workload, &left.device) == (&right.workload, &right.device))
        .map(format_section)
        .join("\n")
}

fn format_probe_rows(result: &ProbeResult) -> Vec<[String; 7]> {
    let case = result.problem.0.values().join(" ");
    let format_row = |name: String, times: Option<&Distribution>, summary: String| {
        let times = times.map(|distribution| {
            [
                distribution.min_ns,
                distribution.median_ns,
                distribution.trimmed_mean_ns,
                distribution.p99_ns,
                distribution.max_ns,
            ]
            .map(|time| time.to_string())
        });
        let [min, median, trimmed_mean, p99, max] = times.unwrap_or_default();
        [name, min, median, trimmed_mean, p99, max, summary]
    };
    let Some(statistics) = &result.statistics else { return vec![format_row(case, None, result.status.to_string())] };
    let format_metric = |(name, value): (&String, &f64)| match name.as_str() {
        PRIORITY_IGNORED_METRIC => "the runtime ignores priorities by default".into(),
        _ => format!("{value:.1} {}", name.replace("gb_per_s", "GB/s").replace("gflops", "GFLOP/s")),
    };
    let decreasing_phases = statistics
        .falling_share
        .map(|fraction| format!("phase times decreased in {:.0}% of {} samples", 100.0 * fraction, statistics.samples));
    let phases = (1..)
        .zip(&statistics.phases)
        .map(|(number, phase)| format_row(format!("  phase {number}"), Some(phase), String::new()));
    [format_row(
        case,
        Some(&statistics.total),
        statistics.metrics.iter().map(format_metric).chain(decreasing_phases).join(", "),
    )]
    .into_iter()
    .chain(phases)
    .collect()
}
