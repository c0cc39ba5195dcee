//! Validates users' input. Each error names the path of the invalid value.

mod error;
mod measurement;
mod names;

pub use self::{
    error::{ErrorPath, NestedPath, ValidationError, require},
    measurement::{MAX_KERNELS, check_device, check_measurement},
    names::{NameError, check_labels, check_name},
};
