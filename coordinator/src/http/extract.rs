//! Extractors whose rejections are problem documents.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;
use tokio::task::block_in_place;

use super::{admission::BufferedBody, problem::ProblemResponse};

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(ProblemResponse))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(ProblemResponse))]
pub struct Query<T>(pub T);

/// A JSON body. `Content-Type` is ignored, because `curl -d` sends a form content type.
pub struct Body<T>(pub T);

/// A larger body is parsed in `block_in_place`, so that it does not block other requests.
const MAX_INLINE_PARSE_BYTES: usize = 64 << 10;

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Body<T> {
    type Rejection = ProblemResponse;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ProblemResponse> {
        let BufferedBody(bytes) = parts.extensions.remove().expect("`admit_request` should have buffered the body");
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        if json.len() > MAX_INLINE_PARSE_BYTES {
            block_in_place(|| Self::parse_json(json))
        } else {
            Self::parse_json(json)
        }
    }
}

impl<T: DeserializeOwned> Body<T> {
    fn parse_json(json: &[u8]) -> Result<Self, ProblemResponse> {
        serde_json::from_slice(json).map(Self).map_err(|error| {
            // Tracking the field path slows parsing, so it is done only for an invalid body.
            let result_with_path =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
            let status = if error.is_data() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::BAD_REQUEST };
            ProblemResponse::new(
                status,
                format!("{:.1000}", result_with_path.err().map_or(error.to_string(), |error| error.to_string())),
            )
        })
    }
}
