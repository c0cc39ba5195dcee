//! Formats picks as one table for each workload and device class.

use benchfleet_shared::pick::{Pick, TimedDescriptor};

use super::format_table;

pub fn format_picks(picks: &[Pick]) -> String {
    if picks.is_empty() {
        return "No picks. `benchfleet runs` shows what was measured.".into();
    }
    let groups =
        picks.chunk_by(|left, right| (&left.workload, &left.device_class) == (&right.workload, &right.device_class));
    let format_section = |picks: &[Pick]| {
        let headings = ["Problem", "Descriptor", ">Time", "Kernels", ">GFLOP/s", "Check"];
        format!(
            "{} on {}\n{}",
            picks[0].workload,
            picks[0].device_class,
            format_table(headings, picks.iter().flat_map(format_pick_rows))
        )
    };
    groups.map(format_section).collect::<Vec<_>>().join("\n")
}

fn format_pick_rows(pick: &Pick) -> Vec<[String; 6]> {
    let format_row = |problem: String,
                      TimedDescriptor { params, time }: &TimedDescriptor,
                      gflops: Option<f64>,
                      annotation: String| {
        let kernels: Vec<_> = time.kernel_ns.iter().map(ToString::to_string).collect();
        let kernels = if kernels.len() > 1 { kernels.join(" + ") } else { String::new() };
        let gflops = gflops.map_or_default(|rate| format!("{rate:.*}", if rate < 100.0 { 2 } else { 0 }));
        [problem, params.to_string(), time.total_ns.to_string(), kernels, gflops, annotation]
    };
    let check = format!("{}{}", pick.check, if pick.stale { ", stale" } else { "" });
    let problem = match &pick.nearest_to {
        Some(requested) => format!("{} (nearest to {requested}, which was not measured)", pick.problem),
        None => pick.problem.to_string(),
    };
    let ties = pick.ties.iter().map(|tie| format_row("  tied with".into(), tie, None, String::new()));
    [format_row(problem, &pick.winner, pick.gflops, check)].into_iter().chain(ties).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ties_are_listed_below_their_pick() {
        let pick = serde_json::json!({
            "workload": "scale", "problem": {"n": 8}, "device_class": "MI250X", "params": {"B": 64},
            "time": {"total_ns": 1200, "kernel_ns": [700, 450]}, "check": "verified", "version": "", "stack": "",
            "stale": true, "measured_at": "2027-01-02T03:00:00Z", "gflops": null,
            "ties": [{"params": {"B": 128}, "time": {"total_ns": 1210, "kernel_ns": [710, 450]}}],
        });
        let actual = super::format_picks(&[serde_json::from_value(pick).unwrap()]);
        let expected = "\
scale on MI250X
Problem      Descriptor     Time  Kernels          Check
n=8          B=64        1.20 µs  700 ns + 450 ns  verified, stale
  tied with  B=128       1.21 µs  710 ns + 450 ns
";
        assert_eq!(actual, expected);
    }
}
