//! Handlers that transfer workload files, and submit, query and cancel runs.

use std::sync::Arc;

use axum::{Extension, Json, body::Bytes, extract::State, response::NoContent};
use benchfleet_shared::{
    api::{FailureList, FileHashList, RunList, RunReport, RunSummary, Submission, SubmissionResponse},
    ids::{DefinitionId, FileHash, RunId},
    pagination::{FailureQuery, RunQuery},
};
use benchfleet_workload::Workload;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    admission::{BufferedBody, RequestLimiter},
    extract::{Body, Path, Query},
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{definitions::DefinitionService, runs::RunService, submission::SubmissionService};

pub async fn find_missing_files(
    State(definition_service): State<Arc<DefinitionService>>,
    Body(request): Body<FileHashList>,
) -> JsonResult<FileHashList> {
    Ok(Json(FileHashList { hashes: definition_service.list_missing_files(&request.hashes).await? }))
}

pub async fn upload_file(
    State(definition_service): State<Arc<DefinitionService>>,
    Path(hash): Path<FileHash>,
    Extension(BufferedBody(content)): Extension<BufferedBody>,
) -> Result<NoContent, ProblemResponse> {
    definition_service.store_file(&hash, &content).await?;
    Ok(NoContent)
}

/// A file's content with its memory permit, which is held until the response has been sent.
struct ReservedFile(Vec<u8>, #[expect(dead_code)] Option<OwnedSemaphorePermit>);

impl AsRef<[u8]> for ReservedFile {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub async fn download_file(
    State(definition_service): State<Arc<DefinitionService>>,
    Extension(limiter): Extension<Arc<RequestLimiter>>,
    Path(hash): Path<FileHash>,
) -> Result<Bytes, ProblemResponse> {
    let permit = limiter.reserve_memory(definition_service.get_file_size(&hash).await?).await?;
    Ok(Bytes::from_owner(ReservedFile(definition_service.get_file(&hash).await?, permit)))
}

pub async fn get_definition(
    State(definition_service): State<Arc<DefinitionService>>,
    Path(definition_id): Path<DefinitionId>,
) -> JsonResult<Arc<Workload>> {
    Ok(Json(definition_service.get_definition(definition_id).await?))
}

pub async fn submit_run(
    State(submission_service): State<Arc<SubmissionService>>,
    Body(submission): Body<Submission<Workload>>,
) -> JsonResult<SubmissionResponse> {
    Ok(Json(SubmissionResponse { run: submission_service.submit_run(submission).await? }))
}

pub async fn list_runs(
    State(run_service): State<Arc<RunService>>,
    Query(query): Query<RunQuery>,
) -> JsonResult<RunList> {
    Ok(Json(RunList { runs: run_service.list_runs(&query).await? }))
}

pub async fn get_run_progress(
    State(run_service): State<Arc<RunService>>,
    Path(run): Path<RunId>,
) -> JsonResult<RunReport> {
    Ok(Json(run_service.get_run_progress(run).await?))
}

pub async fn list_failures(
    State(run_service): State<Arc<RunService>>,
    Path(run): Path<RunId>,
    Query(query): Query<FailureQuery>,
) -> JsonResult<FailureList> {
    Ok(Json(FailureList { failures: run_service.list_failures(run, &query).await? }))
}

pub async fn cancel_run(State(run_service): State<Arc<RunService>>, Path(run): Path<RunId>) -> JsonResult<RunSummary> {
    Ok(Json(run_service.cancel_run(run).await?))
}
