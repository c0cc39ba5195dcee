//! The messages between the agent and a worker: JSON lines, on a socket that is the worker's standard input.
//! Each response is a `Result` with a `WorkerError`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use benchfleet_shared::{
    device::{Backend, DeviceProperties},
    job::VerificationOracle,
    measurement::{BenchTime, GpuConditions, Labels, Nanos, Sample},
    values::{Descriptor, Problem},
};
use benchfleet_tuning::trial::{Samples, StoppingRule};
use benchfleet_workload::{Bundle, Workload, plan::CompilationUnit, probe::ProbeCase};
use serde::{Deserialize, Serialize};

use crate::{
    CompilerTarget,
    device::{DeviceAddress, DeviceInfo},
    error::WorkerError,
};

/// The first request that a worker receives.
#[derive(Debug, Serialize, Deserialize)]
pub enum StartupRequest {
    /// Discovers the backend's devices. The response is a `BackendInventory`.
    Discover(Backend),
    /// Opens a device. `WorkerRequest`s follow.
    Open(DeviceAddress),
    /// Applies the size limit to the compiled code cache in this directory.
    TrimCache(PathBuf),
    /// Loads a compiler. `CompileRequest`s follow.
    ServeCompilations(CompilerTarget),
    /// Finds `program` as a command would. The response is the hash of its file, or `None` if it is not installed.
    HashProgram { program: String, search_path: Option<String> },
    /// Starts running commands. `Invocation`s follow, and the response to each is a `CommandResult`.
    RunCommands(CommandContext),
}

/// Compiles `unit` into the cache.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompileRequest {
    pub workload_directory: PathBuf,
    pub unit: CompilationUnit,
}

/// The files, devices and timeout of a command workload.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct CommandContext {
    pub bundle: Bundle,
    /// The node's copy of the bundle.
    pub bundle_directory: PathBuf,
    /// The parent of the scratch directories.
    pub scratch_root: PathBuf,
    pub devices: Vec<DeviceInfo>,
    pub timeout: Duration,
}

/// The result of one execution of a command.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommandResult {
    pub sample: Sample,
    /// Whether the command reported the verdict `pass`.
    pub verified: bool,
    /// The last bytes of the command's standard output and standard error.
    pub output_tail: String,
    /// The hash of the executable, and the description of the operating system.
    pub labels: Labels,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Selects the problem for the subsequent requests.
    LoadProblem(ProblemContext),
    /// Compiles a descriptor, runs it once and verifies its outputs. The response is a `VerificationResult`.
    Verify { params: Descriptor, oracle: VerificationOracle, input_set: InputSet },
    /// Compiles a descriptor and launches it once, only to populate the driver's JIT cache.
    WarmJitCache(Descriptor),
    /// Compares the descriptors' outputs. The response is the index of a descriptor that matches the majority, if any.
    FindConsensus(Vec<Descriptor>),
    /// Times descriptors that have been verified. The response has a `TimingResult` for each descriptor.
    Time {
        descriptors: Vec<Descriptor>,
        rule: StoppingRule,
        /// Whether a share of the timed executions is verified. One that is unexpectedly fast always is.
        verifies_samples: bool,
    },
    /// Runs a probe. The response is a `TimingResult`.
    Probe(ProbeCase),
    /// Launches a built-in kernel, if the backend has errors that require such a test.
    TestDevice,
    /// Times a kernel of known length. The response is a `TimerCalibration`.
    CalibrateTimer,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TimerCalibration {
    pub name: String,
    pub expected_ns: Nanos,
    pub measured_ns: Nanos,
}

/// Selects the seeds of the random fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum InputSet {
    /// The inputs of every timed execution.
    Primary,
    /// Other values, which expose a kernel that is correct only by coincidence or that caches its outputs.
    Secondary,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProblemContext {
    pub workload: Arc<Workload>,
    /// The directory in the node's copy of the bundle that corresponds to the workload file's directory.
    pub workload_directory: PathBuf,
    pub problem: Problem,
    pub device_properties: DeviceProperties,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TimingResult {
    pub samples: Vec<Sample>,
    pub conditions: Option<GpuConditions>,
}

/// The time and conditions of a verification run.
#[derive(Debug, Serialize, Deserialize)]
pub struct VerificationResult {
    pub time: BenchTime,
    pub conditions: Option<GpuConditions>,
    /// Whether the execution had no interference, ran on a warmed-up device, and finished within the timeout.
    pub is_valid_sample: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackendInventory {
    /// At least one device, or the error that explains why none was found.
    pub devices: Result<Vec<DeviceInfo>, WorkerError>,
    /// The paths of the backend's libraries that were loaded.
    pub libraries: Vec<String>,
}

impl Samples for TimingResult {
    fn compute_median_time(&self) -> Nanos {
        Nanos::compute_median(self.samples.iter().map(|sample| sample.total_ns))
    }
}
