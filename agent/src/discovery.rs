//! Discovers the node's devices. Each backend is queried in a separate worker, because any of them may crash or hang.

use std::collections::BTreeMap;

use benchfleet_shared::device::{Backend, Device, DeviceName, DeviceProperties, DeviceTarget};
use benchfleet_worker_protocol::{BackendInventory, DeviceInfo, StartupRequest};

use crate::supervisor::{Launcher, WorkerProcess};

pub fn count_cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

pub type DiscoveryResult = BTreeMap<Backend, BackendInventory>;

pub async fn discover_backends(launcher: &Launcher) -> DiscoveryResult {
    let discover_backend = async |backend| {
        let inventory =
            async { WorkerProcess::spawn(launcher)?.send_request(&StartupRequest::Discover(backend), None).await };
        (
            backend,
            inventory.await.unwrap_or_else(|error| BackendInventory { devices: Err(error), libraries: Vec::new() }),
        )
    };
    let (hip, cuda, opencl) = tokio::join!(
        discover_backend(Backend::Hip),
        discover_backend(Backend::Cuda),
        discover_backend(Backend::OpenCl)
    );
    [hip, cuda, opencl].into()
}

/// One device, with all the backends that expose it.
#[derive(Debug, Clone)]
pub struct PhysicalDevice {
    /// The device as each backend reports it. The preferred backend is first, and determines the device's name.
    pub views: Vec<DeviceInfo>,
}

impl PhysicalDevice {
    /// Returns a pseudo-device that represents the node, for commands that need no device.
    pub fn new_host() -> Self {
        let cpu_info = <procfs::CpuInfo as procfs::Current>::current().ok();
        let model = cpu_info.and_then(|info| info.model_name(0).map(String::from));
        let release = nix::sys::utsname::uname().map_or_default(|system| system.release().display().to_string());
        let traits =
            DeviceProperties { compute_units: count_cores() as u32, ..DeviceProperties::get_defaults(Backend::Host) };
        let model = model.unwrap_or(traits.arch.clone());
        let target = DeviceTarget { stack: format!("Linux {release}"), properties: traits };
        let uuid = Some("host".into());
        Self {
            views: vec![DeviceInfo {
                model,
                cpu: true,
                memory_bytes: 0,
                uuid,
                pci: None,
                ordinal: 0,
                package: None,
                target,
                toolchain: None,
            }],
        }
    }

    pub fn is_cpu(&self) -> bool {
        self.views[0].cpu
    }

    pub fn to_device(&self, node: &str) -> Device {
        Device {
            name: DeviceName { node: node.into(), id: self.views[0].get_id(), class: self.views[0].get_class() },
            backends: self.views.iter().map(|view| (view.target.properties.backend, view.target.clone())).collect(),
        }
    }

    pub fn find_view(&self, backend: Backend) -> Option<&DeviceInfo> {
        self.views.iter().find(|view| view.target.properties.backend == backend)
    }

    /// Scores how well `device_info` matches this device, from 0 to 3. Partitions of one GPU share a PCI address, so a
    /// UUID match takes precedence.
    fn compute_match_score(&self, device_info: &DeviceInfo) -> u8 {
        let primary_view = &self.views[0];
        let is_same_id = |left: &Option<String>, right| left.is_some() && left == right;
        let lacks_backend = self.find_view(device_info.target.properties.backend).is_none();
        u8::from(lacks_backend)
            * (2 * u8::from(is_same_id(&primary_view.uuid, &device_info.uuid))
                + u8::from(is_same_id(&primary_view.pci, &device_info.pci)))
    }
}

/// Returns the devices to use: the GPUs, and the CPU if there is no GPU or `include_cpu` is set.
pub fn select_devices(discovery_result: &DiscoveryResult, include_cpu: bool) -> Vec<PhysicalDevice> {
    let mut devices: Vec<PhysicalDevice> = Vec::new();
    for device_info in discovery_result.values().flat_map(|inventory| &inventory.devices).flatten() {
        // Two OpenCL platforms can expose the same GPU.
        let is_duplicate =
            |view: &DeviceInfo| view.pci.is_some() && (&view.pci, &view.uuid) == (&device_info.pci, &device_info.uuid);
        let is_known = devices.iter().flat_map(|device| &device.views).any(is_duplicate);
        match devices
            .iter_mut()
            .filter(|device| device.compute_match_score(device_info) > 0)
            .min_by_key(|device| 3 - device.compute_match_score(device_info))
        {
            Some(device) => device.views.push(device_info.clone()),
            None if is_known && device_info.target.properties.backend == Backend::OpenCl => {}
            None => devices.push(PhysicalDevice { views: vec![device_info.clone()] }),
        }
    }
    let has_gpu = devices.iter().any(|device| !device.is_cpu());
    devices.retain(|device| include_cpu || !has_gpu || !device.is_cpu());
    devices
}

#[cfg(test)]
pub mod tests {
    use benchfleet_worker_protocol::WorkerError;

    use super::*;

    pub fn build_device_info(backend: Backend, uuid: Option<&str>, pci: Option<&str>) -> DeviceInfo {
        let target = DeviceTarget { stack: String::new(), properties: DeviceProperties::get_defaults(backend) };
        let cpu = pci.is_none();
        let uuid = uuid.map(Into::into);
        let pci = pci.map(Into::into);
        DeviceInfo {
            model: "Chip".into(),
            cpu,
            memory_bytes: 64 << 30,
            uuid,
            pci,
            ordinal: 0,
            package: None,
            target,
            toolchain: None,
        }
    }

    #[test]
    fn gpu_with_two_backends_is_one_device_and_excludes_the_cpu() {
        let hip = vec![
            build_device_info(Backend::Hip, Some("GPU-a"), Some("0000:01:00.0")),
            build_device_info(Backend::Hip, Some("GPU-b"), Some("0000:02:00.0")),
        ];
        let opencl = vec![
            build_device_info(Backend::OpenCl, None, None),
            build_device_info(Backend::OpenCl, None, Some("0000:02:00.0")),
        ];
        let inventories = [
            (Backend::Hip, Ok(hip)),
            (Backend::Cuda, Err(WorkerError::from_infrastructure("no driver"))),
            (Backend::OpenCl, Ok(opencl)),
        ];
        let discovery_result =
            inventories.map(|(backend, devices)| (backend, BackendInventory { devices, libraries: Vec::new() })).into();
        let list_ids_and_backend_counts = |include_cpu| {
            Vec::from_iter(
                select_devices(&discovery_result, include_cpu)
                    .iter()
                    .map(|device| device.to_device("n"))
                    .map(|device| (device.name.id, device.backends.len())),
            )
        };
        assert_eq!(list_ids_and_backend_counts(false), [("GPU-a".into(), 1), ("GPU-b".into(), 2)]);
        assert_eq!(list_ids_and_backend_counts(true)[2], ("Chip #0".into(), 1));
        assert_eq!(
            select_devices(&discovery_result, false)[1].to_device("n").name.class,
            "Chip (gfx90a, 110 CU, 64 GiB)"
        );
    }
}
