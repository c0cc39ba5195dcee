//! The loop of a process in the compiler pool.

use std::io;

use benchfleet_worker_protocol::{CompileRequest, CompilerTarget, WorkerError};
use benchfleet_workload::plan::CompilationUnit;

use crate::{
    backend,
    backend::{DeviceVisitor, Probes, Timer, Verification, build_main_source},
    channel::AgentChannel,
    process_setup::lower_priority,
    telemetry::register_compiler_context,
};

pub fn serve_compilations(channel: &AgentChannel, target: &CompilerTarget) -> Result<io::Result<()>, WorkerError> {
    lower_priority();
    match target {
        CompilerTarget::Toolchain(toolchain) => {
            let compiler = backend::Compiler::load_library(toolchain.backend, toolchain.major)?;
            Ok(run_compile_loop(channel, |source, unit| compiler.compile_cached(source, unit, toolchain).map(drop)))
        }
        CompilerTarget::Device(address) => {
            register_compiler_context(&address.id).map_err(WorkerError::from_infrastructure)?;
            backend::open_device(address, DeviceCompiler(channel))
        }
    }
}

struct DeviceCompiler<'a>(&'a AgentChannel);

impl DeviceVisitor for DeviceCompiler<'_> {
    type Output = io::Result<()>;

    fn visit_device<D: Timer + Verification + Probes>(self, device: D) -> io::Result<()> {
        run_compile_loop(self.0, |source, unit| device.compile_program(source, unit).map(drop))
    }
}

fn run_compile_loop(
    channel: &AgentChannel,
    compile: impl Fn(&str, &CompilationUnit) -> Result<(), WorkerError>,
) -> io::Result<()> {
    channel.send_response(Ok(()))?;
    while let Some(CompileRequest { workload_directory, unit }) = channel.receive_request()? {
        let chdir_result = std::env::set_current_dir(&workload_directory).map_err(WorkerError::from_infrastructure);
        channel.send_response(
            chdir_result.and_then(|()| compile(&build_main_source(&unit, &workload_directory), &unit)),
        )?;
    }
    Ok(())
}
