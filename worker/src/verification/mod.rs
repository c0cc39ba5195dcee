//! Computes the expected outputs of a problem, and compares the executions of descriptors with them.

mod compare;
mod consensus;
mod coverage;
mod outputs;

use std::{collections::HashMap, time::Instant};

use benchfleet_shared::{
    ids::DescriptorId,
    job::VerificationOracle,
    measurement::{BenchTime, Failure, Nanos, Status},
    values::Descriptor,
};
use benchfleet_worker_protocol::{ErrorKind, InputSet, Phase, Subject, WorkerError};

pub use self::compare::ErrorLimits;
#[cfg(test)]
pub use self::compare::OutputFormat;
use self::outputs::ExecutionResult;
#[cfg(test)]
pub use self::outputs::StoredOutput;
use crate::{
    backend::Verification,
    session::{CompiledTrial, ProblemSession},
};

/// A descriptor that has passed, and can be timed.
pub struct VerifiedDescriptor {
    pub oracle: VerificationOracle,
    /// The names of the buffers with a `fill` that it modifies.
    pub modified_buffers: Vec<String>,
    /// The shortest time of an execution whose outputs were compared.
    pub fastest_time: Nanos,
}

pub struct Verifier<'a, D: Verification> {
    pub session: ProblemSession<'a, D>,
    verified: HashMap<DescriptorId, VerifiedDescriptor>,
    /// The oracle that produced `expected`.
    oracle: VerificationOracle,
    expected: HashMap<InputSet, ExecutionResult<D>>,
}

impl<'a, D: Verification> Verifier<'a, D> {
    pub fn new(session: ProblemSession<'a, D>) -> Self {
        Self { session, verified: HashMap::new(), oracle: VerificationOracle::Disabled, expected: HashMap::new() }
    }

    pub fn get_verified(&self, params: &Descriptor) -> Option<&VerifiedDescriptor> {
        self.verified.get(&params.to_id())
    }

    /// Runs `params` once on `input_set` and compares its outputs with those of `oracle`. Returns the execution's
    /// duration and end time.
    pub fn verify_descriptor(
        &mut self,
        params: &Descriptor,
        oracle: &VerificationOracle,
        input_set: InputSet,
    ) -> Result<(BenchTime, Instant), WorkerError> {
        let subject = Subject::Descriptor(0);
        // Compile the descriptor first, so that an error in a source that it shares with the reference is attributed to
        // the descriptor.
        let trial = self.session.build_trial(params, subject)?;
        self.prepare_inputs(params, oracle, input_set)?;
        let time = self.session.run_trial(&trial, subject)?;
        let end_time = Instant::now();
        self.verify_execution(params, &trial, subject, time.total_ns)?;
        Ok((time, end_time))
    }

    /// Selects `input_set`, and computes the expected outputs of `oracle` for it unless they are cached.
    pub fn prepare_inputs(
        &mut self,
        params: &Descriptor,
        oracle: &VerificationOracle,
        input_set: InputSet,
    ) -> Result<(), WorkerError> {
        let input_set = self.session.select_input_set(input_set)?;
        if self.oracle != *oracle {
            self.oracle = oracle.clone();
            self.expected.clear();
        }
        if self.expected.contains_key(&input_set) {
            return Ok(());
        }
        let reference = match oracle {
            VerificationOracle::Disabled => return Ok(()),
            VerificationOracle::Reference => self.session.build_reference(params)?,
            VerificationOracle::Consensus(consensus) => self.session.build_trial(consensus, Subject::Reference)?,
        };
        let expected = self.capture_execution(&reference, Subject::Reference)?;
        if input_set == InputSet::Primary
            && let Some(error) = self.find_coverage_error(&reference, &expected)?
        {
            let source = if *oracle == VerificationOracle::Reference { "reference" } else { "consensus descriptor" };
            let message = format!("the {source} failed, because it {error}");
            return Err(WorkerError::new(ErrorKind::InconclusiveOracle(message), false));
        }
        self.expected.insert(input_set, expected);
        Ok(())
    }

    fn capture_execution(
        &mut self,
        trial: &CompiledTrial<D>,
        subject: Subject,
    ) -> Result<ExecutionResult<D>, WorkerError> {
        self.session.run_trial(trial, subject)?;
        let modifications = self.session.inspect_buffers(trial, subject)?;
        ExecutionResult::capture_outputs(&self.session.buffers, &self.session.kernel, modifications)
    }

    /// Compares the buffers that an execution of `trial` has left with the expected ones. It took `time`.
    pub fn verify_execution(
        &mut self,
        params: &Descriptor,
        trial: &CompiledTrial<D>,
        subject: Subject,
        time: Nanos,
    ) -> Result<(), WorkerError> {
        let actual = self.session.inspect_buffers(trial, subject)?;
        self.require_written_outputs()?;
        let input_set = self.session.buffers.input_set();
        let expected = self.expected.get(&input_set);
        if let Some(mismatch) =
            expected.map_or(Ok(None), |expected| expected.find_output_mismatch(&self.session.buffers))?
        {
            self.session.buffers.manager.require_intact_snapshots()?;
            if self.oracle == VerificationOracle::Reference && self.session.reference_needs_definitions() {
                self.require_same_reference(params, subject)?;
            }
            let prefix = if input_set == InputSet::Secondary { "with the second set of random inputs, " } else { "" };
            return Err(self.build_wrong_result_error(format!("{prefix}{mismatch}"), true));
        }
        // Its outputs are correct, so it does not count against a consensus descriptor.
        if let Some(message) = expected.and_then(|expected| expected.find_modified_input(&actual)) {
            return Err(self.build_wrong_result_error(message, false));
        }
        let verified = self.verified.entry(params.to_id()).or_insert_with(|| VerifiedDescriptor {
            oracle: self.oracle.clone(),
            modified_buffers: Vec::new(),
            fastest_time: time,
        });
        verified.oracle = self.oracle.clone();
        verified.fastest_time = verified.fastest_time.min(time);
        for name in actual.buffers {
            if !verified.modified_buffers.contains(&name) {
                verified.modified_buffers.push(name);
            }
        }
        Ok(())
    }

    fn require_written_outputs(&self) -> Result<(), WorkerError> {
        let ProblemSession { kernel, buffers, .. } = &self.session;
        for format in outputs::list_output_formats(buffers, kernel) {
            if kernel.check && !kernel.args[&format.name].partial && outputs::is_unwritten(buffers, &format)? {
                let hint = "check whether a kernel reads a buffer that has no `fill`";
                let message = format!("`{}` was never written, or contains only NaN; {hint}", format.name);
                return Err(self.build_wrong_result_error(message, false));
            }
        }
        Ok(())
    }

    /// Fails if the reference's outputs change with the definitions of `params`. The expected outputs were computed
    /// with another descriptor's definitions, and if the two differ, neither is known to be correct.
    fn require_same_reference(&mut self, params: &Descriptor, subject: Subject) -> Result<(), WorkerError> {
        let reference = self.session.build_reference_with_params(params)?;
        self.session.run_trial(&reference, Subject::Reference)?;
        self.session.inspect_buffers(&reference, Subject::Reference)?;
        self.session.channel.report_step(subject, Phase::Inspect);
        let buffers = &self.session.buffers;
        match self.expected[&buffers.input_set()].find_output_mismatch(buffers)? {
            Some(_) => Err(WorkerError::from_workload(
                "the reference's outputs depend on the parameters; move the reference to a separate `source`",
            )),
            None => Ok(()),
        }
    }

    /// Returns a `WrongResult` error. On a CPU it requires a restart, because the kernel may have corrupted this
    /// process.
    fn build_wrong_result_error(&self, message: String, compared: bool) -> WorkerError {
        let failure = Failure { compared, ..Failure::new(Status::WrongResult, message) };
        WorkerError::new(ErrorKind::Trial(failure), self.session.device.device_info().cpu)
    }
}
