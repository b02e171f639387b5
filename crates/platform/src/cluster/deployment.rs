//! A controller's Deployment: how it is recognized, whether it runs, and which release.

use serde_json::Value;
use undrift_core::{
    failure::{Failure, Result},
    kubernetes::{Object, of_kind},
    lenient,
    model::{Release, Version, repository_of},
};

use super::environment::{ConfigMaps, Environment, Source, Variable};

undrift_core::object!(Deployment, DeploymentSpec, DeploymentStatus);

lenient! {
    pub struct DeploymentSpec {
        pub replicas: Option<i32>,
        pub template: Object<PodSpec>,
    }

    pub struct DeploymentStatus {
        observed_generation: Option<i64>,
        replicas: i32,
        updated_replicas: i32,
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
        pub env_from: Vec<Source>,
    }
}

impl Deployment {
    pub fn is_running(&self) -> bool {
        self.spec.replicas != Some(0) && !self.metadata.is_deleting()
    }

    pub fn service_account(&self) -> &str {
        self.spec.template.spec.service_account_name.as_deref().unwrap_or("default")
    }

    /// Pods of an earlier template may still be running.
    fn is_rolling_out(&self) -> bool {
        let DeploymentStatus { observed_generation, replicas, updated_replicas } = self.status;
        replicas > updated_replicas || observed_generation.is_some_and(|seen| seen < self.metadata.generation)
    }
}

/// What tells one controller's Deployments from all others.
pub struct ControllerProfile {
    pub name: &'static str,
    /// On the Deployment or on its pods.
    pub label: (&'static str, &'static str),
    /// Further values of that label which its Deployment may have, as may those of other programs.
    pub shared_label_values: &'static [&'static str],
    /// How its image's repository ends, in whichever registry.
    pub repositories: &'static [&'static str],
    pub container_names: &'static [&'static str],
    /// Whether its settings are variables, and not only arguments.
    pub reads_variables: bool,
    pub is_tested: fn(Version) -> bool,
}

impl ControllerProfile {
    pub(super) fn matches(&self, deployment: &Deployment) -> bool {
        self.container_in(deployment).is_some()
    }

    /// The index of the controller's container, if this is one of its Deployments.
    pub(super) fn container_in(&self, deployment: &Deployment) -> Option<usize> {
        let containers = &deployment.spec.template.spec.containers;
        let is_labelled = [&deployment.metadata, &deployment.spec.template.metadata]
            .iter()
            .any(|metadata| metadata.labels.get(self.label.0).is_some_and(|value| value == self.label.1));
        let by_label = || containers.iter().position(|it| self.has_name(it)).unwrap_or(0);
        let index = containers.iter().position(|it| self.has_image(it)).or_else(|| is_labelled.then(by_label));
        index.filter(|index| *index < containers.len())
    }

    fn has_image(&self, container: &Container) -> bool {
        self.repositories.iter().any(|ending| repository_of(&container.image).ends_with(ending))
    }

    fn has_name(&self, container: &Container) -> bool {
        self.container_names.contains(&container.name.as_str())
    }

    /// As they would be read from a cluster that holds exactly `documents`, and lets every ConfigMap be read.
    pub fn among(&self, documents: &[Value]) -> serde_json::Result<Vec<ControllerDeployment>> {
        let config_maps = ConfigMaps::among(documents)?;
        let deployments = of_kind::<Deployment>(documents, "Deployment")?.into_iter();
        Ok(deployments.filter_map(|deployment| ControllerDeployment::new(self, deployment, &config_maps)).collect())
    }
}

pub struct ControllerDeployment {
    pub deployment: Deployment,
    pub environment: Environment,
    container_index: usize,
    release: Release,
}

impl ControllerDeployment {
    pub(super) fn new(profile: &ControllerProfile, deployment: Deployment, config_maps: &ConfigMaps) -> Option<Self> {
        let container_index = profile.container_in(&deployment)?;
        let containers = &deployment.spec.template.spec.containers;
        let container = &containers[container_index];
        let mut release = Release::of_image(&container.image, profile.is_tested);
        if containers.len() > 1 && !profile.has_image(container) && !profile.has_name(container) {
            let name = profile.container_names[0];
            release.add_doubt(format!("it is not clear which container is the controller's, so name it {name}"));
        }
        if deployment.is_rolling_out() {
            release.mark_as_rolling_out();
        }
        let environment = Environment::of(&deployment, container, config_maps);
        Some(Self { deployment, environment, container_index, release })
    }

    pub fn release(&self) -> &Release {
        &self.release
    }

    pub fn container(&self) -> &Container {
        &self.deployment.spec.template.spec.containers[self.container_index]
    }

    pub fn is_running(&self) -> bool {
        self.deployment.is_running()
    }
}

/// The combined settings and release of a controller's Deployments.
pub struct InForce<Settings> {
    pub settings: Settings,
    pub release: Release,
    /// Why the controller is not running, if it is not.
    pub stopped: Option<&'static str>,
}

/// The settings that the running ones among `installed` agree on.
///
/// `read` is given a Deployment, if there is one, and adds to its release the settings that it could not read.
pub fn settings_in_force<Settings: PartialEq>(
    installed: &[&ControllerDeployment],
    remedy: &str,
    read: impl Fn(Option<&ControllerDeployment>, &mut Release) -> Result<Settings>,
) -> Result<InForce<Settings>> {
    let running = Vec::from_iter(installed.iter().copied().filter(|it| it.is_running()));
    let (candidates, stopped) = match (installed, &running[..]) {
        ([], _) => (installed, Some("the controller's Deployment was not found, so undrift only reports")),
        (_, []) => (installed, Some("the controller is scaled to zero, so undrift only reports")),
        (_, running) => (running, None),
    };
    let read = |candidate: Option<&ControllerDeployment>| {
        let mut release = candidate.map_or_else(|| Release::of_image("", |_| false), |it| it.release.clone());
        Ok::<_, Failure>((read(candidate, &mut release)?, release))
    };
    let (settings, mut release) = read(candidates.first().copied())?;
    for other in candidates.iter().skip(1) {
        let (other_settings, other_release) = read(Some(other))?;
        if other_settings != settings {
            let problem = format!("several Deployments of the controller have different settings; {remedy}");
            return Err(Failure::new(problem));
        }
        release = release.beside(other_release);
    }
    Ok(InForce { settings, release, stopped })
}
