//! Decides when enough samples have been taken.

use std::time::Duration;

use benchfleet_shared::{precision, stats};
use serde::{Deserialize, Serialize};

/// The time that a device needs to raise its clocks after a pause.
pub const WARM_UP: Duration = Duration::from_millis(25);
/// The margin by which a trial loses after one sample. It shrinks with each further sample.
const LOSING_MARGIN: f64 = 0.05;
/// Two consecutive executions whose ratio exceeds this do not confirm each other.
const MAX_STEADY_RATIO: f64 = 1.25;

/// A final of slow kernels may end after this many rounds if it is settled, and has taken `SETTLED_TIME` for each.
const SETTLED_ROUNDS: usize = 4;
const SETTLED_TIME: Duration = Duration::from_millis(100);

/// A round takes one sample of each candidate.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StoppingRule {
    /// The rounds that are taken regardless of `time_limit`.
    min_rounds: usize,
    /// The rounds that are taken before the precision is trusted.
    min_rounds_for_precision: usize,
    max_rounds: usize,
    /// The target for half the width of the median's 95% interval, as a share of the median.
    precision: f64,
    /// The limit is for each candidate, so a final of five may take five times as long.
    time_limit: Duration,
    losing_condition: Option<LosingCondition>,
}

/// Lets a search trial stop as soon as it has lost.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct LosingCondition {
    threshold_ns: f64,
    /// The time of the trial's verification execution, which counts as a sample here.
    verification_ns: f64,
}

impl StoppingRule {
    pub const SEARCH: Self = Self {
        min_rounds: 2,
        min_rounds_for_precision: 3,
        max_rounds: 1000,
        precision: 0.02,
        time_limit: Duration::from_millis(100),
        losing_condition: None,
    };
    /// For a trial whose verification execution was long. A second execution confirms its time.
    pub(super) const LONG_SEARCH: Self = Self::from_round_count(1);
    pub const FINAL: Self = Self {
        min_rounds: 7,
        min_rounds_for_precision: 7,
        precision: 0.005,
        time_limit: Duration::from_millis(350),
        ..Self::SEARCH
    };
    pub const PROBE: Self =
        Self { min_rounds_for_precision: 30, time_limit: Duration::from_millis(700), ..Self::FINAL };

    /// Returns a rule that takes exactly `round_count` rounds.
    pub const fn from_round_count(round_count: usize) -> Self {
        Self { min_rounds: round_count, max_rounds: round_count, ..Self::SEARCH }
    }

    pub fn with_round_limit(self, limit: usize) -> Self {
        Self { max_rounds: self.max_rounds.min(limit), ..self }
    }

    pub(super) fn with_losing_condition(self, threshold_ns: f64, verification_ns: f64) -> Self {
        Self { losing_condition: Some(LosingCondition { threshold_ns, verification_ns }), ..self }
    }

    /// `totals` has each candidate's times so far, and `elapsed` is the wall time of all of them.
    pub fn is_met(&self, totals: &[Vec<f64>], elapsed: Duration) -> bool {
        let round_count = totals.first().map_or(0, Vec::len);
        if round_count >= self.max_rounds {
            return true;
        }
        if round_count > 0 && self.losing_condition.is_some_and(|condition| condition.has_lost(&totals[0])) {
            return true;
        }
        let has_fixed_count = self.min_rounds == self.max_rounds;
        if !has_fixed_count
            && round_count >= SETTLED_ROUNDS
            && totals.len() > 1
            && elapsed >= SETTLED_TIME * totals.len() as u32
            && self.is_settled(totals)
        {
            return true;
        }
        let is_out_of_time = elapsed >= self.time_limit * totals.len() as u32;
        round_count >= self.min_rounds
            && (is_out_of_time || (round_count >= self.min_rounds_for_precision && self.is_precise(totals)))
    }

    /// Returns whether each candidate's samples all lie within the precision of their centre, or all clearly above the
    /// leader's.
    fn is_settled(&self, totals: &[Vec<f64>]) -> bool {
        let compute_range = |times: &Vec<f64>| [0.0, 1.0].map(|quantile| stats::compute_quantile(times, quantile));
        let leader_max = totals.iter().map(|times| compute_range(times)[1]).fold(f64::INFINITY, f64::min);
        totals
            .iter()
            .map(compute_range)
            .all(|[min, max]| max <= min * (1.0 + 2.0 * self.precision) || min > leader_max * (1.0 + LOSING_MARGIN))
    }

    /// A candidate that is significantly slower than the leader needs no precise time.
    fn is_precise(&self, totals: &[Vec<f64>]) -> bool {
        let compute_bound = |times: &[f64], factor: f64| {
            stats::compute_median(times) * (1.0 + factor * precision::compute_sampling_uncertainty(times))
        };
        let leader_upper_bound = totals.iter().map(|times| compute_bound(times, 1.0)).fold(f64::INFINITY, f64::min);
        totals.iter().all(|times| {
            precision::compute_sampling_uncertainty(times) <= self.precision
                || compute_bound(times, -2.0) > leader_upper_bound
        })
    }
}

impl LosingCondition {
    /// Interference only adds time, so a trial's fastest execution is compared with the threshold.
    fn has_lost(self, times: &[f64]) -> bool {
        let fastest = times.iter().copied().fold(self.verification_ns, f64::min);
        let last = times[times.len() - 1];
        let previous = times.iter().nth_back(1).map_or(self.verification_ns, |time| *time);
        let is_steady = times.len() > 2 || last.max(previous) <= MAX_STEADY_RATIO * last.min(previous);
        is_steady && fastest > self.threshold_ns * (1.0 + LOSING_MARGIN / times.len() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_rounds(rule: StoppingRule, noise: f64, round_duration: Duration) -> u32 {
        let build_totals =
            |count| vec![(0..count).map(|index| 1e6 * (1.0 + noise * f64::from(index * 7 % 11))).collect()];
        (0..).find(|&count| rule.is_met(&build_totals(count), round_duration * count)).unwrap()
    }

    #[test]
    fn noise_takes_more_samples_until_the_time_limit() {
        let rule = StoppingRule::SEARCH;
        let short_round = Duration::from_micros(10);
        assert_eq!(count_rounds(rule, 0.0, short_round), 3);
        assert!((50..500).contains(&count_rounds(rule, 0.02, short_round)));
        assert_eq!(count_rounds(rule, 1.0, short_round), 1000);
        assert_eq!(count_rounds(rule, 1.0, Duration::from_millis(10)), 10);
        assert_eq!(count_rounds(rule, 0.0, Duration::from_secs(5)), 2);
    }

    #[test]
    fn fixed_count_and_round_limit_override_precision_and_time() {
        assert_eq!(count_rounds(StoppingRule::from_round_count(2000), 0.0, Duration::from_secs(5)), 2000);
        assert_eq!(count_rounds(StoppingRule::from_round_count(1), 1.0, Duration::ZERO), 1);
        assert_eq!(count_rounds(StoppingRule::SEARCH.with_round_limit(1), 1.0, Duration::ZERO), 1);
    }

    #[test]
    fn final_of_slow_kernels_ends_early_only_if_it_is_settled() {
        let is_met = |rival_times: [f64; 4], milliseconds| {
            StoppingRule::FINAL
                .is_met(&[vec![100.0, 100.1, 100.2, 100.3], rival_times.into()], Duration::from_millis(milliseconds))
        };
        assert!(is_met([101.0; 4], 800));
        assert!(is_met([110.0, 120.0, 130.0, 140.0], 800));
        assert!(!is_met([99.0, 101.0, 102.0, 103.0], 800));
        assert!(!is_met([101.0; 4], 8));
        assert!(!StoppingRule::from_round_count(5).is_met(&[vec![100.0; 4], vec![100.0; 4]], Duration::MAX));
    }

    #[test]
    fn final_waits_for_a_noisy_contender_but_not_for_a_noisy_loser() {
        let build_noisy_times = |minimum: f64| (0..7).map(|index| minimum + f64::from(index)).collect();
        let is_met =
            |minimum| StoppingRule::FINAL.is_met(&[vec![100.0; 7], build_noisy_times(minimum)], Duration::ZERO);
        assert!(is_met(150.0));
        assert!(!is_met(98.0));
    }
}
