//! The commands that a notification suggests for restoring auth that no spec declares.

use serde_json::Value;
use undrift_core::{
    model::{Finding, Rule},
    report::commands,
    text::plain_json,
};

/// Longer than most auth policies, and short enough to paste.
const POLICY_BYTES: usize = 2500;

/// The AWS CLI commands that put it back.
pub fn restore_commands(findings: &[Finding], region: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for finding in findings.iter().filter(|it| it.rule == Rule::UNDECLARED) {
        let Some(id) = finding.id.as_ref().filter(commands::is_an_id) else { continue };
        let noun = if id.starts_with("sn-") { "service-network" } else { "service" };
        let policy =
            finding.previous.get("authPolicy").filter(|it| it.is_object()).map(|it| plain_json(&it.to_string()));
        // A backtick could end a chat's code block.
        let policy = policy.map(|it| it.replace('`', "\\u0060")).filter(|it| it.len() <= POLICY_BYTES);
        if let Some(policy) = policy.as_deref().and_then(|it| shlex::try_quote(it).ok()) {
            let command = format!("aws vpc-lattice put-auth-policy --resource-identifier {id} --policy {policy}");
            commands.insert(0, format!("{command} --region {region}"));
        }
        if let Some(auth_type @ ("AWS_IAM" | "NONE")) = finding.previous.get("authType").and_then(Value::as_str) {
            commands.push(format!(
                "aws vpc-lattice update-{noun} --{noun}-identifier {id} --auth-type {auth_type} --region {region}"
            ));
        }
    }
    commands
}
