//! RAII wrappers for the driver's resources.

use std::{
    ffi::{c_int, c_uint, c_void},
    ops::{Deref, DerefMut},
    ptr, slice,
    sync::atomic::{AtomicU32, Ordering},
};

use benchfleet_shared::device::Backend;

use super::driver::{DevicePointer, Driver, DriverError, Handle, call_driver};

pub struct OwnedResource<T: Copy> {
    pub raw: T,
    release: unsafe extern "C" fn(T) -> c_int,
}

impl<T: Copy> Drop for OwnedResource<T> {
    fn drop(&mut self) {
        // SAFETY: `release` is the destructor that matches `raw`, which is not used again.
        unsafe { (self.release)(self.raw) };
    }
}

/// Page-locked host memory. A running kernel observes the host's writes to it.
pub struct PinnedMemory {
    host: OwnedResource<*mut c_void>,
    byte_count: usize,
    pub address: DevicePointer,
}

impl PinnedMemory {
    /// Stores `value` in the first 32-bit word, which a running kernel polls.
    pub fn store_signal(&self, value: u32) {
        // SAFETY: the memory is page-aligned, and longer than a word.
        unsafe { AtomicU32::from_ptr(self.host.raw.cast()) }.store(value, Ordering::SeqCst);
    }
}

impl Deref for PinnedMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `self` owns `byte_count` bytes, which were zeroed at allocation.
        unsafe { slice::from_raw_parts(self.host.raw.cast(), self.byte_count) }
    }
}

impl DerefMut for PinnedMemory {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.host.raw.cast(), self.byte_count) }
    }
}

impl Driver {
    fn create_handle(
        &self,
        create: impl FnOnce(*mut Handle) -> c_int,
        release: unsafe extern "C" fn(Handle) -> c_int,
    ) -> Result<OwnedResource<Handle>, DriverError> {
        let mut raw = ptr::null_mut();
        self.check_status(create(&mut raw)).map(|()| OwnedResource { raw, release })
    }

    pub fn allocate_memory(&self, bytes: usize) -> Result<OwnedResource<DevicePointer>, DriverError> {
        let mut raw = 0;
        // SAFETY: the pointer refers to a local device address.
        unsafe { call_driver!(self, allocate_memory(&mut raw, bytes)) }
            .map(|()| OwnedResource { raw, release: self.functions.free_memory })
    }

    pub fn allocate_pinned(&self, byte_count: usize) -> Result<PinnedMemory, DriverError> {
        const MAPPED: c_uint = 0x2;
        const HIP_COHERENT: c_uint = 0x4000_0000;
        let flags = if self.backend == Backend::Hip { MAPPED | HIP_COHERENT } else { MAPPED };
        let mut address = 0;
        // SAFETY: the driver allocates `byte_count` bytes, which are then zeroed.
        unsafe {
            let host = self.create_handle(
                |raw| (self.functions.allocate_pinned)(raw, byte_count, flags),
                self.functions.free_pinned,
            )?;
            host.raw.write_bytes(0, byte_count);
            call_driver!(self, get_pinned_address(&mut address, host.raw, 0)).map(|()| PinnedMemory {
                host,
                byte_count,
                address,
            })
        }
    }

    pub fn load_module(&self, image: &[u8]) -> Result<OwnedResource<Handle>, DriverError> {
        // SAFETY: `image` is a complete code object from the compiler.
        self.create_handle(
            |raw| unsafe { (self.functions.load_module)(raw, image.as_ptr()) },
            self.functions.unload_module,
        )
    }

    pub fn create_event(&self) -> Result<OwnedResource<Handle>, DriverError> {
        // Without this flag, HIP flushes the caches at each event, within the measured time. Early ROCm 5 lacks it.
        const HIP_DISABLE_SYSTEM_FENCE: c_uint = 0x2000_0000;
        let create_with_flags = |flags| {
            // SAFETY: `raw` points to a writable handle.
            self.create_handle(|raw| unsafe { (self.functions.create_event)(raw, flags) }, self.functions.destroy_event)
        };
        if self.backend == Backend::Hip {
            create_with_flags(HIP_DISABLE_SYSTEM_FENCE).or_else(|_| create_with_flags(0))
        } else {
            create_with_flags(0)
        }
    }

    pub fn create_stream(
        &self,
        non_blocking: bool,
        priority: Option<c_int>,
    ) -> Result<OwnedResource<Handle>, DriverError> {
        // SAFETY: `raw` points to a writable handle.
        let create = |raw| unsafe {
            match priority {
                Some(priority) => (self.functions.create_priority_stream)(raw, non_blocking.into(), priority),
                None => (self.functions.create_stream)(raw, non_blocking.into()),
            }
        };
        self.create_handle(create, self.functions.destroy_stream)
    }

    /// Returns a function that calls `hipStreamCreate`, which takes no flags. CUDA's driver API has no equivalent.
    pub fn get_plain_stream_factory(&self) -> Option<impl Fn() -> Result<OwnedResource<Handle>, DriverError>> {
        // SAFETY: the function has this type.
        let create =
            unsafe { self.load_function::<unsafe extern "C" fn(*mut Handle) -> c_int>("hipStreamCreate") }.ok()?;
        // SAFETY: `raw` points to a writable handle.
        Some(move || self.create_handle(|raw| unsafe { create(raw) }, self.functions.destroy_stream))
    }
}
