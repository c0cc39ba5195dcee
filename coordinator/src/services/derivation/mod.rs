//! Derives a track's summaries and picks from its measurements.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use benchfleet_shared::{
    ids::{CellId, TrackId},
    pick::PickChange,
};
use benchfleet_tuning::{
    detection::overhead::compute_overheads,
    selection::{
        cell::Defect,
        history::detect_pick_change,
        serving::StoredPick,
        summary::{RECENT_MEASUREMENT_COUNT, SegmentSummary},
    },
};
use benchfleet_workload::Workload;
use itertools::Itertools;

use super::definitions::DefinitionService;
use crate::{
    error::Result,
    store::{
        Db,
        catalogue::{
            StoredTrack, {self},
        },
        database::ConnectionPool,
        derived::{
            PickDecision, TimingsByClassAndStack, {self},
        },
        measurements, overhead,
    },
};

mod measured_cells;
mod pushed_cells;

use self::{measured_cells::derive_measured_cells, pushed_cells::derive_pushed_cells};
use crate::store::defects;

/// The batch sizes bound the memory usage of a derivation.
const CELLS_PER_BATCH: usize = 20;
const SEGMENTS_PER_BATCH: usize = 10_000;

pub struct DerivationService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
}

impl DerivationService {
    /// Updates the picks of `track` to reflect every measurement that was acknowledged before the call.
    pub async fn derive_picks(&self, track: TrackId) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        if !derived::is_track_outdated(&db, track).await? {
            return Ok(());
        }
        let tx = db.transaction().await?;
        self.derive_picks_in_transaction(&tx, track).await?;
        Ok(tx.commit().await?)
    }

    pub async fn derive_picks_in_transaction(&self, tx: &impl Db, track: TrackId) -> Result<()> {
        // Without this check, the track's lock would be held needlessly until the caller's transaction ends.
        if !derived::is_track_outdated(tx, track).await? {
            return Ok(());
        }
        let outdated = derived::take_outdated_cells(tx, track).await?;
        for segments in outdated.values().flatten().copied().collect_vec().chunks(SEGMENTS_PER_BATCH) {
            let recent = measurements::list_recent_pushed_measurements(tx, segments, RECENT_MEASUREMENT_COUNT).await?;
            let summaries = recent
                .into_iter()
                .filter_map(|(segment, recent)| Some((segment, SegmentSummary::from_measurements(recent)?)));
            derived::upsert_summaries(tx, summaries.collect()).await?;
        }
        // Read the track after taking its outdated markers: a later change of definition inserts new markers.
        let track = catalogue::get_track(tx, track).await?.expect("an outdated marker references an existing track");
        let workload = self.definitions.load_current_definition(tx, track.definition).await?;
        for pending in overhead::list_pending_overheads(tx, &outdated.keys().copied().collect_vec()).await? {
            let metrics = compute_overheads(&pending.baseline_samples, &pending.variant_samples);
            overhead::insert_overhead(tx, track.id, pending.variant_measurement, &metrics).await?;
        }
        let mut pass = DerivationPass {
            definitions: &self.definitions,
            track: &track,
            workload: workload.as_deref(),
            previous_picks: HashMap::new(),
            changes: BTreeMap::new(),
        };
        let has_speed_factors =
            pass.update_picks(tx, outdated.keys().copied().collect(), &TimingsByClassAndStack::new()).await?;
        // Recompute the cells whose devices have no descriptor in common, with the speed factors from the other cells.
        let (mut unlinked_cells, speed_evidence) = derived::list_unlinked_cells(tx, track.id).await?;
        unlinked_cells.retain(|cell| !speed_evidence.is_empty() && (has_speed_factors || outdated.contains_key(cell)));
        pass.update_picks(tx, unlinked_cells, &speed_evidence).await?;
        derived::insert_pick_changes(tx, track.id, &pass.changes.into_values().flatten().collect_vec()).await
    }
}

#[derive(Default)]
struct DerivedCells {
    decisions: Vec<PickDecision>,
    defects: Vec<(CellId, Defect)>,
}

struct DerivationPass<'a> {
    definitions: &'a DefinitionService,
    track: &'a StoredTrack,
    workload: Option<&'a Workload>,
    /// Each cell's picks at the start of the pass.
    previous_picks: HashMap<CellId, Vec<StoredPick>>,
    changes: BTreeMap<(CellId, String), Option<PickChange>>,
}

impl DerivationPass<'_> {
    /// Replaces the cells' picks. Returns whether any cell yields device speed factors.
    async fn update_picks(
        &mut self,
        tx: &impl Db,
        cells: Vec<CellId>,
        speed_evidence: &TimingsByClassAndStack,
    ) -> Result<bool> {
        let mut has_speed_factors = false;
        for cell_ids in cells.chunks(CELLS_PER_BATCH) {
            let mut stored_picks = derived::list_cell_picks(tx, cell_ids).await?;
            for cell_id in cell_ids {
                self.previous_picks.entry(*cell_id).or_insert_with(|| stored_picks.remove(cell_id).unwrap_or_default());
            }
            let DerivedCells { decisions, defects } = self.derive_cells(tx, cell_ids, speed_evidence).await?;
            derived::replace_picks(tx, cell_ids, &decisions).await?;
            defects::replace_defects(tx, cell_ids, &defects).await?;
            for PickDecision { cell, stored: StoredPick { pick, .. }, standings, speeds, .. } in decisions {
                self.changes.insert(
                    (cell, pick.stack.clone()),
                    detect_pick_change(&self.previous_picks[&cell], &pick, &standings),
                );
                has_speed_factors |= !speeds.is_empty();
            }
        }
        Ok(has_speed_factors)
    }

    /// Pushed data makes picks only in the cells that no agent has measured.
    async fn derive_cells(
        &self,
        tx: &impl Db,
        cell_ids: &[CellId],
        speed_evidence: &TimingsByClassAndStack,
    ) -> Result<DerivedCells> {
        let cells = catalogue::list_cells(tx, cell_ids).await?;
        let mut derived_cells = DerivedCells::default();
        let pushed_cells = match self.workload {
            Some(workload) => {
                derive_measured_cells(tx, self.definitions, workload, &cells, &self.previous_picks, &mut derived_cells)
                    .await?
            }
            None => cells.iter().collect(),
        };
        derive_pushed_cells(tx, self, &pushed_cells, speed_evidence, &mut derived_cells).await?;
        Ok(derived_cells)
    }
}
