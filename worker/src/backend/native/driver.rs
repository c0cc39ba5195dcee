//! HIP's module API and CUDA's driver API. With a few exceptions, their functions and status codes are equivalent.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    fmt, ptr,
};

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::WorkerError;
use libloading::Library;

use super::library::{
    declare_functions, {self},
};

/// A stream, event, module or function.
pub type Handle = *mut c_void;
/// A device address: a pointer in HIP and an integer in CUDA, which have the same calling convention.
pub type DevicePointer = u64;

declare_functions!(Functions {
    init = "hipInit" | "cuInit" (c_uint);
    get_version = "hipRuntimeGetVersion" | "cuDriverGetVersion" (*mut c_int);
    get_device_count = "hipGetDeviceCount" | "cuDeviceGetCount" (*mut c_int);
    get_device = "hipDeviceGet" | "cuDeviceGet" (*mut c_int, c_int);
    get_device_name = "hipDeviceGetName" | "cuDeviceGetName" (*mut c_char, c_int, c_int);
    get_pci_bus_id = "hipDeviceGetPCIBusId" | "cuDeviceGetPCIBusId" (*mut c_char, c_int, c_int);
    get_total_memory = "hipDeviceTotalMem" | "cuDeviceTotalMem_v2" (*mut usize, c_int);
    allocate_memory = "hipMalloc" | "cuMemAlloc_v2" (*mut DevicePointer, usize);
    free_memory = "hipFree" | "cuMemFree_v2" (DevicePointer);
    allocate_pinned = "hipHostMalloc" | "cuMemHostAlloc" (*mut *mut c_void, usize, c_uint);
    free_pinned = "hipHostFree" | "cuMemFreeHost" (*mut c_void);
    get_pinned_address = "hipHostGetDevicePointer" | "cuMemHostGetDevicePointer_v2"
        (*mut DevicePointer, *mut c_void, c_uint);
    copy_to_device = "hipMemcpyHtoDAsync" | "cuMemcpyHtoDAsync_v2" (DevicePointer, *const u8, usize, Handle);
    copy_to_host = "hipMemcpyDtoHAsync" | "cuMemcpyDtoHAsync_v2" (*mut u8, DevicePointer, usize, Handle);
    copy_on_device = "hipMemcpyDtoDAsync" | "cuMemcpyDtoDAsync_v2" (DevicePointer, DevicePointer, usize, Handle);
    fill_memory = "hipMemsetD8Async" | "cuMemsetD8Async" (DevicePointer, u8, usize, Handle);
    load_module = "hipModuleLoadData" | "cuModuleLoadData" (*mut Handle, *const u8);
    unload_module = "hipModuleUnload" | "cuModuleUnload" (Handle);
    get_function = "hipModuleGetFunction" | "cuModuleGetFunction" (*mut Handle, Handle, *const c_char);
    get_global = "hipModuleGetGlobal" | "cuModuleGetGlobal_v2"
        (*mut DevicePointer, *mut usize, Handle, *const c_char);
    launch_kernel = "hipModuleLaunchKernel" | "cuLaunchKernel"
        (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void);
    create_stream = "hipStreamCreateWithFlags" | "cuStreamCreate" (*mut Handle, c_uint);
    create_priority_stream = "hipStreamCreateWithPriority" | "cuStreamCreateWithPriority"
        (*mut Handle, c_uint, c_int);
    get_priority_range = "hipDeviceGetStreamPriorityRange" | "cuCtxGetStreamPriorityRange" (*mut c_int, *mut c_int);
    destroy_stream = "hipStreamDestroy" | "cuStreamDestroy_v2" (Handle);
    synchronize_stream = "hipStreamSynchronize" | "cuStreamSynchronize" (Handle);
    create_event = "hipEventCreateWithFlags" | "cuEventCreate" (*mut Handle, c_uint);
    destroy_event = "hipEventDestroy" | "cuEventDestroy_v2" (Handle);
    record_event = "hipEventRecord" | "cuEventRecord" (Handle, Handle);
    get_elapsed_time = "hipEventElapsedTime" | "cuEventElapsedTime" (*mut f32, Handle, Handle);
});

/// Calls one of the driver's functions, and converts its status to a `Result`. It requires an `unsafe` block.
macro_rules! call_driver {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        $driver.check_status(($driver.functions.$function)($($argument),*))
    };
}

pub(super) use call_driver;

pub struct Driver {
    pub backend: Backend,
    pub functions: Functions,
    library: &'static Library,
}

pub struct DriverError {
    backend: Backend,
    pub code: c_int,
    name: String,
}

impl DriverError {
    pub const NOT_FOUND: c_int = 500;
    pub const NO_DEVICE: [c_int; 2] = [100, 101];

    /// Returns whether the driver is unavailable or mismatched, the device is lost, or its memory or links are failing.
    pub fn is_infrastructure_error(&self) -> bool {
        matches!(self.code, 3 | 4 | 35 | 46 | 100 | 101 | 214 | 220 | 304 | 802..=809 | 999)
    }

    /// Returns whether either the machine or the kernel may be the cause. From ROCm 7 on, a kernel that needs too much
    /// scratch memory or too many registers causes an unknown error, which persists.
    pub fn is_ambiguous(&self) -> bool {
        self.backend == Backend::Hip && self.code == 999
    }

    /// Returns whether a running kernel faulted. CUDA then fails every call until the process exits.
    pub fn is_kernel_fault(&self) -> bool {
        matches!(self.code, 700 | 702 | 710 | 714..=719 | 721)
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.name, self.code)
    }
}

impl From<DriverError> for WorkerError {
    fn from(error: DriverError) -> Self {
        Self::from_infrastructure(error)
    }
}

impl Driver {
    pub fn load_library(backend: Backend) -> Result<&'static Self, WorkerError> {
        let (library_names, hint) = match backend {
            Backend::Hip => (
                [".7", ".6", ".5", ""].map(|suffix| format!("libamdhip64.so{suffix}")).into(),
                "install ROCm, or set ROCM_PATH",
            ),
            _ => (vec!["libcuda.so.1".into()], "install NVIDIA's driver"),
        };
        let library = library::open_library(backend, &library_names)
            .map_err(|cause| WorkerError::from_infrastructure(format!("{cause}: {hint}")))?;
        Ok(Box::leak(Box::new(Self { backend, functions: Functions::load(backend, library)?, library })))
    }

    /// Loads a function that is specific to HIP or to CUDA.
    ///
    /// # Safety
    /// `F` must be the type of the function `name`.
    pub unsafe fn load_function<F: Copy>(&self, name: &str) -> Result<F, WorkerError> {
        // SAFETY: the caller guarantees that `F` is the function's type.
        unsafe { library::load_function(self.library, name) }
    }

    #[inline]
    pub fn check_status(&self, code: c_int) -> Result<(), DriverError> {
        if code == 0 {
            Ok(())
        } else {
            Err(DriverError {
                backend: self.backend,
                code,
                name: self.get_error_name(code).unwrap_or("an unknown error".into()),
            })
        }
    }

    fn get_error_name(&self, code: c_int) -> Option<String> {
        let mut name = ptr::null();
        // SAFETY: both functions have these types, and return a static string or null.
        unsafe {
            if self.backend == Backend::Hip {
                name =
                    self.load_function::<unsafe extern "C" fn(c_int) -> *const c_char>("hipGetErrorName").ok()?(code);
            } else {
                self.load_function::<unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int>("cuGetErrorName")
                    .ok()?(code, &mut name);
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    /// Makes `device` the current device of this thread. No other thread of a worker uses the driver.
    pub fn select_device(&self, device: c_int) -> Result<(), WorkerError> {
        // SAFETY: the functions have these types, and the context is retained until the process ends.
        let code = unsafe {
            if self.backend == Backend::Hip {
                self.load_function::<unsafe extern "C" fn(c_int) -> c_int>("hipSetDevice")?(device)
            } else {
                let mut context = ptr::null_mut();
                let retain_context = self
                    .load_function::<unsafe extern "C" fn(*mut Handle, c_int) -> c_int>("cuDevicePrimaryCtxRetain")?;
                self.check_status(retain_context(&mut context, device))?;
                self.load_function::<unsafe extern "C" fn(Handle) -> c_int>("cuCtxSetCurrent")?(context)
            }
        };
        Ok(self.check_status(code)?)
    }
}
