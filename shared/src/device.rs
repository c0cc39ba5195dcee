//! Devices, and the backends through which they are used.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::DeviceId,
    values::{Scalar, Values},
};

/// The backends in order of preference: a GPU's native backend comes before OpenCL.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Hip,
    Cuda,
    OpenCl,
    /// The node itself, for commands that need no device.
    Host,
}

impl Backend {
    /// The backends that run kernels.
    pub const KERNEL_BACKENDS: [Self; 3] = [Self::Hip, Self::Cuda, Self::OpenCl];
}

/// The start of the class of a CPU that runs kernels.
pub const CPU_CLASS_PREFIX: &str = "CPU ";

/// The name of a device. `node` and `id` together identify the device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceName {
    pub node: String,
    pub id: String,
    pub class: String,
}

impl DeviceName {
    pub fn to_id(&self) -> DeviceId {
        DeviceId::new(&self.node, &self.id)
    }
}

/// A device as its agent discovered it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    pub name: DeviceName,
    pub backends: BTreeMap<Backend, DeviceTarget>,
}

/// The stack and properties of a device under one backend.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Target")]
pub struct DeviceTarget {
    pub stack: String,
    #[serde(rename = "traits")]
    pub properties: DeviceProperties,
}

const EXECUTABLE_SEPARATOR: &str = ", executable ";

/// Returns the stack of a command whose program has `executable_hash`, on the devices with `stack`.
pub fn build_command_stack(stack: &str, executable_hash: &str) -> String {
    format!("{}{EXECUTABLE_SEPARATOR}{executable_hash}", get_device_stack(stack))
}

/// Returns the part of `stack` that a device registers, without a command's executable.
pub fn get_device_stack(stack: &str) -> &str {
    stack.split_once(EXECUTABLE_SEPARATOR).map_or(stack, |(device_stack, _)| device_stack)
}

impl DeviceTarget {
    /// Returns the target as a device registers it.
    pub fn without_executable(&self) -> Self {
        Self { stack: get_device_stack(&self.stack).into(), properties: self.properties.clone() }
    }
}

/// The device properties that expressions can read as `device.*`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Traits")]
pub struct DeviceProperties {
    pub backend: Backend,
    pub arch: String,
    pub warp_size: u32,
    pub compute_units: u32,
    /// The shared memory that one block can use, in bytes.
    pub shared_memory: u32,
}

impl DeviceProperties {
    /// Returns the properties that the `check` command assumes, because it opens no device: those of an MI250X for HIP
    /// and OpenCL, and of an A100 for CUDA.
    pub fn get_defaults(backend: Backend) -> Self {
        let (arch, warp_size, compute_units, shared_memory) = match backend {
            Backend::Hip | Backend::OpenCl => ("gfx90a", 64, 110, 65_536),
            Backend::Cuda => ("sm_80", 32, 108, 166_912),
            Backend::Host => (std::env::consts::ARCH, 1, 1, 0),
        };
        Self { backend, arch: arch.into(), warp_size, compute_units, shared_memory }
    }

    pub fn to_values(&self) -> Values {
        Values::from_iter([
            ("device.backend", Scalar::Text(self.backend.to_string())),
            ("device.arch", Scalar::Text(self.arch.clone())),
            ("device.warp_size", Scalar::Int(self.warp_size.into())),
            ("device.compute_units", Scalar::Int(self.compute_units.into())),
            ("device.shared_memory", Scalar::Int(self.shared_memory.into())),
        ])
    }
}
