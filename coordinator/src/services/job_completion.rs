//! Completes jobs, and attributes each failure to a trial, a search or a device.

use std::sync::Arc;

use benchfleet_shared::{
    api::RunState,
    device::DeviceName,
    ids::{JobId, SearchId},
    job::{JobOutcome, JobSpec},
    measurement::{Purpose, Status},
    values::Descriptor,
};
use itertools::Itertools;
use tokio::sync::Notify;

use super::{devices::record_device_failure, metrics::Metrics, planning::PlanningService};
use crate::{
    error::{Error, Result},
    policy::runs::Stage,
    services::confirmations::ConfirmationService,
    store::{Db, database::ConnectionPool, derived, devices, jobs, results, results::ResultFilter, searches, trials},
};

/// A workload error that only one device reports is offered to the others until it has occurred this often.
const MAX_WORKLOAD_ERROR_ATTEMPTS: usize = 4;

/// A job whose lease has just been closed.
struct ClosedJob {
    job: JobId,
    search: SearchId,
    spec: JobSpec,
    device: DeviceName,
    /// Whether the device holds another job of the same search.
    has_other_lease: bool,
}

impl ClosedJob {
    /// Counts an attempt for `running_descriptor`, or, if it is `None`, for the job's trials without a result.
    async fn count_attempt(&self, db: &impl Db, running_descriptor: Option<Descriptor>) -> Result<()> {
        let list_descriptor_ids = || self.spec.get_trials().iter().map(|trial| trial.params.to_id()).collect();
        trials::increment_attempt_counts(
            db,
            self.search,
            &running_descriptor.map_or_else(list_descriptor_ids, |params| vec![params.to_id()]),
        )
        .await
    }

    /// Records the lost job in its search. Returns whether the job produced no measurement.
    async fn record_lost_job(&self, db: &impl Db, cause: &str) -> Result<bool> {
        let DeviceName { node, id, .. } = &self.device;
        tracing::warn!(job = %self.job, node, device = id, cause, "a job was lost");
        let search_trials = self.spec.get_trials().iter().filter(|trial| trial.purpose == Purpose::Search);
        let has_no_results =
            !trials::has_any_result(db, self.search, &search_trials.map(|trial| trial.params.to_id()).collect_vec())
                .await?;
        searches::record_search_delay(
            db,
            self.search,
            Some(&format!("on {node}, {cause}")),
            has_no_results.then_some(1),
        )
        .await?;
        Ok(has_no_results)
    }

    async fn record_infrastructure_error(
        &self,
        db: &impl Db,
        cause: &str,
        running_descriptor: Option<Descriptor>,
    ) -> Result<()> {
        self.count_attempt(db, running_descriptor).await?;
        if self.record_lost_job(db, cause).await? {
            record_device_failure(db, &self.device, self.job, self.search, cause, false).await
        } else {
            devices::reset_lost_jobs(db, self.device.to_id()).await
        }
    }
    /// Fails the search, unless another device has passed the workload: then this one may be the cause, and a second
    /// one must fail too. An inconclusive oracle also invalidates the earlier finals.
    async fn record_workload_error(&self, db: &impl Db, message: &str, is_inconclusive: bool) -> Result<()> {
        let search = searches::get_search(db, self.search).await?.expect("the job's search exists");
        let filter = ResultFilter {
            cells: &[search.cell],
            version: Some(&search.version),
            stack: Some(&search.target.stack),
            descriptors: None,
        };
        let results = results::list_results(db, filter).await?;
        let mut successes =
            results.iter().map(|stored| stored.result.evidence).filter(|result| result.status == Status::Ok);
        let reporting_devices = searches::record_workload_error(db, self.search, self.device.to_id()).await?;
        let is_disputed =
            reporting_devices.iter().all_equal() && successes.any(|success| success.device != self.device.to_id());
        let has_other_devices = search.device_count > 1 && search.stage != Stage::Checking;
        if is_disputed && has_other_devices && reporting_devices.len() < MAX_WORKLOAD_ERROR_ATTEMPTS {
            return self.record_lost_job(db, message).await.map(drop);
        }
        if is_inconclusive && !is_disputed {
            searches::invalidate_earlier_finals(db, self.search).await?;
            derived::mark_cell_outdated(db, search.cell).await?;
        }
        searches::end_searches(db, &[self.search], RunState::Failed, Some(message)).await
    }

    /// Sets the search's stack after its inspection. A node that lacks the program leaves it as it was last time, so
    /// that the node's failures contradict the earlier successes.
    async fn record_stack(&self, db: &impl Db, stack: Option<String>) -> Result<()> {
        let stack = match stack {
            None => searches::find_earlier_command_stack(db, self.search).await?,
            found => found,
        };
        match stack {
            Some(stack) => searches::set_stack(db, self.search, &stack).await,
            None => Ok(()),
        }
    }
}

pub struct JobCompletionService {
    pub(super) confirmations: Arc<ConfirmationService>,
    pub(super) searches_due: Arc<Notify>,
    pub(super) pool: ConnectionPool,
    pub(super) planning: Arc<PlanningService>,
    pub(super) metrics: Arc<Metrics>,
}

impl JobCompletionService {
    /// Records the job's `outcome`. Does not change a job that has already ended or whose lease has expired.
    pub async fn end_job(&self, job: JobId, outcome: JobOutcome) -> Result<()> {
        if let JobOutcome::NodeCrashed { running_descriptor } = &outcome {
            jobs::record_node_crash(&self.pool.get_connection().await?, job, running_descriptor).await?;
        }
        self.complete_job(job, Some(outcome)).await
    }

    /// Ends a job whose lease has expired. The network may be the cause, so no failure is recorded for the device.
    pub async fn expire_lease(&self, job: JobId) -> Result<()> {
        self.complete_job(job, None).await
    }

    #[tracing::instrument(name = "end_job", skip_all, fields(%job))]
    async fn complete_job(&self, job: JobId, mut outcome: Option<JobOutcome>) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let search =
            jobs::get_job_search(&tx, job).await?.ok_or_else(|| Error::NotFound(format!("there is no job {job}")))?;
        let Some(cell) = searches::mark_search_due(&tx, search).await? else { return Ok(()) };
        // If another search completed a final meanwhile, the two winners were not compared, so this final is repeated.
        if matches!(outcome, Some(JobOutcome::Done { .. })) && jobs::is_final_superseded(&tx, job).await? {
            outcome = Some(JobOutcome::Released);
        }
        let Some(jobs::EndedLease { spec, device, has_other_lease }) =
            jobs::complete_job(&tx, job, outcome.as_ref()).await?
        else {
            return Ok(());
        };
        let closed_job = ClosedJob { job, search, spec, device, has_other_lease };
        let has_confirmations =
            self.confirmations.request_confirmations(&tx, search, job, closed_job.device.to_id()).await?;
        match outcome {
            Some(JobOutcome::Done { consensus, stack, elapsed_ns }) => {
                searches::record_search_delay(&tx, search, None, None).await?;
                // A trial whose measurement was rejected must not be queued indefinitely.
                closed_job.count_attempt(&tx, None).await?;
                devices::reset_lost_jobs(&tx, closed_job.device.to_id()).await?;
                match closed_job.spec {
                    JobSpec::Inspect => closed_job.record_stack(&tx, stack).await?,
                    JobSpec::Vote { .. } => searches::set_consensus(&tx, search, consensus.as_ref()).await?,
                    JobSpec::Final { .. } => derived::mark_cell_outdated(&tx, cell).await?,
                    JobSpec::Measure { trials, .. } => {
                        let search_trial_count = trials.iter().filter(|trial| trial.purpose == Purpose::Search).count();
                        searches::charge_job_time(&tx, search, elapsed_ns, search_trial_count).await?;
                    }
                    JobSpec::Check { .. } => {}
                }
            }
            Some(JobOutcome::Released) => {}
            Some(JobOutcome::DeviceBusy) => {
                let message = format!("on {}, another process was using the GPU", closed_job.device.node);
                searches::record_search_delay(&tx, search, Some(&message), Some(0)).await?;
            }
            Some(JobOutcome::InfrastructureError { message, running_descriptor }) => {
                closed_job.record_infrastructure_error(&tx, &message, running_descriptor).await?
            }
            Some(JobOutcome::NodeCrashed { running_descriptor }) => {
                closed_job.record_infrastructure_error(&tx, "the node crashed", Some(running_descriptor)).await?
            }
            Some(JobOutcome::DeviceUnusable { message }) => {
                closed_job.record_lost_job(&tx, &message).await?;
                record_device_failure(&tx, &closed_job.device, job, search, &message, true).await?;
            }
            Some(JobOutcome::WorkloadError { message }) => {
                closed_job.record_workload_error(&tx, &message, false).await?
            }
            Some(JobOutcome::InconclusiveOracle { message }) => {
                closed_job.record_workload_error(&tx, &message, true).await?
            }
            None => {
                self.metrics.expired_leases.inc();
                closed_job.count_attempt(&tx, None).await?;
                // The leases that one device loses together count as one lost job.
                if !closed_job.has_other_lease {
                    closed_job.record_lost_job(&tx, "the agent sent no heartbeat and its lease expired").await?;
                }
            }
        }
        tx.commit().await?;
        drop(db);
        if has_confirmations {
            self.searches_due.notify_one();
        }
        if has_other_lease {
            self.planning.request_planning(search);
            return Ok(());
        }
        // Plan before responding, so that the device's next job can be from this search and reuse its buffers.
        self.planning.advance_search(search).await
    }
}
