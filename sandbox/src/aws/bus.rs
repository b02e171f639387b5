//! EventBridge: the default bus, which keeps the custom events that are put on it.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::deployment::rules;
use super::world::World;

pub const API: Api = Api {
    name: "events",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.1" },
    errors: ErrorCodes {
        invalid: "ValidationException",
        throttled: "ThrottlingException",
        internal: "InternalException",
    },
    perform,
};

const LARGEST_BATCH: usize = 256 * 1024;

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = context.input;
    if context.operation != "PutEvents" {
        return rules::perform(&mut world.deployment, context);
    }
    let entries = input.items("Entries", 1..=10)?;
    let texts = entries.iter().flat_map(|entry| ["Source", "DetailType", "Detail"].map(|it| entry.value[it].as_str()));
    input.check_length("Entries", texts.flatten().map(str::len).sum(), 0..=LARGEST_BATCH)?;

    let mut results = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let (source, detail_type) = (entry.required::<&str>("Source")?, entry.required::<&str>("DetailType")?);
        let refusal = |code| json!({"ErrorCode": code, "ErrorMessage": "The event was not accepted"});
        results.push(match serde_json::from_str::<Map<String, Value>>(entry.required("Detail")?) {
            _ if index == 0 && context.fail_first_item => refusal("InternalFailure"),
            _ if source.starts_with("aws.") => refusal("NotAuthorizedForSourceException"),
            Err(_) => refusal("MalformedDetail"),
            Ok(detail) => {
                // An event for a bus that does not exist is accepted, and dropped.
                if entry.optional::<&str>("EventBusName")?.is_none_or(|name| name == "default") {
                    world.custom_events.push(json!({"source": source, "detail-type": detail_type, "detail": detail}));
                }
                json!({"EventId": Uuid::new_v4().to_string()})
            }
        });
    }
    let failed = results.iter().filter(|result| result.get("ErrorCode").is_some()).count();
    Ok(json!({"FailedEntryCount": failed, "Entries": results}))
}
