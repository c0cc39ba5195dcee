//! Reads Google Benchmark's JSON. The real time of each repetition of a benchmark is one sample.

use benchfleet_shared::{
    measurement::Status,
    validation::{ErrorPath, NestedPath, ValidationError},
    values::{Descriptor, Problem, Scalar},
};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    json::deserialize_value,
    results::{ImportedResults, ResultRecord, parse_optional_timestamp, parse_time_unit},
};

/// The name suffixes that mark an aggregate in releases without `run_type`.
const AGGREGATE_SUFFIXES: [&str; 6] = ["_mean", "_median", "_stddev", "_cv", "_BigO", "_RMS"];

#[derive(Deserialize)]
struct BenchmarkRow {
    name: String,
    run_type: Option<String>,
    real_time: Option<f64>,
    time_unit: Option<String>,
    #[serde(default)]
    error_occurred: bool,
    error_message: Option<String>,
    #[serde(default)]
    skipped: bool,
}

impl BenchmarkRow {
    fn is_aggregate(&self) -> bool {
        self.run_type
            .as_ref()
            .map_or(AGGREGATE_SUFFIXES.iter().any(|suffix| self.name.ends_with(suffix)), |kind| kind != "iteration")
    }

    fn compute_real_time_ns(&self) -> Result<f64, ValidationError> {
        Ok(self.real_time.ok_or_else(|| ValidationError::from_message("a repetition has no `real_time`"))?
            * parse_time_unit(self.time_unit.as_deref().unwrap_or("ns"))?)
    }
}

pub fn parse_results(document: &Value) -> Result<ImportedResults, ValidationError> {
    let rows: Vec<BenchmarkRow> = deserialize_value(&document["benchmarks"]).prefix_path("benchmarks")?;
    let mut rows_by_name = IndexMap::<_, Vec<_>>::new();
    for row in rows.iter().filter(|row| !row.is_aggregate() && !row.skipped) {
        rows_by_name.entry(&row.name).or_default().push(row);
    }
    if rows_by_name.is_empty() {
        return Err(ValidationError::from_message(
            "the file has only aggregates or skipped benchmarks, which are not samples; run the benchmark without \
            --benchmark_report_aggregates_only",
        ));
    }
    // Early releases wrote the date in a locale-dependent format.
    let timestamp = document["context"]["date"].as_str().filter(|text| parse_optional_timestamp(Some(text)).is_ok());
    let convert_rows = |(name, rows): (&String, Vec<&BenchmarkRow>)| {
        let successful_times = rows.iter().filter(|row| !row.error_occurred).map(|row| row.compute_real_time_ns());
        let times: Vec<_> = successful_times.try_collect().at_path(format!("benchmark `{name}`"))?;
        let record = if times.is_empty() {
            ResultRecord::from_failure(
                Descriptor::default(),
                Status::LaunchError,
                rows[0].error_message.as_deref().unwrap_or("the benchmark reported an error without `error_message`"),
                timestamp,
            )
        } else {
            ResultRecord::from_times(Descriptor::default(), &times, 1.0, timestamp)
        };
        Ok::<_, ValidationError>(ResultRecord {
            problem: Problem::from_iter([("benchmark", Scalar::Text(name.clone()))]),
            ..record?
        })
    };
    Ok(ImportedResults {
        device: None,
        problem: Problem::default(),
        records: rows_by_name.into_iter().map(convert_rows).try_collect()?,
    })
}
