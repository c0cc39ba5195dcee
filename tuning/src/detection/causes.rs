//! Finds the attributes that changed at a step in a series, and the kernel whose time changed most.

use std::collections::BTreeMap;

use benchfleet_shared::{
    finding::{AttributeChange, KernelTimeChange},
    measurement::BenchTime,
};
use itertools::Itertools;

/// The time of one measurement, and the attributes under which it was taken.
pub struct MeasurementContext {
    pub time: BenchTime,
    /// The values of `source`, `stack` and the labels.
    pub attributes: BTreeMap<String, String>,
}

/// Returns the attributes that differ between `before` and `after`, which are sorted by distance from the step. The
/// step's date may be inaccurate by one or two nights, so if an attribute is equal in the nearest pair, more distant
/// pairs are compared.
pub fn find_changed_attributes(before: &[MeasurementContext], after: &[MeasurementContext]) -> Vec<AttributeChange> {
    let names = before.iter().chain(after).flat_map(|context| context.attributes.keys()).sorted().dedup();
    let find_change = |name: &String| {
        let mut pairs = before.iter().zip(after).map(|(old, new)| (old.attributes.get(name), new.attributes.get(name)));
        let (from, to) = pairs.find(|(from, to)| from != to)?;
        Some(AttributeChange { what: name.clone(), from: from.cloned(), to: to.cloned() })
    };
    names.filter_map(find_change).collect()
}

/// Returns the kernel that accounts for most of the change, or `None` unless both sides have the same number of kernels
/// and more than one.
pub fn find_most_changed_kernel(
    before: &[MeasurementContext],
    after: &[MeasurementContext],
) -> Option<KernelTimeChange> {
    let compute_median = |side: &[MeasurementContext]| {
        BenchTime::compute_median(&side.iter().map(|context| context.time.clone()).collect_vec())
    };
    let old = compute_median(before);
    let new = compute_median(after);
    let direction = (new.total_ns.0 - old.total_ns.0).signum();
    let kernels = old.kernel_ns.iter().zip(&new.kernel_ns).enumerate();
    let (index, (&from_ns, &to_ns)) = kernels.max_by_key(|(_, (from, to))| direction * (to.0 - from.0))?;
    (old.kernel_ns.len() > 1 && old.kernel_ns.len() == new.kernel_ns.len()).then_some(KernelTimeChange {
        index,
        from_ns,
        to_ns,
    })
}
