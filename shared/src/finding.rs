//! Findings: regressions, improvements, wrong picks, and slow or faulty devices, with their causes.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::{FromSql, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::FindingId,
    measurement::{Nanos, get_default_track},
    schema::TimestampSchema,
    values::{Descriptor, Problem},
};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[postgres(name = "finding_kind", rename_all = "snake_case")]
pub enum FindingKind {
    Regression,
    Improvement,
    SlowDevice,
    /// A device fails a descriptor that its peers pass.
    FaultyDevice,
    /// A pick has returned a wrong result or crashed, and is no longer served.
    WrongPick,
}

impl FindingKind {
    pub fn is_about_device(self) -> bool {
        matches!(self, Self::SlowDevice | Self::FaultyDevice)
    }

    pub fn is_about_time(self) -> bool {
        matches!(self, Self::Regression | Self::Improvement | Self::SlowDevice)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: FindingId,
    pub kind: FindingKind,
    pub workload: String,
    pub track: String,
    pub problem: Problem,
    pub params: Descriptor,
    pub device_class: String,
    /// The node of a slow or faulty device. Like `device`, it is null for other kinds of finding.
    pub node: Option<String>,
    pub device: Option<String>,
    /// The date of the first changed point.
    #[schemars(with = "TimestampSchema")]
    pub since: Timestamp,
    /// The date of the point that confirmed the finding.
    #[schemars(with = "TimestampSchema")]
    pub detected_at: Timestamp,
    /// The change in time, in percent, relative to the baseline or, for a slow device, to its peers.
    /// It is 0 for a faulty device or a wrong pick.
    pub change_pct: f64,
    #[serde(flatten)]
    pub cause: FindingCause,
    #[schemars(with = "Option<TimestampSchema>")]
    pub resolved_at: Option<Timestamp>,
    /// Whether results that arrived later contradict the finding. A withdrawn finding is also resolved.
    pub withdrawn: bool,
    #[schemars(with = "Option<TimestampSchema>")]
    pub acknowledged_at: Option<Timestamp>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Cause")]
pub struct FindingCause {
    pub changed: Vec<AttributeChange>,
    pub kernel: Option<KernelTimeChange>,
    /// The status and message of the failure behind a faulty device or a wrong pick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Changed")]
pub struct AttributeChange {
    /// The attribute that changed: `source`, `stack`, or `label` followed by the label's name.
    pub what: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MovedKernel")]
pub struct KernelTimeChange {
    /// The kernel's zero-based index in `kernel_ns`.
    pub index: usize,
    pub from_ns: Nanos,
    pub to_ns: Nanos,
}

impl Finding {
    pub fn get_state(&self) -> &'static str {
        match self {
            _ if self.withdrawn => "withdrawn",
            _ if self.resolved_at.is_some() => "resolved",
            _ if self.acknowledged_at.is_some() => "acknowledged",
            _ => "open",
        }
    }

    /// Returns the change in time, or an empty string if the finding is about correctness.
    pub fn format_change(&self) -> String {
        if self.kind.is_about_time() { format!("{:+.1}%", self.change_pct) } else { String::new() }
    }

    /// Returns the node and id of a slow or faulty device, or else the device class.
    pub fn format_location(&self) -> String {
        let device = self.node.as_ref().zip(self.device.as_ref());
        device.map_or(self.device_class.clone(), |(node, id)| format!("{node} {id}"))
    }
}

impl fmt::Display for FindingCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self.changed.iter().map(|AttributeChange { what, from, to }| {
            let from = from.as_deref().unwrap_or("none");
            let to = to.as_deref().unwrap_or("none");
            format!("{what} {from:.80} → {to:.80}")
        });
        let kernel =
            self.kernel.map(|kernel| format!("kernel {}: {} → {}", kernel.index, kernel.from_ns, kernel.to_ns));
        write!(f, "{}", changes.chain(kernel).chain(self.failure.clone()).format("; "))
    }
}

/// A device that did not produce an expected measurement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Unmeasured")]
pub struct UnmeasuredDevice {
    pub node: String,
    pub device: String,
    /// The workload that was not measured. It is null if the device missed a whole run.
    pub workload: Option<String>,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Findings")]
pub struct FindingList {
    /// The findings, newest first.
    pub findings: Vec<Finding>,
    /// The devices whose last measurement of a series failed.
    pub unmeasured: Vec<UnmeasuredDevice>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingQuery {
    pub workload: Option<String>,
    #[serde(default = "get_default_track")]
    pub track: String,
    pub kind: Option<FindingKind>,
    pub node: Option<String>,
    /// Selects only the findings that are neither resolved nor acknowledged.
    #[serde(default)]
    pub open: bool,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

impl FindingQuery {
    pub fn from_track(track: &str, workload: Option<&str>) -> Self {
        let track = track.into();
        let workload = workload.map(Into::into);
        Self { workload, track, kind: None, node: None, open: false, limit: None, offset: 0 }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledgement {
    pub note: Option<String>,
}
