//! A sweep's progress, and what its scans add up to.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    check::{CheckRequest, ScanFindings},
    model::{Blame, Change, Drift, Finding, Outcome, Owner, OwnerKind, Remedy, State},
    policy::{Controls, Scope, Tally},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepStart {
    Scheduled,
    Requested,
    /// A change could not be traced to one owner, so all are checked.
    SharedCheck,
}

/// One round of all of a domain's owners, which may take several invocations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepCycle {
    pub started_at: Timestamp,
    pub owners: usize,
    pub unknown_owners: usize,
    /// The scopes of the holds that covered drift, or an owner that could not be read.
    pub holds_in_use: BTreeSet<Scope>,
}

/// Where a sweep that ran out of time resumes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepPosition {
    /// Owners are taken in order.
    after: Option<Owner>,
    /// The owners up to `after` that differed and have not been reconciled yet.
    pub pending: BTreeSet<Owner>,
    pub tally: Tally,
    pub so_far: SweepCycle,
}

impl SweepPosition {
    pub fn start(started_at: Timestamp) -> Self {
        Self { so_far: SweepCycle { started_at, ..SweepCycle::default() }, ..Self::default() }
    }

    pub fn is_ahead(&self, owner: &Owner) -> bool {
        Some(owner) > self.after.as_ref()
    }

    pub fn advance(&mut self, listed: &BTreeSet<Owner>, not_reached: BTreeSet<Owner>, unconfirmed: Vec<Owner>) {
        let passed = listed.iter().take_while(|owner| !not_reached.contains(owner)).last();
        self.after = self.after.take().max(passed.cloned());
        self.pending = not_reached.into_iter().filter(|owner| !self.is_ahead(owner)).chain(unconfirmed).collect();
    }

    /// Adds one invocation's scans to the count towards a mass-drift stop.
    pub fn count(&mut self, scans: &Scans) {
        self.tally.read += scans.read.iter().filter(|owner| self.is_ahead(owner)).count();
        self.tally.showing.retain(|owner| !scans.read.contains(owner));
        let showing = scans.differing.iter().filter(|it| it.found.counts_as_mass_drift);
        self.tally.showing.extend(showing.map(|it| it.owner.clone()));
    }

    /// Whether `owner` is known to have no drift that counts towards a stop.
    pub fn is_clear(&self, owner: &Owner, scans: &Scans, controls: &Controls) -> bool {
        // A hold keeps drift from counting, and does not remove it.
        let is_held =
            controls.holds_over(owner).next().is_some() && scans.differing.iter().any(|it| it.owner == *owner);
        scans.read.contains(owner) && !self.tally.showing.contains(owner) && !is_held
    }
}

/// What one invocation's scans have found.
#[derive(Default)]
pub struct Scans {
    pub differing: Vec<DifferingOwner>,
    /// The owners whose scan was conclusive.
    pub read: BTreeSet<Owner>,
    pub not_reached: BTreeSet<Owner>,
}

/// An owner that a scan leaves to a reconcile.
pub struct DifferingOwner {
    pub owner: Owner,
    pub found: ScanFindings,
    pub request: CheckRequest,
}

impl DifferingOwner {
    /// Orders reconciles by kind, so that a network is repaired before the routes that depend on it. If there are
    /// budgets, which may run out, access drift comes first.
    pub fn stage(&self, controls: &Controls) -> (bool, OwnerKind) {
        (controls.has_budgets() && !self.found.has_access_drift, self.owner.kind)
    }
}

/// Whether an expired hold over this finding's owner may still be keeping traffic where it is.
pub fn may_hide_drift(finding: &Finding) -> bool {
    match finding.outcome {
        Outcome::Repaired | Outcome::Replaced => false,
        Outcome::Reported => finding.drift != Some(State::Extra),
        Outcome::Requested | Outcome::Held | Outcome::Deferred | Outcome::Failed | Outcome::Unknown => true,
    }
}

/// For a resource that no object wants. One of `changes` may have made it.
pub fn orphan_finding<Step>((owner, drift): &(Owner, Drift<Step>), changes: &[Change]) -> Option<Finding> {
    let Remedy::Report(reason) = &drift.remedy else { return None };
    Some(Finding::about_drift(owner, drift, Blame::of(drift.explanation(changes)), Outcome::Reported, reason))
}
