//! The stored state of a search: its trials and its jobs.

use benchfleet_shared::{
    job::JobSpec,
    measurement::{Nanos, Status},
    values::Descriptor,
};
use benchfleet_workload::space::Point;

/// A trial is abandoned once this many jobs were lost while it may have been running.
pub const MAX_ATTEMPTS: i32 = 3;

#[derive(Debug, Clone)]
pub struct TrialRecord {
    pub point: Point,
    pub state: TrialState,
    /// Whether the descriptor is another cell's pick, which is measured here as a control.
    pub is_shortlisted: bool,
    /// Whether a job was lost while this trial may have been running.
    pub was_lost: bool,
    pub compile_time: Option<Nanos>,
}

impl TrialRecord {
    pub fn new_pending(point: Point) -> Self {
        Self { point, state: TrialState::Pending, is_shortlisted: false, was_lost: false, compile_time: None }
    }

    pub(crate) fn to_observation(&self) -> Option<(&Point, Option<Nanos>)> {
        match self.state {
            TrialState::Pending => None,
            TrialState::Timed(time) | TrialState::StoppedEarly(time) => Some((&self.point, Some(time))),
            TrialState::Failed(_) | TrialState::OutputMismatch | TrialState::Abandoned => Some((&self.point, None)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TrialState {
    /// The trial has been queued, and has no result yet.
    Pending,
    Timed(Nanos),
    /// The outputs were correct, but the trial was so slow that only its verification execution was timed.
    StoppedEarly(Nanos),
    Failed(Status),
    /// The outputs were complete, but differed from the expected ones.
    OutputMismatch,
    Abandoned,
}

#[derive(Debug, Default)]
pub struct SearchHistory {
    /// The jobs that are queued or leased.
    pub open_jobs: Vec<JobSpec>,
    /// The votes, finals and checks that have completed.
    pub completed_jobs: Vec<JobSpec>,
    /// The descriptors that failed in a final, or that crashed or returned a wrong result as a control.
    pub eliminated: Vec<Descriptor>,
}

/// The columns of a stored trial that determine its outcome.
#[derive(Debug, Clone, Copy, Default)]
pub struct StoredTrial {
    pub status: Option<Status>,
    pub total_ns: Option<Nanos>,
    /// The number of jobs that were lost while this trial may have been running.
    pub attempts: i32,
    pub is_stopped_early: bool,
    /// Whether it was stopped early, and must be measured in full because it is another cell's pick.
    pub needs_full_measurement: bool,
    /// Whether it is a wrong result whose outputs were compared with expected ones.
    pub has_mismatch: bool,
}

impl From<StoredTrial> for TrialState {
    fn from(trial: StoredTrial) -> Self {
        let has_attempts_left = trial.attempts < MAX_ATTEMPTS;
        match (trial.status, trial.total_ns) {
            _ if trial.needs_full_measurement && has_attempts_left => Self::Pending,
            (Some(_), Some(time)) if trial.is_stopped_early => Self::StoppedEarly(time),
            (Some(_), Some(time)) => Self::Timed(time),
            (Some(_), None) if trial.has_mismatch => Self::OutputMismatch,
            (Some(status), None) => Self::Failed(status),
            (None, _) if has_attempts_left => Self::Pending,
            (None, _) => Self::Abandoned,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trial_is_open_until_it_is_answered_or_out_of_attempts() {
        let unanswered = StoredTrial::default();
        assert_eq!(TrialState::from(unanswered), TrialState::Pending);
        assert_eq!(TrialState::from(StoredTrial { attempts: MAX_ATTEMPTS, ..unanswered }), TrialState::Abandoned);

        let answered = StoredTrial { status: Some(Status::Ok), total_ns: Some(Nanos(9)), ..unanswered };
        let recalled = StoredTrial { is_stopped_early: true, needs_full_measurement: true, ..answered };
        assert_eq!(TrialState::from(answered), TrialState::Timed(Nanos(9)));
        assert_eq!(TrialState::from(recalled), TrialState::Pending);
        assert_eq!(
            TrialState::from(StoredTrial { attempts: MAX_ATTEMPTS, ..recalled }),
            TrialState::StoppedEarly(Nanos(9))
        );
    }
}
