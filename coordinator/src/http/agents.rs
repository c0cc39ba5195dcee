//! Handlers for the routes that agents call.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
    response::NoContent,
};
use benchfleet_shared::{
    fleet::{
        Heartbeat, HeartbeatResponse, LeaseRequest, LeaseResponse, PROTOCOL_VERSION, Registration, RegistrationResponse,
    },
    ids::{AgentId, JobId},
    job::JobOutcome,
};

use super::{
    admission::BufferedBody,
    extract::{Body, Path},
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{agents::AgentService, job_completion::JobCompletionService};

/// Rejects an agent with a different protocol version before its registration is deserialised, because that
/// version may have different fields.
pub struct MatchingProtocol;

impl<S: Send + Sync> FromRequestParts<S> for MatchingProtocol {
    type Rejection = ProblemResponse;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ProblemResponse> {
        let BufferedBody(body) = parts.extensions.get().expect("`admit_request` should have buffered the body");
        let Ok(registration) = serde_json::from_slice::<serde_json::Value>(body) else { return Ok(Self) };
        let upgrade_step = match registration["protocol"].as_u64() {
            Some(protocol) if protocol == u64::from(PROTOCOL_VERSION) => return Ok(Self),
            Some(protocol) if protocol > u64::from(PROTOCOL_VERSION) => "upgrade the coordinator first",
            _ => concat!("upgrade the agent to benchfleet ", env!("CARGO_PKG_VERSION")),
        };
        let protocol = &registration["protocol"];
        let detail = format!(
            "the agent's `protocol` is {protocol}, and the coordinator's is {PROTOCOL_VERSION}; {upgrade_step}"
        );
        Err(ProblemResponse::new(StatusCode::CONFLICT, detail))
    }
}

impl aide::OperationInput for MatchingProtocol {}

pub async fn register_agent(
    _: MatchingProtocol,
    State(agent_service): State<Arc<AgentService>>,
    Path(agent_id): Path<AgentId>,
    Body(registration): Body<Registration>,
) -> JsonResult<RegistrationResponse> {
    Ok(Json(agent_service.register_agent(agent_id, &registration).await?))
}

pub async fn deregister_agent(
    State(agent_service): State<Arc<AgentService>>,
    Path(agent_id): Path<AgentId>,
) -> Result<NoContent, ProblemResponse> {
    agent_service.deregister_agent(agent_id).await?;
    Ok(NoContent)
}

pub async fn record_heartbeat(
    State(agent_service): State<Arc<AgentService>>,
    Path(agent_id): Path<AgentId>,
    Body(heartbeat): Body<Heartbeat>,
) -> JsonResult<HeartbeatResponse> {
    Ok(Json(HeartbeatResponse { jobs: agent_service.record_heartbeat(agent_id, &heartbeat).await? }))
}

pub async fn lease_job(
    State(agent_service): State<Arc<AgentService>>,
    Path(agent_id): Path<AgentId>,
    Body(request): Body<LeaseRequest>,
) -> JsonResult<LeaseResponse> {
    Ok(Json(LeaseResponse { job: agent_service.lease_job(agent_id, &request).await? }))
}

pub async fn complete_job(
    State(job_completion_service): State<Arc<JobCompletionService>>,
    Path(job): Path<JobId>,
    Body(outcome): Body<JobOutcome>,
) -> Result<NoContent, ProblemResponse> {
    job_completion_service.end_job(job, outcome).await?;
    Ok(NoContent)
}
