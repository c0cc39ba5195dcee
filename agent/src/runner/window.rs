//! The jobs that one device holds. It decides which trials run next, and when to lease another job.

use std::{collections::HashMap, sync::Arc, time::Duration};

use benchfleet_shared::{
    ids::{ContentHash, DescriptorId, JobId},
    job::{Job, JobSpec, Trial},
    measurement::{Nanos, Purpose},
};
use itertools::Itertools;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::preparation::PreparedJob;
use crate::{compiler_pool::Compilation, executors::JobAbort, reporting::CompileReport};

const MAX_HELD_JOBS: usize = 128;

/// The job that is running, and the next one.
const MIN_READY_JOBS: usize = 2;

/// The weight of the newest value in a moving average.
const SMOOTHING_FACTOR: f64 = 0.2;

/// A trial that has not started.
pub struct WaitingTrial {
    pub trial: Trial,
    pub compilations: Vec<Arc<Compilation>>,
}

impl WaitingTrial {
    fn is_compiled(&self) -> bool {
        self.compilations.iter().all(|compilation| compilation.get_result().is_some())
    }

    fn build_compile_report(&self) -> Option<(DescriptorId, CompileReport)> {
        let results = || self.compilations.iter().filter_map(|compilation| compilation.get_result());
        let time = results().map(|result| result.duration).reduce(Duration::saturating_add)?;
        let failure = results().find_map(|result| result.failure.clone());
        Some((self.trial.params.to_id(), CompileReport { time: Nanos(time.as_nanos() as i64), failure }))
    }
}

pub struct HeldJob {
    pub job: Arc<Job>,
    pub prepared: Result<Arc<PreparedJob>, JobAbort>,
    pub cancellation: CancellationToken,
    pub leased_at: Instant,
    /// Identifies the buffers that the job needs.
    pub problem_key: ContentHash,
    pub waiting_trials: Vec<WaitingTrial>,
    /// The compilations of the reference. Its errors are the device worker's to report.
    pub reference_compilations: Vec<Arc<Compilation>>,
}

impl HeldJob {
    pub fn is_pipelined(&self) -> bool {
        self.prepared.as_ref().is_ok_and(|prepared| prepared.is_pipelined)
    }

    fn allows_lease_ahead(&self) -> bool {
        self.is_pipelined() && matches!(self.job.spec, JobSpec::Measure { is_retry: false, .. })
    }

    /// Only the trials of a `Measure` job are independent, and can run as they are compiled.
    fn is_ready(&self) -> bool {
        let has_reference = self.reference_compilations.iter().all(|compilation| compilation.get_result().is_some());
        has_reference
            && match self.job.spec {
                JobSpec::Measure { .. } if !self.waiting_trials.is_empty() => {
                    self.waiting_trials.iter().any(WaitingTrial::is_compiled)
                }
                _ => self.waiting_trials.iter().all(WaitingTrial::is_compiled),
            }
    }

    fn build_batch(&self, trials: &[WaitingTrial]) -> Batch {
        let spec = match &self.job.spec {
            JobSpec::Measure { oracle, best_time, is_retry, .. } => JobSpec::Measure {
                trials: trials.iter().map(|waiting| waiting.trial.clone()).collect(),
                oracle: oracle.clone(),
                best_time: *best_time,
                is_retry: *is_retry,
            },
            spec => spec.clone(),
        };
        Batch {
            job: self.job.clone(),
            prepared: self.prepared.clone(),
            cancellation: self.cancellation.clone(),
            spec,
            compile_reports: trials.iter().filter_map(WaitingTrial::build_compile_report).collect(),
            allows_lease_ahead: self.allows_lease_ahead(),
            is_last: self.waiting_trials.is_empty(),
        }
    }
}

/// The trials of one job that run together.
pub struct Batch {
    pub job: Arc<Job>,
    pub prepared: Result<Arc<PreparedJob>, JobAbort>,
    pub cancellation: CancellationToken,
    /// The job's specification, with only this batch's trials.
    pub spec: JobSpec,
    pub compile_reports: HashMap<DescriptorId, CompileReport>,
    /// Whether the batch has trials of a job beside which the device may lease others.
    pub allows_lease_ahead: bool,
    pub is_last: bool,
}

#[derive(Default)]
struct MovingAverage(Option<Duration>);

impl MovingAverage {
    fn add_value(&mut self, value: Duration) {
        let blend = |average: Duration| average.mul_f64(1.0 - SMOOTHING_FACTOR) + value.mul_f64(SMOOTHING_FACTOR);
        self.0 = Some(self.0.map_or(value, blend));
    }
}

#[derive(Default)]
pub struct JobWindow {
    /// The unfinished jobs, in the order in which they were leased.
    jobs: Vec<HeldJob>,
    /// The ids of `jobs`, and of those whose outcome the coordinator has not acknowledged yet.
    pub leases: Vec<JobId>,
    /// Whether the device takes no job, because it is ending one or recovering from an error.
    pub is_paused: bool,
    running_job: Option<JobId>,
    /// The problem of the last batch.
    loaded_problem: Option<ContentHash>,
    /// The time from a lease until a trial is compiled.
    compile_latency: MovingAverage,
    /// The device's time for one trial.
    trial_time: MovingAverage,
    last_finished_at: Option<Instant>,
}

impl JobWindow {
    pub fn add_job(&mut self, job: HeldJob) {
        self.jobs.push(job);
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn list_jobs(&self) -> Vec<JobId> {
        self.jobs.iter().map(|held| held.job.id).collect()
    }

    pub fn get_trial_time(&self) -> Option<Duration> {
        self.trial_time.0
    }

    /// The device leases ahead until it holds enough work to outlast a compilation. With more, it would hold work that
    /// other devices could do, and proposals would be older than necessary.
    pub fn needs_job(&self, is_pool_saturated: bool) -> bool {
        if self.is_paused || self.jobs.is_empty() {
            return !self.is_paused;
        }
        if is_pool_saturated || self.jobs.len() >= MAX_HELD_JOBS || !self.jobs.iter().all(HeldJob::allows_lease_ahead) {
            return false;
        }
        let ready_count =
            self.jobs.iter().filter(|held| Some(held.job.id) == self.running_job || held.is_ready()).count();
        let waiting_count: usize = self.jobs.iter().map(|held| held.waiting_trials.len()).sum();
        let backlog = self.trial_time.0.map(|time| time * waiting_count.saturating_sub(1) as u32);
        ready_count < MIN_READY_JOBS
            || backlog.zip(self.compile_latency.0).is_some_and(|(backlog, latency)| backlog < latency)
    }

    /// Takes the compiled trials of the oldest job that has any. While the loaded problem has jobs, another problem's
    /// are taken only if `may_switch_problem` is set.
    pub fn take_batch(&mut self, may_switch_problem: bool) -> Option<Batch> {
        let is_loaded = |held: &HeldJob| Some(held.problem_key) == self.loaded_problem;
        let may_switch_problem = may_switch_problem || !self.jobs.iter().any(is_loaded);
        let index = self.jobs.iter().position(|held| is_loaded(held) && held.is_ready());
        let index = index.or_else(|| self.jobs.iter().position(|held| may_switch_problem && held.is_ready()))?;
        let held = &mut self.jobs[index];
        let trials = held.waiting_trials.extract_if(.., |waiting| waiting.is_compiled()).collect_vec();
        let results =
            trials.iter().flat_map(|waiting| &waiting.compilations).filter_map(|compilation| compilation.get_result());
        let compiled_at = results.map(|result| result.finished_at).max().unwrap_or(held.leased_at);
        self.compile_latency.add_value(compiled_at.saturating_duration_since(held.leased_at));
        self.running_job = Some(held.job.id);
        if self.loaded_problem.replace(held.problem_key) != Some(held.problem_key) {
            self.trial_time = MovingAverage::default();
        }
        Some(held.build_batch(&trials))
    }

    /// Returns a batch without trials, which only opens the device for a job that is still being compiled.
    pub fn build_empty_batch(&self) -> Option<Batch> {
        let held = self.jobs.iter().find(|held| held.is_pipelined())?;
        Some(Batch { spec: JobSpec::Inspect, allows_lease_ahead: false, is_last: false, ..held.build_batch(&[]) })
    }

    pub fn finish_batch(&mut self, batch: &Batch, duration: Duration) {
        self.running_job = None;
        let trial_count = batch.spec.get_trials().iter().filter(|trial| trial.purpose == Purpose::Search).count();
        if let Some(time) = duration.checked_div(trial_count as u32) {
            self.trial_time.add_value(time);
        }
    }

    /// Removes a job, which cancels its compilations. Returns the time that it is charged with.
    pub fn remove_job(&mut self, job: JobId) -> Nanos {
        let leased_at = self.jobs.extract_if(.., |held| held.job.id == job).next().map(|held| held.leased_at);
        let started_at = leased_at.max(self.last_finished_at.replace(Instant::now()));
        Nanos(started_at.map_or(0, |started_at| started_at.elapsed().as_nanos() as i64))
    }

    /// Removes the jobs that are cancelled, or all of them if `removes_all` is set, and returns their ids.
    pub fn remove_released_jobs(&mut self, removes_all: bool) -> Vec<JobId> {
        self.jobs
            .extract_if(.., |held| removes_all || held.cancellation.is_cancelled())
            .map(|held| held.job.id)
            .collect()
    }
}
