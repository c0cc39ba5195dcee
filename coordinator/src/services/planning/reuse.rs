//! Starts a search with the results of earlier runs.

use benchfleet_tuning::{
    eligibility::TrialResult,
    reuse::{ReuseSettings, plan_exploration, select_reusable_results},
    search::OracleState,
};
use benchfleet_workload::{Workload, space::Space};
use itertools::Itertools;

use super::oracle::select_verification_mode;
use crate::{
    error::Result,
    services::{definitions::DefinitionService, results::ResultLoader},
    store::{
        Db, confirmations, derived,
        results::{
            ResultFilter, {self},
        },
        searches::{
            Search, {self},
        },
        trials::{
            NewTrial, {self},
        },
    },
};

/// The number of earlier definitions whose spaces count as searched.
const MAX_SEARCHED_DEFINITIONS: i64 = 16;

/// Returns the results on the search's version and stack, in its own cell and in the corresponding one on `main`.
pub(super) async fn load_search_results(
    db: &impl Db,
    definitions: &DefinitionService,
    search: &Search,
    workload: &Workload,
) -> Result<Vec<TrialResult>> {
    let filter = ResultFilter {
        cells: &search.get_reusable_cells(&workload.name),
        version: Some(&search.version),
        stack: Some(&search.target.stack),
        descriptors: None,
    };
    ResultLoader::new(definitions, workload).load_results(db, filter).await
}

/// Sets the planned trial count, and inserts the reusable results of earlier runs as trials. If the space has grown
/// since those runs, it also inserts trials in the new part.
pub(super) async fn initialize_search(
    db: &impl Db,
    definitions: &DefinitionService,
    search: &mut Search,
    workload: &Workload,
    space: &Space,
) -> Result<()> {
    let planned_count = search.budget.count_planned_trials(space);
    searches::set_planned_trial_count(db, search.id, planned_count as i64).await?;
    if search.fresh || !workload.kind.get_properties().reuses_results {
        return Ok(());
    }
    let cells = search.get_reusable_cells(&workload.name);
    search.consensus = searches::find_earlier_consensus(db, search, &cells).await?;
    searches::set_consensus(db, search.id, search.consensus.as_ref()).await?;
    let earlier_results = load_search_results(db, definitions, search, workload).await?;
    let settings = load_reuse_settings(db, search, workload, &earlier_results).await?;
    let reusable_results = select_reusable_results(&earlier_results, &settings);
    let params =
        derived::list_descriptors(db, &reusable_results.iter().map(|result| result.descriptor).collect_vec()).await?;
    let mut new_trials = reusable_results
        .into_iter()
        .filter_map(|result| {
            Some(NewTrial {
                reused_result: Some(result),
                ..NewTrial::from_descriptor(space, &params[&result.descriptor])?
            })
        })
        .collect_vec();
    if let Some(best_trial) = new_trials.first().filter(|_| !search.budget.covers_space(space)) {
        let mut searched_spaces = Vec::new();
        for definition in searches::list_searched_definitions(db, search, &cells, MAX_SEARCHED_DEFINITIONS).await? {
            let searched_workload = definitions.load_definition(db, definition).await?;
            searched_spaces
                .extend(searched_workload.build_space_definition(&search.problem, &search.target.properties));
        }
        let known_points = new_trials.iter().map(|trial| trial.point.clone()).collect();
        let exploration = tokio::task::block_in_place(|| {
            plan_exploration(space, &searched_spaces, &best_trial.point, &known_points, planned_count)
        });
        new_trials.truncate(planned_count.saturating_sub(exploration.reserved_trials));
        let explored = exploration.points.iter().map(|point| space.definition.get_descriptor(point));
        new_trials.extend(explored.filter_map(|params| NewTrial::from_descriptor(space, &params)));
    }
    trials::insert_trials(db, search.id, &new_trials[..planned_count.min(new_trials.len())], false).await
}

async fn load_reuse_settings(
    db: &impl Db,
    search: &Search,
    workload: &Workload,
    earlier_results: &[TrialResult],
) -> Result<ReuseSettings> {
    let failures =
        earlier_results.iter().filter(|result| result.time.is_none()).map(|result| result.measurement).collect_vec();
    let peers = if failures.is_empty() { Vec::new() } else { confirmations::list_peers(db, search).await? };
    Ok(ReuseSettings {
        verification_hash: workload.compute_verification_hash(),
        reuses_wrong_results: !matches!(select_verification_mode(workload, search), OracleState::NeedsVote),
        reuses_failures: !workload.kind.get_properties().depends_on_node,
        nodes: peers.iter().filter(|peer| peer.is_selected).map(|peer| peer.node).collect(),
        failure_messages: results::list_failure_messages(db, &failures).await?,
    })
}
