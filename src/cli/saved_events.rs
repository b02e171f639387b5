//! Takes the function's payloads out of the forms in which people save them.

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use undrift_core::cloudtrail::EventSource;

use crate::domains::DOMAINS;

/// Where a CloudTrail log, `aws sqs receive-message` and `aws cloudtrail lookup-events` keep their lists.
const LISTS: [&str; 3] = ["Records", "Messages", "Events"];
/// Where an SQS message, Lambda's record of a failure and a looked-up event keep what they carry.
const CONTENTS: [&str; 4] = ["Body", "body", "requestPayload", "CloudTrailEvent"];

/// CloudTrail records of other services are left out, since a log has many.
pub fn payloads(mut saved: Value) -> Result<Vec<Value>> {
    if let Some(member) = LISTS.iter().chain(&CONTENTS).find(|member| saved.get(member).is_some()) {
        return match saved[member].take() {
            Value::String(text) => {
                payloads(serde_json::from_str(&text).map_err(|error| anyhow!("its {member} is not JSON ({error})"))?)
            }
            content => payloads(content),
        };
    }
    Ok(match saved {
        Value::Null => Vec::new(),
        Value::Array(items) => items.into_iter().map(payloads).collect::<Result<Vec<_>>>()?.concat(),
        record if record.get("eventSource").is_some() => Vec::from_iter(in_its_envelope(record)),
        payload => vec![payload],
    })
}

pub fn event_sources() -> Vec<&'static EventSource> {
    DOMAINS.iter().filter_map(|domain| domain.info.event_source.as_ref()).collect()
}

fn in_its_envelope(record: Value) -> Option<Value> {
    let event_source = record["eventSource"].as_str()?;
    let service = event_sources().into_iter().find(|source| source.is(event_source))?.service;
    Some(json!({"source": format!("aws.{service}"), "detail-type": "AWS API Call via CloudTrail", "detail": record}))
}
