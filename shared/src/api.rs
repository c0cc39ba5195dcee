//! The request and response bodies of the HTTP API.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::{FromSql, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    device::DeviceName,
    ids::{AgentId, FileHash, RunId, SubmissionId},
    measurement::{GpuConditions, Labels, Measurement, Nanos, Purpose, Status, get_default_track},
    pick::Pick,
    schema::TimestampSchema,
    values::{Descriptor, Problem},
};

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorDocument {
    pub title: String,
    pub status: u16,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Push")]
pub struct PushRequest {
    pub measurements: Vec<Measurement>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Stored")]
pub struct PushResponse {
    pub stored: usize,
    pub duplicates: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hashes")]
pub struct FileHashList {
    pub hashes: Vec<FileHash>,
}

// `W` is `Workload`, whose crate depends on this one.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Submission")]
pub struct Submission<W> {
    pub id: SubmissionId,
    pub workloads: Vec<W>,
    #[serde(default = "get_default_track")]
    pub track: String,
    pub budget: Option<u32>,
    /// The device time that one search may spend on trials.
    pub time_budget: Option<Duration>,
    /// A run gets a device only when no run of higher priority needs it. Runs of equal priority alternate.
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub fresh: bool,
    /// The maximum duration of the run. Work that is unfinished at the deadline fails.
    pub deadline: Option<Duration>,
    /// The private agent that serves only this run.
    pub agent: Option<AgentId>,
    /// Selects the nodes that have these labels.
    #[serde(default)]
    pub selector: Labels,
    /// The labels to attach to the measurements.
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Submitted")]
pub struct SubmissionResponse {
    pub run: RunId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSql, FromSql, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[postgres(name = "state", rename_all = "snake_case")]
#[schemars(rename = "State")]
pub enum RunState {
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub run: RunId,
    pub track: String,
    pub workloads: Vec<String>,
    pub priority: i32,
    pub state: RunState,
    #[schemars(with = "TimestampSchema")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<TimestampSchema>")]
    pub ended_at: Option<Timestamp>,
    pub schedule: Option<String>,
    pub labels: Labels,
}

impl RunSummary {
    /// Formats the duration of the run, or the elapsed time if the run has not ended.
    pub fn format_duration(&self) -> String {
        let elapsed = self.ended_at.unwrap_or_else(Timestamp::now).duration_since(self.started_at);
        format!("{:#}", jiff::SignedDuration::from_secs(elapsed.as_secs_f64().round().max(0.0) as i64))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Runs")]
pub struct RunList {
    pub runs: Vec<RunSummary>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunReport {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// The number of search trials that this run measured, by status.
    pub trials: BTreeMap<Status, i64>,
    pub reused: i64,
    pub searches: Vec<SearchReport>,
    /// The current picks of the successful searches; empty until the run ends.
    pub picks: Vec<Pick>,
    /// The results of the probes; empty until the run ends.
    pub probes: Vec<ProbeResult>,
}

impl RunReport {
    /// Returns the reasons why searches failed, are waiting or skipped work. Searches of one workload with the same
    /// message share a line.
    pub fn collect_warnings(&self) -> Vec<String> {
        let searches_with_message =
            self.searches.iter().filter_map(|search| Some(((&search.workload, search.message.as_ref()?), search)));
        let format_warning = |((workload, message), searches): (_, Vec<&SearchReport>)| {
            let SearchReport { problem, device_class, .. } = searches[0];
            let others = if searches.len() > 1 { format!(" and {} more", searches.len() - 1) } else { String::new() };
            format!("{workload} {problem} on {device_class}{others}: {message}")
        };
        searches_with_message.into_group_map().into_iter().map(format_warning).sorted().collect()
    }
}

/// One case of a probe on one device.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProbeResult {
    pub workload: String,
    pub problem: Problem,
    pub device: DeviceName,
    pub status: Status,
    pub conditions: Option<GpuConditions>,
    #[serde(flatten)]
    pub statistics: Option<ProbeStatistics>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ProbeFigures")]
pub struct ProbeStatistics {
    pub samples: usize,
    pub total: Distribution,
    pub phases: Vec<Distribution>,
    /// The fraction of the samples in which each phase was faster than the previous phase.
    pub falling_share: Option<f64>,
    /// The median of each metric.
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Distribution {
    pub min_ns: Nanos,
    pub median_ns: Nanos,
    pub trimmed_mean_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
}

/// The tuning of one problem on one device class and stack.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SearchReport {
    pub workload: String,
    pub problem: Problem,
    pub device_class: String,
    pub stack: String,
    pub state: RunState,
    pub message: Option<String>,
    /// The number of completed trials, including reused ones, out of `planned`.
    pub settled: i64,
    pub planned: i64,
    pub best_ns: Option<Nanos>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailedTrial {
    pub workload: String,
    pub problem: Problem,
    pub params: Descriptor,
    pub device_class: String,
    pub node: String,
    pub purpose: Purpose,
    pub status: Status,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Failures")]
pub struct FailureList {
    pub failures: Vec<FailedTrial>,
}

impl FailureList {
    /// Groups the failures by cause, the most frequent first. Messages that differ only in digits have the same cause.
    pub fn group_by_cause(&self) -> Vec<Vec<&FailedTrial>> {
        let get_cause = |trial: &&FailedTrial| {
            (
                trial.workload.clone(),
                trial.status,
                trial.message.replace(|character: char| character.is_ascii_digit(), ""),
            )
        };
        let groups = self.failures.iter().into_group_map_by(get_cause).into_iter();
        groups
            .sorted_by(|(left_cause, left_trials), (right_cause, right_trials)| {
                right_trials.len().cmp(&left_trials.len()).then(left_cause.cmp(right_cause))
            })
            .map(|(_, trials)| trials)
            .collect()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadSummary {
    pub name: String,
    pub measurements: i64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Workloads")]
pub struct WorkloadList {
    pub workloads: Vec<WorkloadSummary>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PickQuery {
    #[serde(default = "get_default_track")]
    pub track: String,
    /// The stack to select. The default is each class's most common current stack.
    pub stack: Option<String>,
    pub class: Option<String>,
    /// A problem, such as `m=512,n=512`. It does not have to be a measured one.
    pub problem: Option<String>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

impl PickQuery {
    pub fn from_track(track: &str) -> Self {
        Self { track: track.into(), stack: None, class: None, problem: None, limit: None, offset: 0 }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    #[serde(default = "get_default_track")]
    pub track: String,
    pub class: Option<String>,
    /// The maximum number of changes; 5,000 by default.
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(rename = "Format")]
pub enum ExportFormat {
    Json,
    Csv,
    /// The wisdom file format of Kernel Launcher.
    Wisdom,
    Header,
}

/// The fields other than `format` are those of a portfolio query. Without `n`, the picks are exported.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    pub format: ExportFormat,
    pub n: Option<usize>,
    #[serde(default = "get_default_track")]
    pub track: String,
    pub stack: Option<String>,
    pub class: Option<String>,
    pub problem: Option<String>,
    pub weight: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Picks")]
pub struct PickList {
    pub picks: Vec<Pick>,
}
