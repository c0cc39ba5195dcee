//! Runs the production search, trial loop and final against recorded times. It stores nothing.

mod executor;
mod recording;

use std::collections::VecDeque;

use benchfleet_shared::{
    job::{JobSpec, VerificationOracle},
    measurement::{BenchTime, VerificationLevel},
    values::Descriptor,
};
use futures_util::FutureExt;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use self::executor::ReplayExecutor;
pub use self::recording::{Recording, RecordingError};
use crate::{
    search::{
        BayesianOptimizer, Budget, Dispatch, MAX_PRIORS, OracleState, Pacing, SearchAction, SearchHistory,
        SearchObservation, SearchState, TrialRecord, TrialState,
    },
    selection::finals::{Finalist, select_winner},
    trial::{EarlyStopping, Samples, TrialLoop, TrialOutcome},
};

/// The budget with which each prior is tuned first.
const PRIOR_BUDGET: usize = 100;

#[derive(Debug, Serialize)]
pub struct SimulatedRun {
    pub seed: u64,
    pub pick: SimulatedPick,
    /// The trials are in the order in which they were proposed.
    pub trials: Vec<SimulatedTrial>,
}

#[derive(Debug, Serialize)]
pub struct SimulatedPick {
    pub params: Descriptor,
}

#[derive(Debug, Serialize)]
pub struct SimulatedTrial {
    pub params: Descriptor,
    /// The number of all its executions: for verification, for the search and for the final.
    pub samples: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the search with seed {seed} failed: {message}")]
pub struct SearchFailure {
    seed: u64,
    message: String,
}

/// Each prior is another device class, and is tuned first. `parallel` trials are kept in flight.
pub fn simulate_run(
    recording: &Recording,
    priors: &[Recording],
    budget: usize,
    parallel: usize,
    seed: u64,
) -> Result<SimulatedRun, SearchFailure> {
    let tune_prior = |(index, prior): (u64, &Recording)| {
        let mut search = SimulatedSearch::new(prior, seed ^ (index << 32));
        // Its trials are a prior even if it ends without a pick.
        search.find_pick(&[], PRIOR_BUDGET, 1).ok();
        let observations = search.trials.iter().filter_map(TrialRecord::to_observation);
        observations
            .filter_map(|(point, time)| {
                Some((
                    recording.space.definition.project_descriptor(&prior.space.definition.get_descriptor(point))?,
                    time,
                ))
            })
            .collect_vec()
    };
    let prior_observations = (1..).zip(priors).take(MAX_PRIORS).map(tune_prior).collect_vec();
    let mut search = SimulatedSearch::new(recording, seed);
    let params = search.find_pick(&prior_observations, budget, parallel)?;
    let trials = search.trials.iter().map(|trial| SimulatedTrial {
        params: recording.space.definition.get_descriptor(&trial.point),
        samples: search.executor.execution_counts[&trial.point],
    });
    Ok(SimulatedRun { seed, pick: SimulatedPick { params }, trials: trials.collect() })
}

/// Replaces the database and the job queue of one search.
struct SimulatedSearch<'a> {
    recording: &'a Recording,
    seed: u64,
    executor: ReplayExecutor<'a>,
    early_stopping: EarlyStopping,
    trials: Vec<TrialRecord>,
}

impl<'a> SimulatedSearch<'a> {
    fn new(recording: &'a Recording, seed: u64) -> Self {
        let executor = ReplayExecutor::new(recording, !seed);
        Self { recording, seed, executor, early_stopping: EarlyStopping::default(), trials: Vec::new() }
    }

    fn find_pick(
        &mut self,
        priors: &[Vec<SearchObservation>],
        budget: usize,
        parallel: usize,
    ) -> Result<Descriptor, SearchFailure> {
        let mut optimizer = BayesianOptimizer::new(&self.recording.space, self.recording.block_sizes.clone(), priors);
        let mut queue = VecDeque::new();
        loop {
            let state = SearchState {
                space: &self.recording.space,
                budget: Budget { max_trials: budget, used_time_fraction: None },
                pacing: Pacing {
                    dispatch: Dispatch::Pipelined,
                    device_count: parallel,
                    active_device_count: queue.len(),
                    queued_job_count: 0,
                    max_in_flight: parallel,
                    mean_trial_time: None,
                },
                seed: self.seed,
                oracle_state: OracleState::Available(VerificationOracle::Disabled),
                incumbent: None,
                makes_pick: true,
                trials: &self.trials,
                history: &SearchHistory { open_jobs: queue.iter().cloned().collect(), ..SearchHistory::default() },
            };
            let jobs = match state.plan_next_action(&mut optimizer) {
                SearchAction::Queue(jobs) => jobs,
                SearchAction::Failed(message) => return Err(SearchFailure { seed: self.seed, message }),
                step => unreachable!("{step:?} follows only a vote or a final"),
            };
            self.add_open_trials(&jobs);
            queue.extend(jobs);

            let job = queue.pop_front().expect("a search waits only for open jobs");
            let execution = TrialLoop::new(&mut self.executor, &mut self.early_stopping).run_job(&job);
            execution.now_or_never().expect("a replay never waits");
            if matches!(job, JobSpec::Final { .. }) {
                return Ok(self.select_final_winner());
            }
            self.record_outcomes();
        }
    }

    fn add_open_trials(&mut self, jobs: &[JobSpec]) {
        for trial in jobs.iter().flat_map(JobSpec::get_trials) {
            let point = self.recording.locate_trial(trial);
            if self.trials.iter().all(|tried| tried.point != point) {
                self.trials.push(TrialRecord::new_pending(point));
            }
        }
    }

    /// As in the database, a trial keeps its first outcome.
    fn record_outcomes(&mut self) {
        for (point, outcome) in self.executor.outcomes.drain(..) {
            if let Some(trial) =
                self.trials.iter_mut().find(|trial| trial.point == point && trial.state == TrialState::Pending)
            {
                trial.compile_time = self.recording.compile_times.get(&point).copied();
                trial.state = match outcome {
                    TrialOutcome::Timed(samples) => TrialState::Timed(samples.compute_median_time()),
                    TrialOutcome::StoppedEarly(samples) => TrialState::StoppedEarly(samples.compute_median_time()),
                    TrialOutcome::Failed(failure) => TrialState::Failed(failure.status),
                };
            }
        }
    }

    fn select_final_winner(&mut self) -> Descriptor {
        let mut finalists = Vec::new();
        for (point, outcome) in self.executor.outcomes.drain(..) {
            if let TrialOutcome::Timed(rounds) = outcome {
                finalists.push(Finalist {
                    params: self.recording.space.definition.get_descriptor(&point),
                    time: BenchTime { total_ns: rounds.compute_median_time(), kernel_ns: Vec::new() },
                    rounds,
                    measured_at: Timestamp::UNIX_EPOCH,
                    check: VerificationLevel::Unchecked,
                });
            }
        }
        let (winner, _) =
            select_winner(&finalists.iter().collect_vec(), None).expect("every finalist has recorded times");
        winner.params.clone()
    }
}
