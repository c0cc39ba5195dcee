//! Reports the progress of runs, and ends them.

use std::{collections::HashSet, sync::Arc};

use benchfleet_shared::{
    api::{FailedTrial, PickQuery, RunReport, RunState, RunSummary},
    device::get_device_stack,
    ids::RunId,
    pagination::{FailureQuery, RunQuery},
    pick::Pick,
};
use itertools::Itertools;

use super::{pagination::resolve_page_limit, picks::PickService};
use crate::{
    error::{Error, Result},
    store::{checks, database::ConnectionPool, measurements, runs, searches},
};

const DEFAULT_RUN_LIMIT: u32 = 50;
const DEFAULT_FAILURE_LIMIT: u32 = 1000;

pub struct RunService {
    pub(super) pool: ConnectionPool,
    pub(super) picks: Arc<PickService>,
}

impl RunService {
    pub async fn list_runs(&self, query: &RunQuery) -> Result<Vec<RunSummary>> {
        let db = self.pool.get_connection().await?;
        runs::list_run_summaries(
            &db,
            &runs::list_run_ids(&db, query, resolve_page_limit(query.limit, DEFAULT_RUN_LIMIT)?).await?,
        )
        .await
    }

    pub async fn get_run(&self, run: RunId) -> Result<RunSummary> {
        let summary = runs::list_run_summaries(&self.pool.get_connection().await?, &[run]).await?.pop();
        summary.ok_or_else(|| Error::NotFound(format!("there is no run {run}; `benchfleet runs` lists them")))
    }

    /// Returns the run's progress with empty `picks` and `probes`.
    pub async fn get_search_progress(&self, run: RunId) -> Result<RunReport> {
        // Read the summary first, so that a run that is reported as ended has all of its trials counted.
        let summary = self.get_run(run).await?;
        let db = self.pool.get_connection().await?;
        let searches = runs::list_search_reports(&db, run).await?;
        let runs::TrialCounts { measured: trials, reused } = runs::count_trials(&db, run).await?;
        Ok(RunReport { summary, trials, reused, searches, picks: Vec::new(), probes: Vec::new() })
    }

    pub async fn get_run_progress(&self, run: RunId) -> Result<RunReport> {
        let RunReport { summary, trials, reused, searches, .. } = self.get_search_progress(run).await?;
        let probes = if summary.state == RunState::Running {
            Vec::new()
        } else {
            measurements::list_probe_results(&self.pool.get_connection().await?, run).await?
        };
        let mut picks = Vec::new();
        let done_searches =
            searches.iter().filter(|search| summary.state != RunState::Running && search.state == RunState::Done);
        let done_searches = done_searches.filter(|search| search.best_ns.is_some()).collect_vec();
        let cells: HashSet<_> = done_searches
            .iter()
            .map(|search| {
                (&search.workload, get_device_stack(&search.stack), &search.device_class, search.problem.to_id())
            })
            .collect();
        let belongs_to_run = |pick: &Pick| {
            cells.contains(&(&pick.workload, get_device_stack(&pick.stack), &pick.device_class, pick.problem.to_id()))
        };
        for (workload, stack) in done_searches
            .iter()
            .map(|search| (&search.workload, get_device_stack(&search.stack)))
            .unique()
            .collect_vec()
        {
            match self
                .picks
                .find_best_picks(
                    workload,
                    &PickQuery { stack: Some(stack.into()), ..PickQuery::from_track(&summary.track) },
                )
                .await
            {
                // A later submission may have removed the picks from the space.
                Err(Error::NotFound(_)) => {}
                result => picks.extend(result?.into_iter().filter(belongs_to_run)),
            }
        }
        Ok(RunReport { summary, trials, reused, searches, picks, probes })
    }

    pub async fn list_failures(&self, run: RunId, query: &FailureQuery) -> Result<Vec<FailedTrial>> {
        self.get_run(run).await?;
        measurements::list_failed_trials(
            &self.pool.get_connection().await?,
            run,
            query,
            resolve_page_limit(query.limit, DEFAULT_FAILURE_LIMIT)?,
        )
        .await
    }

    pub async fn cancel_run(&self, run: RunId) -> Result<RunSummary> {
        self.end_run(run, RunState::Cancelled, None).await?;
        self.get_run(run).await
    }

    pub async fn end_run(&self, run: RunId, state: RunState, message: Option<&str>) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        if state == RunState::Cancelled {
            checks::mark_run_reviewed(&tx, run).await?;
        }
        searches::end_searches(&tx, &searches::lock_running_searches(&tx, run).await?, state, message).await?;
        Ok(tx.commit().await?)
    }
}
