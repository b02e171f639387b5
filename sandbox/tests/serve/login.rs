//! Authenticating as EKS clients do, and what the token then allows.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use undrift_sandbox::aws::{CLUSTER, Caller, REGION};
use undrift_sandbox::{Mode, Sandbox};

use crate::{ROUTES, route, sandbox};

/// What goes into a token. Its URL is only signed, never called.
#[derive(Clone, Copy)]
struct Token {
    caller: Caller,
    secret: &'static str,
    host: &'static str,
    cluster: Option<&'static str>,
    query: &'static str,
    age_minutes: u64,
}

impl Token {
    fn valid() -> Token {
        Token {
            caller: Caller::Undrift,
            secret: Caller::Undrift.secret_key(),
            host: "sts.us-east-1.amazonaws.com",
            cluster: Some(CLUSTER),
            query: "Action=GetCallerIdentity&Version=2011-06-15",
            age_minutes: 0,
        }
    }

    fn sign(self) -> String {
        let session = Some("session+token/=".to_owned());
        let identity = Credentials::new(self.caller.access_key(), self.secret, session, None, "test").into();
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let time = SystemTime::now() - Duration::from_secs(60 * self.age_minutes);
        let params =
            SigningParams::builder().identity(&identity).region(REGION).name("sts").time(time).settings(settings);

        let url = format!("https://{}/?{}", self.host, self.query);
        let headers = self.cluster.map(|cluster| ("x-k8s-aws-id", cluster));
        let signable = SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::Bytes(&[])).unwrap();
        let mut request = http::Request::get(&url).body(()).unwrap();
        sign(signable, &params.build().unwrap().into()).unwrap().into_parts().0.apply_to_request_http1x(&mut request);
        format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(request.uri().to_string()))
    }
}

/// Errors are HTTP statuses.
pub struct Client(kube::Client);

impl Client {
    pub fn undrift(sandbox: &Sandbox) -> Client {
        Client::with_token(sandbox, Token::valid().sign())
    }

    fn with_token(sandbox: &Sandbox, token: String) -> Client {
        let reply = sandbox.aws.call(Caller::Undrift, "eks", "DescribeCluster", json!({"name": CLUSTER})).unwrap();
        let field = |pointer| reply.pointer(pointer).and_then(Value::as_str).unwrap();
        let authority = STANDARD.decode(field("/cluster/certificateAuthority/data")).unwrap();
        let mut config = kube::Config::new(field("/cluster/endpoint").parse().unwrap());
        config.root_cert = Some(vec![CertificateDer::from_pem_slice(&authority).unwrap().to_vec()]);
        config.auth_info.token = Some(token.into());
        config.default_retry = false;
        Client(config.try_into().unwrap())
    }

    pub async fn get(&self, path: &str) -> Result<Value, u16> {
        self.send(http::Request::get(path).body(Vec::new())).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<Value, u16> {
        let request = http::Request::patch(path).header("content-type", "application/merge-patch+json");
        self.send(request.body(patch.to_string().into_bytes())).await
    }

    async fn send(&self, request: http::Result<http::Request<Vec<u8>>>) -> Result<Value, u16> {
        self.0.request(request.unwrap()).await.map_err(|error| match error {
            kube::Error::Api(status) => status.code,
            error => panic!("{error:?}"),
        })
    }
}

#[tokio::test]
async fn only_a_fresh_token_of_undrifts_role_for_this_cluster_is_accepted() {
    let sandbox = sandbox(Mode::Enforce).await;
    let refusal = async |token: String| Client::with_token(&sandbox, token).get(ROUTES).await.err();
    let valid = Token::valid();

    assert_eq!(refusal(valid.sign()).await, None);
    assert_eq!(refusal(Token { age_minutes: 14, ..valid }.sign()).await, None, "X-Amz-Expires has no say");
    for (flaw, token) in [
        ("too old", Token { age_minutes: 16, ..valid }.sign()),
        ("wrong secret", Token { secret: "another", ..valid }.sign()),
        ("no access entry", Token { caller: Caller::Sso, ..valid }.sign()),
        ("another cluster", Token { cluster: Some("another"), ..valid }.sign()),
        ("no cluster", Token { cluster: None, ..valid }.sign()),
        ("not STS", Token { host: "sts.invalid", ..valid }.sign()),
        ("another action", Token { query: "Action=AssumeRole", ..valid }.sign()),
        ("an extra key", Token { query: "Action=GetCallerIdentity&Extra=1", ..valid }.sign()),
        ("no prefix", valid.sign().replace("k8s-aws-v1.", "")),
    ] {
        assert_eq!(refusal(token).await, Some(401), "{flaw}");
    }
}

#[tokio::test]
async fn undrift_may_do_what_the_shipped_rbac_says_and_no_more() {
    for (mode, patching_a_route) in [(Mode::Audit, Some(403)), (Mode::Enforce, None)] {
        let sandbox = sandbox(mode).await;
        sandbox.cluster.apply(route("cart", json!({}))).await.unwrap();
        let client = Client::undrift(&sandbox);
        let (cart, label) = (format!("{ROUTES}/cart"), json!({"metadata": {"labels": {"a": "b"}}}));

        assert_eq!(client.get(&cart).await.err(), None);
        assert_eq!(client.get("/api/v1/namespaces/shop").await.err(), None);
        assert_eq!(client.get("/apis/apps/v1/deployments").await.unwrap()["items"][0]["spec"]["replicas"], 2);
        assert_eq!(client.get("/api/v1/secrets").await.err(), Some(403));
        assert_eq!(client.patch(&cart, label.clone()).await.err(), patching_a_route);
        assert_eq!(client.patch(&format!("{cart}/status"), label.clone()).await.err(), Some(403));
        assert_eq!(client.patch("/api/v1/namespaces/shop", label).await.err(), Some(403));
    }
}
