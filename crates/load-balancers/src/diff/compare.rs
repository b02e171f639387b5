//! Walks the expected and the live tree together, and builds the next expected one.

use std::collections::BTreeSet;

use serde_json::Value;
use undrift_core::model::{Cause, Class, Difference, Drift, Path, Remedy, Resource, State, absent, unwanted};

use crate::{
    cloudtrail::{creation, deletion, edits},
    fields::{ATTRIBUTE, CERTIFICATE, EGRESS, INGRESS, STICKINESS, shares},
    part::{Part, PartKind, root},
    readable::has_the_same_groups,
};

/// Something that differs, whoever made it so.
pub struct Found<'a> {
    /// Its remedy is still to be chosen.
    pub drift: Drift<super::Wake>,
    /// As it is now, unless it is missing.
    pub part: &'a Part,
}

/// Whether the controller's pass puts a difference back. `docs/internals/load-balancers.md` has the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Reconciled {
    Always,
    /// Only if the spec, or one of the controller's defaults, has a value for it.
    IfDeclared,
    Never,
}

impl Found<'_> {
    pub fn field(&self) -> &str {
        self.drift.field_name().unwrap_or_default()
    }

    pub fn reconciled(&self) -> Reconciled {
        match self.field() {
            field if field.starts_with(EGRESS) || self.part.kind == PartKind::SharedSecurityGroup => Reconciled::Never,
            field if field.starts_with(ATTRIBUTE) => Reconciled::IfDeclared,
            "subnets" | "alpnPolicy" | "mutualAuthentication" | STICKINESS => Reconciled::IfDeclared,
            "enforceSecurityGroupInboundRulesOnPrivateLinkTraffic" => Reconciled::IfDeclared,
            _ => Reconciled::Always,
        }
    }

    /// The target groups that have to exist for it to be put back.
    pub fn groups_that_are_needed(&self) -> Vec<&str> {
        match self.drift.state {
            State::Missing => self.part.target_groups().collect(),
            _ => shares(&self.drift.differences[0].desired).map(|(arn, _)| arn).collect(),
        }
    }

    /// The target groups that would get a larger share of the traffic if it were put back.
    pub fn groups_that_would_gain(&self) -> Vec<&str> {
        if self.drift.state == State::Missing {
            let fields = self.part.all().into_iter().flat_map(|(_, part)| part.fields.values());
            return fields.flat_map(shares).filter(|(_, weight)| *weight > 0).map(|(arn, _)| arn).collect();
        }
        let share = |actions, group: &str| {
            let own: u32 = shares(actions).filter(|(arn, _)| *arn == group).map(|(_, weight)| weight).sum();
            f64::from(own) / f64::from(shares(actions).map(|(_, weight)| weight).sum::<u32>().max(1))
        };
        let Difference { desired, live, .. } = &self.drift.differences[0];
        shares(desired).map(|(arn, _)| arn).filter(|arn| share(desired, arn) > share(live, arn)).collect()
    }
}

/// The tree that has the expected side of each difference for which `is_drift` holds, and is otherwise as `live`.
pub fn merge<'a>(expected: &'a Part, live: &'a Part, is_drift: &mut dyn FnMut(Found<'a>) -> bool) -> Part {
    let mut merged = merge_at(&root(), expected, live, is_drift);
    // A group that a hand change has detached comes back with the repair, so it stays watched until then.
    let named = Vec::from_iter([&merged, live].into_iter().flat_map(Part::named_groups).map(str::to_owned));
    merged.children.retain(|child| !child.kind.is_a_group() || named.contains(&child.id));
    merged
}

pub fn differences<'a>(expected: &'a Part, live: &'a Part) -> Vec<Found<'a>> {
    let mut all = Vec::new();
    merge(expected, live, &mut |found| {
        all.push(found);
        true
    });
    all
}

fn merge_at<'a>(path: &Path, expected: &'a Part, live: &'a Part, is_drift: &mut dyn FnMut(Found<'a>) -> bool) -> Part {
    let mut merged = Part { name: live.name.clone(), ..Part::new(live.kind, &live.id, live.fields.clone()) };
    for field in BTreeSet::from_iter(expected.fields.keys().chain(live.fields.keys())) {
        let before = expected.fields.get(field);
        if before != live.fields.get(field) && is_drift(modified(path, expected, live, field)) {
            merged.fields.remove(field);
            merged.fields.extend(before.map(|value| (field.clone(), value.clone())));
        }
    }
    for pair in paired(&expected.children, &live.children) {
        merged.children.extend(match pair {
            (Some(before), Some(after)) => Some(merge_at(&path.child(before.label()), before, after, is_drift)),
            (Some(gone), None) => {
                (gone.kind.is_a_group() || is_drift(missing(&path.child(gone.label()), gone))).then(|| gone.clone())
            }
            (None, new) => new.filter(|new| new.kind.is_a_group() || !is_drift(extra(path, new))).cloned(),
        });
    }
    merged.children.sort_by_key(Part::label);
    merged
}

/// The controller moves settings among rules, and makes parts again, so equal settings count for more than an id.
fn paired<'a>(expected: &'a [Part], live: &'a [Part]) -> Vec<(Option<&'a Part>, Option<&'a Part>)> {
    let (mut pairs, mut unpaired) = (Vec::from_iter(expected.iter().map(|it| (Some(it), None))), Vec::from_iter(live));
    let tests: [fn(&Part, &Part) -> bool; 3] =
        [|a, b| a.label() == b.label() && a.fields == b.fields, |a, b| a.id == b.id, |a, b| a.label() == b.label()];
    for is_the_same in tests {
        for (before, (_, after)) in expected.iter().zip(&mut pairs).filter(|(_, (_, after))| after.is_none()) {
            *after = unpaired.iter().position(|it| is_the_same(before, it)).map(|index| unpaired.remove(index));
        }
    }
    pairs.extend(unpaired.into_iter().map(|new| (None, Some(new))));
    pairs
}

fn undecided() -> Remedy<super::Wake> {
    Remedy::Needs(String::new())
}

pub fn modified<'a>(path: &Path, expected: &Part, live: &'a Part, field: &str) -> Found<'a> {
    let [before, after] = [expected, live].map(|part| part.fields.get(field).cloned().unwrap_or_default());
    let mut causes = edits(live.kind, &live.id, field, !after.is_null());
    causes.extend((expected.id != live.id && !live.kind.is_a_group()).then(|| creation(live.kind, &live.id)));
    let (class, is_a_permission) =
        (class_of(live.kind, field, &before, &after), field.starts_with(INGRESS) || field.starts_with(EGRESS));
    let is_opened = is_a_permission && before.is_null();
    let difference = Difference::new(field, before, after);
    let drift = Drift::field(&Resource::new(path, &live.id), class, difference, undecided()).caused_by(causes);
    let may_loosen_access = class == Class::Access && (is_opened || !is_a_permission);
    let drift = Drift { may_loosen_access, ..drift.tightening_if(is_opened) };
    Found { drift: if field.ends_with("ctions") { drift.moving_traffic(path, None) } else { drift }, part: live }
}

pub fn missing<'a>(path: &Path, part: &'a Part) -> Found<'a> {
    let mut differences = Vec::from_iter(outline(part).map(|(field, value)| absent(field, value)));
    if differences.is_empty() {
        differences.push(absent(if part.kind == PartKind::LoadBalancer { "dnsName" } else { "id" }, &part.name));
    }
    whole(path, part, State::Missing, differences, deletion(part.kind, &part.id))
}

fn extra<'a>(parent: &Path, part: &'a Part) -> Found<'a> {
    let differences = outline(part).map(|(field, value)| unwanted(field, value)).collect();
    let path = parent.child(format!("extra {}", part.label()));
    whole(&path, part, State::Extra, differences, creation(part.kind, &part.id))
}

fn whole<'a>(path: &Path, part: &'a Part, state: State, differences: Vec<Difference>, cause: Cause) -> Found<'a> {
    let drift = Drift::whole(&Resource::new(path, &part.id), state, Class::Routing, differences, undecided())
        .caused_by([cause]);
    Found { drift: if part.kind == PartKind::Rule { drift.moving_traffic(path, None) } else { drift }, part }
}

/// The fields that tell a person which listener or rule it is.
fn outline(part: &Part) -> impl Iterator<Item = (&String, &Value)> {
    ["protocol", "conditions", "actions", "defaultActions"].into_iter().filter_map(|it| part.fields.get_key_value(it))
}

fn class_of(kind: PartKind, field: &str, before: &Value, after: &Value) -> Class {
    match field {
        _ if matches!(kind, PartKind::SecurityGroup | PartKind::SharedSecurityGroup) => Class::Access,
        "securityGroups" | "enforceSecurityGroupInboundRulesOnPrivateLinkTraffic" => Class::Access,
        "sslPolicy" | "certificates" | "mutualAuthentication" => Class::Access,
        _ if field.starts_with(CERTIFICATE) => Class::Access,
        _ if field.starts_with(ATTRIBUTE) && field.contains("_logs.") => Class::Logging,
        _ if has_the_same_groups(before, after) => Class::Traffic,
        _ if kind == PartKind::TargetGroup && !field.starts_with(ATTRIBUTE) => Class::Targets,
        _ => Class::Routing,
    }
}
