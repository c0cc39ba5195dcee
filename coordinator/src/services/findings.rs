//! Lists and acknowledges findings.

use std::sync::Arc;

use benchfleet_shared::{
    finding::{Finding, FindingList, FindingQuery},
    ids::FindingId,
    measurement::MAIN_TRACK,
};
use itertools::Itertools;

use super::{analysis::AnalysisService, catalogue::CatalogueService, pagination::resolve_page_limit};
use crate::{
    error::{Error, Result},
    store::{catalogue, database::ConnectionPool, findings},
};

const MAX_NOTE_BYTES: usize = 4000;

pub struct FindingService {
    pub(super) pool: ConnectionPool,
    pub(super) catalogue: Arc<CatalogueService>,
    pub(super) analysis: Arc<AnalysisService>,
}

impl FindingService {
    pub async fn list_findings(&self, query: &FindingQuery) -> Result<FindingList> {
        let limit = resolve_page_limit(query.limit, 1000)?;
        let tracks = match &query.workload {
            Some(name) => vec![self.catalogue.get_track(name, &query.track).await?],
            None => catalogue::list_tracks_by_name(&self.pool.get_connection().await?, &query.track).await?,
        };
        if tracks.is_empty() && query.track != MAIN_TRACK {
            return Err(Error::NotFound(format!("no workload has a track `{}`", query.track)));
        }
        let tracks = tracks.iter().map(|track| track.id).collect_vec();
        self.analysis.analyse_tracks(&tracks).await?;
        let db = self.pool.get_connection().await?;
        let mut unmeasured = findings::list_failing_devices(&db, &tracks).await?;
        unmeasured.retain(|failure| query.node.as_ref().is_none_or(|node| *node == failure.node));
        Ok(FindingList { findings: findings::list_findings(&db, &tracks, query, limit).await?, unmeasured })
    }

    pub async fn acknowledge_finding(&self, id: FindingId, note: Option<&str>) -> Result<Finding> {
        if let Some(note) = note
            && note.len() > MAX_NOTE_BYTES
        {
            return Err(Error::Invalid(format!(
                "note: the text has {} bytes; the limit is {MAX_NOTE_BYTES}",
                note.len()
            )));
        }
        let finding = findings::acknowledge_finding(&self.pool.get_connection().await?, id, note).await?;
        finding.ok_or_else(|| Error::NotFound(format!("there is no finding {id}; `benchfleet findings` lists them")))
    }
}
