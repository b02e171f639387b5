//! A controller's Deployment: whether it runs, and where its settings are.

use super::{Ignored, Object, lenient};
use crate::failure::{Failure, Result};

pub type Deployment = Object<DeploymentSpec>;

lenient! {
    pub struct DeploymentSpec {
        pub replicas: Option<i32>,
        pub template: Object<PodSpec>,
    }

    pub struct PodSpec {
        pub containers: Vec<Container>,
        pub service_account_name: Option<String>,
    }

    pub struct Container {
        pub name: String,
        pub image: String,
        pub command: Vec<String>,
        pub args: Vec<String>,
        pub env: Vec<Variable>,
        pub env_from: Vec<Ignored>,
    }

    pub struct Variable {
        pub name: String,
        pub value: Option<String>,
        pub value_from: Option<Ignored>,
    }
}

impl Deployment {
    pub fn is_running(&self) -> bool {
        self.spec.replicas != Some(0) && !self.metadata.is_deleting()
    }

    /// The container with one of these names, or else the first.
    pub fn container(&self, names: &[&str]) -> Option<&Container> {
        let containers = &self.spec.template.spec.containers;
        containers.iter().find(|container| names.contains(&container.name.as_str())).or(containers.first())
    }
}

/// The settings that the running ones among `installed` agree on.
///
/// `read` is given a Deployment, if there is one, and the reason why the controller is not running, if it is not.
pub fn settings_in_force<Settings: PartialEq>(
    installed: &[&Deployment],
    remedy: &str,
    read: impl Fn(Option<&Deployment>, Option<&'static str>) -> Result<Settings>,
) -> Result<Settings> {
    let running: Vec<&Deployment> = installed.iter().copied().filter(|deployment| deployment.is_running()).collect();
    let (candidates, stopped) = match (installed, &running[..]) {
        ([], _) => return read(None, Some("the controller's Deployment was not found, so undrift only reports")),
        (_, []) => (installed, Some("the controller is scaled to zero, so undrift only reports")),
        (_, running) => (running, None),
    };
    let mut settings =
        candidates.iter().map(|deployment| read(Some(deployment), stopped)).collect::<Result<Vec<_>>>()?;
    settings.dedup();
    (settings.pop().filter(|_| settings.is_empty()))
        .ok_or_else(|| Failure::new(format!("several Deployments of the controller have different settings; {remedy}")))
}
