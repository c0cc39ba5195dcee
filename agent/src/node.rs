//! The state that all of an agent's tasks share: its devices, spool, jobs and connection to the coordinator.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use benchfleet_shared::{
    client::{
        Client, retry_transient, {self},
    },
    fleet::{PROTOCOL_VERSION, Registration},
    ids::{AgentId, DeviceId, JobId},
    job::JobOutcome,
};
use itertools::Itertools;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    compiler_pool,
    compiler_pool::CompilerPool,
    device_lock::{DeviceLock, PackageLocks},
    discovery::{
        PhysicalDevice, {self},
    },
    error::Error,
    kubelet::{
        KubeletClient, {self},
    },
    settings::AgentSettings,
    spool::Spool,
    supervisor::{Launcher, prepare_shared_cache_directory},
};

pub struct Node {
    pub id: AgentId,
    pub settings: AgentSettings,
    pub client: Client,
    pub spool: Spool,
    pub cache_dir: PathBuf,
    pub launcher: Launcher,
    pub devices: Vec<PhysicalDevice>,
    /// The lock of each device, in the order of `devices`.
    pub device_locks: Vec<Arc<DeviceLock>>,
    pub package_locks: PackageLocks,
    pub compiler_pool: Arc<CompilerPool>,
    /// Notified when a compilation ends or a device's jobs change.
    pub changes: watch::Sender<()>,
    /// Notified when the coordinator has acknowledged a job after which a run may be complete.
    pub final_ended: Arc<Notify>,
    /// The leased jobs, each with its cancellation token.
    active_jobs: Mutex<HashMap<JobId, CancellationToken>>,
    kubelet: Option<KubeletClient>,
    /// The time at which the most recent job ended.
    pub last_job_ended_at: Mutex<Instant>,
}

fn prepare_workers(settings: &AgentSettings) -> std::io::Result<(PathBuf, Launcher)> {
    // Workers change their working directory.
    let cache_dir = std::path::absolute(settings.data_dir.join("cache"))?;
    if settings.private {
        return Ok((cache_dir.clone(), Launcher::new_unconfined(&cache_dir)));
    }
    let cache_dir =
        if nix::unistd::geteuid().is_root() { prepare_shared_cache_directory(&settings.data_dir)? } else { cache_dir };
    Launcher::new_confined(&cache_dir, &settings.isolation).map(|launcher| (cache_dir, launcher))
}

impl Node {
    /// Opens the spool and discovers the devices.
    pub async fn discover_devices(settings: AgentSettings, client: Client) -> Result<Self, Error> {
        // The spools are separate, because only the measurements of local runs belong in the local database.
        let spool_directory = settings.data_dir.join("spool").join(if settings.private { "local" } else { "fleet" });
        let spool = Spool::open(spool_directory, settings.spool_limit_bytes, client.clone())?;
        let (cache_dir, launcher) = prepare_workers(&settings).map_err(Error::WorkerSetup)?;
        let discovery_result = discovery::discover_backends(&launcher).await;
        let mut devices = discovery::select_devices(&discovery_result, settings.include_cpu);
        if devices.iter().all(PhysicalDevice::is_cpu) {
            let reasons = discovery_result
                .iter()
                .filter_map(|(backend, inventory)| Some(format!("  {backend}: {}", inventory.devices.as_ref().err()?)));
            let reasons = reasons.collect_vec().join("\n");
            if devices.is_empty() && !settings.allow_commands {
                return Err(Error::NoDevice(reasons));
            } else if !settings.private {
                tracing::warn!("no GPU was found:\n{reasons}");
            }
        }
        // Compiling ahead would disturb the times of a CPU device.
        let compiler_slot_count =
            if devices.iter().any(PhysicalDevice::is_cpu) { 0 } else { compiler_pool::count_compiler_slots() };
        devices.extend(settings.allow_commands.then(PhysicalDevice::new_host));
        let changes = watch::Sender::new(());
        let kubelet =
            settings.kubelet_socket.as_deref().map(KubeletClient::new).transpose().map_err(client::Error::from)?;
        let node = Self {
            kubelet,
            last_job_ended_at: Mutex::new(Instant::now()),
            id: AgentId(Uuid::new_v4()),
            device_locks: DeviceLock::create_locks(&devices, settings.private),
            package_locks: PackageLocks::new(&devices),
            compiler_pool: CompilerPool::new(launcher.clone(), compiler_slot_count, changes.clone()),
            changes,
            final_ended: Arc::default(),
            settings,
            client,
            spool,
            cache_dir,
            launcher,
            devices,
            active_jobs: Mutex::default(),
        };
        Ok(node)
    }

    /// Registers the devices with the coordinator, and returns the lease timeout.
    pub async fn register_devices(&self) -> Result<Duration, Error> {
        let devices = self.devices.iter().map(|device| device.to_device(&self.settings.node_name)).collect();
        let AgentSettings { private, allow_commands: commands, ref labels, .. } = self.settings;
        let registration =
            Registration { protocol: PROTOCOL_VERSION, private, devices, commands, labels: labels.clone() };
        let response = retry_transient(|| self.client.register_agent(self.id, &registration)).await?;

        Ok(response.lease_timeout)
    }

    /// Flushes the spool, and then reports the outcome of `job`.
    pub async fn end_job(&self, job: JobId, outcome: &JobOutcome) -> Result<(), Error> {
        self.spool.flush().await?;
        match retry_transient(|| self.client.complete_job(job, outcome)).await {
            // The job's lease will expire instead.
            Err(error) if error.is_not_found() || error.is_invalid_input() => Ok(()),
            response => Ok(response?),
        }
    }

    /// Returns the devices that are allocated to other pods, from a kubelet response that is at most `max_age` old.
    pub async fn list_allocated_devices(&self, max_age: Duration) -> Vec<DeviceId> {
        let Some(kubelet) = &self.kubelet else { return Vec::new() };
        let allocations = self.devices.iter().zip(kubelet.get_allocation_states(&self.devices, max_age).await);
        allocations
            .filter(|(_, is_allocated)| *is_allocated)
            .map(|(device, _)| device.to_device(&self.settings.node_name).name.to_id())
            .collect()
    }

    pub async fn is_any_allocated(&self, devices: &[DeviceId], max_age: Duration) -> bool {
        self.list_allocated_devices(max_age).await.iter().any(|device| devices.contains(device))
    }

    /// Waits until any of `devices` is allocated to another pod if `expected` is true, or until none is if it is false.
    pub async fn wait_for_allocation_state(&self, devices: &[DeviceId], expected: bool) {
        if self.kubelet.is_none() && expected {
            return std::future::pending().await;
        }
        while self.is_any_allocated(devices, kubelet::POLL_INTERVAL).await != expected {
            sleep(kubelet::POLL_INTERVAL).await;
        }
    }

    pub fn lock_active_jobs(&self) -> MutexGuard<'_, HashMap<JobId, CancellationToken>> {
        self.active_jobs.lock().expect("the mutex of the active jobs is not poisoned")
    }

    pub fn cancel_job(&self, job: JobId) {
        if let Some(cancellation) = self.lock_active_jobs().get(&job) {
            cancellation.cancel();
            self.changes.send_replace(());
        }
    }
}
