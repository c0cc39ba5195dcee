//! Detects performance changes, and attributes each to the software or to one device. It reads no clock and does no
//! I/O.

pub mod causes;
pub mod comparison;
mod detector;
#[cfg(test)]
mod golden_tests;
pub mod overhead;
mod series;
mod steps;
#[cfg(test)]
mod tests;

pub use self::detector::{ChangeDetector, ChangeEvent, SeriesObservation, hash_stack};

/// Microseconds since the Unix epoch.
pub type Micros = i64;

const HOUR: Micros = 3_600_000_000;
