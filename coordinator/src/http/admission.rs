//! Admission control: checks a request's roles, its body size and the current load before the handler runs, so that
//! a rejected request is cheap.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use benchfleet_shared::fleet::Role;
use futures_util::StreamExt;
use itertools::Itertools;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{cookies::get_session_cookie, problem::ProblemResponse};
use crate::{
    error::Error,
    services::{
        metrics::Metrics,
        tokens::{TokenService, hash_token},
    },
    store::database::POOL_SIZE,
};

/// The limit on the total size of buffered bodies. One body reserves at most two thirds of it.
const BODY_MEMORY_LIMIT_KIB: usize = 96 << 10;
/// The limit on queued and active requests of the `Main` and `Dashboard` classes.
const MAX_MAIN_REQUESTS: usize = 2048;
/// The limit on active requests of those classes. The remaining database connections are reserved for background
/// tasks and heartbeats.
const MAX_ACTIVE_REQUESTS: usize = POOL_SIZE - 10;
const MAX_AGENT_REQUESTS: usize = 16_384;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that sends no body data for this long is treated as disconnected.
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that is still sending would miss the error response, so its body is read and discarded for up to this long.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub const READER_ROLES: &[Role] = &[Role::Read, Role::Submit];

/// Limits the number of concurrent requests and the memory that their bodies use.
pub struct RequestLimiter {
    body_memory_kib: Arc<Semaphore>,
    main_requests: Semaphore,
    active_requests: Semaphore,
    agent_requests: Semaphore,
}

fn create_overload_error() -> ProblemResponse {
    ProblemResponse::new(StatusCode::SERVICE_UNAVAILABLE, "the coordinator is overloaded; try again")
}

impl RequestLimiter {
    pub fn new() -> Self {
        Self {
            body_memory_kib: Arc::new(Semaphore::new(BODY_MEMORY_LIMIT_KIB)),
            main_requests: Semaphore::new(MAX_MAIN_REQUESTS),
            active_requests: Semaphore::new(MAX_ACTIVE_REQUESTS),
            agent_requests: Semaphore::new(MAX_AGENT_REQUESTS),
        }
    }

    /// Waits for a permit to buffer `byte_count` bytes. A body of at most 16 KiB needs no permit, so it never queues
    /// behind a large one.
    pub async fn reserve_memory(&self, byte_count: usize) -> Result<Option<OwnedSemaphorePermit>, ProblemResponse> {
        if byte_count <= 16 << 10 {
            return Ok(None);
        }
        let reserved_kib = (byte_count >> 10).min(BODY_MEMORY_LIMIT_KIB * 2 / 3);
        let acquisition = self.body_memory_kib.clone().acquire_many_owned(reserved_kib as u32);
        timeout(QUEUE_TIMEOUT, acquisition).await.map(Result::ok).map_err(|_| create_overload_error())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestClass {
    Main,
    /// Heartbeats and long polls never queue behind other requests, so that load cannot make a lease expire.
    Agents,
    /// Has the same limits as `Main`, and also accepts a session cookie instead of a token.
    Dashboard,
}

/// The admission requirements of a group of routes.
#[derive(Clone)]
pub struct AdmissionPolicy {
    pub tokens: Arc<TokenService>,
    pub metrics: Arc<Metrics>,
    pub limiter: Arc<RequestLimiter>,
    /// The token must have one of these roles, or `admin`. If the list is empty, no token is required.
    pub roles: &'static [Role],
    pub request_class: RequestClass,
    pub max_body_bytes: usize,
}

/// The roles and the hash of the token that authenticated the request.
#[derive(Clone)]
pub struct Caller {
    roles: Vec<Role>,
    pub token_hash: String,
}

impl Caller {
    pub fn require_role(&self, required_roles: &[Role], operation: &str) -> Result<(), ProblemResponse> {
        if self.roles.iter().any(|role| role.is_allowed_by(required_roles)) {
            return Ok(());
        }
        let required_roles = required_roles.iter().join(" or ");
        let actual_roles = self.roles.iter().join(" and ");
        Err(ProblemResponse::new(
            StatusCode::FORBIDDEN,
            format!("{operation} needs the role {required_roles}, but the token has {actual_roles}"),
        ))
    }
}

/// The complete body of a request.
#[derive(Clone)]
pub struct BufferedBody(pub Bytes);

impl AdmissionPolicy {
    async fn authenticate_caller(&self, headers: &HeaderMap) -> Result<Caller, ProblemResponse> {
        if self.roles.is_empty() {
            return Ok(Caller { roles: Vec::new(), token_hash: String::new() });
        }
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let session = get_session_cookie(headers).filter(|_| self.request_class == RequestClass::Dashboard);
        let token_hash = match (token, session) {
            (Some((_, token)), _) => hash_token(token.trim()),
            (None, Some(session)) => self.tokens.get_session_token_hash(&session).await?,
            (None, None) => return Err(Error::Unauthorized.into()),
        };
        let caller = Caller { roles: self.tokens.authenticate_token(&token_hash).await?, token_hash };
        caller.require_role(self.roles, "this request").map(|()| caller)
    }

    fn create_body_size_error(&self) -> ProblemResponse {
        ProblemResponse::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request body exceeds the limit of {} MiB; split the request", self.max_body_bytes >> 20),
        )
    }

    async fn read_body(
        &self,
        body: &mut Body,
    ) -> Result<(BufferedBody, Option<OwnedSemaphorePermit>), ProblemResponse> {
        let declared_bytes = body.size_hint().exact().map(|byte_count| byte_count as usize);
        if declared_bytes > Some(self.max_body_bytes) {
            return Err(self.create_body_size_error());
        }
        let permit = self.limiter.reserve_memory(declared_bytes.unwrap_or(self.max_body_bytes)).await?;
        let mut bytes = Vec::with_capacity(declared_bytes.unwrap_or(0));
        let mut chunks = std::mem::take(body).into_data_stream();
        let to_timeout_error = |_| {
            let detail = format!("reading the request body timed out after {BODY_READ_TIMEOUT:?} without data");
            ProblemResponse::new(StatusCode::REQUEST_TIMEOUT, detail)
        };
        while let Some(chunk) = timeout(BODY_READ_TIMEOUT, chunks.next()).await.map_err(to_timeout_error)? {
            let chunk = chunk
                .map_err(|_| ProblemResponse::new(StatusCode::REQUEST_TIMEOUT, "the request body is truncated"))?;
            bytes.extend(chunk.as_ref());
            if bytes.len() > self.max_body_bytes {
                *body = Body::from_stream(chunks);
                return Err(self.create_body_size_error());
            }
        }
        Ok((BufferedBody(bytes.into()), permit))
    }

    async fn admit_request(
        &self,
        mut request: Request,
        body: &mut Body,
        next: Next,
    ) -> Result<Response, ProblemResponse> {
        let pending_requests = if self.request_class != RequestClass::Agents {
            &self.limiter.main_requests
        } else {
            &self.limiter.agent_requests
        };
        let _pending_permit = pending_requests.try_acquire().map_err(|_| create_overload_error())?;
        // The token lookup also uses a database connection, so it needs a permit.
        let permit_count = u32::from(self.request_class != RequestClass::Agents);
        let acquire_active_permit = || timeout(QUEUE_TIMEOUT, self.limiter.active_requests.acquire_many(permit_count));
        let authentication_permit = acquire_active_permit().await.map_err(|_| create_overload_error())?;
        let caller = self.authenticate_caller(request.headers()).await?;
        drop(authentication_permit);
        let (buffered_body, _memory_permit) = self.read_body(body).await?;
        let _active_permit = acquire_active_permit().await.map_err(|_| create_overload_error())?;
        request.extensions_mut().insert(caller);
        request.extensions_mut().insert(buffered_body);
        Ok(next.run(request).await)
    }
}

/// Applies `policy` to a request as middleware, and records the request in the metrics.
pub async fn admit_request(State(policy): State<AdmissionPolicy>, mut request: Request, next: Next) -> Response {
    let started_at = Instant::now();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut body = std::mem::take(request.body_mut());
    let response = policy.admit_request(request, &mut body, next).await.into_response();
    timeout(DRAIN_TIMEOUT, body.into_data_stream().all(async |chunk| chunk.is_ok())).await.ok();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    policy.metrics.count_request(route, response.status().as_u16(), started_at.elapsed());
    response
}
