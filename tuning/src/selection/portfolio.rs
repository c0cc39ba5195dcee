//! Finds the set of at most `max_members` descriptors that serves a set of cells best.
//!
//! Greedy selection with exchanges quickly finds a good set. Branch and bound then proves it optimal or finds a better
//! one, unless that exceeds a fixed work limit.

use std::ops::Range;

use itertools::Itertools;

/// The maximum number of cells that the exact search visits. A count, unlike a timeout, keeps results deterministic.
const MAX_EXACT_WORK: usize = 150_000_000;
/// Gains below this are rounding errors.
const EPSILON: f64 = 1e-7;
/// The cost of a cell that no member serves. It far exceeds any loss, so serving more cells always takes priority.
const UNSERVED_COST: f64 = 1e5;

/// The loss of each descriptor in each cell: weight * ln(time / the cell's best time), or infinity if the descriptor
/// cannot serve the cell. Weights are at most 1.
pub struct LossMatrix {
    cell_count: usize,
    values: Vec<f32>,
}

pub struct PortfolioSolution {
    /// The members in greedy order: each one reduces the cost most, given those before it.
    pub members: Vec<usize>,
    pub is_optimal: bool,
}

/// Returns the total cost if each cell takes the smaller of its losses in `current_losses` and `row`.
fn compute_merged_cost(current_losses: &[f32], row: &[f32]) -> f64 {
    // The sums use eight lanes, so that the compiler can vectorise them.
    let mut losses = [0f32; 8];
    let mut unserved_counts = [0f32; 8];
    let mut accumulate = |lane: usize, current: f32, candidate: f32| {
        let best = if current < candidate { current } else { candidate };
        losses[lane] += if best < f32::INFINITY { best } else { 0.0 };
        unserved_counts[lane] += if best < f32::INFINITY { 0.0 } else { 1.0 };
    };
    let (chunks, remainder) = current_losses.as_chunks::<8>();
    let (row_chunks, row_remainder) = row.as_chunks::<8>();
    for (current, candidate) in chunks.iter().zip(row_chunks) {
        for lane in 0..8 {
            accumulate(lane, current[lane], candidate[lane]);
        }
    }
    for (lane, (current, candidate)) in remainder.iter().zip(row_remainder).enumerate() {
        accumulate(lane, *current, *candidate);
    }
    losses.iter().zip(unserved_counts).map(|(loss, count)| f64::from(*loss) + UNSERVED_COST * f64::from(count)).sum()
}

fn merge_rows(current_losses: &[f32], row: &[f32]) -> Vec<f32> {
    current_losses.iter().zip(row).map(|(current, candidate)| current.min(*candidate)).collect()
}

impl LossMatrix {
    /// `cell_count` must be at least 1.
    pub fn new(descriptor_count: usize, cell_count: usize) -> Self {
        Self { cell_count, values: vec![f32::INFINITY; descriptor_count * cell_count] }
    }

    pub fn set_loss(&mut self, descriptor: usize, cell: usize, loss: f32) {
        self.values[descriptor * self.cell_count + cell] = loss;
    }

    pub fn get_row(&self, descriptor: usize) -> &[f32] {
        &self.values[descriptor * self.cell_count..][..self.cell_count]
    }

    fn iter_descriptors(&self) -> Range<usize> {
        0..self.values.len() / self.cell_count
    }

    /// Returns the minimum loss of `members` in each cell.
    pub fn compute_min_losses(&self, members: &[usize]) -> Vec<f32> {
        members.iter().fold(vec![f32::INFINITY; self.cell_count], |min_losses, &member| {
            merge_rows(&min_losses, self.get_row(member))
        })
    }

    fn compute_cost(&self, members: &[usize]) -> f64 {
        let min_losses = self.compute_min_losses(members);
        compute_merged_cost(&min_losses, &min_losses)
    }

    /// Returns the candidate that reduces the cost most, if any reduces it below `limit`.
    fn find_best_addition(
        &self,
        members: &[usize],
        candidates: impl Iterator<Item = usize>,
        limit: f64,
    ) -> Option<usize> {
        let min_losses = self.compute_min_losses(members);
        let costs = candidates.map(|candidate| (compute_merged_cost(&min_losses, self.get_row(candidate)), candidate));
        costs
            .min_by(|left, right| left.0.total_cmp(&right.0))
            .filter(|(cost, _)| *cost < limit - EPSILON)
            .map(|(_, best)| best)
    }

    /// Returns the descriptor that reduces the cost of `members` most, if any reduces it.
    pub fn find_next_member(&self, members: &[usize]) -> Option<usize> {
        self.find_best_addition(members, self.iter_descriptors(), self.compute_cost(members))
    }

    /// Adds the best next member until there are `max_members`, or until no descriptor reduces the cost.
    pub fn add_members_greedily(&self, mut members: Vec<usize>, max_members: usize) -> Vec<usize> {
        while members.len() < max_members
            && let Some(next) = self.find_next_member(&members)
        {
            members.push(next);
        }
        members
    }

    fn exchange_members(&self, mut members: Vec<usize>) -> Vec<usize> {
        let mut unchanged_count = 0;
        for _ in 0..10 * members.len() {
            let current_cost = self.compute_cost(&members);
            let removed = members.remove(0);
            let replacement = self.find_best_addition(&members, self.iter_descriptors(), current_cost);
            members.push(replacement.unwrap_or(removed));
            unchanged_count = if replacement.is_some() { 1 } else { unchanged_count + 1 };
            if unchanged_count >= members.len() {
                break;
            }
        }
        members
    }

    /// Removes the members that do not reduce the cost, and sorts the rest in greedy order.
    fn prune_and_sort_members(&self, mut members: Vec<usize>) -> Vec<usize> {
        let full_cost = self.compute_cost(&members);
        for member in members.clone() {
            let others = members.iter().copied().filter(|other| *other != member).collect_vec();
            if self.compute_cost(&others) <= full_cost + EPSILON {
                members = others;
            }
        }
        let mut ordered = Vec::new();
        while let Some(next) = self.find_best_addition(&ordered, members.iter().copied(), f64::INFINITY) {
            members.retain(|member| *member != next);
            ordered.push(next);
        }
        ordered
    }

    pub fn find_best_set(&self, max_members: usize) -> PortfolioSolution {
        let greedy = self.add_members_greedily(Vec::new(), max_members);
        let heuristic_members =
            self.add_members_greedily(self.prune_and_sort_members(self.exchange_members(greedy)), max_members);
        let mut solver = BranchAndBound {
            losses: self,
            min_cost: self.compute_cost(&heuristic_members),
            best_members: heuristic_members,
            work: 0,
        };
        let is_optimal = max_members == 1 || solver.min_cost <= EPSILON || solver.run_search(max_members).is_some();
        PortfolioSolution { members: self.prune_and_sort_members(solver.best_members), is_optimal }
    }
}

struct BranchAndBound<'a> {
    losses: &'a LossMatrix,
    best_members: Vec<usize>,
    min_cost: f64,
    work: usize,
}

impl BranchAndBound<'_> {
    fn charge_work(&mut self, row_count: usize) -> Option<()> {
        self.work += row_count * self.losses.cell_count.max(16);
        (self.work < MAX_EXACT_WORK).then_some(())
    }

    fn run_search(&mut self, max_members: usize) -> Option<()> {
        let losses = self.losses;
        // A descriptor is never needed if another one has an equal or smaller loss in every cell.
        let by_cost = losses
            .iter_descriptors()
            .map(|descriptor| (compute_merged_cost(losses.get_row(descriptor), losses.get_row(descriptor)), descriptor))
            .sorted_by(|left, right| left.0.total_cmp(&right.0));
        let mut pareto_front: Vec<usize> = Vec::new();
        for (_, candidate) in by_cost {
            let dominates = |other: &usize| {
                losses
                    .get_row(*other)
                    .iter()
                    .zip(losses.get_row(candidate))
                    .all(|(other_loss, loss)| other_loss <= loss)
            };
            let dominator_index = pareto_front.iter().position(dominates);
            self.charge_work(dominator_index.unwrap_or(pareto_front.len()) / 4)?;
            if dominator_index.is_none() {
                pareto_front.push(candidate);
            }
        }
        self.explore_branch(&mut Vec::new(), &losses.compute_min_losses(&[]), &pareto_front, max_members)
    }

    /// Searches all sets that add up to `remaining_count` of `candidates` to `members`. Returns `None` at the work
    /// limit.
    fn explore_branch(
        &mut self,
        members: &mut Vec<usize>,
        current_losses: &[f32],
        candidates: &[usize],
        remaining_count: usize,
    ) -> Option<()> {
        let losses = self.losses;
        let current_cost = compute_merged_cost(current_losses, current_losses);
        if current_cost < self.min_cost - EPSILON {
            self.min_cost = current_cost;
            self.best_members = members.clone();
        }
        if remaining_count == 0 {
            return Some(());
        }
        self.charge_work(3 * candidates.len())?;
        let gains = candidates.iter().map(|&candidate| {
            (current_cost - compute_merged_cost(current_losses, losses.get_row(candidate)), candidate)
        });
        let (gains, candidates): (Vec<f64>, Vec<usize>) =
            gains.filter(|(gain, _)| *gain > EPSILON).sorted_by(|left, right| right.0.total_cmp(&left.0)).unzip();
        // There are two lower bounds: no set costs less than all remaining candidates together, and a member's gain in
        // a set never exceeds its gain alone.
        let mut combined_losses = current_losses.to_vec();
        let lower_bounds = candidates.iter().rev().map(|&candidate| {
            for (min_loss, loss) in combined_losses.iter_mut().zip(losses.get_row(candidate)) {
                *min_loss = min_loss.min(*loss);
            }
            compute_merged_cost(&combined_losses, &combined_losses)
        });
        for (index, lower_bound) in lower_bounds.collect_vec().into_iter().rev().enumerate() {
            if lower_bound.max(current_cost - gains[index..].iter().take(remaining_count).sum::<f64>())
                >= self.min_cost - EPSILON
            {
                break;
            }
            members.push(candidates[index]);
            self.explore_branch(
                members,
                &merge_rows(current_losses, losses.get_row(candidates[index])),
                &candidates[index + 1..],
                remaining_count - 1,
            )?;
            members.pop();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const DESCRIPTOR_COUNT: usize = 12;

    fn generate_losses() -> impl Strategy<Value = (usize, Vec<f32>)> {
        (1..12usize, 0.2..0.99).prop_flat_map(|(cell_count, measured_share)| {
            let loss = prop::option::weighted(measured_share, 0.0..2f32).prop_map(|loss| loss.unwrap_or(f32::INFINITY));
            (Just(cell_count), prop::collection::vec(loss, DESCRIPTOR_COUNT * cell_count))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn solution_is_the_best_of_all_sets_and_needs_every_member(
            (cell_count, values) in generate_losses(),
            max_members in 1..5usize,
        ) {
            let losses = LossMatrix { cell_count, values };
            let PortfolioSolution { members, is_optimal } = losses.find_best_set(max_members);
            let all_sets = losses.iter_descriptors().combinations(max_members);
            let min_cost = all_sets.map(|set| losses.compute_cost(&set)).fold(f64::INFINITY, f64::min);
            prop_assert!(is_optimal);
            prop_assert!(members.len() <= max_members);
            prop_assert!((losses.compute_cost(&members) - min_cost).abs() < 1e-5);
            for omitted in &members {
                let others = members.iter().copied().filter(|member| member != omitted).collect_vec();
                prop_assert!(losses.compute_cost(&others) > min_cost);
            }
        }
    }

    #[test]
    fn exchanges_improve_a_suboptimal_greedy_solution() {
        let values = [1.0, 100.0 / 12.0, 10.0, 1.0, 3.0, 2.5].map(f32::ln).into();
        let losses = LossMatrix { cell_count: 2, values };
        assert_eq!(losses.add_members_greedily(Vec::new(), 2), [2, 0]);
        assert_eq!(losses.exchange_members(vec![2, 0]).into_iter().sorted().collect_vec(), [0, 1]);
    }
}
