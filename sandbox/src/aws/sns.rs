//! SNS: one topic, which keeps what is published to it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::world::World;
use super::{ApiError, TOPIC};

pub const API: Api = Api {
    name: "sns",
    protocol: Protocol::Query { namespace: "http://sns.amazonaws.com/doc/2010-03-31/" },
    errors: ErrorCodes { invalid: "InvalidParameter", throttled: "Throttling", internal: "InternalError" },
    perform,
};

const LARGEST_MESSAGE: usize = 256 * 1024;

#[derive(Clone, Debug)]
pub struct Published {
    pub subject: Option<String>,
    pub message: String,
    pub attributes: BTreeMap<String, String>,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = context.input;
    if context.operation != "Publish" {
        return Err(API.not_emulated(context.operation));
    }
    if input.required::<&str>("TopicArn")? != TOPIC {
        return Err(ApiError::new(404, "NotFound", "Topic does not exist"));
    }
    let (subject, message) = (input.text("Subject", 1..=99)?, input.required::<&str>("Message")?);
    input.ensure(!subject.is_some_and(|it| it.contains(char::is_control)), "Subject", "must be one line of text")?;
    input.check_length("Message", message.len(), 1..=LARGEST_MESSAGE)?;
    let is_structured = input.value["MessageStructure"] == "json";
    if is_structured {
        let has_default = serde_json::from_str::<Value>(message).is_ok_and(|texts| texts["default"].is_string());
        input.ensure(has_default, "Message", "must be a JSON object with a text under `default`")?;
    }
    let attributes = (1..).map_while(|number| {
        let field = |name| input.value[format!("MessageAttributes.entry.{number}.{name}")].as_str().map(str::to_owned);
        field("Name").zip(field("Value.StringValue"))
    });
    // SNS's guide: "Message attributes are sent only when the message structure is String, not JSON."
    let attributes = attributes.filter(|_| !is_structured);
    let (subject, message) = (subject.map(str::to_owned), message.to_owned());
    world.published.push(Published { subject, message, attributes: attributes.collect() });
    Ok(json!({"MessageId": Uuid::new_v4().to_string()}))
}
