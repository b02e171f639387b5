//! undrift's own stacks, as CloudFormation describes them.

use serde_json::{Value, json};

use super::Deployment;
use crate::aws::ACCOUNT;
use crate::aws::clock::Time;
use crate::aws::cloudformation::pairs;

impl Deployment {
    /// None while the function audits stacks, since the sandbox cannot detect the drift of these.
    pub fn list(&self, region: &str) -> Vec<Value> {
        let is_auditing = self.variables.get("UNDRIFT_AUDIT_STACKS").is_some_and(|it| !it.is_empty());
        self.stacks.iter().filter(|_| !is_auditing).filter_map(|stack| self.describe(&stack.name, region)).collect()
    }

    pub fn describe(&self, name: &str, region: &str) -> Option<Value> {
        let stack = self.stacks.iter().find(|stack| stack.name == name && stack.region == region)?;
        Some(json!({
            "StackId": format!("arn:aws:cloudformation:{region}:{ACCOUNT}:stack/{name}/00000000-0000-0000-0000-000000000000"),
            "StackName": name,
            "StackStatus": "CREATE_COMPLETE",
            "CreationTime": Time::LONG_AGO.timestamp().to_string(),
            "Parameters": pairs("Parameter", &stack.parameters),
            "Outputs": pairs("Output", &stack.outputs),
        }))
    }
}
