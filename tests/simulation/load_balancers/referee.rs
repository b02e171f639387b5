//! Judges a run with load balancers from its own record of who changed what.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;
use undrift_core::model::{Finding, Outcome};

use super::support::{load_balancer_changes::STACKS, load_balancer_outcomes::owner_of};

/// Between a check's last read and its write or its report, when calls are being retried.
const IN_FLIGHT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Referee {
    pub log: Vec<String>,
    pub violations: Vec<String>,
    pub changes: usize,
    pub wakes: usize,
    /// By stack, the hand changes that no pass has put back.
    standing: BTreeMap<String, BTreeSet<&'static str>>,
    /// By stack, when a pass last put some back.
    put_back_at: BTreeMap<String, Timestamp>,
    held_since: BTreeMap<&'static str, Timestamp>,
}

impl Referee {
    pub fn note(&mut self, now: Timestamp, what: String) {
        self.log.push(format!("{} {what}", now.strftime("%T%.3f")));
    }

    fn require(&mut self, holds: bool, now: Timestamp, invariant: String) {
        if !holds {
            self.note(now, format!("BROKEN {invariant}"));
            self.violations.push(invariant);
        }
    }

    fn has_had_drift(&self, stack: &str, now: Timestamp) -> bool {
        self.standing.contains_key(stack) || self.put_back_at.get(stack).is_some_and(|at| *at + IN_FLIGHT > now)
    }

    /// False if that change stands already.
    pub fn changed(&mut self, stack: &str, name: &'static str, now: Timestamp) -> bool {
        let is_new = self.standing.entry(stack.to_owned()).or_default().insert(name);
        self.changes += usize::from(is_new);
        self.note(now, format!("by hand: {name}"));
        is_new
    }

    pub fn passed(&mut self, stack: &str, now: Timestamp) {
        self.note(now, format!("pass over {stack}"));
        if self.standing.remove(stack).is_some() {
            self.put_back_at.insert(stack.to_owned(), now);
        }
    }

    pub fn set_hold(&mut self, stack: &'static str, is_held: bool, now: Timestamp) {
        self.note(now, format!("hold on {stack}: {is_held}"));
        if is_held {
            self.held_since.entry(stack).or_insert(now);
        } else {
            self.held_since.remove(stack);
        }
    }

    pub fn patched(&mut self, path: &str, patch: &Value, now: Timestamp) {
        let stack = if path.ends_with("/blog") {
            "shared"
        } else {
            STACKS.iter().find(|(_, it)| path.ends_with(it[2])).unwrap().0
        };
        self.wakes += 1;
        self.note(now, format!("wake of {stack}"));
        let is_only_ours =
            patch.as_object().unwrap().len() == 1 && patch["metadata"]["annotations"].as_object().unwrap().len() == 1;
        self.require(is_only_ours, now, format!("it patched more than its annotation: {patch}"));
        self.require(self.has_had_drift(stack, now), now, format!("it woke {stack}, which had no hand change"));
        let is_held = self.held_since.get(stack).is_some_and(|since| *since + Duration::from_secs(1) < now);
        self.require(!is_held, now, format!("it woke {stack} under a hold"));
    }

    pub fn reported(&mut self, findings: &[Finding], now: Timestamp) {
        for finding @ Finding { owner, outcome, reason, .. } in findings.iter().filter(|it| it.drift.is_some()) {
            let what = format!(
                "{outcome}: {} > {}: {reason}",
                finding.resource.as_ref().unwrap(),
                finding.differences[0].field
            );
            self.note(now, format!("{owner} {what}"));
            let (stack, _) = STACKS.into_iter().find(|(stack, _)| owner_of(stack) == owner.to_string()).unwrap();
            let claims_drift =
                matches!(outcome, Outcome::Requested | Outcome::Reported | Outcome::Held | Outcome::Failed);
            let is_about_the_past = ["late-event", "overwritten-hold"].contains(&&*finding.rule.to_string());
            let is_true = !claims_drift || is_about_the_past || self.has_had_drift(stack, now);
            self.require(is_true, now, format!("the controller's work was taken for drift: {what}"));
            self.require(*outcome != Outcome::Failed, now, format!("a working controller was said to fail: {what}"));
        }
    }

    pub fn ended(&mut self, writes_to_aws: usize, now: Timestamp) {
        self.require(writes_to_aws == 0, now, "it wrote to AWS".to_owned());
        self.require(self.standing.is_empty(), now, format!("hand changes still stand: {:?}", self.standing));
    }
}
