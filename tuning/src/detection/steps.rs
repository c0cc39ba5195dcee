//! Tests one series for a step change. It removes spikes and compares two windows of log times, with a variance that
//! allows for autocorrelation between nights.

use benchfleet_shared::stats;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Micros;

/// A deviation that lasts for fewer consecutive points than this is a spike.
pub const MIN_POINTS: usize = 3;
const MIN_Z_SCORE: f64 = 4.9;
const MIN_EFFECT: f64 = 0.012;
/// The distance from the local median, in standard deviations, beyond which a point is a spike.
pub const SPIKE_THRESHOLD: f64 = 4.0;
/// The lower bound of the noise estimate. No timer is more precise than this, even if its readings are identical.
const MIN_NOISE: f64 = 0.001;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LogTimePoint {
    pub at: Micros,
    /// The logarithm of the time.
    pub value: f32,
    /// The stack's hash.
    pub stack: u16,
}

#[derive(Debug, Clone, Copy)]
pub struct StepChange {
    pub since: Micros,
    /// The change in the logarithm of the time.
    pub change: f64,
}

pub fn compute_level(points: &[LogTimePoint]) -> f64 {
    stats::compute_median(&points.iter().map(|point| point.value.into()).collect_vec())
}

/// Estimates the standard deviation from the differences between consecutive points, which is robust to steps and
/// spikes.
pub fn estimate_noise(points: &[LogTimePoint]) -> f64 {
    let differences = points.windows(2).map(|pair| (pair[1].value - pair[0].value).abs().into()).collect_vec();
    (1.048 * stats::compute_median(&differences)).max(MIN_NOISE)
}

/// Removes the points that are far from a running median of five, which preserves steps and ignores up to two outliers.
fn remove_spikes(points: &[LogTimePoint], noise: f64) -> Vec<LogTimePoint> {
    let is_inlier = |(index, point): &(usize, &LogTimePoint)| {
        let start = index.saturating_sub(2).min(points.len() - 5);
        let mut window: [f32; 5] = std::array::from_fn(|offset| points[start + offset].value);
        window.sort_unstable_by(f32::total_cmp);
        f64::from((point.value - window[2]).abs()) <= SPIKE_THRESHOLD * noise
    };
    points.iter().enumerate().filter(is_inlier).map(|(_, point)| *point).collect()
}

/// Returns the split index at which two means fit `points` best, and those means.
fn find_best_split(points: &[LogTimePoint]) -> Option<(usize, [f64; 2])> {
    let count = points.len();
    let total = points.iter().map(|point| f64::from(point.value)).sum::<f64>();
    let splits = points.iter().zip(1..count).scan(0.0, |sum, (point, split)| {
        *sum += f64::from(point.value);
        let means = [*sum / split as f64, (total - *sum) / (count - split) as f64];
        Some(((means[1] - means[0]).powi(2) * (split * (count - split)) as f64, split, means))
    });
    splits.skip(MIN_POINTS - 1).max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, split, means)| (split, means))
}

/// Returns a step that has lasted at least `min_span` among the points from `baseline_index` on. Earlier points
/// contribute only to the noise estimate.
pub fn find_step_change(all_points: &[LogTimePoint], baseline_index: usize, min_span: Micros) -> Option<StepChange> {
    if all_points.len() - baseline_index < 2 * MIN_POINTS {
        return None;
    }
    let noise = estimate_noise(all_points);
    let points = remove_spikes(&all_points[baseline_index..], noise);
    let (split, means) = find_best_split(&points)?;
    let (before, after) = points.split_at(split);
    let change = means[1] - means[0];
    let last_point = after[after.len() - 1];
    let has_moved = |value: f64| (value - means[0]) / change > 0.5;
    let has_persisted = after.len() >= MIN_POINTS && last_point.at - after[0].at >= min_span;
    if change.abs() < MIN_EFFECT
        || !has_persisted
        || !has_moved(last_point.value.into())
        || !has_moved(compute_level(after))
    {
        return None;
    }

    let compute_residual =
        |(index, point): (usize, &LogTimePoint)| f64::from(point.value) - means[usize::from(index >= split)];
    let residuals = points.iter().enumerate().map(compute_residual).collect_vec();
    let count = points.len() as f64;
    let sum_of_squares = residuals.iter().map(|residual| residual * residual).sum::<f64>();
    let prior_weight = (baseline_index as f64 / 2.0).min(15.0);
    let degrees_of_freedom = count - 2.0 + prior_weight;
    let variance = ((sum_of_squares + prior_weight * noise * noise) / degrees_of_freedom).max(MIN_NOISE.powi(2));
    // A short series underestimates its autocorrelation (Kendall, 1954).
    let sample_correlation =
        residuals.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / sum_of_squares.max(f64::MIN_POSITIVE);
    let correlation = (sample_correlation + (2.0 + 4.0 * sample_correlation.max(0.0)) / count).clamp(0.0, 0.8);
    let compute_variance_factor = |points: &[LogTimePoint]| {
        let n = points.len() as f64;
        let r = correlation;
        ((1.0 + r) / (1.0 - r) - 2.0 * r * (1.0 - r.powf(n)) / (n * (1.0 - r).powi(2))) / n
    };
    let t_squared = change * change / (variance * (compute_variance_factor(before) + compute_variance_factor(after)));
    // Converts Student's t to a normal deviate (Wallace, 1959), so that a short series needs a larger t.
    let z = (degrees_of_freedom * (t_squared / degrees_of_freedom).ln_1p()).sqrt();
    (z > MIN_Z_SCORE).then_some(StepChange { since: after[0].at, change })
}
