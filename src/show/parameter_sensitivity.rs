//! Summarises the effect of each parameter value. Times are compared only within one problem, class, version and stack.

use std::collections::HashMap;

use benchfleet_shared::{
    parameter_sensitivity::{ValueSensitivity, compute_sensitivities},
    table::TableRow,
};
use itertools::Itertools;
use serde::Serialize;

use super::format_table;

#[derive(Serialize)]
pub struct SensitivitySummary {
    values: Vec<ValueSensitivity>,
}

impl SensitivitySummary {
    pub fn from_rows(rows: &[TableRow]) -> Self {
        let build_group_key =
            |row: &TableRow| (row.problem.to_id(), row.device_class.clone(), row.version.clone(), row.stack.clone());
        let best_times: HashMap<_, _> =
            rows.iter().filter_map(|row| Some((build_group_key(row), row.total_ns?))).into_grouping_map().min();
        let compute_efficiency =
            |row: &TableRow| row.total_ns.map(|time| best_times[&build_group_key(row)].as_f64() / time.as_f64());
        Self { values: compute_sensitivities(rows.iter().map(|row| (&row.params, compute_efficiency(row)))) }
    }

    pub fn to_text(&self) -> String {
        let format_percent =
            |fraction: f64| if fraction.is_nan() { "-".into() } else { format!("{:.1}%", 100.0 * fraction) };
        let format_row = |effect: &ValueSensitivity| {
            [
                effect.parameter.clone(),
                effect.value.to_string(),
                effect.measurements.to_string(),
                effect.failures.to_string(),
                format_percent(effect.best_efficiency),
                format_percent(effect.median_efficiency),
            ]
        };
        let rendered_table = format_table(
            ["Parameter", "Value", ">Measured", ">Failed", ">Best", ">Median"],
            self.values.iter().map(format_row),
        );
        rendered_table + "Speeds are percentages of the best speed for the same problem and class."
    }
}
