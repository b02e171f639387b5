//! The rules of a listener. Its default actions are described as one more rule, which no call here can change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::listeners::{Listener, Placed};
use super::{Elb, conditions, invalid, page, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::input::Input;

const MOST_RULES: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    priority: u16,
    conditions: Vec<Value>,
    pub actions: Vec<Value>,
    transforms: Vec<Value>,
}

impl Rule {
    fn render(&self, arn: &str) -> Value {
        json!({
            "RuleArn": arn,
            "Priority": self.priority.to_string(),
            "Conditions": self.conditions,
            "Actions": self.actions,
            "Transforms": self.transforms,
            "IsDefault": false,
        })
    }
}

impl Listener {
    fn rule_arn(&self, id: &str) -> String {
        format!("{}/{id}", self.arn.replacen(":listener/", ":listener-rule/", 1))
    }

    fn default_rule_arn(&self) -> String {
        self.rule_arn(&self.arn.chars().rev().take(16).collect::<String>())
    }

    /// Under keys that sort by priority.
    fn render_rules(&self) -> BTreeMap<String, Value> {
        let default = json!({
            "RuleArn": self.default_rule_arn(),
            "Priority": "default",
            "Conditions": [],
            "Actions": self.default_actions,
            "Transforms": [],
            "IsDefault": true,
        });
        let others = self.rules.iter().map(|(arn, rule)| (format!("{:05} {arn}", rule.priority), rule.render(arn)));
        others.chain([(format!("default {}", self.arn), default)]).collect()
    }

    fn check_priorities(&self) -> Result<(), ApiError> {
        let mut taken = BTreeSet::new();
        match self.rules.values().find(|rule| !taken.insert(rule.priority)) {
            Some(rule) => Err(refusal("PriorityInUse", format!("Priority '{}' is currently in use", rule.priority))),
            None => Ok(()),
        }
    }
}

impl Elb {
    pub(super) fn listener_of_rule(&self, context: &Context, arn: &str) -> Result<Placed, ApiError> {
        let malformed = || invalid(format!("'{arn}' is not a valid listener rule ARN"));
        let (parent, _) = arn.rsplit_once('/').filter(|_| arn.contains(":listener-rule/")).ok_or_else(malformed)?;
        match self.find_listener(context, &parent.replacen(":listener-rule/", ":listener/", 1)) {
            Ok(it) if it.listener.rules.contains_key(arn) || it.listener.default_rule_arn() == arn => Ok(it),
            Err(error) if error.code != "ListenerNotFound" => Err(malformed()),
            _ => Err(refusal("RuleNotFound", format!("Rule '{arn}' not found"))),
        }
    }

    /// Takes the rule out of a copy of its listener.
    fn take_rule(&self, context: &Context, arn: &str) -> Result<(Placed, Rule), ApiError> {
        let mut placed = self.listener_of_rule(context, arn)?;
        let is_default = || refusal("OperationNotPermitted", format!("Default rule '{arn}' cannot be changed"));
        let rule = placed.listener.rules.remove(arn).ok_or_else(is_default)?;
        Ok((placed, rule))
    }

    /// Returns its description.
    fn put_rule(&mut self, mut placed: Placed, arn: &str, rule: Rule) -> Value {
        let rendered = rule.render(arn);
        placed.listener.rules.insert(arn.to_owned(), rule);
        self.put_listener(placed);
        rendered
    }

    pub(super) fn describe_rules(&self, context: &Context) -> Reply {
        let input = context.input;
        let arns: Vec<&str> = input.or_default("RuleArns")?;
        input.ensure(input.has("ListenerArn") == arns.is_empty(), "ListenerArn", "must be given, or else RuleArns")?;
        let mut found = BTreeMap::new();
        if arns.is_empty() {
            found = self.named_listener(context)?.listener.render_rules();
        }
        for arn in arns {
            let siblings = self.listener_of_rule(context, arn)?.listener.render_rules();
            found.extend(siblings.into_iter().filter(|(_, rule)| rule["RuleArn"] == arn));
        }
        page(context, "Rules", &found)
    }

    pub(super) fn create_rule(&mut self, context: &Context) -> Reply {
        let (input, placed) = (context.input, self.named_listener(context)?);
        if !placed.is_application() {
            return Err(refusal("InvalidConfigurationRequest", "Rules are only for Application Load Balancers"));
        }
        let listeners = self.find(context, &placed.balancer)?.listener_settings.values();
        if listeners.map(|listener| listener.rules.len()).sum::<usize>() >= MOST_RULES {
            return Err(refusal("TooManyRules", "The load balancer has as many rules as it can have"));
        }
        let rule = Rule {
            priority: priority(input)?,
            conditions: conditions::read(input)?,
            actions: self.actions(context, "Actions", &placed)?,
            transforms: input.list("Transforms", 0..=2)?.unwrap_or_default(),
        };
        let arn = placed.listener.rule_arn(&self.mint.hex());
        let rendered = self.put_rule(placed, &arn, rule);
        self.named_listener(context)?.listener.check_priorities()?;
        self.tag(&arn, input)?;
        Ok(json!({"Rules": [rendered]}))
    }

    pub(super) fn modify_rule(&mut self, context: &Context) -> Reply {
        let input = context.input;
        let arn: &str = input.required("RuleArn")?;
        let (placed, mut rule) = self.take_rule(context, arn)?;
        if input.has("Conditions") {
            rule.conditions = conditions::read(input)?;
        }
        if input.has("Actions") {
            rule.actions = self.actions(context, "Actions", &placed)?;
        }
        if input.or_default("ResetTransforms")? {
            input.ensure(!input.has("Transforms"), "Transforms", "cannot be combined with ResetTransforms")?;
            rule.transforms.clear();
        }
        rule.transforms = input.list("Transforms", 0..=2)?.unwrap_or(rule.transforms);
        Ok(json!({"Rules": [self.put_rule(placed, arn, rule)]}))
    }

    pub(super) fn delete_rule(&mut self, context: &Context) -> Reply {
        let arn: &str = context.input.required("RuleArn")?;
        let (placed, _) = self.take_rule(context, arn)?;
        self.put_listener(placed);
        self.forget_tags_under(arn);
        Ok(json!({}))
    }

    /// The priorities change together, so two rules can swap theirs.
    pub(super) fn set_rule_priorities(&mut self, context: &Context) -> Reply {
        let (pairs, mut rendered) = (context.input.items("RulePriorities", 1..=MOST_RULES)?, Vec::new());
        for pair in &pairs {
            let arn: &str = pair.required("RuleArn")?;
            let (placed, rule) = self.take_rule(context, arn)?;
            rendered.push(self.put_rule(placed, arn, Rule { priority: priority(*pair)?, ..rule }));
        }
        for pair in pairs {
            self.listener_of_rule(context, pair.required("RuleArn")?)?.listener.check_priorities()?;
        }
        Ok(json!({"Rules": rendered}))
    }
}

fn priority(input: Input) -> Result<u16, ApiError> {
    input.present("Priority", input.number("Priority", 1..=50_000)?)
}
