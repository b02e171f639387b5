//! What one sweep leaves for the next. All of it is stored under the name of the domain's sweep.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;
use undrift_core::{
    failure::Result,
    model::Owner,
    sweep::{HistoryPosition, LastReads, SweepPosition},
};

use super::{
    Store,
    table::{Item, Key},
};

const SWEEP: &str = "sweep";
const TICK: &str = "tick";
const HISTORY: &str = "history";

impl Store {
    pub async fn sweep_position(&self, sweeper: &Owner) -> Result<Option<SweepPosition>> {
        self.table.get(&Key::new(SWEEP, sweeper)).await?.map(|item| item.content()).transpose()
    }

    pub async fn set_sweep_position(&self, sweeper: &Owner, position: &SweepPosition, now: Timestamp) -> Result<()> {
        self.put(Key::new(SWEEP, sweeper), position, now).await
    }

    pub async fn clear_sweep_position(&self, sweeper: &Owner) -> Result<()> {
        self.table.delete(&Key::new(SWEEP, sweeper)).await
    }

    pub async fn history_position(&self, sweeper: &Owner) -> Result<Option<HistoryPosition>> {
        self.table.get(&Key::new(HISTORY, sweeper)).await?.map(|item| item.content()).transpose()
    }

    pub async fn set_history_position(
        &self,
        sweeper: &Owner,
        position: &HistoryPosition,
        now: Timestamp,
    ) -> Result<()> {
        self.put(Key::new(HISTORY, sweeper), position, now).await
    }

    /// When the latest tick from the queue that ran to its end began.
    pub async fn last_queued_tick(&self) -> Result<Option<Timestamp>> {
        self.table.get(&Key::new(SWEEP, TICK)).await?.map(|item| item.content()).transpose()
    }

    pub async fn set_last_queued_tick(&self, began: Timestamp) -> Result<()> {
        self.put(Key::new(SWEEP, TICK), &began, began).await
    }

    /// Its pages, in order.
    pub async fn last_reads(&self, sweeper: &Owner) -> Result<Vec<LastReads>> {
        self.table.query(&page_key(sweeper, 0).partition).await?.iter().map(Item::content).collect()
    }

    /// Writes only the pages that differ from the `stored` ones.
    pub async fn set_last_reads(
        &self,
        sweeper: &Owner,
        stored: &[LastReads],
        pages: &[LastReads],
        now: Timestamp,
    ) -> Result<()> {
        let changed = (0..stored.len().max(pages.len())).filter(|index| stored.get(*index) != pages.get(*index));
        let write = async |index| match pages.get(index) {
            Some(page) => self.put(page_key(sweeper, index), page, now).await,
            None => self.table.delete(&page_key(sweeper, index)).await,
        };
        try_join_all(changed.map(write)).await.map(drop)
    }

    /// Has the next tick read this owner. The `sweeper` itself stands for every owner.
    pub async fn set_due(&self, sweeper: &Owner, owner: &Owner, now: Timestamp) -> Result<()> {
        self.put(due_key(sweeper, owner), &(owner, now), now).await
    }

    /// With the time at which each became due.
    pub async fn due_owners(&self, sweeper: &Owner) -> Result<BTreeMap<Owner, Timestamp>> {
        self.table.query(&due_key(sweeper, sweeper).partition).await?.iter().map(Item::content).collect()
    }

    /// An owner that has become due again since stays so.
    pub async fn clear_due(&self, sweeper: &Owner, served: impl Iterator<Item = (&Owner, &Timestamp)>) -> Result<()> {
        let items = Vec::from_iter(served.map(|due| Item::new(due_key(sweeper, due.0), &due)));
        try_join_all(items.iter().map(|item| self.table.delete_unchanged(item))).await.map(drop)
    }
}

fn page_key(sweeper: &Owner, index: usize) -> Key {
    Key::new(format!("reads#{sweeper}"), format!("{index:04}"))
}

fn due_key(sweeper: &Owner, owner: &Owner) -> Key {
    Key::new(format!("due#{sweeper}"), owner)
}
