//! The HTTPS server in front of the embedded and attached clusters. It authenticates, and adds faults and latency.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName};
use http::request::Parts;
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::watch;

use super::api::{Api, Reply, Request, Status, User};
use super::rbac::GROUP;
use super::token;
use crate::aws::{Aws, Caller};
use crate::faults::{self, Effect, Faults, Handling};
use crate::lock::lock;

/// A request from undrift that was performed or refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    pub verb: String,
    /// In the plural, as RBAC names it.
    pub resource: String,
    /// The decoded path and query.
    pub text: String,
    pub status: u16,
    /// The size of the reply's body.
    pub bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Availability {
    #[default]
    Up,
    Hanging,
    Refusing,
}

pub struct ApiFrontend {
    pub api: Api,
    pub availability: watch::Sender<Availability>,
    pub faults: Faults,
    pub latency: Duration,
    /// Without one, every caller is undrift.
    pub authenticator: Option<Authenticator>,
    pub log: Arc<Mutex<Vec<LoggedRequest>>>,
}

pub struct Authenticator {
    pub aws: Aws,
    pub cluster: String,
    pub admin_token: String,
}

type Encoded = (StatusCode, String);

impl ApiFrontend {
    pub fn router(self) -> Router {
        Router::new().fallback(serve).with_state(Arc::new(self))
    }

    fn admit(&self, parts: &Parts, body: &[u8]) -> Result<Request, Status> {
        let header = |name: HeaderName| parts.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let bearer = header(AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
        let user = match &self.authenticator {
            Some(authenticator) if bearer == authenticator.admin_token => User::Admin,
            Some(authenticator) => {
                // EKS hides why it rejected a token. The sandbox gives the cause, to help with debugging.
                let (caller, groups) = token::check(&authenticator.aws, &authenticator.cluster, bearer)
                    .map_err(|cause| Status::new(401, format!("Unauthorized: {cause:#}")))?;
                let is_in = |group| groups.as_array().is_some_and(|groups| groups.iter().any(|it| it == group));
                match (is_in("system:masters"), is_in(GROUP)) {
                    (true, _) => User::Admin,
                    (false, true) => User::Undrift,
                    (false, false) => return Err(Status::new(403, format!("User {:?} has no rights", caller.arn()))),
                }
            }
            None => User::Undrift,
        };
        let content_type = header(CONTENT_TYPE).split(';').next().unwrap_or_default().to_owned();
        let body = match body {
            [] => Value::Null,
            body => serde_json::from_slice(body).map_err(|error| {
                if content_type.ends_with("json") {
                    return Status::new(400, format!("the body is not JSON: {error}"));
                }
                Status::new(415, format!("the sandbox cannot read {content_type}; use `kubectl apply -f`"))
            })?,
        };
        Ok(Request { user, method: parts.method.clone(), uri: parts.uri.to_string(), content_type, body })
    }

    async fn answer_undrift(&self, mut request: Request) -> Encoded {
        let target = request.target().unwrap_or_default();
        let verb = request.verb(&target);
        // In a query, a plus sign stands for a space.
        let text = percent_decode_str(&request.uri.replace('+', " ")).decode_utf8_lossy().into_owned();
        let logged = |reply: Encoded| {
            lock(&self.log).push(LoggedRequest {
                verb: verb.to_owned(),
                resource: target.resource.clone(),
                text: text.clone(),
                status: reply.0.as_u16(),
                bytes: reply.1.len(),
            });
            reply
        };

        let caller = Caller::Undrift.name();
        let fault =
            self.faults.intercept(&faults::Request { service: "kubernetes", operation: verb, caller, text: &text });
        let refused = fault.as_ref().is_some_and(|fault| matches!(fault.effect, Effect::Error(_)));
        let perform = |handling| async move {
            if handling == Handling::DryRun {
                request.uri += if request.uri.contains('?') { "&dryRun=All" } else { "?dryRun=All" };
            }
            logged(self.perform(request).await)
        };
        faults::run(fault, perform).await.unwrap_or_else(|code| {
            let reply = encode(StatusCode::OK, Err(Status::new(code, "the sandbox injected this failure")));
            if refused { logged(reply) } else { reply }
        })
    }

    async fn perform(&self, request: Request) -> Encoded {
        let success = if request.method == Method::POST { StatusCode::CREATED } else { StatusCode::OK };
        encode(success, self.api.send(request).await)
    }
}

async fn serve(State(frontend): State<Arc<ApiFrontend>>, parts: Parts, body: Bytes) -> Response {
    // The wait fails only once the sender is gone, and the frontend holds it.
    _ = frontend.availability.subscribe().wait_for(|it| *it != Availability::Hanging).await;
    let is_refusing = *frontend.availability.borrow() == Availability::Refusing;
    let (status, body) = match frontend.admit(&parts, &body) {
        _ if is_refusing => encode(StatusCode::OK, Err(Status::new(503, "the API server is unavailable"))),
        Ok(request) if request.user == User::Undrift => frontend.answer_undrift(request).await,
        Ok(request) => frontend.perform(request).await,
        Err(refusal) => encode(StatusCode::OK, Err(refusal)),
    };
    if !frontend.latency.is_zero() {
        tokio::time::sleep(frontend.latency).await;
    }
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}

fn encode(success: StatusCode, reply: Reply) -> Encoded {
    match reply {
        Ok(object) => (success, object.to_string()),
        Err(status) => {
            let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (code, status.to_object().to_string())
        }
    }
}
