//! Computes statistics of the samples of a probe's measurement.

use benchfleet_shared::{
    api::{Distribution, ProbeStatistics},
    measurement::{Nanos, Sample},
    stats,
};
use itertools::Itertools;

fn compute_distribution(times: impl Iterator<Item = Nanos>) -> Distribution {
    let times = times.map(Nanos::as_f64).collect_vec();
    let compute_quantile = |probability| Nanos::from_f64(stats::compute_quantile(&times, probability));
    Distribution {
        min_ns: compute_quantile(0.0),
        median_ns: compute_quantile(0.5),
        trimmed_mean_ns: Nanos::from_f64(stats::compute_trimmed_mean(&times)),
        p99_ns: compute_quantile(0.99),
        max_ns: compute_quantile(1.0),
    }
}

/// Returns `None` if `samples` is empty, as it is for a failure.
pub fn compute_probe_statistics(samples: &[Sample]) -> Option<ProbeStatistics> {
    let first = samples.first()?;
    let phase_count = first.kernel_ns.len();
    let decreasing_count =
        samples.iter().filter(|sample| sample.kernel_ns.is_sorted_by(|earlier, later| earlier > later)).count();
    Some(ProbeStatistics {
        samples: samples.len(),
        total: compute_distribution(samples.iter().map(|sample| sample.total_ns)),
        phases: (0..phase_count)
            .map(|phase| compute_distribution(samples.iter().map(|sample| sample.kernel_ns[phase])))
            .collect(),
        falling_share: (phase_count > 1).then(|| decreasing_count as f64 / samples.len() as f64),
        metrics: Sample::compute_median_metrics(samples),
    })
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::measurement::BenchTime;

    use super::*;

    #[test]
    fn each_phase_has_a_distribution_and_only_a_strict_decrease_counts() {
        let build_sample = |phases: [i64; 3]| {
            BenchTime { total_ns: Nanos(phases.iter().sum()), kernel_ns: phases.map(Nanos).into() }.into()
        };
        let figures =
            compute_probe_statistics(&[[90, 20, 10], [70, 20, 20], [80, 30, 10], [10, 20, 30]].map(build_sample))
                .unwrap();
        assert_eq!(figures.falling_share, Some(0.5));
        let Distribution { min_ns, median_ns, max_ns, .. } = figures.phases[0];
        assert_eq!([min_ns, median_ns, max_ns], [10, 75, 90].map(Nanos));
    }
}
