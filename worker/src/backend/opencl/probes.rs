//! The OpenCL features that only the probes use: queues of each kind, and pinned memory.

use std::{
    ops::{Deref, DerefMut},
    ptr, slice,
};

use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::probe::{StreamKind, StreamPriority};
use opencl3::{
    command_queue::{CommandQueue, create_command_queue_with_properties, release_command_queue},
    error_codes::ClError,
    memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, ClMem},
    types::{CL_BLOCKING, cl_command_queue, cl_mem},
};

use super::{OpenClDevice, build_infrastructure_error, classify_execution_error};
use crate::{Probes, backend::traits::Factory};

pub struct OwnedQueue(cl_command_queue);

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        // SAFETY: `self` owns the queue, which is not used again.
        unsafe { release_command_queue(self.0) }.ok();
    }
}

pub struct MappedBuffer<'a> {
    queue: &'a CommandQueue,
    buffer: Buffer<u8>,
    host: cl_mem,
    byte_count: usize,
}

impl Deref for MappedBuffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `byte_count` bytes are mapped, and were zeroed at allocation.
        unsafe { slice::from_raw_parts(self.host.cast(), self.byte_count) }
    }
}

impl DerefMut for MappedBuffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.host.cast(), self.byte_count) }
    }
}

impl Drop for MappedBuffer<'_> {
    fn drop(&mut self) {
        // SAFETY: `host` is the pointer that `enqueue_map_buffer` returned, and it is not used again.
        unsafe { self.queue.enqueue_unmap_mem_object(self.buffer.get(), self.host, &[]) }
            .and_then(|event| event.wait())
            .ok();
    }
}

impl OpenClDevice {
    /// Returns a function that creates a queue, or `None` if `kind` is unsupported. OpenCL has no default stream, so it
    /// has no equivalent of the non-blocking flag.
    pub(super) fn create_queue_factory(
        &self,
        kind: StreamKind,
    ) -> Result<Option<impl Factory<OwnedQueue>>, WorkerError> {
        const QUEUE_PROPERTIES: u64 = 0x1093;
        const QUEUE_PRIORITY: u64 = 0x1096;
        let has_priorities =
            self.device.extensions().map_err(build_infrastructure_error)?.contains("cl_khr_priority_hints");
        let properties = match kind {
            StreamKind::Plain => [0; 3],
            StreamKind::Flagged { non_blocking: false, priority: None } => [QUEUE_PROPERTIES, 0, 0],
            StreamKind::Flagged { non_blocking: false, priority: Some(priority) } if has_priorities => {
                [QUEUE_PRIORITY, if priority == StreamPriority::Lowest { 1 << 2 } else { 1 << 0 }, 0]
            }
            StreamKind::Flagged { .. } => return Ok(None),
        };
        Ok(Some(move || {
            // SAFETY: `properties` is zero-terminated, and the device belongs to the context.
            let queue = unsafe {
                create_command_queue_with_properties(self.context.get(), self.device.id(), properties.as_ptr())
            };
            queue.map(OwnedQueue).map_err(|code| build_infrastructure_error(ClError(code)))
        }))
    }

    pub(super) fn create_mapped_buffer(&self, byte_count: usize) -> Result<MappedBuffer<'_>, WorkerError> {
        let queue = self.get_queue()?;
        let mut host = ptr::null_mut();
        // SAFETY: the call blocks until `byte_count` bytes are mapped, which are then zeroed.
        unsafe {
            let buffer = Buffer::create(&self.context, CL_MEM_ALLOC_HOST_PTR, byte_count, ptr::null_mut())
                .map_err(build_infrastructure_error)?;
            queue
                .enqueue_map_buffer(&buffer, CL_BLOCKING, CL_MAP_READ | CL_MAP_WRITE, 0, byte_count, &mut host, &[])
                .map_err(build_infrastructure_error)?;
            host.write_bytes(0, byte_count);
            Ok(MappedBuffer { queue, buffer, host, byte_count })
        }
    }
}

impl Probes for OpenClDevice {
    type Stream = OwnedQueue;

    fn create_launcher(
        &self,
        program: &Self::Program,
        entry: &str,
    ) -> Result<impl Fn() -> Result<(), WorkerError>, WorkerError> {
        let queue = self.get_queue()?;
        let kernel = &program[entry];
        // SAFETY: the kernel takes no arguments, and each size array has one element for the one dimension.
        let launch = move || unsafe { queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &1, &1, &[]) };
        Ok(move || launch().map(drop).map_err(classify_execution_error))
    }

    fn create_stream_factory(&self, kind: StreamKind) -> Result<Option<impl Factory<Self::Stream>>, WorkerError> {
        self.create_queue_factory(kind)
    }

    fn allocate_pinned(&self, byte_count: usize) -> Result<impl DerefMut<Target = [u8]>, WorkerError> {
        self.create_mapped_buffer(byte_count)
    }
}
