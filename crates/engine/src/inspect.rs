//! What `undrift doctor` asks a domain about its controller.

use std::collections::BTreeMap;

use async_trait::async_trait;
use undrift_core::{
    failure::Result,
    model::{OwnerKind, Release},
};
use undrift_platform::cluster::ControllerDeployment;

#[async_trait(?Send)]
pub trait ControllerChecks {
    fn names(&self) -> DoctorNames;

    /// The controller's Deployments that are meant to be running.
    async fn installs(&self) -> Result<Vec<Install>>;

    /// Whether every owner of this kind has a resource with an ownership tag.
    fn tags_resources_of(&self, _kind: OwnerKind) -> bool {
        true
    }

    async fn tags(&self, arn: &str) -> Result<BTreeMap<String, String>>;

    /// The canary's hand change. `None` removes the tag.
    async fn set_tag(&self, arn: &str, key: &str, value: Option<&str>) -> Result<()>;
}

pub struct DoctorNames {
    pub controller: &'static str,
    /// The labels of its checks, with a rule for each event source.
    pub rule_checks: &'static [&'static str],
    pub controller_check: &'static str,
    pub tags_check: &'static str,
}

pub struct Install {
    pub namespace: String,
    pub name: String,
    pub service_account: String,
    /// Combined with the release of any other Deployment that manages the same objects.
    pub release: Release,
}

impl Install {
    pub fn of(ControllerDeployment { deployment, .. }: &ControllerDeployment, release: Release) -> Self {
        let (namespace, name) = (deployment.metadata.namespace.clone(), deployment.metadata.name.clone());
        Self { namespace, name, service_account: deployment.service_account().to_owned(), release }
    }
}
