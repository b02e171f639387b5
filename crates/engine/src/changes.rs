//! Changes in the table: whose each is, and leaving one for its owner's next check.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use undrift_core::{
    failure::Result,
    model::{Change, Owner},
    policy::Scope,
    record::OwnerState,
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
        let before = owner_state.record.values.before(change);
        let journalling = self.store.journal_change(owner, change, &before);
        futures::try_join!(journalling, self.open_change(owner, change, &owner_state.open, clock)).map(drop)
    }

    /// Stores a change for the owner's next check. Any hold is set first, so that no check sees the change without it.
    pub async fn open_change(&self, owner: &Owner, change: &Change, open: &[Change], clock: Clock) -> Result<()> {
        // A repeat must not bring back a hold that was released.
        if !open.iter().any(|earlier| earlier.id == change.id) {
            self.control.hold_if_break_glass(change, Scope::Owner(owner.clone()), clock.now()).await?;
        }
        self.store.open_change(owner, change, clock.now()).await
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
