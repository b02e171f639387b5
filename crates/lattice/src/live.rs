//! What Lattice holds for one owner, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use undrift_core::{failure::Result, model::Owner};

use crate::{
    auth_policy,
    certificate::Certificate,
    model::{Action, GroupConfig, HealthCheck, Match, Tags, Target},
};

#[derive(Debug, Default)]
pub struct Live {
    /// The service with the wanted name, whoever it belongs to.
    pub service: Option<Service>,
    /// Other services that were hinted at.
    pub other_services: Vec<ResourceMeta>,
    /// Every group that the service uses, or that could be the owner's.
    pub groups: Vec<Group>,
    pub network: Option<Network>,
    /// The ids that each network name, where one had to be looked up, stands for.
    pub lookups: BTreeMap<String, Vec<String>>,
    /// ACM's certificates, if one had to be discovered.
    pub certificates: Option<Vec<Certificate>>,
    /// The auth policies in force on our networks, by network id. They are read only for a rebuilt service.
    pub network_policies: BTreeMap<String, String>,
    /// The health of other owners' groups, by id, if a repair would send them traffic.
    pub other_health: BTreeMap<String, Health>,
    /// Another cluster that may have taken the service over. It is looked for only if no `ManagedBy` can tell.
    pub possible_new_manager: Option<String>,
}

impl Live {
    pub fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.service.iter().flat_map(|service| &service.listeners)
    }

    pub fn groups_in_use(&self) -> BTreeSet<&String> {
        let actions = self.listeners().flat_map(|it| it.rules.iter().map(|it| &it.action).chain([&it.default_action]));
        actions.flat_map(Action::groups).collect()
    }

    /// `None` if the group's targets have not been read.
    pub fn health_of(&self, id: &str) -> Option<Health> {
        let group = self.groups.iter().find(|group| group.meta.id == id);
        group.and_then(|group| group.health).or(self.other_health.get(id).copied())
    }
}

/// Whether a target group can take traffic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    /// Lattice does not check the targets of a group that no rule uses, so this is not to say that they are well.
    Usable,
    Empty,
    Unhealthy,
    Gone,
}

#[derive(Debug, Default)]
pub struct Targets {
    pub registered: BTreeSet<Target>,
    pub draining: BTreeSet<Target>,
    /// How many of the registered ones fail their health checks.
    pub unhealthy: usize,
}

impl Targets {
    pub fn health(&self) -> Health {
        match self.registered.len() {
            0 => Health::Empty,
            all if all == self.unhealthy => Health::Unhealthy,
            _ => Health::Usable,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Active,
    Creating,
    Updating,
    Deleting,
    CreateFailed,
    UpdateFailed,
    DeleteFailed,
}

#[derive(Clone, Debug, Default)]
pub struct ResourceMeta {
    pub id: String,
    pub arn: String,
    pub name: String,
    pub tags: Tags,
}

impl ResourceMeta {
    /// The CloudFormation stack that made it. Nobody else can set this tag.
    pub fn stack(&self) -> Option<&String> {
        self.tags.get("aws:cloudformation:stack-name")
    }
}

#[derive(Debug)]
pub struct Service {
    pub meta: ResourceMeta,
    pub status: Status,
    pub dns_name: Option<String>,
    pub custom_domain: Option<String>,
    pub certificate: Option<String>,
    pub timeouts: Timeouts,
    /// Another route of this cluster, which exists and which the service's tags name.
    pub other_route: Option<Owner>,
    /// These three are empty unless the service is active.
    pub access: Access,
    pub listeners: Vec<Listener>,
    pub associations: Vec<Association>,
}

/// In seconds. Lattice leaves out one that was never set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    pub idle: Option<i32>,
    pub max_request_duration: Option<i32>,
}

impl Timeouts {
    /// These, with the values of `earlier` wherever these are at Lattice's default.
    pub fn with_defaults_from(self, earlier: Self) -> Self {
        let choose = |own: Option<i32>, earlier: Option<i32>, default| {
            let chosen = |value: Option<i32>| value.filter(|value| *value != default);
            chosen(own).or(chosen(earlier)).or(own)
        };
        Self {
            idle: choose(self.idle, earlier.idle, 60),
            max_request_duration: choose(self.max_request_duration, earlier.max_request_duration, 900),
        }
    }
}

/// What services and networks both have.
#[derive(Debug)]
pub struct Access {
    pub auth: Auth,
    pub logs: Vec<Log>,
    /// RAM shares by ARN. They matter only to a rebuild, so a failure to read them stops nothing else.
    pub shares: Result<BTreeMap<String, Status>>,
}

impl Default for Access {
    fn default() -> Self {
        Self { auth: Auth::default(), logs: Vec::new(), shares: Ok(BTreeMap::new()) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Auth {
    /// The auth type is `AWS_IAM`, under which no policy means that all is denied.
    pub iam: bool,
    pub policy: Option<String>,
}

impl Auth {
    pub fn type_name(&self) -> &'static str {
        if self.iam { "AWS_IAM" } else { "NONE" }
    }

    pub fn parsed_policy(&self) -> Option<Value> {
        self.policy.as_deref().map(auth_policy::parse)
    }

    pub fn has_policy(&self, policy: &str) -> bool {
        self.policy.as_ref().is_some_and(|own| auth_policy::is_same(own, policy))
    }

    /// Whether its policy may refuse someone whom that of `earlier` let in.
    pub fn may_keep_out_some_of(&self, earlier: &Self) -> bool {
        let policies = self.policy.as_ref().zip(earlier.policy.as_ref()).filter(|_| self.iam && earlier.iam);
        policies.is_some_and(|(own, earlier)| !auth_policy::is_as_tight(earlier, own))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.iam == other.iam && other.policy.as_ref().map_or(self.policy.is_none(), |policy| self.has_policy(policy))
    }
}

#[derive(Debug)]
pub struct Log {
    pub meta: ResourceMeta,
    pub destination: String,
}

#[derive(Debug)]
pub struct Listener {
    pub meta: ResourceMeta,
    pub port: i32,
    pub protocol: String,
    pub default_action: Action,
    pub rules: Vec<Rule>,
}

#[derive(Debug)]
pub struct Rule {
    pub meta: ResourceMeta,
    pub priority: i32,
    pub matcher: Match,
    pub action: Action,
}

#[derive(Debug)]
pub struct Association {
    /// Named after its network. It has no tags if another account made it.
    pub meta: ResourceMeta,
    pub status: Status,
    pub network_id: String,
    pub network_arn: String,
    /// The account that made it, unless that is ours.
    pub made_by: Option<String>,
}

impl Association {
    pub fn joins(&self, network: &str) -> bool {
        self.meta.name == network || self.network_id == network
    }
}

#[derive(Debug)]
pub struct Group {
    pub meta: ResourceMeta,
    pub status: Status,
    /// `None` for a group whose targets are not IP addresses.
    pub config: Option<GroupConfig>,
    pub protocol_version: Option<String>,
    pub health_check: HealthCheck,
    pub service_arns: Vec<String>,
    /// Read only for a group that could be the owner's.
    pub targets: BTreeSet<Target>,
    pub draining: BTreeSet<Target>,
    pub health: Option<Health>,
}

impl Group {
    pub fn with(self, targets: Targets) -> Self {
        Self { health: Some(targets.health()), targets: targets.registered, draining: targets.draining, ..self }
    }
}

#[derive(Debug, Default)]
pub struct Network {
    pub meta: ResourceMeta,
    /// The account that shares it with us. Its tags and its access settings then cannot be read.
    pub shared_by: Option<String>,
    /// Its `sharingConfig`, which is fixed at creation.
    pub is_shareable: Option<bool>,
    pub access: Access,
    pub vpc_associations: Vec<VpcAssociation>,
}

#[derive(Debug)]
pub struct VpcAssociation {
    pub meta: ResourceMeta,
    pub status: Status,
    pub vpc: String,
    /// The account that made it, unless that is ours. Its tags then cannot be read.
    pub made_by: Option<String>,
    /// These and the tags are read only for the cluster's VPC. Another account's may not be readable.
    pub security_groups: Option<BTreeSet<String>>,
    pub private_dns: PrivateDns,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrivateDns {
    pub enabled: bool,
    pub preference: Option<String>,
    pub domains: BTreeSet<String>,
}
