//! The overhead of a command's variants, relative to the baseline command.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::RunId,
    measurement::{Nanos, get_default_track},
    values::{Descriptor, Problem},
};

/// The name prefix of a counter that the command itself reports.
pub const COUNTER_PREFIX: &str = "counters.";

pub fn get_metric_unit(metric: &str) -> &'static str {
    match metric {
        "wall_time" | "cpu_time" | "reported_time" => "s",
        "cpu_utilisation" => "%",
        "peak_resident_memory" | "peak_virtual_memory" => "B",
        _ => "count",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MetricOverhead {
    pub metric: String,
    pub unit: String,
    /// The number of rounds.
    pub count: usize,
    pub mean: f64,
    /// The standard deviation. It is null for a single round, as is `interval_pct`.
    pub std_dev: Option<f64>,
    pub baseline_mean: f64,
    pub baseline_std_dev: Option<f64>,
    /// The overhead in percent. It is null if the baseline is zero, as is `interval_pct`.
    pub overhead_pct: Option<f64>,
    /// The 95% confidence interval of `overhead_pct`.
    pub interval_pct: Option<[f64; 2]>,
    pub significant: bool,
    /// For a time metric, the added seconds divided by the value of each counter.
    pub cost_per_event: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OverheadRow {
    pub variant: String,
    pub revision: Option<String>,
    pub mode: Option<String>,
    #[serde(flatten)]
    pub statistics: MetricOverhead,
    pub run: RunId,
    pub node: String,
    pub device: String,
    pub device_class: String,
    pub problem: Problem,
    pub params: Descriptor,
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Overhead")]
pub struct OverheadReport {
    /// The rows, worst first.
    pub rows: Vec<OverheadRow>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverheadQuery {
    #[serde(default = "get_default_track")]
    pub track: String,
    /// The run to report on. The default is the latest run that measured variants.
    pub run: Option<RunId>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

impl MetricOverhead {
    /// Formats `value` in the unit of this metric.
    pub fn format_value(&self, value: f64) -> String {
        match self.unit.as_str() {
            "s" => format!("{}{}", if value < 0.0 { "-" } else { "" }, Nanos::from_f64(1e9 * value.abs())),
            "B" => format!("{:.1} MiB", value / f64::from(1 << 20)),
            "%" => format!("{value:.1}%"),
            _ => format!("{value:.1}"),
        }
    }

    /// Formats the overhead and its confidence interval.
    pub fn format_percentages(&self) -> [String; 2] {
        let interval = self.interval_pct.map(|[low, high]| format!("{low:+.1} to {high:+.1}%"));
        [self.overhead_pct.map(|percent| format!("{percent:+.1}%")), interval].map(|text| text.unwrap_or("-".into()))
    }

    pub fn format_event_costs(&self) -> String {
        self.cost_per_event
            .iter()
            .map(|(name, cost)| format!("{name}: {}", self.format_value(*cost)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
