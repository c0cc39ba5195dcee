//! Restricts a command's visible devices to the GPUs that were leased for it.

use std::{env, process::Command};

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::{DeviceInfo, Vendor};
use itertools::Itertools;

const CUDA_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// ROCr applies this filter first, and HIP selects among the remaining devices.
const ROCR_VARIABLE: &str = "ROCR_VISIBLE_DEVICES";
const HIP_VARIABLE: &str = "HIP_VISIBLE_DEVICES";
/// AMD's OpenCL selects among ROCr's devices with this one.
const ORDINAL_VARIABLE: &str = "GPU_DEVICE_ORDINAL";

/// Returns the environment variables that expose `devices`; `None` unsets a variable. An ordinal is an index into the
/// device lists that the agent inherited, for example from Slurm.
fn build_visibility_variables(
    devices: &[DeviceInfo],
    get_inherited: impl Fn(&str) -> Option<String>,
) -> [(&'static str, Option<String>); 5] {
    let resolve_ordinal = |list: Option<String>, name: String| {
        list.and_then(|list| Some(list.split(',').nth(name.parse().ok()?)?.trim().into())).unwrap_or(name)
    };
    let filter_by_vendor = |vendor| devices.iter().filter(move |device| device.get_vendor() == Some(vendor));
    let nvidia =
        filter_by_vendor(Vendor::Nvidia).map(|device| match (device.target.properties.backend, &device.uuid) {
            (Backend::OpenCl, Some(uuid)) => uuid.clone(),
            _ => resolve_ordinal(get_inherited(CUDA_VARIABLE), device.ordinal.to_string()),
        });
    let amd = filter_by_vendor(Vendor::Amd).map(|device| {
        let list = match device.target.properties.backend {
            Backend::Hip => get_inherited(HIP_VARIABLE).or(get_inherited(CUDA_VARIABLE)),
            _ => get_inherited(ORDINAL_VARIABLE),
        };
        resolve_ordinal(get_inherited(ROCR_VARIABLE), resolve_ordinal(list, device.ordinal.to_string()))
    });
    let nvidia = nvidia.format(",").to_string();
    let amd = amd.collect_vec();
    [
        // HIP reads CUDA's variable too.
        (CUDA_VARIABLE, amd.is_empty().then_some(nvidia)),
        // Ray rejects ROCr's variable without HIP's.
        (HIP_VARIABLE, Some(if amd.is_empty() { "-1".into() } else { (0..amd.len()).join(",") })),
        (ROCR_VARIABLE, Some(amd.join(","))),
        (ORDINAL_VARIABLE, None),
        ("BENCHFLEET_DEVICES", Some(devices.iter().map(DeviceInfo::get_id).join(","))),
    ]
}

pub fn restrict_visible_devices(command: &mut Command, devices: &[DeviceInfo]) {
    for (name, value) in build_visibility_variables(devices, |name| env::var(name).ok()) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::device::{DeviceProperties, DeviceTarget};

    use super::*;

    fn build_device(backend: Backend, ordinal: usize) -> DeviceInfo {
        let target = DeviceTarget { stack: String::new(), properties: DeviceProperties::get_defaults(backend) };
        DeviceInfo {
            model: "Chip".into(),
            cpu: false,
            memory_bytes: 0,
            uuid: None,
            pci: None,
            ordinal,
            target,
            toolchain: None,
            package: None,
        }
    }

    #[test]
    fn ordinals_index_into_inherited_device_list() {
        let format_variables = |backend, ordinals: &[usize], inherited_variable: &str| {
            let devices = ordinals.iter().map(|&ordinal| build_device(backend, ordinal));
            let assignments = build_visibility_variables(&devices.collect_vec(), |name| {
                (name == inherited_variable).then(|| "4,GPU-a,7".into())
            });
            assignments[..3].iter().map(|(_, value)| value.as_deref().unwrap_or("unset")).join(" ")
        };
        assert_eq!(format_variables(Backend::Cuda, &[1, 2], CUDA_VARIABLE), "GPU-a,7 -1 ");
        assert_eq!(format_variables(Backend::Cuda, &[1], ""), "1 -1 ");
        assert_eq!(format_variables(Backend::Hip, &[0], ROCR_VARIABLE), "unset 0 4");
        assert_eq!(format_variables(Backend::Hip, &[0, 2], HIP_VARIABLE), "unset 0,1 4,7");
        assert_eq!(format_variables(Backend::OpenCl, &[2], ORDINAL_VARIABLE), "unset 0 7");
        assert_eq!(format_variables(Backend::Hip, &[], CUDA_VARIABLE), " -1 ");
    }
}
