//! Selects picks from measurements. It is deterministic, reads no clock and does no I/O.

pub mod cell;
pub mod cover;
pub mod finals;
pub mod history;
pub mod nearest;
mod portfolio;
pub mod probes;
pub mod pushed;
pub mod serving;
pub mod speeds;
pub mod standings;
pub mod summary;
