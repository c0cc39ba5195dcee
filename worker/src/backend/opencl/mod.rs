//! The OpenCL backend. Times come from the profiling events of the kernels themselves.

mod compiler;
mod devices;
mod probes;
mod timer;
mod verification;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    ptr, thread,
    time::Duration,
};

use benchfleet_shared::measurement::{Nanos, Status};
use benchfleet_worker_protocol::{DeviceInfo, Phase, WorkerError};
use benchfleet_workload::{ElementType, plan::CompilationUnit};
use opencl3::{
    command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue},
    context::Context,
    device::Device,
    error_codes::{CL_DEVICE_NOT_AVAILABLE, CL_OUT_OF_HOST_MEMORY, ClError},
    event::{CL_RUNNING, Event},
    kernel::{Kernel, set_kernel_arg},
    memory::{Buffer, CL_MEM_READ_WRITE, ClMem},
    types::{CL_BLOCKING, cl_event},
};

pub use self::devices::discover_devices;
use crate::backend::{
    support::get_or_try_init,
    traits::{ArgumentValue, GUARD_BYTES, KernelLaunch, MemoryCapacity, Runtime},
};

pub struct OpenClDevice {
    device_info: DeviceInfo,
    device: Device,
    max_buffer_bytes: u64,
    /// The buffer that is written to clear the cache, and its size in bytes. It is allocated lazily.
    eviction_buffer: RefCell<Option<(GuardedBuffer, usize)>>,
    /// The queue is created lazily, because the stream creation probe requires a process without queues.
    queue: OnceCell<CommandQueue>,
    context: Context,
}

pub struct GuardedBuffer {
    /// The region that is passed to kernels. It is declared first, so that it is released before `parent_buffer`.
    sub_buffer: Buffer<u8>,
    parent_buffer: Buffer<u8>,
}

fn build_infrastructure_error(error: ClError) -> WorkerError {
    WorkerError::from_infrastructure(format!("OpenCL failed with {error}"))
}

/// Returns an infrastructure error if `error` indicates a device or host failure, and `kernel_error` otherwise.
fn classify_error(error: &ClError, kernel_error: WorkerError) -> WorkerError {
    if [CL_DEVICE_NOT_AVAILABLE, CL_OUT_OF_HOST_MEMORY].contains(&error.0) {
        build_infrastructure_error(ClError(error.0))
    } else {
        kernel_error
    }
}

fn classify_execution_error(error: ClError) -> WorkerError {
    classify_error(&error, WorkerError::from_fatal_failure(Status::Crashed, format!("the kernel failed with {error}")))
}

fn get_event_interval(event: &Event) -> Result<(u64, u64), ClError> {
    Ok((event.profiling_command_start()?, event.profiling_command_end()?))
}

fn compute_duration((start, end): (u64, u64)) -> Nanos {
    Nanos(end.saturating_sub(start).cast_signed())
}

impl OpenClDevice {
    pub fn open((device_info, device): (DeviceInfo, Device)) -> Result<Self, WorkerError> {
        let create_device = || {
            let context = Context::from_device(&device)?;
            let max_buffer_bytes = device.max_mem_alloc_size()?.saturating_sub(2 * GUARD_BYTES as u64);
            Ok(Self {
                device_info,
                device,
                max_buffer_bytes,
                eviction_buffer: RefCell::default(),
                queue: OnceCell::new(),
                context,
            })
        };
        create_device()
            .map_err(|error: ClError| WorkerError::from_infrastructure(format!("cannot open the device: {error}")))
    }

    fn get_queue(&self) -> Result<&CommandQueue, WorkerError> {
        get_or_try_init(&self.queue, || {
            CommandQueue::create_default(&self.context, CL_QUEUE_PROFILING_ENABLE).map_err(build_infrastructure_error)
        })
    }

    fn enqueue_launch(
        &self,
        KernelLaunch { program, call, args }: &KernelLaunch<Self>,
        wait_list: &[cl_event],
    ) -> Result<Event, WorkerError> {
        let kernel = &program[&call.entry];
        let entry = &call.entry;
        let build_launch_error = |message: String| {
            WorkerError::from_failure(Status::LaunchError, format!("cannot launch `{entry}`: {message}"))
        };
        let parameter_count = kernel.num_args().map_err(build_infrastructure_error)? as usize;
        let argument_count = args.len() + call.shared_memory.iter().len();
        if parameter_count != argument_count {
            return Err(build_launch_error(format!(
                "the kernel has {parameter_count} parameters; the launch passes {argument_count}"
            )));
        }
        for (index, arg) in (0..).zip(args) {
            let bytes = match arg {
                ArgumentValue::Buffer(memory) => &(memory.sub_buffer.get() as usize).to_ne_bytes()[..],
                ArgumentValue::Scalar(bytes) => bytes,
            };
            // SAFETY: the pointer is valid for the size given, and OpenCL copies the value.
            let set_result = unsafe { set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast()) };
            set_result.map_err(|code| {
                let type_name = kernel.get_arg_type_name(index).unwrap_or_default();
                let size = bytes.len();
                let position = index + 1;
                let error = ClError(code);
                build_launch_error(format!(
                    "parameter {position} is `{type_name}`; the argument has {size} bytes: {error}"
                ))
            })?;
        }
        if let Some(bytes) = call.shared_memory {
            // SAFETY: only a size is passed. OpenCL rejects a size of zero.
            let set_result = unsafe { kernel.set_arg_local_buffer(args.len() as u32, bytes.max(1) as usize) };
            set_result.map_err(|error| {
                build_launch_error(format!("the last parameter must be a `__local` pointer: {error}"))
            })?;
        }
        // PoCL aborts if local memory exceeds the limit, and its reported size excludes `__local` arguments.
        let required_bytes = kernel
            .get_local_mem_size(self.device.id())
            .map_err(build_infrastructure_error)?
            .max(call.shared_memory.unwrap_or(0).into());
        let available_bytes = self.device_info.target.properties.shared_memory;
        if required_bytes > available_bytes.into() {
            return Err(build_launch_error(format!(
                "the kernel needs {required_bytes} bytes of shared memory; the device has {available_bytes}"
            )));
        }
        let local_size = call.block.map(|size| size as usize);
        let global_size: [usize; 3] = std::array::from_fn(|axis| local_size[axis] * call.grid[axis] as usize);
        let kernel = kernel.get();
        let dimensions = call.dimension_count as u32;
        // SAFETY: both arrays have three elements, and every argument is set. The kernel itself may run arbitrary code,
        // which is why the worker is a separate process.
        let event = unsafe {
            self.get_queue()?.enqueue_nd_range_kernel(
                kernel,
                dimensions,
                ptr::null(),
                global_size.as_ptr(),
                local_size.as_ptr(),
                wait_list,
            )
        };
        event.map_err(|error| {
            classify_error(&error, build_launch_error(format!("{error}, with {}", call.to_geometry())))
        })
    }
}

impl Runtime for OpenClDevice {
    type Program = HashMap<String, Kernel>;
    type Memory = GuardedBuffer;
    fn device_info(&self) -> &DeviceInfo {
        &self.device_info
    }

    fn get_capacity(&self) -> MemoryCapacity {
        MemoryCapacity { total_bytes: self.device_info.memory_bytes, max_buffer_bytes: self.max_buffer_bytes }
    }

    fn supports_element(&self, element: ElementType) -> bool {
        element != ElementType::F64
            || self.device.extensions().is_ok_and(|extensions| extensions.contains("cl_khr_fp64"))
    }

    fn compile_program(&self, source: &str, unit: &CompilationUnit) -> Result<Self::Program, WorkerError> {
        self.compile_kernels(source, unit)
    }

    fn allocate_buffer(&self, byte_count: usize) -> Result<GuardedBuffer, WorkerError> {
        if byte_count as u64 > self.max_buffer_bytes {
            return Err(WorkerError::from_infrastructure(format!(
                "the device's buffer size limit is {} bytes",
                self.max_buffer_bytes
            )));
        }
        let queue = self.get_queue()?;
        // SAFETY: no host pointer is passed, and the sub-buffer is within the parent buffer.
        let allocation = unsafe {
            Buffer::create(&self.context, CL_MEM_READ_WRITE, byte_count + 2 * GUARD_BYTES, ptr::null_mut()).and_then(
                |mut parent_buffer| {
                    // Drivers allocate lazily, so write one byte to force the allocation.
                    queue.enqueue_write_buffer(&mut parent_buffer, CL_BLOCKING, 0, &[0], &[])?;
                    Ok(GuardedBuffer {
                        sub_buffer: parent_buffer.create_sub_buffer(
                            CL_MEM_READ_WRITE,
                            GUARD_BYTES,
                            byte_count.max(1),
                        )?,
                        parent_buffer,
                    })
                },
            )
        };
        allocation.map_err(WorkerError::from_infrastructure)
    }

    fn run_launch(&self, launch: &KernelLaunch<Self>, report_phase: &dyn Fn(Phase)) -> Result<Nanos, WorkerError> {
        // PoCL compiles a kernel for its block size at the first launch, before the event's status is `CL_RUNNING`.
        report_phase(if self.device_info.cpu { Phase::FirstLaunch } else { Phase::Execute });
        let event = self.enqueue_launch(launch, &[])?;
        self.get_queue()?.flush().map_err(classify_execution_error)?;
        if self.device_info.cpu {
            while event.command_execution_status().map_err(classify_execution_error)?.0 > CL_RUNNING {
                thread::sleep(Duration::from_micros(200));
            }
            report_phase(Phase::Execute);
        }
        event.wait().and_then(|()| get_event_interval(&event)).map(compute_duration).map_err(classify_execution_error)
    }

    fn synchronize_stream(&self) -> Result<(), WorkerError> {
        self.get_queue()?.finish().map_err(classify_execution_error)
    }
}
