//! Reads Kernel Tuner's cache files, in which times are in milliseconds.

use benchfleet_shared::{
    measurement::{Nanos, Status},
    validation::{ErrorPath, ValidationError},
    values::Problem,
};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    json::{convert_parameter, deserialize_value},
    results::{ImportedResults, ResultRecord},
};

/// The sentinel that old releases wrote as the time of a failure.
const FAILURE_SENTINEL: f64 = 1e20;

/// Parses the complete entries of a truncated cache. An interrupted run truncates the file after an entry and its
/// comma, or in the middle of an entry.
pub fn parse_truncated_cache(text: &str) -> Option<Value> {
    let braces_from_end = text.rmatch_indices(['}', '{']).take(4);
    let candidates =
        braces_from_end.flat_map(|(index, _)| ["}}", "}"].map(|braces| format!("{}{braces}", &text[..=index])));
    let is_complete = |document: &Value| {
        document["cache"]
            .as_object()
            .is_some_and(|cache| cache.values().all(|entry| entry.as_object().is_some_and(|fields| !fields.is_empty())))
    };
    candidates.filter_map(|text| serde_json::from_str(&text).ok()).find(is_complete)
}

pub fn parse_cache(document: &Value) -> Result<ImportedResults, ValidationError> {
    let names: Vec<String> = deserialize_value(&document["tune_params_keys"]).at_path("tune_params_keys")?;
    let cache =
        document["cache"].as_object().ok_or_else(|| ValidationError::new("cache", "the value must be an object"))?;
    let objective = document["objective"].as_str().unwrap_or("time");
    let records = cache.iter().map(|(key, entry)| {
        let compile_time =
            entry["compile_time"].as_f64().map(|milliseconds| Nanos::from_f64(milliseconds.max(0.0) * 1e6));
        let record = parse_entry(&names, objective, entry).at_path(format!("cache[\"{key}\"]"));
        record.map(|record| ResultRecord { compile_time, ..record })
    });
    Ok(ImportedResults {
        device: document["device_name"].as_str().map(str::trim).filter(|name| !name.is_empty()).map(Into::into),
        problem: parse_problem(&document["problem_size"]),
        records: records.try_collect()?,
    })
}

fn parse_problem(size: &Value) -> Problem {
    let sizes = match size {
        Value::Null => Vec::new(),
        Value::Array(sizes) => sizes.iter().map(convert_parameter).collect(),
        _ => vec![convert_parameter(size)],
    };
    let format_name =
        |axis: usize| ["x", "y", "z"].get(axis).map_or(format!("size_{axis}"), |axis| format!("size_{axis}"));
    sizes.into_iter().enumerate().map(|(axis, size)| (format_name(axis), size)).collect()
}

fn parse_entry(names: &[String], objective: &str, entry: &Value) -> Result<ResultRecord, ValidationError> {
    let read_parameter = |name: &String| {
        entry
            .get(name)
            .map(|value| (name.clone(), convert_parameter(value)))
            .ok_or_else(|| ValidationError::from_message(format!("the entry has no `{name}`")))
    };
    let params = names.iter().map(read_parameter).try_collect()?;
    let timestamp = entry["timestamp"].as_str();
    if let Some(failure) = ["__error__", "time", objective].iter().find_map(|key| entry[*key].as_str()) {
        if failure.trim().parse::<f64>().is_ok() {
            return Err(ValidationError::from_message(format!(
                "the number \"{failure}\" is in quotes, but a string denotes a failure"
            )));
        }
        let status = if failure.contains("Compilation") { Status::CompileError } else { Status::LaunchError };
        return ResultRecord::from_failure(params, status, failure, timestamp);
    }
    let time = entry["time"].as_f64();
    if time >= Some(FAILURE_SENTINEL) {
        return ResultRecord::from_failure(params, Status::LaunchError, "Kernel Tuner recorded a failure", timestamp);
    }
    let times: Option<Vec<f64>> = deserialize_value(&entry["times"]).at_path("times")?;
    let times = times
        .filter(|times| !times.is_empty())
        .or(time.map(|time| vec![time]))
        .ok_or_else(|| ValidationError::from_message("the entry has no `time`"))?;
    ResultRecord::from_times(params, &times, 1e6, timestamp)
}
