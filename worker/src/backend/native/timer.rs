//! Times launches between events, on a stream that a gate kernel blocks until all launches are enqueued. Without the
//! gate, the device would reach the first event while the host is still launching, and measure that delay.
//!
//! If a tracer's records agree with the events, they replace them.

use benchfleet_shared::measurement::{BenchTime, Nanos};
use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::plan::CompilationUnit;
use itertools::Itertools;

use super::{
    LoadedProgram, NativeDevice, build_infrastructure_error, classify_execution_error,
    driver::{Handle, call_driver},
    resources::{OwnedResource, PinnedMemory},
    tracer,
    tracer::Tracer,
};
use crate::backend::{
    support::{compute_eviction_bytes, get_or_try_init},
    traits::{KernelLaunch, Runtime, Timer},
};

pub const GATE_SOURCE: &str = include_str!("gate.cu");

/// A tracer that fails for this many samples in a row is no longer used.
const MAX_CONSECUTIVE_MISSES: u32 = 6;

pub fn build_gate_unit() -> CompilationUnit {
    CompilationUnit::from_built_in_entries(&["gate"])
}

pub struct EventTimer {
    gate: LoadedProgram,
    signal: PinnedMemory,
    sequence_number: u32,
    events: Vec<OwnedResource<Handle>>,
    tracer: Option<&'static dyn Tracer>,
    /// The number of consecutive executions whose records were rejected.
    miss_count: u32,
}

impl EventTimer {
    pub fn new(device: &NativeDevice) -> Result<Self, WorkerError> {
        let gate = device.compile_program(GATE_SOURCE, &build_gate_unit());
        let gate = gate.map_err(|error| {
            WorkerError::from_infrastructure(format!("cannot load the timer's `gate` kernel: {}", error.kind))
        })?;
        let timer = Self {
            gate,
            signal: device.driver.allocate_pinned(4096).map_err(build_infrastructure_error)?,
            sequence_number: 0,
            events: Vec::new(),
            tracer: device.handle.tracer.filter(|tracer| tracer.start_tracing().is_ok()),
            miss_count: 0,
        };
        device.untraced_launch_count.set(0);
        // Drivers load a kernel at its first launch, so launch the gate kernel once here, without blocking.
        timer.enqueue_gate(device)?;
        device.synchronize_stream().map(|()| timer)
    }

    fn enqueue_gate(&self, device: &NativeDevice) -> Result<(), WorkerError> {
        device
            .launch_kernel(
                self.gate.functions["gate"],
                [1; 3],
                [1; 3],
                0,
                &[self.signal.address, self.sequence_number.into()],
            )?
            .map_err(classify_execution_error)
    }

    /// Returns the time from the tracer's records of the last `timed_count` launches, if they agree with `event_time`.
    fn read_traced_time(&mut self, device: &NativeDevice, timed_count: usize, event_time: Nanos) -> Option<BenchTime> {
        let launch_count = device.untraced_launch_count.take();
        let dispatches = tracer::take_dispatches(self.tracer?, launch_count);
        // A late record must not pass for that of a later launch.
        device.untraced_launch_count.set(launch_count.saturating_sub(dispatches.len()));
        let time = tracer::compute_traced_time(&dispatches, launch_count, timed_count, event_time);
        self.miss_count = if time.is_some() { 0 } else { self.miss_count + 1 };
        self.tracer.take_if(|_| self.miss_count >= MAX_CONSECUTIVE_MISSES);
        time
    }

    fn time_with_events(
        &mut self,
        device: &NativeDevice,
        launches: &[KernelLaunch<NativeDevice>],
        per_kernel: bool,
    ) -> Result<BenchTime, WorkerError> {
        let driver = device.driver;

        let batches = launches.chunks(if per_kernel { 1 } else { launches.len() }).collect_vec();
        while self.events.len() <= batches.len() {
            self.events.push(driver.create_event().map_err(build_infrastructure_error)?);
        }
        self.sequence_number = self.sequence_number.wrapping_add(1);
        let events = &self.events[..=batches.len()];
        let enqueue_all = || {
            self.enqueue_gate(device)?;
            device.record_event(&events[0])?;
            batches.iter().zip(&events[1..]).try_for_each(|(batch, end)| {
                batch.iter().try_for_each(|launch| device.enqueue_launch(launch))?;
                device.record_event(end)
            })
        };
        let enqueue_result = enqueue_all();
        self.signal.store_signal(self.sequence_number);
        device.synchronize_stream().and(enqueue_result)?;

        let kernel_intervals = events.iter().tuple_windows().filter(|_| batches.len() == launches.len());
        Ok(BenchTime {
            total_ns: device.get_elapsed_time(&events[0], &events[batches.len()])?,
            kernel_ns: kernel_intervals.map(|(start, end)| device.get_elapsed_time(start, end)).try_collect()?,
        })
    }
}

impl NativeDevice {
    pub(super) fn record_event(&self, event: &OwnedResource<Handle>) -> Result<(), WorkerError> {
        // SAFETY: the event is alive, and `self` owns the stream.
        unsafe { call_driver!(self.driver, record_event(event.raw, self.get_stream()?)) }
            .map_err(classify_execution_error)
    }

    /// Both events must have completed.
    pub(super) fn get_elapsed_time(
        &self,
        start: &OwnedResource<Handle>,
        end: &OwnedResource<Handle>,
    ) -> Result<Nanos, WorkerError> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the pointer refers to a local float.
        unsafe { call_driver!(self.driver, get_elapsed_time(&mut milliseconds, start.raw, end.raw)) }
            .map_err(classify_execution_error)?;
        Ok(Nanos::from_f64(f64::from(milliseconds) * 1e6))
    }
}

impl Timer for NativeDevice {
    fn prepare_timing(&self) -> Result<(), WorkerError> {
        if self.event_timer.borrow().is_none() {
            self.event_timer.replace(Some(EventTimer::new(self)?));
        }
        Ok(())
    }

    fn get_timer_name(&self) -> &'static str {
        let is_traced =
            self.event_timer.borrow().as_ref().is_some_and(|timer| timer.tracer.is_some() && timer.miss_count == 0);
        if is_traced { tracer::get_tracer_name(self.driver.backend) } else { "events" }
    }

    fn clear_cache(&self) -> Result<(), WorkerError> {
        let byte_count = compute_eviction_bytes(&self.device_info, self.handle.cache_bytes);
        self.enqueue_fill(
            get_or_try_init(&self.eviction_buffer, || {
                self.driver.allocate_memory(byte_count).map_err(build_infrastructure_error)
            })?
            .raw,
            byte_count,
            0,
        )
    }

    fn time_launches(&self, launches: &[KernelLaunch<Self>], per_kernel: bool) -> Result<BenchTime, WorkerError> {
        let mut timer = self.event_timer.borrow_mut();
        let timer = timer.as_mut().expect("`prepare_timing` was called");
        let event_time = timer.time_with_events(self, launches, per_kernel)?;
        Ok(timer.read_traced_time(self, launches.len(), event_time.total_ns).unwrap_or(event_time))
    }
}
