//! Loads agents' results and finals, and relates each to a workload's current verification settings.

use std::collections::HashMap;

use benchfleet_shared::{
    ids::{CellId, VerificationHash},
    measurement::Status,
};
use benchfleet_tuning::{
    eligibility::{TrialResult, is_applicable},
    selection::finals::{CompletedFinal, select_valid_finals},
};
use benchfleet_workload::{VerificationSettings, Workload};
use itertools::Itertools;

use super::definitions::DefinitionService;
use crate::{
    error::Result,
    store::{
        Db,
        results::{
            ResultFilter, StoredFinal, StoredResult, StoredSettings, {self},
        },
    },
};

pub struct ResultLoader<'a> {
    definitions: &'a DefinitionService,
    current: VerificationSettings,
    /// The settings for each verification hash that has been resolved.
    known: HashMap<VerificationHash, VerificationSettings>,
}

impl<'a> ResultLoader<'a> {
    pub fn new(definitions: &'a DefinitionService, workload: &Workload) -> Self {
        let current = workload.get_verification_settings();
        Self { definitions, known: [(workload.compute_verification_hash(), current.clone())].into(), current }
    }

    /// Returns whether a measurement with `status` and `settings` holds under the current settings. One whose settings
    /// are unknown does not.
    async fn is_applicable(&mut self, db: &impl Db, status: Status, settings: StoredSettings) -> Result<bool> {
        if let Some(definition) = settings.definition.filter(|_| !self.known.contains_key(&settings.hash)) {
            let workload = self.definitions.load_definition(db, definition).await?;
            self.known.insert(settings.hash, workload.get_verification_settings());
        }
        Ok(self
            .known
            .get(&settings.hash)
            .is_some_and(|measured_with| is_applicable(status, measured_with, &self.current)))
    }

    pub async fn load_results_by_cell(
        &mut self,
        db: &impl Db,
        filter: ResultFilter<'_>,
    ) -> Result<HashMap<CellId, Vec<TrialResult>>> {
        let mut by_cell: HashMap<CellId, Vec<TrialResult>> = HashMap::new();
        for StoredResult { cell, settings, mut result } in results::list_results(db, filter).await? {
            result.evidence.is_applicable &= self.is_applicable(db, result.evidence.status, settings).await?;
            by_cell.entry(cell).or_default().push(result);
        }
        Ok(by_cell)
    }

    pub async fn load_results(&mut self, db: &impl Db, filter: ResultFilter<'_>) -> Result<Vec<TrialResult>> {
        Ok(self.load_results_by_cell(db, filter).await?.into_values().flatten().collect())
    }

    /// Returns the finals that can make a pick in each of `cells`, with their finalists.
    pub async fn load_finals(
        &mut self,
        db: &impl Db,
        cells: &[CellId],
        current_version: &str,
    ) -> Result<HashMap<CellId, Vec<CompletedFinal>>> {
        let mut by_cell: HashMap<CellId, Vec<CompletedFinal>> = HashMap::new();
        for StoredFinal { cell, settings, completed } in results::list_last_finals(db, cells).await? {
            if self.is_applicable(db, Status::Ok, settings).await? {
                by_cell.entry(cell).or_default().push(completed);
            }
        }
        for finals in by_cell.values_mut() {
            *finals = select_valid_finals(std::mem::take(finals), current_version);
        }
        let jobs = by_cell.values().flatten().map(|completed| completed.job).collect_vec();
        let mut finalists = results::list_finalists(db, &jobs).await?;
        for completed in by_cell.values_mut().flatten() {
            completed.finalists = finalists.remove(&completed.job).unwrap_or_default();
        }
        Ok(by_cell)
    }
}
