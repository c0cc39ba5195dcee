//! Times the selection of 8 of 20,000 descriptors for 250 cells, with every descriptor measured in every cell.

use std::time::Instant;

use benchfleet_shared::{ids::DescriptorId, measurement::Nanos};
use benchfleet_tuning::selection::cover::{CellStandings, select_portfolio};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

fn main() {
    let mut rng = SmallRng::seed_from_u64(1);
    // Each cell has its own optimum, and descriptors near it are faster. High noise makes the cells uncorrelated.
    let descriptors =
        (0..20_000).map(|index| (DescriptorId::from_identity(&index), rng.random::<[f64; 4]>())).collect_vec();
    for (name, noise) in [("smooth", 0.05), ("noisy", 5.0)] {
        let mut generate_cell = |_| {
            let optimum: [f64; 4] = rng.random();
            let mut draw_time = |point: &[f64; 4]| {
                let distance: f64 =
                    point.iter().zip(optimum).map(|(coordinate, optimal)| (coordinate - optimal).powi(2)).sum();
                Nanos::from_f64(1e6 * (1.0 + distance + noise * rng.random::<f64>()))
            };
            let standings = descriptors
                .iter()
                .map(|(descriptor, point)| (*descriptor, draw_time(point)))
                .sorted_by_key(|(_, time)| *time);
            CellStandings { weight: 1.0, standings: standings.collect() }
        };
        let cells = (0..250).map(&mut generate_cell).collect_vec();
        let start = Instant::now();
        let efficiency = select_portfolio(&cells, 8, true).members[7].efficiency;
        println!("{name}: efficiency {efficiency:.3} in {:.2?}", start.elapsed());
    }
}
