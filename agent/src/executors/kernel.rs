//! Runs the trials of a kernel workload in the device's worker.

use benchfleet_shared::{job::VerificationOracle, measurement::Failure, values::Descriptor};
use benchfleet_tuning::trial::{
    Candidate, Election, Reliability, SampleResult, StoppingRule, TrialExecutor, TrialOutcome, TrialPolicy,
    Verification, VerificationStage,
};
use benchfleet_worker_protocol::{InputSet, TimingResult, VerificationResult, WorkerRequest};

use super::abort::{JobAbort, classify_error, classify_trial_error};
use crate::{
    crash_marker::CrashMarker,
    reporting::{CompileReport, Reporter},
    supervisor::Supervisor,
};

pub struct KernelExecutor<'a> {
    /// The job's problem must already be assigned to this supervisor.
    pub supervisor: &'a mut Supervisor,
    pub reporter: Reporter<'a>,
    pub crash_marker: &'a mut CrashMarker,

    pub is_cpu: bool,
}

fn collect_descriptors(candidates: &[Candidate]) -> Vec<Descriptor> {
    candidates.iter().map(|candidate| candidate.trial.params.clone()).collect()
}

impl TrialExecutor for KernelExecutor<'_> {
    type Samples = TimingResult;
    type Abort = JobAbort;

    fn get_policy(&self) -> TrialPolicy {
        let mut policy = TrialPolicy::KERNEL;
        if self.is_cpu {
            policy.early_stop_factor = TrialPolicy::NOISY_EARLY_STOP_FACTOR;
        }
        // Without a second set of inputs to compare on, the verified timed executions do the same work.
        if !self.reporter.workload.as_kernel().is_some_and(|kernel| kernel.check && kernel.has_random_fill()) {
            policy.final_verification_count = 1;
        }
        policy
    }

    async fn verify_candidate(
        &mut self,
        Candidate { trial, .. }: &Candidate,
        oracle: &VerificationOracle,
        stage: VerificationStage,
    ) -> Result<Result<Verification<TimingResult>, Failure>, JobAbort> {
        if let Some(CompileReport { failure: Some(failure), .. }) =
            self.reporter.compile_reports.get(&trial.params.to_id())
        {
            return Ok(Err(failure.clone()));
        }
        let input_set = if stage == VerificationStage::Initial { InputSet::Primary } else { InputSet::Secondary };
        let request = WorkerRequest::Verify { params: trial.params.clone(), oracle: oracle.clone(), input_set };
        let response = match stage {
            VerificationStage::Initial => {
                self.crash_marker.write_record(self.reporter.job.id, Some(&trial.params));
                self.supervisor.send_request_with_retry(&request).await
            }
            // A retry would replace the worker, and discard the state of the other finalists.
            VerificationStage::Repeat => {
                self.crash_marker.write_record(self.reporter.job.id, None);
                self.supervisor.send_request(&request).await
            }
        };
        let VerificationResult { time, conditions, is_valid_sample } = match response {
            Ok(checked) => checked,
            Err(error) if stage == VerificationStage::Initial => return classify_trial_error(trial, error).map(Err),
            Err(error) => return classify_error(error).map(|(_, failure)| Err(failure)),
        };
        let reliability = if is_valid_sample { Reliability::Reliable } else { Reliability::Unreliable };
        Ok(Ok(Verification { samples: TimingResult { samples: vec![time.into()], conditions }, reliability }))
    }

    /// The worker runs all rounds in one request, so that no IPC occurs between two executions. A failure discards the
    /// samples of all candidates.
    async fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        rule: StoppingRule,
    ) -> Result<Vec<SampleResult<TimingResult>>, JobAbort> {
        let verifies_samples = candidates.iter().any(|candidate| candidate.trial.purpose.is_precise());
        let request = WorkerRequest::Time { descriptors: collect_descriptors(candidates), rule, verifies_samples };
        let (failed_index, failure) =
            match (self.supervisor.send_request::<Vec<TimingResult>>(&request).await, candidates) {
                (Ok(timings), _) => return Ok(timings.into_iter().map(SampleResult::Sampled).collect()),
                (Err(error), [only_candidate]) => (0, classify_trial_error(&only_candidate.trial, error)?),
                (Err(error), _) => classify_error(error)?,
            };
        let mut results: Vec<_> = candidates.iter().map(|_| SampleResult::Interrupted).collect();
        results[failed_index] = SampleResult::Failed(failure);
        Ok(results)
    }

    async fn elect_consensus(&mut self, voters: &[Candidate]) -> Result<Election, JobAbort> {
        self.crash_marker.write_record(self.reporter.job.id, None);
        match self
            .supervisor
            .send_request::<Option<usize>>(&WorkerRequest::FindConsensus(collect_descriptors(voters)))
            .await
        {
            Ok(elected_index) => Ok(elected_index.map_or(Election::NoMajority, Election::Elected)),
            Err(error) => classify_error(error).map(|(index, failure)| Election::VoterFailed(index, failure)),
        }
    }

    async fn report_outcome(
        &mut self,
        candidate: &Candidate,
        oracle: &VerificationOracle,
        outcome: TrialOutcome<TimingResult>,
    ) {
        let measurement = self.reporter.build_measurement(&candidate.trial, oracle.to_verification_level(), outcome);
        self.reporter.spool_measurement(measurement).await;
    }
}
