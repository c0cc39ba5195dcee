//! Runs one case of a built-in probe. The worker verifies and samples a probe in one request, with its own stopping
//! rule.

use benchfleet_shared::{
    job::{Trial, VerificationOracle},
    measurement::Failure,
};
use benchfleet_tuning::trial::{
    Candidate, Reliability, SampleResult, StoppingRule, TrialExecutor, TrialOutcome, TrialPolicy, Verification,
    VerificationStage,
};
use benchfleet_worker_protocol::{TimingResult, WorkerError, WorkerRequest};
use benchfleet_workload::probe::ProbeCase;

use super::abort::{JobAbort, classify_trial_error};
use crate::{crash_marker::CrashMarker, reporting::Reporter, supervisor::Supervisor};

/// The number of samples of stream creation. Each needs a new process.
const STREAM_SAMPLE_COUNT: usize = 10;

pub struct ProbeExecutor<'a> {
    /// The job's device must already be assigned to this supervisor.
    pub supervisor: &'a mut Supervisor,
    pub reporter: Reporter<'a>,
    pub crash_marker: &'a mut CrashMarker,
    pub case: ProbeCase,
}

impl ProbeExecutor<'_> {
    async fn run_probe(&mut self, trial: &Trial) -> Result<Result<TimingResult, Failure>, JobAbort> {
        self.crash_marker.write_record(self.reporter.job.id, Some(&trial.params));
        let request = WorkerRequest::Probe(self.case);
        let response = match self.case {
            ProbeCase::Streams(_) => self.sample_in_new_workers(&request).await,
            ProbeCase::Latency(_) | ProbeCase::Copy(_) | ProbeCase::Flops => {
                self.supervisor.send_request(&request).await
            }
        };
        response.map(Ok).or_else(|error| classify_trial_error(trial, error).map(Err))
    }

    async fn sample_in_new_workers(&mut self, request: &WorkerRequest) -> Result<TimingResult, WorkerError> {
        let mut combined = TimingResult { samples: Vec::new(), conditions: None };
        for _ in 0..STREAM_SAMPLE_COUNT {
            self.supervisor.stop_worker();
            let TimingResult { samples, conditions } = self.supervisor.send_request(request).await?;
            combined.samples.extend(samples);
            combined.conditions = conditions;
        }
        Ok(combined)
    }
}

impl TrialExecutor for ProbeExecutor<'_> {
    type Samples = TimingResult;
    type Abort = JobAbort;

    fn get_policy(&self) -> TrialPolicy {
        TrialPolicy { final_verification_count: 0, confirmation_verification_count: 0, ..TrialPolicy::KERNEL }
    }

    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        _: VerificationStage,
    ) -> Result<Result<Verification<TimingResult>, Failure>, JobAbort> {
        let result = self.run_probe(&candidate.trial).await?;
        Ok(result.map(|samples| Verification { samples, reliability: Reliability::Complete }))
    }

    async fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        _: StoppingRule,
    ) -> Result<Vec<SampleResult<TimingResult>>, JobAbort> {
        let mut results = Vec::new();
        for candidate in candidates {
            results
                .push(self.run_probe(&candidate.trial).await?.map_or_else(SampleResult::Failed, SampleResult::Sampled));
        }
        Ok(results)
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
