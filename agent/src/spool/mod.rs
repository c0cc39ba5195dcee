//! Stores measurements until the coordinator has acknowledged them. A file has a group of them, as JSON lines.
//!
//! Sending is idempotent, so several processes can share a spool.

use std::{
    fs::{
        File, {self},
    },
    io::{
        ErrorKind, Write, {self},
    },
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use benchfleet_shared::{
    api::PushRequest,
    client::{
        Client, retry_transient, {self},
    },
    measurement::Measurement,
};
use itertools::Itertools;
use nix::sys::statvfs::statvfs;
use tokio::{
    sync::{Mutex, Notify},
    task::block_in_place,
    time::sleep,
};
use uuid::Uuid;

use crate::error::Error;

/// The version that is stored in the file `format`. Format 1 has one measurement in each file, and is read as it is.
const FORMAT_VERSION: u32 = 2;

/// The measurements of this interval share one write.
const COMMIT_INTERVAL: Duration = Duration::from_millis(50);

/// Unless a job ends, the files of this interval share one request.
const SEND_INTERVAL: Duration = Duration::from_millis(500);

/// The limit on the measurements in a file. A request takes no further file once it has this many.
const BATCH_SIZE: usize = 200;
/// The number of internal coordinator errors for one batch after which its records are treated as the cause.
const MAX_INTERNAL_ERRORS: usize = 3;
/// The free disk space that a job needs for its files, binaries and measurements.
const MIN_FREE_BYTES: u64 = 64 << 20;
const PENDING_EXTENSION: &str = "json";
const REJECTED_EXTENSION: &str = "refused";

/// The destination of measurements. It is a trait so that tests can inject faults.
pub trait Receiver: Sync {
    fn receive_measurements(&self, push: &PushRequest) -> impl Future<Output = client::Result<()>> + Send;
}

impl Receiver for Client {
    async fn receive_measurements(&self, push: &PushRequest) -> client::Result<()> {
        self.push_measurements(push).await.map(drop)
    }
}

pub struct Spool<R = Client> {
    pub directory: PathBuf,
    limit_bytes: u64,
    receiver: R,
    /// The measurements that are not on disk yet.
    uncommitted: std::sync::Mutex<Vec<Measurement>>,
    record_added: Notify,
    group_committed: Notify,
    commit_mutex: Mutex<()>,
    flush_mutex: Mutex<()>,
}

fn write_file_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let directory = path.parent().expect("`path` is inside the spool directory");
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(directory)?.sync_all()
}

fn log_rejection(path: &Path, cause: impl std::fmt::Display) {
    tracing::error!(kept = %path.display(), %cause, "a spooled measurement cannot be stored");
}

fn read_group(path: &Path) -> io::Result<Vec<Measurement>> {
    Ok(serde_json::Deserializer::from_slice(&fs::read(path)?).into_iter().try_collect()?)
}

impl<R: Receiver> Spool<R> {
    /// Opens or creates the spool. Rejected records are requeued, because the coordinator may have changed.
    pub fn open(directory: PathBuf, limit: u64, receiver: R) -> Result<Self, Error> {
        let spool = Self {
            directory,
            limit_bytes: limit,
            receiver,
            uncommitted: Default::default(),
            record_added: Notify::new(),
            group_committed: Notify::new(),
            commit_mutex: Mutex::new(()),
            flush_mutex: Mutex::new(()),
        };
        let prepare_directory = || {
            let format_path = spool.directory.join("format");
            let stored_format = fs::read_to_string(&format_path).ok();
            let stored_format = stored_format.as_deref().map_or("1", str::trim);
            if !stored_format.parse().is_ok_and(|version| (1..=FORMAT_VERSION).contains(&version)) {
                let cause = format!(
                    "the spool has format {stored_format}, but only formats up to {FORMAT_VERSION} are supported; \
                     upgrade benchfleet"
                );
                return Err(io::Error::other(cause));
            }
            fs::create_dir_all(&spool.directory)?;
            fs::set_permissions(&spool.directory, fs::Permissions::from_mode(0o700))?;
            if stored_format != FORMAT_VERSION.to_string() {
                write_file_durably(&format_path, format!("{FORMAT_VERSION}\n").as_bytes())?;
            }
            for path in spool.list_files(REJECTED_EXTENSION)? {
                fs::rename(&path, path.with_extension(PENDING_EXTENSION)).ok();
            }
            Ok(())
        };
        prepare_directory().map_err(|cause| spool.wrap_io_error(cause))?;
        Ok(spool)
    }

    pub fn wrap_io_error(&self, cause: io::Error) -> Error {
        Error::Spool { directory: self.directory.clone(), cause }
    }

    fn list_files(&self, extension: &str) -> io::Result<Vec<PathBuf>> {
        let paths = fs::read_dir(&self.directory)?.map_ok(|entry| entry.path());
        paths.filter_ok(|path| path.extension().is_some_and(|actual| actual == extension)).try_collect()
    }

    /// Returns the spool's size in bytes and, if it cannot accept another job, the reason.
    pub fn get_usage(&self) -> (u64, Option<String>) {
        let files = [PENDING_EXTENSION, REJECTED_EXTENSION]
            .into_iter()
            .flat_map(|extension| self.list_files(extension).unwrap_or_default());
        let spool_bytes = files.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
        let directory = self.directory.display();
        let free_bytes =
            statvfs(&self.directory).map(|filesystem| filesystem.blocks_available() * filesystem.fragment_size());
        let reason = match free_bytes {
            _ if spool_bytes >= self.limit_bytes => {
                Some(format!("the spool in {directory} is full: the limit is {} bytes", self.limit_bytes))
            }
            Ok(free_bytes) => (free_bytes < MIN_FREE_BYTES).then(|| {
                format!("the filesystem of {directory} is full: less than {} MiB is free", MIN_FREE_BYTES >> 20)
            }),
            Err(cause) => Some(format!("the spool in {directory} cannot be used: {cause}")),
        };
        (spool_bytes, reason)
    }

    /// Queues `measurement` for the next commit.
    pub fn add_measurement(&self, measurement: Measurement) {
        self.lock_uncommitted().push(measurement);
        self.record_added.notify_one();
    }

    fn lock_uncommitted(&self) -> std::sync::MutexGuard<'_, Vec<Measurement>> {
        self.uncommitted.lock().expect("the mutex of the uncommitted measurements is not poisoned")
    }

    /// Stores the queued measurements durably, so that they survive a crash or power loss. A measurement leaves the
    /// queue only once it is stored, so cancelling this loses nothing.
    async fn commit_measurements(&self) {
        let _commit_guard = self.commit_mutex.lock().await;
        let queued = self.lock_uncommitted().clone();
        for group in queued.chunks(BATCH_SIZE) {
            self.store_group(group).await;
            self.lock_uncommitted().drain(..group.len());
        }
    }

    /// If the write fails, this retries until either the write or a direct push to the coordinator succeeds.
    async fn store_group(&self, group: &[Measurement]) {
        for attempt_count in 1u32.. {
            let Err(cause) = self.write_group(Uuid::now_v7(), group, PENDING_EXTENSION) else { break };
            if attempt_count.is_power_of_two() {
                tracing::warn!("{}; sending the measurements directly", self.wrap_io_error(cause));
            }
            if self.receiver.receive_measurements(&PushRequest { measurements: group.into() }).await.is_ok() {
                break;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn write_group(&self, name: Uuid, group: &[Measurement], extension: &str) -> io::Result<PathBuf> {
        let path = self.directory.join(name.to_string()).with_extension(extension);
        let lines = group
            .iter()
            .map(|measurement| serde_json::to_string(measurement).expect("a measurement serialises to JSON") + "\n");
        let content: String = lines.collect();
        block_in_place(|| write_file_durably(&path, content.as_bytes())).map(|()| path)
    }

    /// Commits and sends measurements as they are added. Commits continue while the coordinator is unavailable. Returns
    /// only on an error.
    pub async fn run_flush_loop(&self) -> Result<(), Error> {
        let commit_loop = async {
            loop {
                self.record_added.notified().await;
                self.commit_measurements().await;
                self.group_committed.notify_one();
                sleep(COMMIT_INTERVAL).await;
            }
        };
        let send_loop = async {
            loop {
                self.send_files().await?;
                tokio::join!(self.group_committed.notified(), sleep(SEND_INTERVAL));
            }
        };
        tokio::select! {
            () = commit_loop => Ok(()),
            result = send_loop => result,
        }
    }

    /// Commits and sends all measurements, retrying for as long as the coordinator is unavailable.
    pub async fn flush(&self) -> Result<(), Error> {
        self.commit_measurements().await;
        self.send_files().await
    }

    async fn send_files(&self) -> Result<(), Error> {
        let _flush_guard = self.flush_mutex.lock().await;
        // `get_usage` reports a spool directory that is inaccessible.
        let mut paths = self.list_files(PENDING_EXTENSION).unwrap_or_default().into_iter().sorted().peekable();
        while paths.peek().is_some() {
            let mut batch_paths = Vec::new();
            let mut push = PushRequest { measurements: Vec::new() };
            while let Some(path) = paths.next_if(|_| push.measurements.len() < BATCH_SIZE) {
                match read_group(&path) {
                    Ok(group) => {
                        push.measurements.extend(group);
                        batch_paths.push(path);
                    }
                    // Another process has sent and removed the file.
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(cause) => {
                        let rejected_path = path.with_extension(REJECTED_EXTENSION);
                        log_rejection(&rejected_path, cause);
                        fs::rename(path, rejected_path).ok();
                    }
                }
            }
            // A record whose file cannot be deleted is sent again, and the coordinator ignores the duplicate.
            if push.measurements.is_empty()
                || self.send_records(&push).await?.is_ok()
                || self.send_individually(push.measurements).await?
            {
                for path in batch_paths {
                    fs::remove_file(path).ok();
                }
            }
        }
        Ok(())
    }

    /// Sends one record at a time, so that an invalid one does not block the others. Returns whether each is either
    /// acknowledged or kept in a file of its own.
    async fn send_individually(&self, measurements: Vec<Measurement>) -> Result<bool, Error> {
        let mut is_complete = true;
        for measurement in measurements {
            let push = PushRequest { measurements: vec![measurement] };
            let Err(cause) = self.send_records(&push).await? else { continue };
            match self.write_group(push.measurements[0].id.0, &push.measurements, REJECTED_EXTENSION) {
                Ok(path) => log_rejection(&path, cause),
                Err(_) => is_complete = false,
            }
        }
        Ok(is_complete)
    }

    /// The inner error means that the coordinator has rejected a record.
    async fn send_records(&self, push: &PushRequest) -> Result<client::Result<()>, Error> {
        let try_push = || async {
            match self.receiver.receive_measurements(push).await {
                Err(error) if error.is_internal() || error.is_invalid_input() => Ok(Err(error)),
                response => response.map(Ok),
            }
        };
        let mut attempt_count = 1;
        loop {
            match retry_transient(try_push).await? {
                Err(error) if error.is_internal() && attempt_count < MAX_INTERNAL_ERRORS => attempt_count += 1,
                result => return Ok(result),
            }
        }
    }
}

#[cfg(test)]
mod tests;
