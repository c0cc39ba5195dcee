//! The built-in probes of a device and its runtime.

mod calibration;
mod runtime;
mod throughput;

use std::time::Instant;

use benchfleet_shared::measurement::{BenchTime, Nanos, Sample};
use benchfleet_tuning::trial::StoppingRule;
use benchfleet_worker_protocol::{Phase, Subject, TimingResult, WorkerError};
use benchfleet_workload::{plan::CompilationUnit, probe::ProbeCase};

pub use self::calibration::calibrate_timer;
use super::rounds;
use crate::{
    backend::{Probes, Runtime, Timer, Verification},
    device_context::DeviceContext,
};

pub fn run_probe<D: Timer + Verification + Probes>(
    context: &DeviceContext<D>,
    case: ProbeCase,
) -> Result<TimingResult, WorkerError> {
    match case {
        ProbeCase::Streams(kind) => runtime::measure_stream_creation(context, kind),
        ProbeCase::Latency(launches) => runtime::measure_launch_latency(context, launches),
        ProbeCase::Copy(direction) => throughput::measure_bandwidth(context, direction),
        ProbeCase::Flops => throughput::measure_flops(context),
    }
}

impl<D: Runtime> DeviceContext<'_, D> {
    fn compile_probe(&self, entry: &str) -> Result<D::Program, WorkerError> {
        self.channel.report_step(Subject::Descriptor(0), Phase::Compile);
        let program = self
            .device
            .compile_program(include_str!("kernels.cu"), &CompilationUnit::from_built_in_entries(&[entry]))?;
        // A probe's steps are short and fixed, so one timeout covers all of them.
        self.channel.report_step(Subject::Descriptor(0), Phase::FirstLaunch);
        Ok(program)
    }

    fn sample_probe(
        &self,
        rule: StoppingRule,
        mut measure_sample: impl FnMut() -> Result<Sample, WorkerError>,
    ) -> Result<TimingResult, WorkerError> {
        Ok(rounds::collect_samples(1, rule, false, || self.sensors.read_telemetry(), |_| Ok(vec![measure_sample()?]))?
            .remove(0))
    }
}

fn time_on_host<T>(operation: impl FnOnce() -> Result<T, WorkerError>) -> Result<(Nanos, T), WorkerError> {
    let start_time = Instant::now();
    let result = operation()?;
    Ok((Nanos((start_time.elapsed().as_nanos() as i64).max(1)), result))
}

fn build_sample(total_ns: Nanos) -> Sample {
    BenchTime { total_ns, kernel_ns: Vec::new() }.into()
}
