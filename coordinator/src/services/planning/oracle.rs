//! Decides what the outputs of a search are compared with.

use benchfleet_shared::job::VerificationOracle;
use benchfleet_tuning::search::OracleState;
use benchfleet_workload::{Workload, WorkloadKind};

use crate::store::searches::Search;

pub(super) fn select_verification_mode(workload: &Workload, search: &Search) -> OracleState {
    let kernel = match &workload.kind {
        WorkloadKind::Kernel(kernel) => kernel,
        // A command verifies its own result; it has no outputs to compare.
        WorkloadKind::Command(_) => return OracleState::Available(VerificationOracle::Disabled),
        WorkloadKind::Probe(probe) => {
            return OracleState::Available(if probe.is_checked() {
                VerificationOracle::Reference
            } else {
                VerificationOracle::Disabled
            });
        }
    };
    if !kernel.check {
        OracleState::Available(VerificationOracle::Disabled)
    } else if !kernel.reference.is_empty() {
        OracleState::Available(VerificationOracle::Reference)
    } else {
        search
            .consensus
            .clone()
            .map_or(OracleState::NeedsVote, |params| OracleState::Available(VerificationOracle::Consensus(params)))
    }
}
