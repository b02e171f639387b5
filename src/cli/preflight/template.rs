//! What `infra/template.yaml` allows as parameters, and the variables that it makes of them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use undrift_core::{model::json, text::bare};

pub type Parameters = BTreeMap<String, String>;

/// Without its tags: `!Ref Mode` is the text `Mode`, and an `!If` is the list of its three arguments.
pub struct Template(Value);

impl Template {
    pub fn shipped() -> Self {
        Self(
            serde_saphyr::from_str(include_str!("../../../infra/template.yaml"))
                .expect("the shipped template is valid"),
        )
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.0["Parameters"].get(parameter).is_some()
    }

    pub fn default_of(&self, parameter: &str) -> Option<String> {
        self.0["Parameters"][parameter].get("Default").map(bare)
    }

    pub fn max_length(&self, parameter: &str) -> usize {
        self.0["Parameters"][parameter]["MaxLength"].as_u64().map_or(usize::MAX, |length| length as usize)
    }

    /// SAM would ignore a parameter that the template does not have.
    pub fn parse_parameters(&self, words: &[String]) -> Result<Parameters> {
        let parse = |word: &String| {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            let declared = self.0["Parameters"].get(name).with_context(|| {
                let names = self.0["Parameters"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
                format!(
                    "the stack has no parameter {name}; write Name=value, with one of {}",
                    Vec::from_iter(names).join(", ")
                )
            })?;
            let choices = Vec::from_iter(declared["AllowedValues"].as_array().into_iter().flatten().map(bare));
            ensure!(
                choices.is_empty() || choices.iter().any(|choice| choice == value),
                "{name} is {value:?}; set it to one of {}",
                choices.join(", ")
            );
            Ok((name.to_owned(), value.to_owned()))
        };
        words.iter().map(parse).collect()
    }

    /// At most. Lambda counts the variables as JSON.
    pub fn bytes_of_variables(&self, stack: &str, parameters: &Parameters) -> usize {
        // No ARN, URL or name that the stack makes is longer.
        let generated = "x".repeat(stack.len() + 100);
        let parameter = |name: &Value| {
            let name = name.as_str()?;
            parameters.get(name).cloned().or(self.default_of(name))
        };
        let value_of = |node: &Value| match node {
            Value::Array(branches) => branches.last().and_then(parameter).filter(|given| !given.is_empty()),
            _ if node == "AWS::StackName" => Some(stack.to_owned()),
            _ => parameter(node),
        };
        let variables = self.0["Resources"]["Function"]["Properties"]["Environment"]["Variables"].as_object();
        let values =
            variables.into_iter().flatten().map(|(name, it)| (name, value_of(it).unwrap_or(generated.clone())));
        json(BTreeMap::from_iter(values)).to_string().len()
    }
}
