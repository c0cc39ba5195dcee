//! Runs the trials of one job on a [`TrialExecutor`].

use benchfleet_shared::{
    job::{JobSpec, Trial, VerificationOracle},
    measurement::{Nanos, Purpose},
    values::Descriptor,
};
use itertools::Itertools;

use super::{
    early_stopping::{EarlyStopping, SamplingPlan},
    executor::{
        Candidate, Election, SampleResult, Samples, TrialExecutor, TrialOutcome, TrialPolicy, Verification,
        VerificationStage,
    },
};

pub struct TrialLoop<'a, E> {
    executor: &'a mut E,
    early_stopping: &'a mut EarlyStopping,
    policy: TrialPolicy,
}

impl<'a, E: TrialExecutor> TrialLoop<'a, E> {
    /// `early_stopping` carries the device's times from one job of a search to the next.
    pub fn new(executor: &'a mut E, early_stopping: &'a mut EarlyStopping) -> Self {
        Self { policy: executor.get_policy(), executor, early_stopping }
    }

    /// Reports an outcome for each trial that is needed. Returns the consensus descriptor if a vote elected one.
    pub async fn run_job(mut self, spec: &JobSpec) -> Result<Option<Descriptor>, E::Abort> {
        let mut candidates = spec.get_trials().iter().map(Candidate::from).collect_vec();
        match spec {
            JobSpec::Measure { oracle, best_time, is_retry, .. } => {
                self.early_stopping.update_best_time(*best_time);
                candidates.retain(|candidate| *is_retry || self.early_stopping.is_needed(&candidate.trial));
                self.measure_candidates(&candidates, oracle).await?;
            }
            JobSpec::Inspect => {}
            JobSpec::Vote { .. } => return self.run_vote(candidates).await,
            JobSpec::Final { oracle, .. } => self.run_final(candidates, oracle).await?,
            JobSpec::Check { oracle, .. } => {
                self.compare_candidates(candidates, oracle).await?;
            }
        }
        Ok(None)
    }

    async fn measure_candidates(
        &mut self,
        candidates: &[Candidate],
        oracle: &VerificationOracle,
    ) -> Result<(), E::Abort> {
        for candidate in candidates {
            let outcome = self.measure_candidate(candidate, oracle).await?;
            match &outcome {
                TrialOutcome::Timed(samples) => {
                    self.early_stopping.record_result(&candidate.trial, Some(samples.compute_median_time()))
                }
                TrialOutcome::Failed(_) if candidate.trial.purpose == Purpose::Control => {
                    self.early_stopping.record_result(&candidate.trial, None)
                }
                TrialOutcome::Failed(_) | TrialOutcome::StoppedEarly(_) => {}
            }
            self.executor.report_outcome(candidate, oracle, outcome).await;
        }
        Ok(())
    }

    /// Verifies the candidate, and samples it for as long as it can still win.
    async fn measure_candidate(
        &mut self,
        candidate: &Candidate,
        oracle: &VerificationOracle,
    ) -> Result<TrialOutcome<E::Samples>, E::Abort> {
        let Verification { samples, reliability } =
            match self.executor.verify_candidate(candidate, oracle, VerificationStage::Initial).await? {
                Ok(verification) => verification,
                Err(failure) => return Ok(TrialOutcome::Failed(failure)),
            };
        if self.policy.defers_only_descriptor && candidate.trial.params.0.is_empty() {
            return Ok(TrialOutcome::StoppedEarly(samples));
        }
        let time = samples.compute_median_time();
        let rule =
            match self.early_stopping.plan_sampling(&candidate.trial, time, reliability, self.policy.early_stop_factor)
            {
                SamplingPlan::StopEarly => return Ok(TrialOutcome::StoppedEarly(samples)),
                SamplingPlan::VerificationOnly => return Ok(TrialOutcome::Timed(samples)),
                SamplingPlan::Until(rule) => rule.with_round_limit(self.policy.max_search_rounds),
            };
        match self.executor.sample_candidates(std::slice::from_ref(candidate), rule).await?.pop() {
            Some(SampleResult::Sampled(samples)) => Ok(TrialOutcome::Timed(samples)),
            Some(SampleResult::Failed(failure)) => Ok(TrialOutcome::Failed(failure)),
            Some(SampleResult::Interrupted) | None => unreachable!("only another candidate can interrupt the sampling"),
        }
    }

    /// Elects the descriptor whose outputs most voters agree with, and measures the voters against it.
    async fn run_vote(&mut self, candidates: Vec<Candidate>) -> Result<Option<Descriptor>, E::Abort> {
        let mut voters = self.verify_candidates(candidates, &VerificationOracle::Disabled).await?;
        let consensus = loop {
            match self.executor.elect_consensus(&voters).await? {
                Election::Elected(index) => break Some(voters[index].trial.params.clone()),
                Election::NoMajority => break None,
                Election::VoterFailed(index, failure) => {
                    let voter = voters.remove(index);
                    self.executor
                        .report_outcome(&voter, &VerificationOracle::Disabled, TrialOutcome::Failed(failure))
                        .await;
                }
            }
        };
        // An earlier consensus descriptor may have let a wrong descriptor set the best time.
        *self.early_stopping = EarlyStopping::default();
        self.measure_candidates(
            &voters,
            &consensus.clone().map_or(VerificationOracle::Disabled, VerificationOracle::Consensus),
        )
        .await?;
        Ok(consensus)
    }

    /// Compares the finalists, and then the fastest of them with its variants. A single finalist runs only once.
    async fn run_final(&mut self, finalists: Vec<Candidate>, oracle: &VerificationOracle) -> Result<(), E::Abort> {
        let baseline = if let [only_finalist] = &finalists[..] {
            only_finalist.trial.clone()
        } else {
            let times = self.compare_candidates(finalists, oracle).await?;
            match times.into_iter().min_by_key(|(_, time)| *time) {
                Some((fastest, _)) if self.policy.variant_count > 0 => {
                    Trial { purpose: Purpose::Overhead, ..fastest.trial }
                }
                _ => return Ok(()),
            }
        };
        let variants = (0..self.policy.variant_count).map(|index| Candidate {
            trial: Trial { purpose: Purpose::Overhead, ..baseline.clone() },
            variant_index: Some(index),
        });
        let candidates = [Candidate::from(&baseline)].into_iter().chain(variants).collect();
        self.compare_candidates(candidates, oracle).await?;
        Ok(())
    }

    /// Verifies the candidates and times them in interleaved rounds. Returns the median times of those that passed.
    ///
    /// Candidates that a failure interrupts start again together, so that their rounds stay paired.
    async fn compare_candidates(
        &mut self,
        mut candidates: Vec<Candidate>,
        oracle: &VerificationOracle,
    ) -> Result<Vec<(Candidate, Nanos)>, E::Abort> {
        if self.policy.final_verification_count > 0 {
            candidates = self.verify_candidates(candidates, oracle).await?;
        }
        let mut times = Vec::new();
        while !candidates.is_empty() {
            if !self.repeat_verification(&mut candidates, oracle).await? {
                continue;
            }
            let results = self.executor.sample_candidates(&candidates, self.policy.final_rule).await?;
            for (candidate, result) in std::mem::take(&mut candidates).into_iter().zip_eq(results) {
                match result {
                    SampleResult::Sampled(samples) => {
                        times.push((candidate.clone(), samples.compute_median_time()));
                        self.executor.report_outcome(&candidate, oracle, TrialOutcome::Timed(samples)).await;
                    }
                    SampleResult::Failed(failure) => {
                        self.executor.report_outcome(&candidate, oracle, TrialOutcome::Failed(failure)).await;
                    }
                    SampleResult::Interrupted => candidates.push(candidate),
                }
            }
        }
        Ok(times)
    }

    /// Verifies each candidate once, reports those that fail, and returns the others.
    async fn verify_candidates(
        &mut self,
        candidates: Vec<Candidate>,
        oracle: &VerificationOracle,
    ) -> Result<Vec<Candidate>, E::Abort> {
        let mut passed = Vec::new();
        for candidate in candidates {
            match self.executor.verify_candidate(&candidate, oracle, VerificationStage::Initial).await? {
                Ok(_) => passed.push(candidate),
                Err(failure) => self.executor.report_outcome(&candidate, oracle, TrialOutcome::Failed(failure)).await,
            }
        }
        Ok(passed)
    }

    /// Runs the verifications after the first. At a failure, it reports and removes that candidate and returns false.
    async fn repeat_verification(
        &mut self,
        candidates: &mut Vec<Candidate>,
        oracle: &VerificationOracle,
    ) -> Result<bool, E::Abort> {
        let is_confirmation = candidates.iter().any(|candidate| candidate.trial.purpose == Purpose::Confirmation);
        let verification_count = if is_confirmation {
            self.policy.confirmation_verification_count
        } else {
            self.policy.final_verification_count
        };
        for _ in 1..verification_count {
            for index in 0..candidates.len() {
                let result =
                    self.executor.verify_candidate(&candidates[index], oracle, VerificationStage::Repeat).await?;
                if let Err(failure) = result {
                    self.executor
                        .report_outcome(&candidates.remove(index), oracle, TrialOutcome::Failed(failure))
                        .await;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
