//! Grants exclusive use of a device: among an agent's tasks, and among local runs of any user and data directory.

use std::{
    collections::BTreeMap,
    fs::{File, Permissions, TryLockError},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use benchfleet_shared::ids::ContentHash;
use tokio::{
    sync::{Mutex, MutexGuard, OwnedMutexGuard},
    time::Instant,
};

use crate::discovery::PhysicalDevice;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct DeviceLock {
    mutex: Arc<Mutex<()>>,
    /// Held by the task that is next in turn. A holder that releases the device therefore cannot take it back first.
    next_mutex: Mutex<()>,
    /// The lock file of local runs. The file with the extension `next` has the role of `next_mutex`.
    path: Option<PathBuf>,
}

pub struct DeviceGuard {
    _mutex_guard: OwnedMutexGuard<()>,
    _file: Option<File>,
    pub acquired_at: Instant,
}

fn open_lock_file(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o644)).map(|()| file),
        Err(_) => File::open(path),
    }
}

async fn lock_file(path: &Path) -> io::Result<File> {
    let file = open_lock_file(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

impl DeviceLock {
    /// Returns the lock of each of `devices`. CPU devices share their cores, and therefore one lock.
    pub fn create_locks(devices: &[PhysicalDevice], is_local_run: bool) -> Vec<Arc<Self>> {
        let create_lock = |name: String| {
            Arc::new(Self::new(is_local_run.then(|| std::env::temp_dir().join(format!("benchfleet-{name}.lock")))))
        };
        let cpu_lock = create_lock("cpu".into());
        let get_lock = |device: &PhysicalDevice| {
            if device.is_cpu() {
                cpu_lock.clone()
            } else {
                create_lock(ContentHash::from_identity(&device.views[0].get_id()).to_string())
            }
        };
        devices.iter().map(get_lock).collect()
    }

    fn new(path: Option<PathBuf>) -> Self {
        Self { mutex: Arc::default(), next_mutex: Mutex::new(()), path }
    }

    pub async fn acquire_guard(&self) -> io::Result<DeviceGuard> {
        let _next_guard = self.next_mutex.lock().await;
        let mutex_guard = self.mutex.clone().lock_owned().await;
        let mut file = None;
        if let Some(path) = &self.path {
            let _next_file = lock_file(&path.with_extension("next")).await?;
            file = Some(lock_file(path).await?);
        }
        Ok(DeviceGuard { _mutex_guard: mutex_guard, _file: file, acquired_at: Instant::now() })
    }

    /// Returns whether another task or run is waiting for the device.
    pub fn is_contended(&self) -> bool {
        let is_locked =
            |path: &PathBuf| File::open(path.with_extension("next")).is_ok_and(|file| file.try_lock().is_err());
        self.next_mutex.try_lock().is_err() || self.path.as_ref().is_some_and(is_locked)
    }
}

/// Lets one partition or die of a GPU measure at a time, because each would slow the others.
pub struct PackageLocks(BTreeMap<String, Mutex<()>>);

impl PackageLocks {
    pub fn new(devices: &[PhysicalDevice]) -> Self {
        Self(devices.iter().filter_map(|device| Some((device.views[0].package.clone()?, Mutex::new(())))).collect())
    }

    /// Call it after the devices have been locked, so that a holder waits for no device.
    pub async fn lock_packages(&self, devices: &[&PhysicalDevice]) -> Vec<MutexGuard<'_, ()>> {
        let mut guards = Vec::new();
        for (package, mutex) in &self.0 {
            if devices.iter().any(|device| device.views[0].package.as_ref() == Some(package)) {
                guards.push(mutex.lock().await);
            }
        }
        guards
    }
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::device::Backend;
    use benchfleet_worker_protocol::DeviceInfo;
    use futures_util::poll;

    use super::*;

    #[tokio::test]
    async fn partitions_of_one_gpu_measure_in_turn() {
        let devices = ["a", "a", "b"].map(|package| {
            let device_info = crate::discovery::tests::build_device_info(Backend::Hip, None, Some("pci"));
            PhysicalDevice { views: vec![DeviceInfo { package: Some(package.into()), ..device_info }] }
        });
        let locks = PackageLocks::new(&devices);
        let _first_guards = locks.lock_packages(&[&devices[0]]).await;
        assert!(poll!(Box::pin(locks.lock_packages(&[&devices[1]]))).is_pending());
        assert!(poll!(Box::pin(locks.lock_packages(&[&devices[2]]))).is_ready());
    }

    #[tokio::test]
    async fn waiting_run_is_noticed_and_gets_the_next_turn() {
        let directory = tempfile::tempdir().unwrap();
        let [first_run, second_run] = [(); 2].map(|()| DeviceLock::new(Some(directory.path().join("a.lock"))));
        let first_guard = first_run.acquire_guard().await.unwrap();
        assert!(!first_run.is_contended());
        let mut second_turn = Box::pin(second_run.acquire_guard());
        assert!(poll!(&mut second_turn).is_pending());
        assert!(first_run.is_contended());

        drop(first_guard);
        assert!(poll!(Box::pin(first_run.acquire_guard())).is_pending());
        second_turn.await.unwrap();
    }
}
