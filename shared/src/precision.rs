//! The precision of a median time, allowing for the resolution of the timer. Times are whole nanoseconds.

use itertools::Itertools;

use crate::stats;

/// The ticks of common GPU and host timers, in nanoseconds, largest first.
const COMMON_TICKS: [u64; 5] = [1024, 1000, 40, 32, 10];
/// Drivers report times as 32-bit floats, so equal tick counts can differ by this many nanoseconds.
const MAX_ROUNDING_ERROR: u64 = 2;

/// Returns whether `times` have both equal and different values, so that their differences are timer ticks.
fn has_visible_ticks(times: &[f64]) -> bool {
    let distinct_count = times.iter().sorted_by(|left, right| left.total_cmp(right)).dedup().count();
    distinct_count > 1 && distinct_count < times.len()
}

fn compute_gcd(left: u64, right: u64) -> u64 {
    if right == 0 { left } else { compute_gcd(right, left % right) }
}

/// Returns the resolution of the timer that measured `series`, each of which has the times of one descriptor.
pub fn estimate_timer_resolution(series: &[&[f64]]) -> f64 {
    let values = series.iter().copied().flatten().map(|time| *time as u64).sorted().dedup().collect_vec();
    let Some(&min_value) = values.first() else { return f64::NAN };
    let divisor = values.iter().copied().fold(0, compute_gcd);
    let min_gap = values.array_windows().map(|[low, high]| high - low).filter(|gap| *gap > MAX_ROUNDING_ERROR).min();
    // A gap of several times the common divisor comes from an outlier, and not from two adjacent ticks.
    let visible_tick = min_gap.filter(|gap| divisor <= MAX_ROUNDING_ERROR || *gap == divisor);
    let resolution = visible_tick
        .filter(|_| series.iter().any(|times| has_visible_ticks(times)))
        .or_else(|| COMMON_TICKS.into_iter().find(|tick| divisor.is_multiple_of(*tick) && *tick < min_value));
    resolution.unwrap_or(1).min(min_value).max(1) as f64
}

/// Returns the standard error of the median. Equal times are first spread evenly over their tick, because the median
/// absolute deviation of mostly equal values is zero.
fn compute_standard_error(times: &[f64]) -> f64 {
    if !has_visible_ticks(times) {
        return stats::compute_median_standard_error(times);
    }
    let resolution = estimate_timer_resolution(&[times]);
    let counted = times.iter().sorted_by(|left, right| left.total_cmp(right)).dedup_with_count();
    let spread_times = counted.flat_map(|(count, time)| {
        (0..count).map(move |index| time + resolution * ((index as f64 + 0.5) / count as f64 - 0.5))
    });
    stats::compute_median_standard_error(&spread_times.collect_vec())
}

/// Returns the part of the median's relative uncertainty that further samples reduce.
pub fn compute_sampling_uncertainty(times: &[f64]) -> f64 {
    stats::NORMAL_QUANTILE_95 * compute_standard_error(times) / stats::compute_median(times)
}

/// Returns the half-width of the median's 95% confidence interval, as a fraction of the median. It is at least half a
/// tick, and infinite for a single time.
pub fn compute_relative_uncertainty(times: &[f64]) -> f64 {
    // Like Student's t, it widens the interval where few samples estimate the spread.
    let quantile = stats::NORMAL_QUANTILE_95 + 9.0 / (times.len() as f64 - 1.0);
    (quantile * compute_standard_error(times) + estimate_timer_resolution(&[times]) / 2.0)
        / stats::compute_median(times)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn resolution_is_read_from_ties_or_from_common_ticks() {
        for (times, expected) in [
            (&[10.0, 10.0, 15.0][..], 5.0),
            (&[10_240.0, 10_240.0, 10_241.0, 11_264.0], 1023.0),
            (&[10_240.0; 3], 1024.0),
            (&[10_240.0, 10_240.0, 20_480.0 + 1024.0], 1024.0),
            (&[1_000_003.0, 1_000_950.0, 1_002_117.0], 1.0),
        ] {
            assert_eq!(estimate_timer_resolution(&[times]), expected, "{times:?}");
        }
        assert_eq!(estimate_timer_resolution(&[&[1e6; 3], &[1.1e6; 3]]), 1000.0);
    }

    #[test]
    fn tied_samples_have_an_uncertainty() {
        assert!(compute_relative_uncertainty(&[10.0, 10.0, 15.0]) > 0.25);
        assert!(compute_sampling_uncertainty(&[10.0, 10.0, 15.0]) > 0.25);
        assert_eq!(compute_relative_uncertainty(&[10_240.0; 7]), 0.05);
        assert_eq!(compute_relative_uncertainty(&[5.0]), f64::INFINITY);
    }

    #[test]
    fn interval_covers_the_true_median_of_quantised_samples() {
        const TRIAL_COUNT: usize = 1000;
        let mut rng = SmallRng::seed_from_u64(1);
        for tick in [1.0, 32.0, 1024.0] {
            for noise_ns in [10.0, 300.0, 2000.0] {
                for sample_count in [7, 15, 50] {
                    let mut is_covered = |_: &usize| {
                        let true_median = rng.random_range(20_000.0..40_000.0);
                        let draw_time = |_| {
                            let standard_normal = (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
                            // An execution starts at a random phase of the timer.
                            ((true_median + noise_ns * standard_normal) / tick + rng.random::<f64>()).floor() * tick
                        };
                        let times = (0..sample_count).map(draw_time).collect_vec();
                        let median = stats::compute_median(&times);
                        (median - true_median).abs() <= median * compute_relative_uncertainty(&times)
                    };
                    let covered_count = (0..TRIAL_COUNT).filter(&mut is_covered).count();
                    assert!(
                        covered_count >= 930,
                        "{covered_count} of {TRIAL_COUNT} intervals cover the median, for tick {tick}, noise {noise_ns} \
                         and {sample_count} samples"
                    );
                }
            }
        }
    }
}
