//! Times verified descriptors in shuffled, interleaved rounds.

use std::time::{Duration, Instant};

use benchfleet_shared::{
    job::VerificationOracle,
    measurement::{BenchTime, Nanos, Sample},
    values::Descriptor,
};
use benchfleet_tuning::trial::{StoppingRule, WARM_UP};
use benchfleet_worker_protocol::{InputSet, Phase, Subject, TimingResult, VerificationResult, WorkerError};
use benchfleet_workload::kernel::CacheState;
use itertools::Itertools;
use rand::seq::SliceRandom;

use super::{
    rounds,
    session::{CompiledTrial, ProblemSession},
    telemetry,
};
use crate::{
    backend::{Timer, Verification},
    verification::{VerifiedDescriptor, Verifier},
};

/// The approximate idle time after which a GPU lowers its clock frequencies.
const IDLE_DOWNCLOCK_DELAY: Duration = Duration::from_millis(100);

/// A timed execution is verified if it takes less than this share of the fastest verified one, because it may have
/// skipped its work.
const SUSPICIOUS_TIME_RATIO: f64 = 0.8;

fn is_warmed_up<D: Timer + Verification>(session: &ProblemSession<D>, instant: Instant) -> bool {
    session.device.device_info().cpu
        || session.last_busy_at.is_some_and(|last_busy_at| instant - last_busy_at < IDLE_DOWNCLOCK_DELAY)
}

pub fn verify_descriptor<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    params: &Descriptor,
    oracle: &VerificationOracle,
    input_set: InputSet,
) -> Result<VerificationResult, WorkerError> {
    let (time, end_time) = verifier.verify_descriptor(params, oracle, input_set)?;
    let session = &mut verifier.session;
    let duration = Duration::from_nanos(time.total_ns.0.unsigned_abs());
    let reading = session.sensors.read_telemetry();
    let is_warm = is_warmed_up(session, end_time.checked_sub(duration).unwrap_or(end_time)) || duration > 4 * WARM_UP;
    if is_warm || duration > WARM_UP {
        session.last_busy_at = Some(end_time);
    }
    let is_valid_sample =
        is_warm && reading.detect_interference().is_none() && session.check_timeout(time.total_ns).is_ok();
    Ok(VerificationResult { time, conditions: telemetry::summarize_conditions(&[reading], 0), is_valid_sample })
}

/// A descriptor in the rounds.
struct TimedTrial<'a, D: Verification> {
    params: &'a Descriptor,
    compiled: CompiledTrial<D>,
    subject: Subject,
}

pub fn time_descriptors<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    descriptors: &[Descriptor],
    rule: StoppingRule,
    verifies_samples: bool,
) -> Result<Vec<TimingResult>, WorkerError> {
    let mut trials = Vec::new();
    for (index, params) in descriptors.iter().enumerate() {
        let subject = Subject::Descriptor(index);
        trials.push(TimedTrial { params, compiled: verifier.session.build_trial(params, subject)?, subject });
        let oracle = get_verified(verifier, params)?.oracle.clone();
        verifier.prepare_inputs(params, &oracle, InputSet::Primary)?;
    }
    verifier.session.channel.report_step(Subject::Descriptor(0), Phase::Prepare);
    verifier.session.device.prepare_timing()?;
    let sensors = verifier.session.sensors;
    let is_warm = is_warmed_up(&verifier.session, Instant::now());
    let timings = rounds::collect_samples(
        trials.len(),
        rule,
        is_warm,
        || sensors.read_telemetry(),
        |round_index| run_round(verifier, &trials, verifies_samples && round_index.is_some_and(is_verified_round)),
    );
    verifier.session.last_busy_at = Some(Instant::now());
    timings
}

fn get_verified<'a, D: Verification>(
    verifier: &'a Verifier<D>,
    params: &Descriptor,
) -> Result<&'a VerifiedDescriptor, WorkerError> {
    verifier
        .get_verified(params)
        .ok_or_else(|| WorkerError::from_infrastructure(format!("{params} must be verified before it is timed")))
}

/// Selects the first five rounds, and then two consecutive ones each time that the count doubles.
fn is_verified_round(round_index: usize) -> bool {
    round_index.is_power_of_two() || (round_index + 1).is_power_of_two()
}

/// Returns one sample for each of `trials`. They run in random order, so that none always has the same predecessor.
fn run_round<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    trials: &[TimedTrial<D>],
    is_verified: bool,
) -> Result<Vec<Sample>, WorkerError> {
    let mut order = (0..trials.len()).collect_vec();
    order.shuffle(&mut rand::rng());
    let times =
        order.into_iter().map(|index| measure_sample(verifier, &trials[index], is_verified).map(|time| (index, time)));
    let times: Vec<_> = times.try_collect()?;
    Ok(times.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, time)| time.into()).collect())
}

fn measure_sample<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    trial: &TimedTrial<D>,
    is_verified: bool,
) -> Result<BenchTime, WorkerError> {
    let timed_calls = trial.compiled.plan.calls.iter().filter(|call| call.timed).collect_vec();
    let mut time = time_execution(verifier, trial, false)?;
    if time.total_ns <= Nanos(0) {
        return Err(WorkerError::from_infrastructure(format!(
            "the driver reported a non-positive time of {} ns",
            time.total_ns.0
        )));
    }
    verifier.session.check_timeout(time.total_ns)?;
    let fastest_verified_time = get_verified(verifier, trial.params)?.fastest_time;
    if is_verified || time.total_ns.as_f64() < SUSPICIOUS_TIME_RATIO * fastest_verified_time.as_f64() {
        verify_timed_execution(verifier, trial, time.total_ns)?;
    }
    // Events between the kernels would increase the total, so the per-kernel times come from a second execution.
    if time.kernel_ns.len() < timed_calls.len() {
        time.kernel_ns = time_execution(verifier, trial, true)?.kernel_ns;
    }
    let mut kernel_ns = vec![Nanos(0); trial.compiled.plan.launch_count];
    for (call, kernel_time) in timed_calls.iter().zip(time.kernel_ns) {
        kernel_ns[call.index] = kernel_time;
    }
    Ok(BenchTime { total_ns: time.total_ns, kernel_ns })
}

/// Completes the execution that has just been timed with its untimed trailing launches, and verifies its outputs.
fn verify_timed_execution<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    trial: &TimedTrial<D>,
    time: Nanos,
) -> Result<(), WorkerError> {
    let session = &verifier.session;
    let calls = trial.compiled.plan.calls.iter();
    for call in calls.skip_while(|call| !call.timed).filter(|call| !call.timed) {
        session.channel.report_step(trial.subject, Phase::Execute);
        session.device.run_launch(&session.build_launch(&trial.compiled, call), &|_| {})?;
    }
    verifier.session.last_busy_at = Some(Instant::now());
    verifier.verify_execution(trial.params, &trial.compiled, trial.subject, time)?;
    // Comparing large outputs leaves the device idle for long enough to lower its clock frequencies.
    let start_time = Instant::now();
    while !is_warmed_up(&verifier.session, start_time) && start_time.elapsed() < WARM_UP {
        time_execution(verifier, trial, false)?;
    }
    Ok(())
}

fn time_execution<D: Timer + Verification>(
    verifier: &mut Verifier<D>,
    trial: &TimedTrial<D>,
    per_kernel: bool,
) -> Result<BenchTime, WorkerError> {
    let modified_buffers = get_verified(verifier, trial.params)?.modified_buffers.clone();
    let TimedTrial { compiled, subject, .. } = trial;
    let session = &mut verifier.session;
    session.channel.report_step(*subject, Phase::Inspect);
    session.restore_state(compiled)?;
    session.buffers.mark_dirty(&modified_buffers);
    // Report the step before clearing the cache, so that the agent is idle again when the kernels start.
    session.channel.report_step(*subject, Phase::Execute);
    for call in compiled.plan.calls.iter().take_while(|call| !call.timed) {
        session.device.run_launch(&session.build_launch(compiled, call), &|_| {})?;
    }
    let timed_calls = compiled.plan.calls.iter().filter(|call| call.timed);
    let launches = timed_calls.map(|call| session.build_launch(compiled, call)).collect_vec();
    if session.kernel.cache == CacheState::Cold {
        session.device.clear_cache()?;
    }
    session.device.time_launches(&launches, per_kernel)
}
