//! From one change to the checks of the owners that it concerns.

use undrift_core::{
    check::CheckRequest,
    failure::Result,
    model::{Change, Finding, Outcome},
    policy::{Mode, Scope},
    report::Report,
    sweep::SweepStart,
};
use undrift_platform::{clock::Clock, store::Claim};

use crate::{
    domain::{Domain, Ownership},
    engine::Engine,
    write::LockedOwner,
};

impl<D: Domain> Engine<D> {
    pub async fn on_change(&self, change: Change, clock: Clock) -> Result<Report> {
        let mut report = Report::default();
        let owners = match self.owners_of(&change, clock).await? {
            Ownership::Foreign => return Ok(report),
            Ownership::Unknown => Vec::new(),
            Ownership::Owners(owners) => owners,
        };

        let change = Change { is_enforced: self.settings.mode == Mode::Enforce, ..change };
        let mut concerns_others = owners.is_empty();
        for owner in &owners {
            let owner_state = self.store.owner_state::<D::Memory>(owner).await?;
            if owner_state.record.can_skip(&change) {
                self.store.journal_change(owner, &change, &owner_state.record.values.before(&change)).await?;
                continue;
            }
            self.accept_change(owner, &change, &owner_state, clock).await?;
            let Some(lock) = self.store.lock(owner, Claim::Mark, clock).await? else {
                let reason = "another invocation is checking this owner, and will look again for this change";
                report.add([Finding::about_owner(owner, Outcome::Deferred, reason)]);
                continue;
            };
            let checked = LockedOwner::new(self, owner, lock, clock).reconcile(CheckRequest::for_event(), None).await?;
            report.checked += 1;
            report.add(checked.findings);
            report.has_follow_ups |= checked.has_follow_ups;
            report.is_worth_retrying |= checked.is_worth_retrying;
            concerns_others |= checked.concerns_others || checked.is_absent;
            if checked.is_absent {
                // The resource may have a new owner, and a stale binding would turn each of its changes into a sweep.
                self.store.unbind(&D::resource_ids(&change), owner).await?;
            }
        }

        if change.resources.is_empty() {
            // Its record was too large to say what was changed, so no drift will ever be traced to it.
            self.control.hold_if_break_glass(&change, Scope::All, clock.now()).await?;
        }
        if concerns_others {
            let sweeper = self.sweeper();
            self.store.journal_change(&sweeper, &change, &[]).await?;
            self.store.open_change(&sweeper, &change, clock.now()).await?;
            report.absorb(Box::pin(self.sweep(SweepStart::SharedCheck, clock)).await?);
        }
        Ok(report)
    }

    async fn owners_of(&self, change: &Change, clock: Clock) -> Result<Ownership> {
        if let Some(known) = self.known_owners_of(change, clock).await? {
            return Ok(known);
        }
        let resource_ids = D::resource_ids(change);
        let Some(id) = resource_ids.first() else { return Ok(Ownership::Unknown) };
        match clock.in_time(self.domain.owner_of(id)).await {
            Ok(Ownership::Foreign) => self.store.note_foreign(id, clock.now()).await.map(|()| Ownership::Foreign),
            Ok(ownership) => Ok(ownership),
            Err(failure) => {
                tracing::warn!(id, error = failure.message, "cannot tell whose resource this is");
                Ok(Ownership::Unknown)
            }
        }
    }
}
