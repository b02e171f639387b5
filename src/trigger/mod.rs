//! Turns the function's payload into a change, a sweep, a command, or nothing to do.

mod accelerator;
mod identity;
mod lattice;
pub mod saved;

use std::collections::BTreeSet;

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    change::{Change, SetValue},
    control::Command,
    engine::Keep,
};
use identity::Identity;
pub use identity::Role;

/// CloudTrail leaves out a request or a response of over 100 KB, so no real event comes near it.
const MAX_PAYLOAD_BYTES: usize = 512 * 1024;

#[derive(Debug, PartialEq)]
pub enum Trigger {
    Command(Command),
    Keep(Keep),
    Change(Service, Change),
    Sweep(SweepStart),
    /// Whether the function can reach and read all that it needs.
    Check,
    Ignored(&'static str),
}

/// The two have operations of the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Lattice,
    Accelerator,
}

/// What a record names.
#[derive(Default)]
struct Named {
    resources: BTreeSet<String>,
    details: BTreeSet<String>,
    sets: Vec<SetValue>,
}

impl Named {
    /// A record that lacks the value says nothing of it.
    fn set(&mut self, id: &str, field: impl Into<String>, value: Option<Value>) {
        self.sets.extend(value.map(|value| SetValue { id: id.to_owned(), field: field.into(), value }));
    }

    /// For members that a difference has under the same name and in the same form.
    fn set_members(&mut self, id: &str, request: &Value, members: &[&str]) {
        members
            .iter()
            .for_each(|member| self.set(id, *member, request.get(member).filter(|it| !it.is_null()).cloned()));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepStart {
    Scheduled,
    Requested,
    /// A change led to no single owner, so all are checked.
    SharedCheck,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0}; send an EventBridge event that holds a CloudTrail record of VPC Lattice or Global Accelerator, \
     a scheduled event, or an action such as {{\"action\": \"sweep\"}}"
)]
pub struct UnknownPayload(String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(rename = "eventID")]
    event_id: String,
    event_time: Timestamp,
    event_source: String,
    event_name: String,
    user_identity: Option<Identity>,
    read_only: Option<bool>,
    error_code: Option<String>,
    #[serde(default)]
    request_parameters: Value,
    #[serde(default)]
    response_elements: Value,
    #[serde(default)]
    resources: Value,
    #[serde(default)]
    additional_event_data: Value,
}

pub fn parse(payload: Value, trusted_roles: &[Role]) -> Result<Trigger, UnknownPayload> {
    let bytes = payload.to_string().len();
    if bytes > MAX_PAYLOAD_BYTES {
        return Err(UnknownPayload(format!("the payload has {bytes} bytes, and the limit is {MAX_PAYLOAD_BYTES}")));
    }
    match payload.get("action") {
        Some(action) if action == "sweep" => return Ok(Trigger::Sweep(SweepStart::Requested)),
        Some(action) if action == "check" => return Ok(Trigger::Check),
        Some(action) => {
            let command = match action == "keep" {
                true => {
                    let mut request = payload;
                    request.as_object_mut().map(|members| members.remove("action"));
                    serde_json::from_value(request).map(Trigger::Keep)
                }
                false => serde_json::from_value(payload).map(Trigger::Command),
            };
            return command.map_err(|error| {
                UnknownPayload(format!("the action is neither `sweep` nor a valid command ({error})"))
            });
        }
        None => {}
    }
    let event: EventBridgeEvent = serde_json::from_value(payload)
        .map_err(|error| UnknownPayload(format!("the payload is not an EventBridge event ({error})")))?;
    match event.detail_type.as_str() {
        "Scheduled Event" => Ok(Trigger::Sweep(SweepStart::Scheduled)),
        "AWS API Call via CloudTrail" | "AWS Service Event via CloudTrail" => {
            let record = serde_json::from_value(event.detail)
                .map_err(|error| UnknownPayload(format!("the event's detail is not a CloudTrail record ({error})")))?;
            classify(record, trusted_roles)
        }
        other => Err(UnknownPayload(format!("the detail-type {other:?} is not known"))),
    }
}

/// A record from the event history, with the role that made the call. `None` unless it is a change that we watch.
pub fn in_history(record: &str) -> Option<(Option<Role>, Change)> {
    let record: Record = serde_json::from_str(record).ok()?;
    let role = record.user_identity.as_ref().and_then(Identity::role);
    if let Ok(Trigger::Change(_, change)) = classify(record, &[]) { Some((role, change)) } else { None }
}

fn classify(record: Record, trusted_roles: &[Role]) -> Result<Trigger, UnknownPayload> {
    let identity = record.user_identity.unwrap_or_default();
    let operation = record.event_name;
    // Older records have no `readOnly`.
    let reads = ["Get", "List", "Describe"].iter().any(|verb| operation.starts_with(verb));

    if record.error_code.is_some() || record.response_elements.get("errorCode").is_some() {
        return Ok(Trigger::Ignored("the call failed"));
    }
    if reads || record.read_only == Some(true) {
        return Ok(Trigger::Ignored("the call only read"));
    }
    if identity.role().is_some_and(|role| trusted_roles.contains(&role)) {
        return Ok(Trigger::Ignored("undrift or a controller made the call"));
    }
    let (request, response) = (&record.request_parameters, &record.response_elements);
    let (service, is_watched, named) = match record.event_source.as_str() {
        lattice::EVENT_SOURCE => (
            Service::Lattice,
            lattice::is_watched(&operation),
            lattice::named_in(&operation, request, response, &record.resources),
        ),
        accelerator::EVENT_SOURCE => {
            (Service::Accelerator, accelerator::is_watched(&operation), accelerator::named_in(request, response))
        }
        other => return Err(UnknownPayload(format!("events from {other:?} are not watched"))),
    };
    if !is_watched {
        return Ok(Trigger::Ignored("the controller builds no such resource"));
    }
    let caller_account = record.additional_event_data["callerAccountId"].as_str();
    Ok(Trigger::Change(
        service,
        Change {
            id: record.event_id,
            at: record.event_time,
            actor: identity.describe(caller_account),
            principal: identity.principal(caller_account),
            operation,
            resources: named.resources,
            details: named.details,
            sets: named.sets,
            is_enforced: false,
        },
    ))
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|members| members.keys()).map(String::as_str)
}

#[cfg(test)]
mod tests;
