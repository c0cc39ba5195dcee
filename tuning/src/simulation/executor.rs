//! A [`TrialExecutor`] that draws its times from a recording.

use std::{collections::HashMap, time::Duration};

use benchfleet_shared::{
    job::VerificationOracle,
    measurement::{Failure, Nanos, Status},
};
use benchfleet_workload::space::Point;
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::recording::Recording;
use crate::trial::{
    Candidate, Reliability, Rounds, SampleResult, Samples, StoppingRule, TrialExecutor, TrialOutcome, TrialPolicy,
    Verification, VerificationStage,
};

/// The search learns a time only through an execution that is counted here.
pub struct ReplayExecutor<'a> {
    recording: &'a Recording,
    rng: SmallRng,
    pub execution_counts: HashMap<Point, usize>,
    /// The outcomes that have been reported and not yet taken.
    pub outcomes: Vec<(Point, TrialOutcome<Vec<Nanos>>)>,
}

impl Samples for Vec<Nanos> {
    fn compute_median_time(&self) -> Nanos {
        Nanos::compute_median(self.iter().copied())
    }
}

impl<'a> ReplayExecutor<'a> {
    pub fn new(recording: &'a Recording, seed: u64) -> Self {
        Self { recording, rng: SmallRng::seed_from_u64(seed), execution_counts: HashMap::new(), outcomes: Vec::new() }
    }

    fn execute_point(&mut self, point: &Point) -> Option<Nanos> {
        *self.execution_counts.entry(point.clone()).or_default() += 1;
        self.recording.samples[point].choose(&mut self.rng).copied()
    }
}

impl TrialExecutor for ReplayExecutor<'_> {
    type Samples = Vec<Nanos>;
    type Abort = !;

    fn get_policy(&self) -> TrialPolicy {
        TrialPolicy::KERNEL
    }

    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        _: VerificationStage,
    ) -> Result<Result<Verification<Vec<Nanos>>, Failure>, !> {
        Ok(match self.execute_point(&self.recording.locate_trial(&candidate.trial)) {
            Some(time) => Ok(Verification { samples: vec![time], reliability: Reliability::Reliable }),
            None => Err(Failure::new(Status::LaunchError, "the recording has no time for the descriptor")),
        })
    }

    async fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        rule: StoppingRule,
    ) -> Result<Vec<SampleResult<Vec<Nanos>>>, !> {
        let points = candidates.iter().map(|candidate| self.recording.locate_trial(&candidate.trial)).collect_vec();
        let mut samples = vec![Vec::new(); candidates.len()];
        let mut rounds = Rounds::new(candidates.len(), rule);
        while let Some(index) = rounds.select_next_candidate(&mut self.rng) {
            let time = self.execute_point(&points[index]).expect("a verified descriptor has recorded times");
            rounds.record_time(index, time, Duration::from_nanos(time.0.unsigned_abs()));
            samples[index].push(time);
        }
        Ok(samples.into_iter().map(SampleResult::Sampled).collect())
    }

    async fn report_outcome(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        outcome: TrialOutcome<Vec<Nanos>>,
    ) {
        self.outcomes.push((self.recording.locate_trial(&candidate.trial), outcome));
    }
}
