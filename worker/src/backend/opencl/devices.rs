//! Finds and describes OpenCL devices.

use benchfleet_shared::device::{Backend, DeviceProperties, DeviceTarget};
use benchfleet_worker_protocol::{DeviceInfo, WorkerError};
use itertools::Itertools;
use opencl3::{
    Result,
    device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device},
    error_codes::DLOPEN_RUNTIME_LOAD_FAILED,
    platform::{Platform, get_platforms},
};
use uuid::Uuid;

use crate::backend::support::{TIMING_METHOD, identify_package};

pub fn discover_devices() -> std::result::Result<Vec<(DeviceInfo, Device)>, WorkerError> {
    let platforms = match get_platforms() {
        Err(error) if error.0 == DLOPEN_RUNTIME_LOAD_FAILED => {
            return Err(WorkerError::from_infrastructure(
                "libOpenCL was not found: install `ocl-icd-libopencl1`, and `pocl-opencl-icd` for the CPU",
            ));
        }
        platforms => platforms.unwrap_or_default(),
    };
    let mut devices: Vec<(DeviceInfo, Device)> = Vec::new();
    for platform in &platforms {
        // The query fails on a platform whose hardware is absent, which must not affect the other platforms.
        for device in platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default().into_iter().map(Device::new) {
            if let Ok(mut device_info) = describe_device(platform, &device) {
                device_info.ordinal = devices.iter().filter(|(other, _)| other.model == device_info.model).count();
                devices.push((device_info, device));
            }
        }
    }
    if devices.is_empty() {
        return Err(WorkerError::from_infrastructure(
            "no OpenCL device found: install a driver, or `pocl-opencl-icd` for the CPU",
        ));
    }
    Ok(devices)
}

/// Returns the full PCI address of `location`, because AMD's extension omits the PCI domain. Returns `None` unless
/// exactly one domain has a device at `location`.
fn add_pci_domain(location: &str) -> Option<String> {
    let addresses = std::fs::read_dir("/sys/bus/pci/drivers/amdgpu").ok()?.flatten();
    let addresses = addresses.filter_map(|entry| entry.file_name().into_string().ok());
    addresses.filter(|address| address.ends_with(location)).exactly_one().ok()
}

fn describe_device(platform: &Platform, device: &Device) -> Result<DeviceInfo> {
    // Some drivers abort on an unsupported query, so check the extensions first.
    let extensions = device.extensions()?;
    let filter_by_extension = |extension: &str| {
        extensions.split(' ').any(|supported_extension| supported_extension == extension).then_some(device)
    };
    let amd = filter_by_extension("cl_amd_device_attribute_query");
    let nvidia = filter_by_extension("cl_nv_device_attribute_query");
    let name = device.name()?.trim().to_string();
    let is_cpu = device.dev_type()? & CL_DEVICE_TYPE_CPU != 0;

    let capability = nvidia
        .and_then(|device| device.compute_capability_major_nv().ok().zip(device.compute_capability_minor_nv().ok()));
    let arch = match capability {
        Some((major, minor)) => format!("sm_{major}{minor}"),
        None if is_cpu => std::env::consts::ARCH.into(),
        None => name.split(':').next().unwrap_or_default().into(),
    };
    let warp_size = amd.and_then(|device| device.wavefront_width_amd().ok()).or(nvidia.map(|_| 32));
    let traits = DeviceProperties {
        backend: Backend::OpenCl,
        arch,
        warp_size: warp_size.unwrap_or(if is_cpu { 1 } else { 32 }),
        compute_units: device.max_compute_units()?,
        shared_memory: device.local_mem_size()?.try_into().unwrap_or(u32::MAX),
    };

    let standard_pci = filter_by_extension("cl_khr_pci_bus_info").and_then(|device| device.pcibusinfokhr_intel().ok());
    let format_location = |bus: u32, slot: u32, function: u32| format!("{bus:02x}:{slot:02x}.{function}");
    let standard_pci = standard_pci.map(|pci| {
        format!("{:04x}:{}", pci.pci_domain, format_location(pci.pci_bus, pci.pci_device, pci.pci_function))
    });
    let get_amd_location =
        || amd?.topology_amd().ok().map(|pci| format_location(pci.bus.into(), pci.device.into(), pci.function.into()));
    let pci = standard_pci.or_else(|| add_pci_domain(&get_amd_location()?));
    let uuid = filter_by_extension("cl_khr_device_uuid")
        .filter(|_| !is_cpu)
        .and_then(|device| device.uuid_khr().ok())
        .map(Uuid::from_bytes);

    // PoCL's version lists its build flags, of which only the compiler matters here.
    let version = platform.version()?;
    let compiler = version.split(", ").find(|part| part.starts_with("LLVM")).map(|llvm| format!(", {llvm}"));
    let runtime = version.split("  ").next().unwrap_or_default().trim_start_matches("OpenCL ").trim();
    let stack = format!(
        "opencl {runtime}, driver {}{}, {TIMING_METHOD}",
        device.driver_version()?.trim(),
        compiler.unwrap_or_default()
    );
    Ok(DeviceInfo {
        model: amd.and_then(|device| device.board_name_amd().ok()).filter(|board| !board.is_empty()).unwrap_or(name),
        cpu: is_cpu,
        memory_bytes: device.global_mem_size()?,
        uuid: uuid.filter(|uuid| !uuid.is_nil()).map(|uuid| format!("GPU-{uuid}")),
        package: pci.as_deref().filter(|_| !is_cpu).map(identify_package),
        pci,
        ordinal: 0,
        toolchain: None,
        target: DeviceTarget { stack, properties: traits },
    })
}
