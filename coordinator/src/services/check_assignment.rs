//! Assigns a scheduled run's checks to devices.

use benchfleet_shared::ids::ContentHash;
use benchfleet_workload::{Workload, WorkloadKind};
use itertools::Itertools;

use crate::store::searches::NewSearch;

/// Each pick is checked on this many devices. The number of checks is thus linear in picks plus devices.
const DEVICES_PER_PICK: usize = 3;

/// Each device is checked with this many picks, in addition to the probes.
const PICKS_PER_DEVICE: usize = 3;

/// Pins each check to its devices. Devices are selected by hash, so the assignment is stable across runs and each
/// series continues.
pub fn assign_checks_to_devices(checks: Vec<(&Workload, NewSearch)>) -> Vec<NewSearch> {
    // A program can run for minutes, so no command's pick is checked on every device.
    let kernel_checks = checks.iter().filter(|(workload, _)| match workload.kind {
        WorkloadKind::Kernel(_) => true,
        WorkloadKind::Probe(_) | WorkloadKind::Command(_) => false,
    });
    let cells_by_class =
        kernel_checks.map(|(_, check)| ((&check.device_class, &check.target.stack), check.cell)).into_group_map();
    let cells_on_all_devices =
        cells_by_class.into_values().flat_map(|cells| cells.into_iter().k_smallest(PICKS_PER_DEVICE)).collect_vec();
    let assigned_checks = checks.iter().flat_map(|(workload, check)| {
        let device_count = if !workload.kind.get_properties().makes_pick || cells_on_all_devices.contains(&check.cell) {
            check.eligible_devices.len()
        } else {
            DEVICES_PER_PICK
        };
        let selected_devices = check
            .eligible_devices
            .iter()
            .map(|device| (ContentHash::from_identity(&(check.cell, device)), *device))
            .k_smallest(device_count);
        selected_devices.map(|(_, device)| NewSearch { pinned_device: Some(device), ..check.clone() })
    });
    assigned_checks.collect()
}
