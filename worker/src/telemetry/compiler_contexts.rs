//! Counts the compiler processes that have opened a device. NVIDIA's driver lists them as users of the GPU, although
//! they launch nothing. Each holds the lock of one file, because the driver's process ids may be from another
//! namespace.

use std::{fs, fs::File, io, path::PathBuf};

use benchfleet_shared::ids::ContentHash;
use benchfleet_worker_protocol::cache;

fn get_lock_directory(device_id: &str) -> PathBuf {
    cache::get_scratch_directory()
        .join(cache::CONTEXTS_DIRECTORY)
        .join(ContentHash::from_identity(&device_id).to_string())
}

/// Registers this process until it exits. Call it before opening the device.
pub fn register_compiler_context(device_id: &str) -> io::Result<()> {
    let directory = get_lock_directory(device_id);
    fs::create_dir_all(&directory)?;
    for index in 0u32.. {
        let file = File::create(directory.join(index.to_string()))?;
        match file.try_lock() {
            Ok(()) => {
                std::mem::forget(file);
                break;
            }
            Err(fs::TryLockError::WouldBlock) => {}
            Err(fs::TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(())
}

pub fn count_compiler_contexts(device_id: &str) -> usize {
    let entries = fs::read_dir(get_lock_directory(device_id)).into_iter().flatten().flatten();
    entries.filter(|entry| File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_err())).count()
}
