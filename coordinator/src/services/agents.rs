//! Handles agents' registrations, heartbeats and lease requests.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    fleet::{Heartbeat, LeaseRequest, PROTOCOL_VERSION, Registration, RegistrationResponse},
    ids::{AgentId, JobId},
    job::{Job, JobOutcome, JobSpec},
    validation::{ErrorPath, NestedPath, check_device, check_labels},
};
use futures_util::future::{join_all, select_all};
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{job_completion::JobCompletionService, queue_notifier::QueueNotifier};
use crate::{
    error::{Error, Result},
    services::PlanningService,
    store::{
        agents,
        database::ConnectionPool,
        leases,
        leases::{Claim, HeldSearch},
    },
};

const MAX_DEVICES_PER_AGENT: usize = 1024;
/// The interval at which a device that may lease no job checks whether that has changed.
const HOLD_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A device that leases ahead stays with one run for this long, before another run of equal priority gets a turn.
const RUN_TIME_SLICE: Duration = Duration::from_secs(10);
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(25);
/// An agent counts as online for at least this long after a heartbeat, so that a coordinator restart does not mark the
/// fleet offline.
const MIN_ONLINE_DURATION: Duration = Duration::from_secs(60);

fn build_unknown_agent_error(agent: AgentId) -> Error {
    Error::NotFound(format!("agent {agent} is not registered, or did not register this device"))
}

pub struct AgentService {
    pub(super) pool: ConnectionPool,
    pub(super) job_completion: Arc<JobCompletionService>,
    pub(super) planning: Arc<PlanningService>,
    pub(super) queue_notifier: Arc<QueueNotifier>,
    pub(super) lease_timeout: Duration,
    pub(super) shutdown: CancellationToken,
}

impl AgentService {
    pub async fn register_agent(&self, agent: AgentId, registration: &Registration) -> Result<RegistrationResponse> {
        if registration.devices.len() > MAX_DEVICES_PER_AGENT {
            let device_count = registration.devices.len();
            return Err(Error::Invalid(format!(
                "devices: the list has {device_count} entries; the limit is {MAX_DEVICES_PER_AGENT}"
            )));
        }
        check_labels(&registration.labels).at_path("labels")?;
        for (index, device) in registration.devices.iter().enumerate() {
            check_device(&device.name).prefix_path(format_args!("devices[{index}].name"))?;
        }
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        agents::register_agent(&tx, agent, registration).await?;
        agents::record_heartbeat(&tx, agent, &Heartbeat::default(), self.lease_timeout.max(MIN_ONLINE_DURATION))
            .await?;
        tx.commit().await?;
        Ok(RegistrationResponse { protocol: PROTOCOL_VERSION, lease_timeout: self.lease_timeout })
    }

    /// Records the heartbeat and renews the agent's leases. Returns the jobs that the agent may continue.
    pub async fn record_heartbeat(&self, agent: AgentId, heartbeat: &Heartbeat) -> Result<Vec<JobId>> {
        let db = self.pool.get_connection().await?;
        if !agents::record_heartbeat(&db, agent, heartbeat, self.lease_timeout.max(MIN_ONLINE_DURATION)).await? {
            return Err(build_unknown_agent_error(agent));
        }
        if heartbeat.jobs.is_empty() {
            return Ok(Vec::new());
        }
        leases::renew_leases(&db, agent, &heartbeat.jobs, self.lease_timeout).await
    }

    /// Marks the agent offline and releases its leases.
    pub async fn deregister_agent(&self, agent: AgentId) -> Result<()> {
        let db = self.pool.get_connection().await?;
        agents::record_heartbeat(&db, agent, &Heartbeat::default(), Duration::ZERO).await?;
        let leased_jobs = leases::list_leased_jobs(&db, agent).await?;
        drop(db);
        for job in leased_jobs {
            self.job_completion.end_job(job, JobOutcome::Released).await?;
        }
        Ok(())
    }

    pub async fn lease_job(
        &self,
        agent: AgentId,
        LeaseRequest { device, held_jobs }: &LeaseRequest,
    ) -> Result<Option<Job>> {
        let deadline = Instant::now() + LONG_POLL_TIMEOUT;
        let mut notified_queue = None;
        loop {
            let db = self.pool.get_connection().await?;
            let open_queues = agents::list_device_queues(&db, agent, *device)
                .await?
                .ok_or_else(|| build_unknown_agent_error(agent))?;
            let held_searches = leases::list_held_searches(&db, held_jobs, &open_queues, RUN_TIME_SLICE).await?;
            drop(db);
            let queues =
                held_searches.iter().map(|held| held.search.to_reserved_queue()).chain(open_queues).collect_vec();
            let notifiers = queues.iter().map(|queue| self.queue_notifier.get_or_create_notifier(*queue)).collect_vec();
            // Subscribe before querying, or a job added in between is missed.
            let mut notifications = notifiers.iter().map(|notifier| Box::pin(notifier.notified())).collect_vec();
            for notification in &mut notifications {
                notification.as_mut().enable();
            }
            let claim = Claim { agent, device: *device, queues: &queues, held_jobs, searches: None };
            let claim_result = self.claim_next_job(claim, &held_searches).await;
            // Forward the notification unless this device found the queue empty: its job may still be queued.
            if let Some(queue) =
                notified_queue.filter(|queue| !matches!(claim_result, Ok(None)) || !queues.contains(queue))
            {
                self.queue_notifier.wake_waiters(Some((queue, 1)));
            }
            if let Some(job) = claim_result? {
                // Replace the job in the queue, before a device needs the next one.
                if matches!(job.spec, JobSpec::Measure { .. }) {
                    self.planning.request_planning(job.search);
                }
                return Ok(Some(job));
            }
            let next_notification = async {
                if notifications.is_empty() {
                    sleep(HOLD_POLL_INTERVAL).await;
                    return None;
                }
                Some(queues[select_all(notifications).await.1])
            };
            match self.shutdown.run_until_cancelled(timeout_at(deadline, next_notification)).await {
                Some(Ok(queue)) => notified_queue = queue,
                _ => return Ok(None),
            }
        }
    }

    /// Claims a job of a preferred search, even if that is still being planned, and otherwise any job.
    async fn claim_next_job(&self, claim: Claim<'_>, held_searches: &[HeldSearch]) -> Result<Option<Job>> {
        let preferred = held_searches.iter().filter(|held| held.is_preferred).map(|held| held.search).collect_vec();
        let claim_job =
            async |claim| leases::claim_job(&self.pool.get_connection().await?, claim, self.lease_timeout).await;
        if !preferred.is_empty() {
            let preferred_claim = Claim { searches: Some(&preferred), ..claim };
            if let Some(job) = claim_job(preferred_claim).await? {
                return Ok(Some(job));
            }
            join_all(preferred.iter().map(|search| self.planning.wait_for_planning(*search))).await;
            if let Some(job) = claim_job(preferred_claim).await? {
                return Ok(Some(job));
            }
        }
        claim_job(claim).await
    }
}
