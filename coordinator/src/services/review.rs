//! Reviews a scheduled run's checks, and repeats the suspicious ones.

use std::sync::Arc;

use benchfleet_shared::ids::RunId;
use tokio::sync::Notify;

use super::analysis::AnalysisService;
use crate::{
    error::Result,
    policy::rechecks::select_rechecks,
    store::{checks, database::ConnectionPool},
};

pub struct ReviewService {
    pub(super) pool: ConnectionPool,
    pub(super) analysis: Arc<AnalysisService>,
    pub(super) searches_due: Arc<Notify>,
}

impl ReviewService {
    #[tracing::instrument(name = "review", skip_all, fields(run = run.0))]
    pub async fn review_checks(&self, run: RunId) -> Result<()> {
        let tracks = checks::list_run_tracks(&self.pool.get_connection().await?, run).await?;
        self.analysis.analyse_tracks(&tracks).await?;
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        if checks::mark_run_reviewed(&tx, run).await? {
            let rechecks = select_rechecks(checks::list_checks_to_review(&tx, run).await?);
            checks::repeat_checks(&tx, &rechecks, None).await?;
        }
        tx.commit().await?;
        self.searches_due.notify_one();
        Ok(())
    }
}
