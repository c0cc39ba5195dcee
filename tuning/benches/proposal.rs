//! Times one proposal on one thread, for several space sizes and trial counts.

use std::time::Instant;

use benchfleet_shared::{measurement::Nanos, stats};
use benchfleet_tuning::search::{BayesianOptimizer, TrialRecord, TrialState};
use benchfleet_workload::space::{ParamList, Point, Space, SpaceDefinition};
use rand::{SeedableRng, rngs::SmallRng};

fn compute_time(point: &Point) -> Nanos {
    let factors = (1..)
        .zip(point)
        .map(|(i, &value_index)| 1.2 + (f64::from(i) * f64::from(value_index + 1)).sin() / f64::from(i + 1));
    Nanos::from_f64(1e6 * factors.product::<f64>())
}

fn main() {
    for (last_value_count, trial_count, prior_count) in [(2, 200, 0), (2, 200, 4), (20, 2000, 0), (20, 2000, 4)] {
        let build_list =
            |value_count: u32| ParamList::Computed(format!("range(1, {value_count} + 1)").parse().unwrap());
        let params = (0..)
            .zip([5, 5, 5, 5, 2, 2, 2, 2, last_value_count])
            .map(|(i, value_count)| (format!("P{i}"), build_list(value_count)));
        let space = Space::new(SpaceDefinition::new(&params.collect(), &[], &[]).unwrap()).unwrap();
        let mut rng = SmallRng::seed_from_u64(1);
        let mut draw_observation =
            |_| space.sample_point(&mut rng).map(|point| (point.clone(), Some(compute_time(&point)))).unwrap();
        let prior_observations: Vec<_> =
            (0..prior_count).map(|_| (0..200).map(&mut draw_observation).collect()).collect();
        let start = Instant::now();
        let mut optimizer = BayesianOptimizer::new(&space, Vec::new(), &prior_observations);
        let setup_time = start.elapsed();
        let mut trials = Vec::new();
        let mut times_ms = Vec::new();
        while trials.len() < trial_count + 20 {
            let start = Instant::now();
            let point = optimizer.propose_point(&space, &trials, 0.5, &mut rng).unwrap();
            times_ms.push(start.elapsed().as_secs_f64() * 1e3);
            trials.push(TrialRecord {
                state: TrialState::Timed(compute_time(&point)),
                ..TrialRecord::new_pending(point)
            });
        }
        let [median, maximum] =
            [0.5, 1.0].map(|probability| stats::compute_quantile(&times_ms[trial_count..], probability));
        println!(
            "{} descriptors, {trial_count} trials, {prior_count} priors: \
             median {median:.1} ms, maximum {maximum:.1} ms, setup {setup_time:.0?}",
            space.get_size().count
        );
    }
}
