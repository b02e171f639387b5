//! The controller's settings that change desired state, read from its Deployment.

use serde::{Deserialize, Serialize};
use undrift_core::{failure::Result, model::Release};
use undrift_platform::cluster::{ControllerDeployment, ControllerProfile, Facts, InForce, settings_in_force};

use crate::{
    model::{Tags, key},
    releases,
};

pub const PROFILE: ControllerProfile = ControllerProfile {
    name: "Gateway API Controller",
    label: ("control-plane", "gateway-api-controller"),
    // As its Helm chart has it.
    shared_label_values: &["controller"],
    repositories: &["aws-gateway-controller", "aws-gateway-api-controller", "aws-application-networking-k8s"],
    container_names: &["manager"],
    reads_variables: true,
    is_tested: releases::is_tested,
};

const CLUSTER_NAME: &str = "CLUSTER_NAME";
const DEFAULT_NETWORK: &str = "DEFAULT_SERVICE_NETWORK";
const OVERRIDE: &str = "ENABLE_SERVICE_NETWORK_OVERRIDE";

#[derive(Debug, PartialEq)]
pub struct Controller {
    pub identity: Identity,
    /// Then `identity` has the name that EKS gives, which the controller may not use.
    pub is_cluster_name_unread: bool,
    pub release: Release,
    /// The network that every service joins, whatever its Gateways are called.
    pub network_override: Option<String>,
    /// Why the controller is not running, if it is not.
    pub stopped: Option<&'static str>,
}

/// The cluster as the controller's tags name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub account: String,
    pub cluster: String,
    pub vpc: String,
}

impl Identity {
    pub fn managed_by(&self) -> String {
        format!("{}/{}/{}", self.account, self.cluster, self.vpc)
    }

    pub fn cluster_in(managed_by: &str) -> Option<&str> {
        Some(managed_by.split_once('/')?.1.rsplit_once('/')?.0)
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
    pub fn read(deployments: &[ControllerDeployment], eks: &Facts, cluster_name: Option<&str>) -> Result<Self> {
        let remedy = "set UNDRIFT_CONTROLLER_NAMESPACE to the namespace of the one that counts";
        let InForce { settings: (identity, is_cluster_name_unread, network_override), release, stopped } =
            settings_in_force(&Vec::from_iter(deployments), remedy, |deployment, release| {
                let mut variables = Variables { deployment, release };
                let (cluster, is_cluster_name_unread) = match cluster_name {
                    Some(name) => (name.to_owned(), false),
                    None => (variables.get_or(CLUSTER_NAME, &eks.name)?, variables.peek(CLUSTER_NAME).is_none()),
                };
                let identity = Identity {
                    account: variables.get_or("AWS_ACCOUNT_ID", &eks.account)?,
                    cluster,
                    vpc: variables.get_or("CLUSTER_VPC_ID", &eks.vpc)?,
                };
                Ok((identity, is_cluster_name_unread, variables.network_override()?))
            })?;
        Ok(Self { identity, is_cluster_name_unread, release, network_override, stopped })
    }
}

struct Variables<'a> {
    deployment: Option<&'a ControllerDeployment>,
    release: &'a mut Release,
}

impl Variables<'_> {
    /// Empty if it is not set, and `None` if it cannot be read.
    fn peek(&self, name: &str) -> Option<&str> {
        self.deployment.map_or(Some(""), |it| it.environment.get(name).ok().map(Option::unwrap_or_default))
    }

    /// The default also stands in for a value that cannot be read, which makes the release untested.
    fn get_or(&mut self, name: &str, default: &str) -> Result<String> {
        if let Some(Err(why)) = self.deployment.map(|it| it.environment.get(name)) {
            why.note_in(self.release, name)?;
        }
        Ok(self.peek(name).filter(|value| !value.is_empty()).unwrap_or(default).to_owned())
    }

    /// It takes both settings, so one that is off makes the other irrelevant.
    fn network_override(&mut self) -> Result<Option<String>> {
        let is_on = |switch: &str| switch.eq_ignore_ascii_case("true");
        if self.peek(OVERRIDE).is_some_and(|switch| !is_on(switch)) || self.peek(DEFAULT_NETWORK) == Some("") {
            return Ok(None);
        }
        let (switch, network) = (self.get_or(OVERRIDE, "")?, self.get_or(DEFAULT_NETWORK, "")?);
        Ok((is_on(&switch) && !network.is_empty()).then_some(network))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const IMAGE: &str = "registry.invalid/aws-gateway-controller:v2.1.3";

    fn deployment(replicas: i32, env: Value) -> Value {
        let containers = json!([{"name": "proxy"}, {"name": "manager", "image": IMAGE, "env": env}]);
        json!({"kind": "Deployment", "spec": {"replicas": replicas, "template": {"spec": {"containers": containers}}}})
    }

    fn read(documents: &[Value], cluster_name: Option<&str>) -> Result<Controller> {
        let eks = Facts { name: "eks".to_owned(), account: "1".to_owned(), vpc: "vpc-1".to_owned() };
        Controller::read(&PROFILE.among(documents).unwrap(), &eks, cluster_name)
    }

    /// `secret` stands for a value from a Secret.
    fn variable(name: &str, value: &str) -> Value {
        match value {
            "secret" => json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "settings"}}}),
            _ => json!({"name": name, "value": value}),
        }
    }

    #[test]
    fn the_parameter_beats_the_deployment_which_beats_eks() {
        for (value, parameter, expected, is_unread) in [
            ("", None, "1/eks/vpc-1", false),
            ("blue", None, "1/blue/vpc-1", false),
            ("blue", Some("green"), "1/green/vpc-1", false),
            ("secret", Some("green"), "1/green/vpc-1", false),
            ("secret", None, "1/eks/vpc-1", true),
        ] {
            let controller = read(&[deployment(2, json!([variable(CLUSTER_NAME, value)]))], parameter).unwrap();
            assert_eq!((&*controller.identity.managed_by(), controller.is_cluster_name_unread), (expected, is_unread));
            assert_eq!(controller.release.why_untested.is_some_and(|why| why.contains(CLUSTER_NAME)), is_unread);
        }
    }

    #[test]
    fn override_mode_needs_both_of_its_settings() {
        for (network, switch, expected, is_tested) in [
            ("mesh", "TRUE", Some("mesh"), true),
            ("mesh", "1", None, true),
            ("", "true", None, true),
            ("secret", "", None, true),
            ("", "secret", None, true),
            ("secret", "true", None, false),
            ("mesh", "secret", None, false),
        ] {
            let env = json!([variable(DEFAULT_NETWORK, network), variable(OVERRIDE, switch)]);
            let Controller { network_override, release, .. } = read(&[deployment(1, env)], None).unwrap();
            assert_eq!((network_override.as_deref(), release.why_untested.is_none()), (expected, is_tested));
        }
    }

    #[test]
    fn deployments_that_run_have_to_agree() {
        let other = |replicas| deployment(replicas, json!([variable(CLUSTER_NAME, "other")]));
        assert!(read(&[deployment(1, json!([])), other(1)], None).unwrap_err().message.contains("several"));
        assert_eq!(read(&[deployment(1, json!([])), other(0)], None).unwrap().identity.cluster, "eks");
    }

    #[test]
    fn the_container_is_found_by_its_image_or_else_by_label_and_name() {
        let flattened = "mirror.invalid:5000/ecr-aws-gateway-controller:v2.1.3";
        // Whether it is found, and whether it is tested.
        let cases: [(&str, &[(&str, &str)], _); 7] = [
            ("", &[("manager", "proxy:v0.8.0"), ("main", flattened)], (true, true)),
            ("", &[("manager", "aws-gateway-controller/exporter:v2.1.3")], (false, false)),
            ("controller", &[("manager", "other-controller:v2.1.3")], (false, false)),
            ("gateway-api-controller", &[("proxy", "proxy:v0.8.0"), ("manager", "renamed:v2.1.3")], (true, true)),
            ("gateway-api-controller", &[("main", "renamed:v2.1.3")], (true, true)),
            ("gateway-api-controller", &[("proxy", "proxy:v2.1.3"), ("main", "renamed:v9.0.0")], (true, false)),
            ("gateway-api-controller", &[], (false, false)),
        ];
        for (label, containers, expected) in cases {
            let listed = Vec::from_iter(containers.iter().map(|(name, image)| json!({"name": name, "image": image})));
            let template = json!({"metadata": {"labels": {"control-plane": label}}, "spec": {"containers": listed}});
            let found = read(&[json!({"kind": "Deployment", "spec": {"template": template}})], None).unwrap();
            assert_eq!((found.stopped.is_none(), found.release.why_untested.is_none()), expected, "{containers:?}");
        }
    }

    #[test]
    fn a_release_is_untested_while_older_pods_may_run() {
        for (status, is_tested) in [
            (json!({}), true),
            (json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2}), true),
            (json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2}), false),
            (json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 2}), false),
            (json!({"observedGeneration": 2, "replicas": 2}), false),
        ] {
            let mut rolling = deployment(2, json!([]));
            (rolling["metadata"], rolling["status"]) = (json!({"generation": 2}), status.clone());
            assert_eq!(read(&[rolling], None).unwrap().release.why_untested.is_none(), is_tested, "{status}");
        }
    }
}
