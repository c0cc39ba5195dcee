//! Reads the results that a command reports about its own execution.

use std::{collections::BTreeMap, fmt::Display, fs, path::Path};

use benchfleet_shared::{
    measurement::{BenchTime, Failure, Labels, Nanos, Sample, Status},
    overhead::COUNTER_PREFIX,
    validation::{MAX_KERNELS, ValidationError, check_name},
};
use benchfleet_worker_protocol::{CommandResult, ErrorKind, WorkerError};
use itertools::Itertools;
use serde::Deserialize;

use super::{RESULT_VARIABLE, build_command_failure, process_tree::ProcessOutput};

const MAX_RESULT_BYTES: u64 = 64 << 20;
const MAX_COUNTERS: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResultFile {
    samples: Vec<ReportedSample>,
    counters: BTreeMap<String, f64>,
    verdict: Option<CommandVerdict>,
    message: Option<String>,
}

/// One sample in the result file. Times are floats, because scripts compute them as floats.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReportedSample {
    total_ns: f64,
    #[serde(default)]
    kernel_ns: Vec<f64>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum CommandVerdict {
    Pass,
    Fail,
}

fn read_result_file(path: &Path) -> Result<ResultFile, ValidationError> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(ResultFile::default()) };
    if !metadata.is_file() || metadata.len() > MAX_RESULT_BYTES {
        return Err(ValidationError::from_message(format!(
            "the result must be a regular file of at most {} MiB",
            MAX_RESULT_BYTES >> 20
        )));
    }
    let text = fs::read_to_string(path).map_err(ValidationError::from_message)?;
    let mut deserializer = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let result_file: ResultFile =
        serde_path_to_error::deserialize(&mut deserializer).map_err(ValidationError::from_message)?;
    deserializer.end().map_err(ValidationError::from_message)?;
    let is_valid = |sample: &ReportedSample| {
        let kernel_times = &sample.kernel_ns;
        let is_in_range = |time: &f64| (0.0..9e18).contains(time);
        let has_valid_kernel_count =
            kernel_times.len() == result_file.samples[0].kernel_ns.len() && kernel_times.len() <= MAX_KERNELS;
        sample.total_ns >= 1.0
            && is_in_range(&sample.total_ns)
            && kernel_times.iter().all(is_in_range)
            && has_valid_kernel_count
    };
    if let Some(index) = result_file.samples.iter().position(|sample| !is_valid(sample)) {
        return Err(ValidationError::from_message(format!(
            "samples[{index}]: `total_ns` must be in [1, 9e18), and `kernel_ns` must have values in [0, 9e18) and \
             as many entries as in samples[0], at most {MAX_KERNELS}"
        )));
    }
    if result_file.counters.len() > MAX_COUNTERS {
        let message = format!("the object has {} entries; the limit is {MAX_COUNTERS}", result_file.counters.len());
        return Err(ValidationError::new("counters", message));
    }
    for name in result_file.counters.keys() {
        check_name(name)
            .map_err(|error| ValidationError::new("counters", format!("invalid name {name:?}: {error}")))?;
    }
    Ok(result_file)
}

/// Combines the process's measurements with its result files. Samples from one process are not independent, so their
/// median is the execution's only sample.
pub fn build_command_result(
    ProcessOutput { wall_time, mut metrics, output_tail }: ProcessOutput,
    result_path: &Path,
    external_result_path: Option<&Path>,
) -> Result<CommandResult, WorkerError> {
    let build_read_error = |name: &str, cause: &dyn Display| {
        build_command_failure(Status::LaunchError, format!("{name}: {cause}"), &output_tail)
    };
    let result_file = read_result_file(result_path).map_err(|cause| build_read_error(RESULT_VARIABLE, &cause))?;
    if result_file.verdict == Some(CommandVerdict::Fail) {
        let message =
            format!("{}\n{output_tail}", result_file.message.as_deref().unwrap_or("the command's `verdict` is `fail`"));
        let failure = Failure { compared: true, ..Failure::new(Status::WrongResult, message) };
        return Err(WorkerError::new(ErrorKind::Trial(failure), false));
    }
    let to_bench_time = |sample: &ReportedSample| BenchTime {
        total_ns: Nanos::from_f64(sample.total_ns),
        kernel_ns: sample.kernel_ns.iter().copied().map(Nanos::from_f64).collect(),
    };
    let times = match external_result_path {
        Some(path) => benchfleet_formats::read_times(path).map_err(|cause| build_read_error("result", &cause))?,
        None => result_file.samples.iter().map(to_bench_time).collect_vec(),
    };
    let BenchTime { total_ns, kernel_ns } = if times.is_empty() {
        BenchTime { total_ns: Nanos(wall_time.as_nanos() as i64), kernel_ns: Vec::new() }
    } else {
        BenchTime::compute_median(&times)
    };
    let kernel_ns = if kernel_ns.len() > MAX_KERNELS { Vec::new() } else { kernel_ns };
    if !times.is_empty() {
        metrics.insert("reported_time".into(), total_ns.as_f64() / 1e9);
    }
    metrics.extend(result_file.counters.into_iter().map(|(name, count)| (format!("{COUNTER_PREFIX}{name}"), count)));
    let verified = result_file.verdict == Some(CommandVerdict::Pass);
    Ok(CommandResult { sample: Sample { total_ns, kernel_ns, metrics }, verified, output_tail, labels: Labels::new() })
}
