//! The coordinator's decisions about runs, devices and nightly checks, as pure functions of what the store reads.
//!
//! The decisions about descriptors and times are in `benchfleet-tuning`.

pub mod devices;
pub mod rechecks;
pub mod runs;
pub mod webhook;
