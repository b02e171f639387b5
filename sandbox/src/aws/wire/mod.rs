//! The emulation over HTTP: one endpoint, with the service chosen by the signature's scope.

mod protocol;
mod sigv4;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::request::Parts;
use percent_encoding::percent_decode_str;

pub use self::sigv4::{uri_encode, verify};

use super::api::Api;
use super::{ApiError, Aws, Call, Origin};
use crate::faults::{self, Effect};

const LARGEST_BODY: usize = 16 * 1024 * 1024;

pub fn router(aws: Aws) -> Router {
    Router::new()
        .route("/_sandbox/calls", get(calls))
        .fallback(serve)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(aws)
}

async fn calls(State(aws): State<Aws>) -> Response {
    Json(&aws.state().calls).into_response()
}

async fn serve(State(aws): State<Aws>, parts: Parts, body: Bytes) -> Response {
    let response = answer(&aws, &parts, &body).await.unwrap_or_else(|error| refusal(&parts, error));
    let latency = aws.0.options.latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    ([("x-amzn-requestid", uuid::Uuid::new_v4().to_string())], response).into_response()
}

/// Encodes an error that precedes the call in the protocol of the service that the signature names, if any.
fn refusal(parts: &Parts, error: ApiError) -> Response {
    match sigv4::claimed_service(parts).and_then(|name| Api::named(name).ok()) {
        Some(api) => protocol::encode(api, "", Err(error)),
        None => error.into_response(),
    }
}

async fn answer(aws: &Aws, parts: &Parts, body: &[u8]) -> Result<Response, ApiError> {
    let signer = verify(parts, body)?;
    let (caller, api) = (signer.caller, Api::named(signer.service)?);
    api.check_region(signer.region)?;
    let (operation, input) = protocol::decode(api, parts, body)?;

    let target = parts.uri.to_string();
    let text = format!("{} {}", percent_decode_str(&target).decode_utf8_lossy(), String::from_utf8_lossy(body));
    let request = faults::Request { service: api.name, operation: &operation, caller: caller.name(), text: &text };
    let triggered = aws.0.faults.intercept(&request);

    // These calls never reach the service, which logs all the others.
    let stopped_with = match triggered.as_ref().map(|fault| fault.effect) {
        Some(Effect::Error(status)) => Some(api.injected_error(status).status),
        Some(Effect::Hang) => Some(0),
        _ => None,
    };
    if let Some(status) = stopped_with {
        aws.log_call(Call::new(signer.region, caller, api, &operation, input.clone(), status));
    }

    let perform = |handling| {
        std::future::ready(aws.perform(signer.region, caller, api, &operation, input, Origin::Http(handling)))
    };
    let reply = faults::run(triggered, perform).await.unwrap_or_else(|status| Err(api.injected_error(status)));
    Ok(protocol::encode(api, &operation, reply))
}
