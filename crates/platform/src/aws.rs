//! What all AWS clients share: timeouts, retries and readable failures.

use std::{sync::LazyLock, time::Duration};

pub use aws_config::SdkConfig;
use aws_config::{
    BehaviorVersion, ConfigLoader, Region, profile::ProfileFileCredentialsProvider, provider_config::ProviderConfig,
    retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::{HttpClient, SharedHttpClient};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use undrift_core::failure::{Failure, FailureKind, Result, with_causes};

pub fn https_loader() -> ConfigLoader {
    config_loader(https())
}

/// The credentials of this profile only.
pub fn credentials_of(profile: &str, region: Option<Region>) -> ProfileFileCredentialsProvider {
    let config = ProviderConfig::without_region().with_region(region).with_http_client(https());
    ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile).build()
}

fn https() -> SharedHttpClient {
    aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https()
}

/// A client that is made on first use, so that a cold start pays only for the services that it calls.
pub type Lazy<C> = LazyLock<C, Box<dyn FnOnce() -> C + Send>>;

pub fn lazy<C: 'static>(config: &SdkConfig, new: fn(&SdkConfig) -> C) -> Lazy<C> {
    let config = config.clone();
    LazyLock::new(Box::new(move || new(&config)))
}

pub fn in_region(config: &SdkConfig, region: &str) -> SdkConfig {
    config.to_builder().region(Region::new(region.to_owned())).build()
}

/// For a write that sets a value. It is tried again only after a new read, as someone may have chosen another since.
pub fn without_retries(config: &SdkConfig) -> SdkConfig {
    config.to_builder().retry_config(RetryConfig::disabled()).build()
}

pub fn config_loader(http: impl HttpClient + 'static) -> ConfigLoader {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(Duration::from_secs(3)).read_timeout(Duration::from_secs(5));
    let retries = RetryConfig::standard().with_max_attempts(5).with_max_backoff(Duration::from_secs(2));
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http)
        .timeout_config(timeouts.build())
        .retry_config(retries)
}

pub trait During<T> {
    /// Converts an SDK error into a `Failure` that names the IAM action.
    fn during(self, action: &str) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error> During<T> for Result<T, E> {
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|error| {
            let (kind, remedy) = match error.code() {
                Some(
                    "ResourceNotFoundException"
                    | "UnknownResourceException"
                    | "AcceleratorNotFoundException"
                    | "ListenerNotFoundException",
                ) => (FailureKind::NotFound, ""),
                Some("AccessDeniedException" | "AccessDenied" | "AuthorizationError") => {
                    (FailureKind::Denied, "; allow that action to the role that made the call")
                }
                Some(
                    "ExpiredToken" | "ExpiredTokenException" | "InvalidClientTokenId" | "UnrecognizedClientException",
                ) => (
                    FailureKind::Other,
                    "; the AWS credentials have expired or are not valid, so sign in again or choose another profile",
                ),
                Some("ServiceQuotaExceededException" | "LimitExceededException") => {
                    (FailureKind::OverQuota, "; raise the quota")
                }
                Some("ConditionalCheckFailedException") => (FailureKind::ConditionFailed, ""),
                Some("ConflictException" | "TransactionInProgressException" | "ThrottlingException" | "Throttling") => {
                    (FailureKind::Busy, "")
                }
                None => (FailureKind::NoAnswer, ""),
                Some(code) if code.starts_with("Internal") || code.starts_with("ServiceUnavailable") => {
                    (FailureKind::NoAnswer, "")
                }
                Some(_) => (FailureKind::Other, ""),
            };
            let cause = match error.code() {
                Some(code) => format!("{code}: {}", error.message().unwrap_or("no message")),
                None => with_causes(&error),
            };
            Failure { kind, message: format!("{action} failed ({cause}){remedy}") }
        })
    }
}

pub fn required<T>(value: Option<T>, what: &str) -> Result<T> {
    value.ok_or_else(|| {
        Failure::new(format!("AWS replied without {what}, or with one that this release of undrift does not know"))
    })
}

pub fn text(value: &Option<impl AsRef<str>>) -> Option<String> {
    value.as_ref().map(|value| value.as_ref().to_owned())
}
