//! The HIP and CUDA backends, which share one implementation of launching and timing.

mod compiler;
mod devices;
mod driver;
mod library;
mod probes;
mod resources;
mod timer;
mod tracer;
mod verification;

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    ffi::{CString, c_int, c_void},
    ptr,
    time::Instant,
};

use benchfleet_shared::{
    device::Backend,
    measurement::{Nanos, Status},
};
use benchfleet_worker_protocol::{DeviceInfo, Phase, WorkerError};
use benchfleet_workload::plan::CompilationUnit;
use itertools::Itertools;

pub use self::{compiler::Compiler, devices::discover_devices};
use self::{
    devices::DeviceHandle,
    driver::{DevicePointer, Driver, DriverError, Handle, call_driver},
    resources::OwnedResource,
    timer::EventTimer,
};
use crate::backend::{
    support::{compute_eviction_bytes, get_or_try_init},
    traits::{ArgumentValue, GUARD_BYTES, KernelLaunch, MemoryCapacity, Runtime},
};

pub struct NativeDevice {
    device_info: DeviceInfo,
    handle: DeviceHandle,
    driver: &'static Driver,
    // These fields are initialised lazily, because the stream creation probe requires a process without streams.
    event_timer: RefCell<Option<EventTimer>>,
    launch_events: OnceCell<[OwnedResource<Handle>; 2]>,
    eviction_buffer: OnceCell<OwnedResource<DevicePointer>>,
    stream: OnceCell<OwnedResource<Handle>>,
    /// The number of kernels that have been launched since the tracer's records were last taken.
    untraced_launch_count: Cell<usize>,
}

pub struct LoadedProgram {
    functions: HashMap<String, Handle>,
    module: OwnedResource<Handle>,
    /// HIP may read the image again after loading it.
    _image: Vec<u8>,
}

fn build_infrastructure_error(error: DriverError) -> WorkerError {
    WorkerError::from_infrastructure(format!("the driver failed with {error}"))
}

/// Classifies an error from a call that waits for kernels, or that fails after an earlier kernel fault.
fn classify_execution_error(error: DriverError) -> WorkerError {
    if error.is_ambiguous() {
        let message = format!(
            "the driver failed with {error}; the kernel may need too many registers or too much scratch memory"
        );
        WorkerError { requires_device_test: true, ..WorkerError::from_fatal_failure(Status::LaunchError, message) }
    } else if error.is_infrastructure_error() {
        build_infrastructure_error(error)
    } else {
        WorkerError::from_fatal_failure(Status::Crashed, format!("the kernel failed with {error}"))
    }
}

/// Classifies an error from a call that the driver may reject because of the descriptor, such as an oversized launch.
fn classify_request_error(error: DriverError, status: Status, context: String) -> WorkerError {
    if error.is_infrastructure_error() || error.is_kernel_fault() {
        classify_execution_error(error)
    } else {
        WorkerError::from_failure(status, format!("{context}: {error}"))
    }
}

impl NativeDevice {
    pub fn open((device_info, handle): (DeviceInfo, DeviceHandle)) -> Result<Self, WorkerError> {
        handle
            .driver
            .select_device(handle.device)
            .map_err(|error| WorkerError::from_infrastructure(format!("cannot open the device: {error}")))?;
        // Compile a built-in kernel now. Otherwise a compiler that is older than the GPU would be reported as a compile
        // error in every workload.
        handle.compiler.compile_cached(timer::GATE_SOURCE, &timer::build_gate_unit(), &handle.toolchain).map_err(
            |error| {
                WorkerError::from_infrastructure(format!(
                    "{} cannot compile for this device: {error}",
                    handle.compiler.get_version()
                ))
            },
        )?;
        Ok(Self {
            device_info,
            driver: handle.driver,
            handle,
            event_timer: RefCell::default(),
            launch_events: OnceCell::new(),
            eviction_buffer: OnceCell::new(),
            stream: OnceCell::new(),
            untraced_launch_count: Cell::new(0),
        })
    }

    fn get_stream(&self) -> Result<Handle, WorkerError> {
        get_or_try_init(&self.stream, || self.driver.create_stream(true, None).map_err(build_infrastructure_error))
            .map(|stream| stream.raw)
    }

    fn enqueue_launch(&self, KernelLaunch { program, call, args }: &KernelLaunch<Self>) -> Result<(), WorkerError> {
        let function = program.functions[&call.entry];
        let shared_memory = call.shared_memory.unwrap_or(0);
        let classify_error = |error: DriverError| {
            let context = format!("cannot launch `{}` with {}", call.entry, call.to_geometry());
            // HIP rejects a block above `__launch_bounds__` with the code of a fault, but the stream stays usable.
            if error.is_kernel_fault() && self.synchronize_stream().is_ok() {
                return WorkerError::from_failure(Status::LaunchError, format!("{context}: {error}"));
            }
            classify_request_error(error, Status::LaunchError, context)
        };
        if self.driver.backend == Backend::Cuda && shared_memory > 0 {
            // A kernel must opt in to use more than 48 KiB of shared memory in total.
            const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
            // SAFETY: the function has this type, and the kernel's module is loaded.
            let code = unsafe {
                let set_attribute = self
                    .driver
                    .load_function::<unsafe extern "C" fn(Handle, c_int, c_int) -> c_int>("cuFuncSetAttribute");
                set_attribute?(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_memory.try_into().unwrap_or(c_int::MAX))
            };
            self.driver.check_status(code).map_err(classify_error)?;
        }
        let to_word = |value: &ArgumentValue<Self>| match value {
            ArgumentValue::Buffer(memory) => memory.raw + GUARD_BYTES as u64,
            ArgumentValue::Scalar(bytes) => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        self.launch_kernel(function, call.grid, call.block, shared_memory, &args.iter().map(to_word).collect_vec())?
            .map_err(classify_error)
    }

    fn launch_kernel(
        &self,
        function: Handle,
        grid: [u32; 3],
        block: [u32; 3],
        shared_memory: u32,
        argument_words: &[u64],
    ) -> Result<Result<(), DriverError>, WorkerError> {
        // The driver reads as many arguments as the kernel declares, and that count cannot be queried. The padding
        // makes the arguments that the workload omits zero, and prevents reads beyond the array.
        static ZEROS: [u64; 512] = [0; 512];
        let arguments = argument_words.iter().map(ptr::from_ref).chain([ZEROS.as_ptr(); 64]);
        let mut pointers = arguments.map(|pointer| pointer.cast_mut().cast::<c_void>()).collect_vec();
        let [grid_x, grid_y, grid_z] = grid;
        let [block_x, block_y, block_z] = block;
        let stream = self.get_stream()?;
        // SAFETY: the driver only reads the arguments, and copies them before it returns. The kernel itself may run
        // arbitrary code, which is why the worker is a separate process.
        let result = unsafe {
            call_driver!(
                self.driver,
                launch_kernel(
                    function,
                    grid_x,
                    grid_y,
                    grid_z,
                    block_x,
                    block_y,
                    block_z,
                    shared_memory,
                    stream,
                    pointers.as_mut_ptr(),
                    ptr::null_mut()
                )
            )
        };
        self.untraced_launch_count.update(|count| count + usize::from(result.is_ok()));
        Ok(result)
    }

    fn copy_to_device(&self, address: DevicePointer, bytes: &[u8]) -> Result<(), WorkerError> {
        if !bytes.is_empty() {
            // SAFETY: the stream is synchronised while the slice is borrowed. The driver checks the device range.
            unsafe {
                call_driver!(self.driver, copy_to_device(address, bytes.as_ptr(), bytes.len(), self.get_stream()?))
            }
            .map_err(classify_execution_error)?;
        }
        self.synchronize_stream()
    }

    fn enqueue_fill(&self, address: DevicePointer, byte_count: usize, byte: u8) -> Result<(), WorkerError> {
        if byte_count > 0 {
            // SAFETY: the call writes only device memory, and the driver checks the range.
            unsafe { call_driver!(self.driver, fill_memory(address, byte, byte_count, self.get_stream()?)) }
                .map_err(classify_execution_error)?;
        }
        Ok(())
    }
}

impl Runtime for NativeDevice {
    type Program = LoadedProgram;
    type Memory = OwnedResource<DevicePointer>;
    fn device_info(&self) -> &DeviceInfo {
        &self.device_info
    }

    fn get_capacity(&self) -> MemoryCapacity {
        // Reserve memory for the driver's context and for the cache eviction buffer.
        let total_bytes = self.device_info.memory_bytes
            - self.device_info.memory_bytes / 50
            - compute_eviction_bytes(&self.device_info, self.handle.cache_bytes) as u64;
        MemoryCapacity { total_bytes, max_buffer_bytes: total_bytes }
    }

    fn compile_program(&self, source: &str, unit: &CompilationUnit) -> Result<LoadedProgram, WorkerError> {
        let code = self.handle.compiler.compile_cached(source, unit, &self.handle.toolchain)?;
        let module = self.driver.load_module(&code.image);
        let module = module.map_err(|error| {
            classify_request_error(error, Status::CompileError, "the driver rejected the compiled code".into())
        })?;
        let load_function = |(entry, symbol): (&String, &CString)| {
            let mut function = ptr::null_mut();
            // SAFETY: the module is loaded, and the name is NUL-terminated.
            let lookup_result =
                unsafe { call_driver!(self.driver, get_function(&mut function, module.raw, symbol.as_ptr())) };
            lookup_result.map(|()| (entry.clone(), function)).map_err(|error| {
                classify_request_error(error, Status::CompileError, format!("cannot load the kernel `{entry}`"))
            })
        };
        Ok(LoadedProgram {
            functions: unit.entries.iter().zip(&code.symbols).map(load_function).try_collect()?,
            module,
            _image: code.image,
        })
    }

    fn allocate_buffer(&self, byte_count: usize) -> Result<Self::Memory, WorkerError> {
        Ok(self.driver.allocate_memory(byte_count + 2 * GUARD_BYTES)?)
    }

    fn run_launch(&self, launch: &KernelLaunch<Self>, report_phase: &dyn Fn(Phase)) -> Result<Nanos, WorkerError> {
        report_phase(Phase::Execute);
        let create_event = || self.driver.create_event().map_err(build_infrastructure_error);
        let [start, end] = get_or_try_init(&self.launch_events, || Ok([create_event()?, create_event()?]))?;
        self.record_event(start)?;
        self.enqueue_launch(launch)?;
        let start_time = Instant::now();
        self.record_event(end)?;
        self.synchronize_stream()?;
        // The events include the launch call, in which the driver may still load the kernel. The host's clock excludes
        // that, but includes the wait for the stream.
        let host_time = Nanos(start_time.elapsed().as_nanos() as i64);
        Ok(self.get_elapsed_time(start, end)?.min(host_time).max(Nanos(1)))
    }

    fn synchronize_stream(&self) -> Result<(), WorkerError> {
        // SAFETY: `self` owns the stream.
        unsafe { call_driver!(self.driver, synchronize_stream(self.get_stream()?)) }.map_err(classify_execution_error)
    }
}
