//! Generates untried descriptors without enumerating the space: by random sampling, and as neighbours of others.

use benchfleet_workload::space::{Point, Space};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use rustc_hash::FxHashSet;

/// For a parameter with more values than this, neighbours are at exponentially growing offsets, not at every value.
const MAX_ENUMERATED_VALUES: usize = 32;

/// Returns each descriptor at most once, and never one of the `known_points` that it was created with.
#[derive(Clone)]
pub struct CandidateGenerator<'a> {
    space: &'a Space,
    seen: FxHashSet<Point>,
}

impl<'a> CandidateGenerator<'a> {
    pub fn new<'p>(space: &'a Space, known_points: impl IntoIterator<Item = &'p Point>) -> Self {
        Self { space, seen: known_points.into_iter().cloned().collect() }
    }

    pub fn insert_if_unseen(&mut self, point: &Point) -> bool {
        !self.seen.contains(point) && self.seen.insert(point.clone())
    }

    /// Returns the next `count` unseen descriptors in an order that `seed` determines, or `None` if the space has more
    /// than `limit` descriptors.
    pub fn take_shuffled_points(&mut self, count: usize, limit: usize, seed: u64) -> Option<Vec<Point>> {
        let mut points = self.space.list_points(limit)?;
        points.shuffle(&mut SmallRng::seed_from_u64(seed));
        Some(points.into_iter().filter(|point| self.insert_if_unseen(point)).take(count).collect())
    }

    /// Returns `count` random unseen descriptors, or fewer if no more can be found.
    pub fn sample_points(&mut self, count: usize, rng: &mut SmallRng) -> Vec<Point> {
        let space = self.space;
        // In a nearly exhausted space, rejection sampling would mostly find known descriptors.
        self.take_shuffled_points(count, 2 * (self.seen.len() + count), rng.random()).unwrap_or_else(|| {
            let samples = std::iter::from_fn(|| space.sample_point(rng)).take(50 * count);
            samples.filter(|point| self.insert_if_unseen(point)).take(count).collect()
        })
    }

    /// Returns the valid, unseen descriptors that differ from `point` in one parameter.
    pub fn take_neighbours(&mut self, point: &Point, rng: &mut SmallRng) -> Vec<Point> {
        let mut neighbours = Vec::new();
        let mut neighbour = point.clone();
        for (param_index, list) in self.space.definition.lists().iter().enumerate() {
            let current_index = i64::from(point[param_index]);
            let value_count = list.len() as i64;
            let value_indices = if list.len() <= MAX_ENUMERATED_VALUES {
                (0..value_count).collect_vec()
            } else {
                let steps = (0..=value_count.ilog2()).map(|bits| rng.random_range(1i64 << bits..2 << bits));
                steps
                    .flat_map(|step| [current_index - step, current_index + step])
                    .map(|value_index| value_index.clamp(0, value_count - 1))
                    .collect()
            };
            for value_index in value_indices.into_iter().filter(|value_index| *value_index != current_index) {
                neighbour[param_index] = value_index as u32;
                if self.space.contains(&neighbour) && self.insert_if_unseen(&neighbour) {
                    neighbours.push(neighbour.clone());
                }
            }
            neighbour[param_index] = point[param_index];
        }
        neighbours
    }
}

/// Selects `count` of the `candidates` that share as few values as possible with each other and with `chosen`.
pub fn select_diverse_points(mut candidates: Vec<Point>, chosen: &[Point], count: usize) -> Vec<Point> {
    let mut selected = chosen.to_vec();
    for _ in 0..count {
        let count_shared_values = |point: &Point| {
            selected
                .iter()
                .flat_map(|other| point.iter().zip(other))
                .filter(|(value, other_value)| value == other_value)
                .count()
        };
        let Some(best_index) = candidates.iter().position_min_by_key(count_shared_values) else { break };
        selected.push(candidates.remove(best_index));
    }
    selected.split_off(chosen.len())
}
