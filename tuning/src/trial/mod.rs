//! The trial loop verifies, samples, stops early and runs finals, for every kind of workload and for `simulate`.

mod early_stopping;
mod executor;
mod rounds;
mod stopping_rule;
#[cfg(test)]
mod tests;
mod trial_loop;

pub(crate) use self::early_stopping::LONG_EXECUTION_NANOS;
pub use self::{
    early_stopping::EarlyStopping,
    executor::{
        Candidate, Election, Reliability, SampleResult, Samples, TrialExecutor, TrialOutcome, TrialPolicy,
        Verification, VerificationStage,
    },
    rounds::Rounds,
    stopping_rule::{StoppingRule, WARM_UP},
    trial_loop::TrialLoop,
};
