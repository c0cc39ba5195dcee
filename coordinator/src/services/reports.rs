//! Builds a run's report, and lists the overhead of a command's variants.

use std::sync::Arc;

use benchfleet_shared::{
    api::RunState,
    ids::RunId,
    overhead::{OverheadQuery, OverheadRow},
    pagination::select_page,
    report::Report,
};
use benchfleet_tuning::selection::history::merge_first_picks;
use jiff::Timestamp;

use super::{analysis::AnalysisService, catalogue::CatalogueService, runs::RunService};
use crate::{
    error::Result,
    store::{checks, database::ConnectionPool, derived, findings, overhead, runs},
};

pub struct ReportService {
    pub(super) pool: ConnectionPool,
    pub(super) catalogue: Arc<CatalogueService>,
    pub(super) runs: Arc<RunService>,
    pub(super) analysis: Arc<AnalysisService>,
}

impl ReportService {
    pub async fn build_report(&self, run: RunId) -> Result<Report> {
        let progress = self.runs.get_search_progress(run).await?;
        let tracks = checks::list_run_tracks(&self.pool.get_connection().await?, run).await?;
        self.analysis.analyse_tracks(&tracks).await?;
        let db = self.pool.get_connection().await?;
        let start_time = progress.summary.started_at;
        let end_time = progress.summary.ended_at.unwrap_or_else(Timestamp::now);
        let counts = checks::count_completed_checks(&db, run).await?;
        let omissions = runs::get_omissions(&db, run).await?.expect("the run exists, because its progress was loaded");
        let runs::RunOmissions { mut warnings, absent_devices: mut unmeasured } = omissions;
        warnings.extend(progress.collect_warnings());
        unmeasured.extend(checks::list_failed_checks(&db, run).await?);
        Ok(Report {
            searches: progress.searches.len() as i64,
            searches_done: progress.searches.iter().filter(|search| search.state == RunState::Done).count() as i64,
            checks: counts.check_count,
            devices: counts.device_count,
            findings: findings::list_findings_detected_between(&db, &tracks, start_time, end_time).await?,
            still_open: findings::count_open_findings(&db, &tracks, start_time).await? as usize,
            pick_changes: merge_first_picks(
                derived::list_pick_changes_between(&db, &tracks, start_time, end_time).await?,
            ),
            unmeasured,
            warnings,
            summary: progress.summary,
            trials: progress.trials,
            reused: progress.reused,
        })
    }

    pub async fn list_overhead_rows(&self, name: &str, query: &OverheadQuery) -> Result<Vec<OverheadRow>> {
        let track = self.catalogue.get_track(name, &query.track).await?;
        Ok(select_page(
            overhead::list_overheads(&self.pool.get_connection().await?, track.id, query.run).await?,
            query.limit,
            query.offset,
        ))
    }
}
