//! Decides the states of searches and runs.

use benchfleet_shared::api::RunState;

#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Tuning,
    /// The search has a pick, and waits until the workload's other searches have theirs.
    Waiting,
    Released,
    /// The search tries the picks of those other searches.
    Shortlist,
    /// The search tunes nothing: it measures its incumbent again on one device.
    Checking,
}

/// Returns the state in which a search ends. One that has made its pick has not failed, whatever interrupts its
/// shortlist, unless it found that no majority agrees on the outputs.
pub fn decide_end_state(requested: RunState, stage: Stage, has_no_majority: bool) -> RunState {
    let has_pick = match stage {
        Stage::Waiting | Stage::Released | Stage::Shortlist => !has_no_majority,
        Stage::Tuning | Stage::Checking => false,
    };
    if requested == RunState::Failed && has_pick { RunState::Done } else { requested }
}

/// Joins the reason why a search ends with the last error that delayed it.
pub fn join_end_messages(reason: Option<&str>, last_error: Option<&str>) -> Option<String> {
    match (reason, last_error) {
        (Some(reason), Some(last_error)) => Some(format!("{reason}; last error: {last_error}")),
        _ => reason.or(last_error).filter(|message| !message.is_empty()).map(Into::into),
    }
}

/// The numbers of a run's searches in each state.
#[derive(Debug, Clone, Copy, Default)]
pub struct SearchCounts {
    pub running: i64,
    pub cancelled: i64,
    /// The failed searches that are not nightly checks.
    pub failed_tuning: i64,
    /// The searches that had trials to run and have not failed.
    pub productive: i64,
}

/// Returns a run's state. A scheduled run does not end before its checks are reviewed. A failed check affects only one
/// device, and fails the run only if no other search was productive.
pub fn decide_run_state(counts: SearchCounts, awaits_review: bool) -> RunState {
    if counts.running > 0 {
        RunState::Running
    } else if counts.cancelled > 0 {
        RunState::Cancelled
    } else if awaits_review {
        RunState::Running
    } else if counts.failed_tuning > 0 || counts.productive == 0 {
        RunState::Failed
    } else {
        RunState::Done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_with_a_pick_does_not_fail_but_can_be_cancelled() {
        assert_eq!(decide_end_state(RunState::Failed, Stage::Shortlist, false), RunState::Done);
        assert_eq!(decide_end_state(RunState::Failed, Stage::Shortlist, true), RunState::Failed);
        assert_eq!(decide_end_state(RunState::Failed, Stage::Tuning, false), RunState::Failed);
        assert_eq!(decide_end_state(RunState::Failed, Stage::Checking, false), RunState::Failed);
        assert_eq!(decide_end_state(RunState::Cancelled, Stage::Waiting, false), RunState::Cancelled);
    }

    #[test]
    fn end_message_has_the_reason_and_the_last_error() {
        assert_eq!(join_end_messages(Some("deadline"), Some("busy")).unwrap(), "deadline; last error: busy");
        assert_eq!(join_end_messages(None, Some("busy")).unwrap(), "busy");
        assert_eq!(join_end_messages(None, None), None);
    }

    #[test]
    fn run_state_is_derived_from_search_counts() {
        let done = SearchCounts { productive: 1, ..SearchCounts::default() };
        for (counts, awaits_review, expected) in [
            (done, false, RunState::Done),
            (done, true, RunState::Running),
            (SearchCounts { running: 1, cancelled: 1, ..done }, false, RunState::Running),
            (SearchCounts { cancelled: 1, failed_tuning: 1, ..done }, true, RunState::Cancelled),
            (SearchCounts { failed_tuning: 1, ..done }, false, RunState::Failed),
            (SearchCounts::default(), false, RunState::Failed),
        ] {
            assert_eq!(decide_run_state(counts, awaits_review), expected, "{counts:?}");
        }
    }
}
