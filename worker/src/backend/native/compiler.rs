//! The hiprtc and NVRTC compilers. They need no device and emit machine code, so the driver does no JIT compilation.

use std::{
    ffi::{CStr, CString, c_char, c_int},
    fmt::Display,
    ptr,
};

use benchfleet_shared::{device::Backend, measurement::Status};
use benchfleet_worker_protocol::{Toolchain, WorkerError};
use benchfleet_workload::{
    plan::CompilationUnit,
    signature::{DeclaredType, PassedArgument},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    driver::Handle,
    library::{
        declare_functions, {self},
    },
};
use crate::backend::binary_cache;

type CStringArray = *const *const c_char;

declare_functions!(Functions {
    get_version = "hiprtcVersion" | "nvrtcVersion" (*mut c_int, *mut c_int);
    create_program = "hiprtcCreateProgram" | "nvrtcCreateProgram"
        (*mut Handle, *const c_char, *const c_char, c_int, CStringArray, CStringArray);
    destroy_program = "hiprtcDestroyProgram" | "nvrtcDestroyProgram" (*mut Handle);
    add_name = "hiprtcAddNameExpression" | "nvrtcAddNameExpression" (Handle, *const c_char);
    compile_program = "hiprtcCompileProgram" | "nvrtcCompileProgram" (Handle, c_int, CStringArray);
    get_log_size = "hiprtcGetProgramLogSize" | "nvrtcGetProgramLogSize" (Handle, *mut usize);
    get_log = "hiprtcGetProgramLog" | "nvrtcGetProgramLog" (Handle, *mut u8);
    get_code_size = "hiprtcGetCodeSize" | "nvrtcGetCUBINSize" (Handle, *mut usize);
    get_code = "hiprtcGetCode" | "nvrtcGetCUBIN" (Handle, *mut u8);
    get_lowered_name = "hiprtcGetLoweredName" | "nvrtcGetLoweredName"
        (Handle, *const c_char, *mut *const c_char);
});

/// Stubs for commonly included headers. These compilers have the declarations built in, or lack the system headers.
const HEADERS: [(&CStr, &CStr); 8] = [
    (c"hip/hip_runtime.h", c"\n"),
    (c"hip/hip_fp16.h", c"#ifdef __CUDACC_RTC__\n#include <cuda_fp16.h>\n#endif\n"),
    (c"cuda_runtime.h", c"\n"),
    (c"cuda.h", c"\n"),
    (c"math.h", c"\n"),
    (c"stdio.h", c"\n"),
    (c"stdint.h", INTEGER_TYPEDEFS),
    (c"cstdint", INTEGER_TYPEDEFS),
];

/// The typedefs match ROCm 6's built-in header and CUDA's toolkit, because a typedef can be repeated but not changed.
const INTEGER_TYPEDEFS: &CStr = c"typedef signed char int8_t; typedef unsigned char uint8_t;
typedef signed short int16_t; typedef unsigned short uint16_t;
typedef signed int int32_t; typedef unsigned int uint32_t;
typedef signed long long int64_t; typedef unsigned long long uint64_t;
#ifdef __CUDACC_RTC__
typedef long long intptr_t; typedef unsigned long long uintptr_t;
#else
typedef long intptr_t; typedef unsigned long uintptr_t;
#endif
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t;
}
";

pub struct Compiler {
    backend: Backend,
    functions: Functions,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineCode {
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    /// The symbol of each of the unit's entries.
    pub symbols: Vec<CString>,
}

impl Compiler {
    /// Loads a compiler that is compatible with driver version `major`, or the newest compiler if `major` is `None`.
    pub fn load_library(backend: Backend, major: Option<c_int>) -> Result<&'static Self, WorkerError> {
        let (library_names, hint) = if backend == Backend::Hip {
            let major_versions = major.map_or(vec![7, 6, 5], |major| vec![major]);
            // Until ROCm 5.3, hiprtc is part of the runtime.
            let library_names = major_versions
                .iter()
                .flat_map(|version| [format!("libhiprtc.so.{version}"), format!("libamdhip64.so.{version}")]);
            (library_names.collect_vec(), "install ROCm's hiprtc, or set ROCM_PATH")
        } else {
            let major_versions = (12..=major.unwrap_or(13).max(12)).rev();
            (
                major_versions.map(|version| format!("libnvrtc.so.{version}")).collect(),
                "install NVRTC 12 or 13, no newer than the driver, or set CUDA_PATH",
            )
        };
        let functions =
            library::open_library(backend, &library_names).and_then(|library| Functions::load(backend, library));
        let functions = functions.map_err(|error| WorkerError::from_infrastructure(format!("{error}: {hint}")))?;
        Ok(Box::leak(Box::new(Self { backend, functions })))
    }

    pub fn get_version(&self) -> String {
        let mut major = 0;
        let mut minor = 0;
        // SAFETY: both pointers refer to local integers.
        unsafe { (self.functions.get_version)(&mut major, &mut minor) };
        format!("{} {major}.{minor}", if self.backend == Backend::Hip { "hiprtc" } else { "nvrtc" })
    }

    fn build_options(&self, unit: &CompilationUnit, architecture: &str) -> Vec<String> {
        let workload_directories = ["."].into_iter().chain(unit.include_dirs.iter().map(String::as_str));
        let toolkit_directories = library::list_toolkit_directories(self.backend)
            .flat_map(|toolkit| [toolkit.join("include"), toolkit.join("include/cccl")])
            .filter(|directory| directory.is_dir());
        let directories =
            workload_directories.filter_map(|directory| std::path::absolute(directory).ok()).chain(toolkit_directories);
        let mut options = directories.map(|directory| format!("-I{}", directory.display())).collect_vec();
        let has_option = |prefixes: &[&str]| {
            unit.options.iter().any(|option| prefixes.iter().any(|prefix| option.starts_with(prefix)))
        };
        if !has_option(&["-arch", "--gpu-architecture", "--offload-arch"]) {
            // Every hiprtc release accepts this form of the option.
            options.push(format!("--gpu-architecture={architecture}"));
        }
        if !has_option(&["-std", "--std"]) {
            options.push("-std=c++17".into());
        }
        [options, unit.options.clone()].concat()
    }

    pub fn compile_cached(
        &self,
        source: &str,
        unit: &CompilationUnit,
        toolchain: &Toolchain,
    ) -> Result<MachineCode, WorkerError> {
        binary_cache::compile_cached(&(toolchain, source, unit), || {
            self.compile_source(source, unit, &toolchain.architecture)
        })
    }

    /// Compiles `source` for `architecture`. If compilation fails, the error message contains the compiler's log.
    fn compile_source(
        &self,
        source: &str,
        unit: &CompilationUnit,
        architecture: &str,
    ) -> Result<MachineCode, WorkerError> {
        let to_c_strings = |strings: &[String]| {
            strings.iter().map(|string| CString::new(string.as_str())).try_collect::<_, Vec<_>, _>()
        };
        let converted = to_c_strings(&[add_type_checks(source, unit)]).and_then(|source| {
            Ok((source, to_c_strings(&unit.entries)?, to_c_strings(&self.build_options(unit, architecture))?))
        });
        let (source, entries, options) = converted
            .map_err(|_| build_compile_error("a definition, kernel name or compiler option contains a NUL byte"))?;
        let options = options.iter().map(|option| option.as_ptr()).collect_vec();
        let header_names = HEADERS.map(|(name, _)| name.as_ptr());
        let header_contents = HEADERS.map(|(_, header)| header.as_ptr());

        let functions = &self.functions;
        let mut program = CompilerProgram { functions, handle: ptr::null_mut() };
        let describe_status = |code: c_int| format!("{} failed with status {code}", self.get_version());
        let check_status =
            |code: c_int| if code == 0 { Ok(()) } else { Err(build_compile_error(describe_status(code))) };
        // SAFETY: every string outlives the program, the arrays have the lengths given, and a lowered name is
        // copied before the program is destroyed.
        unsafe {
            let header_count = HEADERS.len() as c_int;
            check_status((functions.create_program)(
                &mut program.handle,
                source[0].as_ptr(),
                c"main.cu".as_ptr(),
                header_count,
                header_contents.as_ptr(),
                header_names.as_ptr(),
            ))?;
            entries.iter().try_for_each(|entry| check_status((functions.add_name)(program.handle, entry.as_ptr())))?;
            let status = (functions.compile_program)(program.handle, options.len() as c_int, options.as_ptr());
            if status != 0 {
                let log = String::from_utf8_lossy_owned(program.read_bytes(functions.get_log_size, functions.get_log));
                let log = log.trim_end_matches('\0').trim();
                return Err(build_compile_error(format!("{log}\n{}", describe_status(status))));
            }
            let get_lowered_name = |entry: &CString| {
                let mut symbol = ptr::null();
                check_status((functions.get_lowered_name)(program.handle, entry.as_ptr(), &mut symbol))
                    .map(|()| CStr::from_ptr(symbol).into())
            };
            let code = MachineCode {
                symbols: entries.iter().map(get_lowered_name).try_collect()?,
                image: program.read_bytes(functions.get_code_size, functions.get_code),
            };
            if code.image.is_empty() {
                Err(build_compile_error("the compiler emitted no machine code; set a real architecture, such as sm_90"))
            } else {
                Ok(code)
            }
        }
    }
}

fn build_compile_error(log: impl Display) -> WorkerError {
    WorkerError::from_failure(Status::CompileError, log)
}

/// Appends static assertions on the kernels' parameter types to `source`, because drivers do not report the types.
fn add_type_checks(source: &str, unit: &CompilationUnit) -> String {
    let build_assertion = |argument: &PassedArgument| {
        let incompatible_bits =
            DeclaredType::VARIANTS.iter().positions(|declared| argument.is_incompatible_with(*declared));
        let mask = incompatible_bits.map(|bit| 1 << bit).sum::<u32>();
        let PassedArgument { entry, index, .. } = argument;
        let bit =
            format!("benchfleet_parameter<{index}, decltype(&{})>::benchfleet_bit", entry.trim_start_matches('&'));
        format!("static_assert(!({bit} & {mask}), \"{}\");\n", argument.format_mismatch().escape_default())
    };
    format!("{}{source}\n{}", include_str!("signature.cu"), unit.passed_arguments.iter().map(build_assertion).join(""))
}

struct CompilerProgram<'a> {
    functions: &'a Functions,
    handle: Handle,
}

impl CompilerProgram<'_> {
    /// Returns the program's log or code, using `get_size` and `get_data`. The result is empty if there is no data.
    fn read_bytes(
        &self,
        get_size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        get_data: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Vec<u8> {
        let mut length = 0;
        // SAFETY: the buffer has the length that the compiler reported, plus one byte for a NUL that it may not count.
        unsafe {
            get_size(self.handle, &mut length);
            let mut bytes = vec![0; length + 1];
            if length == 0 || get_data(self.handle, bytes.as_mut_ptr()) != 0 { Vec::new() } else { bytes }
        }
    }
}

impl Drop for CompilerProgram<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: `self` owns the handle, which is not used again.
            unsafe { (self.functions.destroy_program)(&mut self.handle) };
        }
    }
}
