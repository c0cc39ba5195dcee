//! Handlers for sign-in, sign-out and theme selection. The cookie contains a session secret, never the token, and is
//! valid only for dashboard pages.

use std::{borrow::Cow, sync::Arc};

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite, time::Duration};
use maud::html;
use serde::Deserialize;

use super::layout::Page;
use crate::{
    error::Error,
    http::{
        admission::{BufferedBody, READER_ROLES},
        cookies::{SESSION_COOKIE, THEME_COOKIE, get_session_cookie},
        extract::Query,
        problem::ProblemResponse,
    },
    services::tokens::{TokenService, hash_token},
};

#[derive(Deserialize)]
pub struct SignInQuery {
    ticket: Option<String>,
}

fn get_form_field<'a>(BufferedBody(form): &'a BufferedBody, field_name: &str) -> Cow<'a, str> {
    form_urlencoded::parse(form).find(|(name, _)| name == field_name).unwrap_or_default().1
}

/// Sets a cookie and redirects to `next_url`, or to `/` if that is not a dashboard page on this site.
fn redirect_with_cookie(headers: &HeaderMap, name: &str, value: &str, next_url: &str) -> Response {
    let indicates_https = |name| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let is_secure = indicates_https("origin") || indicates_https("x-forwarded-proto");
    let max_age = Duration::days(if value.is_empty() { 0 } else { 30 });
    let cookie = Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_secure)
        .max_age(max_age);
    let is_local_path = next_url.starts_with('/')
        && !next_url.starts_with("//")
        && next_url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let next_url = if is_local_path && !next_url.starts_with("/sign-") && !next_url.starts_with("/theme") {
        next_url
    } else {
        "/"
    };
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(next_url)).into_response()
}

pub fn create_sign_in_page(next_url: &str, error_message: Option<&str>) -> Page {
    let content = html! {
        form.sign-in method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next_url);
            label for="token" { "Token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            button { "Sign in" }
            @if let Some(error_message) = error_message { p.complaint role="alert" { (error_message) } }
            p { "An admin makes one with " code { "benchfleet token create NAME --role read" } "." }
        }
    };
    let mut page = Page::new("Sign in", content);
    page.is_signed_in = false;
    page
}

async fn start_session(
    token_service: &TokenService,
    headers: &HeaderMap,
    token_hash: Option<String>,
    next_url: &str,
    error_message: &str,
) -> Result<Response, ProblemResponse> {
    let token_hash = token_hash.unwrap_or_default();
    let reject = |error_message| {
        Ok((StatusCode::UNAUTHORIZED, create_sign_in_page(next_url, Some(error_message))).into_response())
    };
    match token_service.authenticate_token(&token_hash).await {
        Err(Error::Unauthorized) => reject(error_message),
        Ok(roles) if !roles.iter().any(|role| role.is_allowed_by(READER_ROLES)) => reject("That token may not read."),
        Ok(_) => Ok(redirect_with_cookie(
            headers,
            SESSION_COOKIE,
            &token_service.open_session(&token_hash, false).await?,
            next_url,
        )),
        Err(error) => Err(error.into()),
    }
}

pub async fn sign_in_with_token(
    State(token_service): State<Arc<TokenService>>,
    headers: HeaderMap,
    Extension(form): Extension<BufferedBody>,
) -> Result<Response, ProblemResponse> {
    start_session(
        &token_service,
        &headers,
        Some(hash_token(get_form_field(&form, "token").trim())),
        &get_form_field(&form, "next"),
        "That token is not known here.",
    )
    .await
}

pub async fn sign_in_with_ticket(
    State(token_service): State<Arc<TokenService>>,
    headers: HeaderMap,
    Query(query): Query<SignInQuery>,
) -> Result<Response, ProblemResponse> {
    let Some(ticket) = query.ticket else { return Ok(create_sign_in_page("/", None).into_response()) };
    let error_message = "That link has been used, or is too old. Run `benchfleet dashboard` again.";
    start_session(&token_service, &headers, token_service.close_session(&ticket, true).await?, "/", error_message).await
}

pub async fn sign_out(
    State(token_service): State<Arc<TokenService>>,
    headers: HeaderMap,
) -> Result<Response, ProblemResponse> {
    token_service.close_session(&get_session_cookie(&headers).unwrap_or_default(), false).await?;
    Ok(redirect_with_cookie(&headers, SESSION_COOKIE, "", "/"))
}

pub async fn set_theme(headers: HeaderMap, Extension(form): Extension<BufferedBody>) -> Response {
    redirect_with_cookie(
        &headers,
        THEME_COOKIE,
        if get_form_field(&form, "theme") == "dark" { "dark" } else { "light" },
        &get_form_field(&form, "next"),
    )
}
