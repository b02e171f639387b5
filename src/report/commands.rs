//! The commands that a person can paste, for a notification or after another command. Pure.

use serde_json::Value;

use super::{Finding, Letter, Outcome, Rule, text::plain_json};
use crate::{
    owner::{Owner, OwnerKind},
    policy::Scope,
    settings::usual_stack,
};

/// The flags that lead to one installation from any shell.
pub fn address(cluster: &str, region: &str, stack: Option<&str>) -> String {
    let stack = stack.filter(|stack| *stack != usual_stack(cluster)).map(|stack| format!(" --stack {stack}"));
    format!("--cluster {cluster} --region {region}{}", stack.unwrap_or_default())
}

/// Longer than most auth policies, and short enough to paste.
const POLICY_BYTES: usize = 2500;

/// Only names and ids that a shell has no use for get in, since these are pasted without a second look.
pub fn for_letter(letter: &Letter, address: &str) -> Vec<String> {
    let owner: &Owner = &letter.owner;
    let drift = || letter.findings.iter().filter(|it| it.resource.is_some() && it.rule != Rule::UNDECLARED);
    if Scope::try_from(owner.to_string()).is_err() || OwnerKind::AUDITED.contains(&owner.kind) {
        return Vec::new();
    }
    let keep =
        drift().filter_map(|it| it.keep.as_ref().filter(is_an_id)).map(|id| format!("undrift keep {id} {address}"));
    let needs_a_hold = |it: &Finding| {
        it.keep.is_none() && ![Rule::KEPT_MOVE, Rule::KEPT_DEAD_END, Rule::KEPT_BY_REQUEST].contains(&it.rule)
    };
    let hold = drift().any(needs_a_hold).then(|| format!(r#"undrift hold {owner} --for 2h --reason "WHY" {address}"#));
    let adopt = drift().filter_map(|finding| match (finding.outcome, finding.blame.change.as_ref().filter(is_an_id)) {
        (_, Some(change)) if finding.is_a_revert() => {
            Some(format!("undrift adopt {owner} --change {change} {address}"))
        }
        (Outcome::Repaired | Outcome::Replaced | Outcome::Requested, _) => None,
        _ => Some(format!("undrift adopt {owner} {address}")),
    });
    let mut commands = Vec::new();
    for command in keep.chain(hold).chain(adopt) {
        commands.extend((!commands.contains(&command)).then_some(command));
    }
    commands
}

/// Those of the AWS CLI that put back auth which no spec declares.
pub fn to_restore(letter: &Letter, region: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for finding in letter.findings.iter().filter(|it| it.rule == Rule::UNDECLARED) {
        let Some(id) = finding.id.as_ref().filter(is_an_id) else { continue };
        let noun = if id.starts_with("sn-") { "service-network" } else { "service" };
        let policy =
            finding.previous.get("authPolicy").filter(|it| it.is_object()).map(|it| plain_json(&it.to_string()));
        // A backtick could end a chat's code block.
        let policy = policy.map(|it| it.replace('`', "\\u0060")).filter(|it| it.len() <= POLICY_BYTES);
        if let Some(policy) = policy.as_deref().and_then(|it| shlex::try_quote(it).ok()) {
            commands.insert(
                0,
                format!(
                    "aws vpc-lattice put-auth-policy --resource-identifier {id} --policy {policy} --region {region}"
                ),
            );
        }
        if let Some(auth_type @ ("AWS_IAM" | "NONE")) = finding.previous.get("authType").and_then(Value::as_str) {
            commands.push(format!(
                "aws vpc-lattice update-{noun} --{noun}-identifier {id} --auth-type {auth_type} --region {region}"
            ));
        }
    }
    commands
}

fn is_an_id(id: &&String) -> bool {
    id.starts_with(char::is_alphanumeric) && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
}
