//! Decides what to measure next. It is a pure function from completed and pending trials to new jobs, so any
//! coordinator can resume a search from the stored rows.

mod candidates;
mod cost_model;
mod features;
mod optimizer;
#[cfg(test)]
mod optimizer_tests;
mod pacing;
mod records;
mod stages;
mod state;
#[cfg(test)]
mod tests;
mod training_set;
mod trial_jobs;

pub use self::{
    optimizer::{BayesianOptimizer, MAX_PRIORS},
    pacing::{Dispatch, MAX_DEVICES, Pacing},
    records::{MAX_ATTEMPTS, SearchHistory, StoredTrial, TrialRecord, TrialState},
    stages::SearchAction,
    state::{Budget, OracleState, SearchState},
    training_set::SearchObservation,
};
