//! CloudTrail records become changes. Each domain reads the request and the response of its own service.

mod identity;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use self::identity::Identity;
use crate::{
    arn::Role,
    model::{Change, SetValue},
};

/// An AWS service whose calls a domain watches.
#[derive(Debug)]
pub struct EventSource {
    /// For messages, such as `VPC Lattice`.
    pub title: &'static str,
    /// A record's `eventSource`, without `.amazonaws.com`.
    pub service: &'static str,
    /// `None` if its events come in the cluster's own Region.
    pub forwarding: Option<Forwarding>,
    /// Its writes that the domain watches, for looking them up by name in a busy event history.
    pub operations: &'static [&'static str],
    /// `None` for a call on a resource that the domain does not watch.
    pub parse: fn(&Call) -> Option<ChangeTargets>,
}

#[derive(Clone, Copy, Debug)]
pub struct Forwarding {
    /// The one Region that has the service's events.
    pub region: &'static str,
    /// The stack's output that names the bus which they are sent to.
    pub bus_output: &'static str,
}

/// A CloudTrail record.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    #[serde(rename = "eventID")]
    event_id: String,
    event_time: Timestamp,
    event_source: String,
    pub event_name: String,
    user_identity: Option<Identity>,
    read_only: Option<bool>,
    error_code: Option<String>,
    #[serde(default)]
    pub request_parameters: Value,
    #[serde(default)]
    pub response_elements: Value,
    #[serde(default)]
    pub resources: Value,
    #[serde(default)]
    additional_event_data: Value,
}

/// What a call touched, as a `Change` has it.
#[derive(Default)]
pub struct ChangeTargets {
    pub resources: BTreeSet<String>,
    pub details: BTreeSet<String>,
    sets: Vec<SetValue>,
}

impl ChangeTargets {
    /// Does nothing if the CloudTrail record lacks the value.
    pub fn set(&mut self, id: &str, field: impl Into<String>, value: Option<Value>) {
        self.sets.extend(value.map(|value| SetValue { id: id.to_owned(), field: field.into(), value }));
    }

    /// For request members that have the same name and format in a `Difference`.
    pub fn set_members(&mut self, id: &str, request: &Value, members: &[&str]) {
        members
            .iter()
            .for_each(|member| self.set(id, *member, request.get(member).filter(|it| !it.is_null()).cloned()));
    }
}

#[derive(Debug, PartialEq)]
pub enum NotAChange {
    Ignored(&'static str),
    UnknownSource(String),
}

impl EventSource {
    /// Such as `VPC Lattice or Global Accelerator`.
    pub fn titles(sources: &[&Self]) -> String {
        Vec::from_iter(sources.iter().map(|source| source.title)).join(" or ")
    }

    pub fn is(&self, event_source: &str) -> bool {
        event_source.strip_suffix(".amazonaws.com") == Some(self.service)
    }
}

impl Call {
    pub fn role(&self) -> Option<Role> {
        self.user_identity.as_ref()?.role()
    }

    /// Also gives the one of `sources` that the call was made to.
    pub fn into_change<'s>(
        self,
        sources: &[&'s EventSource],
        trusted_roles: &[Role],
    ) -> Result<(&'s EventSource, Change), NotAChange> {
        // Older records have no `readOnly`.
        let is_a_read = ["Get", "List", "Describe"].iter().any(|verb| self.event_name.starts_with(verb));
        if self.error_code.is_some() || self.response_elements.get("errorCode").is_some() {
            return Err(NotAChange::Ignored("the call failed"));
        }
        if is_a_read || self.read_only == Some(true) {
            return Err(NotAChange::Ignored("the call only read"));
        }
        if self.role().is_some_and(|role| trusted_roles.contains(&role)) {
            return Err(NotAChange::Ignored("undrift or a controller made the call"));
        }
        let Some(source) = sources.iter().find(|source| source.is(&self.event_source)) else {
            return Err(NotAChange::UnknownSource(self.event_source));
        };
        let ChangeTargets { resources, details, sets } =
            (source.parse)(&self).ok_or(NotAChange::Ignored("the controller builds no such resource"))?;
        let identity = self.user_identity.unwrap_or_default();
        let caller_account = self.additional_event_data["callerAccountId"].as_str();
        let change = Change {
            id: self.event_id,
            at: self.event_time,
            actor: identity.describe(caller_account),
            principal: identity.principal(caller_account),
            operation: self.event_name,
            resources,
            details,
            sets,
            is_enforced: false,
        };
        Ok((source, change))
    }
}

/// Empty unless `object` is a JSON object.
pub fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|members| members.keys()).map(String::as_str)
}
