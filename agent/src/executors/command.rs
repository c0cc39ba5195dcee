//! Runs the trials of a command workload. One execution of the program is one sample.

use std::time::Instant;

use benchfleet_shared::{
    device::build_command_stack,
    job::{JobOutcome, VerificationOracle},
    measurement::{Failure, Labels, Nanos, VerificationLevel},
    validation::ValidationError,
};
use benchfleet_tuning::trial::{
    Candidate, Reliability, Rounds, SampleResult, Samples, StoppingRule, TrialExecutor, TrialOutcome, TrialPolicy,
    Verification, VerificationStage,
};
use benchfleet_worker_protocol::{CommandContext, CommandResult, ErrorKind, StartupRequest, TimingResult};
use benchfleet_workload::command::{Command, CommandVariant, Invocation, ProgramSource};
use itertools::Itertools;
use rand::rngs::SmallRng;

use super::abort::{JobAbort, classify_trial_error};
use crate::{
    crash_marker::CrashMarker,
    reporting::Reporter,
    supervisor::{Launcher, WorkerProcess},
};

pub struct CommandExecutor<'a> {
    pub command: &'a Command,
    pub command_context: CommandContext,
    /// The worker is spawned on demand, and respawned after an error that requires a restart.
    pub worker: Option<WorkerProcess>,
    pub reporter: Reporter<'a>,
    pub crash_marker: &'a mut CrashMarker,
}

/// Returns `job_stack` with the hash of the program on this node, or `None` if the program is bundled or missing.
pub async fn find_command_stack(
    launcher: &Launcher,
    command: &Command,
    job_stack: &str,
) -> Result<Option<String>, JobAbort> {
    let ProgramSource::Node(program) = command.get_program_source() else { return Ok(None) };
    let request =
        StartupRequest::HashProgram { program: program.into(), search_path: command.env.get("PATH").cloned() };
    let mut worker = WorkerProcess::spawn(launcher).map_err(JobAbort::from_infrastructure)?;
    let hash: Option<String> = worker.send_request(&request, None).await.map_err(JobAbort::from_infrastructure)?;
    Ok(hash.map(|hash| build_command_stack(job_stack, &hash)))
}

/// The successful executions of one candidate.
pub struct Executions(Vec<CommandResult>);

impl Samples for Executions {
    fn compute_median_time(&self) -> Nanos {
        Nanos::compute_median(self.0.iter().map(|execution| execution.sample.total_ns))
    }
}

impl From<Executions> for TimingResult {
    fn from(executions: Executions) -> Self {
        let mut samples = executions.0.into_iter().map(|execution| execution.sample).collect_vec();
        // If the number of kernels varies between executions, only the totals are comparable.
        if !samples.iter().map(|sample| sample.get_kernel_times().len()).all_equal() {
            for sample in &mut samples {
                sample.kernel_ns.clear();
            }
        }
        Self { samples, conditions: None }
    }
}

impl CommandExecutor<'_> {
    fn get_variant(&self, candidate: &Candidate) -> Option<&CommandVariant> {
        candidate.variant_index.map(|index| &self.command.variant[index])
    }

    fn build_invocation(&self, candidate: &Candidate) -> Result<Invocation, ValidationError> {
        self.command
            .build_invocation(self.get_variant(candidate), &[&candidate.trial.params, &self.reporter.job.problem])
    }

    async fn take_worker(&mut self) -> Result<WorkerProcess, JobAbort> {
        if let Some(worker) = self.worker.take() {
            return Ok(worker);
        }
        WorkerProcess::spawn_for_commands(&self.reporter.node.launcher, self.command_context.clone()).await.map_err(
            |error| match error.kind {
                ErrorKind::DeviceBusy => JobAbort::Outcome(JobOutcome::DeviceBusy),
                kind => JobAbort::from_infrastructure(kind),
            },
        )
    }

    async fn execute_candidate(&mut self, candidate: &Candidate) -> Result<Result<CommandResult, Failure>, JobAbort> {
        let invocation = self.build_invocation(candidate).map_err(JobAbort::from_infrastructure)?;
        let mut worker = self.take_worker().await?;
        self.crash_marker.write_record(self.reporter.job.id, Some(&candidate.trial.params));
        let response = worker.send_request(&invocation, Some(self.reporter.workload.timeout)).await;
        if !response.as_ref().is_err_and(|error| error.requires_restart) {
            self.worker = Some(worker);
        }
        response.map(Ok).or_else(|error| classify_trial_error(&candidate.trial, error).map(Err))
    }

    /// Returns the labels that record the candidate's environment and variant.
    fn build_labels(&self, candidate: &Candidate) -> Labels {
        let variables = self.build_invocation(candidate).into_iter().flat_map(|invocation| invocation.env);
        let mut labels: Labels = variables.map(|(name, value)| (format!("env.{name}"), value)).collect();
        labels.extend(self.command.labels.clone());
        if let Some(CommandVariant { revision, mode, .. }) = self.get_variant(candidate) {
            labels.extend(revision.clone().map(|revision| ("variant.revision".into(), revision)));
            labels.extend(mode.clone().map(|mode| ("variant.mode".into(), mode)));
        }
        labels
    }
}

impl TrialExecutor for CommandExecutor<'_> {
    type Samples = Executions;
    type Abort = JobAbort;

    /// The program verifies its own output in every execution, so one verification, as the warm-up, is sufficient.
    fn get_policy(&self) -> TrialPolicy {
        let round_count = self.command.rounds as usize;
        TrialPolicy {
            early_stop_factor: TrialPolicy::NOISY_EARLY_STOP_FACTOR,
            max_search_rounds: round_count,
            defers_only_descriptor: true,
            final_verification_count: 1,
            confirmation_verification_count: 1,
            final_rule: StoppingRule::from_round_count(round_count),
            variant_count: self.command.variant.len(),
        }
    }

    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        _: VerificationStage,
    ) -> Result<Result<Verification<Executions>, Failure>, JobAbort> {
        let result = self.execute_candidate(candidate).await?;
        // A program may compile or fill its caches in its first execution.
        Ok(result.map(|execution| Verification {
            samples: Executions(vec![execution]),
            reliability: Reliability::Unreliable,
        }))
    }

    async fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        rule: StoppingRule,
    ) -> Result<Vec<SampleResult<Executions>>, JobAbort> {
        let mut results = candidates.iter().map(|_| SampleResult::Sampled(Executions(Vec::new()))).collect_vec();
        let mut rounds = Rounds::new(candidates.len(), rule);
        let mut rng: SmallRng = rand::make_rng();
        while let Some(index) = rounds.select_next_candidate(&mut rng) {
            let start = Instant::now();
            match self.execute_candidate(&candidates[index]).await? {
                Ok(execution) => {
                    rounds.record_time(index, execution.sample.total_ns, start.elapsed());
                    if let SampleResult::Sampled(executions) = &mut results[index] {
                        executions.0.push(execution);
                    }
                }
                Err(failure) => {
                    rounds.remove_candidate(index);
                    results[index] = SampleResult::Failed(failure);
                }
            }
        }
        Ok(results)
    }

    async fn report_outcome(
        &mut self,
        candidate: &Candidate,
        _: &VerificationOracle,
        outcome: TrialOutcome<Executions>,
    ) {
        let executions = match &outcome {
            TrialOutcome::Timed(executions) | TrialOutcome::StoppedEarly(executions) => &executions.0[..],
            TrialOutcome::Failed(_) => &[],
        };
        let is_verified = executions.iter().all(|execution| execution.verified);
        let check = if is_verified { VerificationLevel::Verified } else { VerificationLevel::Unchecked };
        let output_tail = executions.last().map(|last| last.output_tail.clone()).filter(|tail| !tail.is_empty());
        let system_labels = executions.last().map_or_default(|last| last.labels.clone());

        let mut measurement = self.reporter.build_measurement(&candidate.trial, check, outcome);
        measurement.message = measurement.message.or(output_tail);
        measurement.variant = self.get_variant(candidate).map(|variant| variant.label.clone());
        measurement.labels.extend(system_labels);
        measurement.labels.extend(self.build_labels(candidate));
        self.reporter.spool_measurement(measurement).await;
    }
}
