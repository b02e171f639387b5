//! The one function that decides about a drift. `docs/internals/decisions.md` lists its steps in the same order.

mod decision;
mod traffic;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

pub use self::{
    decision::{Decision, Verdict},
    traffic::TrafficCase,
};
use crate::{
    evidence::{Evidence, Precedent, Protection},
    model::{Class, Drift, Outcome, Owner, Principal, Remedy, Rule},
    policy::{Action, Authority, Controls, Hold, Mode, OpenBreaker, Policy},
    time::MAX_HISTORY_LAG,
};

/// What is the same for all of an owner's drift in one observation.
pub struct Inputs<'a> {
    pub owner: &'a Owner,
    pub sharers: &'a [Owner],
    pub labels: &'a BTreeMap<String, String>,
    /// Why nothing may be written for this owner at all.
    pub report_only: Option<&'a str>,
    pub controls: &'a Controls,
    pub authority: Authority,
    /// The stack's mode. It applies to an event's repair even when a sweep finishes that.
    pub mode_for_events: Mode,
    pub has_break_glass_roles: bool,
    pub now: Timestamp,
}

impl<'a> Inputs<'a> {
    pub fn holds(&self) -> impl Iterator<Item = &'a Hold> {
        let controls = self.controls;
        self.sharers.iter().chain([self.owner]).flat_map(|owner| controls.holds_over(owner))
    }
}

/// What is known about one drift.
#[derive(Clone, Default)]
pub struct Case<'a> {
    /// The drift's class, and that of any other field which the repair would rewrite.
    pub classes: Vec<Class>,
    pub tag_key: Option<&'a str>,
    pub authors: Vec<&'a Principal>,
    /// The outcome and the reason, if no write of ours can remove the drift.
    pub unwritable: Option<(Outcome, &'a str)>,
    /// Only a person can repair it, and a hold forbids that too.
    pub is_manual: bool,
    pub tightens_access: bool,
    pub may_loosen_access: bool,
    pub traffic: Option<TrafficCase<'a>>,
    /// It is a traffic move that is kept already, or its repair would end one.
    pub is_kept: bool,
    /// An event asked for its repair in enforce mode, or that repair has begun.
    pub is_requested_by_event: bool,
    pub evidence: Evidence<'a>,
    /// The time and the actor of the change that explains it.
    pub change: Option<(Timestamp, &'a str)>,
    /// For how long it has had a value that neither a change nor a repair of ours accounts for.
    pub unaccounted_for: Option<Duration>,
    pub was_held: bool,
    pub trip: Option<OpenBreaker>,
    /// Why this check has given up on its repair.
    pub out_of_tries: Option<(String, Rule)>,
    /// The event history has been asked about this value.
    pub was_looked_up: bool,
    /// For how long the value is known to have stood.
    pub stood_for: Duration,
}

/// For how long the event history is asked again about a change that it does not have yet.
pub const HISTORY_LOOKUP_WINDOW: Duration = MAX_HISTORY_LAG.saturating_mul(2);

const KEPT_EARLIER: &str = "undrift decided earlier to keep it (`undrift history` says why)";

pub fn decide<Step: Clone>(drift: &Drift<Step>, case: &Case, inputs: &Inputs) -> Decision<Step> {
    let (action, chosen) = match &inputs.controls.policy {
        Ok(policy) => most_lenient(policy, case, inputs),
        Err(_) => (Action::Audit, Rule::BAD_POLICY),
    };
    let counts_as_mass_drift = action == Action::Enforce
        && case.unwritable.is_none()
        && case.is_unexplained()
        && case.evidence.suffices()
        && !case.is_kept
        && hold_on(case, inputs).is_none();
    let (verdict, rule) = match (case.unwritable, case.evidence.wait()) {
        (Some((Outcome::Unknown, reason)), _) => leave(Outcome::Unknown, reason, Rule::SAFETY),
        _ if action == Action::Ignore => (Verdict::Ignore, chosen),
        _ if let Some(hold) = hold_on(case, inputs).filter(|_| case.is_manual) => held(hold, inputs.now),
        (Some((outcome, reason)), _) => leave(outcome, reason, Rule::SAFETY),
        (None, Some(after)) => (Verdict::ObserveAgain(after), Rule::EVIDENCE),
        (None, None) => objection(case, inputs, action, &chosen).unwrap_or((Verdict::Repair, chosen)),
    };
    let protection =
        case.traffic.filter(|_| matches!(verdict, Verdict::Leave(Outcome::Held, _))).map(|it| match &rule {
            rule if *rule == Rule::KEPT_DEAD_END => Protection::KeptAtDeadEnd,
            // Kept, so that it stays when a hold on several owners ends.
            _ if it.precedent == Precedent::Reverted || case.is_kept => Protection::Kept,
            rule if *rule == Rule::KEPT_MOVE => Protection::Kept,
            _ => Protection::Held,
        });
    let is_kept_or_dead = case.is_kept || case.traffic.is_some_and(|it| it.dead_end.is_some());
    let unattended = match breaker(case) {
        _ if verdict != Verdict::Repair => None,
        _ if is_kept_or_dead => Some(traffic::kept(case, KEPT_EARLIER)),
        Some((Verdict::Leave(_, reason), rule)) => Some(leave(Outcome::Deferred, reason, rule)),
        _ => None,
    };
    let (verdict, rule) = match &case.out_of_tries {
        Some((reason, rule)) if verdict == Verdict::Repair => leave(Outcome::Failed, reason, rule.clone()),
        _ => (verdict, rule),
    };
    let (has_evidence, needs_history) = (case.evidence.suffices(), case.is_worth_a_lookup(drift, &verdict));
    let drift = drift.clone();
    Decision { drift, verdict, rule, counts_as_mass_drift, has_evidence, protection, unattended, needs_history }
}

/// Reverting one half of a failover could leave the traffic with nowhere to go.
pub fn keep_related_moves_together<Step>(decisions: &mut [Decision<Step>]) {
    let within = |decision: &Decision<Step>| decision.drift.traffic_move.as_ref().map(|it| it.within.clone());
    let kept = Vec::from_iter(decisions.iter().filter(|decision| decision.is_kept()).filter_map(within));
    let is_related = |decision: &Decision<Step>| within(decision).is_some_and(|path| kept.contains(&path));
    for decision in decisions.iter_mut().filter(|it| it.verdict == Verdict::Repair && is_related(it)) {
        let reason = "it shares out the same traffic as a move that is kept, so it stays too until a person decides";
        decision.verdict = Verdict::Leave(Outcome::Held, reason.to_owned());
        (decision.rule, decision.protection) = (Rule::KEPT_MOVE, Some(Protection::Kept));
    }
}

/// For a domain whose one step puts back every drift.
pub fn repair_all_or_none<Step>(decisions: &mut [Decision<Step>]) {
    let would_be_lost = |it: &&Decision<Step>| {
        let is_undecided = matches!(it.drift.remedy, Remedy::Ends(Outcome::Deferred, _));
        it.verdict != Verdict::Repair && (it.drift.step().is_some() || is_undecided)
    };
    let Some(Decision { drift, verdict, rule, .. }) =
        decisions.iter().filter(would_be_lost).max_by_key(|it| it.is_held())
    else {
        return;
    };
    let (outcome, state) = match verdict {
        Verdict::Leave(Outcome::Held, _) => (Outcome::Reported, "is held or kept"),
        Verdict::Leave(Outcome::Reported | Outcome::Failed, _) => (Outcome::Reported, "may not be repaired"),
        Verdict::Ignore => (Outcome::Reported, "the policy exempts"),
        _ => (Outcome::Deferred, "has to wait"),
    };
    let reason = format!("the controller was not woken, since it would also put back {}, which {state}", drift.scope);
    let rule = if outcome == Outcome::Deferred { rule.clone() } else { Rule::SAFETY };
    for decision in decisions.iter_mut().filter(|it| it.verdict == Verdict::Repair) {
        (decision.verdict, decision.rule) = leave(outcome, &reason, rule.clone());
    }
}

/// The first reason not to repair a drift that could be repaired.
fn objection(case: &Case, inputs: &Inputs, action: Action, chosen: &Rule) -> Option<(Verdict, Rule)> {
    if let Some(hold) = hold_on(case, inputs) {
        return Some(held(hold, inputs.now));
    }
    let is_approved = inputs.authority == Authority::Person;
    if case.is_kept && !is_approved {
        return Some(traffic::kept(case, KEPT_EARLIER));
    }
    if let Some(reason) = inputs.report_only {
        return Some(leave(Outcome::Reported, reason, Rule::SAFETY));
    }
    if let Some(reason) = case.evidence.objection().filter(|_| !is_approved) {
        return Some(leave(Outcome::Reported, reason, Rule::EVIDENCE));
    }
    let policy = match &inputs.controls.policy {
        Ok(policy) => policy,
        Err(bad) => return Some(leave(bad.outcome(), bad, Rule::BAD_POLICY)),
    };
    if is_approved {
        return grace(case, inputs, policy).or_else(|| budget(case, inputs, policy));
    }
    if action == Action::Audit {
        return Some(leave(Outcome::Reported, "the policy says to audit it", chosen.clone()));
    }
    let is_for_an_event = case.is_requested_by_event && inputs.mode_for_events == Mode::Enforce;
    if inputs.authority == Authority::Stack(Mode::Audit) && !is_for_an_event {
        // The wait for an event only delays what enforce mode does.
        let forecast = match limit(&Case { unaccounted_for: None, ..case.clone() }, inputs, policy) {
            Some((Verdict::Leave(Outcome::Held, reason), _)) => format!("would keep it: {reason}"),
            Some((Verdict::Leave(_, reason), _)) => format!("would not repair it now: {reason}"),
            _ => "would repair it".to_owned(),
        };
        return Some(leave(Outcome::Reported, format!("audit mode: enforce mode {forecast}"), Rule::MODE));
    }
    limit(case, inputs, policy)
}

/// The first limit on unattended repairs that applies.
fn limit(case: &Case, inputs: &Inputs, policy: &Policy) -> Option<(Verdict, Rule)> {
    let is_released = case.traffic.is_some_and(|it| matches!(it.precedent, Precedent::Protected { .. }));
    traffic::objection(case)
        .or_else(|| grace(case, inputs, policy))
        .or_else(|| breaker(case).filter(|_| !is_released))
        .or_else(|| mass_drift(case, inputs))
        .or_else(|| budget(case, inputs, policy))
}

fn most_lenient(policy: &Policy, case: &Case, inputs: &Inputs) -> (Action, Rule) {
    let unknown = Principal::default();
    let authors = if case.authors.is_empty() { &[&unknown][..] } else { &case.authors };
    let rule_for = |class, author| policy.rule_for(inputs.owner, inputs.labels, class, case.tag_key, author);
    let rules = case.classes.iter().rev().flat_map(|class| authors.iter().map(|author| rule_for(*class, author)));
    let (action, rule) = rules.max_by_key(|(action, _)| *action).unwrap_or((Action::Enforce, Rule::DEFAULT));
    // Drift that cannot be repaired without an ignored field is still reported.
    let is_own = authors.iter().any(|author| rule_for(case.classes[0], author).0 == Action::Ignore);
    if action == Action::Ignore && !is_own { (Action::Audit, rule) } else { (action, rule) }
}

/// An active hold, or else an expired one that may be all that keeps a failover in place.
fn hold_on<'a>(case: &Case, inputs: &Inputs<'a>) -> Option<&'a Hold> {
    let keeps = |hold: &&Hold| {
        let came_later = case.change.is_some_and(|(at, _)| Some(at) > hold.ends_at()) && !case.was_held;
        let moves_traffic = case.traffic.is_some() || case.classes.contains(&Class::Traffic);
        let covers_it =
            case.classes.iter().any(|class| hold.covers(*class)) || moves_traffic && hold.covers(Class::Traffic);
        let is_loosened = case.tightens_access || case.may_loosen_access;
        covers_it
            && (!is_loosened || hold.covers_loosened_access())
            && (!hold.has_expired(inputs.now) || moves_traffic && !came_later)
    };
    inputs.holds().filter(keeps).max_by_key(|hold| (!hold.has_expired(inputs.now), hold.until))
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

fn grace(case: &Case, inputs: &Inputs, policy: &Policy) -> Option<(Verdict, Rule)> {
    let actor_matters = inputs.has_break_glass_roles || policy.has_principal_rules();
    let waited = case.unaccounted_for.filter(|_| actor_matters)?;
    let reason = format!("its event has {} to arrive and say who made the change", policy.grace);
    (waited < policy.grace.0).then(|| leave(Outcome::Deferred, reason, Rule::GRACE))
}

fn breaker(case: &Case) -> Option<(Verdict, Rule)> {
    let OpenBreaker { until, rival, futile } = case.trip.as_ref().filter(|_| !case.tightens_access)?;
    let rival = case.change.map(|(_, actor)| actor).or(rival.as_deref());
    let rival = rival.unwrap_or("a writer that no event names, such as a controller,");
    let (outcome, cause) = match futile {
        true => (Outcome::Failed, "AWS accepts the repair and it still differs".to_owned()),
        false => (Outcome::Deferred, format!("{rival} keeps undoing the repair")),
    };
    Some(leave(outcome, format!("{cause}, so the breaker is open until {until:.0}"), Rule::BREAKER))
}

fn mass_drift(case: &Case, inputs: &Inputs) -> Option<(Verdict, Rule)> {
    let stop = inputs.controls.stop.as_ref().filter(|_| case.is_unexplained())?;
    Some(leave(Outcome::Deferred, stop.reason(), Rule::MASS_DRIFT))
}

/// Only a freeze stops a repair that has begun, or that a person has approved.
fn budget(case: &Case, inputs: &Inputs, policy: &Policy) -> Option<(Verdict, Rule)> {
    let Controls { spent, owners, .. } = inputs.controls;
    let shortfall = |class: &Class| spent.shortfall(policy, *owners, (inputs.owner, *class), inputs.now);
    let is_budgeted = !case.evidence.under_way && inputs.authority != Authority::Person;
    let binding = case.classes.iter().filter_map(shortfall).find(|it| it.is_freeze || is_budgeted)?;
    Some(leave(Outcome::Deferred, binding.reason, binding.rule))
}

fn leave(outcome: Outcome, reason: impl ToString, rule: Rule) -> (Verdict, Rule) {
    (Verdict::Leave(outcome, reason.to_string()), rule)
}

impl Case<'_> {
    /// True before every unexplained write, and while the change may still appear in the event history.
    fn is_worth_a_lookup<Step>(&self, drift: &Drift<Step>, verdict: &Verdict) -> bool {
        let is_of_interest = match verdict {
            Verdict::Repair => true,
            // Pods come and go all day.
            _ if drift.churns => false,
            Verdict::ObserveAgain(_) => true,
            Verdict::Leave(..) | Verdict::Ignore => {
                self.stood_for < HISTORY_LOOKUP_WINDOW && (drift.breaks_sync() || drift.is_new)
            }
        };
        let may_be_our_write = self.traffic.is_some_and(|it| it.precedent == Precedent::MaybeReverted);
        let needs_an_actor =
            !self.evidence.was_set_by_the_change && !self.evidence.under_way && !drift.causes.is_empty();
        !self.was_looked_up && (may_be_our_write || is_of_interest && needs_an_actor)
    }

    /// Never true of targets, since pods come and go.
    fn is_unexplained(&self) -> bool {
        let Evidence { explained, under_way, churns, .. } = self.evidence;
        !explained && !under_way && !churns
    }
}

#[cfg(test)]
mod tests;
