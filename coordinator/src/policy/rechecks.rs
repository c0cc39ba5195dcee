//! Selects the nightly checks that are measured again because their result is suspicious.

use benchfleet_shared::ids::{DetectorId, SearchId};
use itertools::Itertools;

/// A finding needs three results, so a suspect and its peer each get two more.
const RECHECK_COUNT: usize = 2;

/// A successful check of a series that has suspects.
#[derive(Debug, Clone)]
pub struct ReviewedCheck {
    pub search: SearchId,
    pub detector: DetectorId,
    pub stack: String,
    pub is_suspect: bool,
}

/// Returns a check once for each recheck: every suspect's, and on each stack with a suspect, that of one other device.
pub fn select_rechecks(checks: Vec<ReviewedCheck>) -> Vec<SearchId> {
    let mut selected = Vec::new();
    for group in checks.into_iter().into_group_map_by(|check| (check.detector, check.stack.clone())).into_values() {
        let (suspects, peers): (Vec<_>, Vec<_>) = group.into_iter().partition(|check| check.is_suspect);
        if !suspects.is_empty() {
            selected.extend(suspects.iter().map(|check| check.search));
            selected.extend(peers.iter().map(|check| check.search).min());
        }
    }
    selected.sort_unstable();
    selected.repeat(RECHECK_COUNT)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn suspects_and_one_peer_on_their_stack_are_repeated_twice() {
        let checks = [(1, "a", false), (2, "a", true), (3, "a", false), (4, "b", false), (5, "c", true)];
        let checks = checks.map(|(number, stack, is_suspect)| ReviewedCheck {
            search: SearchId(Uuid::from_u128(number)),
            detector: DetectorId::from_identity(&0),
            stack: stack.into(),
            is_suspect,
        });
        let numbers = select_rechecks(checks.into()).iter().map(|search| search.0.as_u128()).collect_vec();
        assert_eq!(numbers, [1, 2, 5, 1, 2, 5]);
    }
}
