//! What a sweep's scans add up to, and which owners may be repaired before it has read the rest.

use std::collections::BTreeSet;

use super::Selection;
use crate::{
    check::{CheckRequest, ScanFindings},
    model::{Finding, Outcome, Owner, OwnerKind},
    policy::{Controls, MassDriftLimits, Tally},
};

/// What one invocation's scans have found.
pub struct Scans<'c> {
    controls: &'c Controls,
    /// `None` if no stop can be set: in audit mode, or without a policy.
    pub limits: Option<MassDriftLimits>,
    /// It starts from that of the sweep's earlier invocations.
    pub tally: Tally,
    /// The owners whose scan was conclusive.
    read: BTreeSet<Owner>,
    differing: BTreeSet<Owner>,
    /// How many owners have yet to be scanned for the tally to cover them all.
    unread: usize,
    out_of_turn: BTreeSet<Owner>,
    /// How many of the tally's owners were read in their turn.
    sample: usize,
}

/// An owner that a scan leaves to a reconcile.
pub struct DifferingOwner {
    pub owner: Owner,
    pub found: ScanFindings,
    /// Its spec has changed since it was listed, so what the scan found may be a rollout.
    pub is_edited: bool,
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
    pub fn new(controls: &'c Controls, limits: Option<MassDriftLimits>, tally: Tally, selection: &Selection) -> Self {
        let (unread, out_of_turn) = (selection.due.len() + selection.others.len(), selection.out_of_turn.clone());
        let (read, differing) = Default::default();
        Self { controls, limits, sample: tally.read, tally, read, differing, unread, out_of_turn }
    }

    pub fn note_done(&mut self, owner: &Owner, findings: &[Finding]) {
        self.unread -= 1;
        if !findings.iter().any(|finding| finding.outcome == Outcome::Unknown || finding.is_interim()) {
            self.note_read(owner, false);
        }
    }

    pub fn note_differing(&mut self, DifferingOwner { owner, found, is_edited, .. }: &DifferingOwner) {
        self.unread -= 1;
        self.differing.insert(owner.clone());
        self.note_read(owner, found.may_be_mass_drift && !is_edited);
    }

    /// Whether the owners read so far leave open that there is mass drift.
    pub fn may_be_mass_drift(&self) -> bool {
        !self.tally.showing.is_empty()
            && self.limits.is_some_and(|limits| !self.tally.rules_out(limits, self.sample, self.unread))
    }

    /// Whether it may be reconciled before the scans have ended.
    pub fn is_ready(&self, DifferingOwner { found, .. }: &DifferingOwner) -> bool {
        let is_ruled_out = self.limits.is_none_or(|limits| self.tally.rules_out(limits, self.sample, self.unread));
        let waits_for_the_count = found.may_be_mass_drift && (!is_ruled_out || self.controls.stop.is_some());
        let waits_for_access_drift = self.controls.has_budgets() && !found.has_access_drift;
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
        self.sample += usize::from(!self.out_of_turn.contains(owner));
        self.tally.showing.remove(owner);
        self.tally.showing.extend(shows_mass_drift.then(|| owner.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(number: usize) -> Owner {
        format!("httproute/a/{number}").parse().unwrap()
    }

    /// Whether unexplained drift may be repaired after 200 owners of 2,000 were found in sync.
    fn is_ready_after_200(out_of_turn: usize, showing: usize, is_edited: bool) -> bool {
        let (due, out_of_turn) = ((0..2000).map(owner).collect(), (0..out_of_turn).map(owner).collect());
        let (controls, selection) = (Controls::unread(), Selection { due, out_of_turn, others: Vec::new() });
        let mut scans = Scans::new(&controls, Some(MassDriftLimits::default()), Tally::default(), &selection);
        let differing = |number, is_edited| {
            let found = ScanFindings {
                explaining: Vec::new(),
                has_access_drift: false,
                may_be_mass_drift: true,
                is_blocked: false,
            };
            DifferingOwner { owner: owner(number), found, is_edited, request: CheckRequest::default() }
        };
        (0..200).for_each(|number| scans.note_done(&owner(number), &[]));
        (200..200 + showing).for_each(|number| scans.note_differing(&differing(number, false)));
        let last = differing(1999, is_edited);
        scans.note_differing(&last);
        scans.is_ready(&last)
    }

    #[test]
    fn new_owners_are_no_evidence_about_the_others() {
        assert_eq!([is_ready_after_200(0, 0, false), is_ready_after_200(200, 0, false)], [true, false]);
    }

    #[test]
    fn an_owner_that_was_edited_meanwhile_waits_for_the_count_too() {
        assert_eq!([is_ready_after_200(0, 0, true), is_ready_after_200(0, 30, true)], [true, false]);
    }
}
