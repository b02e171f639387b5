//! An error reply of an AWS service.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{code} ({status}): {message}")]
pub struct ApiError {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// The error's other members, such as `resourceId`.
    pub details: Vec<(&'static str, Value)>,
}

impl ApiError {
    pub fn new(status: u16, code: impl Into<String>, message: impl Into<String>) -> ApiError {
        ApiError { status, code: code.into(), message: message.into(), details: Vec::new() }
    }

    pub fn with(mut self, member: &'static str, value: impl Into<Value>) -> ApiError {
        self.details.push((member, value.into()));
        self
    }

    pub(super) fn not_emulated(what: impl std::fmt::Display) -> ApiError {
        ApiError::new(400, "UnknownOperationException", format!("The sandbox does not emulate {what}"))
    }
}

/// The form that the REST-JSON and JSON protocols both read.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut body: Map<_, _> = self.details.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        body.insert("__type".to_owned(), self.code.as_str().into());
        body.insert("message".to_owned(), self.message.into());
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [("x-amzn-errortype", self.code)], Json(body)).into_response()
    }
}
