//! Times launches with the profiling events of the kernels themselves.

use benchfleet_shared::measurement::BenchTime;
use benchfleet_worker_protocol::WorkerError;
use itertools::Itertools;
use opencl3::{
    error_codes::ClError,
    event::{CL_COMPLETE, Event, create_user_event, set_user_event_status},
};

use super::{OpenClDevice, build_infrastructure_error, classify_execution_error};
use crate::backend::{
    opencl::{compute_duration, get_event_interval},
    support::compute_eviction_bytes,
    traits::{KernelLaunch, Runtime, Timer, Verification},
};

impl Timer for OpenClDevice {
    fn prepare_timing(&self) -> Result<(), WorkerError> {
        Ok(())
    }

    fn get_timer_name(&self) -> &'static str {
        "profiling events"
    }

    fn clear_cache(&self) -> Result<(), WorkerError> {
        let mut eviction_buffer = self.eviction_buffer.borrow_mut();
        if eviction_buffer.is_none() {
            // NVIDIA's driver reports only the L1 cache, and its L2 cache holds up to 128 MiB.
            let unreported_cache_bytes = if self.device_info.cpu { 0 } else { 128 << 20 };
            let byte_count = compute_eviction_bytes(
                &self.device_info,
                self.device.global_mem_cache_size().map_err(build_infrastructure_error)?.max(unreported_cache_bytes),
            );
            *eviction_buffer = Some((self.allocate_buffer(byte_count)?, byte_count / 128 * 128));
        }
        if let Some((memory, byte_count)) = eviction_buffer.as_mut() {
            self.fill_buffer(memory, 0, *byte_count, 0)?;
        }
        Ok(())
    }

    fn time_launches(&self, launches: &[KernelLaunch<Self>], _per_kernel: bool) -> Result<BenchTime, WorkerError> {
        // A user event blocks the launches until all are enqueued, so that host delays do not fall between kernels.
        // PoCL's single-core device runs kernels inside the enqueue call, and would deadlock on that event.
        let is_asynchronous = !self.device_info.cpu || self.device_info.target.properties.compute_units > 1;
        let gate =
            (is_asynchronous && launches.len() > 1).then(|| create_user_event(self.context.get()).map(Event::new));
        let gate = gate.transpose().map_err(|code| build_infrastructure_error(ClError(code)))?;
        let wait_list = gate.iter().map(Event::get).collect_vec();
        let events: Result<Vec<_>, _> = launches.iter().map(|launch| self.enqueue_launch(launch, &wait_list)).collect();
        if let Some(gate) = &gate {
            set_user_event_status(gate.get(), CL_COMPLETE).map_err(|code| build_infrastructure_error(ClError(code)))?;
        }
        self.synchronize_stream()?;

        let intervals: Vec<(u64, u64)> =
            events?.iter().map(get_event_interval).try_collect().map_err(classify_execution_error)?;
        let total_ns = compute_duration((intervals[0].0, intervals[intervals.len() - 1].1));
        Ok(BenchTime { total_ns, kernel_ns: intervals.into_iter().map(compute_duration).collect() })
    }
}
