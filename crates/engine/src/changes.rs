//! Changes in the table: whose each is, and leaving one for its owner's next check.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use undrift_core::{
    check::Checked,
    failure::Result,
    model::{Change, Owner},
    policy::Scope,
    record::{ChangedValues, OwnerRecord, OwnerState},
};
use undrift_platform::clock::Clock;

use crate::{
    domain::{Domain, Ownership},
    engine::Engine,
};

impl<D: Domain> Engine<D> {
    pub async fn accept_change(
        &self,
        owner: &Owner,
        change: &Change,
        owner_state: &OwnerState<D::Memory>,
        clock: Clock,
    ) -> Result<()> {
        let journalling = self.journal_change(owner, change, &owner_state.record);
        futures::try_join!(journalling, self.open_change(owner, change, &owner_state.open, clock)).map(drop)
    }

    pub async fn journal_change(&self, owner: &Owner, change: &Change, record: &OwnerRecord<D::Memory>) -> Result<()> {
        self.store.journal_change(owner, change, ChangedValues::new::<D>(change, record)).await
    }

    /// Stores a change for the owner's next check. Any hold is set first, so that no check sees the change without it.
    pub async fn open_change(&self, owner: &Owner, change: &Change, open: &[Change], clock: Clock) -> Result<()> {
        // A repeat must not bring back a hold that was released.
        if !open.iter().any(|earlier| earlier.id == change.id) {
            self.control.hold_if_break_glass(change, Scope::Owner(owner.clone()), clock.now()).await?;
        }
        self.store.open_change(owner, change, clock.now()).await
    }

    /// Leaves the change to the sweeps, for which it can explain any owner's drift.
    pub async fn file_without_owner(&self, change: &Change, clock: Clock) -> Result<()> {
        if change.resources.is_empty() {
            // Its record was too large to say what was changed, so no drift will ever be traced to it.
            self.control.hold_if_break_glass(change, Scope::All, clock.now()).await?;
        }
        self.store.open_change(&self.sweeper(), change, clock.now()).await?;
        self.store.journal_change(&self.sweeper(), change, ChangedValues::default()).await
    }

    /// Leaves the change to the sweeps too, if its owner's check has shown that it may concern others.
    pub async fn pass_on(&self, owner: &Owner, change: &Change, checked: &Checked, clock: Clock) -> Result<()> {
        if checked.is_absent {
            // The resource may have a new owner, and a stale binding would turn each of its changes into a sweep.
            self.store.unbind(&D::resource_ids(change), owner).await?;
        }
        if checked.is_absent || checked.concerns_others {
            self.set_all_due(clock).await?;
            self.file_without_owner(change, clock).await?;
        }
        Ok(())
    }

    /// Whatever the table says. The outer failure is the table's, and the inner one that of AWS or the cluster.
    pub async fn look_up_owners_of(&self, change: &Change, clock: Clock) -> Result<Result<Ownership>> {
        let resource_ids = D::resource_ids(change);
        let Some(id) = resource_ids.first() else { return Ok(Ok(Ownership::Unknown)) };
        let ownership = clock.in_time(self.domain.owner_of(id)).await;
        if let Ok(Ownership::Foreign) = ownership {
            self.store.note_foreign(id, clock.now()).await?;
        }
        Ok(ownership)
    }

    /// `None` if the table does not know.
    pub async fn known_owners_of(&self, change: &Change, clock: Clock) -> Result<Option<Ownership>> {
        let resource_ids = D::resource_ids(change);
        let bindings = try_join_all(resource_ids.iter().map(|id| self.store.binding(id, clock.now()))).await?;
        let bound: BTreeSet<&Owner> = bindings.iter().flat_map(|binding| &binding.owners).collect();
        if !bound.is_empty() {
            return Ok(Some(Ownership::Owners(bound.into_iter().cloned().collect())));
        }
        // Tags are what makes a resource ours, so a change to them voids an earlier answer.
        let is_foreign = bindings.first().is_some_and(|first| first.is_foreign) && change.operation != "TagResource";
        Ok(is_foreign.then_some(Ownership::Foreign))
    }
}
