//! Predicts how long a descriptor takes to compile, so that a search prefers the cheaper of two equally promising ones.

use faer::{Col, Mat, Side, prelude::Solve};

/// The weight of the prior that a feature has no effect.
const RIDGE_PENALTY: f64 = 0.5;

/// A ridge regression of the logarithm of the cost on the features.
pub struct CostModel {
    coefficients: Col<f64>,
}

impl CostModel {
    /// `rows` has the features of each of `costs`, in row-major order. Returns `None` without at least two costs.
    pub fn fit_costs(rows: &[f64], costs: &[f64]) -> Option<Self> {
        let count = Some(costs.len()).filter(|count| *count > 1)?;
        let width = rows.len() / count;
        let means: Vec<_> =
            (0..width).map(|column| rows.iter().skip(column).step_by(width).sum::<f64>() / count as f64).collect();
        let features = Mat::from_fn(count, width, |row, column| rows[row * width + column] - means[column]);
        let targets = Col::from_fn(count, |row| costs[row].ln());
        let gram = features.transpose() * &features + RIDGE_PENALTY * Mat::<f64>::identity(width, width);
        Some(Self { coefficients: gram.llt(Side::Lower).ok()?.solve(features.transpose() * targets) })
    }

    /// Returns the logarithm of the cost, up to a constant.
    pub fn predict_log_cost(&self, features: &[f64]) -> f64 {
        self.coefficients.iter().zip(features).map(|(coefficient, feature)| coefficient * feature).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn model_learns_which_feature_makes_a_descriptor_costly() {
        let rows: Vec<_> =
            (0..40).flat_map(|index| [index % 2, index / 2 % 2].map(|bit| f64::from(bit) - 0.5)).collect();
        let costs: Vec<_> = (0..40).map(|index| if index % 2 == 0 { 100.0 } else { 800.0 }).collect();
        let model = CostModel::fit_costs(&rows, &costs).unwrap();
        assert!((7.0..=8.0).contains(&model.predict_log_cost(&[1.0, 0.0]).exp()));
        assert!(model.predict_log_cost(&[0.0, 1.0]).abs() < 1e-9);
    }
}
