//! The commands that a person can paste, for a notification or after another command.

use super::Notification;
use crate::{
    model::{Finding, Outcome, Owner, Rule},
    policy::Scope,
};

/// The name that `make deploy` gives a cluster's stack.
pub fn default_stack_name(cluster: &str) -> String {
    format!("undrift-{}", cluster.replace('_', "-"))
}

/// The flags that select one installation from any shell.
pub fn cli_flags(cluster: &str, region: &str, stack: Option<&str>) -> String {
    let stack = stack.filter(|stack| *stack != default_stack_name(cluster)).map(|stack| format!(" --stack {stack}"));
    format!("--cluster {cluster} --region {region}{}", stack.unwrap_or_default())
}

/// What a message offers to do about a change. It has no `release`, which also ends the kept moves that it does not show.
#[derive(Default)]
pub struct Offered {
    pub for_now: Vec<String>,
    /// For a revert that `keep` cannot undo.
    pub before_repeating: Vec<String>,
    pub for_good: Vec<String>,
}

/// Includes only names and ids that need no shell quoting, since people paste these unread.
pub fn for_notification(notification: &Notification, can_adopt: bool, cli_flags: &str) -> Offered {
    let owner: &Owner = &notification.owner;
    let drift = || notification.findings.iter().filter(|it| it.resource.is_some() && it.rule != Rule::UNDECLARED);
    if Scope::try_from(owner.to_string()).is_err() || owner.kind.is_report_only() {
        return Offered::default();
    }
    let keep =
        drift().filter_map(|it| it.keep.as_ref().filter(is_an_id)).map(|id| format!("undrift keep {id} {cli_flags}"));
    let needs_a_hold = |it: &Finding| it.keep.is_none() && !it.is_a_kept_move() && it.rule != Rule::KEPT_BY_REQUEST;
    let is_undone = |it: &Finding| it.is_a_revert() || matches!(it.outcome, Outcome::Replaced | Outcome::Requested);
    let hold =
        drift().any(needs_a_hold).then(|| format!(r#"undrift hold {owner} --for 2h --reason "WHY" {cli_flags}"#));
    let adopt = drift().filter_map(|finding| match (finding.outcome, finding.blame.change.as_ref().filter(is_an_id)) {
        (_, Some(change)) if finding.is_a_revert() => {
            Some(format!("undrift adopt {owner} --change {change} {cli_flags}"))
        }
        (Outcome::Repaired | Outcome::Replaced | Outcome::Requested, _) => None,
        _ => Some(format!("undrift adopt {owner} {cli_flags}")),
    });
    let (hold, before_repeating) = match drift().any(|it| needs_a_hold(it) && is_undone(it)) {
        true => (None, Vec::from_iter(hold)),
        false => (hold, Vec::new()),
    };
    Offered { for_now: distinct(keep.chain(hold)), before_repeating, for_good: distinct(adopt.filter(|_| can_adopt)) }
}

fn distinct(all: impl Iterator<Item = String>) -> Vec<String> {
    let mut commands = Vec::new();
    for command in all {
        commands.extend((!commands.contains(&command)).then_some(command));
    }
    commands
}

/// Whether it can go into a command unquoted.
pub fn is_an_id(id: &&String) -> bool {
    id.starts_with(char::is_alphanumeric) && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
}
