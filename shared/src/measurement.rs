//! Measurements: the results of trials.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::{FromSql, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    device::DeviceName,
    ids::{CellId, DescriptorId, DeviceId, JobId, MeasurementId, RunId, SearchId, SegmentId, VerificationHash},
    schema::TimestampSchema,
    stats,
    values::{Descriptor, Problem},
};

pub const MAIN_TRACK: &str = "main";
/// The start of the message of a `compile_error` that is a timeout, and therefore depends on the node's load.
pub const COMPILE_TIMEOUT_MESSAGE: &str = "compilation exceeded the timeout";

/// The metric of a stream probe whose runtime accepts the priority, but ignores it by default.
pub const PRIORITY_IGNORED_METRIC: &str = "priority_ignored";

/// The labels of a measurement, a run or a node.
pub type Labels = BTreeMap<String, String>;

/// Formats each label as `name=value`, and joins them with `separator`.
pub fn format_labels(labels: &Labels, separator: &str) -> String {
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}

pub fn get_default_track() -> String {
    MAIN_TRACK.into()
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
)]
#[postgres(transparent)]
pub struct Nanos(pub i64);

impl Nanos {
    pub fn from_f64(nanos: f64) -> Self {
        Self(nanos.round() as i64)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    pub fn compute_median(times: impl IntoIterator<Item = Self>) -> Self {
        Self::from_f64(stats::compute_median(&times.into_iter().map(Self::as_f64).collect::<Vec<_>>()))
    }
}

impl fmt::Display for Nanos {
    /// Formats the time with three or four significant digits and a unit.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
        let Some((scale, unit)) = units.into_iter().find(|(scale, _)| self.as_f64() >= *scale) else {
            return write!(f, "{} ns", self.0);
        };
        let value = self.as_f64() / scale;
        write!(f, "{value:.*} {unit}", if value < 100.0 { 2 } else { 1 })
    }
}

/// The total time, from the start of the first kernel to the end of the last, and the time of each kernel. The kernel
/// times do not necessarily sum to the total.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BenchTime {
    pub total_ns: Nanos,
    pub kernel_ns: Vec<Nanos>,
}

impl BenchTime {
    /// Returns the median of the totals, and the median of each kernel that is present in all of `times`.
    pub fn compute_median(times: &[Self]) -> Self {
        let kernel_count = times.iter().map(|time| time.kernel_ns.len()).min().unwrap_or(0);
        Self {
            total_ns: Nanos::compute_median(times.iter().map(|time| time.total_ns)),
            kernel_ns: (0..kernel_count)
                .map(|index| Nanos::compute_median(times.iter().map(|time| time.kernel_ns[index])))
                .collect(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub total_ns: Nanos,
    /// The time of each kernel. It is empty if there is a single kernel, whose time is the total.
    #[serde(default)]
    pub kernel_ns: Vec<Nanos>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

impl Sample {
    pub fn compute_median_metrics(samples: &[Self]) -> BTreeMap<String, f64> {
        let values = samples.iter().flat_map(|sample| &sample.metrics).map(|(name, value)| (name, *value));
        values
            .into_group_map()
            .into_iter()
            .map(|(name, values)| (name.clone(), stats::compute_median(&values)))
            .collect()
    }

    pub fn get_kernel_times(&self) -> &[Nanos] {
        if self.kernel_ns.is_empty() { std::slice::from_ref(&self.total_ns) } else { &self.kernel_ns }
    }
}

impl From<BenchTime> for Sample {
    fn from(time: BenchTime) -> Self {
        Self { total_ns: time.total_ns, kernel_ns: time.kernel_ns, metrics: BTreeMap::new() }
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
    strum::EnumString,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[postgres(name = "status", rename_all = "snake_case")]
pub enum Status {
    #[default]
    Ok,
    CompileError,
    LaunchError,
    Crashed,
    Timeout,
    WrongResult,
    Unsupported,
}

/// A failure that is caused by the descriptor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub status: Status,
    pub message: String,
    /// Whether the outputs were compared with the expected outputs, and differed.
    pub compared: bool,
}

impl Failure {
    const MAX_CHARS: usize = 8000;

    pub fn new(status: Status, message: impl fmt::Display) -> Self {
        Self { status, message: Self::truncate_message(message), compared: false }
    }

    /// Keeps the start of a long message, where a compiler reports the first error. Removes NUL characters, which
    /// Postgres cannot store.
    pub fn truncate_message(message: impl fmt::Display) -> String {
        message.to_string().trim().chars().filter(|&character| character != '\0').take(Self::MAX_CHARS).collect()
    }
}

/// The reason why a trial was scheduled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSql, FromSql, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[postgres(name = "purpose", rename_all = "snake_case")]
pub enum Purpose {
    Search,
    Final,
    Control,
    /// A pick or a probe that a schedule measures again.
    Nightly,
    /// A command's variant, or its baseline.
    Overhead,
    /// A descriptor that failed after an earlier success, measured again to find whether the device is the cause.
    Confirmation,
}

impl Purpose {
    /// Returns whether such a measurement has enough samples to be compared with one from another job.
    pub fn is_precise(self) -> bool {
        matches!(self, Self::Final | Self::Nightly | Self::Confirmation)
    }
}

/// How the outputs were verified. The strongest level comes first.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[postgres(name = "output_check", rename_all = "snake_case")]
#[schemars(rename = "Check")]
pub enum VerificationLevel {
    /// The outputs were compared with those of the workload's reference.
    Verified,
    /// The outputs were compared with those of a descriptor that most others agree with.
    CrossChecked,
    Unchecked,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Geometry")]
pub struct LaunchGeometry {
    pub grid: Vec<u32>,
    pub block: Vec<u32>,
}

impl fmt::Display for LaunchGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} and grid {}", self.block.iter().format("x"), self.grid.iter().format("x"))
    }
}

/// The state of the GPU during sampling. The readings are medians.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Conditions")]
pub struct GpuConditions {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// Whether the GPU was at its power limit. That is normal for a heavy kernel, so the samples are valid.
    pub power_capped: bool,
    /// The number of times that samples were discarded and measured again because of another process or overheating.
    pub retaken: u32,
}

/// The job for which an agent made a measurement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Origin")]
pub struct MeasurementOrigin {
    pub run: RunId,
    pub search: SearchId,
    pub job: JobId,
    pub purpose: Purpose,
    pub check: VerificationLevel,
    #[serde(rename = "terms")]
    pub verification_hash: VerificationHash,
    /// Whether timing stopped early. The only sample is then from the verification run, and only guides the search.
    #[serde(default)]
    #[serde(rename = "cut_short")]
    pub stopped_early: bool,
    /// The time that the node's compiler pool took for the descriptor, if it compiled it for this trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compile_ns: Option<Nanos>,
}

/// A measurement as it is spooled and pushed. It is self-contained, so it can be stored after any delay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measurement {
    pub id: MeasurementId,
    pub workload: String,
    #[serde(default = "get_default_track")]
    pub track: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub stack: String,
    #[serde(default)]
    pub params: Descriptor,
    #[serde(default)]
    pub problem: Problem,
    pub device: DeviceName,
    #[schemars(with = "Option<TimestampSchema>")]
    pub measured_at: Option<Timestamp>,
    #[serde(default)]
    pub labels: Labels,
    /// The label of a command's variant. A measurement with a variant is excluded from picks and findings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(default)]
    pub status: Status,
    pub message: Option<String>,
    #[serde(default)]
    pub samples: Vec<Sample>,
    pub conditions: Option<GpuConditions>,
    /// The timed launches that ran.
    #[serde(default)]
    pub launches: Vec<LaunchGeometry>,
    /// The metrics of the whole measurement, such as `gflops`.
    #[serde(default)]
    pub metrics: BTreeMap<String, f64>,
    /// The job that produced the measurement. It is absent from pushed data.
    pub origin: Option<MeasurementOrigin>,
}

impl Measurement {
    /// Takes the ids of the measurement's cell, descriptor and device, so that ingest hashes each only once.
    pub fn compute_segment_id(&self, cell: CellId, descriptor: DescriptorId, device: DeviceId) -> SegmentId {
        let is_pushed = self.origin.is_none();
        let plain = SegmentId::from_identity(&(cell, descriptor, device, &self.version, &self.stack, is_pushed));
        self.variant.as_ref().map_or(plain, |variant| SegmentId::from_identity(&(plain, variant)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_formatted_with_the_largest_applicable_unit() {
        let formatted = [999, 1200, 123_456, 45_600_000, 2_000_000_000].map(|nanos| Nanos(nanos).to_string());
        assert_eq!(formatted, ["999 ns", "1.20 µs", "123.5 µs", "45.60 ms", "2.00 s"]);
    }
}
