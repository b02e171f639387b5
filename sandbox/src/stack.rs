//! The stack that undrift ships, so that the function has the variables and the rights here that it would have on AWS.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::aws::{self, ACCOUNT, Caller, Deployed, REGION};
use crate::mode::Mode;
use crate::template::{self, Evaluated};

const TEMPLATE: &str = include_str!("../infra/template.yaml");
const FORWARDER: &str = include_str!("../infra/forwarder.yaml");
pub const NAME: &str = "undrift-sandbox";
const ID: &str = "5f0c6c1e-8a55-4f0e-9d5b-1d2b7a3c9e10";

pub struct Stack {
    /// The properties of each resource, by logical id.
    pub resources: Value,
    parameters: BTreeMap<String, String>,
    outputs: BTreeMap<String, String>,
}

impl Stack {
    /// `parameters` add to the sandbox's own, or override them.
    pub fn deploy(mode: Mode, parameters: &BTreeMap<String, String>) -> anyhow::Result<Stack> {
        let role = |caller: Caller| caller.role_arn().unwrap_or_default();
        let (events, bus) = (format!("arn:aws:events:{REGION}:{ACCOUNT}"), format!("{NAME}-accelerator"));
        let mut values = owned([
            ("AWS::AccountId", ACCOUNT),
            ("AWS::Partition", "aws"),
            ("AWS::Region", REGION),
            ("AWS::StackId", &format!("arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{NAME}/{ID}")),
            ("AWS::StackName", NAME),
            ("Role.Arn", &role(Caller::Undrift)),
            ("ResponderPolicy", &format!("arn:aws:iam::{ACCOUNT}:policy/{NAME}-ResponderPolicy")),
            ("Function", aws::FUNCTION_NAME),
            ("Function.Arn", &aws::function_arn()),
            ("AcceleratorBus", &bus),
            ("AcceleratorBus.Arn", &format!("{events}:event-bus/{bus}")),
            ("AcceleratorRule.Arn", &format!("{events}:rule/{bus}/{NAME}-AcceleratorRule")),
            ("LatticeRule.Arn", &format!("{events}:rule/{NAME}-LatticeRule")),
            ("LoadBalancerRule.Arn", &format!("{events}:rule/{NAME}-LoadBalancerRule")),
            ("SecurityGroupRule.Arn", &format!("{events}:rule/{NAME}-SecurityGroupRule")),
            ("SweepRule.Arn", &format!("{events}:rule/undrift-sweep-{ID}")),
            ("DeadLetters", &queue_url(REGION, "DeadLetters")),
            ("LogGroup", NAME),
            ("Table", aws::TABLE),
            ("Ticks", &queue_url(REGION, "Ticks")),
            ("Topic", aws::TOPIC),
            ("ClusterName", aws::CLUSTER),
            ("Mode", mode.name()),
            ("ControllerRoleArns", &role(Caller::Controller)),
            ("AllowLogDestinationWrites", "true"),
            ("AllowResourceShareWrites", "true"),
            // The sandbox needs no schedule and no rate limit, and its waits are short.
            ("SweepIntervalMinutes", ""),
            ("CallsPerSecond", "10000"),
            ("SettlingSeconds", "10"),
            ("ControllerWaitSeconds", "10"),
        ]);
        values.extend(parameters.clone());
        let Evaluated { parameters, resources, outputs, .. } = template::evaluate(TEMPLATE, &values)?;
        Ok(Stack { resources, parameters, outputs })
    }

    /// The template's defaults, but for the clusters, and what an install in enforce mode has to set.
    pub(crate) fn default_parameters() -> anyhow::Result<BTreeMap<String, String>> {
        let mut defaults = template::defaults(TEMPLATE)?;
        defaults.retain(|name, _| !["Mode", "ControllerRoleArns", "AdditionalClusters"].contains(&name.as_str()));
        Ok(defaults)
    }

    /// This stack and its forwarder, as `make deploy` leaves them.
    pub(crate) fn with_forwarder(self) -> anyhow::Result<[Deployed; 2]> {
        let (Stack { resources, parameters, outputs }, forwarder_region) = (self, "us-west-2");
        let values = owned([
            ("AWS::StackName", &format!("{NAME}-forwarder-{REGION}")),
            ("BusArn", &outputs["AcceleratorBusArn"]),
            ("TrustedRoleArns", &outputs["RoleArn"]),
            ("DeadLetters", &queue_url(forwarder_region, "DeadLetters")),
        ]);
        let home = Deployed { region: REGION, name: NAME.to_owned(), parameters, outputs, resources };
        let Evaluated { parameters, resources, outputs, .. } = template::evaluate(FORWARDER, &values)?;
        Ok([
            home,
            Deployed {
                region: forwarder_region,
                name: values["AWS::StackName"].clone(),
                parameters,
                outputs,
                resources,
            },
        ])
    }

    /// The function's environment variables that are not empty.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let variables = self.resources["Function"]["Environment"]["Variables"].as_object().into_iter().flatten();
        variables.filter_map(|(name, value)| Some((name.clone(), value.as_str().filter(|it| !it.is_empty())?.into())))
    }

    /// The mode that the parameters give a cluster, and so the RBAC that `make deploy` would apply to it.
    pub(crate) fn mode_of(&self, cluster: &str) -> Mode {
        let may_enforce = self.parameters["ClusterName"] == cluster
            || self.parameters["AdditionalClusters"].split(',').any(|it| it.strip_suffix(":enforce") == Some(cluster));
        if may_enforce && self.parameters["Mode"] == "enforce" { Mode::Enforce } else { Mode::Audit }
    }

    /// The IAM actions that the function's role has, on whatever resource.
    pub fn actions(&self) -> BTreeSet<String> {
        actions_in(&self.resources["Role"]["Policies"])
    }

    pub fn responders_actions(&self) -> BTreeSet<String> {
        actions_in(&self.resources["ResponderPolicy"])
    }
}

fn actions_in(policies: &Value) -> BTreeSet<String> {
    let statements = items(policies).flat_map(|it| items(&it["PolicyDocument"]["Statement"]));
    let actions = statements.filter(|it| it["Effect"] == "Allow").flat_map(|it| items(&it["Action"]));
    actions.filter_map(|action| Some(action.as_str()?.to_owned())).collect()
}

pub fn queue_url(region: &str, logical_id: &str) -> String {
    format!("https://sqs.{region}.amazonaws.com/{ACCOUNT}/{NAME}-{logical_id}")
}

fn owned<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// IAM takes a lone value for a list of one.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}
