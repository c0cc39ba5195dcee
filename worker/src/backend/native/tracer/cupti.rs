//! NVIDIA's activity records, through CUPTI.

use std::{
    ffi::{c_int, c_void},
    ptr,
    sync::OnceLock,
};

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::WorkerError;

use super::{Dispatch, Tracer, lock_dispatches};
use crate::backend::native::library::{load_function, open_library};

const CONCURRENT_KERNEL: u32 = 10;

/// Records are aligned to 8 bytes.
type RecordBuffer = [u64; 8 << 10];

/// The start of a kernel's record, which is the same in `CUpti_ActivityKernel4` and all its successors.
#[repr(C)]
struct KernelRecord {
    kind: u32,
    _configuration: [u32; 3],
    start_ns: u64,
    end_ns: u64,
}

type RequestCallback = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type CompletionCallback = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);
type GetNextRecord = unsafe extern "C" fn(*mut u8, usize, *mut *mut KernelRecord) -> c_int;

static GET_NEXT_RECORD: OnceLock<GetNextRecord> = OnceLock::new();

pub struct CuptiTracer {
    register_callbacks: unsafe extern "C" fn(RequestCallback, CompletionCallback) -> c_int,
    enable_activity: unsafe extern "C" fn(u32) -> c_int,
    flush_all: unsafe extern "C" fn(u32) -> c_int,
}

unsafe extern "C" fn provide_buffer(buffer: *mut *mut u8, byte_count: *mut usize, max_record_count: *mut usize) {
    // SAFETY: CUPTI passes three writable variables, and returns the buffer to `read_buffer`.
    unsafe {
        *buffer = Box::into_raw(Box::<RecordBuffer>::new_zeroed()).cast();
        *byte_count = size_of::<RecordBuffer>();
        *max_record_count = 0;
    }
}

unsafe extern "C" fn read_buffer(
    _context: *mut c_void,
    _stream: u32,
    buffer: *mut u8,
    _byte_count: usize,
    valid_bytes: usize,
) {
    let get_next_record = GET_NEXT_RECORD.get().expect("the library is loaded before tracing starts");
    let mut record = ptr::null_mut();
    // SAFETY: the buffer is from `provide_buffer`. Every record starts with its kind, which determines its layout.
    unsafe {
        while valid_bytes > 0 && get_next_record(buffer, valid_bytes, &mut record) == 0 {
            if (*record).kind == CONCURRENT_KERNEL {
                lock_dispatches().push(Dispatch { start_ns: (*record).start_ns, end_ns: (*record).end_ns });
            }
        }
        drop(Box::from_raw(buffer.cast::<RecordBuffer>()));
    }
}

impl CuptiTracer {
    pub fn load_library(major: c_int) -> Option<Self> {
        let names: Vec<_> = (12..=major).rev().map(|version| format!("libcupti.so.{version}")).collect();
        let library = open_library(Backend::Cuda, names.first().map(|_| &names)?).ok()?;
        // SAFETY: the types match CUPTI's header, against which the tests' fake library is built.
        unsafe {
            let get_next_record = load_function(library, "cuptiActivityGetNextRecord").ok()?;
            GET_NEXT_RECORD.get_or_init(|| get_next_record);
            Some(Self {
                register_callbacks: load_function(library, "cuptiActivityRegisterCallbacks").ok()?,
                enable_activity: load_function(library, "cuptiActivityEnable").ok()?,
                flush_all: load_function(library, "cuptiActivityFlushAll").ok()?,
            })
        }
    }
}

impl Tracer for CuptiTracer {
    fn start_tracing(&self) -> Result<(), WorkerError> {
        // SAFETY: the callbacks have the types that CUPTI declares.
        let status = match unsafe { (self.register_callbacks)(provide_buffer, read_buffer) } {
            // SAFETY: the call takes only an integer.
            0 => unsafe { (self.enable_activity)(CONCURRENT_KERNEL) },
            status => status,
        };
        if status == 0 {
            Ok(())
        } else {
            Err(WorkerError::from_infrastructure(format!("CUPTI failed with status {status}")))
        }
    }

    fn flush_records(&self) {
        // SAFETY: the call takes only an integer. After an error, records are missing, and the events are used.
        unsafe { (self.flush_all)(0) };
    }
}
