//! Lists workloads and their measurements, and finds tracks by name.

use std::sync::Arc;

use benchfleet_shared::{
    api::WorkloadSummary,
    ids::TrackId,
    suggest::suggest_name,
    table::{TableQuery, TableRow},
    validation::ValidationError,
};
use itertools::Itertools;

use super::{derivation::DerivationService, pagination::resolve_page_limit};
use crate::{
    error::{Error, Result},
    store::{Db, catalogue, database::ConnectionPool, table},
};

pub struct CatalogueService {
    pub(super) pool: ConnectionPool,
    pub(super) derivation: Arc<DerivationService>,
}

impl CatalogueService {
    pub async fn list_track_names(&self, workload: &str) -> Result<Vec<String>> {
        catalogue::list_track_names(&self.pool.get_connection().await?, workload).await
    }

    pub async fn list_workloads(&self) -> Result<Vec<WorkloadSummary>> {
        catalogue::list_workloads(&self.pool.get_connection().await?, None).await
    }

    pub async fn get_workload(&self, name: &str) -> Result<WorkloadSummary> {
        let db = self.pool.get_connection().await?;
        match catalogue::list_workloads(&db, Some(name)).await?.pop() {
            Some(workload) => Ok(workload),
            None => Err(build_unknown_workload_error(&db, name).await?),
        }
    }

    /// Returns the track, after updating its summaries and picks.
    pub async fn get_track(&self, name: &str, track: &str) -> Result<catalogue::StoredTrack> {
        let track_id = TrackId::new(name, track);
        self.derivation.derive_picks(track_id).await?;
        let db = self.pool.get_connection().await?;
        if let Some(track_row) = catalogue::get_track(&db, track_id).await? {
            return Ok(track_row);
        }
        Err(match catalogue::list_track_names(&db, name).await? {
            track_names if track_names.is_empty() => build_unknown_workload_error(&db, name).await?,
            track_names => Error::NotFound(format!(
                "workload `{name}` has no track `{track}`; {}",
                suggest_name(track, track_names)
            )),
        })
    }

    pub async fn list_table_rows(&self, name: &str, query: &TableQuery) -> Result<Vec<TableRow>> {
        self.get_track(name, &query.track).await?;
        let filter = query.r#where.as_deref().unwrap_or_default().parse().map_err(ValidationError::from_message)?;
        let limit = resolve_page_limit(query.limit, 1000)?;
        let rows = table::list_table_rows(&self.pool.get_connection().await?, name, query, &filter, limit).await?;
        // Rows without the sort key come last, so if the first row lacks it, all rows do.
        if let Some((sort, first_row)) =
            query.sort.as_deref().zip(rows.first().filter(|_| query.offset == 0 && query.after.is_none()))
        {
            let column_names =
                first_row.metrics.keys().chain(first_row.params.0.keys()).chain(first_row.problem.0.keys());
            let sort = sort.trim_start_matches('-');
            let sort_keys = column_names.map(String::as_str).chain(table::SORTABLE_COLUMNS).collect_vec();
            if !sort_keys.contains(&sort) {
                return Err(Error::Invalid(format!("sort: no row has `{sort}`; {}", suggest_name(sort, sort_keys))));
            }
        }
        Ok(rows)
    }
}

async fn build_unknown_workload_error(db: &impl Db, name: &str) -> Result<Error> {
    let workload_names = catalogue::list_workloads(db, None).await?.into_iter().map(|workload| workload.name);
    Ok(Error::NotFound(format!("there is no workload `{name}`; {}", suggest_name(name, workload_names))))
}
