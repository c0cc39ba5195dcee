//! Leases one device's jobs, and reports their outcomes.

use std::sync::{Arc, Mutex, MutexGuard};

use benchfleet_shared::{
    client::retry_transient,
    device::DeviceName,
    fleet::LeaseRequest,
    ids::JobId,
    job::{Job, JobOutcome},
};
use tokio::time::{Instant, sleep};

use super::{preparation::JobPreparer, window::JobWindow};
use crate::{error::Error, node::Node};

/// The state that a device's leasing, execution and reporting share.
pub struct DeviceLeases {
    pub node: Arc<Node>,
    pub device_index: usize,
    pub name: DeviceName,
    window: Mutex<JobWindow>,
}

impl DeviceLeases {
    pub fn new(node: Arc<Node>, device_index: usize) -> Self {
        let name = node.devices[device_index].to_device(&node.settings.node_name).name;
        Self { node, device_index, name, window: Mutex::default() }
    }

    pub fn lock_window(&self) -> MutexGuard<'_, JobWindow> {
        self.window.lock().expect("the window's mutex is not poisoned")
    }

    /// Changes the window, and wakes the tasks that wait for a change.
    pub fn update_window<T>(&self, update: impl FnOnce(&mut JobWindow) -> T) -> T {
        let result = update(&mut self.lock_window());
        self.node.changes.send_replace(());
        result
    }

    /// Leases a job whenever the window needs one. Returns only on an error. A request is never cancelled, because
    /// the lease in its response would be lost.
    pub async fn run_lease_loop(&self) -> Result<(), Error> {
        let node = &*self.node;
        let mut preparer = JobPreparer::new(node, &node.devices[self.device_index]);
        let mut changes = node.changes.subscribe();
        loop {
            while !self.lock_window().needs_job(node.compiler_pool.is_saturated()) {
                changes.changed().await.expect("the node owns the sender");
            }
            self.wait_for_spool_capacity().await?;
            node.wait_for_allocation_state(&[self.name.to_id()], false).await;
            let Some(job) = self.lease_job().await? else { continue };
            let job_id = job.id;
            let cancellation = node.lock_active_jobs().entry(job_id).or_default().clone();
            self.lock_window().leases.push(job_id);
            let held = preparer.prepare_job(job, cancellation).await;
            if self.lock_window().is_paused {
                self.end_job(job_id, JobOutcome::Released).await?;
            } else {
                self.update_window(|window| window.add_job(held));
            }
        }
    }

    async fn wait_for_spool_capacity(&self) -> Result<(), Error> {
        let Some(reason) = self.node.spool.get_usage().1 else { return Ok(()) };
        if self.node.settings.private {
            return Err(Error::SpoolFull(reason));
        }
        tracing::error!(device = self.name.id, reason, "job leasing paused");
        while self.node.spool.get_usage().1.is_some() {
            sleep(super::RETRY_DELAY).await;
        }
        tracing::info!(device = self.name.id, "job leasing resumed");
        Ok(())
    }

    async fn lease_job(&self) -> Result<Option<Job>, Error> {
        let node = &*self.node;
        let request = LeaseRequest { device: self.name.to_id(), held_jobs: self.lock_window().leases.clone() };
        match retry_transient(|| node.client.lease_job(node.id, &request)).await {
            Err(error) if error.is_not_found() => node.register_devices().await.map(|_| None),
            response => Ok(response?.job),
        }
    }

    /// Reports the outcome of a job that has left the window.
    pub async fn end_job(&self, job: JobId, outcome: JobOutcome) -> Result<(), Error> {
        tracing::debug!(%job, ?outcome, "job finished");
        self.node.end_job(job, &outcome).await?;
        *self.node.last_job_ended_at.lock().expect("the mutex of the last job's end time is not poisoned") =
            Instant::now();
        self.node.lock_active_jobs().remove(&job);
        self.lock_window().leases.retain(|lease| *lease != job);
        Ok(())
    }
}
