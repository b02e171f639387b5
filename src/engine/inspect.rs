//! What the command line needs from a kind of AWS resource, beyond what the path does.

use std::collections::BTreeMap;

use super::{Declared, Domain, Wants};
use crate::{
    adoption::Adoption, cluster::ControllerDeployment, drift::Difference, failure::Result, owner::Owner,
    release::Release, report::Finding,
};

pub type Outline = termtree::Tree<String>;

/// For `audit` and `explain`.
pub trait Show: Domain {
    /// What `desired` will be once the controller has taken up the latest edits. No write may rest on it.
    async fn intended(&self, owner: &Owner) -> Result<Declared<Self::Desired>> {
        self.desired(owner).await
    }

    fn outline(desired: &Self::Desired) -> Vec<Outline>;

    /// The same difference, in the manifest's words and not AWS's ids.
    fn for_people(_memory: &Self::Memory, difference: &Difference) -> Vec<Difference> {
        vec![difference.clone()]
    }
}

/// For `adopt` and `doctor`.
pub trait Inspect: Show {
    const CONTROLLER: &str;

    /// The edits that would declare the live side of `findings`.
    async fn adopt(&self, owner: &Owner, sight: &Sight<Self>, findings: &[Finding]) -> Result<Adoption>;

    /// `None` for an owner with no resource that tags tie to this cluster.
    fn marking(desired: &Self::Desired, live: &Self::Live) -> Option<Marking>;

    async fn tags(&self, arn: &str) -> Result<BTreeMap<String, String>>;

    /// The step that sets a tag, or removes it.
    fn tagging(arn: &str, key: &str, value: Option<&str>) -> Self::Step;

    /// The controller's Deployments that are meant to be running.
    async fn installs(&self) -> Result<Vec<Install>>;
}

/// One look at an owner.
pub struct Sight<D: Domain> {
    pub wants: Wants<D::Desired>,
    pub live: D::Live,
    pub memory: D::Memory,
}

/// The tag that says which cluster a resource belongs to.
pub struct Marking {
    pub arn: String,
    pub key: &'static str,
    pub ours: String,
    pub found: Option<String>,
}

pub struct Install {
    pub namespace: String,
    pub name: String,
    pub service_account: String,
    /// With that of any other Deployment which looks after the same objects.
    pub release: Release,
}

impl Install {
    pub fn of(ControllerDeployment { deployment, .. }: &ControllerDeployment, release: Release) -> Self {
        Self {
            namespace: deployment.metadata.namespace.clone(),
            name: deployment.metadata.name.clone(),
            service_account: deployment.service_account().to_owned(),
            release,
        }
    }
}
