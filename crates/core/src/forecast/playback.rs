//! Decides about recorded drift in order of time, and carries breakers, budgets and kept moves along.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{RecordedCase, RecordedCheck};
use crate::{
    decide::{Case, Decision, Inputs, TrafficCase, Verdict, decide, keep_related_moves_together},
    evidence::{MoveContext, Moves},
    model::{Drift, Finding, Outcome, Owner, Path, Rule},
    policy::{Authority, Breakers, Controls, Mode, Policy, Scope},
    time::elapsed,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WouldBe {
    Reverted,
    Kept,
    Ignored,
    Reported,
    Deferred,
}

impl fmt::Display for WouldBe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Forecast {
    pub seen_at: Timestamp,
    pub would_be: WouldBe,
    /// With the rule and the reason of the decision.
    pub finding: Finding,
}

/// What enforce mode would have come to remember about one owner.
#[derive(Default)]
struct History {
    breakers: Breakers,
    moves: Moves,
    /// The drift that would have been left as it is.
    standing: BTreeMap<Path, Decision<()>>,
}

/// `checks` are one cluster's, the oldest first.
pub fn play(policy: Arc<Policy>, checks: &[(Timestamp, &Owner, &RecordedCheck)]) -> Vec<Forecast> {
    let mut controls = Controls { policy: Ok(policy.clone()), ..Controls::unread() };
    let (mut histories, mut forecasts) = (BTreeMap::<&Owner, History>::new(), Vec::new());
    for (&(now, owner, check), cases) in checks.iter().zip(distinct_cases(checks)) {
        let history = histories.entry(owner).or_default();
        history.standing.retain(|scope, _| !check.ended.contains(scope));
        history.breakers.drop_expired(policy.breaker, now);

        // The record has only the holds that covered the owner, some of them through a network that it shares.
        (controls.holds, controls.owners) = (check.holds.clone(), check.owners);
        controls
            .holds
            .iter_mut()
            .filter(|it| !it.scope.covers(owner))
            .for_each(|it| it.scope = Scope::Owner(owner.clone()));
        let inputs = Inputs {
            owner,
            sharers: &[],
            labels: &check.labels,
            report_only: check.report_only.as_deref(),
            controls: &controls,
            authority: Authority::Stack(Mode::Enforce),
            mode_for_events: Mode::Enforce,
            has_break_glass_roles: false,
            now,
        };
        let mut decisions = Vec::from_iter(cases.iter().map(|case| history.decide(case, &inputs, &policy)));
        let is_unchanged = |it: &&Decision<()>| cases.iter().all(|case| case.scope != it.drift.scope);
        decisions.extend(history.standing.values().filter(is_unchanged).cloned());
        keep_related_moves_together(&mut decisions);

        for (case, decision) in cases.iter().zip(decisions) {
            if decision.verdict == Verdict::Repair {
                controls.spent.charge(&policy, owner, &case.case().classes.into_iter().collect(), now);
            }
            forecasts.push(forecast(case, &decision, now));
            history.note(case, decision, now);
        }
        let standing = Vec::from_iter(history.standing.values().map(|it| (&it.drift, it.protection)));
        history.moves.update(&standing, policy.breaker.within.0, now);
    }
    forecasts
}

impl History {
    fn decide(&self, recorded: &RecordedCase, inputs: &Inputs, policy: &Policy) -> Decision<()> {
        let (drift, change, now) = (recorded.drift(), recorded.change(), inputs.now);
        let context = MoveContext { change: change.as_ref(), latest_call: None, period: policy.breaker.within.0, now };
        let earlier = self.standing.get(&drift.scope);
        let case = Case {
            tag_key: drift.tag_key(),
            traffic: drift.traffic_move.as_ref().map(|it| TrafficCase {
                dead_end: it.dead_end.as_deref(),
                precedent: self.moves.precedent(&drift, &context),
                stood_for: change.as_ref().map(|change| elapsed(change.at, now)).unwrap_or_default(),
            }),
            is_kept: earlier.is_some_and(Decision::is_kept),
            was_held: earlier.is_some_and(Decision::is_held),
            trip: self.breakers.trip(&drift, policy.breaker, now),
            ..recorded.case()
        };
        decide(&drift, &case, inputs)
    }

    fn note(&mut self, recorded: &RecordedCase, decision: Decision<()>, now: Timestamp) {
        let (drift, change): (&Drift<()>, _) = (&decision.drift, recorded.change());
        if decision.rule == Rule::BREAKER {
            self.breakers.open(drift, false, now);
        }
        if decision.verdict != Verdict::Repair {
            self.standing.insert(drift.scope.clone(), decision);
            return;
        }
        self.breakers.repaired(drift, change.as_ref(), now);
        if drift.traffic_move.is_some() {
            self.moves.begin_revert(drift, change.as_ref(), now);
        }
        self.standing.remove(&drift.scope);
    }
}

fn forecast(case: &RecordedCase, decision: &Decision<()>, seen_at: Timestamp) -> Forecast {
    let (would_be, outcome, reason) = match &decision.verdict {
        Verdict::Repair => (WouldBe::Reverted, Outcome::Repaired, ""),
        Verdict::Ignore => (WouldBe::Ignored, Outcome::Reported, ""),
        Verdict::ObserveAgain(_) => (WouldBe::Deferred, Outcome::Deferred, ""),
        Verdict::Leave(Outcome::Held, reason) => (WouldBe::Kept, Outcome::Held, reason.as_str()),
        Verdict::Leave(Outcome::Deferred, reason) => (WouldBe::Deferred, Outcome::Deferred, reason.as_str()),
        Verdict::Leave(outcome, reason) => (WouldBe::Reported, *outcome, reason.as_str()),
    };
    let finding = case.finding.clone().with_outcome(outcome, reason).with_rule(decision.rule.clone());
    Forecast { seen_at, would_be, finding }
}

/// For each check, its cases. A retry may have recorded one twice, and so may an event that came after a sweep.
fn distinct_cases<'c>(checks: &[(Timestamp, &'c Owner, &'c RecordedCheck)]) -> Vec<Vec<&'c RecordedCase>> {
    let mut by_scope = BTreeMap::<(&Owner, &Path), Vec<(Timestamp, &RecordedCase)>>::new();
    for &(at, owner, check) in checks {
        check.cases.iter().for_each(|case| by_scope.entry((owner, &case.scope)).or_default().push((at, case)));
    }
    let mut played = BTreeSet::new();
    let mut is_distinct = |at: Timestamp, owner: &'c Owner, case: &'c RecordedCase| match &case.finding.blame.change {
        Some(change) => played.insert((owner, &case.scope, change)),
        None => {
            let next = by_scope[&(owner, &case.scope)].iter().find(|(later, _)| *later > at).map(|(_, it)| &it.finding);
            !next.is_some_and(|it| {
                it.differences == case.finding.differences && it.blame.changed_at.is_some_and(|made| made <= at)
            })
        }
    };
    checks
        .iter()
        .map(|&(at, owner, check)| check.cases.iter().filter(|case| is_distinct(at, owner, case)).collect())
        .collect()
}
