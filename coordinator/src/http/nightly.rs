//! Handlers for publishing, schedules, findings, reports and comparisons.

use std::sync::Arc;

use axum::{Json, extract::State, response::NoContent};
use benchfleet_shared::{
    api::SubmissionResponse,
    comparison::{Comparison, ComparisonQuery},
    finding::{Acknowledgement, Finding, FindingList, FindingQuery},
    ids::{FindingId, RunId},
    overhead::{OverheadQuery, OverheadReport},
    pagination::NameQuery,
    report::Report,
    schedule::{Publication, PublicationResponse, Schedule, ScheduleList, ScheduleSettings},
};
use benchfleet_workload::Workload;

use super::{
    extract::{Body, Path, Query},
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{
    comparisons::ComparisonService, findings::FindingService, reports::ReportService, schedules::ScheduleService,
    submission::SubmissionService,
};

pub async fn publish_workloads(
    State(submission_service): State<Arc<SubmissionService>>,
    Body(publication): Body<Publication<Workload>>,
) -> JsonResult<PublicationResponse> {
    Ok(Json(PublicationResponse { workloads: submission_service.publish_workloads(publication).await? }))
}

pub async fn list_schedules(
    State(schedule_service): State<Arc<ScheduleService>>,
    Query(query): Query<NameQuery>,
) -> JsonResult<ScheduleList> {
    Ok(Json(ScheduleList {
        schedules: query.filter_items(schedule_service.list_schedules().await?, |schedule| &schedule.name),
    }))
}

pub async fn get_schedule(
    State(schedule_service): State<Arc<ScheduleService>>,
    Path(name): Path<String>,
) -> JsonResult<Schedule> {
    Ok(Json(schedule_service.get_schedule(&name).await?))
}

pub async fn set_schedule(
    State(schedule_service): State<Arc<ScheduleService>>,
    Path(name): Path<String>,
    Body(settings): Body<ScheduleSettings>,
) -> JsonResult<Schedule> {
    Ok(Json(schedule_service.set_schedule(&name, &settings).await?))
}

pub async fn remove_schedule(
    State(schedule_service): State<Arc<ScheduleService>>,
    Path(name): Path<String>,
) -> Result<NoContent, ProblemResponse> {
    schedule_service.remove_schedule(&name).await?;
    Ok(NoContent)
}

pub async fn start_schedule(
    State(schedule_service): State<Arc<ScheduleService>>,
    Path(name): Path<String>,
) -> JsonResult<SubmissionResponse> {
    Ok(Json(SubmissionResponse { run: schedule_service.start_schedule(&name).await? }))
}

pub async fn list_findings(
    State(finding_service): State<Arc<FindingService>>,
    Query(query): Query<FindingQuery>,
) -> JsonResult<FindingList> {
    Ok(Json(finding_service.list_findings(&query).await?))
}

pub async fn acknowledge_finding(
    State(finding_service): State<Arc<FindingService>>,
    Path(finding_id): Path<FindingId>,
    Body(acknowledgement): Body<Acknowledgement>,
) -> JsonResult<Finding> {
    Ok(Json(finding_service.acknowledge_finding(finding_id, acknowledgement.note.as_deref()).await?))
}

pub async fn get_report(
    State(report_service): State<Arc<ReportService>>,
    Path(run_id): Path<RunId>,
) -> JsonResult<Report> {
    Ok(Json(report_service.build_report(run_id).await?))
}

pub async fn get_overhead(
    State(report_service): State<Arc<ReportService>>,
    Path(name): Path<String>,
    Query(query): Query<OverheadQuery>,
) -> JsonResult<OverheadReport> {
    Ok(Json(OverheadReport { rows: report_service.list_overhead_rows(&name, &query).await? }))
}

pub async fn get_comparison(
    State(comparison_service): State<Arc<ComparisonService>>,
    Query(query): Query<ComparisonQuery>,
) -> JsonResult<Comparison> {
    Ok(Json(comparison_service.compare_sides(&query).await?))
}
