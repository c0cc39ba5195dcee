//! The raw calls that only the probes measure.

use std::{ops::DerefMut, ptr};

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::probe::{StreamKind, StreamPriority};

use super::{
    LoadedProgram, NativeDevice, build_infrastructure_error, classify_execution_error,
    driver::{Handle, call_driver},
    resources::OwnedResource,
};
use crate::backend::{
    native::c_int,
    traits::{Factory, Probes},
};

impl Probes for NativeDevice {
    type Stream = OwnedResource<Handle>;

    fn create_launcher(
        &self,
        program: &LoadedProgram,
        entry: &str,
    ) -> Result<impl Fn() -> Result<(), WorkerError>, WorkerError> {
        let function = program.functions[entry];
        let stream = self.get_stream()?;
        let null = ptr::null_mut();
        Ok(move || {
            // SAFETY: the kernel takes no arguments, and the closure borrows its program.
            let launch_result =
                unsafe { call_driver!(self.driver, launch_kernel(function, 1, 1, 1, 1, 1, 1, 0, stream, null, null)) };
            launch_result.map_err(classify_execution_error)
        })
    }

    fn create_stream_factory(&self, kind: StreamKind) -> Result<Option<impl Factory<Self::Stream>>, WorkerError> {
        let mut lowest_priority = 0;
        let mut highest_priority = 0;
        // SAFETY: both pointers refer to local integers.
        unsafe { call_driver!(self.driver, get_priority_range(&mut lowest_priority, &mut highest_priority)) }
            .map_err(build_infrastructure_error)?;
        let plain_factory = self.driver.get_plain_stream_factory();
        let is_supported = match kind {
            StreamKind::Plain => plain_factory.is_some(),
            StreamKind::Flagged { priority, .. } => priority.is_none() || lowest_priority != highest_priority,
        };
        let create_stream = move || match (kind, &plain_factory) {
            (StreamKind::Flagged { non_blocking, priority }, _) => self.driver.create_stream(
                non_blocking,
                priority.map(|level| if level == StreamPriority::Lowest { lowest_priority } else { highest_priority }),
            ),
            (StreamKind::Plain, plain_factory) => plain_factory.as_ref().expect("the backend supports plain streams")(),
        };
        Ok(is_supported.then_some(move || create_stream().map_err(build_infrastructure_error)))
    }

    fn ignores_priorities(&self) -> bool {
        const HIP_7_16: c_int = 71_600_000;
        self.driver.backend == Backend::Hip && self.handle.driver_version >= HIP_7_16
    }

    fn allocate_pinned(&self, byte_count: usize) -> Result<impl DerefMut<Target = [u8]>, WorkerError> {
        self.driver.allocate_pinned(byte_count).map_err(build_infrastructure_error)
    }
}
