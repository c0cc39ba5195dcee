//! Probes of the device's bandwidth and arithmetic throughput. Each verifies its result, so that no rate is reported
//! for work that was not executed.

use benchfleet_shared::measurement::{Nanos, Sample, Status};
use benchfleet_tuning::trial::StoppingRule;
use benchfleet_worker_protocol::{TimingResult, WorkerError};
use benchfleet_workload::{plan::KernelCall, probe::CopyDirection};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{build_sample, time_on_host};
use crate::{
    backend::{ArgumentValue, GUARD_BYTES, KernelLaunch, Probes, Timer, Verification},
    device_context::DeviceContext,
};

const BLOCK_SIZE: usize = 256;
/// Must equal `CHAINS` in `kernels.cu`.
const CHAIN_COUNT: usize = 32;

fn build_call(entry: &str, thread_count: usize) -> KernelCall {
    KernelCall::from_built_in_entry(entry, BLOCK_SIZE as u32, (thread_count / BLOCK_SIZE) as u32)
}

/// Returns a sample whose `metric` is `amount` per nanosecond, which equals billions per second.
fn build_rate_sample(metric: &str, amount: usize, time: Nanos) -> Sample {
    Sample {
        metrics: [(metric.into(), amount as f64 / time.as_f64().max(1.0))].into(),
        ..build_sample(time.max(Nanos(1)))
    }
}

fn require_correct_result(is_correct: bool, operation: &str) -> Result<(), WorkerError> {
    if is_correct {
        Ok(())
    } else {
        Err(WorkerError::from_fatal_failure(
            Status::WrongResult,
            format!("the {operation} probe produced a wrong result"),
        ))
    }
}

pub fn measure_bandwidth<D: Timer + Verification + Probes>(
    context: &DeviceContext<D>,
    direction: CopyDirection,
) -> Result<TimingResult, WorkerError> {
    let device = context.device;
    let target_bytes: u64 = if device.device_info().cpu { 64 << 20 } else { 512 << 20 };
    let byte_count = 1
        << target_bytes.min(device.get_capacity().total_bytes / 32).min(device.get_capacity().max_buffer_bytes).ilog2();
    let mut data = vec![0; byte_count];
    SmallRng::seed_from_u64(0).fill(&mut data[..]);
    let mut host = device.allocate_pinned(byte_count)?;
    let mut memory = device.allocate_buffer(byte_count)?;
    let measure_copy = |copy: &mut dyn FnMut() -> Result<(), WorkerError>| {
        context.sample_probe(StoppingRule::PROBE, || {
            Ok(build_rate_sample("gb_per_s", byte_count, time_on_host(&mut *copy)?.0))
        })
    };
    let timing = match direction {
        CopyDirection::HostToDevice => {
            host.copy_from_slice(&data);
            let timing = measure_copy(&mut || device.write_buffer(&mut memory, GUARD_BYTES, &host))?;
            host.fill(0);
            device.read_buffer(&memory, GUARD_BYTES, &mut host).map(|()| timing)?
        }
        CopyDirection::DeviceToHost => {
            device.write_buffer(&mut memory, GUARD_BYTES, &data)?;
            measure_copy(&mut || device.read_buffer(&memory, GUARD_BYTES, &mut host))?
        }
        CopyDirection::DeviceToDevice => {
            device.write_buffer(&mut memory, GUARD_BYTES, &data)?;
            let mut target = device.allocate_buffer(byte_count)?;
            device.fill_buffer(&mut target, GUARD_BYTES, byte_count, 0)?;
            device.prepare_timing()?;
            let program = context.compile_probe("copy")?;
            let call = build_call("copy", byte_count / 16);
            let launch = [KernelLaunch {
                program: &program,
                call: &call,
                args: vec![ArgumentValue::Buffer(&memory), ArgumentValue::Buffer(&target)],
            }];
            device.run_launch(&launch[0], &|_| {})?;
            let timing = context.sample_probe(StoppingRule::PROBE, || {
                device.clear_cache()?;
                // Each byte is read once and written once.
                Ok(build_rate_sample("gb_per_s", 2 * byte_count, device.time_launches(&launch, false)?.total_ns))
            })?;
            device.read_buffer(&target, GUARD_BYTES, &mut host).map(|()| timing)?
        }
    };
    require_correct_result(*host == *data, "copy").map(|()| timing)
}

pub fn measure_flops<D: Timer + Verification + Probes>(
    context: &DeviceContext<D>,
) -> Result<TimingResult, WorkerError> {
    let device = context.device;
    let device_info = context.device.device_info();
    // Launch many waves of blocks, so that the last, partial wave has little effect.
    let thread_count =
        BLOCK_SIZE * device_info.target.properties.compute_units as usize * if device_info.cpu { 8 } else { 128 };
    let step_count: usize = if device_info.cpu { 4096 } else { 1024 };
    let mut sums = device.allocate_buffer(4 * thread_count)?;
    device.fill_buffer(&mut sums, GUARD_BYTES, 4 * thread_count, 0)?;
    device.prepare_timing()?;
    let program = context.compile_probe("multiply_add")?;
    let call = build_call("multiply_add", thread_count);
    let scalars = [1f32.to_le_bytes(), 1f32.to_le_bytes(), (step_count as i32).to_le_bytes()]
        .map(|bytes| ArgumentValue::Scalar(bytes.into()));
    let launch = [KernelLaunch {
        program: &program,
        call: &call,
        args: [ArgumentValue::Buffer(&sums)].into_iter().chain(scalars).collect(),
    }];
    device.run_launch(&launch[0], &|_| {})?;
    let operation_count = 2 * CHAIN_COUNT * step_count * thread_count;
    let timing = context.sample_probe(StoppingRule::PROBE, || {
        Ok(build_rate_sample("gflops", operation_count, device.time_launches(&launch, false)?.total_ns))
    })?;

    let mut bytes = vec![0; 4 * thread_count];
    device.read_buffer(&sums, GUARD_BYTES, &mut bytes)?;
    let compute_expected_sum = |thread: usize| {
        ((CHAIN_COUNT * (step_count + thread % 2) + CHAIN_COUNT * (CHAIN_COUNT - 1) / 2) as f32).to_le_bytes()
    };
    let is_correct = bytes.chunks(4).enumerate().all(|(thread, sum)| sum == compute_expected_sum(thread));
    require_correct_result(is_correct, "multiply-add").map(|()| timing)
}
