//! The context of the measurements on an open device.

use benchfleet_shared::measurement::Status;
use benchfleet_worker_protocol::{ErrorKind, WorkerError};

use crate::{backend::Runtime, channel::AgentChannel, telemetry::Sensors};

/// An open device, its sensors and the channel to the agent.
pub struct DeviceContext<'a, D: Runtime> {
    pub device: &'a D,
    pub channel: &'a AgentChannel,
    pub sensors: &'a Sensors,
}

impl<D: Runtime> DeviceContext<'_, D> {
    /// Replaces a timeout or a launch error with `DeviceBusy` if another process is using the GPU, because that process
    /// may have consumed the compute time or the memory.
    pub fn detect_contention<T>(&self, result: Result<T, WorkerError>) -> Result<T, WorkerError> {
        result.map_err(|error| {
            let may_be_contention = matches!(error.get_trial_status(), Some(Status::Timeout | Status::LaunchError));
            if may_be_contention && self.sensors.read_telemetry().detect_interference() == Some(ErrorKind::DeviceBusy) {
                ErrorKind::DeviceBusy.into()
            } else {
                error
            }
        })
    }
}
