//! Answers that may hold a report of 100,000 rows. Reading one takes several times its size, so they are
//! made one at a time, and all who ask for the same one at once share its bytes.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::Json;
use axum::body::Bytes;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Mutex;

use super::{ApiError, on_own_thread};

/// The answers that are still being sent, by a name that changes with their content.
#[derive(Default)]
pub struct LargeAnswers(Arc<Mutex<HashMap<String, Weak<Vec<u8>>>>>);

/// The JSON of a `T`.
pub struct Encoded<T>(Arc<Vec<u8>>, PhantomData<fn() -> T>);

impl LargeAnswers {
    pub async fn get<T: Serialize + 'static>(
        &self,
        name: String,
        make: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
    ) -> Result<Encoded<T>, ApiError> {
        let mut in_flight = self.0.clone().lock_owned().await;
        if let Some(json) = in_flight.get(&name).and_then(Weak::upgrade) {
            return Ok(Encoded(json, PhantomData));
        }
        // The thread holds the lock, since it goes on even if the client leaves.
        on_own_thread(async move || {
            let answer = Encoded::new(&make()?)?;
            in_flight.retain(|_, json| json.strong_count() > 0);
            in_flight.insert(name, Arc::downgrade(&answer.0));
            Ok(answer)
        })
        .await
    }
}

impl<T: Serialize> Encoded<T> {
    pub fn new(content: &T) -> Result<Self, ApiError> {
        Ok(Self(Arc::new(serde_json::to_vec(content).map_err(anyhow::Error::from)?), PhantomData))
    }
}

impl<T> AsRef<[u8]> for Encoded<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl<T: 'static> IntoResponse for Encoded<T> {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], Bytes::from_owner(self)).into_response()
    }
}

impl<T: JsonSchema> OperationOutput for Encoded<T> {
    type Inner = T;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<u16>, openapi::Response)> {
        Json::<T>::inferred_responses(context, operation)
    }

    fn operation_response(context: &mut GenContext, operation: &mut Operation) -> Option<openapi::Response> {
        Json::<T>::operation_response(context, operation)
    }
}
