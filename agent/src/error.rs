//! Errors that terminate the agent. The failure of one job or one descriptor does not.

use std::{io, path::PathBuf};

use benchfleet_shared::client;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no device was found on this machine:\n{0}")]
    NoDevice(String),
    #[error("a device or its stack has changed")]
    DeviceChanged,
    #[error("another process has been using the GPU for {0:?}; stop that process and retry")]
    DeviceBusy(std::time::Duration),
    #[error("the device cannot be used: {0}")]
    DeviceUnusable(String),
    #[error("{0}")]
    SpoolFull(String),

    #[error("cannot prepare the worker environment: {0}")]
    WorkerSetup(io::Error),
    #[error(transparent)]
    Coordinator(#[from] client::Error),
    #[error("cannot use the spool in {}: {cause}", directory.display())]
    Spool { directory: PathBuf, cause: io::Error },
}
