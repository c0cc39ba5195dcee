//! The error type of a worker, from its backends to the agent.

use std::fmt::Display;

use benchfleet_shared::measurement::{Failure, Status};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}")]
pub struct WorkerError {
    pub kind: ErrorKind,
    /// The code that the worker was running. The agent sets it from the last step that the worker reported.
    pub subject: Subject,
    /// Whether the worker's memory or its driver may be corrupted.
    pub requires_restart: bool,
    /// Whether the machine can cause the same error, so that it counts only if a new worker can launch a kernel.
    pub requires_device_test: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum ErrorKind {
    /// The subject itself failed.
    #[error("{}: {}", .0.status, .0.message)]
    Trial(Failure),
    /// No descriptor can be measured on this problem.
    #[error("{0}")]
    Workload(String),
    /// The expected outputs cannot tell a correct kernel from an incomplete one.
    #[error("{0}")]
    InconclusiveOracle(String),
    /// The machine failed, so the trial is queued again.
    #[error("{0}")]
    Infrastructure(String),
    /// The machine failed before any of the workload's code ran.
    #[error("{0}")]
    DeviceUnusable(String),
    #[error("another process is using the GPU")]
    DeviceBusy,
    #[error("a device or its stack has changed")]
    DeviceChanged,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// The descriptor at this index of the request.
    Descriptor(usize),
    /// The reference, or the consensus descriptor that replaces it.
    Reference,
}

impl WorkerError {
    pub fn new(kind: ErrorKind, requires_restart: bool) -> Self {
        Self { kind, subject: Subject::Descriptor(0), requires_restart, requires_device_test: false }
    }

    /// Returns a trial's failure after which the worker can be reused.
    pub fn from_failure(status: Status, message: impl Display) -> Self {
        Self::new(ErrorKind::Trial(Failure::new(status, message)), false)
    }

    /// Returns a trial's failure after which the worker must be replaced.
    pub fn from_fatal_failure(status: Status, message: impl Display) -> Self {
        ErrorKind::Trial(Failure::new(status, message)).into()
    }

    pub fn from_workload(message: impl Display) -> Self {
        Self::new(ErrorKind::Workload(message.to_string()), false)
    }

    pub fn from_infrastructure(message: impl Display) -> Self {
        ErrorKind::Infrastructure(message.to_string()).into()
    }

    /// Returns the failure's status if `kind` is `ErrorKind::Trial`.
    pub fn get_trial_status(&self) -> Option<Status> {
        if let ErrorKind::Trial(failure) = &self.kind { Some(failure.status) } else { None }
    }
}

impl From<ErrorKind> for WorkerError {
    fn from(kind: ErrorKind) -> Self {
        Self::new(kind, true)
    }
}
