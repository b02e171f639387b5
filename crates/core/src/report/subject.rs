//! A message's subject: what happened, for someone who has never heard of undrift.

use serde_json::Value;

use super::Notification;
use crate::{
    domain::DomainInfo,
    model::{Class, Difference, Finding, Outcome, Rule, State},
    text::{bare, shortened},
};

/// The limit of SNS.
const SUBJECT_BYTES: usize = 99;
const LEAST_FIELD_BYTES: usize = 20;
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
    let start = format!("undrift {}", what_happened(finding));
    let (what, values) =
        change(finding, domain).map(|(what, values)| (format!(": {what}"), values)).unwrap_or_default();
    let place = |owner: &str| only(&format!(" ({owner} in {cluster})"), " :/.-_()");
    let owner = notification.owner.to_string();
    let whole = [start.as_str(), &what, &values, &place(&owner)].concat();
    if whole.len() <= SUBJECT_BYTES {
        return whole;
    }
    // The owner's kind goes first, then the end of the field's name, and then the end of the owner's.
    let place = place(owner.split_once('/').map_or(&owner, |(_, name)| name));
    let room = SUBJECT_BYTES.saturating_sub(start.len() + values.len() + place.len()).max(LEAST_FIELD_BYTES);
    shortened(&[start, shortened(&what, room), values, place].concat(), SUBJECT_BYTES)
}

fn what_happened(finding: &Finding) -> &'static str {
    if let Some((_, words)) = BY_RULE.iter().find(|(rule, _)| *rule == finding.rule) {
        return words;
    }
    match finding.outcome {
        Outcome::Repaired if finding.rule.person().is_some() => "reverted on request",
        Outcome::Repaired if finding.was_held => "reverted a change that is no longer held",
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

/// What differs first, and its values. The arrow is undrift's write if there was one, and otherwise the change itself.
fn change(finding: &Finding, domain: Option<&DomainInfo>) -> Option<(String, String)> {
    // Whoever made the change chose some of these names, and with a dot a chat could make a link of one.
    let name = |text: &str| only(&text.replace('.', " "), " :/-_,");
    let (resource, differences) = (name(finding.resource.as_ref()?.last_segment()), finding.shown_differences());
    let is_about_targets = finding.class == Some(Class::Targets);
    // A member's field is its kind and its address.
    let member = differences.first().and_then(|it| it.field.split_once(' ')).filter(|_| is_about_targets);
    let what = match (finding.drift, member, differences.first()) {
        (Some(State::Missing), ..) if finding.outcome == Outcome::Replaced => resource,
        (Some(State::Missing), Some((kind, _)), _) => format!("removed {} from {resource}", name(kind)),
        (Some(State::Missing), None, _) => format!("deleted {resource}"),
        (Some(State::Extra), Some((kind, _)), _) => format!("added {} to {resource}", name(kind)),
        (Some(State::Extra), None, _) => format!("added {}", resource.trim_start_matches("extra ")),
        (Some(State::Modified), _, Some(Difference { field, desired, live })) => {
            let short = domain.into_iter().flat_map(|it| it.short_field_names).find(|(long, _)| long == field);
            let (from, to) = if finding.is_a_revert() { (live, desired) } else { (desired, live) };
            let values = word(from).zip(word(to)).map(|(from, to)| format!(" {from} -> {to}"));
            return Some((name(short.map_or(field, |(_, short)| short)), values.unwrap_or_default()));
        }
        _ => resource,
    };
    Some((what, String::new()))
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
        assert_eq!(tag, "undrift kept your change: tag ?x example? (httproute/a/b in prod)");
        let long =
            subject_of(&format!("httproute/a/{}", "b".repeat(200)), Outcome::Held, Difference::new("long", 1, 2));
        assert!(long.len() == SUBJECT_BYTES && long.contains("dial 1 -> 2 (a/bb"), "{long}");
    }
}
