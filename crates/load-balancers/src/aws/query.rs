//! Reads from a service that speaks AWS's Query protocol, with each reply as JSON in CloudTrail's spelling.
//!
//! The SDK's client for EC2 is too large to build for one call. And with one form for replies and records, the same
//! code reads both.

use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use aws_smithy_runtime::client::orchestrator::operation::Operation;
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        orchestrator::{HttpRequest, HttpResponse},
        stalled_stream_protection::StalledStreamProtectionConfig,
    },
};
use aws_smithy_types::{body::SdkBody, error::ErrorMetadata};
use backon::{ExponentialBuilder, Retryable};
use roxmltree::{Document, Node};
use serde_json::Value;
use tokio::sync::Mutex;
use undrift_core::failure::{Failure, FailureKind, Result, with_causes};
use undrift_platform::aws::{During, SdkConfig};

use crate::fields::as_text;

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
/// As the SDK's clients have it.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(4).with_jitter();

pub struct Client {
    config: SdkConfig,
    service: &'static str,
    version: &'static str,
    /// A person's may take a call to fetch.
    credentials: Mutex<Option<Credentials>>,
}

impl Client {
    pub fn new(config: &SdkConfig, service: &'static str, version: &'static str) -> Self {
        Self { config: config.clone(), service, version, credentials: Mutex::default() }
    }

    pub async fn call(&self, action: &'static str, parameters: &[(String, String)]) -> Result<Value> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let body = form.extend_pairs([("Action", action), ("Version", self.version)]).extend_pairs(parameters).finish();
        let name = format!("{}:{action}", self.service);
        let once = async || {
            let sent = Box::pin(self.send(action, &body)).await;
            let reply =
                sent.map_err(|error| Failure::no_answer(format!("{name} failed ({})", with_causes(&*error))))?;
            read(&name, action, reply)
        };
        once.retry(RETRIES).when(Failure::is_transient).await
    }

    /// Whether it succeeded, and the reply's body.
    async fn send(&self, action: &'static str, body: &str) -> Result<(bool, String), BoxError> {
        let (config, service) = (&self.config, self.service);
        let region = config.region().ok_or("no Region is set")?.to_string();
        let fips = if config.use_fips() == Some(true) && !region.starts_with("us-gov-") { "-fips" } else { "" };
        let suffix = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint =
            config.endpoint_url().map_or(format!("https://{service}{fips}.{region}.{suffix}"), str::to_owned);

        let (identity, url) = (self.credentials().await?.into(), format!("{}/", endpoint.trim_end_matches('/')));
        let signer = v4::SigningParams::builder().identity(&identity).region(&region).name(service);
        let signer = signer.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let signable = SignableRequest::new("POST", &url, [FORM].into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        let mut request = http::Request::post("/").header(FORM.0, FORM.1).body(SdkBody::from(body))?;
        sign(signable, &signer)?.into_parts().0.apply_to_request_http1x(&mut request);

        let operation = (Operation::builder().service_name(service).operation_name(action))
            .http_client(config.http_client().ok_or("no HTTP client is set")?)
            .timeout_config(config.timeout_config().ok_or("no timeouts are set")?.clone())
            // It would take a wait for the call-rate cap for a stalled upload.
            .stalled_stream_protection(StalledStreamProtectionConfig::enabled().upload_enabled(false).build())
            .endpoint_url(&endpoint)
            .no_auth()
            .no_retry()
            .serializer(|request: http::Request<SdkBody>| Ok(HttpRequest::try_from(request)?))
            .deserializer::<_, Infallible>(|response: &HttpResponse| {
                let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
                Ok((response.status().is_success(), body.into_owned()))
            });
        Ok(operation.build().invoke(request).await?)
    }

    async fn credentials(&self) -> Result<Credentials, BoxError> {
        let mut cached = self.credentials.lock().await;
        let lasts = |it: &&Credentials| it.expiry().is_none_or(|at| at > SystemTime::now() + Duration::from_mins(1));
        if let Some(credentials) = cached.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let provider = self.config.credentials_provider().ok_or("no AWS credentials are set")?;
        Ok(cached.insert(provider.provide_credentials().await?).clone())
    }
}

fn read(name: &str, action: &str, (is_success, body): (bool, String)) -> Result<Value> {
    let document = Document::parse(&body).map_err(|error| Failure::no_answer(format!("{name} failed ({error})")))?;
    let find = |tag: &str| document.descendants().find(|node| node.tag_name().name() == tag);
    if is_success {
        // An empty reply to another call must never be taken for an empty list.
        let reply = find(&format!("{action}Result")).or_else(|| find(&format!("{action}Response")));
        let reply = reply.ok_or_else(|| Failure::no_answer(format!("{name} failed (the reply is to another call)")))?;
        return Ok(as_text(&as_json(reply)));
    }
    let [code, message] = ["Code", "Message"].map(|tag| find(tag).and_then(|node| node.text()).unwrap_or_default());
    let (known_as, kind) = match code {
        "UnauthorizedOperation" => ("AccessDenied", None),
        "RequestLimitExceeded" => ("Throttling", None),
        _ => (code, code.ends_with("NotFound").then_some(FailureKind::NotFound)),
    };
    let failed = Err(ErrorMetadata::builder().code(known_as).message(message).build()).during(name);
    failed.map_err(|failure| Failure { kind: kind.unwrap_or(failure.kind), ..failure })
}

fn as_json(node: Node) -> Value {
    let children = Vec::from_iter(node.children().filter(Node::is_element));
    let lowered = |name: &str| name.chars().take(1).flat_map(char::to_lowercase).chain(name.chars().skip(1)).collect();
    match children.first().map(|first| first.tag_name().name()) {
        None => node.text().filter(|text| !text.trim().is_empty()).into(),
        Some("member" | "item" | "entry") => children.into_iter().map(as_json).collect(),
        Some(_) => {
            children.into_iter().map(|it| -> (String, _) { (lowered(it.tag_name().name()), as_json(it)) }).collect()
        }
    }
}
