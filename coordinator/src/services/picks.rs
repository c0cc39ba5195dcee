//! Serves a track's picks and their history.

use std::{collections::HashSet, sync::Arc};

use benchfleet_shared::{
    api::{HistoryQuery, PickQuery},
    ids::{CellId, TrackId},
    measurement::MAIN_TRACK,
    pick::{Pick, PickChange},
    suggest::suggest_name,
    validation::ValidationError,
    values::Problem,
};
use benchfleet_tuning::selection::{
    cell::Defect,
    nearest::find_nearest_pick,
    serving::{
        StoredPick, {self},
    },
};
use benchfleet_workload::Workload;
use itertools::Itertools;

use super::{catalogue::CatalogueService, definitions::DefinitionService, pagination::resolve_page_limit};
use crate::{
    error::{Error, Result},
    store::{catalogue, database::ConnectionPool, defects, derived, devices},
};

const DEFAULT_CHANGE_LIMIT: u32 = 5000;

/// A track's current picks, sorted by class and problem.
pub struct ServedPicks {
    pub track: TrackId,
    pub workload: Option<Arc<Workload>>,
    pub picks: Vec<StoredPick>,
    /// Every cell that was ever tried, in the same order.
    pub cells: Vec<catalogue::StoredCell>,
}

pub struct PickService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
    pub(super) catalogue: Arc<CatalogueService>,
}

impl PickService {
    pub async fn load_served_picks(&self, name: &str, track: &str, stack: Option<&str>) -> Result<ServedPicks> {
        let track = self.catalogue.get_track(name, track).await?;
        let db = self.pool.get_connection().await?;
        let workload = self.definitions.load_current_definition(&db, track.definition).await?;
        let groups = if workload.is_some() {
            devices::list_device_groups(&db, None, &Default::default()).await?
        } else {
            Vec::new()
        };
        let stored = derived::list_track_picks(&db, track.id).await?;
        let picks = serving::select_served_picks(&stored, workload.as_deref(), &groups, stack);
        if let Some(stack) = stack.filter(|_| picks.is_empty()) {
            let stacks = stored.iter().map(|stored| &stored.pick.stack).sorted().dedup();
            return Err(Error::NotFound(format!(
                "`{name}` has no pick on the stack `{stack}`; {}",
                suggest_name(stack, stacks)
            )));
        }
        let mut cells = catalogue::list_track_cells(&db, track.id).await?;
        // Of the cells that write one problem with integers and with whole floats, the served one stands for all.
        let served_cells: HashSet<_> = picks
            .iter()
            .map(|stored| CellId::new(track.id, stored.pick.problem.to_id(), &stored.pick.device_class))
            .collect();
        cells.sort_by_key(|cell| (!served_cells.contains(&cell.id), cell.id));
        let mut cells = cells
            .into_iter()
            .unique_by(|cell| (cell.problem.to_canonical().to_id(), cell.device_class.clone()))
            .collect_vec();
        cells.sort_by(|left, right| {
            left.device_class.cmp(&right.device_class).then_with(|| left.problem.compare_values(&right.problem))
        });
        Ok(ServedPicks { track: track.id, workload, picks, cells })
    }

    /// Marks the picks whose descriptor is defective at any size, on the current version or their own.
    pub async fn mark_defective_picks(&self, name: &str, served: &mut ServedPicks) -> Result<()> {
        let tracks = [served.track, TrackId::new(name, MAIN_TRACK)];
        let descriptors = served.picks.iter().map(|stored| stored.pick.winner.params.to_id()).collect_vec();
        let db = self.pool.get_connection().await?;
        let keys = served.picks.iter().map(|stored| &*stored.pick.device_class).zip(descriptors.iter().copied());
        let class_defects = defects::list_class_defects(&db, &tracks, keys.unique().collect()).await?;
        let current_version = served.workload.as_deref().map(Workload::compute_version);
        for (stored, descriptor) in served.picks.iter_mut().zip(descriptors) {
            let Pick { device_class, version, .. } = &stored.pick;
            let mut versions = current_version.iter().chain([version]);
            stored.is_defective_elsewhere = versions.any(|version| {
                class_defects.contains(&(device_class.clone(), Defect { version: version.clone(), descriptor }))
            });
        }
        Ok(())
    }

    pub async fn find_best_picks(&self, name: &str, query: &PickQuery) -> Result<Vec<Pick>> {
        let mut served = self.load_served_picks(name, &query.track, query.stack.as_deref()).await?;
        if query.problem.is_some() {
            self.mark_defective_picks(name, &mut served).await?;
        }
        let ServedPicks { workload, mut picks, cells, .. } = served;
        if let Some(class) = &query.class {
            if picks.iter().all(|stored| stored.pick.device_class != *class) {
                return Err(Error::NotFound(describe_unknown_class(
                    class,
                    picks.iter().map(|stored| &*stored.pick.device_class),
                )));
            }
            picks.retain(|stored| stored.pick.device_class == *class);
        }
        let Some(requested_problem) = &query.problem else {
            return Ok(picks.into_iter().map(|stored| stored.pick).collect());
        };
        let requested_problem: Problem = requested_problem.parse().map_err(ValidationError::from_message)?;
        let list_matching_problems = || {
            cells.iter().map(|cell| &cell.problem).filter(|problem| {
                problem.0.len() == requested_problem.0.len() && problem.contains_all(&requested_problem)
            })
        };
        let requested_problem = list_matching_problems()
            .find_or_first(|problem| **problem == requested_problem)
            .unwrap_or(&requested_problem)
            .clone();
        let is_valid = |stored: &StoredPick| {
            workload.as_ref().is_none_or(|workload| {
                let space = workload.build_space_filter(&requested_problem, stored.traits.as_ref());
                space.is_some_and(|space| space.is_compatible(&stored.pick.winner.params))
            })
        };
        let picks_by_class = picks.chunk_by(|left, right| left.pick.device_class == right.pick.device_class);
        let build_response = |pick: &Pick| Pick {
            nearest_to: (pick.problem != requested_problem).then(|| requested_problem.clone()),
            ..pick.clone()
        };
        // If the problem was tried and produced no pick, the nearest problem's descriptor may have failed on it.
        let was_tried = |pick: &Pick| {
            cells.iter().any(|cell| cell.problem == requested_problem && cell.device_class == pick.device_class)
        };
        let nearest_picks = picks_by_class
            .filter_map(|picks| find_nearest_pick(picks, &requested_problem, is_valid))
            .filter(|pick| pick.problem == requested_problem || !was_tried(pick));
        let nearest_picks = nearest_picks.map(build_response).collect_vec();
        if nearest_picks.is_empty() {
            let example =
                picks.first().map(|stored| format!("; an example of a measured problem is {}", stored.pick.problem));
            return Err(Error::NotFound(format!(
                "no pick of `{name}` is valid for {requested_problem}{}",
                example.unwrap_or_default()
            )));
        }
        Ok(nearest_picks)
    }

    pub async fn list_pick_changes(&self, name: &str, query: &HistoryQuery) -> Result<Vec<PickChange>> {
        let track = self.catalogue.get_track(name, &query.track).await?;
        let limit = resolve_page_limit(query.limit, DEFAULT_CHANGE_LIMIT)?;
        derived::list_pick_changes(&self.pool.get_connection().await?, track.id, query, limit).await
    }
}

pub(super) fn describe_unknown_class<'a>(class: &str, known_classes: impl Iterator<Item = &'a str>) -> String {
    format!("there are no results for the class `{class}`; {}", suggest_name(class, known_classes.unique()))
}
