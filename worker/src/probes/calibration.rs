//! Measures the timer's error on a kernel of known length.

use benchfleet_shared::measurement::Nanos;
use benchfleet_worker_protocol::{TimerCalibration, WorkerError};
use benchfleet_workload::plan::KernelCall;
use itertools::Itertools;

use super::time_on_host;
use crate::{
    backend::{ArgumentValue, KernelLaunch, Timer, Verification},
    device_context::DeviceContext,
};

/// An execution of this length is timed precisely enough by the host's clock.
const LONG_EXECUTION_NANOS: i64 = 50_000_000;
const SHORT_EXECUTION_NANOS: f64 = 100_000.0;
const SAMPLE_COUNT: usize = 51;

/// The kernel's length is proportional to its step count. A long execution on the host's clock measures one step,
/// and so the length of a short execution.
pub fn calibrate_timer<D: Timer + Verification>(context: &DeviceContext<D>) -> Result<TimerCalibration, WorkerError> {
    let device = context.device;
    device.prepare_timing()?;
    let program = context.compile_probe("spin")?;
    let result = device.allocate_buffer(4)?;
    let call = KernelCall::from_built_in_entry("spin", 1, 1);
    let build_launch = |step_count: u32| KernelLaunch {
        program: &program,
        call: &call,
        args: vec![ArgumentValue::Buffer(&result), ArgumentValue::Scalar(step_count.to_le_bytes().into())],
    };
    let time_long_execution =
        |step_count| time_on_host(|| device.run_launch(&build_launch(step_count), &|_| {})).map(|(time, _)| time);
    time_long_execution(1)?;
    let mut step_count = 1 << 16;
    while step_count < 1 << 30 && time_long_execution(step_count)?.0 < LONG_EXECUTION_NANOS {
        step_count *= 2;
    }
    let long_times: Vec<_> = (0..3).map(|_| time_long_execution(step_count)).try_collect()?;
    let step_ns = Nanos::compute_median(long_times).as_f64() / f64::from(step_count);
    let short_step_count = (SHORT_EXECUTION_NANOS / step_ns).ceil();
    let launch = [build_launch(short_step_count as u32)];
    let times: Vec<_> =
        (0..SAMPLE_COUNT).map(|_| device.time_launches(&launch, false).map(|time| time.total_ns)).try_collect()?;
    Ok(TimerCalibration {
        name: device.get_timer_name().into(),
        expected_ns: Nanos::from_f64(short_step_count * step_ns),
        measured_ns: Nanos::compute_median(times),
    })
}
