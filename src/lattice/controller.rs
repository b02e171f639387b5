//! The controller's settings that change desired state, read from its Deployment.

use serde::Serialize;

use super::{
    model::{Tags, key},
    releases,
};
use crate::{
    cluster::{Container, Deployment, Facts, settings_in_force},
    failure::{Failure, Result},
    release::Release,
};

pub const NAME: &str = "Gateway API Controller";
pub const CONTAINER: &str = "manager";

#[derive(Debug, PartialEq)]
pub struct Controller {
    pub identity: Identity,
    pub release: Release,
    /// The network that every service joins, whatever its Gateways are called.
    pub network_override: Option<String>,
    /// Why the controller is not running, if it is not.
    pub stopped: Option<&'static str>,
}

/// The cluster as the controller's tags name it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    pub account: String,
    pub cluster: String,
    pub vpc: String,
}

impl Identity {
    pub fn managed_by(&self) -> String {
        format!("{}/{}/{}", self.account, self.cluster, self.vpc)
    }

    /// All that the controller puts on a resource that it creates.
    pub fn full_tags(&self, identity: &Tags, extra: &Tags) -> Tags {
        let mut tags = extra.clone();
        tags.extend(identity.clone());
        tags.insert(key::MANAGED_BY.to_owned(), self.managed_by());
        tags
    }
}

impl Controller {
    /// What the Deployment leaves empty, the controller takes from its node, which gives what EKS says.
    pub fn read(deployments: &[Deployment], eks: &Facts, cluster_name: Option<&str>) -> Result<Self> {
        let installed: Vec<&Deployment> = deployments.iter().filter(|it| is_controller(it)).collect();
        let remedy = "set UNDRIFT_CONTROLLER_NAMESPACE to the namespace of the one that counts";
        settings_in_force(&installed, remedy, |deployment, stopped| {
            let container = deployment.and_then(|deployment| deployment.container(&[CONTAINER]));
            let setting = |name, default: &str| Ok(variable(container, name)?.unwrap_or(default).to_owned());
            let identity = Identity {
                account: setting("AWS_ACCOUNT_ID", &eks.account)?,
                cluster: cluster_name.map_or_else(|| setting("CLUSTER_NAME", &eks.name), |name| Ok(name.to_owned()))?,
                vpc: setting("CLUSTER_VPC_ID", &eks.vpc)?,
            };
            let network_override = match setting("ENABLE_SERVICE_NETWORK_OVERRIDE", "")?.eq_ignore_ascii_case("true") {
                true => variable(container, "DEFAULT_SERVICE_NETWORK")?.map(str::to_owned),
                false => None,
            };
            let release = Release::of_image(container.map_or("", |it| &it.image), releases::is_tested);
            Ok(Self { identity, release, network_override, stopped })
        })
    }
}

pub fn is_controller(deployment: &Deployment) -> bool {
    deployment.spec.template.metadata.labels.get("control-plane").is_some_and(|label| label == "gateway-api-controller")
}

fn variable<'c>(container: Option<&'c Container>, name: &str) -> Result<Option<&'c str>> {
    let Some(container) = container else { return Ok(None) };
    let variable = container.env.iter().rfind(|variable| variable.name == name);
    if variable.map_or(!container.env_from.is_empty(), |variable| variable.value_from.is_some()) {
        return Err(Failure::new(format!(
            "the controller may take {name} from a ConfigMap or a Secret, which undrift does not read; \
             give it a literal value in the controller's Deployment, even an empty one"
        )));
    }
    Ok(variable.and_then(|variable| variable.value.as_deref()).filter(|value| !value.is_empty()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn deployment(replicas: i32, env: Value) -> Deployment {
        let template = json!({
            "metadata": {"labels": {"control-plane": "gateway-api-controller"}},
            "spec": {"containers": [{"name": "proxy"}, {"name": "manager", "env": env}]},
        });
        serde_json::from_value(json!({"spec": {"replicas": replicas, "template": template}})).unwrap()
    }

    fn read(deployments: &[Deployment], cluster_name: Option<&str>) -> Result<Controller> {
        let eks = Facts { name: "eks".to_owned(), account: "1".to_owned(), vpc: "vpc-1".to_owned() };
        Controller::read(deployments, &eks, cluster_name)
    }

    #[test]
    fn the_parameter_beats_the_deployment_which_beats_eks() {
        let named = |name: &str| [deployment(2, json!([{"name": "CLUSTER_NAME", "value": name}]))];
        let managed_by =
            |deployments: &[Deployment], parameter| read(deployments, parameter).unwrap().identity.managed_by();
        assert_eq!(managed_by(&named(""), None), "1/eks/vpc-1");
        assert_eq!(managed_by(&named("blue"), None), "1/blue/vpc-1");
        assert_eq!(managed_by(&named("blue"), Some("green")), "1/green/vpc-1");
    }

    #[test]
    fn override_mode_needs_both_of_its_settings() {
        for (network, flag, expected) in [("mesh", "TRUE", Some("mesh")), ("mesh", "1", None), ("", "true", None)] {
            let env = json!([
                {"name": "DEFAULT_SERVICE_NETWORK", "value": network},
                {"name": "ENABLE_SERVICE_NETWORK_OVERRIDE", "value": flag},
            ]);
            assert_eq!(read(&[deployment(1, env)], None).unwrap().network_override.as_deref(), expected);
        }
    }

    #[test]
    fn settings_that_cannot_be_known_are_not_guessed() {
        let indirect = deployment(1, json!([{"name": "CLUSTER_VPC_ID", "valueFrom": {"configMapKeyRef": {}}}]));
        assert!(read(&[indirect], None).unwrap_err().message.contains("CLUSTER_VPC_ID"));

        let other = |replicas| deployment(replicas, json!([{"name": "CLUSTER_NAME", "value": "other"}]));
        assert!(read(&[deployment(1, json!([])), other(1)], None).unwrap_err().message.contains("several"));
        assert_eq!(read(&[deployment(1, json!([])), other(0)], None).unwrap().identity.cluster, "eks");
    }
}
