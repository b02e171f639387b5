//! What EKS says of a cluster, and the IAM roles of its service accounts.

use aws_config::SdkConfig;
use aws_sdk_eks::{Client, types::AuthenticationMode};
use undrift_core::{
    failure::{FailureKind, Result, Tolerate},
    kubernetes::{Ignored, Kind, Object},
};
use undrift_platform::{
    aws::{During, text},
    cluster::Cluster,
};

use crate::cli::checks::CheckResult;

const SERVICE_ACCOUNT: Kind = Kind::built_in("v1", "serviceaccounts");

#[derive(Clone, Default)]
pub struct Description {
    pub status: String,
    pub endpoint: String,
    pub authority: String,
    /// Of Kubernetes 1.
    pub minor_version: Option<u32>,
    /// `None` for `CONFIG_MAP`.
    pub access_entry_mode: Option<String>,
    /// Its endpoint is public, and admits every address.
    pub is_open_to_lambda: bool,
}

impl Description {
    pub fn has_admission_policies(&self) -> bool {
        self.minor_version.is_none_or(|minor| minor >= 30)
    }

    pub fn check_authentication_mode(&self, name: &str, region: &str) -> CheckResult {
        let Some(mode) = &self.access_entry_mode else {
            let fix = format!(
                "aws eks update-cluster-config --name {name} --access-config authenticationMode=API_AND_CONFIG_MAP --region {region}"
            );
            return CheckResult::broken("CONFIG_MAP, which takes no access entries", fix);
        };
        CheckResult::ok(mode)
    }
}

/// `None` if there is no such cluster.
pub async fn describe(config: &SdkConfig, name: &str) -> Result<Option<Description>> {
    let reply = Client::new(config).describe_cluster().name(name).send().await;
    let found = reply.during("eks:DescribeCluster").tolerate(FailureKind::NotFound)?.and_then(|reply| reply.cluster);
    Ok(found.map(|cluster| {
        let mode = cluster.access_config.and_then(|it| it.authentication_mode);
        let admits_all = |ranges: &[String]| ranges.is_empty() || ranges.iter().any(|it| it == "0.0.0.0/0");
        Description {
            status: text(&cluster.status).unwrap_or_default(),
            endpoint: cluster.endpoint.unwrap_or_default(),
            authority: cluster.certificate_authority.and_then(|it| it.data).unwrap_or_default(),
            minor_version: cluster.version.and_then(|version| version.split('.').nth(1)?.parse().ok()),
            access_entry_mode: text(&mode.filter(|mode| *mode != AuthenticationMode::ConfigMap)),
            is_open_to_lambda: (cluster.resources_vpc_config)
                .is_some_and(|it| it.endpoint_public_access && admits_all(it.public_access_cidrs())),
        }
    }))
}

/// A cluster that is moving from IRSA to Pod Identity has both, and either may be in use.
pub async fn roles_of(config: &SdkConfig, cluster: &Cluster, namespace: &str, account: &str) -> Result<Vec<String>> {
    let (eks, name) = (Client::new(config), &cluster.facts().await?.name);
    let object: Option<Object<Ignored>> = cluster.get(&SERVICE_ACCOUNT, namespace, account).await?;
    let annotated = object.as_ref().and_then(|it| it.metadata.annotation("eks.amazonaws.com/role-arn"));
    let mut roles = Vec::from_iter(annotated.map(str::trim).filter(|role| !role.is_empty()).map(str::to_owned));
    let listing = eks.list_pod_identity_associations().cluster_name(name).namespace(namespace).service_account(account);
    for listed in listing.send().await.during("eks:ListPodIdentityAssociations")?.associations.unwrap_or_default() {
        let request =
            eks.describe_pod_identity_association().cluster_name(name).set_association_id(listed.association_id);
        let found = request.send().await.during("eks:DescribePodIdentityAssociation")?.association;
        // With a target role, that is the one which makes the calls.
        roles.extend(found.and_then(|it| it.target_role_arn.or(it.role_arn)));
    }
    Ok(roles)
}
