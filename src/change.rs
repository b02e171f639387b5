//! One CloudTrail mutation, and the test of whether it explains a difference.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::Principal;

pub const RETAGGING: &[&str] = &["TagResource", "UntagResource"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// CloudTrail's event id, the same on every delivery.
    pub id: String,
    pub at: Timestamp,
    pub actor: String,
    pub principal: Principal,
    pub operation: String,
    /// The resources that the call named, parents included.
    pub resources: BTreeSet<String>,
    /// What it touched within them: request members, tag keys and targets.
    pub details: BTreeSet<String>,
}

impl Change {
    pub fn is_retagging(&self) -> bool {
        RETAGGING.contains(&self.operation.as_str())
    }

    /// What the request set `member` to, if the record says and we keep it.
    pub fn value_of(&self, member: &str) -> Option<&str> {
        let prefix = detail::value(member, "");
        self.details.iter().find_map(|detail| detail.strip_prefix(&prefix))
    }

    /// Whether CloudFormation created `id`, or something under it, with this call.
    pub fn is_creation_by_a_stack(&self, id: &str) -> bool {
        self.operation.starts_with("Create")
            && self.resources.contains(id)
            && self.principal.0.iter().any(|name| name == "cloudformation.amazonaws.com")
    }
}

/// A kind of change that would account for a drift.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    operations: &'static [&'static str],
    names: Vec<String>,
}

impl Cause {
    pub fn new(operations: &'static [&'static str], resource: &str) -> Self {
        Self { operations, names: vec![resource.to_owned()] }
    }

    /// Narrows the cause to changes that also name `detail`.
    pub fn touching(mut self, detail: impl Into<String>) -> Self {
        self.names.push(detail.into());
        self
    }

    pub fn fits(&self, change: &Change) -> bool {
        let named = |name| change.resources.contains(name) || change.details.contains(name);
        self.operations.contains(&change.operation.as_str()) && self.names.iter().all(named)
    }
}

/// The words by which a change names a part of a resource.
pub mod detail {
    use std::net::IpAddr;

    pub fn member(name: &str) -> String {
        format!("member:{name}")
    }

    pub fn value(member: &str, value: &str) -> String {
        format!("value:{member}:{value}")
    }

    /// A target's address without its port, which a caller may leave out, or an endpoint's id.
    pub fn target(id: &str) -> String {
        format!("target:{}", id.parse::<IpAddr>().map_or_else(|_| id.to_owned(), |address| address.to_string()))
    }

    pub fn tag(id: &str, key: &str) -> String {
        format!("tag:{id}:{key}")
    }
}
