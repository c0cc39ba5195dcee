//! The conditions for storing a measurement. The coordinator and `import` both apply them.

use jiff::{SignedDuration, Timestamp};

use super::{
    error::{ErrorPath, NestedPath, ValidationError},
    names::check_name,
};
use crate::{
    device::DeviceName,
    measurement::{Measurement, Sample, Status},
    values::{Scalar, Values},
};

const MAX_STACK_BYTES: usize = 1000;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The limit for each of `params`, `problem`, `labels` and `metrics`.
const MAX_ENTRIES: usize = 1000;
const MAX_SAMPLES: usize = 1_000_000;
pub const MAX_KERNELS: usize = 100_000;

pub fn check_measurement(measurement: &Measurement, now: Timestamp) -> Result<(), ValidationError> {
    let Measurement { workload, track, version, stack, params, problem, labels, metrics, samples, .. } = measurement;
    check_name(workload).at_path("workload")?;
    check_name(track).at_path("track")?;
    check_device(&measurement.device).prefix_path("device")?;
    if let Some(variant) = &measurement.variant {
        check_name(variant).at_path("variant")?;
    }
    for (path, text) in [("version", version), ("stack", stack)] {
        check_strings(path, [text], MAX_STACK_BYTES)?;
    }
    for (path, count, limit) in [
        ("params", params.0.len(), MAX_ENTRIES),
        ("problem", problem.0.len(), MAX_ENTRIES),
        ("labels", labels.len(), MAX_ENTRIES),
        ("metrics", metrics.len(), MAX_ENTRIES),
        ("samples", samples.len(), MAX_SAMPLES),
        ("samples[0].kernel_ns", samples.first().map_or(0, |first| first.kernel_ns.len()), MAX_KERNELS),
    ] {
        if count > limit {
            return Err(ValidationError::new(path, format!("{count} entries exceed the limit of {limit}")));
        }
    }
    check_values("params", params)?;
    check_values("problem", problem)?;
    check_strings("labels", labels.iter().flat_map(|(name, value)| [name, value]), MAX_TEXT_BYTES)?;
    check_strings("metrics", metrics.keys(), MAX_TEXT_BYTES)?;
    check_strings("message", &measurement.message, MAX_TEXT_BYTES)?;
    if let Some(measured_at) = measurement.measured_at {
        check_date(measured_at, now).prefix_path("measured_at")?;
    }
    if samples.is_empty() == (measurement.status == Status::Ok) {
        let message = "status `ok` requires at least one sample, and any other status requires none";
        return Err(ValidationError::new("samples", message));
    }
    for (index, sample) in samples.iter().enumerate() {
        check_sample(sample, samples[0].get_kernel_times().len()).prefix_path(format_args!("samples[{index}]"))?;
    }
    Ok(())
}

pub fn check_device(device: &DeviceName) -> Result<(), ValidationError> {
    check_name(&device.node).at_path("node")?;
    check_name(&device.id).at_path("id")?;
    check_name(&device.class).at_path("class")
}

fn check_date(date: Timestamp, now: Timestamp) -> Result<(), ValidationError> {
    if date.duration_since(now) > SignedDuration::from_hours(24) {
        Err(ValidationError::from_message(format!("{date} is more than a day in the future")))
    } else if date < Timestamp::UNIX_EPOCH {
        Err(ValidationError::from_message(format!("{date} is before 1970")))
    } else {
        Ok(())
    }
}

fn check_sample(sample: &Sample, expected_kernel_count: usize) -> Result<(), ValidationError> {
    let Sample { total_ns, kernel_ns, metrics } = sample;
    if total_ns.0 < 1 {
        return Err(ValidationError::new("total_ns", format!("{} is outside the range 1 to 2^63 - 1", total_ns.0)));
    }
    let kernel_count = sample.get_kernel_times().len();
    if kernel_count != expected_kernel_count {
        let message = format!("the sample has {kernel_count} kernels, but `samples[0]` has {expected_kernel_count}");
        return Err(ValidationError::new("kernel_ns", message));
    }
    if let Some(index) = kernel_ns.iter().position(|time| time.0 < 0) {
        return Err(ValidationError::new(format!("kernel_ns[{index}]"), format!("{} is negative", kernel_ns[index].0)));
    }
    check_strings("metrics", metrics.keys(), MAX_TEXT_BYTES)
}

fn check_values(path: &str, values: &Values) -> Result<(), ValidationError> {
    if values.0.contains_key("") {
        return Err(ValidationError::new(path, "a name cannot be empty"));
    }
    let strings = values.0.values().filter_map(|value| if let Scalar::Text(text) = value { Some(text) } else { None });
    check_strings(path, values.0.keys().chain(strings), MAX_TEXT_BYTES)
}

fn check_strings<'a>(
    path: &str,
    strings: impl IntoIterator<Item = &'a String>,
    max_bytes: usize,
) -> Result<(), ValidationError> {
    for text in strings {
        if text.contains('\0') {
            return Err(ValidationError::new(path, "a string cannot contain a NUL"));
        }
        if text.len() > max_bytes {
            return Err(ValidationError::new(
                path,
                format!("a string has {} bytes; the limit is {max_bytes}", text.len()),
            ));
        }
    }
    Ok(())
}
