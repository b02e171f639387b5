//! The inputs of a decision that depend on neither the mode nor the policy. The serde names are the table's format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    decide::{Case, Inputs},
    evidence::{Comparison, Evidence},
    model::{Blame, Change, Class, Drift, Finding, Outcome, Path, Principal, Remedy, Resource, State, TrafficMove},
    policy::Hold,
};

/// These keep a journal entry small.
const MAX_CASES: usize = 40;
const FINDING_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedCheck {
    /// The drift that has a new value or a new change.
    pub cases: Vec<RecordedCase>,
    /// There were more cases than fit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    /// The scopes of earlier drift that has gone without a write by undrift.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ended: BTreeSet<Path>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) labels: BTreeMap<String, String>,
    /// Those that people set. Which moves are kept depends on the mode and the policy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) holds: Vec<Hold>,
    pub(super) report_only: Option<String>,
    /// How many there were in all, for a budget that is a percentage.
    pub(super) owners: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedCase {
    /// Its outcome, rule and reason mean nothing.
    pub finding: Finding,
    pub scope: Path,
    classes: Vec<Class>,
    authors: Vec<Principal>,
    unwritable: Option<(Outcome, String)>,
    traffic_move: Option<TrafficMove>,
    comparison: Comparison,
    doubt: Option<String>,
    /// Those of [`Fact`] that hold.
    facts: BTreeSet<Fact>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fact {
    TightensAccess,
    MayLoosenAccess,
    SetByTheChange,
    SetByController,
    Remembered,
    OptedIn,
    Churns,
}

impl RecordedCheck {
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty() && self.ended.is_empty()
    }

    /// Replaces an earlier case of the same scope. Past the limit, targets make room for other drift.
    pub fn add(&mut self, case: RecordedCase, inputs: &Inputs) {
        self.cases.retain(|earlier| earlier.scope != case.scope);
        self.cases.push(case);
        self.cases.sort_by_key(|case| case.facts.contains(&Fact::Churns));
        self.is_cut |= self.cases.len() > MAX_CASES;
        self.cases.truncate(MAX_CASES);
        self.labels.clone_from(inputs.labels);
        self.holds = inputs.holds().filter(|hold| !hold.is_for_kept_moves()).cloned().collect();
        (self.report_only, self.owners) = (inputs.report_only.map(str::to_owned), inputs.controls.owners);
    }
}

impl RecordedCase {
    pub fn of<Step>(drift: &Drift<Step>, change: Option<&Change>, case: &Case, inputs: &Inputs) -> Self {
        let evidence = &case.evidence;
        let facts = [
            (Fact::TightensAccess, case.tightens_access),
            (Fact::MayLoosenAccess, case.may_loosen_access),
            (Fact::SetByTheChange, evidence.was_set_by_the_change),
            (Fact::SetByController, evidence.set_by_controller),
            (Fact::Remembered, evidence.is_own),
            (Fact::OptedIn, evidence.opted_in),
            (Fact::Churns, evidence.churns),
        ];
        let finding = Finding::about_drift(inputs.owner, drift, Blame::of(change), Outcome::Reported, "");
        Self {
            finding: Finding { previous: BTreeMap::new(), ..finding }.abridged(FINDING_BYTES),
            scope: drift.scope.clone(),
            classes: case.classes.clone(),
            authors: case.authors.iter().map(|it| (*it).clone()).collect(),
            unwritable: case.unwritable.map(|(outcome, reason)| (outcome, reason.to_owned())),
            traffic_move: drift.traffic_move.clone(),
            comparison: evidence.comparison,
            doubt: evidence.doubt.map(str::to_owned),
            facts: facts.into_iter().filter_map(|(fact, holds)| holds.then_some(fact)).collect(),
        }
    }

    pub(super) fn drift(&self) -> Drift<()> {
        let Finding { resource, id, drift, differences, .. } = self.finding.clone();
        let resource = Resource { path: resource.unwrap_or_else(|| self.scope.clone()), id };
        let (state, class) = (drift.unwrap_or(State::Modified), self.classes[0]);
        Drift {
            scope: self.scope.clone(),
            churns: self.facts.contains(&Fact::Churns),
            traffic_move: self.traffic_move.clone(),
            ..Drift::whole(&resource, state, class, differences, Remedy::Step(()))
        }
    }

    pub(super) fn change(&self) -> Option<Change> {
        let Blame { actor, changed_at, change, .. } = self.finding.blame.clone();
        Some(Change { id: change?, at: changed_at?, actor, ..Change::default() })
    }

    /// As it is once a second observation has confirmed it, and with nothing of what undrift did before.
    pub(super) fn case(&self) -> Case<'_> {
        let (has, blame) = (|fact| self.facts.contains(&fact), &self.finding.blame);
        let change: Option<(Timestamp, &str)> = blame.changed_at.map(|at| (at, blame.actor.as_str()));
        Case {
            classes: self.classes.clone(),
            authors: self.authors.iter().collect(),
            unwritable: self.unwritable.as_ref().map(|(outcome, reason)| (*outcome, reason.as_str())),
            tightens_access: has(Fact::TightensAccess),
            may_loosen_access: has(Fact::MayLoosenAccess),
            evidence: Evidence {
                comparison: self.comparison,
                doubt: self.doubt.as_deref(),
                explained: change.is_some(),
                was_set_by_the_change: has(Fact::SetByTheChange),
                set_by_controller: has(Fact::SetByController),
                is_own: has(Fact::Remembered),
                opted_in: has(Fact::OptedIn),
                churns: has(Fact::Churns),
                seen_for: Some(std::time::Duration::MAX),
                ..Evidence::default()
            },
            change,
            ..Case::default()
        }
    }
}
