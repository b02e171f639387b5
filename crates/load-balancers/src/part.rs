//! A load balancer and all that belongs to it, as a tree. The serde names are the table's format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use undrift_core::{model::Path, text::bare};

use crate::fields::{items, shares, text};

/// Under the names that AWS's API gives them. Every scalar is text, since Describe calls and CloudTrail differ in types.
pub type Fields = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub kind: PartKind,
    /// Its ARN, or a security group's id.
    pub id: String,
    /// A load balancer's DNS name, or a group's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub fields: Fields,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    LoadBalancer,
    Listener,
    Rule,
    TargetGroup,
    SecurityGroup,
    /// The one that all of a cluster's load balancers have. The controller never sets its rules.
    SharedSecurityGroup,
}

impl PartKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::LoadBalancer => "load balancer",
            Self::Listener => "listener",
            Self::Rule => "rule",
            Self::TargetGroup => "target group",
            Self::SecurityGroup | Self::SharedSecurityGroup => "security group",
        }
    }

    /// A group comes and goes with the fields that name it, so only those count as drift.
    pub fn is_a_group(self) -> bool {
        matches!(self, Self::TargetGroup | Self::SecurityGroup | Self::SharedSecurityGroup)
    }
}

pub fn root() -> Path {
    Path::root(PartKind::LoadBalancer.noun())
}

impl Part {
    pub fn new(kind: PartKind, id: &str, fields: Fields) -> Self {
        Self { kind, id: id.to_owned(), name: String::new(), fields, children: Vec::new() }
    }

    /// Its segment in a path.
    pub fn label(&self) -> String {
        let field = match self.kind {
            PartKind::Listener => self.fields.get("port"),
            PartKind::Rule => self.fields.get("priority"),
            _ => None,
        };
        format!("{} {}", self.kind.noun(), field.map_or(self.name.clone(), bare))
    }

    /// The ARNs that it, or anything below it, forwards to.
    pub fn target_groups(&self) -> impl Iterator<Item = &str> {
        self.all().into_iter().flat_map(|(_, part)| part.fields.values()).flat_map(shares).map(|(arn, _)| arn)
    }

    /// Those, and the ids of its security groups.
    pub fn named_groups(&self) -> impl Iterator<Item = &str> {
        self.target_groups().chain(self.fields.get("securityGroups").into_iter().flat_map(items).map(text))
    }

    /// Itself and all below it, each with its path.
    pub fn all(&self) -> Vec<(Path, &Part)> {
        let (mut all, mut next) = (vec![(root(), self)], 0);
        while let Some((path, part)) = all.get(next).cloned() {
            all.extend(part.children.iter().map(|child| (path.child(child.label()), child)));
            next += 1;
        }
        all
    }
}

/// The ARN of a rule's listener, or of a listener's load balancer.
pub fn parent_arn(arn: &str) -> Option<String> {
    let (without_own_id, _) = arn.rsplit_once('/')?;
    let (kind, parent) = [(":listener-rule/", ":listener/"), (":listener/", ":loadbalancer/")]
        .into_iter()
        .find(|(kind, _)| arn.contains(kind))?;
    Some(without_own_id.replacen(kind, parent, 1))
}
