//! The agent's lifecycle: it registers, renews its leases with heartbeats, and deregisters.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    client::{Client, retry_transient},
    fleet::Heartbeat,
    ids::AgentId,
    periodic::run_periodically,
};
use benchfleet_worker_protocol::{StartupRequest, WorkerError, cache};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    crash_marker,
    discovery::{
        PhysicalDevice, {self},
    },
    error::Error,
    kubelet,
    node::Node,
    runner::run_device,
    settings::AgentSettings,
    supervisor::WorkerProcess,
};

/// Heartbeat responses also report cancelled jobs, so the interval is capped even if the lease timeout is long.
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const CACHE_TRIM_INTERVAL: Duration = Duration::from_mins(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Agent {
    node: Arc<Node>,
}

impl Agent {
    /// Discovers and registers the devices, and reports the measurements and jobs that a previous agent left in the
    /// spool.
    pub async fn start(settings: AgentSettings, client: Client) -> Result<Self, Error> {
        let node = Node::discover_devices(settings, client).await?;
        node.register_devices().await?;
        node.spool.flush().await?;
        for (path, job_outcomes) in crash_marker::find_stale_markers(&node.spool.directory) {
            for (job, outcome) in job_outcomes {
                node.end_job(job, &outcome).await?;
            }
            std::fs::remove_file(path).ok();
        }
        Ok(Self { node: Arc::new(node) })
    }

    pub fn id(&self) -> AgentId {
        self.node.id
    }

    /// Returns a signal that is notified after each job with which a run may have ended.
    pub fn get_final_signal(&self) -> Arc<Notify> {
        self.node.final_ended.clone()
    }

    /// Runs jobs until `shutdown` is cancelled, then flushes the spool and releases the leases.
    pub async fn run_jobs(self, shutdown: CancellationToken) -> Result<(), Error> {
        let mut tasks = JoinSet::new();
        for index in 0..self.node.devices.len() {
            tasks.spawn(run_device(self.node.clone(), index));
        }
        // A stalled disk blocks this task, and must not delay the heartbeats.
        let node = self.node.clone();
        tasks.spawn(async move { node.spool.run_flush_loop().await });
        let result = tokio::select! {
            () = shutdown.cancelled() => Ok(()),
            () = self.wait_for_idle_timeout() => Ok(()),
            () = self.wait_for_gpu() => Err(Error::DeviceChanged),

            () = self.node.compiler_pool.stop_idle_processes() => Ok(()),
            result = self.send_heartbeats() => result,
            result = run_periodically("trim caches", CACHE_TRIM_INTERVAL, || self.trim_caches()) => result,
            Some(joined) = tasks.join_next() => joined.expect("a task of the agent panicked"),
        };
        tasks.shutdown().await;
        if !matches!(timeout(SHUTDOWN_TIMEOUT, self.node.spool.flush()).await, Ok(Ok(()))) {
            tracing::warn!(
                "the spool could not be flushed at shutdown; its measurements will be sent at the next start"
            );
        }
        // If this fails, the leases expire.
        timeout(SHUTDOWN_TIMEOUT, retry_transient(|| self.node.client.deregister_agent(self.node.id))).await.ok();
        result
    }

    async fn wait_for_idle_timeout(&self) {
        let Some(idle_timeout) = self.node.settings.idle_timeout else { return std::future::pending().await };
        while !self.node.lock_active_jobs().is_empty()
            || self
                .node
                .last_job_ended_at
                .lock()
                .expect("the mutex of the last job's end time is not poisoned")
                .elapsed()
                < idle_timeout
        {
            sleep(Duration::from_secs(1)).await;
        }
        tracing::info!("idle timeout reached: no work for {idle_timeout:?}; shutting down");
    }

    /// Returns once a GPU is discovered, because an agent may start before the GPU driver does. Discovery runs only
    /// while the agent is idle, because it uses CPU time.
    async fn wait_for_gpu(&self) {
        if self.node.settings.private || !self.node.devices.iter().all(PhysicalDevice::is_cpu) {
            return std::future::pending().await;
        }
        for minutes in std::iter::successors(Some(1), |previous| Some(60.min(2 * previous))) {
            sleep(Duration::from_mins(minutes)).await;
            if self.node.lock_active_jobs().is_empty()
                && !discovery::select_devices(&discovery::discover_backends(&self.node.launcher).await, false)
                    .iter()
                    .all(PhysicalDevice::is_cpu)
            {
                return;
            }
        }
    }

    async fn trim_caches(&self) -> Result<(), WorkerError> {
        let cache_dir = self.node.cache_dir.clone();
        let trim_task = tokio::task::spawn_blocking(move || cache::trim_workloads(&cache_dir));
        trim_task.await.map_err(WorkerError::from_infrastructure)?;
        let launcher = &self.node.launcher;
        WorkerProcess::spawn(launcher)?
            .send_request(&StartupRequest::TrimCache(launcher.scratch_directory().into()), None)
            .await
    }

    async fn send_heartbeats(&self) -> Result<(), Error> {
        loop {
            let interval = (self.node.register_devices().await? / 4).min(MAX_HEARTBEAT_INTERVAL);
            loop {
                sleep(interval).await;
                let (spool_bytes, paused) = self.node.spool.get_usage();
                let jobs = self.node.lock_active_jobs().keys().copied().collect();
                let heartbeat = Heartbeat {
                    jobs,
                    paused,
                    unavailable_devices: self.node.list_allocated_devices(kubelet::POLL_INTERVAL).await,
                    spool_bytes: spool_bytes.cast_signed(),
                };
                let leased_jobs =
                    match timeout(2 * interval, self.node.client.send_heartbeat(self.node.id, &heartbeat)).await {
                        Ok(Ok(response)) => response.jobs,
                        Ok(Err(error)) if error.is_not_found() => break,
                        Ok(Err(error)) if !error.is_transient() => return Err(error.into()),
                        _ => continue,
                    };
                for lost_job in heartbeat.jobs.iter().filter(|job| !leased_jobs.contains(job)) {
                    self.node.cancel_job(*lost_job);
                }
            }
        }
    }
}
