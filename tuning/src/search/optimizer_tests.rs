use benchfleet_shared::measurement::{Nanos, Status};
use benchfleet_workload::space::{ParamList, Point, Space, SpaceDefinition};
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng};

use super::{BayesianOptimizer, SearchObservation, TrialRecord, TrialState};

type Objective<'a> = &'a dyn Fn(&Point) -> Option<f64>;

fn build_space(lists: &[&str], constraints: &[&str]) -> Space {
    let params =
        (b'A'..).zip(lists).map(|(name, list)| (char::from(name).into(), ParamList::Computed(list.parse().unwrap())));
    let constraints = constraints.iter().map(|text| text.parse().unwrap()).collect_vec();
    Space::new(SpaceDefinition::new(&params.collect(), &constraints, &[]).unwrap()).unwrap()
}

fn build_size_space() -> Space {
    build_space(&["[2**i for i in range(8)]"; 4], &[])
}

/// Returns an objective that is 1 at `optimum`, and in which the first two parameters interact.
fn build_convex_objective(optimum: [u32; 4]) -> impl Fn(&Point) -> Option<f64> {
    move |point| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| f64::from(point[i]) - f64::from(optimum[i]));
        Some(1.0 + 0.08 * (a + b).powi(2) + 0.02 * (a - b).powi(2) + 0.1 * c.abs() + 0.03 * d * d)
    }
}

/// Runs a search that proposes `batch_size` descriptors at a time.
fn run_search(
    space: &Space,
    objective: Objective,
    priors: &[Vec<SearchObservation>],
    budget: usize,
    batch_size: usize,
    seed: u64,
) -> Vec<SearchObservation> {
    let mut optimizer = BayesianOptimizer::new(space, Vec::new(), priors);
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut trials = Vec::<TrialRecord>::new();
    for trial_count in 1..=budget {
        let point =
            optimizer.propose_point(space, &trials, (trial_count - 1) as f64 / budget as f64, &mut rng).unwrap();
        assert!(space.definition.find_point(&space.definition.get_descriptor(&point)).is_some());
        assert!(trials.iter().all(|trial| trial.point != point));
        trials.push(TrialRecord::new_pending(point));
        for trial in trials.iter_mut().filter(|_| trial_count % batch_size == 0 || trial_count == budget) {
            let build_outcome = |time_ms: f64| TrialState::Timed(Nanos::from_f64(1e6 * time_ms));
            trial.state = objective(&trial.point).map_or(TrialState::Failed(Status::Crashed), build_outcome);
        }
    }
    trials.iter().filter_map(TrialRecord::to_observation).map(|(point, nanos)| (point.clone(), nanos)).collect()
}

/// Returns the optimal time divided by the best time found, as a mean over four seeds.
fn compute_mean_score(search_with_seed: impl Fn(u64) -> Vec<SearchObservation>) -> f64 {
    (0..4)
        .map(|seed| 2.5e5 / search_with_seed(seed).iter().filter_map(|(_, nanos)| *nanos).min().unwrap().as_f64())
        .sum()
}

#[test]
fn one_percent_budget_approaches_the_optimum_with_and_without_pending_trials() {
    for batch_size in [1, 8] {
        let score = compute_mean_score(|seed| {
            run_search(&build_size_space(), &build_convex_objective([5, 1, 3, 6]), &[], 48, batch_size, seed)
        });
        assert!(score > 0.95, "the score is {score} with batch size {batch_size}");
    }
}

#[test]
fn similar_prior_improves_the_score_and_misleading_priors_barely_reduce_it() {
    let space = build_size_space();
    let objective = build_convex_objective([5, 1, 3, 6]);
    let score_with_priors = |prior_objectives: &[Objective], budget| {
        let priors = prior_objectives
            .iter()
            .map(|prior_objective| run_search(&space, prior_objective, &[], 40, 1, 99))
            .collect_vec();
        compute_mean_score(|seed| run_search(&space, &objective, &priors, budget, 1, seed))
    };
    assert!(score_with_priors(&[&build_convex_objective([5, 2, 3, 5])], 10) > 0.92);
    assert!(score_with_priors(&[], 10) < 0.8);
    let baseline_score = score_with_priors(&[], 36);
    let inverse_objective = |point: &Point| objective(point).map(f64::recip);
    for misleading_objectives in [
        &[&inverse_objective as Objective][..],
        &[&build_convex_objective([0, 0, 7, 0]), &build_convex_objective([7, 7, 0, 1]), &inverse_objective],
    ] {
        let score = score_with_priors(misleading_objectives, 36);
        assert!(
            score > baseline_score - 0.03,
            "the score is {score} with misleading priors and {baseline_score} without"
        );
    }
}

#[test]
fn search_learns_to_avoid_failing_descriptors() {
    let objective = |point: &Point| build_convex_objective([2, 2, 3, 6])(point).filter(|_| point[0] + point[1] < 6);
    let count_late_failures = |seed| {
        run_search(&build_size_space(), &objective, &[], 50, 1, seed)[20..]
            .iter()
            .filter(|observation| observation.1.is_none())
            .count()
    };
    // Two thirds of the descriptors in the space fail.
    assert!((0..5).map(count_late_failures).sum::<usize>() < 5 * 30 / 4);
}

#[test]
fn strings_and_booleans_are_searched_like_numbers() {
    let space = build_space(
        &["['a', 'b', 'c', 'd', 'e', 'f']", "[False, True]", "range(-8, 8)", "['x', 'y', 'z']", "range(9)"],
        &[],
    );
    let objective = |point: &Point| {
        let [a, b, c, d, e] = point[..] else { panic!("expected 5 parameters, found {point:?}") };
        Some(
            [1.5, 2.0, 1.3, 1.0, 1.7, 1.4][a as usize] * [1.4, 1.0][b as usize] * [1.3, 1.0, 1.2][d as usize]
                + 0.03 * f64::from(c.abs_diff(11) + e.abs_diff(2)),
        )
    };
    let score = compute_mean_score(|seed| run_search(&space, &objective, &[], 45, 1, seed));
    assert!(score > 0.95, "the score is {score}");
}

#[test]
fn space_too_large_to_enumerate_is_searched() {
    let space = build_space(&["range(1, 3000)"; 5], &["A + B + C < 4000"]);
    let objective = |point: &Point| {
        Some(1.0 + point.iter().map(|value_index| (f64::from(value_index + 1) / 400.0).ln().powi(2) / 4.0).sum::<f64>())
    };
    let best_time = run_search(&space, &objective, &[], 70, 1, 1).iter().filter_map(|(_, nanos)| *nanos).min().unwrap();
    assert!(space.get_size().count > 1e16);
    assert!(best_time < Nanos(1_100_000), "the best time is {best_time}");
}

#[test]
fn space_is_exhausted_even_if_every_trial_fails() {
    let space = build_space(&["range(5)", "range(5)"], &["A != B"]);
    let priors = [run_search(&space, &|point| Some(f64::from(point[0] + 1)), &[], 9, 1, 1)];
    for (time, priors) in [None, Some(1.0)].into_iter().cartesian_product([&[][..], &priors]) {
        assert_eq!(run_search(&space, &|_| time, priors, 20, 3, 1).len(), 20);
    }
}
