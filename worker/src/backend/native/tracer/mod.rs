//! Reads each kernel dispatch's own start and end from the vendor's tracing interface. Unlike two events, these
//! include none of the timer's own cost.

mod cupti;
mod hip;

use std::{
    ffi::c_int,
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use benchfleet_shared::{
    device::Backend,
    measurement::{BenchTime, Nanos},
};
use benchfleet_worker_protocol::WorkerError;

use super::driver::Driver;

/// Records may arrive from another thread after the stream has been synchronised.
const RECORD_TIMEOUT: Duration = Duration::from_millis(10);

/// The amount by which the records' span may exceed the events' time, which is an `f32` from a coarser clock.
const EVENT_ERROR_NANOS: f64 = 2000.0;
const EVENT_ERROR_RATIO: f64 = 1.001;

/// The events add their own cost, but less than this, and than the span itself.
const MAX_EVENT_OVERHEAD_NANOS: f64 = 200_000.0;

/// The dispatches that have been reported and not yet taken. The vendors' callbacks have no context argument.
static DISPATCHES: Mutex<Vec<Dispatch>> = Mutex::new(Vec::new());

fn lock_dispatches() -> MutexGuard<'static, Vec<Dispatch>> {
    DISPATCHES.lock().expect("no callback panics")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dispatch {
    start_ns: u64,
    end_ns: u64,
}

/// A source of [`Dispatch`] records.
pub trait Tracer {
    /// Starts to record every kernel of this process.
    fn start_tracing(&self) -> Result<(), WorkerError>;

    /// Delivers the records that the driver has buffered.
    fn flush_records(&self);
}

/// Returns the name of the backend's tracer, which is part of the stack of a device that uses it.
pub fn get_tracer_name(backend: Backend) -> &'static str {
    if backend == Backend::Hip { "dispatch tracer" } else { "cupti" }
}

/// Returns `None` if the tracing interface for a driver of version `major` is not installed.
pub fn load_tracer(driver: &Driver, major: c_int) -> Option<&'static dyn Tracer> {
    Some(match driver.backend {
        Backend::Hip => Box::leak(Box::new(hip::HipTracer::load_callback_setter(driver)?)),
        _ => Box::leak(Box::new(cupti::CuptiTracer::load_library(major)?)),
    })
}

/// Takes all records, in order of time, once there are `launch_count` of them or the timeout has passed.
pub fn take_dispatches(tracer: &dyn Tracer, launch_count: usize) -> Vec<Dispatch> {
    let start_time = Instant::now();
    tracer.flush_records();
    while lock_dispatches().len() < launch_count && start_time.elapsed() < RECORD_TIMEOUT {
        std::thread::yield_now();
        tracer.flush_records();
    }
    let mut dispatches = std::mem::take(&mut *lock_dispatches());
    dispatches.sort();
    dispatches
}

/// Returns the time of the last `timed_count` of `dispatches`, or `None` unless there is one for each of `launch_count`
/// launches and their span agrees with `event_time`.
pub fn compute_traced_time(
    dispatches: &[Dispatch],
    launch_count: usize,
    timed_count: usize,
    event_time: Nanos,
) -> Option<BenchTime> {
    let timed = &dispatches[(dispatches.len() == launch_count).then(|| launch_count - timed_count)?..];
    let compute_span = |first: &Dispatch, last: &Dispatch| {
        (first.start_ns > 0 && last.end_ns > first.start_ns)
            .then(|| Nanos((last.end_ns - first.start_ns).cast_signed()))
    };
    let total_ns = compute_span(timed.first()?, timed.last()?)?;
    let kernel_ns = timed.iter().map(|dispatch| compute_span(dispatch, dispatch)).collect::<Option<_>>()?;
    let min_ns = (event_time.as_f64() - MAX_EVENT_OVERHEAD_NANOS) / 2.0;
    (min_ns..=event_time.as_f64() * EVENT_ERROR_RATIO + EVENT_ERROR_NANOS)
        .contains(&total_ns.as_f64())
        .then_some(BenchTime { total_ns, kernel_ns })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_used_only_if_they_are_complete_and_fit_within_the_events() {
        let dispatches =
            [(5, 900), (1000, 4000), (5000, 11_000)].map(|(start_ns, end_ns)| Dispatch { start_ns, end_ns });
        let expected = BenchTime { total_ns: Nanos(10_000), kernel_ns: vec![Nanos(3000), Nanos(6000)] };
        assert_eq!(compute_traced_time(&dispatches, 3, 2, Nanos(14_000)), Some(expected));
        assert_eq!(compute_traced_time(&dispatches, 4, 2, Nanos(14_000)), None);
        assert_eq!(compute_traced_time(&dispatches, 3, 2, Nanos(7000)), None);
        assert_eq!(compute_traced_time(&dispatches, 3, 2, Nanos(1_000_000)), None);
        assert_eq!(compute_traced_time(&[Dispatch { start_ns: 0, end_ns: 0 }], 1, 1, Nanos(7000)), None);
    }
}
