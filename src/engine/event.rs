//! From one change to the checks of the owners that it concerns.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::{Domain, Engine, Trace, pass::Prior};
use crate::{
    change::Change,
    clock::Clock,
    failure::Result,
    owner::Owner,
    policy::{Mode, Scope},
    report::{Finding, Outcome, Report},
    state::{Binding, Claim, Dossier},
    trigger::SweepStart,
};

impl<D: Domain> Engine<D> {
    pub async fn on_change(&self, change: Change, clock: Clock) -> Result<Report> {
        let mut report = Report::default();
        let owners = match self.owners_of(&change, clock).await? {
            Trace::Foreign => return Ok(report),
            Trace::Lost => Vec::new(),
            Trace::Owners(owners) => owners,
        };

        let change = Change { is_enforced: self.settings.mode == Mode::Enforce, ..change };
        let mut concerns_others = owners.is_empty();
        for owner in &owners {
            let dossier = self.store.dossier::<D::Memory>(owner).await?;
            if dossier.record.has_no_use_for(&change) {
                self.store.journal_change(owner, &change, &dossier.record.values.before(&change)).await?;
                continue;
            }
            self.take_up(owner, &change, &dossier, clock).await?;
            let Some(lock) = self.store.lock(owner, Claim::Mark, clock).await? else {
                let reason = "another invocation is checking this owner, and will look again for this change";
                report.add([Finding::about_owner(owner, Outcome::Deferred, reason)]);
                continue;
            };
            let checked = self.check(owner, lock, Prior::of_event(), clock).await?;
            report.checked += 1;
            report.add(checked.findings);
            report.has_follow_ups |= checked.has_follow_ups;
            report.is_worth_retrying |= checked.is_worth_retrying;
            concerns_others |= checked.concerns_others || checked.is_absent;
            if checked.is_absent {
                // The resource may have found another keeper, whose every change would otherwise cost a sweep.
                self.store.unbind(&D::leads(&change), owner).await?;
            }
        }

        if change.resources.is_empty() {
            // Its record was too large to say what was changed, so no drift will ever be traced to it.
            self.control.heed(&change, Scope::All, clock.now()).await?;
        }
        if concerns_others {
            let sweeper = self.sweeper();
            self.store.journal_change(&sweeper, &change, &[]).await?;
            self.store.open_change(&sweeper, &change, clock.now()).await?;
            report.absorb(Box::pin(self.sweep(SweepStart::SharedCheck, clock)).await?);
        }
        Ok(report)
    }

    /// Journals a change, and hands it over.
    pub(super) async fn take_up(
        &self,
        owner: &Owner,
        change: &Change,
        dossier: &Dossier<D::Memory>,
        clock: Clock,
    ) -> Result<()> {
        let before = dossier.record.values.before(change);
        let journalling = self.store.journal_change(owner, change, &before);
        futures::try_join!(journalling, self.hand_over(owner, change, &dossier.open, clock)).map(drop)
    }

    /// Leaves a change for the owner's next look. Any hold comes first, so that no look finds the change without it.
    pub(super) async fn hand_over(&self, owner: &Owner, change: &Change, open: &[Change], clock: Clock) -> Result<()> {
        // A repeat must not bring back a hold that was released.
        if !open.iter().any(|earlier| earlier.id == change.id) {
            self.control.heed(change, Scope::Owner(owner.clone()), clock.now()).await?;
        }
        self.store.open_change(owner, change, clock.now()).await
    }

    async fn owners_of(&self, change: &Change, clock: Clock) -> Result<Trace> {
        if let Some(known) = self.known_owners_of(change, clock).await? {
            return Ok(known);
        }
        let leads = D::leads(change);
        let Some(id) = leads.first() else { return Ok(Trace::Lost) };
        match clock.in_time(self.domain.trace(id)).await {
            Ok(Trace::Foreign) => self.store.note_foreign(id, clock.now()).await.map(|()| Trace::Foreign),
            Ok(trace) => Ok(trace),
            Err(failure) => {
                tracing::warn!(id, error = failure.message, "cannot tell whose resource this is");
                Ok(Trace::Lost)
            }
        }
    }

    /// As far as the table says.
    pub(super) async fn known_owners_of(&self, change: &Change, clock: Clock) -> Result<Option<Trace>> {
        let leads = D::leads(change);
        let bindings = try_join_all(leads.iter().map(|id| self.store.binding(id, clock.now()))).await?;
        let bound: BTreeSet<&Owner> = bindings.iter().flat_map(Binding::owners).collect();
        if !bound.is_empty() {
            return Ok(Some(Trace::Owners(bound.into_iter().cloned().collect())));
        }
        // Tags are what makes a resource ours, so a change to them voids an earlier answer.
        let is_foreign = matches!(bindings.first(), Some(Binding::Foreign)) && change.operation != "TagResource";
        Ok(is_foreign.then_some(Trace::Foreign))
    }
}
