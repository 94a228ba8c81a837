//! The files that the engine may read, offered to the viewer.

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::Response;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use schemars::JsonSchema;
use serde::Deserialize;
use shardlens_engine::system;
use shardlens_shared::api::{Child, read_headers};
use shardlens_shared::source::{Located, Location, Reading, Span};

use super::{ApiError, ServerState, on_own_thread};

#[derive(Deserialize, JsonSchema)]
pub struct Place {
    at: Location,
}

#[derive(Deserialize, JsonSchema)]
pub struct Stretch {
    at: Location,
    #[serde(default)]
    start: u64,
    end: Option<u64>,
}

pub async fn locate(
    server: ServerState,
    place: Result<Query<Place>, QueryRejection>,
) -> Result<Json<Located>, ApiError> {
    let Query(Place { at }) = place?;
    on_own_thread(async move || Ok(Json(server.engine.source().locate(&at).await?))).await
}

pub async fn browse(
    server: ServerState,
    place: Result<Query<Place>, QueryRejection>,
) -> Result<Json<Vec<Child>>, ApiError> {
    let Query(Place { at }) = place?;
    on_own_thread(async move || Ok(Json(server.engine.browse(at.to_string().as_ref())?))).await
}

/// A response that the OpenAPI document knows to be bytes.
type Bytes = aide::UseApi<Response, Vec<u8>>;

pub async fn read(server: ServerState, stretch: Result<Query<Stretch>, QueryRejection>) -> Result<Bytes, ApiError> {
    let Query(Stretch { at, start, end }) = stretch?;
    let span = Span { start, end: end.map(|end| end.max(start.saturating_add(1))) };
    let (answer, answered) = oneshot::channel();
    // The stream is not `Send`, so pass its chunks through a bounded channel.
    let runtime = tokio::runtime::Handle::current();
    system::detach(move || {
        runtime.block_on(async {
            match server.engine.source().open(&at, span).await {
                Ok(reading) => {
                    let (pieces, body) = mpsc::channel(0);
                    _ = answer.send(respond(&reading, Body::from_stream(body)));
                    _ = reading.body.map(Ok).forward(pieces).await;
                }
                Err(error) => _ = answer.send(Err(error.into())),
            }
        });
    })?;
    answered.await.map_err(anyhow::Error::from)?.map(Into::into)
}

fn respond(reading: &Reading, body: Body) -> Result<Response, ApiError> {
    let mut response = Response::builder().header(header::CONTENT_TYPE, "application/octet-stream");
    response = response.header(read_headers::START, reading.start);
    if let Some(size) = reading.size {
        response = response.header(read_headers::SIZE, size);
    }
    if let Some(version) = &reading.version {
        response = response.header(read_headers::VERSION, version);
    }
    Ok(response.body(body).map_err(anyhow::Error::from)?)
}
