//! Everything that an agent and its workers share: their messages, environment variables and cache layout.
//!
//! The agent depends on this crate and not on the worker's, so its process cannot load a GPU driver.

pub mod cache;
mod device;
mod error;
mod messages;
mod step;

pub use self::{
    device::{CompilerTarget, DeviceAddress, DeviceInfo, Toolchain, Vendor},
    error::{ErrorKind, Subject, WorkerError},
    messages::{
        BackendInventory, CommandContext, CommandResult, CompileRequest, InputSet, ProblemContext, StartupRequest,
        TimerCalibration, TimingResult, VerificationResult, WorkerRequest,
    },
    step::{Phase, StepFile, WorkerStep},
};

/// The hidden subcommand of the binary that starts a worker.
pub const WORKER_COMMAND: &str = "worker";
/// The environment variable with the mount point of sysfs, if it is not `/sys`.
pub const SYSFS_VARIABLE: &str = "BENCHFLEET_SYSFS";
/// The environment variable with the IDs that a worker switches to: the user ID, followed by the group IDs.
pub const IDS_VARIABLE: &str = "BENCHFLEET_WORKER_IDS";
