//! Source generation, cache eviction sizes and lazy initialisation for all backends.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use benchfleet_shared::ids::ContentHash;
use benchfleet_worker_protocol::{DeviceInfo, SYSFS_VARIABLE, Vendor, WorkerError};
use benchfleet_workload::plan::CompilationUnit;
use itertools::Itertools;

/// The version of the timing method, which is part of every stack. Increment it when a change can affect measured
/// times, so that older measurements are not reused.
pub const TIMING_METHOD: &str = "method 2";

/// Returns the source that is passed to the compiler. Definitions are `#define` lines, so that a value can contain
/// spaces and quotes. The kernel source is included, so that diagnostics have its file name and line numbers. Some
/// drivers cache programs by this text alone, so it contains a hash of the version's `workload_directory`.
pub fn build_main_source(unit: &CompilationUnit, workload_directory: &Path) -> String {
    let defines = unit.defines.iter().map(|(name, value)| format!("#define {name} {value}\n"));
    let version = ContentHash::from_identity(&workload_directory.as_os_str());
    format!("// {version}\n{}#include \"{}\"\n", defines.collect::<String>(), unit.source)
}

/// Returns the number of bytes to write to evict all data from the device's caches. AMD's drivers do not report the
/// last-level cache, which holds up to 256 MiB.
pub fn compute_eviction_bytes(device_info: &DeviceInfo, reported_cache_bytes: u64) -> usize {
    let unreported_cache_bytes = if device_info.get_vendor() == Some(Vendor::Amd) { 256 << 20 } else { 0 };
    let target_bytes =
        if device_info.cpu { reported_cache_bytes } else { 2 * reported_cache_bytes.max(unreported_cache_bytes) };
    target_bytes.max(1 << 20).min(device_info.memory_bytes / 16) as usize
}

/// Returns an identifier of the chip package at the address `pci`. A GPU's partitions differ at most in their function
/// number. The dies of an MI250 have addresses of their own, and the board's serial number.
pub fn identify_package(pci: &str) -> String {
    let slot = pci.rsplit_once('.').map_or(pci, |(slot, _)| slot);
    let sysfs = PathBuf::from(std::env::var_os(SYSFS_VARIABLE).unwrap_or("/sys".into()));
    let serial_number =
        std::fs::read_to_string(sysfs.join(format!("bus/pci/devices/{slot}.0/serial_number"))).unwrap_or_default();
    let is_placeholder = serial_number.trim().chars().all_equal()
        || !serial_number.contains(|character: char| character.is_ascii_digit());
    if is_placeholder { slot.into() } else { serial_number.trim().into() }
}

/// Implements `OnceCell::get_or_try_init`, which is not stable yet.
pub fn get_or_try_init<T>(
    cell: &OnceCell<T>,
    initialize: impl FnOnce() -> Result<T, WorkerError>,
) -> Result<&T, WorkerError> {
    match cell.get() {
        Some(value) => Ok(value),
        None => initialize().map(|value| cell.get_or_init(|| value)),
    }
}
