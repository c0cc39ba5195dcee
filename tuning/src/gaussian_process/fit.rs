//! Fits the kernel's length scales, variance and noise by marginal likelihood under log-normal priors.

use super::{CovarianceKernel, FeatureMatrix, GaussianProcess, evaluate_matern, map_squared_distances};

/// The prior assumptions about a feature whose range is about 1.
#[derive(Debug, Clone, Copy)]
pub struct FeaturePrior {
    pub log_length_scale: f64,
    /// The standard deviation of the feature's linear coefficient.
    pub slope_deviation: f64,
}

/// The logarithm of a kernel parameter. The Adam optimiser moves it towards the maximum of the posterior.
#[derive(Debug, Clone)]
struct Hyperparameter {
    value: f64,
    prior_mean: f64,
    prior_deviation: f64,
    first_moment: f64,
    second_moment: f64,
}

impl Hyperparameter {
    fn new(prior_mean: f64, prior_deviation: f64) -> Self {
        Self { value: prior_mean, prior_mean, prior_deviation, first_moment: 0.0, second_moment: 0.0 }
    }

    fn apply_adam_step(&mut self, likelihood_gradient: f64, step_count: i32) {
        let gradient = likelihood_gradient - (self.value - self.prior_mean) / self.prior_deviation.powi(2);
        self.first_moment = 0.6 * self.first_moment + 0.4 * gradient;
        self.second_moment = 0.9 * self.second_moment + 0.1 * gradient * gradient;
        let step = 0.15 * self.first_moment / ((self.second_moment / (1.0 - 0.9f64.powi(step_count))).sqrt() + 0.3);
        let max_distance = 3.0 * self.prior_deviation;
        self.value = (self.value + step).clamp(self.prior_mean - max_distance, self.prior_mean + max_distance);
    }
}

/// The fitted hyperparameters. They are updated incrementally, so that each new trial of a search costs little.
#[derive(Debug, Clone)]
pub struct HyperparameterFit {
    length_scales: Vec<Hyperparameter>,
    variance: Hyperparameter,
    noise: Hyperparameter,
    slope_deviations: Vec<f64>,
    step_count: i32,
}

impl HyperparameterFit {
    pub fn new(features: Vec<FeaturePrior>) -> Self {
        Self {
            length_scales: features.iter().map(|feature| Hyperparameter::new(feature.log_length_scale, 1.0)).collect(),
            variance: Hyperparameter::new(0.0, 1.0),
            noise: Hyperparameter::new(-5.0, 1.5),
            slope_deviations: features.iter().map(|feature| feature.slope_deviation).collect(),
            step_count: 0,
        }
    }

    pub(super) fn build_kernel(&self) -> CovarianceKernel {
        CovarianceKernel {
            inverse_length_scales: self.length_scales.iter().map(|length| (-length.value).exp()).collect(),
            slope_deviations: self.slope_deviations.clone(),
            variance: self.variance.value.exp(),
            noise: self.noise.value.exp(),
        }
    }

    /// Takes one gradient step. The likelihood's gradient is half the trace of (a a' - K^-1) dK, where a = K^-1 y.
    pub fn apply_gradient_step(&mut self, points: FeatureMatrix, targets: &[f64]) {
        let GaussianProcess { kernel, training_points, whitening, weights } =
            GaussianProcess::new(self, points, targets);
        let count = targets.len();
        let inverse = whitening.transpose() * &whitening;
        let mut distance_gradients =
            map_squared_distances(&training_points.matern, &training_points.matern, |squared_distance| {
                squared_distance
            });
        let mut variance_gradient = 0.0;
        let mut noise_gradient = 0.0;
        let mut column_sums = vec![0.0; count];
        for j in 0..count {
            let column =
                distance_gradients.col_as_slice_mut(j).iter_mut().zip(inverse.col_as_slice(j)).zip(weights.iter());
            for ((entry, inverse), weight) in column {
                let sensitivity = kernel.variance * (weight * weights[j] - inverse);
                let (value, slope) = evaluate_matern(*entry);
                variance_gradient += 0.5 * sensitivity * value;
                *entry = sensitivity * slope;
                column_sums[j] += *entry;
            }
            noise_gradient += 0.5 * kernel.noise * (weights[j] * weights[j] - inverse[(j, j)]);
        }
        self.step_count += 1;
        let x = &training_points.matern;
        let weighted_points = &distance_gradients * &training_points.matern;
        for (j, length) in self.length_scales.iter_mut().enumerate() {
            let gradient =
                (0..count).map(|i| -2.0 * x[(i, j)] * (x[(i, j)] * column_sums[i] - weighted_points[(i, j)])).sum();
            length.apply_adam_step(gradient, self.step_count);
        }
        self.variance.apply_adam_step(variance_gradient, self.step_count);
        self.noise.apply_adam_step(noise_gradient, self.step_count);
    }
}
