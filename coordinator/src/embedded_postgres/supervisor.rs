//! The supervisor process creates the cluster, runs the server, and stops it when the last client process exits.

use std::{
    fs::File,
    io,
    path::Path,
    sync::mpsc::{
        RecvTimeoutError, {self},
    },
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    cluster::Cluster,
    paths::{get_log_path, open_lock_file},
};

/// The server of a killed supervisor may still be shutting down, and a new server fails to start until it has exited.
const START_RETRY_TIMEOUT: Duration = Duration::from_secs(8);

pub fn run_supervisor(data_dir: &Path) -> io::Result<()> {
    let supervisor_lock = open_lock_file(data_dir, "keeper")?;
    if supervisor_lock.try_lock().is_err() {
        return Ok(());
    }
    File::create(get_log_path(data_dir))?;
    let cluster = Cluster::open(data_dir)?;
    let users_lock = open_lock_file(data_dir, "users")?;
    let (sender, users_lock_receiver) = mpsc::channel();
    thread::spawn(move || sender.send(users_lock.lock().map(|()| users_lock)));

    let mut failing_since = None;
    loop {
        let mut server = cluster.build_server_command().spawn()?;
        let started_at = Instant::now();
        while server.try_wait()?.is_none() {
            match users_lock_receiver.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) => {}
                users_lock => {
                    kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGINT)?;
                    server.wait()?;
                    // The supervisor lock is released first, so that the next client can start a new supervisor.
                    drop(supervisor_lock);
                    drop(users_lock);
                    return Ok(());
                }
            }
        }
        if started_at.elapsed() > START_RETRY_TIMEOUT {
            failing_since = None;
        } else if failing_since.get_or_insert(started_at).elapsed() > START_RETRY_TIMEOUT {
            return Err(io::Error::other(format!("Postgres failed to start within {START_RETRY_TIMEOUT:?}")));
        }
    }
}
