//! The node's cache of compiled code, with one file for each compiler input.
//!
//! The compiling process holds the file's lock, so other processes wait for its result instead of compiling again.

use std::{
    env,
    fs::{
        File, {self},
    },
    io::{
        Read, {self},
    },
    os::unix::fs::FileExt,
    path::Path,
    time::SystemTime,
};

use benchfleet_shared::ids::{ContentHash, FileHash};
use benchfleet_worker_protocol::{WorkerError, cache::BINARIES_VARIABLE};
use serde::{Serialize, de::DeserializeOwned};

/// Returns the cached code for `input`, or calls `compile`. A main source contains its workload's version, so an
/// `input` with it also covers the included files.
pub fn compile_cached<T: Serialize + DeserializeOwned>(
    input: &impl Serialize,
    compile: impl FnOnce() -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let Some(directory) = env::var_os(BINARIES_VARIABLE) else { return compile() };
    let key = ContentHash::from_identity(&(env!("CARGO_PKG_VERSION"), input));
    load_or_compile(&Path::new(&directory).join(key.to_string()), compile)
}

fn open_cache_entry<T: DeserializeOwned>(path: &Path) -> io::Result<(File, Option<T>)> {
    fs::create_dir_all(path.parent().expect("a cache entry's path has a parent directory"))?;
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    file.set_modified(SystemTime::now())?;
    // A compiler crash or a power loss leaves an incomplete file.
    let valid_entry = postcard::from_bytes(&bytes)
        .ok()
        .filter(|(hash, body): &(FileHash, &[u8])| *hash == FileHash::from_content(body));
    let cached_code = valid_entry.and_then(|(_, body)| postcard::from_bytes(body).ok());
    Ok((file, cached_code))
}

/// Returns the code cached at `path`, or calls `compile` and caches its result. Errors are not cached, because they may
/// be transient. If the cache is not writable, the code is compiled on every call.
fn load_or_compile<T: Serialize + DeserializeOwned>(
    path: &Path,
    compile: impl FnOnce() -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let Ok((file, cached_code)) = open_cache_entry(path) else { return compile() };
    let store_code = |code: &T| {
        let entry =
            postcard::to_stdvec(code).and_then(|body| postcard::to_stdvec(&(FileHash::from_content(&body), body)));
        file.write_all_at(&entry.expect("machine code is serialisable"), 0).ok();
    };
    cached_code.map_or_else(|| compile().inspect(store_code), Ok)
}

#[cfg(test)]
mod tests {

    use super::*;
    fn build_code(byte: u8) -> Result<Vec<u8>, WorkerError> {
        Ok(vec![byte; 100])
    }

    #[test]
    fn code_is_recompiled_only_after_failure_or_corruption() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("entry");
        assert_eq!(
            load_or_compile::<Vec<u8>>(&path, || Err(WorkerError::from_infrastructure("out of memory"))),
            Err(WorkerError::from_infrastructure("out of memory"))
        );
        assert_eq!([1, 2].map(|byte| load_or_compile(&path, || build_code(byte))), [build_code(1), build_code(1)]);
        File::options().write(true).open(&path).unwrap().write_all_at(&[0], 120).unwrap();
        assert_eq!([3, 4].map(|byte| load_or_compile(&path, || build_code(byte))), [build_code(3), build_code(3)]);
    }
}
