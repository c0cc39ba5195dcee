//! Writes and reads buffers, for verification.

use benchfleet_worker_protocol::WorkerError;
use opencl3::types::CL_BLOCKING;

use super::{GuardedBuffer, OpenClDevice, build_infrastructure_error, classify_execution_error};
use crate::backend::{GUARD_BYTES, traits::Verification};

impl Verification for OpenClDevice {
    fn write_buffer(&self, memory: &mut GuardedBuffer, offset: usize, bytes: &[u8]) -> Result<(), WorkerError> {
        if !bytes.is_empty() {
            // SAFETY: the call blocks, so the slice outlives it, and OpenCL checks the range.
            unsafe {
                self.get_queue()?.enqueue_write_buffer(&mut memory.parent_buffer, CL_BLOCKING, offset, bytes, &[])
            }
            .map_err(build_infrastructure_error)?;
        }
        Ok(())
    }

    fn fill_buffer(
        &self,
        memory: &mut GuardedBuffer,
        offset: usize,
        byte_count: usize,
        byte: u8,
    ) -> Result<(), WorkerError> {
        // PoCL copies the pattern once per repetition, so a long pattern is many times faster.
        let tail_bytes = byte_count % 128;
        if tail_bytes > 0 && byte_count > tail_bytes {
            self.fill_buffer(memory, offset + byte_count - tail_bytes, tail_bytes, byte)?;
            return self.fill_buffer(memory, offset, byte_count - tail_bytes, byte);
        }
        let pattern_bytes = if (offset | byte_count).is_multiple_of(128) { 128 } else { 1 };
        if byte_count > 0 {
            // SAFETY: OpenCL copies the pattern and checks the range.
            let event = unsafe {
                self.get_queue()?.enqueue_fill_buffer(
                    &mut memory.parent_buffer,
                    &[byte; 128][..pattern_bytes],
                    offset,
                    byte_count,
                    &[],
                )
            };
            event.and_then(|event| event.wait()).map_err(build_infrastructure_error)?;
        }
        Ok(())
    }

    fn read_buffer(&self, memory: &GuardedBuffer, offset: usize, bytes: &mut [u8]) -> Result<(), WorkerError> {
        if !bytes.is_empty() {
            // SAFETY: the call blocks, so the slice outlives it, and OpenCL checks the range.
            unsafe { self.get_queue()?.enqueue_read_buffer(&memory.parent_buffer, CL_BLOCKING, offset, bytes, &[]) }
                .map_err(classify_execution_error)?;
        }
        Ok(())
    }

    fn copy_buffer(
        &self,
        source: &GuardedBuffer,
        target: &mut GuardedBuffer,
        byte_count: usize,
    ) -> Result<(), WorkerError> {
        // SAFETY: OpenCL checks both ranges.
        let event = unsafe {
            self.get_queue()?.enqueue_copy_buffer(
                &source.parent_buffer,
                &mut target.parent_buffer,
                GUARD_BYTES,
                GUARD_BYTES,
                byte_count,
                &[],
            )
        };
        event.and_then(|event| event.wait()).map_err(build_infrastructure_error)
    }

    fn write_symbol(&self, _: &[&Self::Program], _: &str, _: &GuardedBuffer, _: usize) -> Result<bool, WorkerError> {
        Ok(false)
    }
}
