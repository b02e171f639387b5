//! Lambda's `Invoke` operation, served beside the other AWS APIs.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::{Events, Function};
use crate::aws::{ApiError, Aws, Call, REGION, check_function_name};

const LARGEST_PAYLOAD: usize = 6 * 1024 * 1024;

#[derive(Clone)]
struct Lambda {
    aws: Aws,
    function: Function,
    events: Events,
    latency: Duration,
}

pub fn invoke_api(aws: &Aws, function: &Function, events: &Events, latency: Duration) -> Router {
    Router::new()
        .route("/2015-03-31/functions/{name}/invocations", post(invoke))
        .layer(DefaultBodyLimit::max(LARGEST_PAYLOAD))
        .with_state(Lambda { aws: aws.clone(), function: function.clone(), events: events.clone(), latency })
}

async fn invoke(
    State(lambda): State<Lambda>,
    Path(name): Path<String>,
    parts: Parts,
    body: Bytes,
) -> Result<Response, ApiError> {
    tokio::time::sleep(lambda.latency).await;
    let caller = lambda.aws.authenticate(&parts, &body)?;
    let request = decode(&name, &parts, &body);
    // Logged first, so that it comes before the calls that the function makes.
    lambda.aws.log_call(Call {
        service: "lambda".to_owned(),
        operation: "Invoke".to_owned(),
        caller: caller.name().to_owned(),
        write: false,
        region: REGION.to_owned(),
        input: json!({"FunctionName": name}),
        status: request.as_ref().map_or_else(|error| error.status, |(status, _)| status.as_u16()),
    });

    let version = [("x-amz-executed-version", "$LATEST")];
    Ok(match request? {
        (StatusCode::OK, payload) => match lambda.function.invoke(payload).await {
            Ok(reply) => (version, Json(reply)).into_response(),
            Err(error) => (version, [("x-amz-function-error", "Unhandled")], Json(error)).into_response(),
        },
        (StatusCode::ACCEPTED, payload) => {
            lambda.events.invoke_later(payload);
            StatusCode::ACCEPTED.into_response()
        }
        (dry_run, _) => dry_run.into_response(),
    })
}

/// The status that stands for the invocation's type, and its payload.
fn decode(name: &str, parts: &Parts, body: &[u8]) -> Result<(StatusCode, Value), ApiError> {
    check_function_name(name)?;
    let status = match parts.headers.get("x-amz-invocation-type").map(|value| value.as_bytes()) {
        None | Some(b"RequestResponse") => StatusCode::OK,
        Some(b"Event") => StatusCode::ACCEPTED,
        Some(b"DryRun") => StatusCode::NO_CONTENT,
        Some(_) => {
            let message = "The invocation type must be RequestResponse, Event or DryRun";
            return Err(ApiError::new(400, "ValidationException", message));
        }
    };
    let payload = serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|error| {
        ApiError::new(400, "InvalidRequestContentException", format!("Could not parse request body into json: {error}"))
    })?;
    Ok((status, payload))
}
