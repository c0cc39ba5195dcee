//! Converts trials to training data, and builds the models of earlier searches.

use benchfleet_shared::measurement::Nanos;
use benchfleet_workload::space::{Point, Space};
use itertools::Itertools;

use super::features::FeatureEncoder;
use crate::gaussian_process::{FeatureMatrix, FeaturePrior, GaussianProcess, HyperparameterFit};

/// A descriptor with its time, or with `None` if it failed.
pub type SearchObservation = (Point, Option<Nanos>);

/// The exponent is below 1, so that the differences between slow descriptors still provide a gradient.
const SPEED_EXPONENT: f64 = 0.8;
/// The maximum number of observations in the model of an earlier search.
const MAX_PRIOR_OBSERVATIONS: usize = 100;
const PRIOR_FIT_STEPS: usize = 20;
const MAX_PRIOR_LEADERS: usize = 10;

/// The model's training data, sorted with the fastest descriptor first.
pub struct TrainingSet<'a> {
    pub points: Vec<&'a Point>,
    /// The speeds, normalised to a mean of 0 and a variance of 1. With times, the slowest would dominate the fit.
    pub targets: Vec<f64>,
    pub success_count: usize,
}

impl<'a> TrainingSet<'a> {
    /// If there are more than `limit` observations, it keeps the fastest and an evenly spaced sample of the rest, which
    /// bounds the model's cost. A failure counts as slightly slower than the slowest success.
    pub fn new(observations: impl Iterator<Item = (&'a Point, Option<Nanos>)>, limit: usize) -> Self {
        let mut selected = observations.sorted_by_key(|(point, time)| (time.is_none(), *time, *point)).collect_vec();
        if selected.len() > limit {
            let slower = selected.split_off(limit / 2);
            let sample_count = limit - limit / 2;
            selected.extend((0..sample_count).map(|i| slower[(i + 1) * slower.len() / sample_count - 1]));
        }
        let times = selected.iter().filter_map(|(_, time)| *time).collect_vec();
        let mut speeds =
            times.iter().map(|time| (times[0].as_f64() / time.as_f64()).powf(SPEED_EXPONENT)).collect_vec();
        speeds.resize(selected.len(), 0.8 * speeds.last().unwrap_or(&0.0));
        let mean = speeds.iter().sum::<f64>() / speeds.len() as f64;
        let variance = speeds.iter().map(|speed| (speed - mean).powi(2)).sum::<f64>() / speeds.len() as f64;
        Self {
            points: selected.into_iter().map(|(point, _)| point).collect(),
            targets: speeds.iter().map(|speed| (speed - mean) / variance.sqrt().max(1e-9)).collect(),
            success_count: times.len(),
        }
    }
}

/// A model of the measurements on another class, problem, version or stack.
pub struct Prior {
    process: GaussianProcess,
    /// The targets of the prior's slowest and fastest descriptors.
    target_range: [f64; 2],
    /// The prior's fastest descriptors among those that are valid in the current space.
    pub leaders: Vec<Point>,
}

impl Prior {
    /// Returns `None` if none of the `observations` succeeded.
    pub fn new(space: &Space, features: &FeatureEncoder, observations: &[SearchObservation]) -> Option<Self> {
        let training_set =
            TrainingSet::new(observations.iter().map(|(point, time)| (point, *time)), MAX_PRIOR_OBSERVATIONS);
        let TrainingSet { points, targets, success_count } = Some(training_set).filter(|set| set.success_count > 0)?;
        let rows = features.encode_points(space, &points);
        let rows = FeatureMatrix::new(&rows, points.len());
        let mut fit = HyperparameterFit::new(vec![
            FeaturePrior { log_length_scale: 0.0, slope_deviation: 0.0 };
            features.count_features()
        ]);
        for _ in 0..PRIOR_FIT_STEPS {
            fit.apply_gradient_step(rows, &targets);
        }
        let valid_points = points[..success_count].iter().copied().filter(|point| space.contains(point));
        Some(Self {
            process: GaussianProcess::new(&fit, rows, &targets),
            target_range: [targets[targets.len() - 1], targets[0]],
            leaders: valid_points.take(MAX_PRIOR_LEADERS).cloned().collect(),
        })
    }

    /// Returns the speed that the prior predicts for each point, scaled as a feature.
    pub fn predict_speeds(&self, points: FeatureMatrix) -> Vec<f64> {
        let [low, high] = self.target_range;
        self.process.predict_means(points).iter().map(|mean| (mean - low) / (high - low).max(1.0) - 0.5).collect()
    }
}
