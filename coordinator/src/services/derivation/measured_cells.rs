//! Derives the picks, defects and correctness findings of the cells that agents have measured.

use std::collections::HashMap;

use benchfleet_shared::{finding::FindingKind, ids::CellId, pick::Pick};
use benchfleet_tuning::{
    eligibility::{Eligibility, TrialResult},
    selection::{
        cell::{CellHistory, CellPick, Defect},
        serving::StoredPick,
    },
};
use benchfleet_workload::Workload;
use itertools::Itertools;

use super::DerivedCells;
use crate::{
    error::Result,
    services::{definitions::DefinitionService, results::ResultLoader},
    store::{
        Db,
        catalogue::{
            StoredCell, {self},
        },
        derived::{
            PickDecision, {self},
        },
        failure_findings::{
            OpenFailureFinding, {self},
        },
        findings,
        results::ResultFilter,
    },
};

/// Adds the picks and defects of those `cells` that agents have measured to `derived_cells`, and returns the others.
pub async fn derive_measured_cells<'a>(
    db: &impl Db,
    definitions: &DefinitionService,
    workload: &Workload,
    cells: &'a [StoredCell],
    previous_picks: &HashMap<CellId, Vec<StoredPick>>,
    derived_cells: &mut DerivedCells,
) -> Result<Vec<&'a StoredCell>> {
    // Other tracks reuse the trials of `main`, so those are evidence for them too.
    let list_source_cells = |cell: &StoredCell| {
        [cell.id, catalogue::compute_main_cell_id(&workload.name, &cell.problem, &cell.device_class)]
    };
    let source_cells = cells.iter().flat_map(list_source_cells).unique().collect_vec();
    let mut loader = ResultLoader::new(definitions, workload);
    let results = loader.load_results_by_cell(db, ResultFilter { cells: &source_cells, ..Default::default() }).await?;
    let (measured_cells, other_cells): (Vec<_>, Vec<_>) = cells.iter().partition(|cell| results.contains_key(&cell.id));
    if measured_cells.is_empty() {
        return Ok(other_cells);
    }
    let cell_ids = measured_cells.iter().map(|cell| cell.id).collect_vec();
    let version = workload.compute_version();
    let finals = loader.load_finals(db, &cell_ids, &version).await?;
    let descriptors = results.values().flatten().map(|result| result.descriptor).unique().collect_vec();
    let params = derived::list_descriptors(db, &descriptors).await?;
    let open_findings = failure_findings::list_open_failure_findings(db, &cell_ids).await?;
    for cell in measured_cells {
        let sources = list_source_cells(cell).into_iter().dedup();
        let cell_results = sources.filter_map(|source| results.get(&source)).flatten();
        let history = CellHistory::new(workload, &version, &cell.problem, &cell.device_class, cell_results, &params);
        for CellPick { stored, standings } in history.select_picks(finals.get(&cell.id).map_or(&[], Vec::as_slice)) {
            let decision = PickDecision { cell: cell.id, stored, standings, speeds: Vec::new(), is_unlinked: false };
            derived_cells.decisions.push(decision);
        }
        let defects = history.list_defects();
        for finding in open_findings.iter().filter(|finding| finding.cell == cell.id) {
            let is_defective = defects.contains(&Defect { version: version.clone(), descriptor: finding.descriptor });
            update_finding(db, finding, is_defective, history.is_eligible_on_any_stack(finding.descriptor)).await?;
        }
        for stored in previous_picks.get(&cell.id).into_iter().flatten() {
            report_wrong_pick(db, &history, &stored.pick, &results[&cell.id]).await?;
        }
        derived_cells.defects.extend(defects.into_iter().map(|defect| (cell.id, defect)));
    }
    Ok(other_cells)
}

/// Inserts a finding if `pick` has become defective by one of the cell's `results`.
async fn report_wrong_pick(
    db: &impl Db,
    history: &CellHistory<'_>,
    pick: &Pick,
    results: &[TrialResult],
) -> Result<()> {
    let descriptor = pick.winner.params.to_id();
    let eligibility = history.assess_on_current_version(descriptor, &pick.stack);
    if let Eligibility::Failed(failure) = eligibility
        && eligibility.is_defective()
        && let Some(result) =
            results.iter().find(|result| result.descriptor == descriptor && result.evidence == failure)
    {
        failure_findings::insert_failure_finding(db, FindingKind::WrongPick, result.measurement).await?;
    }
    Ok(())
}

/// Withdraws `finding` if it blamed the wrong one of descriptor and device, and resolves a wrong pick that is fixed.
async fn update_finding(
    db: &impl Db,
    finding: &OpenFailureFinding,
    is_defective: bool,
    is_eligible: bool,
) -> Result<()> {
    if finding.kind.is_about_device() {
        if is_defective && !finding.is_device_fault {
            findings::withdraw_finding(db, finding.id).await?;
        }
    } else if !is_defective && finding.is_device_fault {
        findings::withdraw_finding(db, finding.id).await?;
    } else if !is_defective && is_eligible {
        failure_findings::resolve_finding(db, finding.id).await?;
    }
    Ok(())
}
