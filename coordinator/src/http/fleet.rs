//! Handlers for devices, tokens and metrics.

use std::sync::Arc;

use axum::{Extension, Json, extract::State, response::NoContent};
use benchfleet_shared::{
    fleet::{DeviceHold, DeviceList, DeviceSelection, NewToken, TokenList, TokenSecret},
    pagination::{DeviceQuery, NameQuery, select_page},
};

use super::{
    admission::Caller,
    extract::{Body, Path, Query},
    openapi::TextResponse,
    problem::{JsonResult, ProblemResponse},
};
use crate::services::{devices::DeviceService, metrics::MonitoringService, tokens::TokenService};

pub async fn list_devices(
    State(device_service): State<Arc<DeviceService>>,
    Query(query): Query<DeviceQuery>,
) -> JsonResult<DeviceList> {
    let matches_filter =
        |filter: &Option<String>, actual: &String| filter.as_ref().is_none_or(|filter| filter == actual);
    let devices = device_service.list_devices().await?.into_iter();
    let matching_devices = devices.filter(|device| {
        matches_filter(&query.node, &device.node)
            && matches_filter(&query.class, &device.class)
            && query.online != Some(!device.online)
    });
    Ok(Json(DeviceList { devices: select_page(matching_devices, query.limit, query.offset) }))
}

pub async fn drain_devices(
    State(device_service): State<Arc<DeviceService>>,
    Body(selector): Body<DeviceSelection>,
) -> JsonResult<DeviceList> {
    Ok(Json(DeviceList { devices: device_service.set_hold(&selector, Some(DeviceHold::Drained)).await? }))
}

pub async fn resume_devices(
    State(device_service): State<Arc<DeviceService>>,
    Body(selector): Body<DeviceSelection>,
) -> JsonResult<DeviceList> {
    Ok(Json(DeviceList { devices: device_service.set_hold(&selector, None).await? }))
}

pub async fn list_tokens(
    State(token_service): State<Arc<TokenService>>,
    Query(query): Query<NameQuery>,
) -> JsonResult<TokenList> {
    Ok(Json(TokenList { tokens: query.filter_items(token_service.list_tokens().await?, |token| &token.name) }))
}

pub async fn create_token(
    State(token_service): State<Arc<TokenService>>,
    Body(new_token): Body<NewToken>,
) -> JsonResult<TokenSecret> {
    Ok(Json(TokenSecret { token: token_service.create_token(&new_token).await? }))
}

pub async fn revoke_token(
    State(token_service): State<Arc<TokenService>>,
    Path(name): Path<String>,
) -> Result<NoContent, ProblemResponse> {
    token_service.revoke_token(&name).await?;
    Ok(NoContent)
}

pub async fn create_ticket(
    State(token_service): State<Arc<TokenService>>,
    Extension(caller): Extension<Caller>,
) -> JsonResult<TokenSecret> {
    Ok(Json(TokenSecret { token: token_service.open_session(&caller.token_hash, true).await? }))
}

pub async fn get_metrics(
    State(monitoring_service): State<Arc<MonitoringService>>,
) -> Result<TextResponse, ProblemResponse> {
    Ok(TextResponse(
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
        monitoring_service.render_metrics().await?,
    ))
}
