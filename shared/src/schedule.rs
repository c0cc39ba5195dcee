//! Schedules: named sets of workloads that run at the times of a cron expression.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::RunId,
    measurement::{Labels, get_default_track},
    schema::TimestampSchema,
};

fn get_default_time_zone() -> String {
    "UTC".into()
}

/// The settings of a schedule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Timetable")]
pub struct ScheduleSettings {
    /// The workloads to run, each in its current version on the track.
    pub workloads: Vec<String>,
    /// A cron expression with five fields, such as `0 2 * * *`.
    pub cron: String,
    /// An IANA time zone, such as `Europe/Amsterdam`.
    #[serde(default = "get_default_time_zone")]
    pub time_zone: String,
    #[serde(default = "get_default_track")]
    pub track: String,
    /// Selects the nodes that have these labels.
    #[serde(default)]
    pub selector: Labels,
    /// The labels to attach to the measurements.
    #[serde(default)]
    pub labels: Labels,
    pub deadline: Option<Duration>,
    pub budget: Option<u32>,
    pub time_budget: Option<Duration>,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub paused: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub name: String,
    #[serde(rename = "timetable")]
    pub settings: ScheduleSettings,
    /// The time of the next run. It is in the past while that run cannot start.
    #[schemars(with = "TimestampSchema")]
    pub next_at: Timestamp,
    pub last_run: Option<RunId>,
    /// The reason why the schedule is waiting, or skipped its last occurrence.
    #[serde(rename = "remark")]
    pub status_message: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Schedules")]
pub struct ScheduleList {
    pub schedules: Vec<Schedule>,
}

/// New workload versions for a track. They are stored, but not run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Publication")]
pub struct Publication<W> {
    pub workloads: Vec<W>,
    #[serde(default = "get_default_track")]
    pub track: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Published")]
pub struct PublicationResponse {
    pub workloads: Vec<PublishedWorkload>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublishedWorkload {
    pub name: String,
    pub version: String,
    /// Whether the workload differs from the track's previous one.
    pub changed: bool,
}
