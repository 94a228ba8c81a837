//! The routes of saved reports.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use shardlens_engine::Error;
use shardlens_shared::api::Saved;
use shardlens_shared::redact::Choices;
use shardlens_shared::share::{Bundle, Outgoing};

use super::large::Encoded;
use super::{ApiError, Id, ServerState, on_own_thread};

fn unknown() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "this server has no such report; it may have been revoked")
}

pub async fn list(server: ServerState) -> Result<Json<Vec<Saved>>, ApiError> {
    on_own_thread(async move || Ok(Json(server.engine.saved_reports().list()))).await
}

pub async fn save(server: ServerState, bundle: Result<Json<Bundle>, JsonRejection>) -> Result<Json<Saved>, ApiError> {
    let Json(bundle) = bundle?;
    let refusal = |error: Error| ApiError::new(StatusCode::INSUFFICIENT_STORAGE, error.to_string());
    on_own_thread(async move || {
        let outgoing = Outgoing::new(bundle, &Choices::default());
        server.engine.saved_reports().save(&outgoing).map(Json).map_err(refusal)
    })
    .await
}

/// This needs no token, so a failure tells nothing of the server's folders.
pub async fn open(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Encoded<Bundle>, ApiError> {
    let unreadable = |error| {
        let cause = if let Error::State { cause, .. } = error { cause } else { error.to_string() };
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the report cannot be read: {cause}"))
    };
    let reports = server.engine.saved_reports();
    // A report that is revoked may still be on its way to an earlier reader.
    if !reports.has(&id) {
        return Err(unknown());
    }
    server.large_answers.get(id.clone(), move || reports.open(&id).map_err(unreadable)?.ok_or_else(unknown)).await
}

pub async fn revoke(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Json<()>, ApiError> {
    on_own_thread(async move || server.engine.saved_reports().revoke(&id)?.map(Json).ok_or_else(unknown)).await
}
