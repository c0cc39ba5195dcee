//! Decides whether a descriptor may be served. Picks, look-ups, portfolios, exports, comparisons and reuse all derive
//! their answers from [`assess_descriptor`].

pub mod confirmation;
mod evidence;
#[cfg(test)]
pub(crate) mod tests;

use benchfleet_shared::measurement::{Purpose, Status};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

pub use self::evidence::{Evidence, TrialResult, is_applicable};

/// Results that are further apart than this do not contradict each other. A success on a retired device disputes no
/// new failure, and a disputed failure expires once the descriptor has kept passing for this long.
const MAX_DISPUTING_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Eligibility {
    /// It has this success under the current verification settings, and no failure counts against it.
    Eligible(Evidence),
    /// No result applies to the current verification settings.
    Untested,
    /// This failure counts against it.
    Failed(Evidence),
}

impl Eligibility {
    pub fn is_eligible(self) -> bool {
        matches!(self, Self::Eligible(_))
    }

    pub fn is_failed(self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Returns whether it returned a wrong result or crashed, so that it cannot be trusted at an unmeasured size.
    pub fn is_defective(self) -> bool {
        matches!(self, Self::Failed(failure) if is_defect(failure.status))
    }
}

/// Returns whether `status` shows a defect in the code. The other failures can come from a node's load or software.
pub fn is_defect(status: Status) -> bool {
    matches!(status, Status::WrongResult | Status::Crashed)
}

/// Assesses one descriptor from its results in one cell, on one version and stack.
pub fn assess_descriptor(evidence: impl IntoIterator<Item = Evidence>) -> Eligibility {
    let (successes, mut failures): (Vec<_>, Vec<_>) =
        evidence.into_iter().filter(|result| result.is_applicable).partition(|result| result.status == Status::Ok);
    failures.retain(|failure| successes.is_empty() || counts_despite_success(failure));
    failures.retain(|failure| !is_superseded(failure, &successes));
    let worst_failure = failures.iter().max_by_key(|failure| (is_defect(failure.status), failure.at));
    if let Some(failure) = worst_failure.filter(|_| !is_disputed(&failures, &successes)) {
        return Eligibility::Failed(*failure);
    }
    successes.into_iter().max_by_key(|success| success.at).map_or(Eligibility::Untested, Eligibility::Eligible)
}

/// Returns whether a descriptor would stay ineligible even if it passed a final now.
pub fn is_barred_from_finals(evidence: &[Evidence]) -> bool {
    let Eligibility::Failed(failure) = assess_descriptor(evidence.iter().copied()) else { return false };
    let passed_final = Evidence { status: Status::Ok, purpose: Some(Purpose::Final), at: Timestamp::MAX, ..failure };
    assess_descriptor(evidence.iter().copied().chain([passed_final])).is_failed()
}

/// Code that has compiled and launched on a version and stack can only fail to do so because of the node. The same
/// holds for a timeout outside tuning. A pushed failure is taken as it is.
fn counts_despite_success(failure: &Evidence) -> bool {
    match failure.purpose {
        None => true,
        Some(Purpose::Search | Purpose::Final) => is_defect(failure.status) || failure.status == Status::Timeout,
        Some(_) => is_defect(failure.status),
    }
}

/// A defect is cleared only by a deliberate new search trial, and a wrong result also needs a final after that. A
/// descriptor that is only sometimes correct therefore gets no second chance by luck.
fn is_superseded(failure: &Evidence, successes: &[Evidence]) -> bool {
    let has_later_success =
        |purpose| successes.iter().any(|success| success.at > failure.at && success.purpose == purpose);
    let is_much_later = |success: &Evidence| success.at.duration_since(failure.at) > MAX_DISPUTING_AGE;
    if successes.iter().any(|success| success.purpose == Some(Purpose::Nightly) && is_much_later(success)) {
        return true;
    }
    match (failure.status, failure.purpose) {
        // Pushed data has one result for each device, so only that device can retract a wrong result.
        (Status::WrongResult, None) => false,
        (Status::WrongResult, Some(_)) => {
            has_later_success(Some(Purpose::Search)) && has_later_success(Some(Purpose::Final))
        }
        (Status::Crashed, Some(_)) => has_later_success(Some(Purpose::Search)),
        _ => successes.iter().any(|success| success.at > failure.at),
    }
}

/// Returns whether `failures` all come from one node and another node has passed the descriptor, or from one device
/// and another device has. Pushed successes were not verified, and dispute nothing.
fn is_disputed(failures: &[Evidence], successes: &[Evidence]) -> bool {
    let Ok(node) = failures.iter().map(|failure| failure.node).all_equal_value() else { return false };
    let is_one_device = failures.iter().map(|failure| failure.device).all_equal();
    successes.iter().filter(|success| success.purpose.is_some()).any(|success| {
        let is_recent = failures.iter().all(|failure| failure.at.duration_since(success.at) <= MAX_DISPUTING_AGE);
        is_recent && (success.node != node || (is_one_device && success.device != failures[0].device))
    })
}

/// Returns whether a failure keeps its descriptor out of the later finals of the same search.
pub fn eliminates_from_search(purpose: Purpose, status: Status) -> bool {
    match purpose {
        Purpose::Final => status != Status::Ok,
        Purpose::Control => is_defect(status),
        Purpose::Search | Purpose::Nightly | Purpose::Overhead | Purpose::Confirmation => false,
    }
}

/// Returns the purposes of the measurements that are points of a series. A workload that makes no pick has no finals,
/// and its search trials are full measurements.
pub fn get_series_purposes(makes_pick: bool) -> &'static [Purpose] {
    if makes_pick {
        &[Purpose::Final, Purpose::Nightly]
    } else {
        &[Purpose::Search, Purpose::Control, Purpose::Nightly]
    }
}
