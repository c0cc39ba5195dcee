//! Decides whether a failure is the descriptor's or the device's, by running the descriptor again on that device and
//! on a peer.

use benchfleet_shared::{
    ids::{ContentHash, DeviceId},
    measurement::{COMPILE_TIMEOUT_MESSAGE, Status},
};
use itertools::Itertools;

use super::{Evidence, MAX_DISPUTING_AGE, is_defect};

/// A descriptor that fails on more nodes than this is at fault itself, and needs no confirmation.
const MAX_SUSPECT_NODES: usize = 3;

/// The number of times that a peer must pass and the suspect must fail. A descriptor that fails at random does that
/// with a probability of at most 1 in 64.
pub const REQUIRED_DISAGREEMENTS: usize = 3;

/// Returns whether `failure` must be confirmed. `evidence` has the descriptor's results on the same version and stack.
/// The failure of an incumbent contradicts its success on an earlier version or stack.
pub fn needs_confirmation(failure: &Evidence, evidence: &[Evidence], is_incumbent: bool) -> bool {
    let applicable = || evidence.iter().filter(|result| result.is_applicable);
    let similar_failures = applicable()
        .filter(|result| result.status == failure.status && failure.at.duration_since(result.at) <= MAX_DISPUTING_AGE);
    let failing_node_count = similar_failures.map(|result| result.node).unique().count();
    let is_contradiction = is_incumbent || applicable().any(|result| result.status == Status::Ok);
    failure.is_applicable && is_contradiction && failing_node_count <= MAX_SUSPECT_NODES
}

/// An available device of the suspect's class and stack.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub device: DeviceId,
    pub node: ContentHash,
    /// Whether the run's selector includes it.
    pub is_selected: bool,
}

/// Returns the device that confirms `failure`: preferably one on another node that has passed the descriptor. A device
/// outside the run's selector is used only if its node has. `evidence` has the descriptor's results on all versions.
pub fn select_peer(peers: &[Peer], failure: &Evidence, evidence: &[Evidence]) -> Option<DeviceId> {
    let has_node_passed =
        |peer: &Peer| evidence.iter().any(|result| result.node == peer.node && result.status == Status::Ok);
    let has_failed = |peer: &Peer| {
        let own_results = evidence.iter().filter(|result| result.device == peer.device && result.is_applicable);
        own_results.max_by_key(|result| result.at).is_some_and(|result| is_defect(result.status))
    };
    let candidates = peers.iter().filter(|peer| {
        peer.device != failure.device && !has_failed(peer) && (peer.is_selected || has_node_passed(peer))
    });
    // The hash spreads the confirmations of different suspects over the peers.
    let best = candidates.max_by_key(|peer| {
        (peer.node != failure.node, has_node_passed(peer), ContentHash::from_identity(&(peer.device, failure.device)))
    });
    best.map(|peer| peer.device)
}

/// The statuses of a failure's confirmations so far. One that returned no result is `None`.
#[derive(Debug, Default)]
pub struct ConfirmationResults {
    pub on_peer: Vec<Option<Status>>,
    pub on_suspect: Vec<Option<Status>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureCause {
    /// The peer failed too, or returned no result, so the failure is not overruled.
    Descriptor,
    /// The peer passed, and the failure may have come from the device's load.
    Transient,
    /// The peer passed, and the device's wrong result or crash did not always recur. A rare race looks the same.
    IntermittentDeviceFault,
    /// The peer passed and the device failed, but only once. The confirmations must be repeated.
    SuspectedDeviceFault,
    /// The peer passed every time, and the device failed every time.
    DeviceFault,
}

/// Returns the cause of a failure with `status` and `message`. A job on several devices cannot tell which of them
/// computed wrongly, so `device_count` must be 1 for that to be a [`FailureCause::DeviceFault`].
pub fn find_failure_cause(
    status: Status,
    message: &str,
    device_count: u32,
    results: &ConfirmationResults,
) -> FailureCause {
    // A device that is a few percent slower exceeds a tight timeout every time.
    let is_fault = |status| !matches!(status, Status::Ok | Status::Timeout | Status::Unsupported);
    let is_attributable =
        is_fault(status) && !message.starts_with(COMPILE_TIMEOUT_MESSAGE) && (device_count == 1 || !is_defect(status));
    if results.on_peer.iter().any(|status| *status != Some(Status::Ok)) {
        FailureCause::Descriptor
    } else if is_attributable && results.on_suspect.iter().all(|status| status.is_some_and(is_fault)) {
        if results.on_suspect.len() < REQUIRED_DISAGREEMENTS {
            FailureCause::SuspectedDeviceFault
        } else {
            FailureCause::DeviceFault
        }
    } else if is_defect(status) {
        FailureCause::IntermittentDeviceFault
    } else {
        FailureCause::Transient
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eligibility::tests::parse_history;

    #[test]
    fn only_a_contradiction_on_few_nodes_is_confirmed() {
        let is_last_confirmed = |history: &str, is_incumbent| {
            let evidence = parse_history(history);
            needs_confirmation(evidence.last().unwrap(), &evidence, is_incumbent)
        };
        assert!(is_last_confirmed("a0 final ok, b0 nightly wrong_result", false));
        assert!(!is_last_confirmed("b0 search wrong_result", false));
        assert!(is_last_confirmed("b0 search wrong_result", true));
        let everywhere = "a0 final ok, a0 nightly crashed, b0 nightly crashed, c0 nightly crashed, d0 nightly crashed";
        assert!(!is_last_confirmed(everywhere, true));
        assert!(is_last_confirmed(&format!("{everywhere}, e0 nightly wrong_result"), true));
    }

    #[test]
    fn peer_is_on_another_node_and_outside_the_selector_only_if_its_node_has_passed() {
        let [suspect, sibling, verified, unknown] =
            parse_history("a0 final wrong_result, a1 final ok, b0 final ok, c0 final ok")[..]
        else {
            panic!("the history has four results")
        };
        let to_peer = |result: Evidence, is_selected| Peer { device: result.device, node: result.node, is_selected };
        let peers = [to_peer(suspect, true), to_peer(sibling, true), to_peer(verified, false), to_peer(unknown, false)];
        assert_eq!(select_peer(&peers, &suspect, &[suspect, verified]), Some(verified.device));
        assert_eq!(select_peer(&peers, &suspect, &[suspect]), Some(sibling.device));
        assert_eq!(select_peer(&peers[..1], &suspect, &[suspect]), None);
    }

    #[test]
    fn device_is_at_fault_only_if_it_always_fails_and_its_peer_always_passes() {
        let parse_statuses = |text: &str| text.split(' ').map(|status| status.parse().ok()).collect();
        for (status, on_peer, on_suspect, expected) in [
            (Status::Crashed, "ok", "crashed", FailureCause::SuspectedDeviceFault),
            (Status::Crashed, "ok ok ok", "crashed crashed crashed", FailureCause::DeviceFault),
            (Status::Crashed, "ok ok ok", "crashed ok crashed", FailureCause::IntermittentDeviceFault),
            (Status::Crashed, "ok crashed ok", "crashed crashed crashed", FailureCause::Descriptor),
            (Status::Crashed, "lost", "crashed", FailureCause::Descriptor),
            (Status::LaunchError, "ok", "launch_error", FailureCause::SuspectedDeviceFault),
            (Status::Timeout, "ok", "timeout", FailureCause::Transient),
        ] {
            let results =
                ConfirmationResults { on_peer: parse_statuses(on_peer), on_suspect: parse_statuses(on_suspect) };
            assert_eq!(find_failure_cause(status, "", 1, &results), expected, "{status} {results:?}");
        }
        let results = ConfirmationResults { on_peer: parse_statuses("ok"), on_suspect: parse_statuses("crashed") };
        assert_eq!(find_failure_cause(Status::Crashed, "", 2, &results), FailureCause::IntermittentDeviceFault);
        assert_eq!(
            find_failure_cause(Status::CompileError, COMPILE_TIMEOUT_MESSAGE, 1, &results),
            FailureCause::Transient
        );
    }
}
