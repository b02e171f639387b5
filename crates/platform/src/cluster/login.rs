//! Logs in to EKS: finds the endpoint and its CA, and signs a bearer token.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::sync::Mutex;
use undrift_core::{
    arn::account_of,
    failure::{Failure, FailureKind, Result, with_causes},
};

use super::Contexts;
use crate::aws::{During, Lazy, lazy};

/// EKS honours a token for 15 minutes.
const SESSION_LIFETIME: Duration = Duration::from_secs(10 * 60);
const TIMEOUT: Duration = Duration::from_secs(10);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// What EKS says about the cluster.
#[derive(Clone, Debug)]
pub struct Facts {
    pub name: String,
    pub account: String,
    pub vpc: String,
}

#[derive(Clone)]
pub struct Session {
    pub client: kube::Client,
    pub facts: Facts,
    /// The context in a person's kubeconfig that points to the cluster.
    pub context: Option<String>,
    /// Wall-clock time, which goes on while Lambda freezes the process.
    opened: SystemTime,
}

pub struct Login {
    config: SdkConfig,
    eks: Lazy<aws_sdk_eks::Client>,
    cluster: String,
    /// `None` in the Lambda function.
    pub contexts: Option<Contexts>,
    session: Mutex<Option<Session>>,
}

impl Login {
    pub fn new(config: &SdkConfig, cluster: &str, contexts: Option<Contexts>) -> Self {
        let eks = lazy(config, aws_sdk_eks::Client::new);
        Self { config: config.clone(), eks, cluster: cluster.to_owned(), contexts, session: Mutex::default() }
    }

    pub fn with_session(self, client: kube::Client, facts: Facts) -> Self {
        Self { session: Mutex::new(Some(Session { client, facts, context: None, opened: SystemTime::now() })), ..self }
    }

    pub async fn session(&self) -> Result<Session> {
        let mut current = self.session.lock().await;
        match &*current {
            Some(session) if session.opened.elapsed().is_ok_and(|age| age < SESSION_LIFETIME) => Ok(session.clone()),
            _ => Ok(current.insert(self.open().await?).clone()),
        }
    }

    async fn open(&self) -> Result<Session> {
        let name = &self.cluster;
        let described = self.eks.describe_cluster().name(name).send().await;
        // Not `NotFound`: a missing cluster says nothing about the objects in it.
        let described = described.during("eks:DescribeCluster").map_err(|failure| match failure.kind {
            FailureKind::NotFound => Failure::new(format!("{failure}; check the cluster's name, Region and account")),
            _ if failure.is_transient() => failure,
            _ => Failure::new(failure.message),
        })?;
        let parts = described.cluster().and_then(|cluster| {
            let facts = Facts {
                name: name.clone(),
                account: account_of(cluster.arn()?)?.to_owned(),
                vpc: cluster.resources_vpc_config()?.vpc_id()?.to_owned(),
            };
            Some((cluster.endpoint()?, cluster.certificate_authority()?.data()?, facts))
        });
        let (endpoint, authority, facts) = parts.ok_or_else(|| {
            Failure::new(format!("the EKS cluster {name} has no endpoint yet; wait until it is ACTIVE"))
        })?;

        let opened = SystemTime::now();
        let client = self.client(endpoint, authority, opened).await.map_err(|error| {
            Failure::new(format!("cannot log in to the EKS cluster {name} ({})", with_causes(&*error)))
        })?;
        let context =
            self.contexts.as_ref().and_then(|it| Some(it.for_endpoint(endpoint, authority).ok()??.name.to_owned()));
        Ok(Session { client, facts, context, opened })
    }

    async fn client(&self, endpoint: &str, authority: &str, now: SystemTime) -> Result<kube::Client, AnyError> {
        let mut config = match self.contexts.as_ref().map(|it| it.for_endpoint(endpoint, authority)).transpose()? {
            Some(Some(context)) => context.config().await?,
            _ => self.signed_config(endpoint, authority, now).await?,
        };
        config.connect_timeout = Some(TIMEOUT);
        config.read_timeout = Some(TIMEOUT);
        // Otherwise the timeout also runs while a pooled connection is idle.
        config.reset_reader_on_write = true;
        // These retries can outlast an invocation, and leave out a 500 and a lost connection. See `retry.rs`.
        config.default_retry = false;
        if config.auth_info.exec.is_none() {
            return Ok(config.try_into()?);
        }
        // The library blocks while it runs the kubeconfig's command, which would stop the work on every other cluster.
        Ok(tokio::task::spawn_blocking(|| kube::Client::try_from(config)).await??)
    }

    async fn signed_config(&self, endpoint: &str, authority: &str, now: SystemTime) -> Result<kube::Config, AnyError> {
        let pem = BASE64_STANDARD.decode(authority)?;
        let roots = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
        let mut config = kube::Config::new(endpoint.parse()?);
        config.root_cert = Some(roots.collect::<Result<_, _>>()?);
        config.auth_info.token = Some(self.token(now).await?.into());
        Ok(config)
    }

    /// A presigned `GetCallerIdentity` URL, which EKS calls to learn who we are. Signing is local.
    async fn token(&self, now: SystemTime) -> Result<String, AnyError> {
        let region = self.config.region().ok_or("no AWS region is set")?.as_ref();
        let provider = self.config.credentials_provider().ok_or("no AWS credentials are set")?;
        let identity = provider.provide_credentials().await?.into();

        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let params =
            v4::SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings);

        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url = format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
        let headers = [("x-k8s-aws-id", self.cluster.as_str())];
        let signable = SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::Bytes(&[]))?;
        let (signature, _) = sign(signable, &params.build()?.into())?.into_parts();

        let mut request = http::Request::get(&url).body(())?;
        signature.apply_to_request_http1x(&mut request);
        Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(request.uri().to_string())))
    }
}
