//! The journal as people ask about it: who changed what, and what became of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use undrift_core::{
    evidence::ValuesBefore,
    model::{Change, Difference, Finding, Origin, Outcome, Owner, Path, SetValue, is_same_value, json},
    text::{bare, for_csv_cell, plain},
};
use undrift_platform::store::{Entry, Line};

use super::review::{BOLD, FAINT, GREEN, RED};
use crate::cli::clusters::label;

const COLUMNS: [&str; 19] = [
    "owner",
    "what",
    "actor",
    "operation",
    "change",
    "changed_at",
    "seen_at",
    "repaired_at",
    "resource",
    "class",
    "field",
    "before",
    "after",
    "rule",
    "reason",
    "previous",
    "account",
    "region",
    "cluster",
];

#[derive(Default, Serialize)]
pub struct Event {
    owner: String,
    /// A finding's outcome, or `begun`, `change`, `exempt`, `hold`, `release` or `resume`.
    what: String,
    pub actor: String,
    operation: Option<String>,
    change: Option<String>,
    changed_at: Option<Timestamp>,
    seen_at: Option<Timestamp>,
    repaired_at: Option<Timestamp>,
    resource: Option<Path>,
    class: Option<String>,
    differences: Vec<Difference>,
    /// By field, what undrift last saw there before the change.
    previous: BTreeMap<String, Value>,
    rule: Option<String>,
    reason: String,
    #[serde(skip)]
    pub at: Timestamp,
}

#[derive(Serialize)]
struct Export<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    event: &'a Event,
}

impl Event {
    fn by(actor: &str, what: &str, reason: String, Line { at, owner, .. }: &Line) -> Self {
        let (owner, what, actor) = (owner.to_string(), what.to_owned(), actor.to_owned());
        Self { owner, what, actor, reason, changed_at: Some(*at), at: *at, ..Self::default() }
    }

    /// For a change whose effect no check has found.
    fn of_change(change: &Change, before: &[ValuesBefore], line: &Line) -> Self {
        let before = |set: &SetValue| before.iter().find(|it| (&it.id, &it.field) == (&set.id, &set.field));
        let difference =
            |set: &SetValue| Difference::new(&set.field, before(set).map(|it| it.declared.clone()), set.value.clone());
        let known = || change.sets.iter().filter_map(|set| Some((set, before(set)?)));
        let reason = match known().find(|(set, it)| !is_same_value(&set.value, &it.declared)) {
            Some((_, values)) if values.declared.is_null() => "no spec declares what it set",
            Some(_) => "no look found the values that it set",
            None => "no drift was traced to it",
        };
        Self {
            operation: Some(change.operation.clone()),
            change: Some(change.id.clone()),
            differences: change.sets.iter().map(difference).collect(),
            previous: known().map(|(set, it)| (set.field.clone(), it.previous.clone())).collect(),
            ..Self::by(&change.actor, "change", reason.to_owned(), line)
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
            class: class.map(|class| class.to_string()),
            differences,
            previous,
            rule: Some(rule.to_string()),
            ..Self::by(&blame.actor, what, reason, line)
        }
    }
}

/// A change and a plan get an event of their own only if no finding covers them.
pub fn events(lines: &[Line]) -> Vec<Event> {
    let cited: BTreeSet<(&Owner, &String)> =
        findings(lines).filter_map(|finding| Some((&finding.owner, finding.blame.change.as_ref()?))).collect();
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
            Entry::Change { change, before } => events.push(Event::of_change(change, before, line)),
            Entry::Hold(hold) => {
                let reason = format!("{} until {:.0}: {}", hold.scope, hold.until, hold.reason);
                events.push(Event::by(&hold.by, "hold", reason, line));
            }
            Entry::Release { hold, by } => events.push(Event::by(by, "release", hold.to_string(), line)),
            Entry::Resume { cause, by } => events.push(Event::by(by, "resume", cause.clone(), line)),
        }
    }
    events.extend(begun.iter().map(|(line, finding)| Event::of(finding, "begun", line.at, line)));
    events.sort_by_key(|event| event.at);
    events
}

/// The drift that a change made, as it was first recorded.
pub fn drift_of(change: &str, lines: &[Line]) -> Vec<Finding> {
    let mut drift: Vec<Finding> = Vec::new();
    for finding in findings(lines).filter(|it| it.blame.change.as_deref() == Some(change)) {
        let own = drift.iter().filter(|earlier| earlier.resource == finding.resource);
        let known: Vec<&String> = own.flat_map(|earlier| &earlier.differences).map(|it| &it.field).collect();
        let differences = Vec::from_iter(finding.differences.iter().filter(|it| !known.contains(&&it.field)).cloned());
        drift.extend((!differences.is_empty()).then(|| Finding { differences, ..finding.clone() }));
    }
    drift
}

fn findings(lines: &[Line]) -> impl Iterator<Item = &Finding> {
    lines.iter().flat_map(|line| match &line.entry {
        Entry::Plan { overwrites, .. } => &overwrites[..],
        Entry::Finding(finding) | Entry::Exempt(finding) => std::slice::from_ref(&**finding),
        _ => &[],
    })
}

pub fn text(events: &[(&Origin, &Event)], names_clusters: bool) -> String {
    let mut text = String::new();
    for &(origin, event) in events {
        let Event { owner, what, actor, reason, at, .. } = event;
        let cluster = if names_clusters { format!("{}  ", label(origin)) } else { String::new() };
        text += &format!("{BOLD}{at:.0}  {}  {what}{BOLD:#}\n", plain(&(cluster + owner)));
        let call = event.operation.as_ref().zip(event.change.as_ref());
        let call = call.map(|(operation, change)| format!(", with {operation} (change {change})")).unwrap_or_default();
        text += &format!("  by {}\n", plain(&format!("{actor}{call}")));
        text.extend(event.resource.iter().map(|resource| format!("  {}\n", plain(&resource.to_string()))));
        for Difference { field, desired, live } in event.differences.iter().flat_map(Difference::leaves) {
            let sides = [('-', RED, desired), ('+', GREEN, live)].into_iter().filter(|(.., value)| !value.is_null());
            text.extend(sides.map(|(sign, style, value)| {
                format!("{style}{sign}   {}{style:#}\n", plain(&format!("{field}: {}", bare(&value))))
            }));
        }
        let is_informative = |(field, value): &(&String, &Value)| {
            !event.differences.iter().any(|it| it.field == **field && is_same_value(&it.desired, value))
        };
        for (field, value) in event.previous.iter().filter(is_informative) {
            text += &format!("    {}\n", plain(&format!("{field} before: {}", bare(value))));
        }
        let times = [("changed", event.changed_at), ("seen", event.seen_at), ("repaired", event.repaired_at)];
        let times = Vec::from_iter(times.iter().filter_map(|(what, at)| Some(format!("{what} {:.0}", (*at)?))));
        text.extend(event.seen_at.map(|_| format!("  {FAINT}{}{FAINT:#}\n", times.join(", "))));
        text += &format!("  {}\n\n", plain(reason));
    }
    text
}

pub fn json_lines(events: &[(&Origin, &Event)]) -> String {
    events.iter().map(|&(origin, event)| format!("{}\n", json(Export { origin, event }))).collect()
}

/// A row for each field that differed.
pub fn csv(events: &[(&Origin, &Event)]) -> String {
    let mut rows = vec![COLUMNS.map(str::to_owned)];
    for &(origin, event) in events {
        let (mut row, mut leaves) =
            (json(Export { origin, event }), Vec::from_iter(event.differences.iter().flat_map(Difference::leaves)));
        leaves.extend(leaves.is_empty().then(|| Difference::new("", (), ())));
        for Difference { field, desired, live } in leaves {
            let member = |(name, value): (&String, &Value)| {
                let rest = field.strip_prefix(name.as_str()).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
                value.pointer(&rest.replace('.', "/")).cloned()
            };
            row["previous"] = event.previous.iter().find_map(member).unwrap_or_default();
            (row["field"], row["before"], row["after"]) = (field.into(), desired, live);
            rows.push(COLUMNS.map(|column| match &row[column] {
                Value::Null => String::new(),
                value => for_csv_cell(&bare(value)),
            }));
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row)).expect("it writes to memory");
    String::from_utf8_lossy(&writer.into_inner().expect("it writes to memory")).into_owned()
}
