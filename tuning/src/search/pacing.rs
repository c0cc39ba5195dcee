//! Decides how many jobs a search queues, and how many trials each has.

use std::time::Duration;

/// The maximum number of devices that work on one search at a time.
pub const MAX_DEVICES: usize = 8;

/// The jobs that are queued ahead of a pipelined search's devices, so that a lease never waits for a proposal.
const MIN_QUEUED_AHEAD: usize = 4;

/// The trials of a batched search's first jobs, which are queued before any trial's duration is known.
const FIRST_BATCH_TRIALS: usize = 8;

/// How a search's devices take their jobs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dispatch {
    /// A device holds one job at a time, because any other work on its host would disturb the times.
    Batched,
    /// A device holds several small jobs, and its host compiles the next ones while it measures.
    Pipelined,
}

struct JobLimits {
    /// The expected duration of a job. It is long enough to make the job's overhead negligible.
    duration: Duration,
    trial_count: usize,
}

impl Dispatch {
    /// Returns the limit on the pending trials of a model-based search. A pending trial adds no information to the
    /// model, so the limit is a small share of the budget.
    pub fn compute_max_in_flight(self, max_trials: usize, device_count: usize) -> usize {
        let (budget_divisor, limit) = match self {
            Self::Batched => (8, 8),
            Self::Pipelined => (5, 64),
        };
        (max_trials / budget_divisor).max(device_count).clamp(2, limit)
    }

    fn get_job_limits(self, is_exhaustive: bool) -> JobLimits {
        let (milliseconds, trial_count) = match (self, is_exhaustive) {
            (Self::Batched, _) => (20_000, 32),
            (Self::Pipelined, true) => (500, 512),
            (Self::Pipelined, false) => (20, 2),
        };
        JobLimits { duration: Duration::from_millis(milliseconds), trial_count }
    }
}

/// The devices and the queue of one search.
#[derive(Debug, Clone, Copy)]
pub struct Pacing {
    pub dispatch: Dispatch,
    /// The number of devices that may work on the search.
    pub device_count: usize,
    /// The number of devices that hold one of its jobs.
    pub active_device_count: usize,
    /// The number of its jobs that no device has leased yet.
    pub queued_job_count: usize,
    /// The limit on pending trials. It does not apply to an exhaustive search.
    pub max_in_flight: usize,
    /// A device's mean wall time for a trial, with compiling. It is `None` until a job has finished.
    pub mean_trial_time: Option<Duration>,
}

/// The number of new jobs, and of trials in all of them together.
#[derive(Debug, PartialEq)]
pub(super) struct Demand {
    pub job_count: usize,
    pub trial_count: usize,
}

impl Pacing {
    /// Returns the number of devices that can still join the search.
    fn count_vacancies(&self) -> usize {
        self.device_count.saturating_sub(self.active_device_count)
    }

    /// `remaining_count` is the number of trials that are still to be queued, if the search is exhaustive.
    pub(super) fn compute_demand(&self, in_flight_count: usize, remaining_count: Option<usize>) -> Demand {
        let is_pipelined = self.dispatch == Dispatch::Pipelined;
        let ahead_count = match self.active_device_count {
            active_count if is_pipelined && active_count > 0 => active_count.max(MIN_QUEUED_AHEAD),
            _ => 0,
        };
        let job_count = (self.count_vacancies() + ahead_count).saturating_sub(self.queued_job_count);
        // The jobs shrink towards the end of the search, so that all devices finish together.
        let device_share = match remaining_count {
            Some(remaining_count) if is_pipelined && self.device_count > 1 => {
                remaining_count.div_ceil(2 * self.device_count)
            }
            Some(remaining_count) => remaining_count.div_ceil(self.device_count),
            None => self.max_in_flight / self.device_count,
        };
        let trial_count = job_count * self.compute_job_size(remaining_count.is_some()).min(device_share).max(1);
        let free_count =
            if remaining_count.is_some() { usize::MAX } else { self.max_in_flight.saturating_sub(in_flight_count) };
        Demand { job_count, trial_count: trial_count.min(free_count) }
    }

    fn compute_job_size(&self, is_exhaustive: bool) -> usize {
        let limits = self.dispatch.get_job_limits(is_exhaustive);
        match (self.mean_trial_time, self.dispatch) {
            (Some(time), _) => (limits.duration.div_duration_f64(time) as usize).min(limits.trial_count),
            (None, Dispatch::Batched) => FIRST_BATCH_TRIALS / self.device_count,
            (None, Dispatch::Pipelined) => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIPELINED: Pacing = Pacing {
        dispatch: Dispatch::Pipelined,
        device_count: 1,
        active_device_count: 1,
        queued_job_count: 0,
        max_in_flight: 20,
        mean_trial_time: None,
    };

    #[test]
    fn search_is_proposed_ahead_only_once_a_device_works_on_it() {
        let waiting = Pacing { active_device_count: 0, ..PIPELINED };
        assert_eq!(waiting.compute_demand(0, None), Demand { job_count: 1, trial_count: 1 });
        assert_eq!(PIPELINED.compute_demand(1, None), Demand { job_count: 4, trial_count: 4 });
        assert_eq!(Pacing { queued_job_count: 3, ..PIPELINED }.compute_demand(4, None).job_count, 1);
        assert_eq!(Pacing { dispatch: Dispatch::Batched, ..PIPELINED }.compute_demand(1, None).job_count, 0);
    }

    #[test]
    fn in_flight_limit_applies_only_to_a_model_based_search() {
        assert_eq!(PIPELINED.compute_demand(19, None).trial_count, 1);
        assert_eq!(PIPELINED.compute_demand(19, Some(1000)).trial_count, 4);
    }

    #[test]
    fn job_size_follows_the_trial_time_and_shrinks_at_the_end() {
        let compute_job_size = |milliseconds, remaining_count| {
            let pacing =
                Pacing { device_count: 2, mean_trial_time: Some(Duration::from_millis(milliseconds)), ..PIPELINED };
            let demand = pacing.compute_demand(0, Some(remaining_count));
            demand.trial_count / demand.job_count
        };
        assert_eq!([2, 50, 5000].map(|milliseconds| compute_job_size(milliseconds, 1000)), [250, 10, 1]);
        assert_eq!(compute_job_size(2, 20), 5);
    }
}
