//! Converts every error to an RFC 9457 problem document.

use axum::{
    extract::rejection::{PathRejection, QueryRejection},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use benchfleet_shared::api::ErrorDocument;

use crate::error::Error;

#[derive(Clone)]
pub struct ProblemResponse {
    pub status: StatusCode,
    pub detail: String,
}

impl ProblemResponse {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }
}

impl From<Error> for ProblemResponse {
    fn from(error: Error) -> Self {
        let (status, detail) = match error {
            Error::Invalid(_) | Error::Validation(_) => {
                return Self::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string());
            }
            Error::NotFound(_) => return Self::new(StatusCode::NOT_FOUND, error.to_string()),
            Error::Conflict(_) => return Self::new(StatusCode::CONFLICT, error.to_string()),
            Error::Unauthorized => return Self::new(StatusCode::UNAUTHORIZED, error.to_string()),
            Error::Database(_) | Error::Pool(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database is not available"),
            Error::Migration(_) | Error::NewerSchema { .. } | Error::Io(_) | Error::Task(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "the request failed with an internal error")
            }
        };
        tracing::error!("{error}");
        Self::new(status, format!("{detail}; the coordinator's log has the cause"))
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for ProblemResponse {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(PathRejection, QueryRejection);

impl IntoResponse for ProblemResponse {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default().into();
        let document = axum::Json(ErrorDocument { title, status: self.status.as_u16(), detail: self.detail.clone() });
        let mut response =
            (self.status, [(header::CONTENT_TYPE, "application/problem+json")], document).into_response();
        // The dashboard reads this extension to render an error page.
        response.extensions_mut().insert(self.clone());
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

pub type JsonResult<T> = Result<axum::Json<T>, ProblemResponse>;
