//! AMD's activity records, through the callback that HIP exports for roctracer from ROCm 5.6 on. No public header
//! declares it.

use std::ffi::c_int;

use benchfleet_worker_protocol::WorkerError;

use super::{Dispatch, Tracer, lock_dispatches};
use crate::backend::native::driver::Driver;

/// The domain of operations on the device, and the operation of a kernel.
const DEVICE_DOMAIN: u32 = 2;
const DISPATCH_OPERATION: u32 = 0;

const TRACE: c_int = 0;
const DO_NOT_TRACE: c_int = 1;

/// The start of a record.
#[repr(C)]
struct ActivityRecord {
    _header: [u64; 3],
    start_ns: u64,
    end_ns: u64,
}

type Callback = unsafe extern "C" fn(u32, u32, *const ActivityRecord) -> c_int;

pub struct HipTracer {
    register_callback: unsafe extern "C" fn(Callback),
}

/// HIP passes a null `record` to ask whether to trace an operation.
unsafe extern "C" fn receive_activity(domain: u32, operation: u32, record: *const ActivityRecord) -> c_int {
    if (domain, operation) != (DEVICE_DOMAIN, DISPATCH_OPERATION) {
        return DO_NOT_TRACE;
    }
    // SAFETY: for this domain and operation, the pointer is null or refers to a record.
    if let Some(record) = unsafe { record.as_ref() } {
        lock_dispatches().push(Dispatch { start_ns: record.start_ns, end_ns: record.end_ns });
    }
    TRACE
}

impl HipTracer {
    pub fn load_callback_setter(driver: &Driver) -> Option<Self> {
        // SAFETY: the function has this type.
        Some(Self { register_callback: unsafe { driver.load_function("hipRegisterTracerCallback") }.ok()? })
    }
}

impl Tracer for HipTracer {
    fn start_tracing(&self) -> Result<(), WorkerError> {
        // SAFETY: the callback may be called from any thread, for as long as the process lives.
        unsafe { (self.register_callback)(receive_activity) };
        Ok(())
    }

    /// HIP buffers no records.
    fn flush_records(&self) {}
}
