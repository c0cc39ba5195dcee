//! The reasons why a result file is rejected.

use benchfleet_shared::{text_file::ReadError, validation::ValidationError, values::Problem};

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the file is not JSON: {0}")]
    Json(serde_json::Error),
    #[error(
        "the file is not a Kernel Tuner cache, a T4 file, Google Benchmark or nvbench JSON, or a rocprofv3 kernel trace"
    )]
    UnknownFormat,
    /// The format is recognised, and a value in the file is invalid.
    #[error(transparent)]
    Invalid(#[from] ValidationError),
    #[error("the file names no device; set one with --device-class NAME")]
    MissingDevice,
    #[error("the file has no results")]
    NoResults,
    #[error("{problem} failed: {message}")]
    BenchmarkFailed { problem: Problem, message: String },
}
