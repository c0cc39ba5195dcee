//! Decides which results a search reuses from earlier searches on the same version and stack.

mod node_crashes;
mod widening;

use std::collections::{HashMap, HashSet};

use benchfleet_shared::{
    ids::{ContentHash, MeasurementId, VerificationHash},
    measurement::{COMPILE_TIMEOUT_MESSAGE, Purpose, Status},
};
use itertools::Itertools;

pub use self::{
    node_crashes::{NodeCrash, find_crashing_descriptors},
    widening::{Exploration, plan_exploration},
};
use crate::eligibility::{Eligibility, TrialResult, assess_descriptor, is_barred_from_finals, is_defect};

/// Lowercase parts of the messages with which compilers, drivers and the agent report a node's missing file or
/// resource.
const NODE_ERROR_FRAGMENTS: [&str; 11] = [
    "file not found",
    "no such file",
    "cannot open",
    "could not open",
    "permission denied",
    "no space left",
    "out of memory",
    "out of host memory",
    "cannot allocate",
    "during compilation",
    COMPILE_TIMEOUT_MESSAGE,
];

pub struct ReuseSettings {
    /// A failure is reused only if it has this hash.
    pub verification_hash: VerificationHash,
    /// It is false while no consensus descriptor is elected, because wrong results that an earlier one rejected may
    /// have been correct.
    pub reuses_wrong_results: bool,
    /// It is false if any failure can depend on software that is installed on a node and is not part of the version.
    pub reuses_failures: bool,
    /// The nodes that can run the search.
    pub nodes: HashSet<ContentHash>,
    pub failure_messages: HashMap<MeasurementId, String>,
}

/// Returns at most one of `results` for each descriptor, fastest first, and failures last.
pub fn select_reusable_results<'a>(results: &'a [TrialResult], settings: &ReuseSettings) -> Vec<&'a TrialResult> {
    let applicable = results.iter().filter(|result| result.evidence.is_applicable).collect_vec();
    // If no descriptor has ever run, the environment is the likely cause.
    let has_any_run =
        applicable.iter().any(|result| result.evidence.status == Status::Ok || is_defect(result.evidence.status));
    let successes = results.iter().filter(|result| result.evidence.status == Status::Ok);
    let working_nodes: HashSet<_> = successes.map(|result| result.evidence.node).collect();
    let by_descriptor = applicable.into_iter().into_group_map_by(|result| result.descriptor);
    let reusable = by_descriptor.values().filter_map(|history| {
        let result = select_representative_result(history)?;
        let is_reusable = result.evidence.status == Status::Ok
            || (has_any_run && is_failure_reusable(result, history, &working_nodes, settings));
        is_reusable.then_some(result)
    });
    let get_time = |result: &TrialResult| result.time.as_ref().map(|time| time.total_ns);
    reusable.sorted_by_key(|result| (result.time.is_none(), get_time(result), result.descriptor)).collect()
}

/// Returns the descriptor's latest search trial, unless a defect has been shown since. A descriptor that is only
/// sometimes correct is therefore not retried in every run.
fn select_representative_result<'a>(history: &[&'a TrialResult]) -> Option<&'a TrialResult> {
    let evidence = history.iter().map(|result| result.evidence).collect_vec();
    let eligibility = assess_descriptor(evidence.iter().copied());
    if let Eligibility::Failed(failure) = eligibility
        && is_barred_from_finals(&evidence)
    {
        return history.iter().copied().find(|result| result.evidence == failure);
    }
    let search_trials = history.iter().copied().filter(|result| result.evidence.purpose == Some(Purpose::Search));
    search_trials
        .filter(|result| result.evidence.status == Status::Ok || !eligibility.is_eligible())
        .max_by_key(|result| (result.evidence.at, result.measurement))
}

/// `working_nodes` are those on which any descriptor has passed.
fn is_failure_reusable(
    failure: &TrialResult,
    history: &[&TrialResult],
    working_nodes: &HashSet<ContentHash>,
    settings: &ReuseSettings,
) -> bool {
    let status = failure.evidence.status;
    if !settings.reuses_failures || failure.verification_hash != settings.verification_hash {
        return false;
    }
    let failures = history.iter().filter(|result| result.evidence.status == status);
    let is_from_one_node = failures.map(|result| result.evidence.node).all_equal();
    let can_ask_other_node = is_from_one_node && settings.nodes.iter().any(|node| *node != failure.evidence.node);
    if is_defect(status) {
        let is_node_suspect = can_ask_other_node && !working_nodes.contains(&failure.evidence.node);
        return !is_node_suspect && (status != Status::WrongResult || settings.reuses_wrong_results);
    }
    let message = settings.failure_messages.get(&failure.measurement).map_or_default(|message| message.to_lowercase());
    !can_ask_other_node && !NODE_ERROR_FRAGMENTS.iter().any(|fragment| message.contains(fragment))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::cell::tests::parse_results;

    fn build_settings() -> ReuseSettings {
        ReuseSettings {
            verification_hash: VerificationHash::from_identity(&0),
            reuses_wrong_results: true,
            reuses_failures: true,
            nodes: [ContentHash::from_identity(&"a")].into(),
            failure_messages: HashMap::new(),
        }
    }

    /// Returns the reused status of a descriptor with `history`, in a cell in which another descriptor has run.
    fn find_reused_status(history: &str, settings: &ReuseSettings) -> Option<Status> {
        let results = [parse_results("K=1", history), parse_results("K=2", "a0 search ok")].concat();
        let reused = select_reusable_results(&results, settings);
        reused.iter().find(|result| result.descriptor == results[0].descriptor).map(|result| result.evidence.status)
    }

    #[test]
    fn latest_search_trial_is_reused_unless_a_defect_counts_against_it() {
        for (history, expected) in [
            ("a0 search ok, a0 final wrong_result", Some(Status::WrongResult)),
            ("a0 search ok, a0 control crashed", Some(Status::Crashed)),
            ("a0 search ok, a0 nightly wrong_result", Some(Status::WrongResult)),
            ("a0 search ok, b0 search wrong_result", Some(Status::Ok)),
            ("a0 search ok, a0 final timeout", Some(Status::Ok)),
            ("a0 search ok, a0 search timeout", Some(Status::Timeout)),
            ("a0 search ok looser", None),
        ] {
            assert_eq!(find_reused_status(history, &build_settings()), expected, "{history}");
        }
    }

    #[test]
    fn settings_exclude_wrong_results_or_all_failures() {
        let without_wrong_results = ReuseSettings { reuses_wrong_results: false, ..build_settings() };
        assert_eq!(find_reused_status("a0 search wrong_result", &without_wrong_results), None);
        assert_eq!(find_reused_status("a0 search crashed", &without_wrong_results), Some(Status::Crashed));
        let without_failures = ReuseSettings { reuses_failures: false, ..build_settings() };
        assert_eq!(find_reused_status("a0 search crashed", &without_failures), None);
        let other_hash = ReuseSettings { verification_hash: VerificationHash::from_identity(&1), ..build_settings() };
        assert_eq!(find_reused_status("a0 search crashed", &other_hash), None);
    }

    #[test]
    fn failure_that_may_be_the_nodes_is_tried_again() {
        let history = "a0 search compile_error";
        assert_eq!(find_reused_status(history, &build_settings()), Some(Status::CompileError));
        assert_eq!(find_reused_status("b0 search compile_error", &build_settings()), None);
        assert_eq!(find_reused_status("b0 search wrong_result", &build_settings()), None);
        let on_two_nodes = "b0 search compile_error, c0 search compile_error";
        assert_eq!(find_reused_status(on_two_nodes, &build_settings()), Some(Status::CompileError));
        let results = parse_results("K=1", history);
        let failure_messages = [(results[0].measurement, "fatal error: 'cub.h' file not found".into())].into();
        assert_eq!(find_reused_status(history, &ReuseSettings { failure_messages, ..build_settings() }), None);
        assert!(select_reusable_results(&results, &build_settings()).is_empty());
    }
}
