//! The tuning logic: search, the trial loop, pick selection and change detection.
//!
//! This crate does no I/O and reads no clock. Its results depend only on its inputs, so any coordinator can resume a
//! search from the stored rows, and `simulate` runs the same code as the fleet.

pub mod detection;
pub mod eligibility;
mod gaussian_process;
pub mod reuse;
pub mod search;
pub mod selection;
pub mod simulation;
pub mod trial;
