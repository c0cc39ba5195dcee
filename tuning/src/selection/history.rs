//! Detects that a pick has changed.

use std::collections::HashMap;

use benchfleet_shared::{
    ids::ContentHash,
    pick::{Pick, PickChange, TimedDescriptor},
    report::ChangedPick,
};

use super::{
    serving::{StoredPick, find_incumbent},
    standings::Standing,
};

/// Returns the change from the cell's previous pick on the same stack, or else from its latest pick on any stack.
pub fn detect_pick_change(previous_picks: &[StoredPick], pick: &Pick, standings: &[Standing]) -> Option<PickChange> {
    let old_pick = find_incumbent(previous_picks, &pick.stack);
    if old_pick.is_some_and(|old_pick| old_pick.winner.params == pick.winner.params) {
        return None;
    }
    // To keep the times comparable, the old pick's current time is used if the standings have one.
    let from = old_pick.map(|Pick { winner, .. }| {
        let descriptor = winner.params.to_id();
        let time = standings
            .iter()
            .find(|standing| standing.descriptor == descriptor)
            .map_or(&winner.time, |standing| &standing.time);
        TimedDescriptor { params: winner.params.clone(), time: time.clone() }
    });
    Some(PickChange {
        at: pick.measured_at,
        problem: pick.problem.clone(),
        device_class: pick.device_class.clone(),
        version: pick.version.clone(),
        stack: pick.stack.clone(),
        change_pct: from
            .as_ref()
            .map(|from| 100.0 * (pick.winner.time.total_ns.as_f64() / from.time.total_ns.as_f64() - 1.0)),
        from,
        to: pick.winner.clone(),
    })
}

/// Merges a cell's first pick with the picks that replace it in the same run. They are not improvements over an earlier
/// night, so the last of them is reported as the first pick.
pub fn merge_first_picks(changes: Vec<ChangedPick>) -> Vec<ChangedPick> {
    let mut merged = Vec::new();
    let mut first_pick_indices = HashMap::new();
    for ChangedPick { workload, change } in changes {
        let cell =
            ContentHash::from_identity(&(&workload, change.problem.to_id(), &change.device_class, &change.stack));
        if let Some(&index) = first_pick_indices.get(&cell) {
            merged[index] = ChangedPick { workload, change: PickChange { from: None, change_pct: None, ..change } };
        } else {
            if change.from.is_none() {
                first_pick_indices.insert(cell, merged.len());
            }
            merged.push(ChangedPick { workload, change });
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn only_a_change_after_a_first_pick_is_merged() {
        let build_contender =
            |param_value: i32| json!({"params": {"K": param_value}, "time": {"total_ns": 1, "kernel_ns": []}});
        let build_change = |problem_size: i32, from: Value, to: i32| {
            json!({"workload": "w", "at": "2027-01-01T00:00:00Z", "problem": {"n": problem_size}, "device_class": "c",
                "version": "v", "stack": "s", "from": from, "to": build_contender(to)})
        };
        let changes = json!([
            build_change(1, Value::Null, 1),
            build_change(2, build_contender(1), 2),
            build_change(1, build_contender(1), 3)
        ]);
        let merged = super::merge_first_picks(serde_json::from_value(changes).unwrap());
        let actual: Vec<_> =
            merged.iter().map(|entry| (entry.change.from.is_some(), entry.change.to.params.to_string())).collect();
        assert_eq!(actual, [(false, "K=3".into()), (true, "K=2".into())]);
    }
}
