//! Selects a search's next trials, and divides them into jobs.

use benchfleet_shared::{
    job::{JobSpec, Trial, VerificationOracle},
    measurement::{Nanos, Purpose},
};
use benchfleet_workload::space::Point;
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng};
use rustc_hash::FxHashSet;

use super::{BayesianOptimizer, TrialRecord, TrialState, state::SearchState};

/// The control is replaced only by a descriptor that is this many times faster, because every device measures it.
const CONTROL_REPLACEMENT_SPEEDUP: f64 = 1.03;
const LONG_CONTROL_REPLACEMENT_SPEEDUP: f64 = 3.0;

impl SearchState<'_> {
    /// Returns the jobs that the search's devices need now.
    pub(super) fn plan_measure_jobs(
        &self,
        oracle: &VerificationOracle,
        optimizer: &mut BayesianOptimizer,
    ) -> Vec<JobSpec> {
        let (in_flight, unqueued) = self.partition_pending_trials();
        let remaining_count = self
            .budget
            .covers_space(self.space)
            .then(|| unqueued.len() + self.budget.count_planned_trials(self.space).saturating_sub(self.trials.len()));
        let demand = self.pacing.compute_demand(in_flight.len(), remaining_count);
        // A trial that was lost runs alone, so that a second loss identifies the cause.
        let lost_points = unqueued.iter().filter(|trial| trial.was_lost).map(|trial| trial.point.clone());
        let mut points = lost_points.take(demand.job_count).collect_vec();
        let is_retry = !points.is_empty();
        if !is_retry {
            points = self.select_priority_points(&unqueued, demand.trial_count);
            let free_count = self.count_free_trials(&points, demand.trial_count);
            points.extend(self.select_new_points(&points, free_count, optimizer));
        }
        let Some(first_point) = points.first() else { return Vec::new() };

        let best_time = self.iter_times().map(|(time, _)| time).min();
        let is_single_device = self.pacing.device_count == 1;
        let control =
            (!is_single_device).then(|| self.select_control(best_time).unwrap_or_else(|| first_point.clone()));
        let controls = self.build_trials(control, Purpose::Control);
        let is_shortlisted = |point: &Point| unqueued.iter().any(|trial| trial.is_shortlisted && trial.point == *point);
        let (shortlisted, search_points): (Vec<_>, Vec<_>) = points.into_iter().partition(is_shortlisted);
        let trials =
            [self.build_trials(search_points, Purpose::Search), self.build_trials(shortlisted, Purpose::Control)]
                .concat();
        let build_job = |trials: &[Trial]| {
            let controls = controls.iter().filter(|control| trials.iter().all(|trial| trial.params != control.params));
            JobSpec::Measure {
                // The control runs first, because its time is the device's threshold for early stopping.
                trials: controls.chain(trials).cloned().collect(),
                oracle: oracle.clone(),
                best_time: best_time.filter(|_| is_single_device),
                is_retry,
            }
        };
        trials.chunks(if is_retry { 1 } else { demand.trial_count.div_ceil(demand.job_count) }).map(build_job).collect()
    }

    /// Returns the pending trials that are in an open job, and the others.
    pub(super) fn partition_pending_trials(&self) -> (Vec<&TrialRecord>, Vec<&TrialRecord>) {
        let open_points =
            [Purpose::Search, Purpose::Control].map(|purpose| self.collect_points(&self.history.open_jobs, purpose));
        let open_points: FxHashSet<_> = open_points.iter().flatten().collect();
        let pending_trials = self.trials.iter().filter(|trial| trial.state == TrialState::Pending);
        pending_trials.partition(|trial| open_points.contains(&trial.point))
    }

    /// Returns up to `capacity` descriptors that take priority: those of `unqueued`, and then the incumbent.
    pub(super) fn select_priority_points(&self, unqueued: &[&TrialRecord], capacity: usize) -> Vec<Point> {
        let incumbent =
            self.incumbent.iter().filter(|point| self.count_remaining_budget() > 0 && self.is_untried(point));
        unqueued.iter().map(|trial| &trial.point).chain(incumbent).take(capacity).cloned().collect()
    }

    /// Returns the number of trials that `capacity` and the budget allow in addition to `priority_points`.
    pub(super) fn count_free_trials(&self, priority_points: &[Point], capacity: usize) -> usize {
        let adds_incumbent =
            self.incumbent.iter().any(|point| priority_points.contains(point) && self.is_untried(point));
        (capacity - priority_points.len()).min(self.count_remaining_budget() - usize::from(adds_incumbent))
    }

    fn is_untried(&self, point: &Point) -> bool {
        self.trials.iter().all(|trial| trial.point != *point)
    }

    fn count_remaining_budget(&self) -> usize {
        if self.budget.used_time_fraction >= Some(1.0) {
            0
        } else {
            self.budget.max_trials.saturating_sub(self.trials.len())
        }
    }

    pub(super) fn create_rng(&self) -> SmallRng {
        SmallRng::seed_from_u64(self.seed ^ (self.trials.len() as u64).rotate_right(20))
    }

    /// Returns up to `count` descriptors that are neither tried nor in `selected_points`.
    fn select_new_points(
        &self,
        selected_points: &[Point],
        count: usize,
        optimizer: &mut BayesianOptimizer,
    ) -> Vec<Point> {
        if count == 0 {
            return Vec::new();
        }
        if self.budget.covers_space(self.space) {
            let known_points: FxHashSet<_> =
                self.trials.iter().map(|trial| &trial.point).chain(selected_points).collect();
            let order = optimizer.get_exhaustive_order(self.space, self.budget.max_trials, self.seed);
            return order.iter().filter(|point| !known_points.contains(point)).take(count).cloned().collect();
        }
        let untried_points = selected_points.iter().filter(|point| self.is_untried(point));
        let mut known_trials =
            self.trials.iter().cloned().chain(untried_points.cloned().map(TrialRecord::new_pending)).collect_vec();
        let mut rng = self.create_rng();
        let propose_point = || {
            let progress = (known_trials.len() as f64 / self.budget.max_trials as f64)
                .max(self.budget.used_time_fraction.unwrap_or(0.0));
            let point = optimizer.propose_point(self.space, &known_trials, progress, &mut rng)?;
            known_trials.push(TrialRecord::new_pending(point.clone()));
            Some(point)
        };
        std::iter::from_fn(propose_point).take(count).collect()
    }

    /// Returns the descriptor that every job also measures, to separate device speed from descriptor speed: the
    /// incumbent once it has a time in this search, or else the open jobs' control, or else the leader.
    fn select_control(&self, best_time: Option<Nanos>) -> Option<Point> {
        let is_fast_enough = |time: Nanos| {
            best_time.is_some_and(|best_time| {
                let speedup = if self.is_long_execution(best_time) {
                    LONG_CONTROL_REPLACEMENT_SPEEDUP
                } else {
                    CONTROL_REPLACEMENT_SPEEDUP
                };
                time.as_f64() <= speedup * best_time.as_f64()
            })
        };
        let open_controls = self.collect_points(&self.history.open_jobs, Purpose::Control);
        let is_usable = |trial: &&TrialRecord| match trial.state {
            TrialState::Pending => !trial.is_shortlisted,
            TrialState::Timed(time) => is_fast_enough(time),
            _ => false,
        };
        let incumbent = self.iter_times().map(|(_, point)| point).find(|point| Some(*point) == self.incumbent.as_ref());
        let find_current = || {
            self.trials
                .iter()
                .filter(|trial| open_controls.contains(&trial.point))
                .find(is_usable)
                .map(|trial| &trial.point)
        };
        incumbent.or_else(find_current).or_else(|| self.iter_times().min().map(|(_, point)| point)).cloned()
    }
}
