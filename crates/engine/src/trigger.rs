//! Turns the function's payload into a change, a sweep, a command, or nothing to do.

use std::collections::BTreeSet;

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use undrift_core::{
    arn::Role,
    cloudtrail::{Call, EventSource, NotAChange},
    model::Change,
};

use crate::{control::Command, keep::Keep};

/// CloudTrail leaves out a request or a response of over 100 KB, so no real event comes near it.
const MAX_PAYLOAD_BYTES: usize = 512 * 1024;

#[derive(Debug, PartialEq)]
pub enum Trigger {
    /// Two services may have operations of the same name.
    Change {
        service: &'static str,
        change: Change,
    },
    Schedule,
    Action {
        cluster: Option<String>,
        action: Action,
    },
    Ignored(&'static str),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Command(Command),
    Keep(Keep),
    Sweep,
    /// Whether the function can reach and read all that it needs.
    Check,
    Tick(QueuedTick),
}

/// What is left of a cluster's tick once it has caught up.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedTick {
    pub queued_at: Timestamp,
    /// The domains that have to read all their owners.
    pub read_all: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{cause}; send an EventBridge event that holds a CloudTrail record of {services}, \
     a scheduled event, or an action such as {{\"action\": \"sweep\"}}"
)]
pub struct UnknownPayload {
    cause: String,
    services: String,
}

pub fn parse_payload(
    payload: Value,
    sources: &[&EventSource],
    trusted_roles: &[Role],
) -> Result<Trigger, UnknownPayload> {
    parse(payload, sources, trusted_roles)
        .map_err(|cause| UnknownPayload { cause, services: EventSource::titles(sources) })
}

fn parse(mut payload: Value, sources: &[&EventSource], trusted_roles: &[Role]) -> Result<Trigger, String> {
    let bytes = payload.to_string().len();
    if bytes > MAX_PAYLOAD_BYTES {
        return Err(format!("the payload has {bytes} bytes, and the limit is {MAX_PAYLOAD_BYTES}"));
    }
    if payload["Records"][0]["eventSource"] == "aws:sqs" {
        payload = only_message(&payload["Records"])?;
    }
    let Some(name) = payload.get("action").cloned() else { return parse_event(payload, sources, trusted_roles) };
    let mut take = |member| payload.as_object_mut().and_then(|members| members.remove(member)).unwrap_or_default();
    let cluster = serde_json::from_value(take("cluster")).map_err(|_| "`cluster` is not the name of a cluster")?;
    let action = match name.as_str() {
        Some("sweep") => Ok(Action::Sweep),
        Some("check") => Ok(Action::Check),
        Some("tick") => serde_json::from_value(payload).map(Action::Tick),
        Some("keep") => {
            // serde writes a struct's tag, but takes it for an unknown field when it reads.
            take("action");
            serde_json::from_value(payload).map(Action::Keep)
        }
        _ => serde_json::from_value(payload).map(Action::Command),
    };
    let action = action.map_err(|error| format!("the action is neither `sweep` nor a valid command ({error})"))?;
    Ok(Trigger::Action { cluster, action })
}

fn only_message(records: &Value) -> Result<Value, String> {
    if records.get(1).is_some() {
        return Err("the batch has several messages, so its event source mapping lacks BatchSize 1".to_owned());
    }
    serde_json::from_str(records[0]["body"].as_str().unwrap_or_default())
        .map_err(|error| format!("the message's body is not JSON ({error})"))
}

fn parse_event(payload: Value, sources: &[&EventSource], trusted_roles: &[Role]) -> Result<Trigger, String> {
    let event: EventBridgeEvent = serde_json::from_value(payload)
        .map_err(|error| format!("the payload is not an EventBridge event ({error})"))?;
    let call: Call = match event.detail_type.as_str() {
        "Scheduled Event" => return Ok(Trigger::Schedule),
        "AWS API Call via CloudTrail" | "AWS Service Event via CloudTrail" => serde_json::from_value(event.detail)
            .map_err(|error| format!("the event's detail is not a CloudTrail record ({error})"))?,
        other => return Err(format!("the detail-type {other:?} is not known")),
    };
    match call.into_change(sources, trusted_roles) {
        Ok((source, change)) => Ok(Trigger::Change { service: source.service, change }),
        Err(NotAChange::Ignored(why)) => Ok(Trigger::Ignored(why)),
        Err(NotAChange::UnknownSource(other)) => Err(format!("events from {other:?} are not watched")),
    }
}
