//! Compares two runs, tracks or values of a label.

use std::collections::{HashMap, HashSet};

use benchfleet_shared::{
    api::RunState,
    comparison::{
        ComparedCell, ComparedResult, Comparison, ComparisonQuery, ComparisonSide, ComparisonVerdict,
        DEFAULT_THRESHOLD_PCT,
    },
    measurement::Purpose,
    pagination::select_page,
};
use benchfleet_tuning::detection::comparison::{ComparisonEntry, compare_best_times, hash_environment};
use itertools::Itertools;

use crate::{
    error::{Error, Result},
    services::{Arc, DerivationService},
    store::{
        Db, catalogue, comparison,
        comparison::{CellEntries, CellKey},
        database::ConnectionPool,
        derived, runs,
    },
};

pub struct ComparisonService {
    pub(super) pool: ConnectionPool,
    pub(super) derivation: Arc<DerivationService>,
}

impl ComparisonService {
    pub async fn compare_sides(&self, query: &ComparisonQuery) -> Result<Comparison> {
        let threshold_pct = query.threshold_pct.unwrap_or(DEFAULT_THRESHOLD_PCT);
        let threshold = threshold_pct / 100.0;
        if !(0.0..f64::INFINITY).contains(&threshold) {
            return Err(Error::Invalid(format!("threshold_pct: {threshold_pct} is not a finite, non-negative number")));
        }
        let mut sides = Vec::new();
        for side_text in [&query.a, &query.b] {
            let Ok(side) = side_text.parse();
            if let ComparisonSide::Track(name) = &side {
                self.derive_tracks(name, query.workload.as_deref()).await?;
            }
            let db = self.pool.get_connection().await?;
            if let ComparisonSide::Run(run) = side
                && runs::list_run_summaries(&db, &[run]).await?.iter().any(|summary| summary.state == RunState::Running)
            {
                return Err(Error::Conflict(format!("run {run} is still running")));
            }
            let is_candidate = !sides.is_empty();
            let mut cells =
                comparison::list_comparison_entries(&db, &side, &query.track, query.workload.as_deref(), is_candidate)
                    .await?;
            if matches!(side, ComparisonSide::Track(_)) {
                retain_servable_entries(&db, &mut cells).await?;
            }
            if sides.push_mut(cells).is_empty() {
                return Err(Error::NotFound(format!(
                    "`{side_text}` has no measurements; specify a run, a track, or a label as name=value"
                )));
            }
        }
        let common_cells = sides[0].iter().filter_map(|(key, side_a)| Some((side_a, sides[1].get(key)?)));
        let cell_results = tokio::task::block_in_place(|| {
            common_cells
                .map(|(side_a, side_b)| {
                    (&side_a.cell, compare_best_times([&side_a.entries, &side_b.entries], threshold))
                })
                .collect_vec()
        });
        if cell_results.is_empty() {
            return Err(Error::Conflict(format!(
                "`{}` and `{}` have no problem in common on the same device class",
                query.a, query.b
            )));
        }
        let winners = cell_results.iter().flat_map(|(_, result)| result.best.iter().flatten());
        let db = self.pool.get_connection().await?;
        let params = derived::list_descriptors(&db, &winners.map(|best| best.descriptor).collect_vec()).await?;
        let unmatched = [0, 1].map(|side| sides[side].len() - cell_results.len());
        let cells = cell_results.into_iter().map(|(cell, result)| {
            let [best_a, best_b] = result.best.map(|best| {
                best.map(|best| ComparedResult { params: params[&best.descriptor].clone(), total_ns: best.time })
            });
            ComparedCell {
                workload: cell.workload.clone(),
                problem: cell.problem.clone(),
                device_class: cell.device_class.clone(),
                a: best_a,
                b: best_b,
                change_pct: result.change.map(|change| 100.0 * change),
                margin_pct: 100.0 * result.margin,
                verdict: result.verdict,
            }
        });
        let cells_by_name = cells.sorted_by(|left, right| {
            (&left.workload, &left.device_class)
                .cmp(&(&right.workload, &right.device_class))
                .then(left.problem.compare_values(&right.problem))
        });
        let cells = cells_by_name.sorted_by_key(|cell| cell.verdict).collect_vec();
        Ok(Comparison {
            passed: cells[0].verdict > ComparisonVerdict::Slower,
            cells: select_page(cells, query.limit, query.offset),
            unmatched,
        })
    }

    async fn derive_tracks(&self, name: &str, workload: Option<&str>) -> Result<()> {
        let tracks = catalogue::list_tracks_by_name(&self.pool.get_connection().await?, name).await?;
        for track in tracks.iter().filter(|track| workload.is_none_or(|workload| workload == track.workload)) {
            self.derivation.derive_picks(track.id).await?;
        }
        Ok(())
    }
}

/// Keeps only the descriptors in the standings of each cell's pick, so that a comparison agrees with `best`.
async fn retain_servable_entries(db: &impl Db, cells: &mut HashMap<CellKey, CellEntries>) -> Result<()> {
    let picks = derived::list_cell_picks(db, &cells.values().filter_map(|cell| cell.id).collect_vec()).await?;
    let find_newest_environment = |cell: &CellEntries| {
        cell.entries.iter().map(|entry| (entry.evidence.at, entry.environment_hash)).max().map(|(_, hash)| hash)
    };
    let find_newest_pick = |cell: &CellEntries| {
        let newest_environment = find_newest_environment(cell)?;
        let mut cell_picks = picks.get(&cell.id?)?.iter().map(|stored| &stored.pick);
        let pick = cell_picks.find(|pick| hash_environment(&pick.version, &pick.stack) == newest_environment)?;
        Some((cell.id?, pick))
    };
    let newest_picks: HashMap<_, _> = cells.values().filter_map(find_newest_pick).collect();
    let standings =
        derived::list_standings(db, newest_picks.iter().map(|(cell, pick)| (*cell, &*pick.stack)).collect()).await?;
    for cell in cells.values_mut() {
        if let Some((pick, standings)) = cell.id.and_then(|id| newest_picks.get(&id).zip(standings.get(&id))) {
            let environment_hash = hash_environment(&pick.version, &pick.stack);
            let servable: HashSet<_> = standings.iter().map(|standing| standing.descriptor).collect();
            cell.entries
                .retain(|entry| entry.environment_hash == environment_hash && servable.contains(&entry.descriptor));
        } else if let Some(newest_environment) = find_newest_environment(cell) {
            // A final without a pick means that none of its descriptors is eligible any more.
            let is_final = |entry: &ComparisonEntry| entry.evidence.purpose == Some(Purpose::Final);
            if cell.entries.iter().any(|entry| entry.environment_hash == newest_environment && is_final(entry)) {
                cell.entries.clear();
            }
        }
    }
    Ok(())
}
