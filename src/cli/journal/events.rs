//! The journal as people ask about it: who changed what, and what became of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use undrift_core::{
    model::{Change, Class, Difference, Finding, Outcome, Owner, OwnerKind, Path, Rule, ShownValues, is_same_value},
    policy::Hold,
    record::ChangedValues,
    sweep::Gap,
    text::bare,
    time::elapsed,
};
use undrift_platform::store::{Entry, Line};

/// An older revert is not what someone who runs `adopt` now has in mind.
const RECENT: Duration = Duration::from_hours(24);

/// What an event can be besides a finding's outcome.
pub const OTHER_KINDS: [&str; 7] = ["begun", "change", "exempt", "hold", "release", "resume", "gap"];

#[derive(Default, Serialize)]
pub struct Event {
    pub owner: String,
    /// A finding's outcome, or one of `OTHER_KINDS`.
    pub what: String,
    pub actor: String,
    pub operation: Option<String>,
    pub change: Option<String>,
    pub changed_at: Option<Timestamp>,
    pub seen_at: Option<Timestamp>,
    pub repaired_at: Option<Timestamp>,
    pub resource: Option<Path>,
    pub class: Option<Class>,
    pub differences: Vec<Difference>,
    /// By field, what undrift last saw there before the change.
    pub previous: BTreeMap<String, Value>,
    pub rule: Option<Rule>,
    pub reason: String,
    #[serde(skip)]
    pub at: Timestamp,
    /// The end of a hold or of a gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(skip)]
    pub shown: ShownValues,
    /// Of a hold or a release.
    #[serde(skip)]
    pub hold: Option<Hold>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_held: bool,
}

impl Event {
    /// Whether it is about a change or a drift, and not about undrift's own controls.
    pub fn is_a_change(&self) -> bool {
        self.resource.is_some() || self.change.is_some()
    }

    /// Who made the change, and who ran `undrift repair` for it.
    pub fn people(&self) -> impl Iterator<Item = &str> {
        [self.actor.as_str()].into_iter().chain(self.rule.as_ref().and_then(Rule::person))
    }

    fn has_only_declared_values(&self) -> bool {
        !self.differences.is_empty() && self.differences.iter().all(|it| is_same_value(&it.desired, &it.live))
    }

    pub fn time_to_repair(&self) -> Option<Duration> {
        Some(elapsed(self.changed_at?, self.repaired_at?))
    }

    /// What undrift saw before the change, where that was not simply the declared value.
    pub fn values_before(&self) -> impl Iterator<Item = String> {
        self.shown.undeclared_previous().map(|(field, value)| format!("{field} before: {}", bare(value)))
    }

    pub fn of_gap(Gap { from, to, cause }: &Gap, cluster: &Owner) -> Self {
        let (owner, what, actor) = (cluster.to_string(), "gap".to_owned(), "undrift".to_owned());
        let reason = format!("until {to:.0}, {cause}");
        Self { owner, what, actor, reason, changed_at: Some(*from), at: *from, until: Some(*to), ..Self::default() }
    }

    fn by(actor: &str, what: &str, reason: String, Line { at, owner, .. }: &Line) -> Self {
        let (owner, what, actor) = (owner.to_string(), what.to_owned(), actor.to_owned());
        Self { owner, what, actor, reason, changed_at: Some(*at), at: *at, ..Self::default() }
    }

    /// For a change whose effect no check has found.
    fn of_change(change: &Change, values: &ChangedValues, line: &Line) -> Self {
        Self {
            operation: Some(change.operation.clone()),
            change: Some(change.id.clone()),
            resource: values.resource.clone(),
            shown: values.shown(change),
            differences: values.differences(change),
            previous: values.previous(),
            ..Self::by(&change.actor, "change", values.effect(change).to_owned(), line)
        }
    }

    fn of(finding: &Finding, what: &str, seen_at: Timestamp, line: &Line) -> Self {
        let Finding { blame, resource, class, differences, previous, rule, reason, repaired_at, .. } = finding.clone();
        Self {
            operation: blame.operation,
            change: blame.change,
            changed_at: blame.changed_at,
            seen_at: Some(seen_at),
            repaired_at,
            resource,
            class,
            shown: finding.shown(),
            differences,
            previous,
            rule: Some(rule),
            was_held: finding.was_held,
            ..Self::by(&blame.actor, what, reason, line)
        }
    }
}

/// A change and a plan get an event of their own only if no finding covers them.
pub fn events<'l>(lines: impl Iterator<Item = &'l Line> + Clone) -> Vec<Event> {
    let cited: BTreeSet<(&Owner, &String)> =
        findings(lines.clone()).filter_map(|finding| Some((&finding.owner, finding.blame.change.as_ref()?))).collect();
    let is_unowned = |line: &Line| line.owner.kind == OwnerKind::CLUSTER;
    let of_owners = lines.clone().filter_map(|line| match &line.entry {
        Entry::Change { change, .. } if !is_unowned(line) => Some(&change.id),
        _ => None,
    });
    let with_an_owner = BTreeSet::from_iter(of_owners.chain(cited.iter().map(|(_, id)| *id)));
    let (mut events, mut begun) = (Vec::new(), Vec::<(&Line, &Finding)>::new());
    for line in lines {
        match &line.entry {
            Entry::Plan { overwrites, .. } => begun.extend(overwrites.iter().map(|finding| (line, finding))),
            Entry::Finding(finding) => {
                let is_part = |(_, part): &mut (&Line, &Finding)| {
                    let is_within =
                        finding.resource.as_ref().zip(part.resource.as_ref()).is_some_and(|(a, b)| a.contains(b));
                    part.owner == finding.owner && is_within && finding.outcome != Outcome::Reported
                };
                let seen_at = begun.extract_if(.., is_part).map(|(plan, _)| plan.at).min();
                events.push(Event::of(finding, &finding.outcome.to_string(), seen_at.unwrap_or(line.at), line));
            }
            Entry::Exempt(finding) => events.push(Event::of(finding, "exempt", line.at, line)),
            Entry::Change { change, .. } if cited.contains(&(&line.owner, &change.id)) => {}
            Entry::Change { change, .. } if is_unowned(line) && with_an_owner.contains(&change.id) => {}
            Entry::Change { change, values } => events.push(Event::of_change(change, values, line)),
            Entry::Hold(hold) => {
                let reason = format!("{} until {:.0}: {}", hold.scope, hold.until, hold.reason);
                let (until, hold_event) = (Some(hold.until), Event::by(&hold.by, "hold", reason, line));
                events.push(Event { until, hold: Some(hold.clone()), ..hold_event });
            }
            Entry::Release { hold, by } => events
                .push(Event { hold: Some(hold.clone()), ..Event::by(by, "release", format!("ended {hold}"), line) }),
            Entry::Resume { cause, by } => events.push(Event::by(by, "resume", cause.clone(), line)),
            Entry::Check(_) | Entry::Gap(_) => {}
        }
    }
    events.extend(begun.iter().map(|(line, finding)| Event::of(finding, "begun", line.at, line)));
    let mut events = join_writes_to_repairs(events);
    events.sort_by_key(|event| event.at);
    events
}

/// `undrift repair` writes with the person's own rights, so CloudTrail has its calls as their changes. Those that only
/// set declared values become a part of the repair's event.
fn join_writes_to_repairs(events: Vec<Event>) -> Vec<Event> {
    let (changes, mut events): (Vec<_>, Vec<_>) = events.into_iter().partition(|event| event.what == "change");
    let person = |event: &Event| Some(event.rule.as_ref()?.person()?.to_owned());
    let repairs = Vec::from_iter(events.iter().enumerate().filter_map(|(index, it)| Some((index, person(it)?))));
    for (index, person) in &repairs {
        events[*index].reason += &format!("; {person} ran `undrift repair`");
    }
    for mut change in changes {
        let is_during = |Event { owner, seen_at, at, .. }: &Event| {
            // CloudTrail gives no fractions of a second.
            let seconds = seen_at.unwrap_or(*at).as_second()..=at.as_second();
            *owner == change.owner && seconds.contains(&change.at.as_second())
        };
        let during = repairs.iter().filter(|(index, person)| *person == change.actor && is_during(&events[*index]));
        match during.min_by_key(|(index, _)| events[*index].resource != change.resource) {
            Some((index, _)) if change.has_only_declared_values() => {
                events[*index].reason += &format!(" (CloudTrail event {})", change.change.unwrap_or_default());
                continue;
            }
            Some(_) => change.reason = "made during this person's `undrift repair`".to_owned(),
            None => {}
        }
        events.push(change);
    }
    events
}

/// The start of each kept traffic move, in the form of a hold.
pub fn kept_moves<'l>(lines: impl Iterator<Item = &'l Line>) -> impl Iterator<Item = Event> {
    lines.filter_map(|line| {
        let Entry::Finding(finding) = &line.entry else { return None };
        let path = finding.resource.clone().filter(|_| finding.is_a_kept_move())?;
        let reason = format!("{path}: {}", finding.reason);
        let hold = Hold { reason: reason.clone(), ..Hold::for_kept_moves(&line.owner, [path].into(), line.at) };
        Some(Event { hold: Some(hold), ..Event::by("undrift", "kept", reason, line) })
    })
}

/// The drift that a change made, as it was first recorded.
pub fn drift_of(change: &str, lines: &[Line]) -> Vec<Finding> {
    let mut drift: Vec<Finding> = Vec::new();
    for finding in findings(lines.iter()).filter(|it| id_of(it) == Some(change)) {
        let own = drift.iter().filter(|earlier| earlier.resource == finding.resource);
        let known: Vec<&String> = own.flat_map(|earlier| &earlier.differences).map(|it| &it.field).collect();
        let differences = Vec::from_iter(finding.differences.iter().filter(|it| !known.contains(&&it.field)).cloned());
        drift.extend((!differences.is_empty()).then(|| Finding { differences, ..finding.clone() }));
    }
    drift
}

/// With its time and the id that `drift_of` takes.
pub fn last_revert(lines: &[Line]) -> Option<(Timestamp, &Finding, &str)> {
    let mut recent = lines.iter().rev().take_while(|line| elapsed(line.at, Timestamp::now()) < RECENT);
    recent.find_map(|line| match &line.entry {
        Entry::Finding(finding) if finding.is_a_revert() => Some((line.at, &**finding, id_of(finding)?)),
        _ => None,
    })
}

/// A revert that no change explains may have an id of its own.
fn id_of(finding: &Finding) -> Option<&str> {
    finding.blame.change.as_deref().or(finding.keep.as_deref())
}

fn findings<'l>(lines: impl Iterator<Item = &'l Line>) -> impl Iterator<Item = &'l Finding> {
    lines.flat_map(|line| match &line.entry {
        Entry::Plan { overwrites, .. } => &overwrites[..],
        Entry::Finding(finding) | Entry::Exempt(finding) => std::slice::from_ref(&**finding),
        _ => &[],
    })
}
