//! Sets the user that a worker runs as and the environment that it inherits. A fleet's workers run untrusted code,
//! which must not be able to read the agent's token.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Command,
};

use benchfleet_shared::ids::ContentHash;
use benchfleet_worker_protocol::{IDS_VARIABLE, SYSFS_VARIABLE, cache};
use itertools::Itertools;
use nix::{
    sys::{
        prctl,
        stat::{Mode, umask},
    },
    unistd::{
        User, {self},
    },
};

/// The default uid of workers. It differs from `nobody`, which other services use, including the embedded Postgres.
const DEFAULT_WORKER_UID: u32 = 65533;

/// Variables that workers never inherit: secrets, and debugging switches that make launches synchronous, which would
/// invalidate every timing.
const DENIED_VARIABLES: [&str; 11] = [
    "BENCHFLEET_AGENT_TOKEN",
    "BENCHFLEET_READ_TOKEN",
    "BENCHFLEET_WEBHOOK_URL",
    "BENCHFLEET_TOKEN",
    "BENCHFLEET_ADMIN_TOKEN",
    "BENCHFLEET_COORDINATOR",
    "BENCHFLEET_DATABASE_URL",
    IDS_VARIABLE,
    "CUDA_LAUNCH_BLOCKING",
    "HIP_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_KERNEL",
];
/// Variables that a sanitised environment retains, such as search paths. The prefixes below match driver settings.
const ALLOWED_VARIABLES: [&str; 6] = ["PATH", "LD_LIBRARY_PATH", "LANG", "TZ", "CPATH", SYSFS_VARIABLE];
const ALLOWED_VARIABLE_PREFIXES: [&str; 13] = [
    "CUDA_",
    "NVIDIA_VISIBLE_",
    "HIP_",
    "ROCM_",
    "ROCR_",
    "HSA_",
    "AMD_",
    "GPU_",
    "OCL_",
    "OPENCL_",
    "POCL_",
    "RUSTICL_",
    "ZE_",
];

#[derive(Debug, Clone, Default)]
pub struct WorkerIsolation {
    /// The user name or uid that workers run as. It applies only if the agent runs as root.
    pub user: Option<String>,
    /// Additional environment variables that workers inherit.
    pub env: Vec<String>,
}

#[derive(Clone)]
pub struct Launcher {
    /// The directory in which workers cache compiled binaries.
    scratch_directory: PathBuf,
    /// Additional variables that workers inherit, or `None` if the environment is not sanitised.
    extra_allowed_variables: Option<Vec<String>>,
    credentials: Option<String>,
}

fn find_user(name: Option<&str>) -> io::Result<(u32, u32)> {
    let numeric_uid = name.map_or(Some(DEFAULT_WORKER_UID), |name| name.parse().ok());
    let passwd_entry =
        numeric_uid.map_or_else(|| User::from_name(name.unwrap_or_default()), |uid| User::from_uid(uid.into()))?;
    let ids = passwd_entry.map(|user| (user.uid.as_raw(), user.gid.as_raw())).or(numeric_uid.map(|uid| (uid, uid)));
    ids.ok_or_else(|| io::Error::other(format!("the worker user `{}` does not exist", name.unwrap_or_default())))
}

/// Returns the gids of the GPU device files that are readable and writable by their group, but not by other users.
fn find_gpu_groups(device_directory: &Path) -> Vec<u32> {
    let list_entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    let is_gpu = |entry: &fs::DirEntry| {
        ["kfd", "nvidia", "renderD"].iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    };
    let files =
        [device_directory.into(), device_directory.join("dri")].into_iter().flat_map(list_entries).filter(is_gpu);
    let group_only_files = files
        .filter_map(|entry| entry.metadata().ok())
        .filter(|metadata| !metadata.is_dir() && metadata.mode() & 0o066 == 0o060);
    group_only_files.map(|metadata| metadata.gid()).sorted().dedup().collect()
}

/// Returns a cache directory that every user can access. Under root, workers run as another user, who cannot traverse a
/// private directory such as root's home.
pub fn prepare_shared_cache_directory(data_dir: &Path) -> io::Result<PathBuf> {
    umask(Mode::from_bits_truncate(0o022));
    let cache_dir = data_dir.join("cache");
    fs::create_dir_all(&cache_dir)?;
    let cache_dir = cache_dir.canonicalize()?;
    let is_traversable = |directory: &Path| directory.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 != 0);
    let build_fallback_path =
        || Path::new("/var/cache/benchfleet").join(ContentHash::from_identity(&cache_dir.as_os_str()).to_string());
    Ok(if cache_dir.ancestors().all(is_traversable) { cache_dir.clone() } else { build_fallback_path() })
}

impl Launcher {
    /// Creates a launcher for the user's own workloads, whose workers run as that user.
    pub fn new_unconfined(scratch: &Path) -> Self {
        Self { scratch_directory: scratch.into(), extra_allowed_variables: None, credentials: None }
    }

    pub fn new_confined(cache_dir: &Path, confinement: &WorkerIsolation) -> io::Result<Self> {
        // Otherwise a worker of the same user could read the token in /proc.
        prctl::set_dumpable(false)?;
        let user = unistd::geteuid().is_root().then(|| find_user(confinement.user.as_deref())).transpose()?;
        let user = user.filter(|(uid, _)| *uid != 0);
        // Each worker user has a separate directory, because root must never load a file that such a worker wrote.
        let scratch = user.map_or(cache_dir.into(), |(uid, _)| cache_dir.join(format!("user-{uid}")));
        fs::create_dir_all(&scratch)?;
        if let Some((uid, gid)) = user {
            chown(&scratch, Some(uid), Some(gid))?;
            fs::set_permissions(&scratch, fs::Permissions::from_mode(0o700))?;
        }
        let ids = user.map(|(uid, gid)| [uid, gid].into_iter().chain(find_gpu_groups("/dev".as_ref())).join(" "));
        Ok(Self {
            scratch_directory: scratch,
            extra_allowed_variables: Some(confinement.env.clone()),
            credentials: ids,
        })
    }

    pub fn scratch_directory(&self) -> &Path {
        &self.scratch_directory
    }

    fn is_variable_inherited(&self, name: &OsStr) -> bool {
        let name = &*name.to_string_lossy();
        let is_allowed = |extra_names: &Vec<String>| {
            ALLOWED_VARIABLES.contains(&name)
                || ALLOWED_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || extra_names.iter().any(|extra_name| extra_name == name)
        };
        !DENIED_VARIABLES.contains(&name) && self.extra_allowed_variables.as_ref().is_none_or(is_allowed)
    }

    pub(super) fn configure_command(&self, command: &mut Command) {
        command.env_clear();
        if self.extra_allowed_variables.is_some() {
            command.current_dir("/").env("HOME", &self.scratch_directory);
        }
        // PoCL reports no device unless it has a writable cache directory.
        command.env("POCL_CACHE_DIR", self.scratch_directory.join(cache::POCL_DIRECTORY));
        command.envs(env::vars_os().filter(|(name, _)| self.is_variable_inherited(name)));
        command.env(cache::BINARIES_VARIABLE, self.scratch_directory.join(cache::BINARIES_DIRECTORY));
        command.envs(self.credentials.iter().map(|ids| (IDS_VARIABLE, ids)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worker_joins_the_group_of_a_group_only_gpu_device_file() {
        let device_directory = tempfile::tempdir().unwrap();
        let create_file_and_find_groups = |name: &str, mode| {
            fs::write(device_directory.path().join(name), "").unwrap();
            fs::set_permissions(device_directory.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
            find_gpu_groups(device_directory.path())
        };
        assert!(create_file_and_find_groups("sda", 0o660).is_empty());
        assert!(create_file_and_find_groups("nvidia0", 0o666).is_empty());
        assert!(create_file_and_find_groups("nvidia1", 0o600).is_empty());
        assert_eq!(create_file_and_find_groups("kfd", 0o660), [unistd::getegid().as_raw()]);
    }
}
