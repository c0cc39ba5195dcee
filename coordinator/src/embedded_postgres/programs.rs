//! Finds the system's Postgres programs.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// Returns the directory that contains `initdb` and `postgres`, for the major version `required_version` or, if that is
/// `None`, for the newest one.
pub fn find_program_directory(required_version: Option<u32>) -> io::Result<PathBuf> {
    // Debian and Red Hat install each version in a separate directory that is not on `PATH`.
    let list_versioned_directories = |parent: &str, prefix: &'static str| {
        fs::read_dir(parent).into_iter().flatten().flatten().filter_map(move |entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse::<u32>().ok()?, entry.path().join("bin")))
        })
    };
    let has_programs =
        |directory: &Path| ["initdb", "postgres"].iter().all(|program| directory.join(program).is_file());
    let matches_version =
        |(version, _): &(u32, PathBuf)| required_version.is_none_or(|required_version| required_version == *version);
    let installed =
        list_versioned_directories("/usr/lib/postgresql", "").chain(list_versioned_directories("/usr", "pgsql-"));
    let newest = installed.filter(|(_, directory)| has_programs(directory)).filter(matches_version).max();
    let path = env::var_os("PATH").unwrap_or_default();
    let find_on_path = || {
        env::split_paths(&path)
            .filter(|directory| has_programs(directory))
            .filter_map(|directory| Some((query_major_version(&directory)?, directory)))
            .find(matches_version)
    };
    newest.or_else(find_on_path).map(|(_, directory)| directory).ok_or_else(|| {
        io::Error::other(match required_version {
            Some(version) => {
                format!("the data directory requires PostgreSQL {version}: install `postgresql-{version}`")
            }
            None => "PostgreSQL is not installed: install `postgresql`, or set a coordinator or database URL".into(),
        })
    })
}

fn query_major_version(directory: &Path) -> Option<u32> {
    let output = Command::new(directory.join("postgres")).arg("--version").output().ok()?;
    String::from_utf8_lossy(&output.stdout).split([' ', '.']).find_map(|word| word.parse().ok())
}
