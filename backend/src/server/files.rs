//! The machine's [`Source`], offered to the viewer.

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
use shardlens_shared::api::{Child, read_headers};
use shardlens_shared::source::{Located, Location, Reading, Source, Span};

use super::{ApiError, Shared, aside};
use crate::source::children;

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

pub async fn locate(server: Shared, place: Result<Query<Place>, QueryRejection>) -> Result<Json<Located>, ApiError> {
    let Query(Place { at }) = place?;
    aside(async move || Ok(Json(server.machine.locate(&at).await?))).await
}

pub async fn browse(server: Shared, place: Result<Query<Place>, QueryRejection>) -> Result<Json<Vec<Child>>, ApiError> {
    let Query(Place { at }) = place?;
    aside(async move || Ok(Json(children(server.machine.access(), at.to_string().as_ref())?))).await
}

/// A response that the OpenAPI document knows to be bytes.
type Bytes = aide::UseApi<Response, Vec<u8>>;

pub async fn read(server: Shared, stretch: Result<Query<Stretch>, QueryRejection>) -> Result<Bytes, ApiError> {
    let Query(Stretch { at, start, end }) = stretch?;
    let span = Span { start, end: end.map(|end| end.max(start.saturating_add(1))) };
    let (answer, answered) = oneshot::channel();
    // A body cannot leave its thread, so its pieces do, no faster than the client takes them.
    let runtime = tokio::runtime::Handle::current();
    crate::work::detach(move || {
        runtime.block_on(async {
            match server.machine.open(&at, span).await {
                Ok(reading) => {
                    let (pieces, body) = mpsc::channel(0);
                    _ = answer.send(respond(&reading, Body::from_stream(body)));
                    _ = reading.body.map(Ok).forward(pieces).await;
                }
                Err(error) => _ = answer.send(Err(error.into())),
            }
        });
    });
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
