//! Comparisons of two runs, tracks or values of a label.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::RunId,
    measurement::{Nanos, get_default_track},
    values::{Descriptor, Problem},
};

pub const DEFAULT_THRESHOLD_PCT: f64 = 3.0;

#[derive(Debug, PartialEq)]
pub enum ComparisonSide {
    Run(RunId),
    Track(String),
    Label(String, String),
}

/// Parses a number as a run, `name=value` as a label and anything else as a track. The prefix `track:` forces a track.
impl FromStr for ComparisonSide {
    type Err = !;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse_label = || text.split_once('=').map(|(name, value)| Self::Label(name.into(), value.into()));
        let track = text.strip_prefix("track:").map(|name| Self::Track(name.into()));
        Ok(track.or(text.parse().ok().map(Self::Run)).or_else(parse_label).unwrap_or(Self::Track(text.into())))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComparisonQuery {
    /// A run's number, a track's name, or a label as `name=value`.
    pub a: String,
    pub b: String,
    pub workload: Option<String>,
    /// The track in which labels are looked up.
    #[serde(default = "get_default_track")]
    pub track: String,
    /// The threshold in percent, below which a change is ignored.
    pub threshold_pct: Option<f64>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

/// The result of B relative to A. The most severe values come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "Verdict")]
pub enum ComparisonVerdict {
    /// B has only failures, regardless of A.
    Broken,
    Slower,
    Faster,
    #[serde(rename = "mended")]
    #[strum(serialize = "mended")]
    Fixed,
    Same,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Reached")]
pub struct ComparedResult {
    pub params: Descriptor,
    pub total_ns: Nanos,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ComparedCell {
    pub workload: String,
    pub problem: Problem,
    pub device_class: String,
    pub a: Option<ComparedResult>,
    pub b: Option<ComparedResult>,
    pub change_pct: Option<f64>,
    /// The margin that a change had to exceed: the threshold or the noise. It is wider between devices whose relative
    /// speed is unknown.
    pub margin_pct: f64,
    pub verdict: ComparisonVerdict,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// Whether no cell is slower or broken.
    pub passed: bool,
    pub cells: Vec<ComparedCell>,
    /// The number of cells that were measured only in A, and only in B.
    pub unmatched: [usize; 2],
}
