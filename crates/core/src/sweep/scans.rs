//! What a sweep's scans add up to, and which owners may be repaired before it has read the rest.

use std::collections::BTreeSet;

use crate::{
    check::{CheckRequest, ScanFindings},
    model::{Finding, Outcome, Owner, OwnerKind},
    policy::{Controls, MassDriftLimits, Tally},
};

/// What one invocation's scans have found.
pub struct Scans<'c> {
    controls: &'c Controls,
    /// `None` if no stop can be set: in audit mode, or without a policy.
    limits: Option<MassDriftLimits>,
    /// It starts from that of the sweep's earlier invocations.
    pub tally: Tally,
    /// The owners whose scan was conclusive.
    read: BTreeSet<Owner>,
    differing: BTreeSet<Owner>,
    /// How many owners have yet to be scanned for the tally to cover them all.
    unread: usize,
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

impl<'c> Scans<'c> {
    pub fn new(controls: &'c Controls, limits: Option<MassDriftLimits>, tally: Tally, unread: usize) -> Self {
        Self { controls, limits, tally, read: BTreeSet::new(), differing: BTreeSet::new(), unread }
    }

    pub fn note_done(&mut self, owner: &Owner, findings: &[Finding]) {
        self.unread -= 1;
        if !findings.iter().any(|finding| finding.outcome == Outcome::Unknown || finding.is_interim()) {
            self.note_read(owner, false);
        }
    }

    pub fn note_differing(&mut self, DifferingOwner { owner, found, .. }: &DifferingOwner) {
        self.unread -= 1;
        self.differing.insert(owner.clone());
        self.note_read(owner, found.counts_as_mass_drift);
    }

    /// Whether the owners read so far leave open that there is mass drift.
    pub fn may_be_mass_drift(&self) -> bool {
        !self.tally.showing.is_empty() && self.limits.is_some_and(|limits| !self.tally.rules_out(limits, self.unread))
    }

    /// Whether it may be reconciled before the scans have ended.
    pub fn is_ready(&self, DifferingOwner { found, .. }: &DifferingOwner) -> bool {
        let waits_for_the_count =
            found.counts_as_mass_drift && (self.may_be_mass_drift() || self.controls.stop.is_some());
        let waits_for_access_drift = self.controls.has_budgets() && !found.has_access_drift && !found.is_explained;
        !(found.is_blocked || waits_for_the_count || waits_for_access_drift)
    }

    /// Whether `owner` is known to have no drift that counts towards a stop.
    pub fn is_clear(&self, owner: &Owner) -> bool {
        // A hold keeps drift from counting, and does not remove it.
        let is_held = self.controls.holds_over(owner).next().is_some() && self.differing.contains(owner);
        self.read.contains(owner) && !self.tally.showing.contains(owner) && !is_held
    }

    fn note_read(&mut self, owner: &Owner, shows_mass_drift: bool) {
        self.read.insert(owner.clone());
        self.tally.read += 1;
        self.tally.showing.remove(owner);
        self.tally.showing.extend(shows_mass_drift.then(|| owner.clone()));
    }
}
