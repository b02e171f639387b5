//! Every write that undrift can make for Lattice. A step holds all that it takes to print it and to run it.

use std::{collections::BTreeSet, fmt};

use undrift_core::kubernetes::Kind;

use crate::{
    desired::DnsRecords,
    live::{Listener, PrivateDns, Service, Timeouts},
    model::{Action, GroupConfig, HealthCheck, Match, Tags, Target},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListenerId {
    pub service: String,
    pub listener: String,
}

impl ListenerId {
    pub fn of(service: &Service, listener: &Listener) -> Self {
        Self { service: service.meta.id.clone(), listener: listener.meta.id.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `reclaims` marks the tags that make the resource ours again.
    Tag {
        arn: String,
        tags: Tags,
        reclaims: bool,
    },
    Untag {
        arn: String,
        keys: Vec<String>,
    },

    CreateNetwork {
        name: String,
        iam: bool,
        is_shareable: Option<bool>,
        tags: Tags,
    },
    CreateService {
        name: String,
        custom_domain: Option<String>,
        certificate: Option<String>,
        iam: bool,
        timeouts: Timeouts,
        tags: Tags,
    },
    PutAuthPolicy {
        id: String,
        policy: String,
    },
    /// Only ever along with IAM auth, under which it leaves every request denied.
    DeleteAuthPolicy {
        id: String,
    },
    /// There is no step that turns IAM auth off. An update may reset omitted timeouts, so it has the live ones.
    RequireIam {
        id: String,
        timeouts: Timeouts,
    },
    SetCertificate {
        service: String,
        certificate: String,
        timeouts: Timeouts,
    },
    SetTimeouts {
        service: String,
        timeouts: Timeouts,
    },
    CreateLog {
        id: String,
        destination: String,
        tags: Tags,
    },
    SetLogDestination {
        log: String,
        destination: String,
    },

    CreateGroup {
        name: String,
        config: GroupConfig,
        protocol_version: Option<String>,
        health_check: HealthCheck,
        tags: Tags,
    },
    SetHealthCheck {
        group: String,
        health_check: HealthCheck,
    },
    Register {
        group: String,
        targets: Vec<Target>,
    },
    Deregister {
        group: String,
        targets: Vec<Target>,
    },
    /// Only ever for a group that this same check created.
    DeleteDuplicateGroup {
        group: String,
    },

    CreateListener {
        service: String,
        name: String,
        port: i32,
        protocol: String,
        default_action: Action,
        tags: Tags,
    },
    SetDefaultAction {
        on: ListenerId,
        action: Action,
    },
    /// `in_the_way` marks a removal that has to come before the addition it makes room for.
    DeleteListener {
        on: ListenerId,
        in_the_way: bool,
    },
    CreateRule {
        on: ListenerId,
        name: String,
        priority: i32,
        matcher: Match,
        action: Action,
        tags: Tags,
    },
    UpdateRule {
        on: ListenerId,
        rule: String,
        matcher: Option<Match>,
        action: Option<Action>,
    },
    MoveRules {
        on: ListenerId,
        moves: Vec<(String, i32)>,
    },
    DeleteRule {
        on: ListenerId,
        rule: String,
    },

    Associate {
        service: String,
        network: String,
        tags: Tags,
    },
    Dissociate {
        association: String,
        in_the_way: bool,
    },
    AssociateVpc {
        network: String,
        vpc: String,
        security_groups: BTreeSet<String>,
        private_dns: PrivateDns,
        tags: Tags,
    },
    /// This step and the next each resend the live value of the other setting.
    SetSecurityGroups {
        association: String,
        security_groups: BTreeSet<String>,
        private_dns: PrivateDns,
    },
    SetPrivateDns {
        association: String,
        security_groups: BTreeSet<String>,
        private_dns: PrivateDns,
    },
    DissociateVpc {
        association: String,
    },
    Share {
        share: String,
        arn: String,
    },

    Annotate {
        kind: &'static Kind,
        namespace: String,
        name: String,
        uid: String,
        annotations: Tags,
    },
    PointDns {
        namespace: String,
        records: DnsRecords,
    },
}

impl Step {
    /// Those of an action that it sets on a rule or a listener that exists.
    pub fn groups_forwarded_to(&self) -> Vec<String> {
        match self {
            Self::SetDefaultAction { action, .. } | Self::UpdateRule { action: Some(action), .. } => {
                action.groups().cloned().collect()
            }
            _ => Vec::new(),
        }
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag { arn, tags, .. } => write!(f, "set the tags {} on {arn}", list(tags.keys())),
            Self::Untag { arn, keys } => write!(f, "remove the tags {} from {arn}", list(keys)),
            Self::CreateNetwork { name, .. } => write!(f, "create the service network {name}"),
            Self::CreateService { name, .. } => write!(f, "create the service {name}"),
            Self::PutAuthPolicy { id, .. } => write!(f, "put the auth policy of {id}"),
            Self::DeleteAuthPolicy { id } => write!(f, "delete the auth policy of {id}, to deny all requests"),
            Self::SetTimeouts { service, .. } => write!(f, "set the timeouts of {service}"),
            Self::SetPrivateDns { association, .. } => write!(f, "set the private DNS of {association}"),
            Self::RequireIam { id, .. } => write!(f, "set the auth type of {id} to AWS_IAM"),
            Self::SetCertificate { service, certificate, .. } => {
                write!(f, "set the certificate of {service} to {certificate}")
            }
            Self::CreateLog { id, destination, .. } => write!(f, "send the access logs of {id} to {destination}"),
            Self::SetLogDestination { log, destination } => write!(f, "set the destination of {log} to {destination}"),
            Self::CreateGroup { name, .. } => write!(f, "create the target group {name}"),
            Self::SetHealthCheck { group, .. } => write!(f, "set the health check of {group}"),
            Self::Register { group, targets } => write!(f, "register {} with {group}", list(targets)),
            Self::Deregister { group, targets } => write!(f, "deregister {} from {group}", list(targets)),
            Self::DeleteDuplicateGroup { group } => {
                write!(f, "delete {group}, a duplicate that undrift has just created")
            }
            Self::CreateListener { service, name, .. } => write!(f, "create the listener {name} on {service}"),
            Self::SetDefaultAction { on, .. } => write!(f, "set the default action of {}", on.listener),
            Self::DeleteListener { on, .. } => write!(f, "delete {}", on.listener),
            Self::CreateRule { on, priority, matcher, .. } => {
                write!(f, "create the rule for {matcher} on {} at priority {priority}", on.listener)
            }
            Self::UpdateRule { rule, matcher, action, .. } => {
                let fields = matcher.iter().map(|_| "match").chain(action.iter().map(|_| "action"));
                write!(f, "set the {} of {rule}", list(fields))
            }
            Self::MoveRules { moves, .. } => {
                let moves = moves.iter().map(|(rule, priority)| format!("{rule} to priority {priority}"));
                write!(f, "move {}", list(moves))
            }
            Self::DeleteRule { rule, .. } => write!(f, "delete {rule}"),
            Self::Associate { service, network, .. } => write!(f, "associate {service} with {network}"),
            Self::Dissociate { association, .. } | Self::DissociateVpc { association } => {
                write!(f, "delete {association}")
            }
            Self::AssociateVpc { network, vpc, .. } => write!(f, "associate {vpc} with {network}"),
            Self::SetSecurityGroups { association, security_groups, .. } => {
                write!(f, "set the security groups of {association} to {}", list(security_groups))
            }
            Self::Share { share, arn } => write!(f, "add {arn} to {share}"),
            Self::Annotate { kind, namespace, name, annotations, .. } => {
                write!(f, "set {} on {}/{namespace}/{name}", list(annotations.keys()), kind.plural)
            }
            Self::PointDns { namespace, records } => write!(f, "update the DNSEndpoint {namespace}/{}", records.name),
        }
    }
}
