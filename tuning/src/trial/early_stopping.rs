//! Decides from a trial's verification execution how much sampling it needs.

use std::collections::HashSet;

use benchfleet_shared::{
    ids::DescriptorId,
    job::Trial,
    measurement::{Nanos, Purpose},
};

use super::{executor::Reliability, stopping_rule::StoppingRule};

/// The factor and the fixed time that cold caches and low clocks may add to a verification execution.
const COLD_START_FACTOR: f64 = 1.1;
const COLD_START_NANOS: f64 = 5e6;
/// A trial whose time exceeds the threshold by more than this factor is stopped after its verification.
const EARLY_STOP_RATIO: f64 = 2.0;

/// From this duration on, the start of a kernel on a warm device is negligible, and one execution is a precise time.
pub(crate) const LONG_EXECUTION_NANOS: f64 = 25e6;

/// A long execution has lost if it exceeds the threshold by this factor.
const LONG_EXECUTION_LOSING_RATIO: f64 = 1.02;

#[derive(Debug, Clone, Copy)]
pub(super) enum SamplingPlan {
    /// The trial is far slower than the leader. Its verification time is used only to guide the search.
    StopEarly,
    /// The verification execution is the trial's measurement.
    VerificationOnly,
    Until(StoppingRule),
}

/// The times that one device has measured in one search.
#[derive(Debug, Default)]
pub struct EarlyStopping {
    best_time: Option<Nanos>,
    measured_descriptors: HashSet<DescriptorId>,
}

impl EarlyStopping {
    pub(super) fn update_best_time(&mut self, time: Option<Nanos>) {
        self.best_time = self.best_time.into_iter().chain(time).min();
    }

    /// `time` is `None` if the trial has failed.
    pub(super) fn record_result(&mut self, trial: &Trial, time: Option<Nanos>) {
        self.measured_descriptors.insert(trial.params.to_id());
        self.update_best_time(time);
    }

    /// A control measures the device's speed, so it is needed once in a search.
    pub(super) fn is_needed(&self, trial: &Trial) -> bool {
        trial.purpose != Purpose::Control || !self.measured_descriptors.contains(&trial.params.to_id())
    }

    /// `early_stop_factor` widens the margins, for devices with noisy times.
    pub(super) fn plan_sampling(
        &self,
        trial: &Trial,
        verification_time: Nanos,
        reliability: Reliability,
        early_stop_factor: f64,
    ) -> SamplingPlan {
        if reliability == Reliability::Complete {
            return SamplingPlan::VerificationOnly;
        }
        let verification_ns = verification_time.as_f64();
        let is_long = reliability == Reliability::Reliable && verification_ns >= LONG_EXECUTION_NANOS;
        // A CPU's times are too noisy for a single sample.
        let is_precise = is_long && early_stop_factor == 1.0;
        if is_precise && trial.purpose == Purpose::Control {
            return SamplingPlan::VerificationOnly;
        }
        let rule = if is_precise { StoppingRule::LONG_SEARCH } else { StoppingRule::SEARCH };
        let Some(best_time) = self.best_time.filter(|_| trial.purpose == Purpose::Search) else {
            return SamplingPlan::Until(rule);
        };
        let threshold_ns = early_stop_factor * best_time.as_f64();
        let has_lost = verification_ns > COLD_START_FACTOR * threshold_ns + COLD_START_NANOS
            || (is_long && verification_ns > LONG_EXECUTION_LOSING_RATIO * threshold_ns);
        if reliability == Reliability::Unreliable || !has_lost {
            SamplingPlan::Until(rule.with_losing_condition(threshold_ns, verification_ns))
        } else if verification_ns > EARLY_STOP_RATIO * threshold_ns {
            SamplingPlan::StopEarly
        } else {
            SamplingPlan::VerificationOnly
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Returns the number of samples, or the name of the plan. Times are in ms. The first execution is the
    /// verification, and the last one repeats.
    fn describe_sampling(purpose: Purpose, best_time: f64, executions: &[f64]) -> String {
        let mut early_stopping = EarlyStopping::default();
        early_stopping.update_best_time(Some(Nanos::from_f64(best_time * 1e6)));
        let trial = Trial { params: Default::default(), purpose };
        let build_totals =
            |count| vec![(1..=count).map(|index: usize| 1e6 * executions[index.min(executions.len() - 1)]).collect()];
        match early_stopping.plan_sampling(&trial, Nanos::from_f64(executions[0] * 1e6), Reliability::Reliable, 1.0) {
            SamplingPlan::Until(rule) => {
                (0..).find(|&count| rule.is_met(&build_totals(count), Duration::ZERO)).unwrap().to_string()
            }
            plan => format!("{plan:?}"),
        }
    }

    #[test]
    fn slower_trial_takes_fewer_samples() {
        let plans = [0.99, 1.03, 1.1, 9.0].map(|time| describe_sampling(Purpose::Search, 1.0, &[time]));
        assert_eq!(plans, ["3", "2", "1", "StopEarly"]);
        assert_eq!(describe_sampling(Purpose::Control, 1.0, &[9.0]), "3");
    }

    #[test]
    fn long_execution_takes_at_most_one_more_sample() {
        let plans = [99.0, 101.0, 103.0, 300.0].map(|time| describe_sampling(Purpose::Search, 100.0, &[time]));
        assert_eq!(plans, ["1", "1", "VerificationOnly", "StopEarly"]);
    }

    #[test]
    fn fastest_trial_is_not_stopped_by_a_cold_start_or_a_spike() {
        assert_eq!(describe_sampling(Purpose::Search, 1.5, &[5.8, 4.0, 3.0, 1.4]), "5");
        assert_eq!(describe_sampling(Purpose::Search, 1.5, &[1.4, 9.0, 1.4]), "3");
    }
}
