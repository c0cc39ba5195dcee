//! Chooses the next descriptors of a space that is larger than the budget, by expected improvement under a Gaussian
//! process, per predicted second. `docs/search.md` describes the method.

use std::f64::consts::{SQRT_2, TAU};

use benchfleet_shared::measurement::Nanos;
use benchfleet_workload::{
    expr::BoundExpr,
    space::{Point, Space},
};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{
    candidates::CandidateGenerator,
    cost_model::CostModel,
    features::FeatureEncoder,
    records::{TrialRecord, TrialState},
    training_set::{Prior, SearchObservation, TrainingSet},
};
use crate::gaussian_process::{FeatureMatrix, FeaturePrior, GaussianProcess, HyperparameterFit, Prediction};

pub const MAX_PRIORS: usize = 4;
/// The number of random trials before a search without priors uses its model.
const RANDOM_TRIAL_COUNT: usize = 8;
/// The maximum number of observations that the model is fitted to.
const MAX_MODEL_OBSERVATIONS: usize = 200;
const INITIAL_FIT_STEPS: usize = 10;
/// The candidates are this many random descriptors, the leaders' neighbours and the last proposal's best candidates.
const RANDOM_CANDIDATE_COUNT: usize = 300;
const LEADER_COUNT: usize = 3;
const RETAINED_CANDIDATE_COUNT: usize = 40;
/// The number of hill-climbing iterations, and the number of best candidates whose neighbours each iteration adds.
const HILL_CLIMB_ITERATIONS: usize = 2;
const HILL_CLIMB_WIDTH: usize = 4;
/// A model that is fitted to its own proposals underestimates its uncertainty, so its standard deviations are
/// multiplied by one of these factors.
const EXPLORATION_FACTOR: f64 = 2.0;
const EXPLORATION_FACTOR_WITH_PRIORS: f64 = 1.3;
/// The penalty on the log expected improvement of a block whose thread count is not a power of two, at the start and at
/// the end of the budget.
const START_BLOCK_PENALTY: f64 = 3.0;
const END_BLOCK_PENALTY: f64 = 1.0;
/// A trial's cost is the wall time that it adds on a host with this many cores for each GPU.
const TYPICAL_CORE_COUNT: f64 = 16.0;
const TRIAL_OVERHEAD_NANOS: f64 = 5e6;

/// The last fraction of the budget, in which only the leader's neighbours are proposed.
const LOCAL_SEARCH_FRACTION: f64 = 0.12;

/// Caches a search's fit between proposals. If it is dropped, the only cost is the time to fit again.
pub struct BayesianOptimizer {
    encoder: FeatureEncoder,
    priors: Vec<Prior>,
    fit: HyperparameterFit,
    /// The number of observations in the last fit.
    fitted_count: usize,
    retained_candidates: Vec<Point>,
    exhaustive_order: Option<Vec<Point>>,
}

fn compute_expected_improvement(
    Prediction { mean, deviation }: Prediction,
    best_target: f64,
    exploration_factor: f64,
) -> f64 {
    let deviation = exploration_factor * deviation;
    let z = (mean - best_target) / deviation;
    deviation * (z * libm::erfc(-z / SQRT_2) / 2.0 + (-z * z / 2.0).exp() / TAU.sqrt())
}

impl BayesianOptimizer {
    /// `block_sizes` are expressions of the parameters. `prior_observations` is sorted with the most relevant prior
    /// first.
    pub fn new(space: &Space, block_sizes: Vec<BoundExpr>, prior_observations: &[Vec<SearchObservation>]) -> Self {
        let features = FeatureEncoder::new(space, block_sizes);
        let priors = prior_observations
            .iter()
            .filter_map(|observations| Prior::new(space, &features, observations))
            .take(MAX_PRIORS)
            .collect_vec();
        // A prior's predicted speed is a feature with a large linear coefficient of either sign, so a few trials
        // determine its weight.
        let parameter_features =
            vec![
                FeaturePrior { log_length_scale: 0.0, slope_deviation: if priors.is_empty() { 0.4 } else { 0.0 } };
                features.count_features()
            ];
        let prior_features = vec![FeaturePrior { log_length_scale: -0.5, slope_deviation: 2.8 }; priors.len()];
        Self {
            fit: HyperparameterFit::new([parameter_features, prior_features].concat()),
            encoder: features,
            priors,
            fitted_count: 0,
            retained_candidates: Vec::new(),
            exhaustive_order: None,
        }
    }

    /// Returns all descriptors of a space that has at most `limit`, in an order that `seed` determines.
    pub(super) fn get_exhaustive_order(&mut self, space: &Space, limit: usize, seed: u64) -> &[Point] {
        self.exhaustive_order.get_or_insert_with(|| {
            let mut candidates = CandidateGenerator::new(space, []);
            // The size of a tightly constrained space is an estimate, and there may be more descriptors than `limit`.
            candidates
                .take_shuffled_points(limit, limit, seed)
                .unwrap_or_else(|| candidates.sample_points(limit, &mut SmallRng::seed_from_u64(seed)))
        })
    }

    fn build_feature_rows(&self, space: &Space, points: &[&Point]) -> Vec<f64> {
        let features = self.encoder.encode_points(space, points);
        let width = self.encoder.count_features();
        let speeds = self
            .priors
            .iter()
            .map(|prior| prior.predict_speeds(FeatureMatrix::new(&features, points.len())))
            .collect_vec();
        let build_row = |i: usize| {
            features[i * width..][..width].iter().copied().chain(speeds.iter().map(move |prior_speeds| prior_speeds[i]))
        };
        (0..points.len()).flat_map(build_row).collect()
    }

    /// Returns the next descriptor to measure, or `None` if no untried one can be found. `progress` is the fraction of
    /// the budget that is used.
    pub fn propose_point(
        &mut self,
        space: &Space,
        trials: &[TrialRecord],
        progress: f64,
        rng: &mut SmallRng,
    ) -> Option<Point> {
        let mut candidates = CandidateGenerator::new(space, trials.iter().map(|trial| &trial.point));
        let training_set =
            TrainingSet::new(trials.iter().filter_map(TrialRecord::to_observation), MAX_MODEL_OBSERVATIONS);
        let has_model = training_set.success_count > 0 && training_set.points.len() > 1;
        // Each prior's fastest descriptor is proposed first, and then its second fastest while there is no model.
        let rank_count = if has_model { 1 } else { 2 };
        let prior_leaders =
            (0..rank_count).flat_map(|rank| self.priors.iter().filter_map(move |prior| prior.leaders.get(rank)));
        if let Some(point) = prior_leaders.into_iter().find(|point| candidates.insert_if_unseen(point)) {
            return Some(point.clone());
        }
        if !has_model || (self.priors.is_empty() && trials.len() < RANDOM_TRIAL_COUNT) {
            // Blocks of a power of two are preferred, unless the first trials have all failed.
            let draw_count = if training_set.points.len() < RANDOM_TRIAL_COUNT { 20 } else { rng.random_range(1..=2) };
            return candidates
                .sample_points(draw_count, rng)
                .into_iter()
                .find_or_first(|point| self.encoder.has_power_of_two_threads(space, point));
        }
        let pending_points =
            trials.iter().filter(|trial| trial.state == TrialState::Pending).map(|trial| &trial.point).collect_vec();
        let (process, best_target) = self.fit_model(space, &training_set, &pending_points);
        let penalty = START_BLOCK_PENALTY + (END_BLOCK_PENALTY - START_BLOCK_PENALTY) * progress.min(1.0);
        let exploration_factor =
            if self.priors.is_empty() { EXPLORATION_FACTOR } else { EXPLORATION_FACTOR_WITH_PRIORS };
        let cost_model = self.fit_cost_model(space, trials);

        let score_points = |points: Vec<Point>| {
            if points.is_empty() {
                return Vec::new();
            }
            let rows = self.build_feature_rows(space, &points.iter().collect_vec());
            let predictions = process.predict_distributions(FeatureMatrix::new(&rows, points.len()));
            let width = rows.len() / points.len();
            let score_point = |(index, (prediction, point)): (usize, (Prediction, Point))| {
                let log_cost =
                    cost_model.as_ref().map_or(0.0, |model| model.predict_log_cost(&rows[index * width..][..width]));
                let penalty = if self.encoder.has_power_of_two_threads(space, &point) { 0.0 } else { penalty };
                (
                    compute_expected_improvement(prediction, best_target, exploration_factor).max(1e-300).ln()
                        - penalty
                        - log_cost,
                    point,
                )
            };
            predictions.into_iter().zip(points).enumerate().map(score_point).collect_vec()
        };
        let leaders = &training_set.points[..training_set.success_count];
        if progress >= 1.0 - LOCAL_SEARCH_FRACTION
            && let Some(neighbours) = leaders
                .iter()
                .map(|leader| candidates.take_neighbours(leader, rng))
                .find(|neighbours| !neighbours.is_empty())
        {
            return score_points(neighbours)
                .into_iter()
                .max_by(|left, right| left.0.total_cmp(&right.0))
                .map(|(_, point)| point);
        }

        let retained_points =
            self.retained_candidates.iter().chain(self.priors.iter().flat_map(|prior| &prior.leaders));
        let mut pool = retained_points.filter(|point| candidates.insert_if_unseen(point)).cloned().collect_vec();
        pool.extend(leaders.iter().take(LEADER_COUNT).flat_map(|leader| candidates.take_neighbours(leader, rng)));
        pool.extend(candidates.sample_points(RANDOM_CANDIDATE_COUNT, rng));
        let keep_best = |scored: Vec<(f64, Point)>| {
            scored
                .into_iter()
                .k_smallest_by(RETAINED_CANDIDATE_COUNT, |left, right| right.0.total_cmp(&left.0))
                .collect_vec()
        };
        let mut ranked = keep_best(score_points(pool));
        for _ in 0..HILL_CLIMB_ITERATIONS {
            let neighbours = ranked
                .iter()
                .take(HILL_CLIMB_WIDTH)
                .flat_map(|(_, point)| candidates.take_neighbours(point, rng))
                .collect();
            ranked.extend(score_points(neighbours));
            ranked = keep_best(ranked);
        }
        self.retained_candidates = ranked.into_iter().map(|(_, point)| point).collect();
        self.retained_candidates.first().cloned()
    }

    /// Fits the compile times of the latest trials. The pool's cores share them, and the device runs a trial about
    /// twice.
    fn fit_cost_model(&self, space: &Space, trials: &[TrialRecord]) -> Option<CostModel> {
        let compute_cost = |trial: &TrialRecord| {
            let execution_ns = trial.to_observation()?.1.map_or(0.0, Nanos::as_f64);
            Some(trial.compile_time?.as_f64() / TYPICAL_CORE_COUNT + 2.0 * execution_ns + TRIAL_OVERHEAD_NANOS)
        };
        let costs = trials.iter().rev().filter_map(|trial| Some((&trial.point, compute_cost(trial)?)));
        let (points, costs): (Vec<_>, Vec<_>) = costs.take(MAX_MODEL_OBSERVATIONS).unzip();
        CostModel::fit_costs(&self.encoder.encode_points(space, &points), &costs)
    }

    /// Returns the Gaussian process and the best target. `pending_points` count as observed at their predicted values,
    /// so that the next proposal is in a different region.
    fn fit_model(
        &mut self,
        space: &Space,
        TrainingSet { points, targets, .. }: &TrainingSet,
        pending_points: &[&Point],
    ) -> (GaussianProcess, f64) {
        let mut rows = self.build_feature_rows(space, points);
        let training_points = FeatureMatrix::new(&rows, points.len());
        let step_count = match self.fitted_count {
            0 => INITIAL_FIT_STEPS,
            fitted_count if fitted_count < 40 => 3 * points.len().saturating_sub(fitted_count),
            _ => 1,
        };
        for _ in 0..step_count {
            self.fit.apply_gradient_step(training_points, targets);
        }
        self.fitted_count = points.len();
        let mut process = GaussianProcess::new(&self.fit, training_points, targets);
        let mut targets = targets.clone();
        if !pending_points.is_empty() {
            let pending_rows = self.build_feature_rows(space, pending_points);
            targets.extend(process.predict_means(FeatureMatrix::new(&pending_rows, pending_points.len())));
            rows.extend(pending_rows);
            process = GaussianProcess::new(&self.fit, FeatureMatrix::new(&rows, targets.len()), &targets);
        }
        (process, targets.into_iter().fold(f64::MIN, f64::max))
    }
}
