//! Orders interleaved rounds, for an executor that runs one execution at a time.

use std::time::Duration;

use benchfleet_shared::measurement::Nanos;
use rand::{Rng, seq::SliceRandom};

use super::stopping_rule::StoppingRule;

/// Each round has a random order, so that no candidate always follows the same neighbour.
pub struct Rounds {
    rule: StoppingRule,
    /// The indices of the candidates that have not failed.
    active_indices: Vec<usize>,
    /// The times of each active candidate.
    totals: Vec<Vec<f64>>,
    /// The candidates that the current round has not run yet.
    pending_indices: Vec<usize>,
    elapsed: Duration,
}

impl Rounds {
    pub fn new(candidate_count: usize, rule: StoppingRule) -> Self {
        Self {
            rule,
            active_indices: (0..candidate_count).collect(),
            totals: vec![Vec::new(); candidate_count],
            pending_indices: Vec::new(),
            elapsed: Duration::ZERO,
        }
    }

    /// Returns the index of the candidate to execute, or `None` once the rule is met. Each execution must be followed
    /// by [`Self::record_time`] or [`Self::remove_candidate`].
    pub fn select_next_candidate(&mut self, rng: &mut impl Rng) -> Option<usize> {
        if self.pending_indices.is_empty() && !self.rule.is_met(&self.totals, self.elapsed) {
            self.pending_indices.clone_from(&self.active_indices);
            self.pending_indices.shuffle(rng);
        }
        self.pending_indices.pop()
    }

    /// `elapsed` is the wall time of the execution, which counts towards the rule's time limit.
    pub fn record_time(&mut self, candidate_index: usize, time: Nanos, elapsed: Duration) {
        let position = self.find_position(candidate_index);
        self.totals[position].push(time.as_f64());
        self.elapsed += elapsed;
    }

    pub fn remove_candidate(&mut self, candidate_index: usize) {
        let position = self.find_position(candidate_index);
        self.active_indices.remove(position);
        self.totals.remove(position);
    }

    fn find_position(&self, candidate_index: usize) -> usize {
        self.active_indices.binary_search(&candidate_index).expect("only active candidates are executed")
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng};

    use super::*;

    fn count_executions(failing_indices: &[usize]) -> [usize; 3] {
        let mut rounds = Rounds::new(3, StoppingRule::from_round_count(5));
        let mut rng = SmallRng::seed_from_u64(1);
        let mut counts = [0; 3];
        while let Some(index) = rounds.select_next_candidate(&mut rng) {
            counts[index] += 1;
            if failing_indices.contains(&index) && counts[index] == 2 {
                rounds.remove_candidate(index);
            } else {
                rounds.record_time(index, Nanos(100), Duration::ZERO);
            }
        }
        counts
    }

    #[test]
    fn failed_candidate_leaves_the_rounds_and_the_others_finish() {
        assert_eq!(count_executions(&[]), [5, 5, 5]);
        assert_eq!(count_executions(&[0]), [2, 5, 5]);
        assert_eq!(count_executions(&[0, 1, 2]), [2, 2, 2]);
    }
}
