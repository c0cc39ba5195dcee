//! Corrects a search's trials with all stored results before its finalists are selected.

use std::collections::{HashMap, HashSet};

use benchfleet_shared::{job::JobSpec, measurement::Nanos};
use benchfleet_tuning::{
    eligibility::{TrialResult, is_barred_from_finals},
    search::{SearchHistory, TrialRecord, TrialState},
    selection::standings::rank_results,
};
use benchfleet_workload::space::Space;
use itertools::Itertools;

/// After this many finals, a search no longer replaces the finalists' trial times. A device that has slowed down would
/// otherwise put every other descriptor into a final.
const MAX_OVERRULING_FINALS: usize = 3;
/// After a final, another one is held only for a descriptor whose trial was this many times faster than its winner.
/// The fastest of many short trials is biased low.
const MIN_CHALLENGER_SPEEDUP: f64 = 1.02;

/// Replaces the raw times in `trials`, which depend on the device and on luck, with those of the standings, in which a
/// final overrules a short trial. It also eliminates the descriptors that no final could make eligible.
pub(super) fn apply_stored_results(
    results: &[TrialResult],
    space: &Space,
    trials: &mut [TrialRecord],
    history: &mut SearchHistory,
) {
    let finals = history.completed_jobs.iter().filter(|job| matches!(job, JobSpec::Final { .. })).collect_vec();
    let past_finalists: HashSet<_> =
        finals.iter().flat_map(|job| job.get_trials()).map(|trial| trial.params.to_id()).collect();
    let standings = if finals.len() < MAX_OVERRULING_FINALS { rank_results(results) } else { Vec::new() };
    let corrected_times: HashMap<_, _> =
        standings.iter().map(|standing| (standing.descriptor, standing.time.total_ns)).collect();
    let evidence = results.iter().map(|result| (result.descriptor, result.evidence)).into_group_map();
    for trial in trials {
        let params = space.definition.get_descriptor(&trial.point);
        let descriptor = params.to_id();
        if let TrialState::Timed(time) = &mut trial.state {
            *time = corrected_times.get(&descriptor).copied().unwrap_or(*time);
            if !finals.is_empty() && !trial.is_shortlisted && !past_finalists.contains(&descriptor) {
                *time = Nanos::from_f64(time.as_f64() * MIN_CHALLENGER_SPEEDUP);
            }
        }
        if evidence.get(&descriptor).is_some_and(|evidence| is_barred_from_finals(evidence)) {
            history.eliminated.push(params);
        }
    }
}
