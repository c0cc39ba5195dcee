//! The inputs from which a search computes its next action.

use benchfleet_shared::{
    job::{JobSpec, Trial, VerificationOracle},
    measurement::{Nanos, Purpose},
};
use benchfleet_workload::space::{Point, Space};

use super::{
    pacing::{Dispatch, Pacing},
    records::{SearchHistory, TrialRecord, TrialState},
};
use crate::trial::LONG_EXECUTION_NANOS;

pub enum OracleState {
    Available(VerificationOracle),
    /// There is no reference, and no consensus descriptor has been elected.
    NeedsVote,
}

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub max_trials: usize,
    /// The fraction of the time budget that is used, or `None` if there is no time budget.
    pub used_time_fraction: Option<f64>,
}

impl Budget {
    /// Returns the number of trials that a search completes unless its time budget is exhausted.
    pub fn count_planned_trials(self, space: &Space) -> usize {
        self.max_trials.min(space.get_size().count as usize)
    }

    pub fn covers_space(self, space: &Space) -> bool {
        self.used_time_fraction.is_none() && space.get_size().count <= self.max_trials as f64
    }
}

pub struct SearchState<'a> {
    pub space: &'a Space,
    pub budget: Budget,
    pub pacing: Pacing,
    pub seed: u64,
    pub oracle_state: OracleState,
    /// The current pick. It is measured first, and takes part in the final.
    pub incumbent: Option<Point>,
    /// Whether the search produces a pick. A probe does not, and therefore has no final.
    pub makes_pick: bool,
    /// The trials, in the order in which they were queued.
    pub trials: &'a [TrialRecord],
    pub history: &'a SearchHistory,
}

impl SearchState<'_> {
    pub(super) fn build_trials(&self, points: impl IntoIterator<Item = Point>, purpose: Purpose) -> Vec<Trial> {
        points
            .into_iter()
            .map(|point| Trial { params: self.space.definition.get_descriptor(&point), purpose })
            .collect()
    }

    pub(super) fn collect_points(&self, jobs: &[JobSpec], purpose: Purpose) -> Vec<Point> {
        let trials = jobs.iter().flat_map(JobSpec::get_trials).filter(|trial| trial.purpose == purpose);
        trials.filter_map(|trial| self.space.definition.find_point(&trial.params)).collect()
    }

    pub(super) fn count_trials(&self, predicate: impl Fn(TrialState) -> bool) -> usize {
        self.trials.iter().filter(|trial| predicate(trial.state)).count()
    }

    /// Returns whether `time` is that of a slow kernel on a GPU. Its executions are costly, and one is precise.
    pub(super) fn is_long_execution(&self, time: Nanos) -> bool {
        self.pacing.dispatch == Dispatch::Pipelined && time.as_f64() >= LONG_EXECUTION_NANOS
    }

    /// Returns the successful descriptors with their times.
    pub(super) fn iter_times(&self) -> impl Iterator<Item = (Nanos, &Point)> {
        self.trials.iter().filter_map(TrialRecord::to_observation).filter_map(|(point, time)| Some((time?, point)))
    }
}
