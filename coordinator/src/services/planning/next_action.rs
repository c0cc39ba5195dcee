//! Assembles a search's state from its rows, and computes its next action with `benchfleet_tuning::search`.

use std::{borrow::Cow, sync::Mutex};

use benchfleet_shared::{device::CPU_CLASS_PREFIX, ids::ContentHash};
use benchfleet_tuning::{
    reuse::find_crashing_descriptors,
    search::{
        BayesianOptimizer, Dispatch, MAX_DEVICES, Pacing, SearchAction, SearchHistory, SearchState, TrialRecord,
        TrialState,
    },
};
use benchfleet_workload::{Workload, space::Space};

use super::oracle::select_verification_mode;
use crate::{
    error::Result,
    services::planning::Stage,
    store::{Db, jobs, searches, searches::Search},
};

/// The parts of a search that a planning step does not change.
#[derive(Clone, Copy)]
pub(super) struct SearchContext<'a> {
    pub workload: &'a Workload,
    pub space: &'a Space,
    pub optimizer: &'a Mutex<BayesianOptimizer>,
    pub pacing: Pacing,
}

pub(super) async fn load_pacing(db: &impl Db, search: &Search, workload: &Workload) -> Result<Pacing> {
    let can_pipeline =
        workload.kind.get_properties().can_pipeline && !search.device_class.starts_with(CPU_CLASS_PREFIX);
    let dispatch = if can_pipeline { Dispatch::Pipelined } else { Dispatch::Batched };
    let device_count = (search.device_count as usize).clamp(1, MAX_DEVICES);
    let usage = jobs::get_queue_usage(db, search.id).await?;
    Ok(Pacing {
        dispatch,
        device_count,
        active_device_count: usage.active_device_count,
        queued_job_count: usage.queued_job_count,
        max_in_flight: dispatch.compute_max_in_flight(search.budget.max_trials, device_count),
        mean_trial_time: search.mean_trial_time,
    })
}

pub(super) async fn compute_next_action(
    db: &impl Db,
    search: &Search,
    SearchContext { workload, space, optimizer, pacing }: SearchContext<'_>,
    trials: &[TrialRecord],
    history: &SearchHistory,
) -> Result<SearchAction> {
    let mut trials = Cow::Borrowed(trials);
    let crashing_descriptors = find_crashing_descriptors(jobs::list_node_crashes(db, search).await?, search.fresh);
    for point in crashing_descriptors.iter().filter_map(|params| space.definition.find_point(params)) {
        trials.to_mut().retain(|trial| trial.point != point);
        trials.to_mut().push(TrialRecord { state: TrialState::Abandoned, ..TrialRecord::new_pending(point) });
    }
    let budget = search.budget;
    if let Some(used_fraction) =
        budget.used_time_fraction.filter(|fraction| *fraction > 0.0 && search.stage == Stage::Tuning)
    {
        let expected_count = (trials.len() as f64 / used_fraction.min(1.0)) as usize;
        searches::set_planned_trial_count(db, search.id, expected_count.min(budget.count_planned_trials(space)) as i64)
            .await?;
    }
    let state = SearchState {
        space,
        budget,
        pacing,
        // With one seed for each run, all of its problems start with the same descriptors, which are compiled once.
        seed: ContentHash::from_identity(&search.run).to_seed(),
        oracle_state: select_verification_mode(workload, search),
        incumbent: search.incumbent.as_ref().and_then(|incumbent| space.definition.find_point(incumbent)),
        makes_pick: workload.kind.get_properties().makes_pick,
        trials: &trials,
        history,
    };
    Ok(tokio::task::block_in_place(|| {
        state.plan_next_action(&mut optimizer.lock().expect("the lock is never poisoned"))
    }))
}
