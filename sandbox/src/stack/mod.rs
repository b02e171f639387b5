//! The stack that undrift ships, so that the function has the variables and the rights here that it would have on AWS.

pub mod template;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Mode;
use crate::aws::{self, Caller};

const TEMPLATE: &str = include_str!("../../../infra/template.yaml");

pub struct Stack {
    /// Each one's properties, by its logical id.
    pub resources: Value,
}

impl Stack {
    /// `parameters` go beside or instead of the sandbox's own.
    pub fn deploy(mode: Mode, parameters: &BTreeMap<String, String>) -> anyhow::Result<Stack> {
        let role = |caller: Caller| caller.role_arn().unwrap_or_default();
        let own = [
            ("AWS::AccountId", aws::ACCOUNT),
            ("AWS::Partition", "aws"),
            ("AWS::Region", aws::REGION),
            ("AWS::StackName", "undrift"),
            ("Role.Arn", &role(Caller::Undrift)),
            ("Table", aws::TABLE),
            ("Topic", aws::TOPIC),
            ("ClusterName", aws::CLUSTER),
            ("Mode", mode.name()),
            ("ControllerRoleArns", &role(Caller::Controller)),
            ("AllowLogDestinationWrites", "true"),
            ("AllowResourceShareWrites", "true"),
            // There is no schedule, no account's quota to spare, and nobody who wants to wait for minutes.
            ("SweepIntervalMinutes", ""),
            ("CallsPerSecond", "10000"),
            ("SettlingSeconds", "10"),
            ("ControllerWaitSeconds", "10"),
        ];
        let mut values = BTreeMap::from(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        values.extend(parameters.clone());
        Ok(Stack { resources: template::resources(TEMPLATE, &values)? })
    }

    /// Those of the function that are not empty.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let variables = self.resources["Function"]["Environment"]["Variables"].as_object().into_iter().flatten();
        variables.filter_map(|(name, value)| Some((name.clone(), value.as_str().filter(|it| !it.is_empty())?.into())))
    }

    /// The IAM actions that the function's role has, on whatever resource.
    pub fn actions(&self) -> BTreeSet<String> {
        let statements =
            items(&self.resources["Role"]["Policies"]).flat_map(|it| items(&it["PolicyDocument"]["Statement"]));
        let actions = statements.filter(|it| it["Effect"] == "Allow").flat_map(|it| items(&it["Action"]));
        actions.filter_map(|action| Some(action.as_str()?.to_owned())).collect()
    }
}

/// IAM takes a lone value for a list of one.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}
