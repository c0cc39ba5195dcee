//! A `TrialExecutor` for each kind of workload.

mod abort;
mod command;
mod kernel;
mod probe;

pub use self::{
    abort::{JobAbort, classify_error},
    command::{CommandExecutor, find_command_stack},
    kernel::KernelExecutor,
    probe::ProbeExecutor,
};
