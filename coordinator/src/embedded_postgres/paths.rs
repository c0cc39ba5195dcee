//! Locates the files of the embedded database in a data directory.

use std::{
    fs::{
        File, {self},
    },
    io,
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
};

pub fn get_log_path(data_dir: &Path) -> PathBuf {
    data_dir.join("postgres.log")
}

pub fn open_lock_file(data_dir: &Path, name: &str) -> io::Result<File> {
    File::options().create(true).append(true).read(true).open(data_dir.join(format!("postgres.{name}")))
}

/// Opens the directory of the socket and the database files, creating it if necessary. Its mode of 0700 is the only
/// access control.
pub fn open_postgres_directory(data_dir: &Path) -> io::Result<File> {
    let path = data_dir.join("postgres");
    fs::create_dir_all(data_dir)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    File::open(path)
}

/// Returns a path to the open `directory` that fits in a socket address, and that an unprivileged Postgres can resolve
/// even when the directory is under root's home.
pub fn get_proc_fd_path(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
}
