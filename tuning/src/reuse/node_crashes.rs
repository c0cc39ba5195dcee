//! Excludes the descriptors that crash nodes.

use benchfleet_shared::values::Descriptor;
use itertools::Itertools;

/// A descriptor is excluded, in later runs too, once a node has crashed this many times while running it.
const MAX_NODE_CRASHES: usize = 2;

/// A crash of a node while a descriptor was running.
#[derive(Debug, Clone)]
pub struct NodeCrash {
    pub params: Descriptor,
    pub is_in_this_search: bool,
    /// The descriptor has run successfully in another job since then.
    pub has_succeeded_since: bool,
}

/// Returns the descriptors that a search must not try. A fresh search counts only its own crashes. A descriptor that
/// has succeeded since a crash did not cause it, as is common for a control.
pub fn find_crashing_descriptors(crashes: Vec<NodeCrash>, is_fresh: bool) -> Vec<Descriptor> {
    let charged =
        crashes.into_iter().filter(|crash| !crash.has_succeeded_since && (crash.is_in_this_search || !is_fresh));
    let by_descriptor = charged.map(|crash| crash.params).into_group_map_by(Descriptor::to_id);
    by_descriptor
        .into_values()
        .filter(|crashes| crashes.len() >= MAX_NODE_CRASHES)
        .filter_map(|mut crashes| crashes.pop())
        .collect()
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::values::Scalar;

    use super::*;

    #[test]
    fn descriptor_is_excluded_after_two_crashes_that_count() {
        let params = Descriptor::from_iter([("K", Scalar::Int(1))]);
        let crash = NodeCrash { params: params.clone(), is_in_this_search: false, has_succeeded_since: false };
        let cleared = NodeCrash { has_succeeded_since: true, ..crash.clone() };
        assert_eq!(find_crashing_descriptors(vec![crash.clone(), crash.clone()], false), [params]);
        assert_eq!(find_crashing_descriptors(vec![crash.clone(), crash.clone()], true), []);
        assert_eq!(find_crashing_descriptors(vec![crash, cleared], false), []);
    }
}
