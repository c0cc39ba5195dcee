//! Finds and describes HIP and CUDA devices.

use std::{
    ffi::{CStr, c_int},
    fs,
};

use benchfleet_shared::device::{Backend, DeviceProperties, DeviceTarget};
use benchfleet_worker_protocol::{DeviceInfo, Toolchain, WorkerError};
use itertools::Itertools;
use nix::sys::utsname::uname;
use uuid::Uuid;

use super::{
    compiler::Compiler,
    driver::{Driver, DriverError, call_driver},
    tracer,
    tracer::Tracer,
};
use crate::backend::support::{TIMING_METHOD, identify_package};

/// The driver, compiler and identifiers that are needed to open a device.
pub struct DeviceHandle {
    pub driver: &'static Driver,
    pub compiler: &'static Compiler,
    pub device: c_int,
    pub toolchain: Toolchain,
    pub cache_bytes: u64,
    pub driver_version: c_int,
    /// `None` if only events can time kernels.
    pub tracer: Option<&'static dyn Tracer>,
}

/// The software that all devices of a backend share.
#[derive(Clone, Copy)]
struct Installation<'a> {
    driver: &'static Driver,
    compiler: &'static Compiler,
    tracer: Option<&'static dyn Tracer>,
    driver_version: c_int,
    major: c_int,
    stack: &'a str,
}

struct DriverProperties {
    architecture: String,
    warp_size: u32,
    compute_units: u32,
    shared_memory: u32,
    cache_bytes: u32,
}

/// The tracer is tested only without a `known_stack`, because tracing would slow the launch probes of this process.
pub fn discover_devices(
    backend: Backend,
    known_stack: Option<&str>,
) -> Result<Vec<(DeviceInfo, DeviceHandle)>, WorkerError> {
    let driver = Driver::load_library(backend)?;
    let mut device_count = 0;
    let mut version = 0;
    // SAFETY: the pointer refers to a local integer.
    let count_result = unsafe {
        call_driver!(driver, init(0)).and_then(|()| call_driver!(driver, get_device_count(&mut device_count)))
    };
    let (vendor, module_name, device_files) = match backend {
        Backend::Hip => ("AMD", "amdgpu", "/dev/kfd and /dev/dri"),
        _ => ("NVIDIA", "nvidia", "/dev/nvidia*"),
    };
    match count_result {
        Err(error) if !DriverError::NO_DEVICE.contains(&error.code) => {
            return Err(WorkerError::from_infrastructure(format!("the driver does not start: {error}")));
        }
        _ if device_count == 0 => {
            return Err(WorkerError::from_infrastructure(format!(
                "no {vendor} GPU was found; if there is one, check that this user can open {device_files}"
            )));
        }
        // SAFETY: the pointer refers to a local integer.
        _ => unsafe { call_driver!(driver, get_version(&mut version))? },
    }
    let (major, release) = match backend {
        Backend::Hip => (
            version / 10_000_000,
            format!("{}.{}.{}", version / 10_000_000, version / 100_000 % 100, version % 100_000),
        ),
        _ => (version / 1000, format!("{}.{}", version / 1000, version % 1000 / 10)),
    };
    let compiler = Compiler::load_library(backend, Some(major))?;
    let module_version = fs::read_to_string(format!("/sys/module/{module_name}/version"));
    // An in-tree driver has no version of its own, so the kernel's release is used.
    let module_version =
        module_version.or_else(|_| uname().map(|system| system.release().display().to_string())).unwrap_or_default();
    let stack = format!("{backend} {release}, driver {}, {}", module_version.trim(), compiler.get_version());

    let tracer = tracer::load_tracer(driver, major).filter(|tracer| match known_stack {
        Some(known_stack) => known_stack.contains(tracer::get_tracer_name(backend)),
        None => tracer.start_tracing().is_ok(),
    });
    let installation = Installation { driver, compiler, tracer, driver_version: version, major, stack: &stack };
    let mut devices: Vec<_> = (0..device_count).map(|ordinal| describe_device(installation, ordinal)).try_collect()?;
    // Partitions of one GPU may share a UUID or a PCI address, which then cannot serve as an identifier.
    let shared_uuids = devices.iter().map(|(device_info, _)| device_info.uuid.clone()).duplicates().collect_vec();
    for (device_info, _) in &mut devices {
        if shared_uuids.contains(&device_info.uuid) {
            device_info.uuid = None;
        }
    }
    let shared_ids = devices.iter().map(|(device_info, _)| device_info.get_id()).duplicates().collect_vec();
    for (device_info, _) in &mut devices {
        if shared_ids.contains(&device_info.get_id()) {
            device_info.pci = None;
        }
    }
    Ok(devices)
}

fn decode_c_string(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).map_or_default(|text| text.to_string_lossy().trim().into())
}

fn describe_device(
    Installation { driver, compiler, tracer, driver_version, major, stack }: Installation,
    ordinal: c_int,
) -> Result<(DeviceInfo, DeviceHandle), WorkerError> {
    let mut device = 0;
    let mut memory_bytes = 0;
    let mut name = [0u8; 256];
    let mut pci = [0u8; 32];
    // SAFETY: each buffer is longer than the length that is passed.
    unsafe {
        call_driver!(driver, get_device(&mut device, ordinal))?;
        call_driver!(driver, get_total_memory(&mut memory_bytes, device))?;
        call_driver!(driver, get_device_name(name.as_mut_ptr().cast(), 255, device))?;
        call_driver!(driver, get_pci_bus_id(pci.as_mut_ptr().cast(), 31, device))?;
    }
    let DriverProperties { architecture, warp_size, compute_units, shared_memory, cache_bytes } = match driver.backend {
        Backend::Hip => query_hip_properties(driver, ordinal)?,
        _ => query_cuda_properties(driver, device)?,
    };
    let (arch, features) = architecture.split_once(':').unwrap_or((&architecture, ""));
    let toolchain = Toolchain {
        backend: driver.backend,
        architecture: architecture.clone(),
        major: Some(major),
        stack: stack.into(),
    };
    let pci = decode_c_string(&pci).to_lowercase();
    let timer = tracer.map_or("", |_| tracer::get_tracer_name(driver.backend));
    let device_info = DeviceInfo {
        model: Some(decode_c_string(&name)).filter(|name| !name.is_empty()).unwrap_or(arch.into()),
        cpu: false,
        memory_bytes: memory_bytes as u64,
        uuid: query_uuid(driver, device),
        package: Some(identify_package(&pci)),
        pci: Some(pci),
        ordinal: ordinal as usize,
        toolchain: Some(toolchain.clone()),
        target: DeviceTarget {
            stack: [stack, features, timer, TIMING_METHOD].iter().filter(|part| !part.is_empty()).join(", "),
            properties: DeviceProperties {
                backend: driver.backend,
                arch: arch.into(),
                warp_size,
                compute_units,
                shared_memory,
            },
        },
    };
    Ok((
        device_info,
        DeviceHandle { driver, compiler, device, toolchain, cache_bytes: cache_bytes.into(), driver_version, tracer },
    ))
}

/// Returns the device's UUID, in the format of the vendor's tools.
fn query_uuid(driver: &Driver, device: c_int) -> Option<String> {
    let function_name = if driver.backend == Backend::Hip { "hipDeviceGetUuid" } else { "cuDeviceGetUuid_v2" };
    let mut bytes = [0u8; 16];
    // SAFETY: both functions have this type, and write 16 bytes.
    let code = unsafe {
        driver.load_function::<unsafe extern "C" fn(*mut u8, c_int) -> c_int>(function_name).ok()?(
            bytes.as_mut_ptr(),
            device,
        )
    };
    driver.check_status(code).ok()?;
    if driver.backend == Backend::Cuda {
        return Some(format!("GPU-{}", Uuid::from_bytes(bytes)));
    }
    // AMD's UUID is 16 hexadecimal digits, or a placeholder on a GPU that has none.
    let digits = str::from_utf8(&bytes).ok()?;
    u64::from_str_radix(digits, 16).is_ok_and(|number| number != 0).then(|| format!("GPU-{digits}"))
}

/// Reads HIP's device properties struct, because the attribute IDs change between releases. The struct has two layouts,
/// and the name of the exported function determines which applies.
fn query_hip_properties(driver: &Driver, ordinal: c_int) -> Result<DriverProperties, WorkerError> {
    type Query = unsafe extern "C" fn(*mut u8, c_int) -> c_int;
    #[repr(align(8))]
    struct AlignedBuffer([u8; 4096]);
    let mut buffer = AlignedBuffer([0; 4096]);
    // SAFETY: both functions have this type, and write at most 1,472 bytes.
    let [shared_memory, warp_size, compute_units, cache_bytes, architecture] = unsafe {
        let (query, offsets) = match driver.load_function::<Query>("hipGetDevicePropertiesR0600") {
            Ok(query) => (query, [296, 308, 388, 616, 1160]),
            Err(_) => (driver.load_function::<Query>("hipGetDeviceProperties")?, [264, 276, 336, 340, 396]),
        };
        driver.check_status(query(buffer.0.as_mut_ptr(), ordinal))?;
        offsets
    };
    let read_u32 =
        |offset: usize| u32::from_le_bytes(*buffer.0[offset..].first_chunk().expect("`offset` is within the struct"));
    Ok(DriverProperties {
        architecture: decode_c_string(&buffer.0[architecture..]),
        warp_size: read_u32(warp_size),
        compute_units: read_u32(compute_units),
        shared_memory: read_u32(shared_memory),
        cache_bytes: read_u32(cache_bytes),
    })
}

fn query_cuda_properties(driver: &Driver, device: c_int) -> Result<DriverProperties, WorkerError> {
    const WARP_SIZE: c_int = 10;
    const MULTIPROCESSOR_COUNT: c_int = 16;
    const L2_CACHE_SIZE: c_int = 38;
    const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
    const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
    let get_attribute = |attribute_id: c_int| {
        let mut value = 0;
        // SAFETY: the function has this type, and the pointer refers to a local integer.
        let code = unsafe {
            driver.load_function::<unsafe extern "C" fn(*mut u32, c_int, c_int) -> c_int>("cuDeviceGetAttribute")?(
                &mut value,
                attribute_id,
                device,
            )
        };
        Ok::<_, WorkerError>(driver.check_status(code).map(|()| value)?)
    };
    Ok(DriverProperties {
        architecture: format!("sm_{}{}", get_attribute(COMPUTE_CAPABILITY[0])?, get_attribute(COMPUTE_CAPABILITY[1])?),
        warp_size: get_attribute(WARP_SIZE)?,
        compute_units: get_attribute(MULTIPROCESSOR_COUNT)?,
        shared_memory: get_attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        cache_bytes: get_attribute(L2_CACHE_SIZE)?,
    })
}
