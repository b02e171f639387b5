//! The one function that decides about a drift. `docs/policy.md` lists its steps in the same order.

mod traffic;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

pub use self::traffic::TrafficCase;
use super::{
    Authority, BadPolicy, Controls, Evidence, Hold, Mode, Policy, Precedent, Principal, Protection, breaker::Trip,
    document::Action,
};
use crate::{
    drift::Class,
    owner::Owner,
    report::{Outcome, Rule},
};

/// What holds for all of an owner's drift in one look.
pub struct Situation<'a> {
    pub owner: &'a Owner,
    pub sharers: &'a [Owner],
    pub labels: &'a BTreeMap<String, String>,
    /// Why nothing may be written for this owner at all.
    pub report_only: Option<&'a str>,
    pub controls: &'a Controls,
    pub authority: Authority,
    /// The stack's, which an event's repair keeps even when a sweep finishes it.
    pub mode_for_events: Mode,
    pub has_break_glass_roles: bool,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    pub fn holds(&self) -> impl Iterator<Item = &'a Hold> {
        let controls = self.controls;
        self.sharers.iter().chain([self.owner]).flat_map(|owner| controls.holds_over(owner))
    }
}

/// One drift.
#[derive(Clone, Default)]
pub struct Case<'a> {
    /// Its own, and any other whose field the repair would rewrite.
    pub classes: Vec<Class>,
    pub authors: Vec<&'a Principal>,
    /// How it ends, if no write of ours can remove it.
    pub unwritable: Option<(Outcome, &'a str)>,
    /// A person could, which a hold forbids too.
    pub is_manual: bool,
    pub tightens_access: bool,
    pub may_loosen_access: bool,
    pub traffic: Option<TrafficCase<'a>>,
    /// It is a traffic move that is kept already, or its repair would end one.
    pub is_kept: bool,
    /// An event asked for its repair in enforce mode, or that repair has begun.
    pub is_owed_to_an_event: bool,
    pub evidence: Evidence<'a>,
    /// The time and the actor of the change that explains it.
    pub change: Option<(Timestamp, &'a str)>,
    /// For how long it has had a value that neither a change nor a repair of ours accounts for.
    pub unaccounted_for: Option<Duration>,
    pub was_held: bool,
    pub trip: Option<Trip>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    pub rule: Rule,
    /// It counts towards a mass-drift stop.
    pub is_suspect: bool,
    /// Only for a traffic move.
    pub protection: Option<Protection>,
    /// Why undrift would not make this repair by itself, if a person may.
    pub caution: Option<(String, Rule)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Repair,
    LookAgain { after: Duration },
    Leave(Outcome, String),
    Ignore,
}

const KEPT_EARLIER: &str = "it was repeated or old, or going back led nowhere";

pub fn decide(case: &Case, situation: &Situation) -> Decision {
    let (action, chosen) = match &situation.controls.policy {
        Ok(policy) => most_lenient(policy, case, situation),
        Err(_) => (Action::Audit, Rule::BAD_POLICY),
    };
    let is_suspect = action == Action::Enforce
        && case.unwritable.is_none()
        && case.is_unexplained()
        && case.evidence.suffices()
        && !case.is_kept
        && hold_on(case, situation).is_none();
    let (verdict, rule) = match (case.unwritable, case.evidence.wait()) {
        (Some((Outcome::Unknown, reason)), _) => leave(Outcome::Unknown, reason, Rule::SAFETY),
        _ if action == Action::Ignore => (Verdict::Ignore, chosen),
        _ if let Some(hold) = hold_on(case, situation).filter(|_| case.is_manual) => held(hold, situation.now),
        (Some((outcome, reason)), _) => leave(outcome, reason, Rule::SAFETY),
        (None, Some(after)) => (Verdict::LookAgain { after }, Rule::EVIDENCE),
        (None, None) => objection(case, situation, action, &chosen).unwrap_or((Verdict::Repair, chosen)),
    };
    let protection =
        case.traffic.filter(|_| matches!(verdict, Verdict::Leave(Outcome::Held, _))).map(|it| match &rule {
            rule if *rule == Rule::KEPT_DEAD_END => Protection::KeptAtDeadEnd,
            // So that it outlasts a hold on more than this owner.
            _ if it.precedent == Precedent::Reverted || case.is_kept => Protection::Kept,
            rule if *rule == Rule::KEPT_MOVE => Protection::Kept,
            _ => Protection::Held,
        });
    let is_kept_or_dead = case.is_kept || case.traffic.is_some_and(|it| it.dead_end.is_some());
    let caution = match traffic::kept(case, KEPT_EARLIER) {
        (Verdict::Leave(_, reason), rule) if is_kept_or_dead && verdict == Verdict::Repair => Some((reason, rule)),
        _ => None,
    };
    Decision { verdict, rule, is_suspect, protection, caution }
}

/// The first reason not to repair a drift that could be repaired.
fn objection(case: &Case, situation: &Situation, action: Action, chosen: &Rule) -> Option<(Verdict, Rule)> {
    if let Some(hold) = hold_on(case, situation) {
        return Some(held(hold, situation.now));
    }
    let is_ordered = situation.authority == Authority::Person;
    if case.is_kept && !is_ordered {
        return Some(traffic::kept(case, KEPT_EARLIER));
    }
    if let Some(reason) = situation.report_only {
        return Some(leave(Outcome::Reported, reason, Rule::SAFETY));
    }
    if let Some(reason) = case.evidence.objection().filter(|_| !is_ordered) {
        return Some(leave(Outcome::Reported, reason, Rule::EVIDENCE));
    }
    let policy = match &situation.controls.policy {
        Ok(policy) => policy,
        Err(bad) => return Some(leave(bad.outcome(), bad, Rule::BAD_POLICY)),
    };
    if is_ordered {
        return grace(case, situation, policy).or_else(|| budget(case, situation, policy));
    }
    if action == Action::Audit {
        return Some(leave(Outcome::Reported, "the policy says to audit it", chosen.clone()));
    }
    let is_for_an_event = case.is_owed_to_an_event && situation.mode_for_events == Mode::Enforce;
    if situation.authority == Authority::Stack(Mode::Audit) && !is_for_an_event {
        return Some(leave(Outcome::Reported, "audit mode: enforce mode would repair it", Rule::MODE));
    }
    let is_released = case.traffic.is_some_and(|it| matches!(it.precedent, Precedent::Protected { .. }));
    traffic::objection(case)
        .or_else(|| grace(case, situation, policy))
        .or_else(|| breaker(case).filter(|_| !is_released))
        .or_else(|| mass_drift(case, situation))
        .or_else(|| budget(case, situation, policy))
}

fn most_lenient(policy: &Policy, case: &Case, situation: &Situation) -> (Action, Rule) {
    let unknown = Principal::default();
    let authors = if case.authors.is_empty() { &[&unknown][..] } else { &case.authors };
    let rules = (case.classes.iter().rev()).flat_map(|class| {
        authors.iter().map(|author| policy.rule_for(situation.owner, situation.labels, *class, author))
    });
    let (action, rule) = rules.max_by_key(|(action, _)| *action).unwrap_or((Action::Enforce, Rule::DEFAULT));
    // Drift that cannot be repaired without an ignored field is still worth telling of.
    let is_own = |author: &&Principal| {
        policy.rule_for(situation.owner, situation.labels, case.classes[0], author).0 == Action::Ignore
    };
    if action == Action::Ignore && !authors.iter().any(is_own) { (Action::Audit, rule) } else { (action, rule) }
}

/// One in force, or else an expired one that may be all that keeps a failover in place.
fn hold_on<'a>(case: &Case, situation: &Situation<'a>) -> Option<&'a Hold> {
    let keeps = |hold: &&Hold| {
        let came_later = case.change.is_some_and(|(at, _)| Some(at) > hold.ends_at()) && !case.was_held;
        let moves_traffic = case.traffic.is_some() || case.classes.contains(&Class::Traffic);
        let covers_it =
            case.classes.iter().any(|class| hold.covers(*class)) || moves_traffic && hold.covers(Class::Traffic);
        let is_loosened = case.tightens_access || case.may_loosen_access;
        covers_it
            && (!is_loosened || hold.shields_loosened_access())
            && (!hold.has_expired(situation.now) || moves_traffic && !came_later)
    };
    situation.holds().filter(keeps).max_by_key(|hold| (!hold.has_expired(situation.now), hold.until))
}

fn held(hold: &Hold, now: Timestamp) -> (Verdict, Rule) {
    let until = hold.until;
    if hold.has_expired(now) {
        let reason = format!("{hold} expired at {until:.0}, but undrift does not fail traffic back by itself");
        return leave(Outcome::Held, reason, Rule::EXPIRED_HOLD);
    }
    let reason =
        format!("{hold} lasts until {until:.0}; it binds only undrift, and the controller may still revert this");
    leave(Outcome::Held, reason, Rule::HOLD)
}

fn grace(case: &Case, situation: &Situation, policy: &Policy) -> Option<(Verdict, Rule)> {
    let actor_matters = situation.has_break_glass_roles || policy.goes_by_principal();
    let waited = case.unaccounted_for.filter(|_| actor_matters)?;
    let reason = format!("its event has {} to arrive and say who made the change", policy.grace);
    (waited < policy.grace.0).then(|| leave(Outcome::Deferred, reason, Rule::GRACE))
}

fn breaker(case: &Case) -> Option<(Verdict, Rule)> {
    let Trip { until, rival, futile } = case.trip.as_ref().filter(|_| !case.tightens_access)?;
    let rival = case.change.map(|(_, actor)| actor).or(rival.as_deref());
    let (outcome, cause) = match (futile, rival) {
        (true, _) => (Outcome::Failed, "AWS accepts the repair and it still differs".to_owned()),
        (false, Some(rival)) => (Outcome::Deferred, format!("{rival} keeps undoing the repair")),
        (false, None) => (
            Outcome::Deferred,
            "a writer that no event names, such as a controller, keeps undoing the repair".to_owned(),
        ),
    };
    Some(leave(outcome, format!("{cause}, so the breaker is open until {until:.0}"), Rule::BREAKER))
}

fn mass_drift(case: &Case, situation: &Situation) -> Option<(Verdict, Rule)> {
    let stop = situation.controls.stop.as_ref().filter(|_| case.is_unexplained())?;
    Some(leave(Outcome::Deferred, stop.reason(), Rule::MASS_DRIFT))
}

/// Only a freeze stops a repair that has begun, or that a person has ordered.
fn budget(case: &Case, situation: &Situation, policy: &Policy) -> Option<(Verdict, Rule)> {
    let Controls { spent, owners, .. } = situation.controls;
    let shortfall = |class: &Class| spent.shortfall(policy, *owners, (situation.owner, *class), situation.now);
    let is_rationed = !case.evidence.under_way && situation.authority != Authority::Person;
    let binding = case.classes.iter().filter_map(shortfall).find(|it| it.is_freeze || is_rationed)?;
    Some(leave(Outcome::Deferred, binding.reason, binding.rule))
}

fn leave(outcome: Outcome, reason: impl ToString, rule: Rule) -> (Verdict, Rule) {
    (Verdict::Leave(outcome, reason.to_string()), rule)
}

impl Case<'_> {
    /// Targets aside, since pods come and go.
    fn is_unexplained(&self) -> bool {
        let Evidence { explained, under_way, churns, .. } = self.evidence;
        !explained && !under_way && !churns
    }
}

impl BadPolicy {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Unreadable(_) => Outcome::Unknown,
            Self::Invalid(_) => Outcome::Reported,
        }
    }
}

#[cfg(test)]
mod tests;
