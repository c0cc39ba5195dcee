//! The node's cache of workload files. Each file is downloaded once, by its hash, and hard-linked into the directory of
//! every version that uses it.

use std::{
    fs,
    io::{
        Write, {self},
    },
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use benchfleet_shared::{
    client::{
        Client, retry_transient, {self},
    },
    ids::FileHash,
    validation::ValidationError,
};
use benchfleet_worker_protocol::cache;
use benchfleet_workload::Workload;

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error(transparent)]
    InvalidWorkload(#[from] ValidationError),
    #[error(transparent)]
    Coordinator(#[from] client::Error),
    #[error("the downloaded file does not match its hash {0}")]
    HashMismatch(FileHash),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, DownloadError>;

/// Populates the directory of the workload's version, and returns the root of its bundle.
pub async fn fetch_bundle(cache_dir: &Path, client: &Client, workload: &Workload) -> Result<PathBuf> {
    // Validation rejects unsafe bundle paths before they are joined to the cache directory.
    workload.validate()?;
    let files_directory = cache_dir.join(cache::FILES_DIRECTORY);
    let versions_directory = cache_dir.join(cache::WORKLOADS_DIRECTORY);
    let root = versions_directory.join(workload.compute_version());

    // A version's directory is created by an atomic rename, so an existing one is complete.
    if let Ok(existing_directory) = fs::File::open(&root) {
        existing_directory.set_modified(SystemTime::now())?;
        return Ok(root);
    }
    fs::create_dir_all(&files_directory)?;
    fs::create_dir_all(&versions_directory)?;
    let staging_directory = tempfile::tempdir_in(&versions_directory)?;
    fs::set_permissions(staging_directory.path(), fs::Permissions::from_mode(0o755))?;
    fs::create_dir_all(staging_directory.path().join(&workload.bundle.directory))?;
    for (path, hash) in &workload.bundle.files {
        let cached_path = files_directory.join(hash.to_string());
        let link_path = staging_directory.path().join(path);
        if !cached_path.exists() {
            let content = retry_transient(|| client.download_file(hash)).await?;
            let hash = hash.clone();
            let cached_path = cached_path.clone();
            tokio::task::spawn_blocking(move || verify_and_store_file(&content, &hash, &cached_path))
                .await
                .map_err(io::Error::other)??;
        }
        fs::create_dir_all(link_path.parent().expect("`link_path` is inside the staging directory"))?;
        fs::hard_link(cached_path, link_path)?;
    }
    match fs::rename(staging_directory.path(), &root) {
        // Another device's job may have created the directory concurrently.
        Err(error) if !root.exists() => Err(error.into()),
        _ => Ok(root),
    }
}

fn verify_and_store_file(content: &[u8], hash: &FileHash, path: &Path) -> Result<()> {
    if FileHash::from_content(content) != *hash {
        return Err(DownloadError::HashMismatch(hash.clone()));
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().expect("`path` is inside the cache directory"))?;
    file.write_all(content)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o444))?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}
