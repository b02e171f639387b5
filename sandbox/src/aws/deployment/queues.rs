//! SQS. A message that was received stays visible, and none has a checksum. Only an event source mapping heeds a delay.

use std::time::Duration;

use serde_json::json;

use crate::aws::ApiError;
use crate::aws::api::{Api, Context, ErrorCodes, Protocol, Reply};
use crate::aws::world::World;

pub const API: Api = Api {
    name: "sqs",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.0" },
    errors: ErrorCodes { invalid: "InvalidParameterValue", throttled: "RequestThrottled", internal: "InternalFailure" },
    perform,
};

#[derive(Clone)]
pub struct Message {
    pub body: String,
    pub delay: Duration,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let (input, url): (_, &str) = (context.input, context.input.required("QueueUrl")?);
    let messages = (world.deployment.queues.get_mut(url).filter(|_| url.contains(context.region)))
        .ok_or_else(|| ApiError::new(400, "QueueDoesNotExist", "The specified queue does not exist."))?;
    Ok(match context.operation {
        "GetQueueAttributes" => json!({"Attributes": {"ApproximateNumberOfMessages": messages.len().to_string()}}),
        "SendMessage" => {
            let delay = Duration::from_secs(input.number("DelaySeconds", 0..=900)?.unwrap_or(0) as u64);
            messages.push(Message { body: input.required("MessageBody")?, delay });
            json!({"MessageId": messages.len().to_string()})
        }
        "ReceiveMessage" => {
            let numbered = messages.iter().zip(1..=input.number("MaxNumberOfMessages", 1..=10)?.unwrap_or(1));
            let received = numbered
                .map(|(it, id)| json!({"MessageId": id.to_string(), "ReceiptHandle": id.to_string(), "Body": it.body}));
            json!({"Messages": Vec::from_iter(received)})
        }
        "PurgeQueue" => {
            messages.clear();
            json!({})
        }
        other => return Err(API.not_emulated(other)),
    })
}
