//! A refusal or failure. Its body is a [`SourceError`] in JSON.

use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use shardlens_engine::Error;
use shardlens_shared::source::{Fault, SourceError};

pub struct ApiError(StatusCode, SourceError);

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, SourceError::other(message))
    }
}

impl From<SourceError> for ApiError {
    fn from(error: SourceError) -> Self {
        let status = match error.fault {
            Fault::Missing | Fault::BrokenLink => StatusCode::NOT_FOUND,
            Fault::NeedsToken => StatusCode::UNAUTHORIZED,
            Fault::Outside | Fault::Denied => StatusCode::FORBIDDEN,
            Fault::Interrupted | Fault::Blocked => StatusCode::BAD_GATEWAY,
            Fault::Other => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Input(error) => return error.into(),
            Error::NoGpu(_) | Error::GpuLost(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::JobActive(_) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let limit = shardlens_shared::human::bytes(shardlens_shared::limits::REQUEST_BYTES as u64);
                Self::new(
                    status,
                    format!("the request is over the limit of {limit}; open the file by its path instead"),
                )
            }
            status => Self::new(status, rejection.body_text()),
        }
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl aide::OperationOutput for ApiError {
    type Inner = SourceError;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<u16>, openapi::Response)> {
        Json::<SourceError>::operation_response(context, operation)
            .map(|response| (None, response))
            .into_iter()
            .collect()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
