//! Compares a load balancer with its expected state, and moves that state where the controller has written. Pure.

mod compare;
mod first_sight;
mod judge;
mod memory;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use jiff::Timestamp;
use undrift_core::{
    domain::{self, Diff, Recreation},
    model::{
        Author, Calls, Cause, Change, Class, Difference, Drift, Outcome, Owner, Remedy, Replacement, Resource, State,
        json,
    },
    time::{MAX_HISTORY_LAG, elapsed},
};

use self::{
    compare::{Found, differences, merge, missing},
    first_sight::without_hand_changes,
    judge::{Judge, Judgement, are_writes_expected, hand_change, is_a_guess},
    memory::{Explanation, Superseded},
};
pub use self::{judge::LEFT, memory::Memory};
use crate::{
    aws::{Health, Tags},
    cloudtrail::deletion,
    objects::{Declaration, tag},
    part::{Part, PartKind, root},
    passes::Passes,
};

/// With the rest of an owner's record, this stays below DynamoDB's limit on an item's size.
const MAX_STORED_BYTES: usize = 250_000;
const MAX_STANDING: usize = 100;
const MAX_EXPLANATIONS: usize = 100;
/// By then a tick has found a change whose event was lost.
const KEEP_SUPERSEDED: Duration = MAX_HISTORY_LAG.saturating_mul(2);

pub type Subject<'a> = domain::Subject<'a, Declaration, Memory, Wake>;

/// The only write. Any change to an object's annotations starts a pass of the controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Wake {
    pub object: Owner,
    pub uid: String,
    pub at: Timestamp,
}

impl fmt::Display for Wake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "annotate {} to wake its controller, which puts back all that it sets", self.object)
    }
}

#[derive(Default)]
pub struct Live {
    pub region: String,
    /// `None` if the load balancer that the status names does not exist.
    pub tree: Option<Part>,
    pub tags: Tags,
    /// The rest is read only as far as `Questions` asks for it.
    pub passes: Passes,
    pub calls: Calls,
    /// With no stack nothing has opened the changes in `calls`, so they count as they are.
    pub are_calls_the_record: bool,
    /// By the target group's ARN.
    pub health: BTreeMap<String, Health>,
    /// For a Service, a binding of an Ingress or a Gateway that has it as a backend.
    pub other_binding: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Waits {
    /// For a controller that was woken.
    pub for_the_controller: Duration,
    for_a_pass: Duration,
    for_an_event: Duration,
}

impl Waits {
    pub fn within(for_the_controller: Duration) -> Self {
        let for_an_event = Duration::from_secs(15).min(for_the_controller / 10);
        Self { for_the_controller, for_a_pass: for_the_controller / 5, for_an_event }
    }
}

/// What an observation has to read besides the load balancer.
#[derive(Default)]
pub struct Questions {
    pub has_differences: bool,
    /// The calls to look for in the event history.
    pub operations: BTreeSet<String>,
    /// The target groups that a repair would forward to.
    pub groups: BTreeSet<String>,
}

pub fn questions(subject: &Subject, live: &Live, waits: Waits) -> Questions {
    let (changes, mut questions) = (hand_changes(subject, live), Questions::default());
    let (expected, _) = expected_state(subject, live, &changes);
    for found in all_differences(&expected, live) {
        questions.has_differences = true;
        let standing = subject.memory.standing.get(&found.drift.scope);
        let change = hand_change(&found.drift, &changes, subject.memory);
        let is_by_hand = change.is_some_and(|it| !is_a_guess(it, &found.drift));
        if change.is_some() || standing.is_some() {
            questions.groups.extend(found.groups_that_are_needed().into_iter().map(str::to_owned));
        }
        let is_presumed = standing.is_none() && are_writes_expected(subject, waits, subject.began);
        if !is_by_hand && !is_presumed {
            questions.operations.extend(found.drift.causes.iter().flat_map(Cause::operations).map(str::to_owned));
        }
    }
    questions
}

fn all_differences<'a>(expected: &'a Part, live: &'a Live) -> Vec<Found<'a>> {
    live.tree.as_ref().map_or_else(|| vec![missing(&root(), expected)], |tree| differences(expected, tree))
}

fn hand_changes(subject: &Subject, live: &Live) -> Vec<Change> {
    let recorded = live.calls.iter().filter(|(author, _)| live.are_calls_the_record && *author == Author::Other);
    subject.changes.iter().chain(recorded.map(|(_, change)| change)).cloned().collect()
}

/// With the version of the declaration that it is from.
fn expected_state<'a>(subject: &Subject<'a>, live: &Live, changes: &[Change]) -> (Part, &'a str) {
    let (memory, declaration) = (subject.memory, subject.desired);
    match (&memory.expected, &live.tree) {
        (Some(expected), tree) if tree.as_ref().is_none_or(|tree| tree.id == expected.id) => {
            let late = Vec::from_iter(changes.iter().filter(|change| memory.may_have_absorbed(change)).cloned());
            let Some(superseded) =
                memory.superseded.as_ref().filter(|it| it.expected.id == expected.id && !late.is_empty())
            else {
                return (expected.clone(), &memory.version);
            };
            let restored = merge(&superseded.expected, expected, &mut |found| found.drift.explanation(&late).is_some());
            let version = if restored == *expected { &memory.version } else { &superseded.version };
            (restored, version)
        }
        (_, Some(tree)) => {
            let mut calls = Vec::from_iter(subject.changes.iter().map(|it| (Author::Other, it.clone())));
            calls.extend_from_slice(&live.calls);
            calls.sort_by_key(|(_, call)| std::cmp::Reverse(call.at));
            (without_hand_changes(tree, &calls), &declaration.version)
        }
        (_, None) => {
            let id = changes.iter().find(|it| it.operation == "DeleteLoadBalancer").and_then(|it| it.resources.first());
            let never_seen = Part::new(PartKind::LoadBalancer, id.map_or("", String::as_str), Default::default());
            (Part { name: declaration.hostname.clone(), ..never_seen }, &declaration.version)
        }
    }
}

pub fn diff(subject: &Subject, live: &Live, waits: Waits, now: Timestamp) -> Diff<Memory, Wake> {
    let (before, declaration, changes) = (subject.memory, subject.desired, hand_changes(subject, live));
    if let Some(drift) = live.tree.as_ref().and_then(|tree| why_not_watched(subject, tree, &live.tags)) {
        return Diff { is_not_ours: true, ..Diff::of(vec![drift], before.clone()) };
    }
    let (expected, version) = expected_state(subject, live, &changes);
    let woken_at = subject.attempts.iter().rfind(|it| it.result.is_ok()).map(|it| it.step.at);
    let judge = Judge { subject, live, changes: &changes, version, woken_at, waits, now };

    let (mut standing, mut memory) = (Vec::new(), before.clone());
    let mut is_drift = |found| match judge.judge(&found) {
        Judgement::Stands(state) => {
            standing.push((found, state));
            true
        }
        Judgement::Presumed => {
            memory.presumed_at = Some(now);
            false
        }
        Judgement::ByTheController => false,
    };
    let next = match &live.tree {
        Some(tree) => merge(&expected, tree, &mut is_drift),
        None => {
            // Even if the controller has deleted it, the status is yet to name another.
            is_drift(missing(&root(), &expected));
            expected.clone()
        }
    };

    memory.standing =
        standing.iter().take(MAX_STANDING).map(|(it, state)| (it.drift.scope.clone(), state.clone())).collect();
    memory.note_explanations();
    let is_prompted = before.version != declaration.version;
    memory.prompted_at = woken_at.max(if is_prompted { Some(now) } else { before.prompted_at });
    memory.version.clone_from(&declaration.version);
    let (presumed_at, recreation) = (memory.presumed_at, recreation(subject, live, &changes, waits));
    let drifts = standing.into_iter().map(|(found, state)| judge.with_remedy(found, &state, presumed_at)).collect();
    memory.move_on(&expected, version, next.clone(), now);
    Diff { recreation, ..Diff::of(drifts, memory) }
}

impl Memory {
    fn note_explanations(&mut self) {
        for (scope, standing) in &self.standing {
            let (scope, value) = (scope.clone(), standing.value.clone());
            let new = standing.change.clone().map(|change| Explanation { change, scope, value });
            self.explanations.extend(new.filter(|it| !self.explanations.contains(it)));
        }
        self.explanations.drain(..self.explanations.len().saturating_sub(MAX_EXPLANATIONS));
    }

    fn move_on(&mut self, from: &Part, version: &str, to: Part, now: Timestamp) {
        let (has_moved, is_known) = (*from != to, self.expected.as_ref().is_some_and(|it| it.id == to.id));
        if (has_moved || !is_known) && self.standing.values().all(|it| it.change.is_some()) {
            self.settled_at = now;
        }
        self.superseded.take_if(|it| elapsed(if has_moved { it.first_at } else { it.last_at }, now) > KEEP_SUPERSEDED);
        if has_moved && is_known && 2 * stored_bytes(&to) <= MAX_STORED_BYTES {
            let first =
                || Superseded { expected: from.clone(), version: version.to_owned(), first_at: now, last_at: now };
            self.superseded.get_or_insert_with(first).last_at = now;
        }
        self.expected = Some(to);
    }
}

fn stored_bytes(tree: &Part) -> usize {
    json(tree).to_string().len()
}

/// A status can be copied from another cluster, so the tags have to agree with it, or to have agreed.
fn why_not_watched(subject: &Subject, tree: &Part, tags: &Tags) -> Option<Drift<Wake>> {
    let (cluster, resource) = (tags.get(tag::CLUSTER), Resource::new(&root(), &tree.id));
    let is_ours = subject.memory.expected.as_ref().is_some_and(|it| it.id == tree.id)
        || cluster.is_some_and(|it| subject.desired.cluster_names.contains(it))
            && tag::owner(tags).as_ref() == Some(subject.owner);
    let (class, differences, remedy) = if !is_ours {
        let found = tag::owner(tags).zip(cluster).map(|(owner, cluster)| format!("{owner} in {cluster}"));
        let ours = format!("{} in {}", subject.owner, subject.desired.cluster_names.join(" or "));
        let reason = "the status names this load balancer, and its tracking tags do not make it this object's";
        (Class::Tags, vec![Difference::new("tracking tags", ours, found)], Remedy::Blocked(reason.to_owned()))
    } else if stored_bytes(tree) > MAX_STORED_BYTES {
        let reason =
            format!("its settings take over {MAX_STORED_BYTES} bytes, which is more than undrift stores; split it up");
        (Class::Routing, Vec::new(), Remedy::Ends(Outcome::Unknown, reason))
    } else {
        return None;
    };
    Some(Drift::whole(&resource, State::Modified, class, differences, remedy))
}

/// The controller also replaces a load balancer for an edit, as of its scheme. That is no finding.
fn recreation(subject: &Subject, live: &Live, changes: &[Change], waits: Waits) -> Option<Recreation> {
    let (old, new) = subject.memory.expected.as_ref().zip(live.tree.as_ref()).filter(|(old, new)| old.id != new.id)?;
    let was_deleted =
        subject.memory.standing.contains_key(&root()) || changes.iter().any(|it| deletion(old.kind, &old.id).fits(it));
    let replacement = Replacement {
        old_arn: old.id.clone(),
        new_arn: new.id.clone(),
        old_dns_name: Some(old.name.clone()),
        new_dns_name: Some(new.name.clone()),
        left_to_do: vec![
            "update the DNS records, alarms and accelerators that name the old DNS name or ARN".to_owned(),
            "set again what the spec does not declare, such as other attributes or a web ACL".to_owned(),
        ],
        ..Replacement::default()
    };
    let recreation = Recreation { path: root(), id: new.id.clone(), replacement, is_new: true };
    (was_deleted || !are_writes_expected(subject, waits, subject.began)).then_some(recreation)
}
