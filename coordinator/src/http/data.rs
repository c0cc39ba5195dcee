//! Handlers that ingest measurements and query workloads, picks and portfolios.

use std::sync::Arc;

use axum::{Extension, Json, extract::State};
use benchfleet_shared::{
    api::{ExportQuery, HistoryQuery, PickList, PickQuery, PushRequest, PushResponse, WorkloadList, WorkloadSummary},
    fleet::Role,
    pagination::{NameQuery, select_page},
    pick::PickHistory,
    portfolio::{Portfolio, PortfolioQuery},
    table::{PerformanceTable, TableQuery},
};

use super::{
    admission::Caller,
    extract::{Body, Path, Query},
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{
    catalogue::CatalogueService, ingest::IngestService, picks::PickService, portfolios::PortfolioService,
};

pub async fn push_measurements(
    State(ingest_service): State<Arc<IngestService>>,
    Extension(caller): Extension<Caller>,
    Body(push): Body<PushRequest>,
) -> JsonResult<PushResponse> {
    // A measurement with an `origin` is the result of a trial and can produce a checked pick.
    if push.measurements.iter().any(|measurement| measurement.origin.is_some()) {
        caller.require_role(&[Role::Agent], "a measurement with an `origin`")?;
    }
    Ok(Json(ingest_service.ingest_measurements(push.measurements).await?))
}

pub async fn list_workloads(
    State(catalogue_service): State<Arc<CatalogueService>>,
    Query(query): Query<NameQuery>,
) -> JsonResult<WorkloadList> {
    Ok(Json(WorkloadList {
        workloads: query.filter_items(catalogue_service.list_workloads().await?, |workload| &workload.name),
    }))
}

pub async fn get_workload(
    State(catalogue_service): State<Arc<CatalogueService>>,
    Path(name): Path<String>,
) -> JsonResult<WorkloadSummary> {
    Ok(Json(catalogue_service.get_workload(&name).await?))
}

pub async fn list_picks(
    State(pick_service): State<Arc<PickService>>,
    Path(name): Path<String>,
    Query(query): Query<PickQuery>,
) -> JsonResult<PickList> {
    Ok(Json(PickList {
        picks: select_page(pick_service.find_best_picks(&name, &query).await?, query.limit, query.offset),
    }))
}

pub async fn get_pick_history(
    State(pick_service): State<Arc<PickService>>,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> JsonResult<PickHistory> {
    Ok(Json(PickHistory { changes: pick_service.list_pick_changes(&name, &query).await? }))
}

pub async fn get_portfolio(
    State(portfolio_service): State<Arc<PortfolioService>>,
    Path(name): Path<String>,
    Query(query): Query<PortfolioQuery>,
) -> JsonResult<Portfolio> {
    Ok(Json(portfolio_service.get_portfolio(&name, &query).await?))
}

pub async fn list_measurements(
    State(catalogue_service): State<Arc<CatalogueService>>,
    Path(name): Path<String>,
    Query(query): Query<TableQuery>,
) -> JsonResult<PerformanceTable> {
    Ok(Json(PerformanceTable { rows: catalogue_service.list_table_rows(&name, &query).await? }))
}

pub async fn get_export(
    State(portfolio_service): State<Arc<PortfolioService>>,
    Path(name): Path<String>,
    Query(query): Query<ExportQuery>,
) -> Result<String, ProblemResponse> {
    Ok(portfolio_service.export_picks(&name, query).await?)
}
