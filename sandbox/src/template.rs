//! Evaluates a CloudFormation template's parameters, conditions and functions, as far as undrift's templates use them.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_saphyr::Tagged;

/// The properties of each resource that would be created, by its logical id.
///
/// `values` holds the parameters, and what `Ref` and `GetAtt` give. A resource that it lacks stands for itself.
pub fn resources(template: &str, values: &BTreeMap<String, String>) -> anyhow::Result<Value> {
    Ok(evaluate(template, values)?.resources)
}

/// The parameters that have a default, with it.
pub(crate) fn defaults(template: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let template = parse(template)?;
    let parameters = template["Parameters"].as_object().into_iter().flatten();
    Ok(parameters.filter_map(|(name, it)| Some(as_text((name.clone(), it.get("Default")?.clone())))).collect())
}

pub(crate) struct Evaluated {
    pub template: Value,
    pub parameters: BTreeMap<String, String>,
    pub resources: Value,
    pub outputs: BTreeMap<String, String>,
}

pub(crate) fn evaluate(template: &str, values: &BTreeMap<String, String>) -> anyhow::Result<Evaluated> {
    let template = parse(template)?;
    let scope = Scope { template: &template, values };
    let names = template["Parameters"].as_object().into_iter().flat_map(Map::keys);
    Ok(Evaluated {
        template: template.clone(),
        parameters: names
            .map(|name| Ok(as_text((name.clone(), scope.value_of(name)?))))
            .collect::<anyhow::Result<_>>()?,
        resources: scope.section("Resources", "Properties")?.into(),
        outputs: scope.section("Outputs", "Value")?.into_iter().map(as_text).collect(),
    })
}

fn parse(template: &str) -> anyhow::Result<Value> {
    Ok(serde_saphyr::from_str::<Node>(template).context("the template is not YAML")?.into())
}

fn as_text((name, value): (String, Value)) -> (String, String) {
    (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// YAML in which a tag such as `!If` is kept, as a map with that one key.
struct Node(Value);

impl From<Node> for Value {
    fn from(node: Node) -> Value {
        node.0
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Node, D::Error> {
        let Tagged(Content(value), tag) = Tagged::deserialize(deserializer)?;
        Ok(Node(match tag {
            Some(tag) => json!({tag: value}),
            None => value,
        }))
    }
}

struct Content(Value);

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Content, D::Error> {
        let visitor = serde_untagged::UntaggedEnumVisitor::new()
            .bool(|it| Ok(it.into()))
            .i64(|it| Ok(it.into()))
            .string(|it| Ok(it.into()))
            .seq(|items| Ok(items.deserialize::<Vec<Node>>()?.into()))
            .map(|members| Ok(members.deserialize::<BTreeMap<String, Node>>()?.into_iter().collect()));
        visitor.deserialize(deserializer).map(Content)
    }
}

struct Scope<'a> {
    template: &'a Value,
    values: &'a BTreeMap<String, String>,
}

impl Scope<'_> {
    /// One member of each entry whose condition holds.
    fn section(&self, section: &str, member: &str) -> anyhow::Result<Map<String, Value>> {
        let mut evaluated = Map::new();
        for (name, entry) in self.template[section].as_object().into_iter().flatten() {
            if entry["Condition"].as_str().map_or(Ok(true), |condition| self.holds(condition))? {
                evaluated.insert(name.clone(), self.evaluate(&entry[member]).with_context(|| name.clone())?);
            }
        }
        Ok(evaluated)
    }

    /// `AWS::NoValue` is null, which its list or map leaves out.
    fn evaluate(&self, node: &Value) -> anyhow::Result<Value> {
        Ok(match node {
            Value::Array(items) => {
                let items = items.iter().map(|item| self.evaluate(item)).collect::<anyhow::Result<Vec<_>>>()?;
                items.into_iter().filter(|item| !item.is_null()).collect()
            }
            Value::Object(members) => {
                let mut evaluated = Map::new();
                for (key, member) in members {
                    let short = key.strip_prefix('!').or(key.strip_prefix("Fn::"));
                    if let Some(function) = short.or((key == "Ref").then_some("Ref")) {
                        return self.call(&format!("!{function}"), member);
                    }
                    let value = self.evaluate(member)?;
                    evaluated.extend((!value.is_null()).then(|| (key.clone(), value)));
                }
                evaluated.into()
            }
            scalar => scalar.clone(),
        })
    }

    fn call(&self, function: &str, argument: &Value) -> anyhow::Result<Value> {
        if function == "!If" {
            return self.evaluate(&argument[if self.holds(text(&argument[0])?)? { 1 } else { 2 }]);
        }
        let argument = self.evaluate(argument)?;
        Ok(match function {
            "!Ref" if argument == "AWS::NoValue" => Value::Null,
            "!Ref" | "!GetAtt" => self.value_of(text(&argument)?)?,
            "!Sub" => {
                let mut filled = text(&argument)?.to_owned();
                for found in Regex::new(r"\$\{(.*?)\}")?.captures_iter(text(&argument)?) {
                    filled = filled.replace(&found[0], text(&self.value_of(&found[1])?)?);
                }
                filled.into()
            }
            "!Split" => text(&argument[1])?.split(text(&argument[0])?).collect(),
            "!Join" => {
                let parts = argument[1].as_array().into_iter().flatten().map(text);
                parts.collect::<anyhow::Result<Vec<_>>>()?.join(text(&argument[0])?).into()
            }
            "!Select" => {
                let item = argument[0].as_u64().and_then(|index| argument[1].get(index as usize));
                item.with_context(|| format!("{argument} selects nothing"))?.clone()
            }
            "!Condition" => self.holds(text(&argument)?)?.into(),
            "!Equals" => (argument[0] == argument[1]).into(),
            "!Not" => (argument[0] == false).into(),
            "!And" => argument.as_array().into_iter().flatten().all(|it| it == true).into(),
            "!Or" => argument.as_array().into_iter().flatten().any(|it| it == true).into(),
            other => bail!("the sandbox does not evaluate {other}"),
        })
    }

    fn holds(&self, condition: &str) -> anyhow::Result<bool> {
        let holds = self.evaluate(&self.template["Conditions"][condition])?;
        holds.as_bool().with_context(|| format!("there is no condition {condition}"))
    }

    fn value_of(&self, name: &str) -> anyhow::Result<Value> {
        let default = self.template["Parameters"][name].get("Default").cloned();
        if let Some(value) = self.values.get(name).map(|value| json!(value)).or(default) {
            return Ok(value);
        }
        let resource = name.split('.').next().unwrap_or_default();
        ensure!(self.template["Resources"].get(resource).is_some(), "{name} has no value");
        Ok(name.into())
    }
}

fn text(value: &Value) -> anyhow::Result<&str> {
    value.as_str().with_context(|| format!("{value} is not text"))
}
