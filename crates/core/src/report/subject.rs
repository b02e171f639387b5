//! A message's subject: what happened, for someone who has never heard of undrift.

use serde_json::Value;

use super::Notification;
use crate::{
    domain::DomainInfo,
    model::{Difference, Finding, Outcome, Rule, State},
    text::{bare, shortened},
};

/// The limit of SNS.
const SUBJECT_BYTES: usize = 99;
/// A long owner's name is cut before the change is cut to less than this.
const LEAST_CHANGE_BYTES: usize = 30;
const VALUE_BYTES: usize = 16;

const BY_RULE: [(Rule, &str); 8] = [
    (Rule::LATE_EVENT, "reverted your change earlier"),
    (Rule::UNCONFIRMED_WRITE, "began to revert your change"),
    (Rule::BAD_POLICY, "repairs nothing until its policy is valid"),
    (Rule::EXPIRING_HOLD, "will soon end a hold"),
    (Rule::OVERWRITTEN_HOLD, "found a held change overwritten"),
    (Rule::ADOPTED_HOLD, "closed a hold, since the manifest now matches"),
    (Rule::BREAKER, "stopped reverting a change that keeps coming back"),
    (Rule::MASS_DRIFT, "stopped repairs, since too much differs at once"),
];

/// ASCII with no markup, so that it also serves as a chat's title. `domain` is the owner's, if it has one.
pub fn subject(notification: &Notification, domain: Option<&DomainInfo>, cluster: &str) -> String {
    let finding = &notification.findings[0];
    let (start, place) =
        (format!("undrift {}", what_happened(finding)), format!(" ({} in {cluster})", notification.owner));
    let room = SUBJECT_BYTES.saturating_sub(start.len() + place.len()).max(LEAST_CHANGE_BYTES);
    let change = change(finding, domain).map(|it| shortened(&format!(": {it}"), room)).unwrap_or_default();
    shortened(&(start + &change + &only(&place, " :/.-_()")), SUBJECT_BYTES)
}

fn what_happened(finding: &Finding) -> &'static str {
    if let Some((_, words)) = BY_RULE.iter().find(|(rule, _)| *rule == finding.rule) {
        return words;
    }
    match finding.outcome {
        Outcome::Repaired if finding.blame.change.is_some() => "reverted your change",
        Outcome::Repaired => "reverted a change",
        Outcome::Replaced => "replaced what was deleted",
        Outcome::Requested => "asked the controller to undo a change",
        Outcome::Reported if finding.drift.is_none() => "cannot enforce a manifest",
        Outcome::Reported => "found a change and left it",
        Outcome::Held => "kept your change",
        Outcome::Deferred => "put off a repair",
        Outcome::Failed => "could not revert a change",
        Outcome::Unknown => "could not check",
    }
}

/// The first field that differs. Its arrow is undrift's write if there was one, and otherwise the change itself.
fn change(finding: &Finding, domain: Option<&DomainInfo>) -> Option<String> {
    // Whoever made the change chose some of these names, and with a dot a chat could make a link of one.
    let name = |text: &str| only(text, " :/-_,");
    let (resource, is_revert) = (finding.resource.as_ref()?, finding.is_a_revert());
    let differences = finding.shown_differences();
    let (Some(State::Modified), Some(Difference { field, desired, live })) = (finding.drift, differences.first())
    else {
        let resource = name(resource.last_segment());
        return Some(match (finding.drift, finding.outcome) {
            (Some(State::Missing), outcome) if outcome != Outcome::Replaced => format!("deleted {resource}"),
            _ => resource,
        });
    };
    let short = domain.into_iter().flat_map(|it| it.short_field_names).find(|(long, _)| long == field);
    let field = name(short.map_or(field, |(_, short)| short));
    let (from, to) = if is_revert { (live, desired) } else { (desired, live) };
    Some(match word(from).zip(word(to)) {
        Some((from, to)) => format!("{field} {from} -> {to}"),
        None => field,
    })
}

/// `None` for a value that is too long or too odd for a subject.
fn word(value: &Value) -> Option<String> {
    let text = if value.is_null() { "none".to_owned() } else { bare(value) };
    let is_plain = value.is_number() || !text.is_empty() && only(&text, " /-_,") == text;
    (is_plain && text.len() <= VALUE_BYTES).then_some(text)
}

fn only(text: &str, punctuation: &str) -> String {
    text.chars().map(|it| if it.is_ascii_alphanumeric() || punctuation.contains(it) { it } else { '?' }).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{model::Path, report::Channel};

    fn subject_of(owner: &str, outcome: Outcome, difference: Difference) -> String {
        let mut finding = Finding::about_owner(&owner.parse().unwrap(), outcome, "");
        (finding.resource, finding.drift) = (Some(Path::root("group")), Some(State::Modified));
        (finding.differences, finding.blame.change) = (vec![difference], Some("1".to_owned()));
        let sent = Notification::for_findings(&finding.owner.clone(), Timestamp::MIN, &[finding], &[Channel::Topic]);
        subject(
            &sent[0],
            Some(&DomainInfo { short_field_names: &[("long", "dial")], ..DomainInfo::new("", &[]) }),
            "prod",
        )
    }

    #[test]
    fn the_arrow_follows_the_last_write() {
        let dial = |outcome| subject_of("globalaccelerator/shop/front", outcome, Difference::new("long", 100, 0));
        assert_eq!(
            dial(Outcome::Repaired),
            "undrift reverted your change: dial 0 -> 100 (globalaccelerator/shop/front in prod)"
        );
        assert_eq!(
            dial(Outcome::Held),
            "undrift kept your change: dial 100 -> 0 (globalaccelerator/shop/front in prod)"
        );
    }

    #[test]
    fn no_text_of_a_user_makes_markup_or_a_link_or_pushes_out_the_change() {
        let tag =
            subject_of("httproute/a/b", Outcome::Held, Difference::new("tag <x.example>", (), "http://x.example"));
        assert_eq!(tag, "undrift kept your change: tag ?x?example? (httproute/a/b in prod)");
        let long =
            subject_of(&format!("httproute/a/{}", "b".repeat(200)), Outcome::Held, Difference::new("long", 1, 2));
        assert!(long.len() == SUBJECT_BYTES && long.contains("dial 1 -> 2 (httproute/a/bb"), "{long}");
    }
}
