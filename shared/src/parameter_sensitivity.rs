//! Summarises how each value of each tuning parameter affects performance.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    stats,
    values::{Descriptor, Scalar, Values},
};

#[derive(Serialize)]
pub struct ValueSensitivity {
    pub parameter: String,
    pub value: Scalar,
    pub measurements: usize,
    pub failures: usize,
    /// The highest efficiency: the best time divided by a measurement's time. It is NaN (null in JSON) if every
    /// measurement failed.
    pub best_efficiency: f64,
    pub median_efficiency: f64,
}

/// Summarises the efficiencies of `measurements`, in which `None` marks a failure. The result is sorted by parameter
/// and then by value.
pub fn compute_sensitivities<'a>(
    measurements: impl Iterator<Item = (&'a Descriptor, Option<f64>)>,
) -> Vec<ValueSensitivity> {
    let occurrences = measurements.flat_map(|(params, efficiency)| {
        params.0.iter().map(move |(name, value)| ((name, value.to_string()), (value, efficiency)))
    });
    let summarise_value = |((name, _), occurrences): ((&String, _), Vec<(&Scalar, Option<f64>)>)| {
        let efficiencies = occurrences.iter().filter_map(|(_, efficiency)| *efficiency).collect_vec();
        ValueSensitivity {
            parameter: name.clone(),
            value: occurrences[0].0.clone(),
            measurements: occurrences.len(),
            failures: occurrences.len() - efficiencies.len(),
            best_efficiency: stats::compute_quantile(&efficiencies, 1.0),
            median_efficiency: stats::compute_median(&efficiencies),
        }
    };
    let wrap_value = |sensitivity: &ValueSensitivity| Values::from_iter([("", sensitivity.value.clone())]);
    let sensitivities = occurrences.into_group_map().into_iter().map(summarise_value);
    sensitivities
        .sorted_by(|left, right| {
            left.parameter.cmp(&right.parameter).then_with(|| wrap_value(left).compare_values(&wrap_value(right)))
        })
        .collect()
}
