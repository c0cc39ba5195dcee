//! Reads nvbench's JSON, in which numbers are strings. Each state yields one sample: its mean cold time on the GPU.

use benchfleet_shared::{
    validation::{ErrorPath, ValidationError},
    values::{Descriptor, Problem, Scalar},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    json::deserialize_value,
    results::{ImportedResults, ResultRecord},
};

/// The summary tags of the mean time, in order of preference. A CPU-only benchmark has only the second.
const MEAN_TIME_TAGS: [&str; 2] = ["nv/cold/time/gpu/mean", "nv/cpu_only/time/cpu/mean"];

#[derive(Deserialize)]
struct NvbenchFile {
    devices: Vec<NvbenchDevice>,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct NvbenchDevice {
    id: i64,
    name: String,
}

#[derive(Deserialize)]
struct Benchmark {
    name: String,
    states: Option<Vec<BenchmarkState>>,
}

#[derive(Deserialize)]
struct BenchmarkState {
    device: Option<i64>,
    axis_values: Option<Vec<NamedValue>>,
    summaries: Option<Vec<StateSummary>>,
    #[serde(default)]
    is_skipped: bool,
}

#[derive(Deserialize)]
struct StateSummary {
    tag: String,
    data: Option<Vec<NamedValue>>,
}

#[derive(Deserialize)]
struct NamedValue {
    name: String,
    r#type: String,
    value: Value,
}

impl NamedValue {
    fn to_scalar(&self) -> Scalar {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), Into::into);
        if self.r#type == "string" { Scalar::Text(text) } else { Scalar::from_unquoted_text(&text) }
    }
}

fn convert_state(
    file: &NvbenchFile,
    benchmark: &Benchmark,
    state: &BenchmarkState,
) -> Result<ResultRecord, ValidationError> {
    let summary =
        MEAN_TIME_TAGS.iter().find_map(|tag| state.summaries.iter().flatten().find(|summary| summary.tag == *tag));
    let value = summary.and_then(|summary| summary.data.iter().flatten().find(|entry| entry.name == "value"));
    let seconds = value.and_then(|value| value.to_scalar().as_f64()).ok_or_else(|| {
        ValidationError::from_message(format!("`summaries` has no numeric value for `{}`", MEAN_TIME_TAGS[0]))
    })?;
    let axes = state.axis_values.iter().flatten().map(|axis| (axis.name.as_str(), axis.to_scalar()));
    let axes = axes.map(|(name, value)| (if name == "benchmark" { "benchmark_axis" } else { name }, value));
    let device = file.devices.iter().find(|device| Some(device.id) == state.device);
    Ok(ResultRecord {
        problem: [("benchmark", Scalar::Text(benchmark.name.clone()))].into_iter().chain(axes).collect(),
        device: device.map(|device| (device.name.clone(), device.id)),
        ..ResultRecord::from_times(Descriptor::default(), &[seconds], 1e9, None)?
    })
}

pub fn parse_results(document: &Value) -> Result<ImportedResults, ValidationError> {
    let file: NvbenchFile = deserialize_value(document)?;
    let mut records = Vec::new();
    for (benchmark_index, benchmark) in file.benchmarks.iter().enumerate() {
        for (state_index, state) in benchmark.states.iter().flatten().enumerate().filter(|(_, state)| !state.is_skipped)
        {
            records.push(
                convert_state(&file, benchmark, state)
                    .at_path(format!("benchmarks[{benchmark_index}].states[{state_index}]"))?,
            );
        }
    }
    Ok(ImportedResults { device: None, problem: Problem::default(), records })
}
