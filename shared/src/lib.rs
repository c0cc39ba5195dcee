//! The types that every part of benchfleet uses: ids, values, devices, measurements, statistics and API bodies.

pub mod api;
#[cfg(feature = "client")]
pub mod client;
pub mod comparison;
pub mod csv;
pub mod device;
pub mod finding;
pub mod fleet;
#[cfg(test)]
mod golden_tests;
pub mod ids;
pub mod job;
pub mod measurement;
pub mod overhead;
pub mod pagination;
pub mod parameter_sensitivity;
#[cfg(feature = "periodic")]
pub mod periodic;
pub mod pick;
pub mod portfolio;
pub mod precision;
pub mod report;
pub mod schedule;
mod schema;
pub mod stats;
pub mod suggest;
pub mod table;
pub mod text_file;
pub mod validation;
pub mod values;
