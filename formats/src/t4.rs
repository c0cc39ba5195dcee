//! Reads the T4 results format, which specifies neither the device nor the problem.

use benchfleet_shared::{
    measurement::Status,
    validation::{ErrorPath, NestedPath, ValidationError},
    values::{Descriptor, Problem},
};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    json::{convert_parameter, deserialize_value},
    results::{ImportedResults, ResultRecord, parse_time_unit},
};

pub fn parse_results(document: &Value) -> Result<ImportedResults, ValidationError> {
    // Kernel Tuner writes milliseconds, and its older releases omit the unit.
    let nanos_per_unit =
        parse_time_unit(document["metadata"]["timeunit"].as_str().unwrap_or("ms")).at_path("metadata.timeunit")?;
    let results =
        document["results"].as_array().ok_or_else(|| ValidationError::new("results", "the value must be an array"))?;
    // Some tuners write a `correctness` of 0 for every result that they do not verify.
    let is_correctness_verified =
        results.iter().any(|result| result["invalidity"] == "correct" && read_correctness(result) == Some(true));
    let records = results.iter().enumerate().map(|(index, result)| {
        parse_record(result, nanos_per_unit, is_correctness_verified).prefix_path(format!("results[{index}]"))
    });
    Ok(ImportedResults { device: None, problem: Problem::default(), records: records.try_collect()? })
}

fn read_correctness(result: &Value) -> Option<bool> {
    let flag = &result["correctness"];
    flag.as_bool().or(flag.as_f64().map(|number| number != 0.0))
}

fn parse_record(
    result: &Value,
    nanos_per_unit: f64,
    is_correctness_verified: bool,
) -> Result<ResultRecord, ValidationError> {
    let configuration = result["configuration"]
        .as_object()
        .ok_or_else(|| ValidationError::new("configuration", "the value must be an object"))?;
    let params: Descriptor = configuration.iter().map(|(name, value)| (name, convert_parameter(value))).collect();
    let timestamp = result["timestamp"].as_str();
    let invalidity = result["invalidity"]
        .as_str()
        .ok_or_else(|| ValidationError::new("invalidity", "the key is missing, or its value is not a string"))?;
    let status = match invalidity {
        "correct" if is_correctness_verified && read_correctness(result) == Some(false) => {
            return ResultRecord::from_failure(params, Status::WrongResult, "correctness", timestamp);
        }
        "correct" => Status::Ok,
        "compile" => Status::CompileError,
        "runtime" | "constraints" => Status::LaunchError,
        "timeout" => Status::Timeout,
        "correctness" => Status::WrongResult,
        other => return Err(ValidationError::new("invalidity", format!("`{other}` is not a T4 invalidity value"))),
    };
    if status != Status::Ok {
        return ResultRecord::from_failure(params, status, invalidity, timestamp);
    }
    let runtimes: Option<Vec<f64>> = deserialize_value(&result["times"]["runtimes"]).at_path("times.runtimes")?;
    if let Some(times) = runtimes.filter(|times| !times.is_empty()) {
        return ResultRecord::from_times(params, &times, nanos_per_unit, timestamp);
    }
    let mean =
        result["measurements"].as_array().into_iter().flatten().find(|measurement| measurement["name"] == "time");
    let (mean, time) = mean.and_then(|mean| Some((mean, mean["value"].as_f64()?))).ok_or_else(|| {
        ValidationError::new("times.runtimes", "the result has no runtimes and no `time` measurement")
    })?;
    let unit = mean["unit"].as_str().filter(|unit| !unit.is_empty());
    let nanos_per_unit = unit.map_or(Ok(nanos_per_unit), parse_time_unit).at_path("measurements")?;
    ResultRecord::from_times(params, &[time], nanos_per_unit, timestamp)
}
