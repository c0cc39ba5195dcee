//! The HTTP layer. Each handler parses a request, calls a service and returns a response.

mod admission;
mod agents;
mod cookies;
mod dashboard;
mod data;
mod extract;
mod fleet;
mod nightly;
mod openapi;
mod problem;
mod runs;
pub mod server;

use std::sync::Arc;

use aide::{
    axum::{
        ApiRouter,
        routing::{delete_with as delete, get_with as get, post_with as post, put_with as put},
    },
    openapi::OpenApi,
};
use axum::{
    Extension, Json, Router, extract::State, handler::Handler, http::StatusCode, middleware, response::IntoResponse,
};
use benchfleet_shared::fleet::Role::{
    Admin, Agent, Push, Read, Submit, {self},
};
use benchfleet_workload::MAX_FILE_BYTES;
use itertools::Itertools;
use tower_http::catch_panic::CatchPanicLayer;

use self::{
    admission::{AdmissionPolicy, READER_ROLES, RequestClass, RequestLimiter},
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{Services, metrics::MonitoringService};

const LARGE_BODY_BYTES: usize = 64 << 20;
const SMALL_BODY_BYTES: usize = 1 << 20;
const ANY_ROLE: &[Role] = &[Read, Push, Agent, Submit];

/// Builds the router for the API, the health checks and the dashboard.
pub fn build_router(services: Services) -> Router {
    let limiter = Arc::new(RequestLimiter::new());
    let create_policy = |roles, request_class, max_body_bytes| AdmissionPolicy {
        tokens: services.tokens.clone(),
        metrics: services.metrics.clone(),
        limiter: limiter.clone(),
        roles,
        request_class,
        max_body_bytes,
    };
    let create_guard = |roles, request_class, max_body_bytes| {
        middleware::from_fn_with_state(create_policy(roles, request_class, max_body_bytes), admission::admit_request)
    };
    let mut api = ApiRouter::new();
    // Adds routes that share an admission policy. A path without a leading slash is relative to /api/v1/.
    macro_rules! routes {
        (
            $roles:expr, $request_class:ident, $max_body_bytes:expr;
            $($method:ident $path:literal $handler:path, $id:literal, $summary:literal;)*
        ) => {
            let roles: &[Role] = $roles;
            let role_names = roles.iter().chain([&Admin]).map(Role::to_string).unique().join(", ");
            let description = format!("Roles: {role_names}.");
            let group = ApiRouter::new()$(.api_route(
                &if $path.starts_with('/') { $path.into() } else { format!("/api/v1/{}", $path) },
                $method($handler, |operation| {
                    operation.id($id).summary($summary).description(&description).security_requirement("token")
                }),
            ))*;
            api = api.merge(group.route_layer(create_guard(roles, RequestClass::$request_class, $max_body_bytes)));
        };
    }
    routes! { READER_ROLES, Main, SMALL_BODY_BYTES;
        get "workloads" data::list_workloads, "data_workloads", "List the workloads";
        get "workloads/{name}" data::get_workload, "data_workload", "Count a workload's measurements";
        get "workloads/{name}/best" data::list_picks, "data_best",
            "List the current picks, reflecting every acknowledged measurement";
        get "workloads/{name}/history" data::get_pick_history, "data_history", "List the pick changes";
        get "workloads/{name}/portfolio" data::get_portfolio, "data_portfolio",
            "Compute the best set of at most n descriptors";
        get "workloads/{name}/table" data::list_measurements, "data_table", "List measurements";
        get "workloads/{name}/export" data::get_export, "data_export", "Export the picks as a file for other programs";
        get "workloads/{name}/overhead" nightly::get_overhead, "nightly_overhead",
            "Compare a command's variants with their baseline";
        get "devices" fleet::list_devices, "fleet_devices", "List the devices";
        get "runs" runs::list_runs, "runs_list", "List runs, newest first";
        get "runs/{run}" runs::get_run_progress, "runs_progress",
            "Get a run's progress, and its picks once it has ended";
        get "runs/{run}/failures" runs::list_failures, "runs_failures", "List a run's failed trials";
        get "runs/{run}/report" nightly::get_report, "nightly_report",
            "Get a run's report: its summary, pick changes and findings";
        get "findings" nightly::list_findings, "nightly_findings", "List regressions, improvements and slow devices";
        get "comparison" nightly::get_comparison, "nightly_compare", "Compare two runs, tracks or values of a label";
        get "schedules" nightly::list_schedules, "nightly_schedules", "List the schedules";
        get "schedules/{name}" nightly::get_schedule, "nightly_schedule", "Get a schedule";
        post "tickets" fleet::create_ticket, "fleet_ticket",
            "Create a single-use ticket that signs a browser in at /sign-in?ticket=";
        get "/metrics" fleet::get_metrics, "fleet_metrics", "Get the Prometheus metrics";
    }
    routes! { &[Push, Agent], Main, LARGE_BODY_BYTES;
        post "measurements" data::push_measurements, "data_push", "Store measurements atomically and idempotently";
    }
    routes! { &[Submit], Main, LARGE_BODY_BYTES;
        post "files/missing" runs::find_missing_files, "runs_missing_files",
            "List the files in the request that have not been uploaded";
        post "runs" runs::submit_run, "runs_submit", "Submit a run";
        post "runs/{run}/cancel" runs::cancel_run, "runs_cancel", "Cancel a run";
        post "definitions" nightly::publish_workloads, "nightly_publish",
            "Store workloads as their track's current versions";
        put "schedules/{name}" nightly::set_schedule, "nightly_set_schedule", "Add or replace a schedule";
        delete "schedules/{name}" nightly::remove_schedule, "nightly_remove_schedule", "Remove a schedule";
        post "schedules/{name}/start" nightly::start_schedule, "nightly_start_schedule", "Start a schedule's run now";
        post "findings/{finding}/acknowledge" nightly::acknowledge_finding, "nightly_acknowledge",
            "Acknowledge a finding";
    }
    routes! { &[Submit], Main, MAX_FILE_BYTES;
        put "files/{hash}" runs::upload_file, "runs_upload", "Upload a workload's file under its hash";
    }
    routes! { &[Agent, Submit], Main, SMALL_BODY_BYTES;
        get "files/{hash}" runs::download_file, "runs_download", "Download a workload's file";
        get "definitions/{key}" runs::get_definition, "runs_definition", "Get a workload as it was submitted";
    }
    routes! { &[Agent], Agents, SMALL_BODY_BYTES;
        put "agents/{agent}" agents::register_agent, "agents_register", "Register an agent and its devices";
        delete "agents/{agent}" agents::deregister_agent, "agents_leave",
            "Mark an agent offline and release its leases";
        post "agents/{agent}/heartbeat" agents::record_heartbeat, "agents_heartbeat", "Renew an agent's leases";
        post "agents/{agent}/lease" agents::lease_job, "agents_lease", "Wait up to 25 seconds for a device's next job";
    }
    routes! { &[Agent], Main, SMALL_BODY_BYTES;
        post "jobs/{job}/end" agents::complete_job, "agents_end_job", "Report a job's outcome";
    }
    routes! { &[Admin], Main, SMALL_BODY_BYTES;
        post "devices/drain" fleet::drain_devices, "fleet_drain", "Stop leasing jobs to devices";
        post "devices/resume" fleet::resume_devices, "fleet_resume", "Resume leasing jobs to devices";
        get "tokens" fleet::list_tokens, "fleet_tokens", "List the tokens' names and roles";
        post "tokens" fleet::create_token, "fleet_create_token", "Create a token";
        delete "tokens/{name}" fleet::revoke_token, "fleet_revoke_token", "Revoke a token";
    }
    routes! { ANY_ROLE, Main, SMALL_BODY_BYTES;
        get "openapi.json" get_openapi_document, "openapi", "Get this OpenAPI document";
    }
    let api = api
        .api_route(
            "/healthz",
            get(
                async || "ok\n".to_string(),
                |operation| operation.id("health").summary("Check that the coordinator is running"),
            ),
        )
        .api_route(
            "/readyz",
            get(check_readiness, |operation| operation.id("ready").summary("Check that the database is reachable")),
        );
    let mut document = OpenApi::default();
    let api = api.finish_api_with(&mut document, openapi::add_api_metadata);

    let create_fallback = |status, detail| {
        Handler::layer(
            async move || ProblemResponse::new(status, detail),
            create_guard(ANY_ROLE, RequestClass::Main, LARGE_BODY_BYTES),
        )
    };
    let handle_panic =
        |_| ProblemResponse::new(StatusCode::INTERNAL_SERVER_ERROR, "the request handler panicked").into_response();
    let dashboard_policy = create_policy(READER_ROLES, RequestClass::Dashboard, SMALL_BODY_BYTES);
    api.fallback(create_fallback(StatusCode::NOT_FOUND, "no route matches the request path"))
        .method_not_allowed_fallback(create_fallback(
            StatusCode::METHOD_NOT_ALLOWED,
            "the route does not support the request method",
        ))
        .merge(dashboard::build_dashboard_router(dashboard_policy))
        .layer((CatchPanicLayer::custom(handle_panic), Extension(limiter.clone()), Extension(Arc::new(document))))
        .with_state(services)
}

async fn get_openapi_document(Extension(document): Extension<Arc<OpenApi>>) -> JsonResult<serde_json::Value> {
    Ok(Json(openapi::build_openapi_document(&document)))
}

async fn check_readiness(State(monitoring_service): State<Arc<MonitoringService>>) -> Result<String, ProblemResponse> {
    monitoring_service.check_database().await?;
    Ok("ok\n".into())
}
