//! The steps that write a reverted change back. None sets auth or security groups, or adds an association. Pure.

use serde_json::Value;
use undrift_core::{
    digest,
    failure::{Failure, Result},
    model::{Difference, Finding, State, is_same_value, json, parsed},
};

use crate::{
    ids,
    live::{Live, ResourceMeta, Status},
    memory::Memory,
    model::{Action, HealthCheck, Match, Tags, Target, key},
    step::{ListenerId, Step},
};

enum Edit {
    Action(Action),
    DefaultAction(Action),
    Match(Match),
    Priority(i32),
    HealthCheck(HealthCheck),
    Target {
        target: Target,
        is_registered: bool,
    },
    Tag(String, Option<String>),
    /// Of a rule, a listener or an association.
    Deletion,
    Rule {
        priority: i32,
        matcher: Match,
        action: Action,
    },
}

pub fn can_keep(finding: &Finding) -> bool {
    edits(finding).is_some()
}

pub fn steps(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for finding in findings {
        let edits = edits(finding).ok_or_else(|| Failure::invalid("undrift cannot write such a change back"))?;
        for edit in edits {
            let path = finding.resource.as_ref().map(ToString::to_string).unwrap_or_default();
            let gone = || Failure::invalid(format!("{path} is gone, or is no longer this owner's"));
            match (step(live, memory, finding, edit).ok_or_else(gone)?, steps.last_mut()) {
                // Priorities that were swapped can only move in one call.
                (Some(Step::MoveRules { on, moves }), Some(Step::MoveRules { on: same, moves: all }))
                    if on == *same =>
                {
                    all.extend(moves)
                }
                (step, _) => steps.extend(step),
            }
        }
    }
    Ok(steps)
}

fn edits(finding: &Finding) -> Option<Vec<Edit>> {
    let is = |prefix| finding.id.as_ref().is_some_and(|id| id.starts_with(prefix));
    let live = |field| finding.differences.iter().find(|it| it.field == field).map(|it| &it.live);
    match finding.drift? {
        State::Missing if [ids::RULE, ids::LISTENER, ids::ASSOCIATION].into_iter().any(is) => {
            Some(vec![Edit::Deletion])
        }
        State::Extra if is(ids::RULE) => Some(vec![Edit::Rule {
            priority: parsed(live("priority")?)?,
            matcher: parsed(live("match")?)?,
            action: parsed(live("action")?)?,
        }]),
        state => finding.differences.iter().map(|it| edit_of(it, state)).collect(),
    }
}

fn edit_of(Difference { field, live, .. }: &Difference, state: State) -> Option<Edit> {
    Some(match field.split_once(' ').unwrap_or((field, "")) {
        ("target", target) => {
            let (address, port) = target.rsplit_once(':')?;
            let target = Target::new(address.trim_matches(['[', ']']), port.parse().ok()?);
            Edit::Target { target, is_registered: !live.is_null() }
        }
        _ if state != State::Modified => return None,
        ("action", _) => Edit::Action(parsed(live)?),
        ("defaultAction", _) => Edit::DefaultAction(parsed(live)?),
        ("match", _) => Edit::Match(parsed(live)?),
        ("priority", _) => Edit::Priority(parsed(live)?),
        ("healthCheck", _) => Edit::HealthCheck(parsed(live)?),
        // The controller's own tags say whose the resource is.
        ("tag", name) if !name.starts_with(key::PREFIX) => Edit::Tag(name.to_owned(), parsed(live)?),
        _ => return None,
    })
}

/// `None` if the resource is gone, and `Some(None)` if it is as the edit would leave it.
fn step(live: &Live, memory: &Memory, finding: &Finding, edit: Edit) -> Option<Option<Step>> {
    let path = finding.resource.as_ref()?;
    let id_at = |path| memory.known.get(path).map(|known| &known.id);
    let service = live.service.as_ref();
    // By its path, since a revert may have recreated it under another id.
    let id = id_at(path).or(service.map(|it| &it.meta.id).filter(|id| Some(*id) == finding.id.as_ref()));
    let listeners = || live.listeners().filter_map(|it| Some((ListenerId::of(service?, it), it)));
    let listener = || listeners().find(|(_, it)| Some(&it.meta.id) == id);
    let rule = || listeners().find_map(|(on, it)| Some((on, it.rules.iter().find(|rule| Some(&rule.meta.id) == id)?)));
    let group = || live.groups.iter().find(|group| Some(&group.meta.id) == id);
    let differs = |wanted: Value, found: Value| !is_same_value(&wanted, &found);
    Some(match edit {
        Edit::Action(action) => {
            let (on, found) = rule()?;
            let is_needed = differs(json(&action), json(&found.action));
            is_needed.then(|| Step::UpdateRule { on, rule: found.meta.id.clone(), matcher: None, action: Some(action) })
        }
        Edit::Match(matcher) => {
            let (on, found) = rule()?;
            let rule = found.meta.id.clone();
            (matcher != found.matcher).then_some(Step::UpdateRule { on, rule, matcher: Some(matcher), action: None })
        }
        Edit::Priority(priority) => {
            let (on, found) = rule()?;
            (priority != found.priority).then(|| Step::MoveRules { on, moves: vec![(found.meta.id.clone(), priority)] })
        }
        Edit::DefaultAction(action) => {
            let (on, found) = listener()?;
            differs(json(&action), json(&found.default_action)).then_some(Step::SetDefaultAction { on, action })
        }
        Edit::HealthCheck(health_check) => {
            let found = group()?;
            (health_check != found.health_check)
                .then(|| Step::SetHealthCheck { group: found.meta.id.clone(), health_check })
        }
        Edit::Target { target, is_registered } => {
            let (is_needed, group) = (group()?.targets.contains(&target) != is_registered, id?.clone());
            is_needed.then(|| match is_registered {
                true => Step::Register { group, targets: vec![target] },
                false => Step::Deregister { group, targets: vec![target] },
            })
        }
        Edit::Tag(name, value) => {
            let parts = live.listeners().flat_map(|it| it.rules.iter().map(|rule| &rule.meta).chain([&it.meta]));
            let roots = service.map(|it| &it.meta).into_iter().chain(live.network.iter().map(|it| &it.meta));
            let mut all = parts.chain(roots).chain(group().map(|it| &it.meta));
            let ResourceMeta { arn, tags, .. } = all.find(|meta| Some(&meta.id) == id)?;
            (tags.get(&name) != value.as_ref()).then(|| match value {
                Some(value) => Step::Tag { arn: arn.clone(), tags: Tags::from([(name, value)]), reclaims: false },
                None => Step::Untag { arn: arn.clone(), keys: vec![name] },
            })
        }
        Edit::Deletion => {
            let association =
                service?.associations.iter().find(|it| Some(&it.meta.id) == id && it.status != Status::Deleting);
            (association.map(|it| Step::Dissociate { association: it.meta.id.clone(), in_the_way: false }))
                .or(rule().map(|(on, it)| Step::DeleteRule { on, rule: it.meta.id.clone() }))
                .or(listener().map(|(on, _)| Step::DeleteListener { on, in_the_way: false }))
        }
        Edit::Rule { priority, matcher, action } => {
            let parent = path.parent()?;
            let (on, found) = listeners().find(|(_, it)| Some(&it.meta.id) == id_at(&parent))?;
            let name = format!("kept-{}", digest::hex(&(priority, &matcher)));
            let is_there = found.rules.iter().any(|rule| rule.matcher == matcher && rule.priority == priority);
            (!is_there).then(|| Step::CreateRule { on, name, priority, matcher, action, tags: Tags::new() })
        }
    })
}
