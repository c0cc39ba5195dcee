//! The pipeline of one device. It leases jobs ahead, runs their trials as they are compiled, and reports finished jobs
//! in the background.

mod execution;
mod leases;
mod preparation;
mod window;

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    device::{Backend, DeviceName},
    ids::{JobId, SearchId},
    job::{JobOutcome, JobSpec},
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::Instrument;

use self::{
    execution::{BatchExecutor, BatchResult},
    leases::DeviceLeases,
    window::Batch,
};
use crate::{error::Error, executors::JobAbort, node::Node};

/// An open device handle blocks a driver upgrade, so an idle worker is stopped after this time.
const WORKER_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// After an infrastructure error a device waits this long, so that a healthy device leases the job.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A device that cannot be opened may be resetting, so its retry delay triples, at most this many times.
const MAX_BACKOFF_EXPONENT: u32 = 3;

const DEVICE_BUSY_TIMEOUT: Duration = Duration::from_mins(10);

/// Trials that are shorter than this would be slowed by a durable crash marker for each.
const MIN_MARKED_TRIAL_TIME: Duration = Duration::from_millis(10);

/// Runs the jobs of the node's device at `device_index`. Returns only on an error.
pub async fn run_device(node: Arc<Node>, device_index: usize) -> Result<(), Error> {
    let leases = Arc::new(DeviceLeases::new(node.clone(), device_index));
    let DeviceName { node: node_name, id, class } = &leases.name;
    tracing::info!(node = node_name, device = id, class, "device runner started");
    let runner = DeviceRunner {
        node: &node,
        leases: leases.clone(),
        executor: BatchExecutor::new(&node, device_index)?,
        reports: JoinSet::new(),
        problem_load_time: Duration::ZERO,
        last_search: None,
        consecutive_unusable_count: 0,
    };
    tokio::try_join!(leases.run_lease_loop(), runner.run_batch_loop()).map(drop)
}

struct DeviceRunner<'a> {
    node: &'a Node,
    leases: Arc<DeviceLeases>,
    executor: BatchExecutor<'a>,
    /// The tasks that report finished jobs.
    reports: JoinSet<Result<(), Error>>,
    /// The duration of the first trial after the last change of problem, which includes the setup of its buffers.
    problem_load_time: Duration,
    last_search: Option<SearchId>,
    /// The number of consecutive jobs that found the device unusable.
    consecutive_unusable_count: u32,
}

impl DeviceRunner<'_> {
    async fn run_batch_loop(mut self) -> Result<(), Error> {
        loop {
            let batch = self.wait_for_batch().await?;
            let span =
                tracing::info_span!("job", run = batch.job.run.0, job = %batch.job.id, device = self.leases.name.id);
            self.process_batch(&batch).instrument(span).await?;
        }
    }

    /// While the loaded problem's trials are being compiled, the device waits for as long as a change of problem takes.
    async fn wait_for_batch(&mut self) -> Result<Batch, Error> {
        let mut changes = self.node.changes.subscribe();
        let switch_deadline = Instant::now() + self.problem_load_time;
        let mut idle_deadline = Instant::now() + WORKER_IDLE_TIMEOUT;
        let device = [self.leases.name.to_id()];
        loop {
            while let Some(result) = self.reports.try_join_next() {
                result.expect("a report task panicked")?;
            }
            self.release_jobs(false);
            self.executor.yield_device();
            let may_switch_problem = Instant::now() >= switch_deadline;
            let has_jobs = {
                let mut window = self.leases.lock_window();
                let batch = window.take_batch(may_switch_problem);
                if let Some(batch) =
                    batch.or_else(|| window.build_empty_batch().filter(|_| !self.executor.has_worker()))
                {
                    self.executor.crash_marker.held_jobs = window.list_jobs();
                    return Ok(batch);
                }
                window.has_jobs()
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(switch_deadline), if !may_switch_problem => {}
                () = sleep_until(idle_deadline) => {
                    idle_deadline += WORKER_IDLE_TIMEOUT;
                    if !has_jobs {
                        self.executor.close_device();
                    }
                }
                () = self.node.wait_for_allocation_state(&device, true), if has_jobs => {
                    self.executor.close_device();
                    self.release_jobs(true);
                }
            }
        }
    }

    /// Releases the cancelled jobs, or all of them if `releases_all` is set.
    fn release_jobs(&mut self, releases_all: bool) {
        let released_jobs = self.leases.lock_window().remove_released_jobs(releases_all);
        for job in released_jobs {
            self.report_in_background(job, JobOutcome::Released);
        }
    }

    fn report_in_background(&mut self, job: JobId, outcome: JobOutcome) {
        let leases = self.leases.clone();
        self.reports.spawn(async move { leases.end_job(job, outcome).await }.in_current_span());
        self.node.changes.send_replace(());
    }

    async fn process_batch(&mut self, batch: &Batch) -> Result<(), Error> {
        let has_short_trials =
            self.leases.lock_window().get_trial_time().is_some_and(|time| time < MIN_MARKED_TRIAL_TIME);
        let is_same_search = self.last_search == Some(batch.job.search);
        self.executor.crash_marker.omits_descriptor = batch.allows_lease_ahead && is_same_search && has_short_trials;

        let started_at = Instant::now();
        let result = batch.cancellation.run_until_cancelled(self.executor.execute_batch(batch)).await;
        self.leases.update_window(|window| window.finish_batch(batch, started_at.elapsed()));
        if let Some(trial_time) =
            started_at.elapsed().checked_div(batch.spec.get_trials().len() as u32).filter(|_| !is_same_search)
        {
            self.problem_load_time = trial_time;
            self.last_search = Some(batch.job.search);
        }
        if matches!(result, Some(Ok(_))) && !batch.is_last {
            return Ok(());
        }

        self.executor.crash_marker.clear();
        let elapsed_ns = self.leases.lock_window().remove_job(batch.job.id);
        let outcome = match result {
            Some(Ok(BatchResult { consensus, command_stack })) => {
                JobOutcome::Done { consensus, stack: command_stack, elapsed_ns }
            }
            Some(Err(JobAbort::Outcome(outcome))) => outcome,
            Some(Err(JobAbort::DeviceChanged)) => return Err(Error::DeviceChanged),
            None => {
                self.executor.close_device();
                JobOutcome::Released
            }
        };
        let is_done = matches!(outcome, JobOutcome::Done { .. });
        if is_done && batch.allows_lease_ahead {
            self.consecutive_unusable_count = 0;
            self.report_in_background(batch.job.id, outcome);
            return Ok(());
        }
        // The next lease waits for this outcome, so that it can be the search's next job.
        self.leases.update_window(|window| window.is_paused = !is_done || !window.has_jobs());
        self.release_jobs(!is_done);
        self.report_outcome(batch.job.id, outcome.clone()).await?;
        if !matches!(batch.spec, JobSpec::Measure { .. }) {
            self.node.final_ended.notify_one();
        }
        self.recover_after_job(batch, outcome).await?;
        self.leases.update_window(|window| window.is_paused = false);
        Ok(())
    }

    /// Closes the device if the report takes longer than `WORKER_IDLE_TIMEOUT`.
    async fn report_outcome(&mut self, job: JobId, outcome: JobOutcome) -> Result<(), Error> {
        let mut report = std::pin::pin!(self.leases.end_job(job, outcome));
        if let Ok(result) = timeout(WORKER_IDLE_TIMEOUT, &mut report).await {
            return result;
        }
        self.executor.close_device();
        report.await
    }

    async fn recover_after_job(&mut self, batch: &Batch, outcome: JobOutcome) -> Result<(), Error> {
        // The node's other GPUs may still run jobs, so a device error aborts a local run only if there is one device.
        let is_only_local_device = self.node.settings.private
            && self.node.devices.iter().filter(|device| device.find_view(Backend::Host).is_none()).count() <= 1;
        self.consecutive_unusable_count =
            if matches!(outcome, JobOutcome::DeviceUnusable { .. }) { self.consecutive_unusable_count + 1 } else { 0 };
        match outcome {
            JobOutcome::DeviceUnusable { message }
                if is_only_local_device && self.consecutive_unusable_count > MAX_BACKOFF_EXPONENT =>
            {
                return Err(Error::DeviceUnusable(message));
            }
            JobOutcome::InfrastructureError { message, .. } | JobOutcome::DeviceUnusable { message } => {
                tracing::warn!(device = self.leases.name.id, "infrastructure error: {message}");
                sleep(
                    RETRY_DELAY * 3u32.pow(self.consecutive_unusable_count.saturating_sub(1).min(MAX_BACKOFF_EXPONENT)),
                )
                .await;
            }
            // The coordinator may offer the job again, in case this device was the cause.
            JobOutcome::WorkloadError { .. } | JobOutcome::InconclusiveOracle { .. } if !is_only_local_device => {
                sleep(RETRY_DELAY).await;
            }
            JobOutcome::DeviceBusy => {
                tracing::warn!("another process is using device {}; waiting until it is free", self.leases.name.id);
                let started_at = Instant::now();
                while self.is_busy(batch).await {
                    if is_only_local_device && started_at.elapsed() > DEVICE_BUSY_TIMEOUT {
                        return Err(Error::DeviceBusy(DEVICE_BUSY_TIMEOUT));
                    }
                    sleep(RETRY_DELAY).await;
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn is_busy(&mut self, batch: &Batch) -> bool {
        self.node.wait_for_allocation_state(&[self.leases.name.to_id()], false).await;
        let Ok(prepared) = &batch.prepared else { return false };
        self.executor.is_device_busy(prepared).await
    }
}
