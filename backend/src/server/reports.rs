//! The routes of saved reports.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use shardlens_shared::api::Saved;
use shardlens_shared::share::Shared;

use super::{ApiError, Id, aside};
use crate::reports;

fn unknown() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "this server has no such report; it may have been revoked")
}

pub async fn list() -> Result<Json<Vec<Saved>>, ApiError> {
    aside(async || Ok(Json(reports::list()))).await
}

pub async fn save(shared: Result<Json<Shared>, JsonRejection>) -> Result<Json<Saved>, ApiError> {
    let Json(shared) = shared?;
    let refusal = |error: anyhow::Error| ApiError::new(StatusCode::INSUFFICIENT_STORAGE, format!("{error:#}"));
    aside(async move || reports::save(&shared.redacted(false)).map(Json).map_err(refusal)).await
}

/// This needs no token, so a failure tells nothing of the server's folders.
pub async fn open(Path(Id { id }): Path<Id>) -> Result<Json<Shared>, ApiError> {
    let unreadable = |error: anyhow::Error| {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the report cannot be read: {}", error.root_cause()))
    };
    aside(async move || reports::open(&id).map_err(unreadable)?.map(Json).ok_or_else(unknown)).await
}

pub async fn revoke(Path(Id { id }): Path<Id>) -> Result<Json<()>, ApiError> {
    aside(async move || reports::revoke(&id)?.map(Json).ok_or_else(unknown)).await
}
