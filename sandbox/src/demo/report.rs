//! The function's report, read from its JSON as any caller would.

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;
use undrift_core::model::Difference;
use undrift_sandbox::FunctionError;

#[derive(Debug, Deserialize)]
pub struct Report {
    pub complete: bool,
    pub checked: usize,
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn read(reply: Result<Value, FunctionError>) -> anyhow::Result<Report> {
        let reply = reply.map_err(|error| anyhow::anyhow!("the function failed with {:?}", error.to_string()))?;
        serde_json::from_value(reply).context("the function's reply is not a report")
    }
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub owner: String,
    pub resource: Option<String>,
    pub differences: Vec<Difference>,
    #[serde(default)]
    pub readable_differences: Vec<Difference>,
    pub actor: String,
    pub operation: Option<String>,
    pub outcome: String,
    pub reason: String,
    pub replacement: Option<Replacement>,
}

impl Finding {
    pub fn is_repaired(&self) -> bool {
        matches!(self.outcome.as_str(), "repaired" | "replaced")
    }
}

#[derive(Debug, Deserialize)]
pub struct Replacement {
    pub old_arn: String,
    pub new_arn: String,
}
