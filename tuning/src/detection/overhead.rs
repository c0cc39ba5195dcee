//! Compares a variant with its baseline. Their samples come from interleaved rounds, so they are compared in pairs.

use benchfleet_shared::{
    measurement::Sample,
    overhead::{COUNTER_PREFIX, MetricOverhead, get_metric_unit},
    stats::{compute_mean, compute_std_dev},
};
use distrs::StudentsT;
use itertools::Itertools;

/// Returns the half-width of the 95% confidence interval of the mean of `values`, or NaN for a single value.
fn compute_margin_of_error(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    StudentsT::ppf(0.975, (count - 1.0).max(1.0)) * compute_std_dev(values) / count.sqrt()
}

fn compute_metric_mean(samples: &[Sample], metric: &str) -> f64 {
    compute_mean(&samples.iter().filter_map(|sample| sample.metrics.get(metric).copied()).collect_vec())
}

/// Returns the overhead of each metric that both `baseline` and `variant` have.
pub fn compute_overheads(baseline: &[Sample], variant: &[Sample]) -> Vec<MetricOverhead> {
    let names = variant.iter().chain(baseline).flat_map(|sample| sample.metrics.keys()).sorted().dedup().collect_vec();
    // A counter may be reported only by the variant's tool, or only by the baseline program.
    let event_counts = names.iter().filter_map(|name| {
        let count =
            [variant, baseline].into_iter().map(|side| compute_metric_mean(side, name)).find(|count| *count > 0.0)?;
        Some((name.strip_prefix(COUNTER_PREFIX)?, count))
    });
    let event_counts = event_counts.collect_vec();
    let compare_metric = |metric: &&String| {
        let get_pair = |(old, new): (&Sample, &Sample)| Some((*old.metrics.get(*metric)?, *new.metrics.get(*metric)?));
        let (old, new): (Vec<_>, Vec<_>) = baseline.iter().zip(variant).filter_map(get_pair).unzip();
        let baseline_mean = compute_mean(&old);
        let difference = compute_mean(&new) - compute_mean(&old);
        let keep_finite = |value: f64| value.is_finite().then_some(value);
        let relative_change = keep_finite(difference / baseline_mean);
        // The standard error of a ratio of means follows from these residuals (Cochran, Sampling Techniques, 6.4).
        let ratio = 1.0 + relative_change.unwrap_or(0.0);
        let margin = compute_margin_of_error(&old.iter().zip(&new).map(|(old, new)| new - ratio * old).collect_vec());
        let interval = keep_finite(margin / baseline_mean.abs()).zip(relative_change);
        let costed_events = event_counts.iter().filter(|_| get_metric_unit(metric) == "s");
        (!old.is_empty()).then(|| MetricOverhead {
            metric: (*metric).clone(),
            unit: get_metric_unit(metric).into(),
            count: old.len(),
            mean: compute_mean(&new),
            std_dev: keep_finite(compute_std_dev(&new)),
            baseline_mean,
            baseline_std_dev: keep_finite(compute_std_dev(&old)),
            overhead_pct: relative_change.map(|relative_change| 100.0 * relative_change),
            interval_pct: interval.map(|(margin, relative_change)| {
                [100.0 * (relative_change - margin), 100.0 * (relative_change + margin)]
            }),
            significant: difference.abs() > margin,
            cost_per_event: costed_events.map(|(name, count)| (name.to_string(), difference / count)).collect(),
        })
    };
    names.iter().filter_map(compare_metric).collect()
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::measurement::Nanos;
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    fn build_samples(metrics: &[(&str, &[f64])]) -> Vec<Sample> {
        let collect_metrics =
            |round_index: usize| metrics.iter().map(|(name, values)| (name.to_string(), values[round_index])).collect();
        let build_sample =
            |round_index| Sample { total_ns: Nanos(1), kernel_ns: Vec::new(), metrics: collect_metrics(round_index) };
        (0..metrics[0].1.len()).map(build_sample).collect()
    }

    #[test]
    fn interval_has_95_percent_coverage_under_drift() {
        let mut rng = SmallRng::seed_from_u64(3);
        let mut covers_true_overhead = |_: &u32| {
            let drift = (0..8).map(|_| rng.random_range(1.0..1.5)).collect_vec();
            let [old, new] = [1.0, 1.1].map(|time| {
                build_samples(&[(
                    "wall_time",
                    &drift.iter().map(|factor| factor * time * rng.random_range(0.97..1.03)).collect_vec(),
                )])
            });
            let overhead = compute_overheads(&old, &new).remove(0);
            overhead.significant && overhead.interval_pct.is_some_and(|[low, high]| (low..high).contains(&10.0))
        };
        assert!((930..970).contains(&(0..1000).filter(&mut covers_true_overhead).count()));
    }

    #[test]
    fn zero_baseline_has_no_percentage_and_counted_events_have_a_cost() {
        let old = build_samples(&[("major_faults", &[0.0; 3]), ("wall_time", &[1.0; 3])]);
        let new =
            build_samples(&[("major_faults", &[5.0; 3]), ("wall_time", &[1.5; 3]), ("counters.calls", &[100.0; 3])]);
        let [faults, wall_time] = <[_; 2]>::try_from(compute_overheads(&old, &new)).unwrap();
        assert_eq!(faults.overhead_pct, None);
        assert_eq!(faults.interval_pct, None);
        assert!(faults.significant);
        assert_eq!(wall_time.overhead_pct, Some(50.0));
        assert_eq!(wall_time.cost_per_event["calls"], 0.005);
        let single_round = compute_overheads(&old[..1], &new[..1]).remove(1);
        assert_eq!(single_round.interval_pct, None);
        assert!(!single_round.significant);
    }
}
