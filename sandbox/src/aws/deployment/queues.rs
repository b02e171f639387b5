//! SQS: the dead-letter queues. A message that was received stays visible, and none has a checksum.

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

fn perform(world: &mut World, context: &Context) -> Reply {
    let (input, url): (_, &str) = (context.input, context.input.required("QueueUrl")?);
    let messages = (world.deployment.queues.get_mut(url).filter(|_| url.contains(context.region)))
        .ok_or_else(|| ApiError::new(400, "QueueDoesNotExist", "The specified queue does not exist."))?;
    Ok(match context.operation {
        "GetQueueAttributes" => json!({"Attributes": {"ApproximateNumberOfMessages": messages.len().to_string()}}),
        "SendMessage" => {
            messages.push(input.required("MessageBody")?);
            json!({"MessageId": messages.len().to_string()})
        }
        "ReceiveMessage" => {
            let numbered = messages.iter().zip(1..=input.number("MaxNumberOfMessages", 1..=10)?.unwrap_or(1));
            let received = numbered
                .map(|(body, id)| json!({"MessageId": id.to_string(), "ReceiptHandle": id.to_string(), "Body": body}));
            json!({"Messages": Vec::from_iter(received)})
        }
        "PurgeQueue" => {
            messages.clear();
            json!({})
        }
        other => return Err(API.not_emulated(other)),
    })
}
