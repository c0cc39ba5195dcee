//! The layout of the node's cache, and its size limits. Every entry can be rebuilt or downloaded again.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use itertools::Itertools;
use walkdir::WalkDir;

/// The environment variable that holds the directory of the compiled code cache.
pub const BINARIES_VARIABLE: &str = "BENCHFLEET_BINARIES";
pub const BINARIES_DIRECTORY: &str = "binaries";
/// The directory of PoCL's kernel cache.
pub const POCL_DIRECTORY: &str = "pocl";
/// The parent of the commands' scratch directories.
pub const COMMANDS_DIRECTORY: &str = "commands";
/// The lock files of the compiler processes that have opened a device.
pub const CONTEXTS_DIRECTORY: &str = "contexts";
pub const FILES_DIRECTORY: &str = "files";
pub const WORKLOADS_DIRECTORY: &str = "workloads";

const MAX_COMPILED_BYTES: u64 = 2 << 30;
const MAX_WORKLOAD_BYTES: u64 = 8 << 30;
/// The minimum disk space that a non-empty file occupies.
const BLOCK_BYTES: u64 = 4096;
/// An entry that was used within this period may still be in use, so it is not evicted.
const COMPILED_GRACE_PERIOD: Duration = Duration::from_mins(10);
const WORKLOAD_GRACE_PERIOD: Duration = Duration::from_hours(6);

/// Returns the directory in which this worker may keep files.
pub fn get_scratch_directory() -> PathBuf {
    let binaries_directory = std::env::var_os(BINARIES_VARIABLE).map(PathBuf::from);
    binaries_directory.and_then(|directory| Some(directory.parent()?.into())).unwrap_or_else(std::env::temp_dir)
}

fn list_entries(directory: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    WalkDir::new(directory).min_depth(depth).max_depth(depth).into_iter().flatten().map(|entry| entry.into_path())
}

/// Evicts the least recently used entries until the total size is at most `max_bytes`. Entries that were used within
/// `grace_period` are kept.
fn evict_entries(entries: impl Iterator<Item = PathBuf>, max_bytes: u64, grace_period: Duration) {
    let measure_entry = |path: PathBuf| {
        let file_metadata =
            WalkDir::new(&path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok()).collect_vec();
        let last_used = file_metadata
            .iter()
            .filter_map(|metadata| metadata.modified().ok())
            .max()
            .unwrap_or(SystemTime::UNIX_EPOCH);
        (
            last_used,
            file_metadata.iter().map(|metadata| metadata.len().next_multiple_of(BLOCK_BYTES)).sum::<u64>(),
            path,
        )
    };
    let mut total_bytes = 0;
    for (last_used, bytes, path) in entries.map(measure_entry).sorted().rev() {
        total_bytes += bytes;
        if total_bytes > max_bytes && last_used.elapsed().is_ok_and(|age| age >= grace_period) {
            // Rename the entry first, so that no process reads a partially deleted entry.
            let deleted_path = path.with_extension("old");
            fs::rename(path, &deleted_path)
                .and_then(|()| fs::remove_file(&deleted_path).or_else(|_| fs::remove_dir_all(&deleted_path)))
                .ok();
        }
    }
}

/// Evicts compiled code and stale scratch directories. It must run in a worker, because workers can create symbolic
/// links in `scratch_directory`, which root must not follow.
pub fn trim_compiled_code(scratch_directory: &Path) {
    evict_entries(
        list_entries(&scratch_directory.join(BINARIES_DIRECTORY), 1)
            .chain(list_entries(&scratch_directory.join(POCL_DIRECTORY), 2)),
        MAX_COMPILED_BYTES,
        COMPILED_GRACE_PERIOD,
    );
    // Only a worker that was killed leaves a scratch directory behind.
    evict_entries(list_entries(&scratch_directory.join(COMMANDS_DIRECTORY), 1), 0, Duration::from_hours(7 * 24));
}

pub fn trim_workloads(cache_directory: &Path) {
    evict_entries(
        list_entries(&cache_directory.join(WORKLOADS_DIRECTORY), 1),
        MAX_WORKLOAD_BYTES,
        WORKLOAD_GRACE_PERIOD,
    );
    let unreferenced_files = list_entries(&cache_directory.join(FILES_DIRECTORY), 1)
        .filter(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() == 1));
    evict_entries(unreferenced_files, 0, WORKLOAD_GRACE_PERIOD);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_removes_oldest_entries_and_keeps_those_in_grace_period() {
        for (max_bytes, expected) in [(250_000, &["0", "1"][..]), (0, &["0"])] {
            let directory = tempfile::tempdir().unwrap();
            for age_hours in 0..4 {
                let path = directory.path().join(age_hours.to_string());
                fs::write(&path, [1; 100_000]).unwrap();
                fs::File::open(path)
                    .unwrap()
                    .set_modified(SystemTime::now() - Duration::from_hours(age_hours))
                    .unwrap();
            }
            evict_entries(list_entries(directory.path(), 1), max_bytes, COMPILED_GRACE_PERIOD);
            let remaining_names =
                list_entries(directory.path(), 1).map(|path| path.file_name().unwrap().display().to_string());
            assert_eq!(remaining_names.sorted().collect_vec(), expected);
        }
    }
}
