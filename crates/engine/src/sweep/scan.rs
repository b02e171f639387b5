//! A sweep's one observation of an owner, with no lock and no write, and the reconcile that follows if it differs.

use std::{rc::Rc, sync::Arc};

use undrift_core::{
    check::{CheckRequest, CheckState, Checked, Ending, Purpose},
    domain::{Declared, ReadDepth},
    failure::Result,
    model::{Change, Finding, Outcome, Owner},
    policy::{Authority, Controls},
    sweep::DifferingOwner,
};
use undrift_platform::{clock::Clock, event_history::Lookups, store::Claim};

use crate::{
    domain::{Domain, Listed},
    driver::Driver,
    engine::Engine,
    write::LockedOwner,
};

/// What all of one sweep's owners share.
pub struct SweepContext<D: Domain> {
    pub listings: D::Listings,
    /// Changes with no known owner, which may explain any owner's drift.
    pub changes: Vec<Change>,
    /// The owners whose lock an invocation has left behind.
    pub abandoned: Vec<Owner>,
    pub controls: Arc<Controls>,
    pub lookups: Lookups,
    pub clock: Clock,
}

pub enum Scanned {
    /// There is nothing to repair, or no way to tell.
    Done(Vec<Finding>),
    Differs(Box<DifferingOwner>),
}

impl<D: Domain> Engine<D> {
    pub(super) async fn try_scan(&self, listed: Listed<D::Desired>, sweep: &SweepContext<D>) -> (Owner, Scanned) {
        let owner = listed.owner.clone();
        let unknown = |failure| Scanned::Done(vec![Finding::about_owner(&owner, Outcome::Unknown, failure)]);
        let scanned = self.scan(listed, sweep).await.unwrap_or_else(unknown);
        (owner, scanned)
    }

    pub(super) async fn try_reconcile(
        &self,
        DifferingOwner { owner, found, request, .. }: DifferingOwner,
        lookups: Rc<Lookups>,
        clock: Clock,
    ) -> (Owner, Checked) {
        let claim = if found.explaining.is_empty() { Claim::Yield } else { Claim::Mark };
        let checked = self.reconcile_when_free(&owner, claim, request, Some(&lookups), clock).await;
        (owner, checked)
    }

    async fn scan(&self, listed: Listed<D::Desired>, sweep: &SweepContext<D>) -> Result<Scanned> {
        let (Listed { owner, spec, hints }, SweepContext { listings, changes, lookups, .. }) = (listed, sweep);
        let (clock, stored) = (sweep.clock, self.store.owner_state(&owner).await?);
        let depth = if changes.iter().any(Change::is_retagging) { ReadDepth::Full } else { ReadDepth::UseTagIndex };
        let setup = self.setup(Purpose::Scan, Authority::Stack(self.settings.sweep_mode), clock);
        let request = CheckRequest::new(hints, depth);
        let mut check = CheckState::new(&self.domain, &owner, setup, request, stored, sweep.controls.clone());
        let declared = spec.into_declared();
        let listed_spec = identity_of(&declared);
        let mut driver = Driver { engine: self, clock, locked: None, listings: Some(listings), lookups };
        let (ending, _) = driver.run(&mut check, Some(declared)).await?;

        // Before the count towards a mass-drift stop, which is for drift that nobody is known to have made.
        let is_first_check = check.stored.record.uid.is_empty();
        let from_history = if is_first_check { Vec::new() } else { driver.ask_history(&mut check).await? };
        let Some(found) = check.scan_findings(changes, &from_history, sweep.abandoned.contains(&owner)) else {
            return self.store_scan(check, ending, clock).await.map(Scanned::Done);
        };
        for change in &found.explaining {
            self.open_change(&owner, change, &check.stored.open, clock).await?;
        }
        let is_edited = found.may_be_mass_drift && self.has_been_edited(&owner, listed_spec, clock).await;
        Ok(Scanned::Differs(Box::new(DifferingOwner { owner, found, is_edited, request: check.into_request() })))
    }

    /// The list may be minutes old, and a rollout since then looks like drift that no change explains.
    async fn has_been_edited(&self, owner: &Owner, listed_spec: Option<(String, String)>, clock: Clock) -> bool {
        clock.in_time(self.domain.desired(owner)).await.is_ok_and(|latest| identity_of(&latest) != listed_spec)
    }

    /// Stores what a scan that found nothing to repair has learned, unless someone has checked the owner since.
    async fn store_scan(&self, mut check: CheckState<'_, D>, ending: Ending, clock: Clock) -> Result<Vec<Finding>> {
        // The list's spec may be minutes old, so it does not get to replace the one in the record.
        let (owner, is_of_stored_spec) = (&check.owner.clone(), check.is_of_stored_spec(&ending));
        let conclusion = check.conclude(&ending, clock.now());
        if check.has_updates(&conclusion, clock.now())
            && let Some(lock) = self.store.lock(owner, Claim::Yield, clock).await?
        {
            let mut locked = LockedOwner::new(self, owner, lock, clock);
            let is_current =
                is_of_stored_spec && !locked.lock.is_marked() && self.store.owner_state(owner).await? == check.stored;
            if is_current {
                locked.commit(&mut check, &conclusion).await?;
            }
            if !(is_current && locked.lock.release().await?) {
                return Ok(locked.reconcile(check.into_request(), None).await?.findings);
            }
        }
        Ok(conclusion.findings)
    }
}

fn identity_of<Desired>(declared: &Declared<Desired>) -> Option<(String, String)> {
    let Declared::Desired(spec) = declared else { return None };
    Some((spec.uid.clone(), spec.fingerprint.clone()))
}
