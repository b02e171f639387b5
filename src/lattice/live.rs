//! What Lattice holds for one owner, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    certificate::Certificate,
    model::{Action, GroupConfig, HealthCheck, Match, Tags, Target},
};
use crate::{failure::Result, owner::Owner};

#[derive(Debug, Default)]
pub struct Live {
    /// The service with the wanted name, whoever it belongs to.
    pub service: Option<Service>,
    /// Other services that were hinted at.
    pub other_services: Vec<Tagged>,
    /// Every group that the service uses, or that could be the owner's.
    pub groups: Vec<Group>,
    pub network: Option<Network>,
    /// The ids that each network name, where one had to be looked up, stands for.
    pub lookups: BTreeMap<String, Vec<String>>,
    /// ACM's certificates, if one had to be discovered.
    pub certificates: Option<Vec<Certificate>>,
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
pub struct Tagged {
    pub id: String,
    pub arn: String,
    pub name: String,
    pub tags: Tags,
}

#[derive(Debug)]
pub struct Service {
    pub head: Tagged,
    pub status: Status,
    pub dns_name: Option<String>,
    pub custom_domain: Option<String>,
    pub certificate: Option<String>,
    pub idle_timeout: Option<i32>,
    /// Another route of this cluster, which exists and which the service's tags name.
    pub rival: Option<Owner>,
    /// These three are empty unless the service is active.
    pub access: Access,
    pub listeners: Vec<Listener>,
    pub associations: Vec<Association>,
}

impl Service {
    pub fn groups_in_use(&self) -> BTreeSet<&String> {
        let actions = self
            .listeners
            .iter()
            .flat_map(|listener| listener.rules.iter().map(|rule| &rule.action).chain([&listener.default_action]));
        actions.flat_map(Action::groups).collect()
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

#[derive(Debug)]
pub struct Log {
    pub head: Tagged,
    pub destination: String,
}

#[derive(Debug)]
pub struct Listener {
    pub head: Tagged,
    pub port: i32,
    pub protocol: String,
    pub default_action: Action,
    pub rules: Vec<Rule>,
}

#[derive(Debug)]
pub struct Rule {
    pub head: Tagged,
    pub priority: i32,
    pub matcher: Match,
    pub action: Action,
}

#[derive(Debug)]
pub struct Association {
    /// Named after its network. It has no tags if another account made it.
    pub head: Tagged,
    pub status: Status,
    pub network_id: String,
    /// The account that made it, unless that is ours.
    pub made_by: Option<String>,
}

impl Association {
    pub fn joins(&self, network: &str) -> bool {
        self.head.name == network || self.network_id == network
    }
}

#[derive(Debug)]
pub struct Group {
    pub head: Tagged,
    pub status: Status,
    /// `None` for a group whose targets are not IP addresses.
    pub config: Option<GroupConfig>,
    pub protocol_version: Option<String>,
    pub health_check: HealthCheck,
    pub service_arns: Vec<String>,
    /// Read only for a group that could be the owner's.
    pub targets: BTreeSet<Target>,
    pub draining: BTreeSet<Target>,
}

#[derive(Debug)]
pub struct Network {
    pub head: Tagged,
    /// The account that shares it with us. Its tags and its access are then out of our sight.
    pub shared_by: Option<String>,
    pub access: Access,
    pub vpc_associations: Vec<VpcAssociation>,
}

#[derive(Debug)]
pub struct VpcAssociation {
    pub head: Tagged,
    pub status: Status,
    pub vpc: String,
    /// These and the tags are read only for the cluster's VPC.
    pub security_groups: BTreeSet<String>,
}
