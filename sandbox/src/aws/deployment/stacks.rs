//! CloudFormation: describes a stack.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::aws::api::{Api, Context, ErrorCodes, Protocol, Reply};
use crate::aws::clock::Time;
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError};

pub const API: Api = Api {
    name: "cloudformation",
    protocol: Protocol::Query { namespace: "http://cloudformation.amazonaws.com/doc/2010-05-15/" },
    errors: ErrorCodes { invalid: "ValidationError", throttled: "Throttling", internal: "InternalFailure" },
    perform,
};

fn perform(world: &mut World, context: &Context) -> Reply {
    if context.operation != "DescribeStacks" {
        return Err(API.not_emulated(context.operation));
    }
    let (name, region): (&str, _) = (context.input.required("StackName")?, context.region);
    let stack = (world.deployment.stacks.iter().find(|stack| stack.name == name && stack.region == region))
        .ok_or_else(|| ApiError::new(400, "ValidationError", format!("Stack with id {name} does not exist")))?;
    let listed = |what: &str, pairs: &BTreeMap<String, String>| -> Value {
        pairs.iter().map(|(key, value)| json!({format!("{what}Key"): key, format!("{what}Value"): value})).collect()
    };
    Ok(json!({"Stacks": [{
        "StackId": format!("arn:aws:cloudformation:{region}:{ACCOUNT}:stack/{name}/00000000-0000-0000-0000-000000000000"),
        "StackName": name,
        "StackStatus": "CREATE_COMPLETE",
        "CreationTime": Time::LONG_AGO.timestamp().to_string(),
        "Parameters": listed("Parameter", &stack.parameters),
        "Outputs": listed("Output", &stack.outputs),
    }]}))
}
