//! A request to a Kubernetes API, and its delivery to the embedded API or to a real server.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use http::Method;
use http::header::CONTENT_TYPE;
use kube::config::{KubeConfigOptions, Kubeconfig};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::embedded::Embedded;
use super::rbac::GROUP;

pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

pub type Reply = Result<Value, Status>;

/// An error reply of the API server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Status {
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// The object that it is about. A 404 without one is about the path.
    pub name: Option<String>,
}

impl Status {
    pub fn new(code: u16, message: impl Into<String>) -> Status {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        Status { code, reason: reason.to_owned(), message: message.into(), name: None }
    }

    pub fn to_object(&self) -> Value {
        let Status { code, reason, message, name } = self;
        let details = name.as_ref().map_or(json!({}), |name| json!({"name": name}));
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {},
            "status": "Failure", "code": code, "reason": reason, "message": message, "details": details,
        })
    }
}

/// Turns "not found" into `None`.
pub fn found(reply: Reply) -> Result<Option<Value>, Status> {
    match reply {
        Err(status) if status.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Admin,
    /// An admin who puts a saved object back. The embedded API keeps its uid, generation and timestamps.
    Restorer,
    Undrift,
}

pub struct Request {
    pub user: User,
    pub method: Method,
    /// The path and query, encoded.
    pub uri: String,
    pub content_type: String,
    /// Null if there is none.
    pub body: Value,
}

/// The objects that a path names. A part that it leaves out is empty.
#[derive(Default)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub resource: String,
    pub name: String,
    pub subresource: String,
}

impl Request {
    pub fn new(method: Method, uri: impl Into<String>, body: Value) -> Request {
        Request { user: User::Admin, method, uri: uri.into(), content_type: "application/json".to_owned(), body }
    }

    pub fn get(uri: impl Into<String>) -> Request {
        Request::new(Method::GET, uri, Value::Null)
    }

    pub fn patch(uri: impl Into<String>, content_type: &str, patch: Value) -> Request {
        Request { content_type: content_type.to_owned(), ..Request::new(Method::PATCH, uri, patch) }
    }

    pub fn path(&self) -> &str {
        self.uri.split_once('?').map_or(&self.uri, |(path, _)| path)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let (_, query) = self.uri.split_once('?')?;
        let (_, value) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name)?;
        Some(value.into_owned()).filter(|value| !value.is_empty())
    }

    /// `None` for a path that names no objects, such as one for discovery.
    pub fn target(&self) -> Option<Target> {
        let segments: Vec<_> = self.path().trim_matches('/').split('/').collect();
        let (group, version, rest) = match segments[..] {
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match *rest {
            ["namespaces", namespace, resource, ..] if resource != "status" => (namespace, &rest[2..]),
            _ => ("", rest),
        };
        let decode = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Some(Target {
            group: decode(group),
            version: decode(version),
            namespace: decode(namespace),
            resource: decode(rest.first()?),
            name: decode(rest.get(1).unwrap_or(&"")),
            subresource: rest.get(2..).unwrap_or_default().join("/"),
        })
    }

    /// The verb that RBAC knows the request by.
    pub fn verb(&self, target: &Target) -> &'static str {
        match (&self.method, target.name.is_empty()) {
            (&Method::GET, _) if self.parameter("watch").is_some_and(|it| it == "true" || it == "1") => "watch",
            (&Method::GET, true) => "list",
            (&Method::GET, false) => "get",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, true) => "deletecollection",
            (&Method::DELETE, false) => "delete",
            _ => "unknown",
        }
    }
}

#[derive(Clone)]
pub enum Api {
    Embedded(Arc<Embedded>),
    Remote(kube::Client),
}

impl Api {
    pub async fn connect(kubeconfig: &Path) -> anyhow::Result<Api> {
        let connect = async {
            let file = Kubeconfig::read_from(kubeconfig)?;
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost")) {
                // The library would send even these through HTTPS_PROXY.
                config.proxy_url = None;
            }
            anyhow::Ok(Api::Remote(config.try_into()?))
        };
        connect.await.with_context(|| format!("cannot use the kubeconfig {}", kubeconfig.display()))
    }

    pub async fn send(&self, request: Request) -> Reply {
        match self {
            Api::Embedded(embedded) => {
                // Without yielding, a long load would block the thread, and so delay signal handling.
                tokio::task::coop::consume_budget().await;
                embedded.handle(request)
            }
            Api::Remote(client) => forward(client, request).await,
        }
    }
}

async fn forward(client: &kube::Client, request: Request) -> Reply {
    let mut builder =
        http::Request::builder().method(request.method).uri(request.uri).header(CONTENT_TYPE, request.content_type);
    if request.user == User::Undrift {
        builder = builder.header("impersonate-user", GROUP).header("impersonate-group", GROUP);
    }
    let body = if request.body.is_null() { Vec::new() } else { request.body.to_string().into_bytes() };
    let request = builder.body(body).map_err(|error| Status::new(400, error.to_string()))?;
    let text = client.request_text(request).await.map_err(|error| match error {
        kube::Error::Api(status) => {
            let name = status.details.as_ref().map(|details| details.name.clone()).filter(|name| !name.is_empty());
            Status { code: status.code, reason: status.reason.clone(), message: status.message.clone(), name }
        }
        error => Status::new(503, format!("cannot reach the API server: {:#}", anyhow::Error::from(error))),
    })?;
    // Health checks answer in plain text.
    Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
}
