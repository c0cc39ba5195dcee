//! The interface between the trial loop and whatever runs a descriptor.

use benchfleet_shared::{
    job::{Trial, VerificationOracle},
    measurement::{Failure, Nanos},
};

use super::stopping_rule::StoppingRule;

/// Runs descriptors for the trial loop: kernels, probes, commands or a recording.
///
/// A [`Failure`] is the result of one candidate, and the loop continues. An `Abort` ends the job.
pub trait TrialExecutor {
    type Samples: Samples + Send;
    type Abort: Send;

    fn get_policy(&self) -> TrialPolicy;

    /// Executes the candidate once, and compares its outputs with those of `oracle`.
    fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        oracle: &VerificationOracle,
        stage: VerificationStage,
    ) -> impl Future<Output = Result<Result<Verification<Self::Samples>, Failure>, Self::Abort>> + Send;

    /// Times verified candidates in interleaved rounds until `rule` is met. Returns one result for each.
    fn sample_candidates(
        &mut self,
        candidates: &[Candidate],
        rule: StoppingRule,
    ) -> impl Future<Output = Result<Vec<SampleResult<Self::Samples>>, Self::Abort>> + Send;

    /// Compares the outputs of verified voters with each other. An executor that sees no outputs finds no majority.
    fn elect_consensus(&mut self, _voters: &[Candidate]) -> impl Future<Output = Result<Election, Self::Abort>> + Send {
        async { Ok(Election::NoMajority) }
    }

    /// Receives the candidate's outcome, once.
    fn report_outcome(
        &mut self,
        candidate: &Candidate,
        oracle: &VerificationOracle,
        outcome: TrialOutcome<Self::Samples>,
    ) -> impl Future<Output = ()> + Send;
}

/// The executions of one candidate, with whatever else an executor reports about them.
pub trait Samples {
    fn compute_median_time(&self) -> Nanos;
}

/// The settings in which executors differ.
#[derive(Debug, Clone, Copy)]
pub struct TrialPolicy {
    /// A trial stops early only if it is slower than the best time multiplied by this.
    pub early_stop_factor: f64,
    pub max_search_rounds: usize,
    /// If a workload has no parameters, its search trial only verifies it, and the final times it.
    pub defers_only_descriptor: bool,
    /// How often each finalist is verified before it is timed.
    pub final_verification_count: usize,
    /// How often a descriptor is verified to confirm a failure. A race must not pass for a fault of a device.
    pub confirmation_verification_count: usize,
    pub final_rule: StoppingRule,
    /// The number of variants that are compared with the fastest finalist.
    pub variant_count: usize,
}

impl TrialPolicy {
    /// A finalist is verified once on each set of inputs, and its executor then verifies timed executions.
    pub const KERNEL: Self = Self {
        early_stop_factor: 1.0,
        max_search_rounds: usize::MAX,
        defers_only_descriptor: false,
        final_verification_count: 2,
        confirmation_verification_count: 32,
        final_rule: StoppingRule::FINAL,
        variant_count: 0,
    };

    /// The factor for times that share their cores with the system: kernels on a CPU, and whole programs.
    pub const NOISY_EARLY_STOP_FACTOR: f64 = 1.25;
}

/// A trial, either plain or as one of the workload's variants.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub trial: Trial,
    pub variant_index: Option<usize>,
}

impl From<&Trial> for Candidate {
    fn from(trial: &Trial) -> Self {
        Self { trial: trial.clone(), variant_index: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum VerificationStage {
    /// The candidate's first execution in this job.
    Initial,
    /// A further verification of a finalist, on other inputs if the workload has random ones. All finalists must stay
    /// loaded until they have been timed.
    Repeat,
}

/// A verification that passed.
pub struct Verification<S> {
    pub samples: S,
    pub reliability: Reliability,
}

/// The reliability of the time of a verification execution.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reliability {
    /// A cold start or interference may have lengthened it by any amount.
    Unreliable,
    /// It can stop a slow trial.
    Reliable,
    /// It is a full measurement, and no sampling follows.
    Complete,
}

pub enum SampleResult<S> {
    Sampled(S),
    Failed(Failure),
    /// Another candidate's failure discarded this one's samples.
    Interrupted,
}

pub enum Election {
    /// Most voters agree with the voter at this index.
    Elected(usize),
    NoMajority,
    /// The voter at this index failed, and the election must be repeated without it.
    VoterFailed(usize, Failure),
}

pub enum TrialOutcome<S> {
    Timed(S),
    /// The samples are from the verification execution, and are used only to guide the search.
    StoppedEarly(S),
    Failed(Failure),
}
