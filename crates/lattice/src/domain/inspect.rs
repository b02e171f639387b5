//! Lattice, for the command line.

use std::collections::BTreeMap;

use futures::try_join;
use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    domain::Outline,
    failure::{Failure, Result},
    model::{Adoption, Difference, Finding, Owner, OwnerKind, json},
    text::counted,
};
use undrift_engine::{ControllerChecks, DoctorNames, Install, Snapshot, async_trait};
use undrift_platform::cluster::Search;

use super::Lattice;
use crate::{
    adopt::{self, Sources},
    controller::{Controller, PROFILE},
    desired::{self, Certificate, Desired, Policies, VpcAssociation},
    kinds,
    memory::Memory,
    model::{Action, Match, Tags},
    objects::Objects,
    paths::group_path,
    step::Step,
};

impl Lattice {
    pub async fn owners_with_targets_on(&self, node: &str) -> Result<Vec<Owner>> {
        let objects = Objects::of_cluster(&self.cluster, &self.controller_namespace).await?;
        let is_on_it = |namespace: &str, service: &str| {
            let slices = objects.slices.get(&(namespace.to_owned(), service.to_owned())).into_iter().flatten();
            slices.flat_map(|slice| &slice.endpoints).any(|endpoint| endpoint.node_name.as_deref() == Some(node))
        };
        let exports = objects.exports.all().filter(|it| is_on_it(&it.metadata.namespace, it.service_name()));
        let exports = exports.map(|it| Owner::new(kinds::SERVICE_EXPORT, &it.metadata.namespace, &it.metadata.name));
        let routes = objects.routes.iter().filter(|(_, route)| {
            route.backend_refs().any(|it| it.kind() == "Service" && is_on_it(it.namespace(route), &it.name))
        });
        Ok(routes.map(|(owner, _)| owner.clone()).chain(exports).collect())
    }

    pub(super) async fn read_ahead(&self, owner: &Owner) -> Result<(Objects, Controller)> {
        let (mut objects, controller) = self.read_for(owner).await?;
        objects.presume_taken_up();
        Ok((objects, controller))
    }

    pub(super) async fn edits_to_adopt(
        &self,
        owner: &Owner,
        snapshot: &Snapshot<Self>,
        findings: &[Finding],
    ) -> Result<Adoption> {
        let (cluster, Owner { kind, namespace, name }) = (&self.cluster, owner);
        let (object, group_policies, auth_policies, vpc_policies) = try_join!(
            cluster.get::<Value>(kinds::object_of(*kind), namespace, name),
            cluster.list(&kinds::GROUP_POLICY, "", None),
            cluster.list(&kinds::AUTH_POLICY, namespace, None),
            cluster.list(&kinds::VPC_POLICY, namespace, None),
        )?;
        let (objects, controller) = self.read_ahead(owner).await?;
        let is_current = |object: &Value| {
            objects.routes.get(owner).is_none_or(|route| object["metadata"]["generation"] == route.metadata.generation)
        };
        let object =
            object.filter(is_current).ok_or(Failure::new(format!("{owner} has just changed; run this again")))?;
        let sources = Sources { object, group_policies, auth_policies, vpc_policies, objects, controller };
        Ok(adopt::adopt(owner, &sources, &snapshot.spec.desired, &snapshot.live, &snapshot.memory, findings))
    }
}

#[async_trait(?Send)]
impl ControllerChecks for Lattice {
    fn names(&self) -> DoctorNames {
        DoctorNames {
            controller: PROFILE.name,
            rule_checks: &["Lattice rule"],
            controller_check: "Lattice controller",
            tags_check: "Lattice tags",
        }
    }

    async fn installs(&self) -> Result<Vec<Install>> {
        let deployments = self.cluster.controllers(&PROFILE, &self.controller_namespace, Search::Full).await?;
        let Controller { release, .. } =
            Controller::read(&deployments, &self.cluster.facts().await?, self.controller_cluster_name.as_deref())?;
        Ok(deployments.iter().filter(|it| it.is_running()).map(|it| Install::of(it, release.clone())).collect())
    }

    fn tags_resources_of(&self, kind: OwnerKind) -> bool {
        ![kinds::GATEWAY, kinds::SERVICE_NETWORK].contains(&kind)
    }

    async fn tags(&self, arn: &str) -> Result<Tags> {
        self.api.tags(arn).await
    }

    async fn set_tag(&self, arn: &str, key: &str, value: Option<&str>) -> Result<()> {
        let (arn, key) = (arn.to_owned(), key.to_owned());
        let step = match value {
            Some(value) => Step::Tag { arn, tags: [(key, value.to_owned())].into(), reclaims: false },
            None => Step::Untag { arn, keys: vec![key] },
        };
        self.api.apply(&self.cluster, &step).await.map(drop)
    }
}

fn in_words(field: &str, sides: [Option<impl ToString>; 2]) -> Difference {
    let [desired, live] = sides.map(|side| side.map(|side| side.to_string()));
    Difference::new(field, desired, live)
}

fn with_names(action: Action, memory: &Memory) -> Action {
    action.map_groups(|id| {
        let name = memory.path_of(id).and_then(|path| path.last_segment().rsplit(' ').next());
        name.or(memory.backend_names.get(id).map(String::as_str)).unwrap_or(id).to_owned()
    })
}

fn service(service: &desired::Service) -> Outline {
    let mut outline = Outline::new(format!("service {}", service.name));
    outline.extend(service.custom_domain.iter().map(|domain| format!("custom domain {domain}")));
    outline.extend(match &service.certificate {
        Certificate::None => None,
        Certificate::Arn(arn) => Some(format!("certificate {arn}")),
        Certificate::Discover(host) => Some(format!("certificate for {host}, from ACM")),
    });
    outline.extend(policies(&service.policies));
    outline.extend(service.networks.iter().map(|network| format!("association with {network}")));
    outline.extend(service.listeners.iter().map(|listener| {
        let rules =
            listener.rules.iter().map(|rule| format!("rule {}, {}: {}", rule.priority, rule.matcher, rule.action));
        Outline::new(format!("listener {}:{}", listener.protocol, listener.port))
            .with_leaves(rules.chain([format!("otherwise: {}", listener.default_action)]))
    }));
    outline
}

fn network(network: &desired::Network) -> Outline {
    let association = match &network.vpc_association {
        VpcAssociation::Undeclared => None,
        VpcAssociation::Unwanted => Some("no association with the cluster's VPC".to_owned()),
        VpcAssociation::Wanted { security_groups, .. } => {
            Some(format!("association with the cluster's VPC, security groups {}", json(security_groups)))
        }
    };
    Outline::new(format!("service network {}", network.name))
        .with_leaves(policies(&network.policies).chain(association))
}

fn policies(policies: &Policies) -> impl Iterator<Item = String> {
    let auth = policies.auth.iter().map(|_| "IAM auth, with a policy".to_owned());
    auth.chain(policies.logs.iter().map(|log| format!("access log to {}", log.destination)))
}

fn group(group: &desired::Group) -> Outline {
    let check = match (&group.health_check.path, group.health_check.enabled) {
        (Some(path), Some(true)) => format!("health check on {path}"),
        (None, Some(true)) => "health check".to_owned(),
        _ => "no health check".to_owned(),
    };
    let targets = group.targets.iter().map(|targets| counted(targets.len(), "target"));
    let protocol = [Some(&group.config.protocol), group.protocol_version.as_ref()].into_iter().flatten().cloned();
    Outline::new(format!("{} ({})", group_path(group), Vec::from_iter(protocol).join(", ")))
        .with_leaves([check].into_iter().chain(targets))
}

pub fn outline(desired: &Desired) -> Vec<Outline> {
    let (service, network) = (desired.service.iter().map(service), desired.network.iter().map(network));
    service.chain(network).chain(desired.groups.iter().map(group)).collect()
}

pub fn readable(memory: &Memory, difference: &Difference) -> Vec<Difference> {
    let Difference { field, desired, live } = difference;
    let named = |value: &Value| Some(with_names(Action::deserialize(value).ok()?, memory));
    let sides = match field.as_str() {
        "action" | "defaultAction" => [desired, live].map(named),
        "match" => return vec![in_words(field, [desired, live].map(|it| Option::<Match>::deserialize(it).ok()?))],
        _ => return vec![difference.clone()],
    };
    let weights = |action: &Option<Action>| {
        let shares = action.as_ref()?.shares();
        let weights = BTreeMap::from_iter(shares.iter().map(|it| (it.target_group.clone(), it.weight)));
        (weights.len() == shares.len() && !shares.is_empty()).then_some(weights)
    };
    match sides.each_ref().map(weights) {
        [Some(desired), Some(live)] if desired.keys().eq(live.keys()) => (desired.into_iter().zip(live.into_values()))
            .filter(|((_, desired), live)| desired != live)
            .map(|((group, desired), live)| Difference::new(format!("weight of {group}"), desired, live))
            .collect(),
        _ => vec![in_words(field, sides)],
    }
}
