//! Probes that measure the runtime's overhead with the host's clock.

use benchfleet_shared::measurement::{BenchTime, Nanos, PRIORITY_IGNORED_METRIC, Sample, Status};
use benchfleet_tuning::trial::StoppingRule;
use benchfleet_worker_protocol::{Phase, Subject, TimingResult, WorkerError};
use benchfleet_workload::probe::{LaunchMode, StreamKind};

use super::{build_sample, time_on_host};
use crate::{backend::Probes, device_context::DeviceContext, telemetry};

const BATCH_SIZE: i64 = 256;

/// Measures one repetition, which requires a process that has created no stream. It times the creation of four streams,
/// of four more while those exist, and of four more after all are destroyed.
pub fn measure_stream_creation<D: Probes>(
    context: &DeviceContext<D>,
    kind: StreamKind,
) -> Result<TimingResult, WorkerError> {
    let build_unsupported_error =
        || WorkerError::from_failure(Status::Unsupported, "the backend does not support this kind of stream");
    let create_stream = context.device.create_stream_factory(kind)?.ok_or_else(build_unsupported_error)?;
    context.channel.report_step(Subject::Descriptor(0), Phase::Execute);
    let create_four_streams =
        || time_on_host(|| Ok([create_stream()?, create_stream()?, create_stream()?, create_stream()?]));
    let (first_time, first_streams) = create_four_streams()?;
    let (second_time, second_streams) = create_four_streams()?;
    drop((first_streams, second_streams));
    let (third_time, _third_streams) = create_four_streams()?;

    let reading = context.sensors.read_telemetry();
    if let Some(interference) = reading.detect_interference() {
        return Err(interference.into());
    }
    let time = BenchTime {
        total_ns: Nanos(first_time.0 + second_time.0 + third_time.0),
        kernel_ns: vec![first_time, second_time, third_time],
    };
    let mut sample = Sample::from(time);
    if matches!(kind, StreamKind::Flagged { priority: Some(_), .. }) && context.device.ignores_priorities() {
        sample.metrics.insert(PRIORITY_IGNORED_METRIC.into(), 1.0);
    }
    Ok(TimingResult { samples: vec![sample], conditions: telemetry::summarize_conditions(&[reading], 0) })
}

pub fn measure_launch_latency<D: Probes>(
    context: &DeviceContext<D>,
    launches: LaunchMode,
) -> Result<TimingResult, WorkerError> {
    let device = context.device;
    let program = context.compile_probe("empty")?;
    let launch = device.create_launcher(&program, "empty")?;
    launch().and_then(|()| device.synchronize_stream())?;
    let launch_count = if launches == LaunchMode::Batched { BATCH_SIZE } else { 1 };
    // These sample counts are sufficient for a 99th percentile.
    let rule = StoppingRule::from_round_count(if launch_count > 1 { 200 } else { 1000 });
    context.sample_probe(rule, || {
        let (time, ()) = time_on_host(|| {
            (0..launch_count).try_for_each(|_| launch())?;
            if launches == LaunchMode::RoundTrip { device.synchronize_stream() } else { Ok(()) }
        })?;
        device.synchronize_stream()?;
        Ok(build_sample(Nanos((time.0 / launch_count).max(1))))
    })
}
