//! Creates the database cluster, and builds the command that runs its server.

use std::{
    fs::{
        File, {self},
    },
    io,
    os::unix::{
        fs::{MetadataExt, fchown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::{prctl, signal::Signal},
    unistd::{User, geteuid},
};

use super::{
    paths::{get_proc_fd_path, open_postgres_directory},
    programs,
};

const USER: &str = "benchfleet";

/// Returns the settings for connecting to the server of the cluster in `directory`.
pub fn build_connection_config(directory: &File) -> tokio_postgres::Config {
    let mut config = tokio_postgres::Config::new();
    config.host_path(get_proc_fd_path(directory)).user(USER).dbname("postgres");
    config
}

pub struct Cluster {
    pub directory: File,
    program_directory: PathBuf,
    /// The user id and group id to run as. Postgres refuses to run as root.
    owner: Option<(u32, u32)>,
}

impl Cluster {
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        let directory = open_postgres_directory(data_dir)?;
        // Postgres must inherit the file descriptor, because its paths resolve through `/proc/self/fd`.
        fcntl(&directory, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let owner = if geteuid().is_root() { Some(ensure_unprivileged_owner(&directory)?) } else { None };
        let cluster_path = get_proc_fd_path(&directory).join("data");
        let version =
            fs::read_to_string(cluster_path.join("PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
        let cluster = Self { program_directory: programs::find_program_directory(version)?, directory, owner };
        if !cluster_path.exists() {
            cluster.initialize_cluster(&cluster_path)?;
        }
        Ok(cluster)
    }

    /// Runs `initdb` in a temporary directory and then renames it, so that an interrupted start leaves no partial
    /// cluster.
    fn initialize_cluster(&self, cluster_path: &Path) -> io::Result<()> {
        let temporary_path = cluster_path.with_extension("new");
        if temporary_path.exists() {
            fs::remove_dir_all(&temporary_path)?;
        }
        let mut initdb = self.build_command("initdb");
        initdb
            .args(["--username", USER, "--auth", "trust", "--encoding", "UTF8", "--locale", "C", "--pgdata"])
            .arg(&temporary_path);
        let status = initdb.status()?;
        if !status.success() {
            return Err(io::Error::other(format!("`initdb` failed with {status}")));
        }
        fs::rename(temporary_path, cluster_path)?;
        self.directory.sync_all()
    }

    pub fn build_server_command(&self) -> Command {
        let path = get_proc_fd_path(&self.directory);
        let mut server = self.build_command("postgres");
        server.arg("-D").arg(path.join("data")).arg("-k").arg(path).args(["-c", "listen_addresses="]);
        server.args(["-c", "log_checkpoints=off"]);
        server
    }

    #[expect(unsafe_code)]
    fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(self.program_directory.join(program));
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        // SAFETY: the closure makes one system call and allocates nothing. It runs after the change of user,
        // which would clear the setting.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGINT)?)) };
        command
    }
}

/// Returns the user id and group id that own `directory`. If root owns it, ownership is first transferred to `postgres`
/// or, if that user does not exist, to `nobody`.
fn ensure_unprivileged_owner(directory: &File) -> io::Result<(u32, u32)> {
    let metadata = directory.metadata()?;
    if metadata.uid() != 0 {
        return Ok((metadata.uid(), metadata.gid()));
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
    let user = user.ok_or_else(|| {
        io::Error::other("Postgres cannot run as root, and neither the user `postgres` nor `nobody` exists")
    })?;
    fchown(directory, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
    Ok((user.uid.as_raw(), user.gid.as_raw()))
}
