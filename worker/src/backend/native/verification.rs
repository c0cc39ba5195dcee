//! Writes and reads buffers, for verification.

use std::ffi::CString;

use benchfleet_shared::measurement::Status;
use benchfleet_worker_protocol::WorkerError;
use itertools::Itertools;

use super::{
    LoadedProgram, NativeDevice, classify_execution_error,
    driver::{DriverError, call_driver},
};
use crate::backend::{
    GUARD_BYTES,
    native::{DevicePointer, OwnedResource},
    traits::{Runtime, Verification},
};

impl Verification for NativeDevice {
    fn write_buffer(&self, memory: &mut Self::Memory, offset: usize, bytes: &[u8]) -> Result<(), WorkerError> {
        self.copy_to_device(memory.raw + offset as u64, bytes)
    }

    fn fill_buffer(
        &self,
        memory: &mut Self::Memory,
        offset: usize,
        byte_count: usize,
        byte: u8,
    ) -> Result<(), WorkerError> {
        self.enqueue_fill(memory.raw + offset as u64, byte_count, byte).and_then(|()| self.synchronize_stream())
    }

    fn read_buffer(&self, memory: &Self::Memory, offset: usize, bytes: &mut [u8]) -> Result<(), WorkerError> {
        if !bytes.is_empty() {
            let address = memory.raw + offset as u64;
            let stream = self.get_stream()?;
            // SAFETY: the stream is synchronised while the slice is borrowed. The driver checks the device range.
            unsafe { call_driver!(self.driver, copy_to_host(bytes.as_mut_ptr(), address, bytes.len(), stream)) }
                .map_err(classify_execution_error)?;
        }
        self.synchronize_stream()
    }

    fn copy_buffer(
        &self,
        source: &Self::Memory,
        target: &mut Self::Memory,
        byte_count: usize,
    ) -> Result<(), WorkerError> {
        self.copy_on_device(source, target.raw + GUARD_BYTES as u64, byte_count)
    }

    fn write_symbol(
        &self,
        programs: &[&LoadedProgram],
        symbol: &str,
        source: &Self::Memory,
        byte_count: usize,
    ) -> Result<bool, WorkerError> {
        let build_error = |cause: String| {
            WorkerError::from_failure(Status::LaunchError, format!("cannot write the symbol `{symbol}`: {cause}"))
        };
        let name = CString::new(mangle_symbol(symbol)).map_err(|error| build_error(error.to_string()))?;
        let mut is_found = false;
        for program in programs {
            let mut address = 0;
            let mut symbol_bytes = 0;
            // SAFETY: the module is loaded, and the name is NUL-terminated.
            match unsafe {
                call_driver!(
                    self.driver,
                    get_global(&mut address, &mut symbol_bytes, program.module.raw, name.as_ptr())
                )
            } {
                Err(error) if error.code == DriverError::NOT_FOUND => continue,
                lookup_result => lookup_result.map_err(classify_execution_error)?,
            }
            if byte_count > symbol_bytes {
                return Err(build_error(format!("the buffer has {byte_count} bytes; the symbol has {symbol_bytes}")));
            }
            self.copy_on_device(source, address, byte_count)?;
            is_found = true;
        }
        Ok(is_found)
    }
}

impl NativeDevice {
    fn copy_on_device(
        &self,
        source: &OwnedResource<DevicePointer>,
        target: DevicePointer,
        byte_count: usize,
    ) -> Result<(), WorkerError> {
        if byte_count > 0 {
            let source = source.raw + GUARD_BYTES as u64;
            // SAFETY: the call accesses only device memory, and the driver checks the ranges.
            unsafe { call_driver!(self.driver, copy_on_device(target, source, byte_count, self.get_stream()?)) }
                .map_err(classify_execution_error)?;
        }
        self.synchronize_stream()
    }
}

/// Returns the linker name of `symbol`. Only a variable in a namespace has a mangled name.
fn mangle_symbol(symbol: &str) -> String {
    let parts = symbol.split("::").filter(|part| !part.is_empty()).collect_vec();
    if let [name] = parts[..] {
        name.into()
    } else {
        format!("_ZN{}E", parts.iter().map(|part| format!("{}{part}", part.len())).join(""))
    }
}
