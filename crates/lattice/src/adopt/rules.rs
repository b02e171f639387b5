//! A route's rules. It has one set for all its listeners, so only what they agree on can be declared.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use undrift_core::model::{Class, Difference, Draft, Finding, Path, State};

use super::{Adopter, matches, priorities};
use crate::{
    desired::{RuleEntry, rule_entries},
    model::{Action, Match},
    paths::{listener_path, rule_path, service_path},
    releases::Behavior,
};

/// The CRDs' limit.
const MAX_RULES: usize = 16;

/// Of the entry with this index in `rules`.
#[derive(Clone, PartialEq)]
enum Edit {
    Match(usize, Match),
    Action(usize, Action),
    Priority(usize, i64),
    Remove(usize),
    Add(i64, Match, Action),
}

struct RuleEdit<'f> {
    listener: Path,
    edit: Edit,
    finding: &'f Finding,
    difference: Option<&'f Difference>,
}

/// What each entry of `rules` comes to, or `None` once it is removed.
type Layout = Vec<Option<(Option<Match>, i64)>>;

impl Adopter<'_> {
    /// Returns the findings that are not about rules.
    pub(super) fn rules<'f>(&mut self, findings: &'f [Finding]) -> Vec<&'f Finding> {
        let (sources, desired) = (self.sources, self.desired);
        let (Some(service), Some(route)) = (&desired.service, sources.objects.routes.get(self.owner)) else {
            return findings.iter().collect();
        };
        let written = rule_entries(self.owner, route, &sources.objects, &sources.controller);
        let path = service_path(&service.name);
        let listeners =
            service.listeners.iter().map(|it| (listener_path(&path, &it.protocol, it.port), it.rules.is_empty()));
        let listeners: Vec<(Path, bool)> = listeners.collect();

        let (mut edits, mut rest) = (Vec::new(), Vec::new());
        for finding in findings {
            match listeners.iter().find_map(|(path, has_no_rules)| edits_in(finding, path, *has_no_rules, &written)) {
                Some(found) => edits.extend(found),
                None => rest.push(finding),
            }
        }

        let mut draft = Draft::of(&sources.object);
        let mut layout: Layout = written.iter().map(|rule| Some((rule.matcher.clone(), rule.priority))).collect();
        let mut made: Vec<&RuleEdit> = Vec::new();
        for rule_edit in &edits {
            let has_it = |listener: &Path| edits.iter().any(|it| it.listener == *listener && it.edit == rule_edit.edit);
            let result = match listeners.iter().find(|(listener, _)| !has_it(listener)) {
                Some((other, _)) => Err(format!(
                    "a route has one set of rules for all its listeners, and {} does not have this change",
                    other.last_segment()
                )),
                None if made.iter().any(|earlier| earlier.edit == rule_edit.edit) => Ok(()),
                None => self.make(&rule_edit.edit, &written, &mut draft, &mut layout),
            };
            match result {
                Ok(()) => made.push(rule_edit),
                Err(reason) => self.adoption.leave(rule_edit.finding, rule_edit.difference, reason),
            }
        }
        let wanted = Vec::from_iter(layout.iter().flatten().map(|(_, priority)| *priority));
        let can_annotate = desired.model.has(Behavior::PriorityAnnotations);
        let is_by_position = wanted.iter().copied().eq(1..=wanted.len() as i64);
        let undeclarable = (!can_annotate && !is_by_position)
            .then_some("this release of the controller numbers rules by their position; edit the route by hand");
        match why_invalid(&layout, &written).or(undeclarable) {
            Some(reason) => made.iter().for_each(|it| self.adoption.leave(it.finding, it.difference, reason)),
            None if made.is_empty() => {}
            None => {
                let removed = layout.iter().enumerate().filter(|(_, rule)| rule.is_none());
                draft.remove_items(removed.map(|(index, _)| pointer(index)).collect());
                if can_annotate {
                    priorities::declare(&mut draft, &wanted, written.len());
                }
                self.adoption.add(draft);
            }
        }
        rest
    }

    /// Leaves `draft` as it was if the edit cannot be made. Removals wait, so that indices hold.
    fn make(&self, edit: &Edit, written: &[RuleEntry], draft: &mut Draft, layout: &mut Layout) -> Result<(), String> {
        let mut trial = draft.clone();
        if trial.get("/spec/rules").is_null() {
            trial.set("/spec/rules", json!(vec![json!({}); written.len()]));
        }
        match edit {
            Edit::Match(index, matcher) => {
                let old = written[*index].matcher.as_ref();
                matches::declare(&mut trial, &pointer(*index), self.owner.kind, old, matcher)?;
                layout[*index].iter_mut().for_each(|(it, _)| *it = Some(matcher.clone()));
            }
            Edit::Action(index, action) => self.action(&mut trial, *index, written, action)?,
            Edit::Priority(index, priority) => layout[*index].iter_mut().for_each(|(_, it)| *it = *priority),
            Edit::Remove(index) => layout[*index] = None,
            Edit::Add(priority, matcher, action) => {
                // Built apart, so that the patch adds it in one piece.
                let (mut scratch, index) = (trial.clone(), layout.len());
                scratch.push("/spec/rules", json!({}));
                matches::declare(&mut scratch, &pointer(index), self.owner.kind, None, matcher)?;
                self.action(&mut scratch, index, written, action)?;
                trial.push("/spec/rules", scratch.get(&pointer(index)).clone());
                layout.push(Some((Some(matcher.clone()), *priority)));
            }
        }
        *draft = trial;
        Ok(())
    }
}

pub fn pointer(index: usize) -> String {
    format!("/spec/rules/{index}")
}

/// `None` if the finding is not about a rule of this listener. One that `has_no_rules` has only its default action.
fn edits_in<'f>(
    finding: &'f Finding,
    listener: &Path,
    has_no_rules: bool,
    written: &[RuleEntry],
) -> Option<Vec<RuleEdit<'f>>> {
    let path =
        finding.resource.as_ref().filter(|path| listener.contains(path) && finding.class != Some(Class::Tags))?;
    let rule_edit = |edit, difference| RuleEdit { listener: listener.clone(), edit, finding, difference };
    let is_there = |index: &usize| written[*index].matcher.as_ref().is_some_and(|it| rule_path(listener, it) == *path);
    // Entries that say the same make one rule.
    let indices: Vec<usize> = (0..written.len()).filter(is_there).collect();

    let mut edits = Vec::new();
    match (finding.drift?, &finding.differences[..]) {
        (State::Modified, [difference]) if path == listener && has_no_rules && written.len() == 1 => {
            edits.push(rule_edit(Edit::Action(0, live(finding, "defaultAction")?), Some(difference)));
        }
        _ if path == listener => return None,
        (State::Extra, _) => {
            let edit = Edit::Add(live(finding, "priority")?, live(finding, "match")?, live(finding, "action")?);
            edits.push(rule_edit(edit, None));
        }
        (State::Missing, _) => edits.extend(indices.iter().map(|index| rule_edit(Edit::Remove(*index), None))),
        (State::Modified, differences) => {
            for (difference, &index) in differences.iter().flat_map(|it| indices.iter().map(move |index| (it, index))) {
                let edit = match difference.field.as_str() {
                    "match" => Edit::Match(index, live(finding, "match")?),
                    "action" => Edit::Action(index, live(finding, "action")?),
                    _ => Edit::Priority(index, live(finding, "priority")?),
                };
                edits.push(rule_edit(edit, Some(difference)));
            }
        }
    }
    Some(edits).filter(|edits| !edits.is_empty())
}

/// With the target groups of an action in order, since theirs means nothing.
fn live<T: DeserializeOwned>(finding: &Finding, field: &str) -> Option<T> {
    let mut value = finding.differences.iter().find(|difference| difference.field == field)?.live.clone();
    if let Some(shares) = value.get_mut("forward").and_then(Value::as_array_mut) {
        shares.sort_by_cached_key(Value::to_string);
    }
    serde_json::from_value(value).ok()
}

fn why_invalid(layout: &Layout, written: &[RuleEntry]) -> Option<&'static str> {
    let rules = Vec::from_iter(layout.iter().enumerate().filter_map(|(index, rule)| Some((index, rule.as_ref()?))));
    let were_one = |a: usize, b: usize| written.get(a).zip(written.get(b)).is_some_and(|(a, b)| a.matcher == b.matcher);
    for (position, (index, (matcher, priority))) in rules.iter().enumerate() {
        for (_, (other_matcher, other_priority)) in rules[..position].iter().filter(|(it, _)| !were_one(*it, *index)) {
            if matcher == other_matcher {
                return Some("two rules would have the same match, which the controller takes for one rule");
            }
            if priority == other_priority {
                return Some("two rules would have the same priority");
            }
        }
    }
    (!(1..=MAX_RULES).contains(&rules.len())).then_some("a route has from 1 to 16 rules")
}
