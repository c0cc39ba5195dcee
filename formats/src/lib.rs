//! Reads other tools' files. The format of a result file is recognised from its content.

mod error;
mod google_benchmark;
mod json;
mod kernel_tuner;
mod nvbench;
mod reader;
mod results;
mod rocprof;
pub mod t1;
mod t4;
#[cfg(test)]
mod tests;

pub use self::{
    error::FormatError,
    reader::{read_file, read_times},
    results::ImportedResults,
};
