//! The traits that a backend implements. Every method is synchronous with the device, unless documented otherwise.

use std::ops::DerefMut;

use benchfleet_shared::measurement::{BenchTime, Nanos};
use benchfleet_worker_protocol::{DeviceInfo, Phase, WorkerError};
use benchfleet_workload::{
    ElementType,
    plan::{CompilationUnit, KernelCall},
    probe::StreamKind,
};

/// The size of the guard zone on each side of every buffer. It is a multiple of every device's alignment.
pub const GUARD_BYTES: usize = 64 << 10;

pub struct MemoryCapacity {
    pub total_bytes: u64,
    pub max_buffer_bytes: u64,
}

pub enum ArgumentValue<'a, D: Runtime> {
    Buffer(&'a D::Memory),
    Scalar(Vec<u8>),
}

pub struct KernelLaunch<'a, D: Runtime> {
    pub program: &'a D::Program,
    pub call: &'a KernelCall,
    pub args: Vec<ArgumentValue<'a, D>>,
}

pub trait Factory<T>: Fn() -> Result<T, WorkerError> {}

impl<T, F: Fn() -> Result<T, WorkerError>> Factory<T> for F {}

/// Compiles, allocates and launches on an open device.
pub trait Runtime: Sized {
    type Program;
    /// A buffer with its guard zones. Offsets are relative to the start of the first guard zone; kernels receive the
    /// region between the two zones.
    type Memory;

    fn device_info(&self) -> &DeviceInfo;

    fn get_capacity(&self) -> MemoryCapacity;

    /// Returns whether the built-in kernels can compute values of `element`.
    fn supports_element(&self, _element: ElementType) -> bool {
        true
    }

    /// Compiles `source`, the complete main source. The paths in `unit` are relative to the working directory.
    fn compile_program(&self, source: &str, unit: &CompilationUnit) -> Result<Self::Program, WorkerError>;

    fn allocate_buffer(&self, byte_count: usize) -> Result<Self::Memory, WorkerError>;

    /// Runs one launch, possibly for the first time, and calls `report_phase` at the start of each phase. Returns the
    /// launch's time, which may be inaccurate by a few microseconds.
    fn run_launch(&self, launch: &KernelLaunch<Self>, report_phase: &dyn Fn(Phase)) -> Result<Nanos, WorkerError>;

    /// Waits until all enqueued work has completed.
    fn synchronize_stream(&self) -> Result<(), WorkerError>;
}

/// Measures launches on the device's clock.
pub trait Timer: Runtime {
    /// Initialises the timer. Call it before the first `time_launches`, outside any execution timeout.
    fn prepare_timing(&self) -> Result<(), WorkerError>;

    /// Returns the source of the last time from `time_launches`.
    fn get_timer_name(&self) -> &'static str;

    /// Evicts all data from the device's cache. It may be asynchronous, but completes before the next launch starts.
    fn clear_cache(&self) -> Result<(), WorkerError>;

    /// Times `launches` back to back. Each must have run before. Unless `per_kernel` is set, `kernel_ns` may be empty.
    fn time_launches(&self, launches: &[KernelLaunch<Self>], per_kernel: bool) -> Result<BenchTime, WorkerError>;
}

/// Sets up the inputs of an execution, and reads its outputs back for comparison.
pub trait Verification: Runtime {
    fn write_buffer(&self, memory: &mut Self::Memory, offset: usize, bytes: &[u8]) -> Result<(), WorkerError>;

    fn fill_buffer(
        &self,
        memory: &mut Self::Memory,
        offset: usize,
        byte_count: usize,
        byte: u8,
    ) -> Result<(), WorkerError>;

    fn read_buffer(&self, memory: &Self::Memory, offset: usize, bytes: &mut [u8]) -> Result<(), WorkerError>;

    /// Copies the first `byte_count` bytes between the guard zones.
    fn copy_buffer(
        &self,
        source: &Self::Memory,
        target: &mut Self::Memory,
        byte_count: usize,
    ) -> Result<(), WorkerError>;

    /// Copies `byte_count` bytes of `source` to `symbol` in each program that defines it. Returns false if none does.
    fn write_symbol(
        &self,
        programs: &[&Self::Program],
        symbol: &str,
        source: &Self::Memory,
        byte_count: usize,
    ) -> Result<bool, WorkerError>;
}

/// The raw calls that only the probes measure.
pub trait Probes: Runtime {
    type Stream;

    /// Returns a function that only enqueues the kernel `entry`, with one thread and no arguments.
    fn create_launcher(
        &self,
        program: &Self::Program,
        entry: &str,
    ) -> Result<impl Fn() -> Result<(), WorkerError>, WorkerError>;

    /// Returns a function that only creates a stream, or `None` if the backend does not support `kind`.
    fn create_stream_factory(&self, kind: StreamKind) -> Result<Option<impl Factory<Self::Stream>>, WorkerError>;

    /// Returns whether the runtime accepts stream priorities, but ignores them by default.
    fn ignores_priorities(&self) -> bool {
        false
    }

    /// Allocates zeroed, page-locked host memory, which the device can copy at full bandwidth.
    fn allocate_pinned(&self, byte_count: usize) -> Result<impl DerefMut<Target = [u8]>, WorkerError>;
}
