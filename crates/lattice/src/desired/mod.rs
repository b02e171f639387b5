//! What the installed release of the Gateway API Controller would build from the objects, quirks included. Pure.

mod attachment;
mod export;
mod group;
mod names;
mod network;
mod policies;
mod policies_only;
#[cfg(test)]
mod release_tests;
mod route;
mod rules;
mod tags;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use undrift_core::{
    digest,
    domain::{Declared, DesiredState, Refusal},
    kubernetes::Metadata,
    model::{Outcome, Owner},
};

use crate::{
    controller::{Controller, Identity},
    kinds,
    live::Auth,
    model::{Action, GroupConfig, HealthCheck, Match, Tags, Target, key, tags_of},
    objects::Objects,
    releases::{Behavior, ReleaseModel},
};
pub use names::owner_named_by;
pub use network::owners_of_network;
pub use policies::{GATEWAY_GROUP, policies_targeting};
pub use rules::{RuleEntry, assign_priorities, priority_key, rule_entries, status_without_backend};

#[derive(Debug, Serialize, Deserialize)]
pub struct Desired {
    pub identity: Identity,
    pub service: Option<Service>,
    pub groups: Vec<Group>,
    pub network: Option<Network>,
    #[serde(skip)]
    pub model: ReleaseModel,
    /// The route is set aside, and of its service only the name, the route tags and the policies mean anything.
    #[serde(skip)]
    pub has_only_policies: bool,
    /// From `Objects::rule_sources`, if the route was read by itself.
    #[serde(skip)]
    pub rule_sources: Option<String>,
    #[serde(skip)]
    pub dropped_backends: BTreeSet<String>,
}

impl Desired {
    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        let listeners = self.service.iter().flat_map(|service| &service.listeners);
        let actions = listeners.flat_map(|it| it.rules.iter().map(|rule| &rule.action).chain([&it.default_action]));
        actions.flat_map(Action::groups)
    }

    pub fn has_others_backends(&self) -> bool {
        self.backends().any(|backend| !matches!(backend, Backend::Own(_)))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub name: String,
    pub route_tags: Tags,
    /// They go on the listeners, rules and associations too.
    pub extra_tags: Tags,
    pub custom_domain: Option<String>,
    pub certificate: Certificate,
    pub takeover_from: Option<String>,
    pub listeners: Vec<Listener>,
    /// Each by name or by id.
    pub networks: BTreeSet<String>,
    pub standalone: bool,
    pub policies: Policies,
    #[serde(skip)]
    pub references: ServiceReferences,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Certificate {
    #[default]
    None,
    Arn(String),
    /// The best one in ACM for this host name.
    Discover(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub port: i32,
    pub protocol: String,
    pub default_action: Action<Backend>,
    /// With none, the controller keeps whichever rules it finds.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub priority: i32,
    #[serde(rename = "match")]
    pub matcher: Match,
    pub action: Action<Backend>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    /// The label of one of the owner's groups.
    Own(String),
    Import(Import),
    /// The id of a target group that a ServiceImport names. It is never written to.
    External(String),
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(name) | Self::External(name) => f.write_str(name),
            Self::Import(import) => write!(f, "the import {}", import.label),
        }
    }
}

/// The exported target group that a ServiceImport stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    pub label: String,
    pub name_prefix: String,
    pub tags: Tags,
    pub vpc: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// Unique within the owner.
    pub label: String,
    pub name_prefix: String,
    pub config: GroupConfig,
    pub protocol_version: Option<String>,
    pub identity_tags: Tags,
    pub extra_tags: Tags,
    /// The fields that a policy sets.
    pub declared_check: HealthCheck,
    /// The same, with the controller's defaults filled in.
    pub health_check: HealthCheck,
    /// `None` while the controller leaves them alone.
    #[serde(skip)]
    pub targets: Option<BTreeSet<Target>>,
    /// The controller's own collector deletes it whenever no service uses it.
    pub collected_when_unused: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// A name or an id.
    pub name: String,
    pub role: NetworkRole,
    pub policies: Policies,
    pub vpc_association: VpcAssociation,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum NetworkRole {
    /// A ServiceNetwork object: the network is to exist, with these tags.
    Declares {
        extra_tags: Tags,
        /// What the policies on its Gateways ask for, which a rebuild prefers to what we remember.
        #[serde(skip)]
        auth: Option<Auth>,
    },
    /// A Gateway, which only attaches things to it.
    Uses {
        #[serde(skip)]
        has_object: bool,
        /// A Gateway of the same network declares what this one does not.
        #[serde(skip)]
        has_sibling_policies: bool,
    },
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VpcAssociation {
    #[default]
    Undeclared,
    Unwanted,
    #[serde(rename_all = "camelCase")]
    Wanted {
        security_groups: BTreeSet<String>,
        extra_tags: Tags,
    },
}

/// What IAMAuthPolicies and AccessLogPolicies declare for a service or a network.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policies {
    /// `None` says nothing about auth. It does not mean `NONE`.
    pub auth: Option<String>,
    pub logs: Vec<AccessLog>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessLog {
    /// `namespace/name`.
    pub policy: String,
    pub destination: String,
    /// The policy's UID and the subscription that its annotation names, which is how the controller finds it.
    #[serde(skip)]
    pub pointer: Option<(String, String)>,
    pub extra_tags: Tags,
}

impl AccessLog {
    pub fn tags(&self, identity: &Identity) -> Tags {
        identity.full_tags(&tags_of([(key::ACCESS_LOG_POLICY, &self.policy)]), &self.extra_tags)
    }
}

/// The cluster's references to a route's service. They are updated after a rebuild, and never prove ownership.
#[derive(Debug, Default)]
pub struct ServiceReferences {
    pub route_uid: String,
    pub arn: Option<String>,
    pub dns_name: Option<String>,
    pub dns_endpoint: Option<DnsRecords>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DnsRecords {
    pub name: String,
    pub uid: String,
    pub endpoints: Vec<Value>,
}

type Built<T> = Result<T, Refusal>;

fn rejected<T>(reason: impl Into<String>) -> Built<T> {
    Err(Refusal::Rejected(reason.into()))
}

/// What each kind's builder works from.
#[derive(Clone, Copy)]
struct Context<'a> {
    owner: &'a Owner,
    objects: &'a Objects,
    controller: &'a Controller,
}

struct BuildOutput<'a> {
    object: &'a Metadata,
    desired: Desired,
    controller_active_at: Option<Timestamp>,
}

impl Context<'_> {
    fn empty_desired(&self) -> Desired {
        let (identity, model) = (self.controller.identity.clone(), self.model());
        let (service, groups, network, has_only_policies, rule_sources, dropped_backends) = Default::default();
        Desired { identity, service, groups, network, model, has_only_policies, rule_sources, dropped_backends }
    }

    fn model(&self) -> ReleaseModel {
        ReleaseModel::of(&self.controller.release)
    }

    fn has(&self, behavior: Behavior) -> bool {
        self.model().has(behavior)
    }

    /// A release that does not know an annotation ignores it.
    fn annotation<'m>(&self, object: &'m Metadata, name: &str, needs: Behavior) -> Option<&'m str> {
        object.annotation(name).filter(|_| self.has(needs))
    }
}

pub fn declared(owner: &Owner, objects: &Objects, controller: &Controller) -> Declared<Desired> {
    let context = Context { owner, objects, controller };
    let built = match owner.kind {
        kinds::SERVICE_NETWORK => network::of_object(context),
        kinds::GATEWAY => network::of_gateway(context),
        kinds::SERVICE_EXPORT => export::build(context),
        kinds::HTTP_ROUTE | kinds::GRPC_ROUTE | kinds::TLS_ROUTE => route::build(context),
        _ => Err(Refusal::NotOurs),
    };
    built.map(|output| desired_state(context, output)).into()
}

/// The same, but a route that is rejected or unstable still has its policies kept.
pub fn enforceable(owner: &Owner, objects: &Objects, controller: &Controller) -> Declared<Desired> {
    let context = Context { owner, objects, controller };
    match declared(owner, objects, controller) {
        Declared::SetAside { outcome: Outcome::Reported, reason } if let Some(rest) = policies_only::build(context) => {
            Declared::Desired(DesiredState { why_partial: Some(reason), ..desired_state(context, rest) })
        }
        declared => declared,
    }
}

fn desired_state(context: Context, output: BuildOutput) -> DesiredState<Desired> {
    let BuildOutput { object, desired, controller_active_at } = output;
    let Context { owner, objects, controller } = context;
    let owners = desired.network.iter().flat_map(|network| owners_of_network(&network.name, objects, controller));
    DesiredState {
        sharers: owners.filter(|sharer| sharer != owner).collect(),
        uid: object.uid.clone(),
        labels: object.labels.clone(),
        fingerprint: digest::text(&desired),
        desired,
        report_only: controller.stopped.map(str::to_owned),
        release: controller.release.clone(),
        generation: object.generation,
        why_not_applied: None,
        why_partial: None,
        controller_active_at,
    }
}
