//! The best descriptor for a problem on a device class and stack.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    measurement::{BenchTime, VerificationLevel},
    schema::TimestampSchema,
    values::{Descriptor, Problem},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pick {
    pub workload: String,
    pub problem: Problem,
    pub device_class: String,
    #[serde(flatten)]
    pub winner: TimedDescriptor,
    pub check: VerificationLevel,
    pub version: String,
    pub stack: String,
    /// Whether the version or stack has been superseded, and the new one has no pick yet.
    pub stale: bool,
    #[schemars(with = "TimestampSchema")]
    pub measured_at: Timestamp,
    /// The finalists whose times differ from the pick's by no more than the noise.
    pub ties: Vec<TimedDescriptor>,
    pub gflops: Option<f64>,
    /// The requested problem, if it was never measured and this pick is for the nearest measured problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest_to: Option<Problem>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Contender")]
pub struct TimedDescriptor {
    pub params: Descriptor,
    pub time: BenchTime,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PickChange {
    /// The time at which the new pick was measured.
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub problem: Problem,
    pub device_class: String,
    pub version: String,
    pub stack: String,
    /// The previous pick. Its time is from this version and stack, if it was measured on them.
    pub from: Option<TimedDescriptor>,
    pub to: TimedDescriptor,
    /// The change in time, in percent. A negative value means faster.
    pub change_pct: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "History")]
pub struct PickHistory {
    /// The changes, newest first.
    pub changes: Vec<PickChange>,
}
