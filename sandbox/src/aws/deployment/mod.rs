//! What carries an event to the function: stacks, a trail, rules, permissions and queues. Each can be broken.

pub mod lambda;
pub mod queues;
pub mod rules;
mod stacks;
pub mod trail;

use std::collections::BTreeMap;

use serde_json::Value;

use self::queues::Message;
use self::rules::Rule;
use self::trail::Trail;
use super::{Caller, REGION};

/// A deployed stack, with its template evaluated.
#[derive(Clone)]
pub struct Deployed {
    pub region: &'static str,
    pub name: String,
    pub parameters: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
    /// The properties of each resource, by logical id.
    pub resources: Value,
}

#[derive(Clone, Default)]
pub struct Deployment {
    stacks: Vec<Deployed>,
    trail: Trail,
    rules: Vec<Rule>,
    /// The ARN of each rule that may invoke the function, by the id of its statement.
    invokers: BTreeMap<String, String>,
    /// By URL.
    pub queues: BTreeMap<String, Vec<Message>>,
    pub variables: BTreeMap<String, String>,
    /// The Kubernetes groups of each principal, by cluster.
    pub access_entries: BTreeMap<String, BTreeMap<String, Value>>,
}

impl Deployment {
    pub fn add(&mut self, stack: Deployed) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for (id, properties) in stack.resources.as_object().into_iter().flatten() {
            let name = format!("{}-{id}", stack.name);
            if properties.get("Targets").is_some() {
                let name = properties.get("Name").map_or(name, text);
                self.rules.push(Rule::new(stack.region, name, properties));
            } else if properties["Action"] == "lambda:InvokeFunction" {
                self.invokers.insert(name, text(&properties["SourceArn"]));
            } else if let Some(groups) = properties.get("KubernetesGroups") {
                let entries = self.access_entries.entry(text(&properties["ClusterName"])).or_default();
                entries.insert(text(&properties["PrincipalArn"]), groups.clone());
            }
        }
        self.queues.extend(stack.outputs.get("DeadLetterQueueUrl").map(|url| (url.clone(), Vec::new())));
        self.stacks.push(stack);
    }

    /// Those of the stack that was added first, which has the function.
    pub fn parameters(&self) -> BTreeMap<String, String> {
        self.stacks.first().map(|stack| stack.parameters.clone()).unwrap_or_default()
    }

    /// Whether every hop from CloudTrail to the function works. Only the `source` of a rule's pattern is matched.
    pub fn delivers(&self, event: &Value) -> bool {
        let region = event["region"].as_str().unwrap_or(REGION);
        self.stacks.is_empty()
            || (self.trail.logs_writes_in(region) && self.leads_to_function(region, "default", event))
    }

    fn leads_to_function(&self, region: &str, bus: &str, event: &Value) -> bool {
        let mut taking = self.rules.iter().filter(|rule| rule.is_on(region, bus) && rule.takes(event));
        taking.any(|rule| {
            rule.targets.values().any(|target| match target.split_once(":event-bus/") {
                Some((_, bus)) => self.leads_to_function(REGION, bus, event),
                None => self.invokers.values().any(|invoker| *invoker == rule.arn()),
            })
        })
    }

    /// The Kubernetes groups that EKS gives a caller. The operator made the clusters, and is their admin.
    pub fn groups_of(&self, caller: Caller, cluster: &str) -> Option<Value> {
        let admin = (caller == Caller::Operator).then(|| vec!["system:masters"].into());
        let role = caller.role_arn()?;
        self.access_entries.get(cluster).and_then(|entries| entries.get(&role)).cloned().or(admin)
    }
}
