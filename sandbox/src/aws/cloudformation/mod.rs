//! CloudFormation: stacks, drift detection and change sets.
//!
//! It builds and checks service networks and DynamoDB tables. A resource of any other type only gets an id, and is
//! `NOT_CHECKED`. undrift's own stacks can only be described.

mod change_sets;
mod drift;
mod resources;
mod stack;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::change_sets::ChangeSet;
use self::stack::Stack;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::ids::IdGenerator;
use super::input::Input;
use super::world::World;
use super::{ApiError, REGION, query, without_nulls};

pub const API: Api = Api {
    name: "cloudformation",
    protocol: Protocol::Query { namespace: "http://cloudformation.amazonaws.com/doc/2010-05-15/" },
    errors: ErrorCodes { invalid: "ValidationError", throttled: "Throttling", internal: "InternalFailure" },
    perform,
};

#[derive(Clone, Default)]
pub struct CloudFormation {
    stacks: Vec<Stack>,
    change_sets: Vec<ChangeSet>,
    /// The final status reply of each drift detection, and the time at which it ends.
    detections: BTreeMap<String, (Value, super::clock::Time)>,
    mint: IdGenerator,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = query::structure(context.input.value);
    let context = &Context { input: Input::new(&input, API.errors.invalid), ..*context };
    // Moved out of `world`, since CloudFormation's operations change other services.
    let mut state = std::mem::take(&mut world.cloudformation);
    let reply = match context.operation {
        "DescribeStacks" => state.describe(world, context),
        _ if context.region != REGION => Err(API.not_emulated(&format!("{} in {}", context.operation, context.region))),
        "CreateStack" => state.create(world, context),
        "GetTemplate" => state.named(context).map(|stack| json!({"TemplateBody": stack.template})),
        "GetTemplateSummary" => state.named(context).map(Stack::summary),
        "ListStackResources" => state.named(context).map(|stack| json!({"StackResourceSummaries": stack.listing()})),
        "DescribeStackResources" => state.with_resource(context),
        "DetectStackDrift" => state.detect(world, context),
        "DetectStackResourceDrift" => state.detect_one(world, context),
        "DescribeStackDriftDetectionStatus" => state.detection(context),
        "DescribeStackResourceDrifts" => {
            state.named(context).map(|stack| json!({"StackResourceDrifts": Vec::from_iter(stack.drifts.values())}))
        }
        "CreateChangeSet" => state.propose(world, context),
        "DescribeChangeSet" => state.change_set(context).map(|index| state.change_sets[index].describe(context)),
        "DeleteChangeSet" => state.change_set(context).map(|index| state.change_sets.remove(index)).map(|_| json!({})),
        "ExecuteChangeSet" => state.execute(world, context),
        other => Err(API.not_emulated(other)),
    };
    world.cloudformation = state;
    reply.map(without_nulls)
}

fn invalid(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(400, API.errors.invalid, message.to_string())
}

impl CloudFormation {
    pub fn settle(&mut self) {
        self.stacks.iter_mut().for_each(|stack| stack.ends = stack.began);
    }

    fn position(&self, context: &Context) -> Result<usize, ApiError> {
        let name: &str = context.input.required("StackName")?;
        let position = self.stacks.iter().position(|it| (it.name == name || it.id == name) && context.region == REGION);
        position.ok_or_else(|| invalid(format!("Stack with id {name} does not exist")))
    }

    fn named(&self, context: &Context) -> Result<&Stack, ApiError> {
        Ok(&self.stacks[self.position(context)?])
    }

    fn describe(&self, world: &World, context: &Context) -> Reply {
        let stacks = match context.input.optional::<&str>("StackName")? {
            None => {
                let others = self.stacks.iter().filter(|_| context.region == REGION).map(|it| it.describe(context.now));
                others.chain(world.deployment.list(context.region)).collect()
            }
            Some(name) => match world.deployment.describe(name, context.region) {
                Some(own) => vec![own],
                None => vec![self.named(context)?.describe(context.now)],
            },
        };
        Ok(json!({"Stacks": stacks}))
    }

    fn with_resource(&self, context: &Context) -> Reply {
        if context.input.has("StackName") {
            return Ok(json!({"StackResources": self.named(context)?.listing()}));
        }
        let id: &str = context.input.required("PhysicalResourceId")?;
        let stack = self.owner_of(id).ok_or_else(|| invalid(format!("Stack for {id} does not exist")))?;
        Ok(json!({"StackResources": stack.listing()}))
    }

    fn owner_of(&self, physical_id: &str) -> Option<&Stack> {
        self.stacks.iter().find(|stack| stack.resources.values().any(|it| it.physical_id == physical_id))
    }
}

/// As `Parameters` and `Outputs` are listed.
pub fn pairs(what: &str, pairs: &BTreeMap<String, String>) -> Value {
    pairs.iter().map(|(key, value)| json!({format!("{what}Key"): key, format!("{what}Value"): value})).collect()
}
