//! The implementations of the commands.

pub mod check;
pub mod doctor;
mod import;
pub mod init;
pub mod nightly;
pub mod query;
pub mod run;
mod schedule;
pub mod serve;
pub mod simulate;
mod table;
mod upload;
