//! Reads workload files, and uploads the source files that the coordinator does not have.

use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use benchfleet_shared::{
    api::FileHashList,
    client::{Client, retry_transient},
};
use benchfleet_workload::WorkloadFile;
use itertools::Itertools;

use crate::UsageError;

/// Reads the workloads at `paths`. A directory expands to the `.toml` and `.toml.gz` files in it.
pub fn read_workloads(paths: &[PathBuf]) -> Result<Vec<WorkloadFile>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let mut workload_paths: Vec<_> = fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
        workload_paths
            .retain(|file| [".toml", ".toml.gz"].iter().any(|suffix| file.to_string_lossy().ends_with(suffix)));
        if workload_paths.is_empty() {
            return Err(UsageError(format!("the directory {} contains no .toml file", path.display())).into());
        }
        files.extend(workload_paths.into_iter().sorted());
    }
    let files = files.iter().unique_by(|file| file.canonicalize().unwrap_or_else(|_| file.to_path_buf()));
    Ok(files.map(|file| WorkloadFile::read(file)).try_collect()?)
}

pub async fn upload_missing_files(client: &Client, files: &[WorkloadFile]) -> Result<()> {
    let paths = files
        .iter()
        .flat_map(|file| file.workload.bundle.files.iter().map(|(path, hash)| (hash, file.root.join(path))));
    let paths: HashMap<_, _> = paths.collect();
    // This request is not retried, so that an incorrect coordinator URL is reported immediately.
    let missing = client.find_missing_files(&FileHashList { hashes: paths.keys().copied().cloned().collect() }).await?;
    for (hash, path) in paths.iter().filter(|(hash, _)| missing.hashes.contains(hash)) {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        retry_transient(|| client.upload_file(hash, content.clone()))
            .await
            .with_context(|| format!("cannot upload {}", path.display()))?;
    }
    Ok(())
}
