//! Elects the descriptor whose outputs most others agree with.

use std::cmp::Reverse;

use benchfleet_shared::values::Descriptor;
use benchfleet_worker_protocol::{InputSet, Subject, WorkerError};

use super::Verifier;
use crate::backend::Verification;

#[derive(Clone)]
struct Ballot {
    /// For each candidate, whether its outputs are within the tolerance of this one's.
    agreements: Vec<bool>,
    modified_input_count: usize,
}

/// Returns the index of a candidate whose outputs match those of more than half of all and of at least two, including
/// itself. Of those, it is one that modifies the fewest inputs.
fn find_majority(ballots: &[Ballot]) -> Option<usize> {
    let ranks = ballots.iter().enumerate().filter_map(|(index, ballot)| {
        let match_count = ballot.agreements.iter().filter(|agrees| **agrees).count();
        let has_majority = match_count >= 2 && 2 * match_count > ballots.len();
        has_majority.then_some((Reverse(ballot.modified_input_count), match_count, index))
    });
    ranks.max().map(|(.., index)| index)
}

impl<D: Verification> Verifier<'_, D> {
    /// Returns the index of a candidate that most of `candidates` agree with on both input sets, if there is one.
    pub fn find_consensus(&mut self, candidates: &[Descriptor]) -> Result<Option<usize>, WorkerError> {
        let mut ballots =
            vec![Ballot { agreements: vec![true; candidates.len()], modified_input_count: 0 }; candidates.len()];
        for input_set in [InputSet::Secondary, InputSet::Primary] {
            if self.session.select_input_set(input_set)? != input_set {
                continue;
            }
            let mut results = Vec::new();
            for (index, params) in candidates.iter().enumerate() {
                let trial = self.session.build_trial(params, Subject::Descriptor(index))?;
                results.push(self.capture_execution(&trial, Subject::Descriptor(index))?);
            }
            for (ballot, result) in ballots.iter_mut().zip(&results) {
                ballot.modified_input_count += result.modifications.inputs.len();
                for (agrees, other) in ballot.agreements.iter_mut().zip(&results) {
                    *agrees = *agrees && result.accepts_outputs(&self.session.buffers.manager, other)?;
                }
            }
        }
        Ok(find_majority(&ballots))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_ballots(outputs: &[i32]) -> Vec<Ballot> {
        let build_ballot = |output| Ballot {
            agreements: outputs.iter().map(|other| other == output).collect(),
            modified_input_count: 1,
        };
        outputs.iter().map(build_ballot).collect()
    }

    #[test]
    fn majority_requires_more_than_half_and_at_least_two_candidates() {
        let find_majority_output = |outputs: &[i32]| find_majority(&build_ballots(outputs)).map(|index| outputs[index]);
        assert_eq!(find_majority_output(&[1, 2, 2]), Some(2));
        assert_eq!(find_majority_output(&[1, 1, 2, 2]), None);
        assert_eq!(find_majority_output(&[1]), None);
        assert_eq!(find_majority_output(&[]), None);
    }

    #[test]
    fn consensus_is_the_candidate_that_preserves_its_inputs() {
        let mut ballots = build_ballots(&[1; 3]);
        ballots[1].modified_input_count = 0;
        assert_eq!(find_majority(&ballots), Some(1));
    }
}
