//! Takes the function's payloads out of the forms in which people save them.
//!
//! They stay text until each is used, since a parsed log takes over ten times its size.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Deserializer, json, value::RawValue};
use undrift_core::{cloudtrail::EventSource, yaml};

use super::files;
use crate::domains::DOMAINS;

/// Where a CloudTrail log, `aws sqs receive-message` and `aws cloudtrail lookup-events` keep their lists.
const LISTS: [&str; 3] = ["Records", "Messages", "Events"];
/// Where an SQS message, Lambda's record of a failure and a looked-up event keep what they carry.
const CONTENTS: [&str; 4] = ["Body", "body", "requestPayload", "CloudTrailEvent"];
const MAX_WRAPPINGS: usize = 10;
/// Lambda takes no larger event.
const MAX_EVENT_BYTES: usize = 1 << 20;
const MAX_EVENTS: usize = 100_000;

/// Each is JSON.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let (text, name) = (files::read(path)?, files::name_of(path));
    let payloads = payloads_in(&text).with_context(|| format!("cannot read {name} as JSON or YAML"))?;
    ensure!(!payloads.is_empty(), "{name} has no event of {}", EventSource::titles(&event_sources()));
    Ok(payloads)
}

fn payloads_in(text: &str) -> Result<Vec<String>> {
    let (values, mut payloads) = (|| Deserializer::from_str(text).into_iter::<&RawValue>(), Vec::new());
    match values().find_map(Result::err) {
        None => values().flatten().try_for_each(|value| unwrap(value.get(), 0, &mut payloads))?,
        Some(json_error) => {
            let is_meant_as_json = text.trim_start().starts_with(['{', '[']);
            let explain = |error| anyhow!(if is_meant_as_json { json_error.to_string() } else { error });
            for document in yaml::documents(text).map_err(explain)? {
                unwrap(&document.to_string(), 0, &mut payloads)?;
            }
        }
    }
    Ok(payloads)
}

/// CloudTrail records of other services are left out, since a log has many.
fn unwrap(saved: &str, depth: usize, payloads: &mut Vec<String>) -> Result<()> {
    ensure!(depth <= MAX_WRAPPINGS, "its events are nested over {MAX_WRAPPINGS} deep; save them as a plain list");
    if saved.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(saved)?;
        return items.iter().try_for_each(|item| unwrap(item.get(), depth + 1, payloads));
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(saved).unwrap_or_default();
    if let Some((name, content)) = LISTS.iter().chain(&CONTENTS).find_map(|name| members.get_key_value(*name)) {
        let Ok(text) = serde_json::from_str::<String>(content.get()) else {
            return unwrap(content.get(), depth + 1, payloads);
        };
        let content: &RawValue =
            serde_json::from_str(&text).map_err(|error| anyhow!("its {name} is not JSON ({error})"))?;
        return unwrap(content.get(), depth + 1, payloads);
    }
    let payload = match members.get("eventSource") {
        Some(source) => in_its_envelope(saved, source),
        None => (saved != "null").then(|| saved.to_owned()),
    };
    let Some(payload) = payload else { return Ok(()) };
    ensure!(
        payload.len() <= MAX_EVENT_BYTES,
        "event {} has over 1 MiB, which no real one has; take it out",
        payloads.len() + 1
    );
    ensure!(payloads.len() < MAX_EVENTS, "it has over {MAX_EVENTS} events; split it");
    payloads.push(payload);
    Ok(())
}

fn event_sources() -> Vec<&'static EventSource> {
    DOMAINS.iter().flat_map(|domain| domain.info.event_sources).collect()
}

fn in_its_envelope(record: &str, event_source: &RawValue) -> Option<String> {
    let event_source: String = serde_json::from_str(event_source.get()).ok()?;
    let source = json!(format!("aws.{}", event_sources().into_iter().find(|source| source.is(&event_source))?.service));
    Some(format!(r#"{{"source": {source}, "detail-type": "AWS API Call via CloudTrail", "detail": {record}}}"#))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_found_however_logs_were_joined_or_taken_apart() {
        let [ours, other] = ["vpc-lattice", "s3"].map(|it| json!({"eventSource": format!("{it}.amazonaws.com")}));
        let log = json!({"Records": [other, ours]});
        for text in [
            format!("{ours}\n{other}\r\n{ours}\n"),
            format!("{ours:#}\n{ours:#}\n"),
            format!("{log}{log}"),
            format!("{log}\n---\n{log}"),
        ] {
            let details = payloads_in(&text)
                .unwrap()
                .into_iter()
                .map(|it| it.parse::<serde_json::Value>().unwrap()["detail"].take());
            assert_eq!(Vec::from_iter(details), [ours.clone(), ours.clone()], "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_names_its_place_or_its_limit() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let large = json!({"a": "x".repeat(MAX_EVENT_BYTES)}).to_string();
        for (text, cause) in [("{}\n{\"a\": 1,\n", "line 3"), (&deep, "over 10 deep"), (&large, "over 1 MiB")] {
            let error = payloads_in(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
