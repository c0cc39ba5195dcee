//! Records on disk what a device is about to run, so that the next agent can report what was running at a crash.

use std::{
    fs::{
        File, {self},
    },
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use benchfleet_shared::{ids::JobId, job::JobOutcome, values::Descriptor};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FILE_SUFFIX: &str = ".running";

/// The content of a marker file. It is part of the spool format.
#[derive(Serialize, Deserialize)]
struct MarkerRecord {
    job: JobId,
    during: Option<Descriptor>,
    /// The kernel's boot id, which changes when the node reboots.
    #[serde(rename = "boot")]
    boot_id: String,
    /// All jobs that the device held. Spool format 1 has no such field.
    #[serde(default)]
    held_jobs: Vec<JobId>,
}

fn read_boot_id() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default()
}

/// A marker file that is locked while the agent runs, and deleted when the agent stops normally.
pub struct CrashMarker {
    file: NamedTempFile,
    written: Option<MarkerRecord>,
    /// Whether the content on disk may name a descriptor.
    has_durable_descriptor: bool,
    pub held_jobs: Vec<JobId>,
    /// Whether records name only the job, which needs no sync. After a crash, the job's trials are then retried one by
    /// one, with their descriptors recorded.
    pub omits_descriptor: bool,
}

impl CrashMarker {
    pub fn new(directory: &Path) -> io::Result<Self> {
        let file = tempfile::Builder::new().suffix(FILE_SUFFIX).tempfile_in(directory)?;
        file.as_file().lock()?;
        File::open(directory)?.sync_all()?;
        Ok(Self { file, written: None, has_durable_descriptor: false, held_jobs: Vec::new(), omits_descriptor: false })
    }

    /// Records the running job and descriptor. A write error is ignored: it only makes the attribution of a crash less
    /// precise.
    pub fn write_record(&mut self, job: JobId, during: Option<&Descriptor>) {
        let during = during.filter(|_| !self.omits_descriptor);
        if self.written.as_ref().is_some_and(|written| (written.job, written.during.as_ref()) == (job, during)) {
            return;
        }
        let record =
            MarkerRecord { job, during: during.cloned(), boot_id: read_boot_id(), held_jobs: self.held_jobs.clone() };
        let needs_sync =
            std::mem::replace(&mut self.has_durable_descriptor, during.is_some()) || !self.omits_descriptor;
        let json = serde_json::to_vec(&record).expect("a marker record serialises to JSON");
        let file = self.file.as_file();
        let result = tokio::task::block_in_place(|| {
            file.write_all_at(&json, 0)?;
            file.set_len(json.len() as u64)?;
            if needs_sync { file.sync_data() } else { Ok(()) }
        });
        self.written = result.ok().map(|()| record);
    }

    pub fn clear(&mut self) {
        self.file.as_file().set_len(0).ok();
        self.written = None;
    }
}

/// Returns the marker files of agents that crashed, each with the outcomes of its jobs.
pub fn find_stale_markers(directory: &Path) -> Vec<(PathBuf, Vec<(JobId, JobOutcome)>)> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_stale = |path: &PathBuf| {
        path.to_string_lossy().ends_with(FILE_SUFFIX) && File::open(path).is_ok_and(|file| file.try_lock().is_ok())
    };
    paths.filter(is_stale).map(|path| (path.clone(), read_job_outcomes(&path).unwrap_or_default())).collect()
}

fn read_job_outcomes(path: &Path) -> Option<Vec<(JobId, JobOutcome)>> {
    let MarkerRecord { job, during, boot_id, held_jobs } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let has_rebooted = boot_id.trim() != read_boot_id().trim();
    let outcome = match during {
        Some(during) if has_rebooted => JobOutcome::NodeCrashed { running_descriptor: during },
        during => JobOutcome::InfrastructureError {
            message: "the agent terminated unexpectedly".into(),
            running_descriptor: during,
        },
    };
    let other_jobs = held_jobs.into_iter().filter(|held| *held != job).map(|held| (held, JobOutcome::Released));
    Some([(job, outcome)].into_iter().chain(other_jobs).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Release 0.1.0 wrote the boot id with its newline.
    #[test]
    fn marker_of_spool_format_1_distinguishes_a_reboot_from_an_agent_crash() {
        let directory = tempfile::tempdir().unwrap();
        let job = JobId(uuid::Uuid::nil());
        let read_outcome = |boot_id: &str| {
            let record = json!({"job": job, "during": {"K": 1}, "boot": format!("{}\n", boot_id.trim())});
            fs::write(directory.path().join("a.running"), record.to_string()).unwrap();
            find_stale_markers(directory.path()).remove(0).1.remove(0).1
        };
        assert_eq!(
            read_outcome("another boot"),
            JobOutcome::NodeCrashed { running_descriptor: "K=1".parse().unwrap() }
        );
        assert!(matches!(
            read_outcome(&read_boot_id()),
            JobOutcome::InfrastructureError { running_descriptor: Some(_), .. }
        ));
    }
}
