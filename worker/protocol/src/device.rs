//! The description of a device that a worker discovers.

use benchfleet_shared::device::{Backend, CPU_CLASS_PREFIX, DeviceProperties, DeviceTarget};
use serde::{Deserialize, Serialize};

/// The settings for compiling HIP or CUDA code for a device.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Toolchain {
    pub backend: Backend,
    /// The architecture, including its target features: `gfx942:sramecc+:xnack-`.
    pub architecture: String,
    /// The driver's major version, if there is a driver.
    pub major: Option<i32>,
    /// Distinguishes code from different ROCm releases, across which hiprtc's version does not change.
    pub stack: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CompilerTarget {
    /// The compiler needs no device.
    Toolchain(Toolchain),
    /// Only the device's driver can compile.
    Device(DeviceAddress),
}

/// Identifies a discovered device, so that another worker can open it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceAddress {
    pub backend: Backend,
    pub id: String,
    pub stack: String,
}

/// The description of a device, as one backend reports it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub model: String,
    pub cpu: bool,
    pub memory_bytes: u64,
    pub uuid: Option<String>,
    pub pci: Option<String>,
    /// Identifies the GPU of which this device is a partition or a die. Those share power, and often bandwidth.
    pub package: Option<String>,
    /// The index among the backend's devices or, under OpenCL, among the devices of this model.
    pub ordinal: usize,
    pub target: DeviceTarget,
    /// The toolchain, or `None` if only the driver can compile.
    pub toolchain: Option<Toolchain>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    pub fn from_architecture(architecture: &str) -> Option<Self> {
        let prefixes = [("gfx", Self::Amd), ("sm_", Self::Nvidia)];
        prefixes.into_iter().find(|(prefix, _)| architecture.starts_with(prefix)).map(|(_, vendor)| vendor)
    }
}

impl DeviceInfo {
    pub fn get_vendor(&self) -> Option<Vendor> {
        Vendor::from_architecture(&self.target.properties.arch)
    }

    pub fn get_id(&self) -> String {
        self.uuid.clone().or(self.pci.clone()).unwrap_or_else(|| format!("{} #{}", self.model, self.ordinal))
    }

    pub fn get_address(&self) -> DeviceAddress {
        DeviceAddress { backend: self.target.properties.backend, id: self.get_id(), stack: self.target.stack.clone() }
    }

    pub fn get_compiler_target(&self) -> CompilerTarget {
        self.toolchain.clone().map_or_else(|| CompilerTarget::Device(self.get_address()), CompilerTarget::Toolchain)
    }

    /// Returns the device class. A CPU's class omits the memory size, which varies from one start to the next.
    pub fn get_class(&self) -> String {
        let DeviceProperties { arch, compute_units, .. } = &self.target.properties;
        if self.target.properties.backend == Backend::Host {
            format!("Host {} ({compute_units} cores)", self.model)
        } else if self.cpu {
            format!("{CPU_CLASS_PREFIX}{} ({compute_units} CU)", self.model)
        } else {
            format!(
                "{} ({arch}, {compute_units} CU, {:.0} GiB)",
                self.model,
                self.memory_bytes as f64 / f64::from(1 << 30)
            )
        }
    }
}
