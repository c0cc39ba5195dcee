//! Compiles OpenCL programs, and caches the binaries of GPUs.

use std::{collections::HashMap, fs::File, os::fd::AsRawFd};

use benchfleet_shared::measurement::Status;
use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::{
    plan::CompilationUnit,
    signature::{DeclaredType, PassedArgument},
};
use itertools::Itertools;
use opencl3::{kernel::Kernel, program::Program};
use serde_bytes::ByteBuf;

use super::{OpenClDevice, build_infrastructure_error, classify_error};
use crate::backend::binary_cache;

type Kernels = HashMap<String, Kernel>;

/// Checks `argument` against the kernel's parameter type. The check passes if the driver does not report the type.
fn check_argument_type(kernel: &Kernel, argument: &PassedArgument) -> Result<(), WorkerError> {
    let type_name = kernel.get_arg_type_name(argument.index as u32).unwrap_or_default();
    let declared = match type_name.as_str() {
        "float" => DeclaredType::Float,
        "double" => DeclaredType::Double,
        "int" | "uint" | "long" | "ulong" => DeclaredType::Integer,
        "float*" => DeclaredType::FloatPointer,
        "double*" => DeclaredType::DoublePointer,
        _ => return Ok(()),
    };
    let build_mismatch_error =
        || WorkerError::from_failure(Status::CompileError, format!("{}: {type_name}", argument.format_mismatch()));
    if argument.is_incompatible_with(declared) { Err(build_mismatch_error()) } else { Ok(()) }
}

fn create_kernels(program: &Program, unit: &CompilationUnit) -> Result<Kernels, WorkerError> {
    let create_kernel = |entry: &String| {
        let build_missing_error =
            |_| WorkerError::from_failure(Status::CompileError, format!("{} has no kernel `{entry}`", unit.source));
        Kernel::create(program, entry).map(|kernel| (entry.clone(), kernel)).map_err(build_missing_error)
    };
    let kernels: Kernels = unit.entries.iter().map(create_kernel).try_collect()?;
    unit.passed_arguments
        .iter()
        .try_for_each(|argument| check_argument_type(&kernels[&argument.entry], argument))
        .map(|()| kernels)
}

impl OpenClDevice {
    /// A GPU's binaries pass through the node's cache, so that the compiler pool can build them. PoCL has its own
    /// cache.
    pub(super) fn compile_kernels(&self, source: &str, unit: &CompilationUnit) -> Result<Kernels, WorkerError> {
        let compile_source = || create_kernels(&self.build_source(source, unit)?, unit);
        if self.device_info.cpu {
            return compile_source();
        }
        let mut compiled_kernels = None;
        let binary = binary_cache::compile_cached(
            &(self.device_info.get_class(), &self.device_info.target, source, unit),
            || {
                let program = self.build_source(source, unit)?;
                // A driver need not report the parameters' types of a binary, so they are checked before it is cached.
                compiled_kernels = Some(create_kernels(&program, unit)?);
                Ok(ByteBuf::from(program.get_binaries().unwrap_or_default().pop().unwrap_or_default()))
            },
        )?;
        let load_binary = || {
            let program =
                Program::create_and_build_from_binary(&self.context, &[&binary], &unit.options.join(" ")).ok()?;
            create_kernels(&program, unit).ok()
        };
        compiled_kernels.or_else(load_binary).map_or_else(compile_source, Ok)
    }

    fn build_source(&self, source: &str, unit: &CompilationUnit) -> Result<Program, WorkerError> {
        // Drivers split options at spaces, with different quoting rules. A `/proc/self/fd` path has no spaces.
        let directories = ["."].into_iter().chain(unit.include_dirs.iter().map(String::as_str));
        let directories = directories.filter_map(|name| Some((name, File::open(name).ok()?))).collect_vec();
        let get_fd_path = |directory: &File| format!("/proc/self/fd/{}/", directory.as_raw_fd());
        let includes = directories.iter().map(|(_, directory)| format!("-I{}", get_fd_path(directory)));
        let options = includes.chain(["-cl-kernel-arg-info".into()]).chain(unit.options.iter().cloned()).join(" ");

        let mut program = Program::create_from_source(&self.context, source).map_err(build_infrastructure_error)?;
        if let Err(error) = program.build(&[self.device.id()], &options) {
            let log = program.get_build_log(self.device.id()).unwrap_or_default();
            let log = directories
                .iter()
                .fold(log, |log, (name, directory)| log.replace(&get_fd_path(directory), &format!("{name}/")));
            let message = if log.trim().is_empty() { error.to_string() } else { log };
            return Err(classify_error(&error, WorkerError::from_failure(Status::CompileError, message)));
        }
        Ok(program)
    }
}
