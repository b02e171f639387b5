//! Turns the function's payload into a change, a sweep, a command, or nothing to do.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use serde_json::Value;
use undrift_core::{
    arn::Role,
    cloudtrail::{Call, EventSource, NotAChange},
    model::Change,
    sweep::SweepStart,
};

use crate::{control::Command, keep::Keep};

/// CloudTrail leaves out a request or a response of over 100 KB, so no real event comes near it.
const MAX_PAYLOAD_BYTES: usize = 512 * 1024;

#[derive(Debug, PartialEq)]
pub enum Trigger {
    Command(Command),
    Keep(Keep),
    /// Two services may have operations of the same name.
    Change {
        service: &'static str,
        change: Change,
    },
    Sweep(SweepStart),
    /// Whether the function can reach and read all that it needs.
    Check,
    Ignored(&'static str),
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
    let command = match payload.get("action").map(Value::as_str) {
        None => return parse_event(payload, sources, trusted_roles),
        Some(Some("sweep")) => Ok(Trigger::Sweep(SweepStart::Requested)),
        Some(Some("check")) => Ok(Trigger::Check),
        Some(Some("keep")) => {
            // serde writes a struct's tag, but takes it for an unknown field when it reads.
            payload.as_object_mut().map(|members| members.remove("action"));
            serde_json::from_value(payload).map(Trigger::Keep)
        }
        Some(_) => serde_json::from_value(payload).map(Trigger::Command),
    };
    command.map_err(|error| format!("the action is neither `sweep` nor a valid command ({error})"))
}

fn parse_event(payload: Value, sources: &[&EventSource], trusted_roles: &[Role]) -> Result<Trigger, String> {
    let event: EventBridgeEvent = serde_json::from_value(payload)
        .map_err(|error| format!("the payload is not an EventBridge event ({error})"))?;
    let call: Call = match event.detail_type.as_str() {
        "Scheduled Event" => return Ok(Trigger::Sweep(SweepStart::FullTick)),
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
