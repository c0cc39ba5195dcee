//! The worker process. It may crash or hang at any step, and the agent expects that.

mod backend;
mod buffers;
mod channel;
mod commands;
mod compiler_server;
mod device_context;
mod elements;
mod probes;
mod process_setup;
mod rounds;
mod session;
mod telemetry;
mod timing;
mod verification;

use std::io;

pub use benchfleet_worker_protocol::WORKER_COMMAND;
use benchfleet_worker_protocol::{DeviceAddress, ErrorKind, StartupRequest, WorkerError, WorkerRequest, cache};
use nix::sys::resource::{Resource, setrlimit};

use self::{channel::AgentChannel, session::ProblemSession, telemetry::Sensors};
use crate::{
    backend::{DeviceVisitor, Probes, Timer, Verification},
    device_context::DeviceContext,
    process_setup::{set_parent_death_signal, switch_to_worker_user},
    verification::Verifier,
};

pub fn run_worker() -> io::Result<()> {
    switch_to_worker_user()?;
    // This must follow the user switch, which clears the parent death signal.
    set_parent_death_signal()?;
    // Disable core dumps, because kernel crashes are expected.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let channel = AgentChannel::from_standard_streams()?;
    match channel.receive_request()? {
        Some(StartupRequest::Discover(backend)) => {
            channel.send_response(Ok(backend::discover_inventory(backend, None)))
        }
        Some(StartupRequest::TrimCache(scratch_directory)) => {
            cache::trim_compiled_code(&scratch_directory);
            channel.send_response(Ok(()))
        }
        Some(StartupRequest::ServeCompilations(target)) => compiler_server::serve_compilations(&channel, &target)
            .unwrap_or_else(|error| channel.send_response::<()>(Err(error))),
        Some(StartupRequest::HashProgram { program, search_path }) => {
            channel.send_response(Ok(commands::hash_program(&program, search_path.as_ref(), "/".as_ref())))
        }
        Some(StartupRequest::RunCommands(context)) => commands::serve_commands(&channel, &context),
        Some(StartupRequest::Open(address)) => {
            serve_device(&channel, &address).unwrap_or_else(|error| channel.send_response::<()>(Err(error)))
        }
        None => Ok(()),
    }
}

fn serve_device(channel: &AgentChannel, address: &DeviceAddress) -> Result<io::Result<()>, WorkerError> {
    // By default a sleep may last 50 µs longer, which is more than many kernels take.
    nix::sys::prctl::set_timerslack(1).ok();
    let devices = backend::discover_inventory(address.backend, Some(&address.stack)).devices?;
    let device_info = devices.iter().find(|device_info| device_info.get_address() == *address);
    let sensors = Sensors::from_device(device_info.ok_or(ErrorKind::DeviceChanged)?);
    sensors.wait_until_idle()?;
    backend::open_device(address, RequestHandler { channel, sensors })
}

struct RequestHandler<'a> {
    channel: &'a AgentChannel,
    sensors: Sensors,
}

impl DeviceVisitor for RequestHandler<'_> {
    type Output = io::Result<()>;

    fn visit_device<D: Timer + Verification + Probes>(self, device: D) -> io::Result<()> {
        let channel = self.channel;
        let context = DeviceContext { device: &device, channel, sensors: &self.sensors };
        channel.send_response(Ok(()))?;
        let mut verifier: Option<Verifier<D>> = None;
        while let Some(request) = channel.receive_request()? {
            match (request, &mut verifier) {
                (WorkerRequest::LoadProblem(problem_context), _) => {
                    let chdir_result = std::env::set_current_dir(&problem_context.workload_directory)
                        .map_err(WorkerError::from_infrastructure);
                    let previous_session = verifier.map(|verifier| verifier.session);
                    verifier = ProblemSession::new(&context, problem_context, previous_session).map(Verifier::new);
                    channel.send_response(chdir_result)
                }
                (WorkerRequest::Verify { params, oracle, input_set }, Some(verifier)) => {
                    let result = timing::verify_descriptor(verifier, &params, &oracle, input_set);
                    channel.send_response(context.detect_contention(result))
                }
                (WorkerRequest::WarmJitCache(params), Some(verifier)) => {
                    channel.send_response(verifier.session.warm_jit_cache(&params))
                }
                (WorkerRequest::FindConsensus(candidates), Some(verifier)) => {
                    channel.send_response(verifier.find_consensus(&candidates))
                }
                (WorkerRequest::Time { descriptors, rule, verifies_samples }, Some(verifier)) => {
                    let result = timing::time_descriptors(verifier, &descriptors, rule, verifies_samples);
                    channel.send_response(context.detect_contention(result))
                }
                (WorkerRequest::Probe(case), _) => channel.send_response(probes::run_probe(&context, case)),
                (WorkerRequest::TestDevice, _) => channel.send_response(device.prepare_timing()),
                (WorkerRequest::CalibrateTimer, _) => channel.send_response(probes::calibrate_timer(&context)),
                (_, None) => channel.send_response::<()>(Err(WorkerError::from_infrastructure(
                    "the request requires a preceding `LoadProblem`",
                ))),
            }?;
        }
        Ok(())
    }
}
