//! The machine's [`Source`], offered to the viewer.

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::Response;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use serde::Deserialize;
use shardlens_shared::api::read_headers;
use shardlens_shared::source::{Located, Location, Reading, Source, Span};

use super::{ApiError, Shared, aside};

#[derive(Deserialize)]
pub struct Place {
    at: Location,
    #[serde(default)]
    start: u64,
    end: Option<u64>,
}

pub async fn locate(server: Shared, place: Result<Query<Place>, QueryRejection>) -> Result<Json<Located>, ApiError> {
    let Query(Place { at, .. }) = place?;
    aside(async move || Ok(Json(server.machine.locate(&at).await?))).await
}

pub async fn read(server: Shared, place: Result<Query<Place>, QueryRejection>) -> Result<Response, ApiError> {
    let Query(Place { at, start, end }) = place?;
    let span = Span { start, end: end.map(|end| end.max(start.saturating_add(1))) };
    let (answer, answered) = oneshot::channel();
    // A body cannot leave its thread, so its pieces do, no faster than the client takes them.
    // The thread is not the runtime's, whose pool the reads themselves need.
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
    answered.await.map_err(anyhow::Error::from)?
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
