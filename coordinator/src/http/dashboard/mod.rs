//! The dashboard: read-only pages that are rendered on the server and contain no JavaScript.

mod fleet;
mod front_page;
mod layout;
mod lists;
mod overhead;
mod plot;
mod run;
mod sign_in;
mod trends;
mod workload;

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    middleware::{
        Next, {self},
    },
    response::{IntoResponse, Response},
    routing::{get, post},
};
use maud::html;

use self::layout::Page;
use super::{
    admission::{
        AdmissionPolicy, {self},
    },
    cookies,
    openapi::TextResponse,
    problem::ProblemResponse,
};
use crate::services::Services;

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn build_dashboard_router(policy: AdmissionPolicy) -> Router<Services> {
    let anonymous_policy = AdmissionPolicy { roles: &[], max_body_bytes: 16 << 10, ..policy.clone() };
    let sign_in_route = get(sign_in::sign_in_with_ticket).post(sign_in::sign_in_with_token);
    Router::new()
        .route("/", get(front_page::show_last_night))
        .route("/fleet", get(fleet::show_fleet))
        .route("/findings", get(lists::show_findings))
        .route("/workloads", get(lists::show_workloads))
        .route("/workloads/{name}", get(workload::show_picks))
        .route("/workloads/{name}/portfolio", get(workload::show_portfolio))
        .route("/workloads/{name}/parameters", get(trends::show_parameters))
        .route("/workloads/{name}/history", get(trends::show_history))
        .route("/workloads/{name}/overhead", get(overhead::show_overhead))
        .route("/runs", get(lists::show_runs))
        .route("/runs/{run}", get(run::show_run))
        .route("/theme", post(sign_in::set_theme))
        .route("/sign-out", post(sign_in::sign_out))
        .route_layer(middleware::from_fn_with_state(policy, admission::admit_request))
        .route(
            "/sign-in",
            sign_in_route.route_layer(middleware::from_fn_with_state(anonymous_policy, admission::admit_request)),
        )
        .route("/style.css", get(async || TextResponse("text/css; charset=utf-8", include_str!("style.css").into())))
        .route_layer(middleware::from_fn(apply_layout))
}

/// Wraps a page or an error in the shared layout, rejects cross-site form submissions and sets the security headers.
async fn apply_layout(request: Request, next: Next) -> Response {
    let current_url = request.uri().path_and_query().map_or("/".into(), ToString::to_string);
    let theme = cookies::get_cookie(request.headers(), cookies::THEME_COOKIE);
    let is_cross_site =
        request.method() == "POST" && request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    let mut response = if is_cross_site {
        ProblemResponse::new(StatusCode::FORBIDDEN, "cross-site form submissions are not allowed").into_response()
    } else {
        next.run(request).await
    };
    let create_error_page = |ProblemResponse { status, detail }| match status {
        StatusCode::UNAUTHORIZED => sign_in::create_sign_in_page(&current_url, None),
        _ => Page::new(status.canonical_reason().unwrap_or_default(), html! { p.empty { (detail) } }),
    };
    let problem = response.extensions_mut().remove::<ProblemResponse>();
    let page = response.extensions_mut().remove::<Page>();
    if let Some(page) = page.or(problem.map(create_error_page)) {
        *response.body_mut() = layout::render_document(page, &current_url, theme.as_deref()).into_string().into();
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, response).into_response()
}
