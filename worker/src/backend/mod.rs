//! The backends, behind one interface. Their libraries are loaded at run time, and only in a worker.
#![allow(unsafe_code)]

mod binary_cache;
mod native;
mod opencl;
mod support;
mod traits;

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::{BackendInventory, DeviceAddress, DeviceInfo, WorkerError};
use itertools::Itertools;
use procfs::process::{MMapPath, Process};

pub use self::{
    native::Compiler,
    support::{build_main_source, get_or_try_init},
    traits::{ArgumentValue, GUARD_BYTES, KernelLaunch, Probes, Runtime, Timer, Verification},
};

/// A callback that is generic over the backend's device type.
pub trait DeviceVisitor {
    type Output;
    fn visit_device<D: Timer + Verification + Probes>(self, device: D) -> Self::Output;
}

/// `known_stack` is the result of an earlier discovery, if this process is going to open a device.
pub fn discover_inventory(backend: Backend, known_stack: Option<&str>) -> BackendInventory {
    fn drop_handles<H>(devices: Vec<(DeviceInfo, H)>) -> Vec<DeviceInfo> {
        devices.into_iter().map(|(device_info, _)| device_info).collect()
    }
    let devices = match backend {
        Backend::OpenCl => opencl::discover_devices().map(drop_handles),
        Backend::Host => Ok(Vec::new()),
        Backend::Hip | Backend::Cuda => native::discover_devices(backend, known_stack).map(drop_handles),
    };
    let mappings = Process::myself().and_then(|process| process.maps()).into_iter().flatten();
    let paths = mappings.filter_map(|mapping| match mapping.pathname {
        MMapPath::Path(path) => Some(path.display().to_string()),
        _ => None,
    });
    let library_names = [
        "libamdhip64",
        "libhiprtc.",
        "libcuda.",
        "libnvrtc.",
        "libcupti.",
        "libOpenCL",
        "libpocl.",
        "libamdocl",
        "-opencl.",
    ];
    let libraries = paths.filter(|path| library_names.iter().any(|name| path.contains(name))).unique().collect();
    BackendInventory { devices, libraries }
}

pub fn open_device<W: DeviceVisitor>(address: &DeviceAddress, visitor: W) -> Result<W::Output, WorkerError> {
    match address.backend {
        Backend::OpenCl => opencl::OpenClDevice::open(select_device(opencl::discover_devices()?, address)?)
            .map(|device| visitor.visit_device(device)),
        backend => native::NativeDevice::open(select_device(
            native::discover_devices(backend, Some(&address.stack))?,
            address,
        )?)
        .map(|device| visitor.visit_device(device)),
    }
}

fn select_device<H>(devices: Vec<(DeviceInfo, H)>, address: &DeviceAddress) -> Result<(DeviceInfo, H), WorkerError> {
    devices
        .into_iter()
        .find(|(device_info, _)| device_info.get_id() == address.id)
        .ok_or_else(|| WorkerError::from_infrastructure(format!("the device `{}` is no longer present", address.id)))
}
