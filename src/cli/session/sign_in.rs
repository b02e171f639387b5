//! A person's AWS credentials and Region.

use anyhow::{Context, Result, bail};
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use undrift_core::failure::with_causes;
use undrift_platform::aws::{self, During, required};

/// The result has a Region.
pub async fn sign_in(profile: Option<&str>, region: Option<String>) -> Result<SdkConfig> {
    let mut loader = aws::https_loader();
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    let mut config = loader.load().await;
    if let Some(profile) = profile {
        // As in the AWS CLI, the flag beats keys in the environment.
        let credentials = SharedCredentialsProvider::new(aws::credentials_of(profile, config.region().cloned()));
        config = config.into_builder().credentials_provider(credentials).build();
    }
    let provider = config.credentials_provider().context("there are no AWS credentials")?;
    if let Err(error) = provider.provide_credentials().await {
        let cause = with_causes(&error);
        bail!("cannot get AWS credentials ({cause}); sign in again, or choose a profile with --profile");
    }
    config.region().context("no Region is set; pass --region or set AWS_REGION")?;
    Ok(config)
}

pub async fn identity(config: &SdkConfig) -> Result<String> {
    let reply = aws_sdk_sts::Client::new(config).get_caller_identity().send().await;
    Ok(required(reply.during("sts:GetCallerIdentity")?.arn, "the caller's ARN")?)
}
