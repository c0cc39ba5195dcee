//! The performance table: a row for each measurement.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{MeasurementId, RunId},
    measurement::{Labels, LaunchGeometry, Nanos, Purpose, Status, get_default_track},
    schema::TimestampSchema,
    values::{Descriptor, Problem},
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableQuery {
    #[serde(default = "get_default_track")]
    pub track: String,
    pub class: Option<String>,
    pub node: Option<String>,
    pub run: Option<RunId>,
    pub status: Option<Status>,
    /// Selects the rows with these parameter or problem values, such as `TILE=16,n=256`.
    pub r#where: Option<String>,
    /// The column, parameter, size or metric to sort by. The prefix `-` sorts in descending order.
    pub sort: Option<String>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
    /// Selects the rows after the row with this `id`. Unlike `offset`, it is not shifted by new measurements.
    pub after: Option<MeasurementId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Table")]
pub struct PerformanceTable {
    pub rows: Vec<TableRow>,
}

/// One measurement. A failed measurement has no times.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableRow {
    pub id: MeasurementId,
    pub run: Option<RunId>,
    pub purpose: Option<Purpose>,
    #[schemars(with = "TimestampSchema")]
    pub measured_at: Timestamp,
    pub node: String,
    pub device: String,
    pub device_class: String,
    pub version: String,
    pub stack: String,
    pub problem: Problem,
    pub params: Descriptor,
    pub launches: Vec<LaunchGeometry>,
    pub status: Status,
    pub samples: i32,
    /// Whether timing stopped after the verification run, because the time was far above the best time.
    #[serde(rename = "cut_short")]
    pub stopped_early: bool,
    pub total_ns: Option<Nanos>,
    pub min_ns: Option<Nanos>,
    pub spread_ns: Option<Nanos>,
    pub uncertainty: Option<f32>,
    pub kernel_ns: Vec<Nanos>,
    pub kernel_min_ns: Vec<Nanos>,
    pub kernel_spread_ns: Vec<Nanos>,
    pub metrics: BTreeMap<String, f64>,
    pub variant: Option<String>,
    pub labels: Labels,
    /// The error message of a failure, or the end of a command's output.
    pub message: Option<String>,
}
