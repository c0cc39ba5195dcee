//! Decides which of a cell's picks to serve, and whether it is stale.

use std::collections::{BTreeMap, HashMap};

use benchfleet_shared::{
    device::{Backend, DeviceProperties, DeviceTarget, get_device_stack},
    ids::DeviceId,
    pick::Pick,
};
use benchfleet_workload::Workload;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A cell's pick on one stack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredPick {
    pub pick: Pick,
    pub pushed: Option<PushedMetadata>,
    /// The properties of the devices that measured the pick, or `None` if it is pushed.
    pub traits: Option<DeviceProperties>,
    /// The device stacks on which its descriptor has failed on the current version. It is never served for them.
    #[serde(default)]
    pub failing_stacks: Vec<String>,
    /// Whether its descriptor is defective at another size, so that it is served for no unmeasured one. It is set for
    /// look-ups and exports.
    #[serde(skip)]
    pub is_defective_elsewhere: bool,
}

/// Pushed data has no registered devices or submitted versions, so the current stack and version are inferred from its
/// measurements.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PushedMetadata {
    /// The number of devices whose last measurement of the cell was on this stack.
    pub devices: usize,
    /// The date and version of the cell's newest measurement.
    pub newest: (Timestamp, String),
}

/// Registered devices that have the same class and stacks.
pub struct DeviceGroup {
    pub class: String,
    pub backends: BTreeMap<Backend, DeviceTarget>,
    pub online_devices: Vec<DeviceId>,
    pub known_count: i64,
}

/// The number of online devices and the number of known devices on a stack.
type StackUsage = (i64, i64);

/// Returns one pick for each cell: the one on `requested_stack`, or else on the most common stack of its class. If the
/// most common stack has no pick yet, it returns the latest pick from another stack, marked as stale.
pub fn select_served_picks(
    stored: &[StoredPick],
    workload: Option<&Workload>,
    groups: &[DeviceGroup],
    requested_stack: Option<&str>,
) -> Vec<StoredPick> {
    // Maps a class, and whether its picks are pushed, to the stacks in use and their device counts.
    let mut stack_usage: HashMap<(&str, bool), BTreeMap<&str, StackUsage>> = HashMap::new();
    let mut add_usage = |class, pushed, stack, online_count, known_count| {
        let counts = stack_usage.entry((class, pushed)).or_default().entry(stack).or_default();
        *counts = (counts.0 + online_count, counts.1 + known_count);
    };
    for group in groups {
        if let Some(target) = workload.and_then(|workload| workload.select_target(&group.backends)) {
            add_usage(&group.class, false, &target.stack, group.online_devices.len() as i64, group.known_count);
        }
    }
    let iter_pushed = || stored.iter().filter_map(|stored| Some((&stored.pick, stored.pushed.as_ref()?)));
    for (pick, metadata) in iter_pushed().filter(|(_, metadata)| metadata.devices > 0) {
        add_usage(&pick.device_class, true, &pick.stack, 0, metadata.devices as i64);
    }
    let pushed_version = iter_pushed().map(|(_, metadata)| &metadata.newest).max().map(|(_, version)| version.clone());
    let version = workload.map(Workload::compute_version);

    let cells = stored
        .iter()
        .into_group_map_by(|stored| (&stored.pick.device_class, stored.pick.problem.to_canonical().to_id()));
    let served = cells.into_values().filter_map(|mut picks| {
        let is_pushed = picks.iter().all(|stored| stored.pushed.is_some());
        picks.retain(|stored| stored.pushed.is_some() == is_pushed);
        let stacks = stack_usage.get(&(picks[0].pick.device_class.as_str(), is_pushed));
        let get_usage =
            |stack: &str| stacks.and_then(|stacks| stacks.get(if is_pushed { stack } else { get_device_stack(stack) }));
        let max_usage = stacks.and_then(|stacks| stacks.values().max());
        let is_current = |pick: &Pick| {
            if requested_stack.is_some() {
                get_usage(&pick.stack).is_some()
            } else {
                get_usage(&pick.stack) == max_usage
            }
        };
        let is_candidate = |StoredPick { pick, failing_stacks, .. }: &StoredPick| match requested_stack {
            Some(stack) => stack == pick.stack || stack == get_device_stack(&pick.stack),
            None => is_current(pick) || failing_stacks.iter().all(|stack| get_usage(stack) != max_usage),
        };
        let candidates = picks.into_iter().filter(|stored| is_candidate(stored));
        let mut served = candidates
            .max_by_key(|stored| (is_current(&stored.pick), stored.pick.measured_at, &stored.pick.stack))?
            .clone();
        let current_version = if is_pushed { &pushed_version } else { &version };
        served.pick.stale |= !is_current(&served.pick) || current_version.as_ref() != Some(&served.pick.version);
        Some(served)
    });
    let compare_picks = |left: &Pick, right: &Pick| {
        left.device_class.cmp(&right.device_class).then_with(|| left.problem.compare_values(&right.problem))
    };
    served.sorted_by(|left, right| compare_picks(&left.pick, &right.pick)).collect()
}

/// Returns the pick on `stack` among one cell's `picks`, or else the latest pick on any stack.
pub fn find_incumbent<'a>(picks: &'a [StoredPick], stack: &str) -> Option<&'a Pick> {
    let picks = picks.iter().map(|stored| &stored.pick);
    picks.max_by_key(|pick| {
        (pick.stack == stack, get_device_stack(&pick.stack) == get_device_stack(stack), pick.measured_at)
    })
}
