//! A Gaussian process: a Matérn 5/2 kernel with a length scale for each feature, plus a linear one.
//! See Rasmussen and Williams, "Gaussian Processes for Machine Learning", chapters 2 and 5.
//!
//! This crate is optimised in development builds too, because unoptimised linear algebra is too slow for tests.

mod fit;

use faer::{Col, Mat, MatRef, Side, prelude::Solve};

pub use self::fit::{FeaturePrior, HyperparameterFit};

/// Keeps the covariance of repeated points positive definite.
const JITTER: f64 = 1e-4;

/// A matrix with one row of features for each point.
#[derive(Clone, Copy)]
pub struct FeatureMatrix<'a>(MatRef<'a, f64>);

impl<'a> FeatureMatrix<'a> {
    /// `features` is in row-major order, and `count`, the number of points, must be at least 1.
    pub fn new(features: &'a [f64], count: usize) -> Self {
        Self(MatRef::from_row_major_slice(features, count, features.len() / count))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Prediction {
    pub mean: f64,
    pub deviation: f64,
}

/// Returns the Matérn 5/2 correlation at `squared_distance`, and its derivative with respect to `squared_distance`.
fn evaluate_matern(squared_distance: f64) -> (f64, f64) {
    let r = (5.0 * squared_distance.max(0.0)).sqrt();
    let decay = (-r).exp();
    ((1.0 + r + r * r / 3.0) * decay, -5.0 / 6.0 * (1.0 + r) * decay)
}

fn scale_columns(points: MatRef<f64>, factors: &[f64]) -> Mat<f64> {
    Mat::from_fn(points.nrows(), points.ncols(), |i, j| points[(i, j)] * factors[j])
}

fn compute_squared_norms(rows: &Mat<f64>) -> Vec<f64> {
    let mut norms = vec![0.0; rows.nrows()];
    for j in 0..rows.ncols() {
        for (norm, x) in norms.iter_mut().zip(rows.col_as_slice(j)) {
            *norm += x * x;
        }
    }
    norms
}

/// Applies `transform` to the squared distance between each row of `a` and each row of `b`.
fn map_squared_distances(a: &Mat<f64>, b: &Mat<f64>, transform: impl Fn(f64) -> f64) -> Mat<f64> {
    let mut products = a * b.transpose();
    let norms = compute_squared_norms(a);
    for (j, column_norm) in compute_squared_norms(b).into_iter().enumerate() {
        for (entry, row_norm) in products.col_as_slice_mut(j).iter_mut().zip(&norms) {
            *entry = transform(row_norm + column_norm - 2.0 * *entry);
        }
    }
    products
}

struct CovarianceKernel {
    inverse_length_scales: Vec<f64>,
    /// The standard deviation of each feature's linear coefficient.
    slope_deviations: Vec<f64>,
    variance: f64,
    noise: f64,
}

/// Points that are scaled for the Matérn term and for the linear term of the kernel.
struct ScaledPoints {
    matern: Mat<f64>,
    linear: Mat<f64>,
}

impl CovarianceKernel {
    fn scale_points(&self, FeatureMatrix(points): FeatureMatrix) -> ScaledPoints {
        ScaledPoints {
            matern: scale_columns(points, &self.inverse_length_scales),
            linear: scale_columns(points, &self.slope_deviations),
        }
    }

    fn compute_covariance(&self, a: &ScaledPoints, b: &ScaledPoints) -> Mat<f64> {
        map_squared_distances(&a.matern, &b.matern, |squared_distance| {
            self.variance * evaluate_matern(squared_distance).0
        }) + &a.linear * b.linear.transpose()
    }
}

pub struct GaussianProcess {
    kernel: CovarianceKernel,
    training_points: ScaledPoints,
    /// The inverse of the covariance's Cholesky factor.
    whitening: Mat<f64>,
    weights: Col<f64>,
}

impl GaussianProcess {
    /// `targets` should have a mean of about 0 and a variance of about 1.
    pub fn new(fit: &HyperparameterFit, points: FeatureMatrix, targets: &[f64]) -> Self {
        let kernel = fit.build_kernel();
        let count = targets.len();
        let training_points = kernel.scale_points(points);
        let mut covariance = kernel.compute_covariance(&training_points, &training_points);
        for i in 0..count {
            covariance[(i, i)] += kernel.noise + JITTER;
        }
        let factor = covariance.llt(Side::Lower).expect("a bounded covariance with added noise is positive definite");
        let mut whitening = Mat::identity(count, count);
        factor.L().solve_lower_triangular_in_place(&mut whitening);
        Self { weights: factor.solve(Col::from_fn(count, |i| targets[i])), kernel, training_points, whitening }
    }

    pub fn predict_means(&self, points: FeatureMatrix) -> Vec<f64> {
        (self.kernel.compute_covariance(&self.kernel.scale_points(points), &self.training_points) * &self.weights)
            .iter()
            .copied()
            .collect()
    }

    pub fn predict_distributions(&self, points: FeatureMatrix) -> Vec<Prediction> {
        let scaled = self.kernel.scale_points(points);
        let covariance = self.kernel.compute_covariance(&scaled, &self.training_points);
        let means = &covariance * &self.weights;
        let explained_variances = compute_squared_norms(&(&covariance * self.whitening.transpose()));
        let build_prediction = |(i, linear_variance): (usize, f64)| Prediction {
            mean: means[i],
            deviation: (self.kernel.variance + linear_variance - explained_variances[i]).max(1e-9).sqrt(),
        };
        compute_squared_norms(&scaled.linear).into_iter().enumerate().map(build_prediction).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fit_finds_the_relevant_feature_and_deviation_grows_far_from_the_data() {
        let features: Vec<f64> = (0..30).flat_map(|i| [f64::from(i) / 30.0, f64::from(i * 7 % 30) / 30.0]).collect();
        let targets: Vec<f64> = features.chunks(2).map(|point| (8.0 * point[0]).sin()).collect();
        let mut fit = HyperparameterFit::new(vec![FeaturePrior { log_length_scale: 0.0, slope_deviation: 0.0 }; 2]);
        let points = FeatureMatrix::new(&features, 30);
        for _ in 0..40 {
            fit.apply_gradient_step(points, &targets);
        }
        let [near, far] = GaussianProcess::new(&fit, points, &targets)
            .predict_distributions(FeatureMatrix::new(&[0.45, 0.95, 3.0, 0.5], 2))[..]
        else {
            panic!("expected one prediction for each of the 2 points")
        };
        assert!((near.mean - 3.6f64.sin()).abs() < 0.03);
        assert!(near.deviation < 0.1);
        assert!(far.deviation > 0.5);
        assert!(fit.build_kernel().inverse_length_scales[0] > 5.0 * fit.build_kernel().inverse_length_scales[1]);
    }
}
