//! What one cluster has to know of the others in its stack. None of it asks another cluster's API.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use jiff::Timestamp;
use undrift_core::{
    failure::Result,
    model::{Change, Owner},
    policy::{Hold, Scope},
};
use undrift_platform::{clock::Clock, event_history::TickHistory, store::Store};

use crate::{domain::Domain, engine::Engine};

impl<D: Domain> Engine<D> {
    /// The holds of other clusters on resources that `owner` shares with them, as holds on `owner`.
    pub async fn holds_elsewhere(&self, owner: &Owner, ids: BTreeSet<String>, now: Timestamp) -> Result<Vec<Hold>> {
        let shared = Vec::from_iter(ids.iter().filter(|id| D::may_be_shared(id)));
        let of_cluster = async |(cluster, store): (&String, &Store)| {
            let bindings = try_join_all(shared.iter().map(|id| store.binding(id, now))).await?;
            let sharers = Vec::from_iter(bindings.iter().flat_map(|binding| &binding.owners));
            let holds = if sharers.is_empty() { Vec::new() } else { store.holds().await? };
            let applies = |hold: &Hold| !hold.is_for_kept_moves() && sharers.iter().any(|it| hold.scope.covers(it));
            let as_ours = |hold: Hold| Hold {
                scope: Scope::Owner(owner.clone()),
                reason: format!("{} (a hold on {} in the cluster {cluster})", hold.reason, hold.scope),
                automatic: !hold.covers_loosened_access(),
                // Only its own cluster may end it by adoption.
                kept_change: None,
                ..hold
            };
            Result::Ok(Vec::from_iter(holds.into_iter().filter(applies).map(as_ours)))
        };
        Ok(try_join_all(self.other_clusters.iter().map(of_cluster)).await?.concat())
    }

    /// By the resource's tag, which a tick reads once for all its clusters.
    pub async fn is_another_clusters(&self, change: &Change, tick: &TickHistory, clock: Clock) -> bool {
        let id = D::resource_ids(change).into_iter().next().filter(|_| !self.other_clusters.is_empty());
        let Some(id) = id else { return false };
        let reading = async { clock.in_time(self.domain.tagged_cluster(&id)).await.ok().flatten() };
        tick.tagged_cluster(&id, reading).await.is_some_and(|name| self.other_clusters.contains_key(&name))
    }
}
