//! Tests the trial loop on an executor that follows a script.

use benchfleet_shared::{
    job::{JobSpec, Trial, VerificationOracle},
    measurement::{Failure, Nanos, Purpose, Status},
    values::{Descriptor, Scalar},
};
use futures_util::FutureExt;
use itertools::Itertools;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// A descriptor `{T = n}` takes n seconds. Each execution is logged as a letter and n: `v` for a verification and `s`
/// for sampling.
struct ScriptedExecutor {
    policy: TrialPolicy,
    /// Each entry makes one descriptor's execution of that number, from 1, fail.
    failures: Vec<(i64, usize)>,
    executions: Vec<(char, i64)>,
    reports: Vec<String>,
}

impl Samples for Nanos {
    fn compute_median_time(&self) -> Nanos {
        *self
    }
}

fn get_seconds(candidate: &Candidate) -> i64 {
    candidate.trial.params.0["T"].as_f64().unwrap() as i64
}

impl ScriptedExecutor {
    fn execute_candidate(&mut self, letter: char, candidate: &Candidate) -> Result<Nanos, Failure> {
        let seconds = get_seconds(candidate);
        self.executions.push((letter, seconds));
        let execution_number = self.executions.iter().filter(|(_, other)| *other == seconds).count();
        if self.failures.contains(&(seconds, execution_number)) {
            return Err(Failure::new(Status::Crashed, "scripted failure"));
        }
        Ok(Nanos(seconds * 1_000_000_000))
    }

    fn format_executions(&self) -> String {
        self.executions.iter().map(|(letter, seconds)| format!("{letter}{seconds}")).join(" ")
    }
}

impl TrialExecutor for ScriptedExecutor {
    type Samples = Nanos;
    type Abort = !;

    fn get_policy(&self) -> TrialPolicy {
        self.policy
    }

    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        _: VerificationStage,
    ) -> Result<Result<Verification<Nanos>, Failure>, !> {
        let result = self.execute_candidate('v', candidate);
        Ok(result.map(|samples| Verification { samples, reliability: Reliability::Reliable }))
    }

    async fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        _: StoppingRule,
    ) -> Result<Vec<SampleResult<Nanos>>, !> {
        let results = candidates.iter().map(|candidate| self.execute_candidate('s', candidate)).collect_vec();
        let has_failure = results.iter().any(Result::is_err);
        let convert_result = |result| match result {
            Ok(_) if has_failure => SampleResult::Interrupted,
            Ok(time) => SampleResult::Sampled(time),
            Err(failure) => SampleResult::Failed(failure),
        };
        Ok(results.into_iter().map(convert_result).collect())
    }

    async fn elect_consensus(&mut self, voters: &[Candidate]) -> Result<Election, !> {
        for (index, voter) in voters.iter().enumerate() {
            if let Err(failure) = self.execute_candidate('e', voter) {
                return Ok(Election::VoterFailed(index, failure));
            }
        }
        Ok(if voters.len() > 1 { Election::Elected(1) } else { Election::NoMajority })
    }

    async fn report_outcome(&mut self, candidate: &Candidate, _: &VerificationOracle, outcome: TrialOutcome<Nanos>) {
        let outcome_name = match outcome {
            TrialOutcome::Timed(_) => "timed",
            TrialOutcome::StoppedEarly(_) => "stopped_early",
            TrialOutcome::Failed(_) => "failed",
        };
        let variant = candidate.variant_index.map_or_default(|index| format!(" variant {index}"));
        self.reports.push(format!("{} {} {outcome_name}{variant}", get_seconds(candidate), candidate.trial.purpose));
    }
}

fn build_descriptor(seconds: i64) -> Descriptor {
    Descriptor::from_iter([("T", Scalar::Int(seconds))])
}

fn build_trials(seconds: &[i64], purpose: Purpose) -> Vec<Trial> {
    seconds.iter().map(|&seconds| Trial { params: build_descriptor(seconds), purpose }).collect()
}

fn build_final(seconds: &[i64]) -> JobSpec {
    JobSpec::Final { trials: build_trials(seconds, Purpose::Final), oracle: VerificationOracle::Reference }
}

fn build_measure_job(trials: Vec<Trial>) -> JobSpec {
    JobSpec::Measure { trials, oracle: VerificationOracle::Reference, best_time: None, is_retry: false }
}

fn run_jobs(
    policy: TrialPolicy,
    failures: &[(i64, usize)],
    jobs: &[JobSpec],
) -> (ScriptedExecutor, Option<Descriptor>) {
    let mut executor =
        ScriptedExecutor { policy, failures: failures.into(), executions: Vec::new(), reports: Vec::new() };
    let mut early_stopping = EarlyStopping::default();
    let mut consensus = None;
    for job in jobs {
        Ok(consensus) = TrialLoop::new(&mut executor, &mut early_stopping).run_job(job).now_or_never().unwrap();
    }
    (executor, consensus)
}

#[test]
fn slow_search_trials_are_verified_but_not_sampled() {
    let job = build_measure_job(build_trials(&[2, 3, 9, 1], Purpose::Search));
    let (executor, _) = run_jobs(TrialPolicy::KERNEL, &[], &[job]);
    assert_eq!(executor.format_executions(), "v2 s2 v3 v9 v1 s1");
    assert_eq!(executor.reports, ["2 search timed", "3 search timed", "9 search stopped_early", "1 search timed"]);
}

#[test]
fn control_is_measured_once_in_a_search() {
    let job = build_measure_job(build_trials(&[1], Purpose::Control));
    let (executor, _) = run_jobs(TrialPolicy::KERNEL, &[], &[job.clone(), job]);
    assert_eq!(executor.reports, ["1 control timed"]);
}

#[test]
fn finalists_are_verified_twice_and_then_sampled_together() {
    let (executor, _) = run_jobs(TrialPolicy::KERNEL, &[], &[build_final(&[1, 2])]);
    assert_eq!(executor.format_executions(), "v1 v2 v1 v2 s1 s2");
}

#[test]
fn final_restarts_without_a_finalist_that_fails_while_sampling() {
    let (executor, _) = run_jobs(TrialPolicy::KERNEL, &[(1, 3)], &[build_final(&[1, 2])]);
    assert!(
        executor.format_executions().ends_with("s1 s2 v2 s2"),
        "the executions are {}",
        executor.format_executions()
    );
    assert_eq!(executor.reports, ["1 final failed", "2 final timed"]);
}

#[test]
fn variants_are_compared_with_the_fastest_finalist() {
    let policy = TrialPolicy { variant_count: 1, final_verification_count: 1, ..TrialPolicy::KERNEL };
    let (executor, _) = run_jobs(policy, &[], &[build_final(&[2, 1])]);
    assert_eq!(executor.reports, ["2 final timed", "1 final timed", "1 overhead timed", "1 overhead timed variant 0"]);
    let (executor, _) = run_jobs(policy, &[], &[build_final(&[1])]);
    assert_eq!(executor.reports, ["1 final timed", "1 overhead timed variant 0"]);
}

#[test]
fn vote_is_repeated_without_a_voter_that_fails() {
    let vote = JobSpec::Vote { trials: build_trials(&[3, 2, 1], Purpose::Search) };
    let (executor, consensus) = run_jobs(TrialPolicy::KERNEL, &[(2, 2)], &[vote]);
    assert_eq!(consensus, Some(build_descriptor(1)));
    assert_eq!(executor.reports, ["2 search failed", "3 search timed", "1 search timed"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn each_trial_is_reported_once_and_as_failed_exactly_if_an_execution_failed(
        failures in prop::collection::vec((1..5i64, 1..12usize), 0..5),
        job_index in 0..3usize,
    ) {
        let trials = build_trials(&[4, 1, 3, 2], Purpose::Search);
        let jobs = [build_final(&[4, 1, 3, 2]), build_measure_job(trials.clone()), JobSpec::Vote { trials }];
        let (executor, _) = run_jobs(TrialPolicy::KERNEL, &failures, &jobs[job_index..=job_index]);
        for seconds in 1..5 {
            let prefix = seconds.to_string();
            let reports = executor.reports.iter().filter(|report| report.starts_with(&prefix)).collect_vec();
            let execution_count = executor.executions.iter().filter(|(_, other)| *other == seconds).count();
            let has_failed = failures.iter().any(|&(other, number)| other == seconds && number <= execution_count);
            prop_assert_eq!(reports.len(), 1);
            prop_assert_eq!(reports[0].ends_with("failed"), has_failed);
        }
    }
}
