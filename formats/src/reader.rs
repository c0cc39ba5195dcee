//! Recognises the format of a result file, and calls its reader.

use std::path::Path;

use benchfleet_shared::{
    measurement::{BenchTime, Nanos, Status},
    text_file::read_text,
};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    FormatError, ImportedResults, google_benchmark, json::replace_non_finite_numbers, kernel_tuner, nvbench, rocprof,
    t4,
};

/// The maximum size of a file after decompression.
const MAX_FILE_BYTES: u64 = 2 << 30;

pub fn parse_results(text: &str) -> Result<ImportedResults, FormatError> {
    if !text.trim_start().starts_with(['{', '[']) {
        return rocprof::parse_trace(text)?.ok_or(FormatError::UnknownFormat);
    }
    let text = &replace_non_finite_numbers(text);
    let document: Value = serde_json::from_str(text)
        .or_else(|error| kernel_tuner::parse_truncated_cache(text).filter(|_| error.is_eof()).ok_or(error))
        .map_err(FormatError::Json)?;
    let has_key = |key| document.get(key).is_some();
    let read_document = if has_key("cache") {
        kernel_tuner::parse_cache
    } else if has_key("results") {
        t4::parse_results
    } else if has_key("benchmarks") && has_key("devices") {
        nvbench::parse_results
    } else if has_key("benchmarks") {
        google_benchmark::parse_results
    } else {
        return Err(FormatError::UnknownFormat);
    };
    Ok(read_document(&document)?)
}

pub fn read_file(path: &Path) -> Result<ImportedResults, FormatError> {
    parse_results(&read_text(path, MAX_FILE_BYTES)?)
}

/// Reads a file as the result of one program. Multiple benchmarks are treated as kernels, and their sum as the total.
pub fn read_times(path: &Path) -> Result<Vec<BenchTime>, FormatError> {
    let records = read_file(path)?.records;
    if let Some(failed) = records.iter().find(|record| record.status != Status::Ok) {
        return Err(FormatError::BenchmarkFailed {
            problem: failed.problem.clone(),
            message: failed.message.clone().unwrap_or_default(),
        });
    }
    let kernel_ns = records.iter().map(|record| Nanos::compute_median(record.times.iter().copied())).collect_vec();
    match &records[..] {
        [] => Err(FormatError::NoResults),
        [record] => Ok(record.iter_samples().collect()),
        _ => Ok(vec![BenchTime {
            total_ns: Nanos::from_f64(kernel_ns.iter().map(|time| time.as_f64()).sum()),
            kernel_ns,
        }]),
    }
}
