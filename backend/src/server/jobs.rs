//! The routes of jobs.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use shardlens_shared::api::{Job, Request};

use super::{ApiError, Id, Shared, aside};

pub async fn history(server: Shared) -> Result<Json<Vec<Job>>, ApiError> {
    aside(async move || Ok(Json(server.queue.history()))).await
}

pub async fn submit(server: Shared, request: Result<Json<Request>, JsonRejection>) -> Result<Json<Job>, ApiError> {
    let Json(request) = request?;
    aside(async move || server.queue.submit(request).map(Json)).await
}

pub async fn show(server: Shared, Path(Id { id }): Path<Id>) -> Result<Json<Job>, ApiError> {
    aside(async move || server.queue.show(&id).map(Json)).await
}

pub async fn cancel(server: Shared, Path(Id { id }): Path<Id>) -> Result<Json<Job>, ApiError> {
    aside(async move || server.queue.cancel(&id).await.map(Json)).await
}

pub async fn resume(server: Shared, Path(Id { id }): Path<Id>) -> Result<Json<Job>, ApiError> {
    aside(async move || server.queue.resume(&id).map(Json)).await
}
