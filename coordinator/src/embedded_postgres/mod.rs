//! Runs an embedded Postgres server in the data directory when no database URL is configured.
//!
//! Commands that share a data directory start and exit in any order, and may be killed. A supervisor process therefore
//! owns the server, each command holds a shared lock on `postgres.users`, and the supervisor exits when it acquires
//! that lock exclusively.

pub(crate) mod cluster;
mod paths;
mod programs;
mod supervisor;

use std::{
    fs::{
        File, {self},
    },
    io,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::{
    process::{Child, Command},
    task::JoinSet,
};
use tokio_postgres::{Config, NoTls};

pub use self::supervisor::run_supervisor;
use self::{
    cluster::build_connection_config,
    paths::{get_log_path, open_lock_file, open_postgres_directory},
};
use crate::store::database::Database;

/// The hidden subcommand of this binary that calls [`run_supervisor`].
pub const SUPERVISOR_COMMAND: &str = "keep-postgres";
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// The timeout is long because crash recovery can be slow.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(300);

/// A handle to the embedded server. The server runs as long as any process has a handle.
pub struct EmbeddedPostgres {
    _users_lock: File,
    directory: File,
    health_check_task: JoinSet<()>,
}

impl EmbeddedPostgres {
    pub async fn start(data_dir: &Path) -> io::Result<Self> {
        let directory = open_postgres_directory(data_dir)?;
        let users_lock = open_lock_file(data_dir, "users")?;
        // This call blocks while a supervisor is stopping its server.
        let users_lock = tokio::task::spawn_blocking(move || users_lock.lock_shared().map(|()| users_lock)).await??;
        let mut postgres = Self { _users_lock: users_lock, directory, health_check_task: JoinSet::new() };
        let config = build_connection_config(&postgres.directory);
        let data_dir = data_dir.to_path_buf();
        ensure_server_running(&config, &data_dir).await?;
        // The supervisor restarts Postgres, and this task restarts the supervisor.
        postgres.health_check_task.spawn(async move {
            loop {
                tokio::time::sleep(HEALTH_CHECK_INTERVAL).await;
                if let Err(error) = ensure_server_running(&config, &data_dir).await {
                    tracing::warn!("cannot restart the embedded Postgres server: {error}");
                }
            }
        });
        Ok(postgres)
    }

    pub fn to_database(&self) -> Database {
        Database::new(build_connection_config(&self.directory), rustls::RootCertStore::empty())
    }
}

async fn ensure_server_running(config: &Config, data_dir: &Path) -> io::Result<()> {
    let started_at = Instant::now();
    let mut supervisor: Option<Child> = None;
    while let Err(connect_error) = config.connect(NoTls).await {
        let exit_status = supervisor.as_mut().map(Child::try_wait).transpose()?;
        if exit_status.flatten().is_some_and(|status| !status.success()) || started_at.elapsed() > STARTUP_TIMEOUT {
            let log = fs::read_to_string(get_log_path(data_dir)).unwrap_or_default();
            let last_lines: Vec<_> = log.lines().rev().take(6).collect();
            let cause = if last_lines.is_empty() {
                connect_error.to_string()
            } else {
                itertools::join(last_lines.iter().rev(), "\n")
            };
            return Err(io::Error::other(cause));
        }
        // A supervisor exits immediately with status 0 if another one is already running.
        if exit_status.is_none_or(|exit_status| exit_status.is_some()) {
            supervisor = Some(spawn_supervisor(data_dir)?);
        }
        tokio::time::sleep(Duration::from_millis(5).max(started_at.elapsed() / 20)).await;
    }
    Ok(())
}

fn spawn_supervisor(data_dir: &Path) -> io::Result<Child> {
    let log = File::options().create(true).append(true).open(get_log_path(data_dir))?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("benchfleet").arg(SUPERVISOR_COMMAND).arg("--data-dir").arg(std::path::absolute(data_dir)?);
    // A separate process group prevents Ctrl-C from reaching the supervisor.
    command.env_remove("BENCHFLEET_TOKEN").env_remove("BENCHFLEET_ADMIN_TOKEN").current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()
}
