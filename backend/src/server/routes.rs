//! Every route of the API. Its OpenAPI document is generated from this list and the handlers' types.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, post_with};
use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::TransformOperation;
use axum::extract::DefaultBodyLimit;
use axum::{Json, Router, middleware, routing};
use shardlens_shared::api::Session;
use shardlens_shared::{VERSION, limits};

use super::{Server, ServerState, files, guard, jobs, previews, reports};

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

fn open(summary: &'static str) -> impl FnOnce(TransformOperation) -> TransformOperation {
    move |operation| operation.summary(summary)
}

fn guarded(summary: &'static str) -> impl FnOnce(TransformOperation) -> TransformOperation {
    move |operation| operation.summary(summary).security_requirement("token")
}

pub fn api(server: &Arc<Server>) -> Router<Arc<Server>> {
    let with_token = ApiRouter::new()
        .api_route("/api/session", get_with(session, guarded("How the server was started")))
        .api_route("/api/browse", get_with(files::browse, guarded("What lies directly in a local folder")))
        .api_route(
            "/api/locate",
            get_with(files::locate, guarded("Tell a file from a folder, and list the folder whole")),
        )
        .api_route("/api/read", get_with(files::read, guarded("The bytes of a file from `start` up to `end`")))
        .api_route("/api/preview", post_with(previews::preview, guarded("Decode a window of a weight into a picture")))
        .api_route("/api/jobs", get_with(jobs::history, guarded("The latest jobs")))
        .api_route("/api/jobs", post_with(jobs::submit, guarded("Start a check of any kind")))
        .api_route("/api/jobs/{id}", get_with(jobs::show, guarded("A job's progress, or its report")))
        .api_route(
            "/api/jobs/{id}/changes",
            get_with(jobs::changes, guarded("The files that changed after its report")),
        )
        .api_route("/api/jobs/{id}/faults", get_with(jobs::faults, guarded("What a stopped job had found to be wrong")))
        .api_route("/api/jobs/{id}/cancel", post_with(jobs::cancel, guarded("Stop a job")))
        .api_route("/api/jobs/{id}/resume", post_with(jobs::resume, guarded("Do what a job left undone")))
        .api_route("/api/reports", get_with(reports::list, guarded("The saved reports")))
        .api_route("/api/reports", post_with(reports::save, guarded("Save a report")))
        .api_route("/api/reports/{id}", delete_with(reports::revoke, guarded("Revoke a saved report")))
        .route_layer(middleware::from_fn_with_state(server.clone(), guard::token));
    let without = ApiRouter::new()
        .api_route("/api/saved/{id}", get_with(reports::open, open("A saved report, for anyone who has its id")))
        .api_route("/api/health", get_with(health, open("Whether the server is up")));

    let mut document = OpenApi::default();
    let router = with_token.merge(without).finish_api_with(&mut document, |api| {
        let token = SecurityScheme::Http {
            scheme: "bearer".to_owned(),
            bearer_format: None,
            description: None,
            extensions: Default::default(),
        };
        api.title("Shardlens").version(VERSION).security_scheme("token", token)
    });
    let document = Json(Arc::new(document));
    router
        .route("/api/openapi.json", routing::get(async move || document))
        .layer(DefaultBodyLimit::max(limits::REQUEST_BYTES))
}

async fn session(server: ServerState) -> Json<Session> {
    Json(server.session.clone())
}

async fn health() -> Json<Health> {
    Json(Health { status: "ok", version: VERSION })
}
