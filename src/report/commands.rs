//! The commands that a person can paste, for a notification or after another command. Pure.

use super::{Letter, Outcome};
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

/// Only names and ids that a shell has no use for get in, since these are pasted without a second look.
pub fn for_letter(letter: &Letter, address: &str) -> Vec<String> {
    let owner: &Owner = &letter.owner;
    let drift = || letter.findings.iter().filter(|finding| finding.resource.is_some());
    if Scope::try_from(owner.to_string()).is_err()
        || OwnerKind::AUDITED.contains(&owner.kind)
        || drift().next().is_none()
    {
        return Vec::new();
    }
    let mut commands = vec![format!(r#"undrift hold {owner} --for 2h --reason "WHY" {address}"#)];
    for finding in drift() {
        let is_an_id = |id: &&String| {
            id.starts_with(char::is_alphanumeric) && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
        };
        let command = match (finding.outcome, finding.blame.change.as_ref().filter(is_an_id)) {
            (Outcome::Repaired, Some(change)) => format!("undrift adopt {owner} --change {change} {address}"),
            (Outcome::Repaired | Outcome::Replaced | Outcome::Requested, _) => continue,
            _ => format!("undrift adopt {owner} {address}"),
        };
        commands.extend((!commands.contains(&command)).then_some(command));
    }
    commands
}
