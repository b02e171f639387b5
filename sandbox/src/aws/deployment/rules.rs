//! EventBridge rules: enough of the API to describe them, break them and restore them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Deployment;
use crate::aws::api::{Context, Reply, without_nulls};
use crate::aws::{ACCOUNT, ApiError, bus};

#[derive(Clone)]
pub struct Rule {
    region: &'static str,
    bus: String,
    name: String,
    pattern: Option<Value>,
    schedule: Value,
    is_enabled: bool,
    /// ARNs, by their ids.
    pub targets: BTreeMap<String, String>,
}

impl Rule {
    pub fn new(region: &'static str, name: String, properties: &Value) -> Rule {
        let target = |it: &Value| Some((it["Id"].as_str()?.to_owned(), it["Arn"].as_str()?.to_owned()));
        Rule {
            region,
            bus: properties["EventBusName"].as_str().unwrap_or("default").to_owned(),
            name,
            pattern: properties.get("EventPattern").cloned(),
            schedule: properties["ScheduleExpression"].clone(),
            is_enabled: true,
            targets: properties["Targets"].as_array().into_iter().flatten().filter_map(target).collect(),
        }
    }

    pub fn arn(&self) -> String {
        let bus = if self.bus == "default" { String::new() } else { format!("{}/", self.bus) };
        format!("arn:aws:events:{}:{ACCOUNT}:rule/{bus}{}", self.region, self.name)
    }

    /// A bus can be given by name or by ARN.
    pub fn is_on(&self, region: &str, bus: &str) -> bool {
        self.region == region && bus.rsplit(":event-bus/").next() == Some(&self.bus)
    }

    pub fn takes(&self, event: &Value) -> bool {
        let sources = self.pattern.as_ref().and_then(|pattern| pattern["source"].as_array());
        self.is_enabled && sources.is_some_and(|sources| sources.contains(&event["source"]))
    }
}

pub fn perform(Deployment { rules, .. }: &mut Deployment, context: &Context) -> Reply {
    let (input, operation) = (context.input, context.operation);
    let bus = input.optional("EventBusName")?.unwrap_or("default");
    let position = |member| {
        let name: &str = input.required(member)?;
        let absent = || {
            ApiError::new(400, "ResourceNotFoundException", format!("Rule {name} does not exist on EventBus {bus}."))
        };
        rules.iter().position(|rule| rule.is_on(context.region, bus) && rule.name == name).ok_or_else(absent)
    };
    match operation {
        "ListRuleNamesByTarget" => {
            let target: &str = input.required("TargetArn")?;
            let aimed =
                rules.iter().filter(|it| it.is_on(context.region, bus) && it.targets.values().any(|arn| arn == target));
            Ok(json!({"RuleNames": Vec::from_iter(aimed.map(|rule| &rule.name))}))
        }
        "DescribeRule" => {
            let rule = &rules[position("Name")?];
            Ok(without_nulls(json!({
                "Name": rule.name,
                "Arn": rule.arn(),
                "EventBusName": rule.bus,
                "EventPattern": rule.pattern.as_ref().map(Value::to_string),
                "ScheduleExpression": rule.schedule,
                "State": if rule.is_enabled { "ENABLED" } else { "DISABLED" },
            })))
        }
        "EnableRule" | "DisableRule" => {
            let index = position("Name")?;
            rules[index].is_enabled = operation == "EnableRule";
            Ok(json!({}))
        }
        "RemoveTargets" => {
            let (index, ids): (_, Vec<&str>) = (position("Rule")?, input.required("Ids")?);
            rules[index].targets.retain(|id, _| !ids.contains(&id.as_str()));
            Ok(json!({"FailedEntryCount": 0, "FailedEntries": []}))
        }
        "DeleteRule" => {
            let Ok(index) = position("Name") else { return Ok(json!({})) };
            input.ensure(rules[index].targets.is_empty(), "Name", "the rule can't be deleted since it has targets")?;
            rules.remove(index);
            Ok(json!({}))
        }
        _ => Err(bus::API.not_emulated(operation)),
    }
}
