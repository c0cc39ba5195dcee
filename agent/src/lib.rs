//! The agent leases jobs for a node's devices, runs them in worker processes, and spools their measurements.
//!
//! This process never loads a GPU library. It communicates with workers only through `benchfleet-worker-protocol`.

mod agent;
mod compiler_pool;
mod crash_marker;
mod device_lock;

mod discovery;
pub mod doctor;
mod dry_compile;
mod error;
mod executors;
mod file_cache;
mod jit_warmup;
mod kubelet;
mod node;
mod reporting;
mod runner;
mod settings;
mod spool;
mod supervisor;

pub use self::{
    agent::Agent,
    dry_compile::{CompileCheckError, compile_for_architecture},
    error::Error,
    settings::AgentSettings,
    supervisor::WorkerIsolation,
};
