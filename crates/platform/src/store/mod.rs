//! What undrift keeps in DynamoDB. `docs/internals/state.md` lists the items.

mod controls;
mod journal;
mod lock;
mod outbox;
mod position;
mod reverts;
mod stack;
mod table;

use std::time::Duration;

use aws_config::SdkConfig;
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use undrift_core::{
    failure::Result,
    model::{Change, Owner},
    record::{OwnerRecord, OwnerState},
};

pub use controls::ControlState;
pub use journal::{Entry, Line};
pub use lock::{Claim, Lease, Lock, WRITE_TIMEOUT};
use table::{Item, Key, Retention, Table};

use crate::settings::Settings;

/// A resource can become ours without an event, when the controller adopts it.
const FOREIGN_FOR: Duration = Duration::from_secs(3600);
const RECORD: &str = "record";
const FOREIGN: &str = "foreign";

#[derive(Clone)]
pub struct Store {
    table: Table,
    /// For how long the journal keeps an entry.
    history: Duration,
}

/// What the table knows of whose a resource is.
#[derive(Default)]
pub struct Binding {
    pub owners: Vec<Owner>,
    /// It was recently found to be someone else's. That counts only if it has no owner.
    pub is_foreign: bool,
}

impl Store {
    pub fn new(config: &SdkConfig, settings: &Settings) -> Self {
        Self { table: Table::new(config, settings.table.clone()), history: settings.history }
    }

    pub async fn owner_state<Memory: Default + DeserializeOwned>(&self, owner: &Owner) -> Result<OwnerState<Memory>> {
        let mut owner_state = OwnerState::default();
        for item in self.table.query(&owner_partition(owner)).await? {
            match item.key.sort.as_str() {
                RECORD => owner_state.record = item.content()?,
                _ => owner_state.open.push(item.content()?),
            }
        }
        Ok(owner_state)
    }

    pub async fn record<Memory: Default + DeserializeOwned>(&self, owner: &Owner) -> Result<OwnerRecord<Memory>> {
        let item = self.table.get(&Key::new(owner_partition(owner), RECORD)).await?;
        item.map_or_else(|| Ok(OwnerRecord::default()), |item| item.content())
    }

    pub async fn save<Memory: Default + Serialize>(
        &self,
        owner: &Owner,
        record: &OwnerRecord<Memory>,
        now: Timestamp,
    ) -> Result<()> {
        self.put(Key::new(owner_partition(owner), RECORD), record, now).await
    }

    /// Leaves a change for the owner's next check. Doing so twice does no harm.
    pub async fn open_change(&self, owner: &Owner, change: &Change, now: Timestamp) -> Result<()> {
        self.put(open_key(owner, change), change, now).await
    }

    pub async fn close_changes(&self, owner: &Owner, changes: impl IntoIterator<Item = &Change>) -> Result<()> {
        let keys: Vec<Key> = changes.into_iter().map(|change| open_key(owner, change)).collect();
        try_join_all(keys.iter().map(|key| self.table.delete(key))).await.map(drop)
    }

    pub async fn binding(&self, id: &str, now: Timestamp) -> Result<Binding> {
        let mut binding = Binding::default();
        for item in self.table.query(&id_partition(id)).await? {
            match item.key.sort.as_str() {
                // The TTL removes an item only some time after it is due.
                FOREIGN => binding.is_foreign = item.content::<Timestamp>()? > now,
                _ => binding.owners.push(item.content()?),
            }
        }
        Ok(binding)
    }

    pub async fn bind(&self, ids: impl IntoIterator<Item = &String>, owner: &Owner, now: Timestamp) -> Result<()> {
        let puts = ids.into_iter().map(|id| self.put(Key::new(id_partition(id), owner), owner, now));
        try_join_all(puts).await.map(drop)
    }

    pub async fn unbind(&self, ids: &[String], owner: &Owner) -> Result<()> {
        let deletes = ids.iter().map(async |id| self.table.delete(&Key::new(id_partition(id), owner)).await);
        try_join_all(deletes).await.map(drop)
    }

    pub async fn note_foreign(&self, id: &str, now: Timestamp) -> Result<()> {
        let until = now + FOREIGN_FOR;
        self.table.put(&Item::new(Key::new(id_partition(id), FOREIGN), &until), Retention::until(until)).await
    }

    async fn put(&self, key: Key, content: &impl Serialize, now: Timestamp) -> Result<()> {
        self.table.put(&Item::new(key, content), Retention::standard(now)).await
    }
}

fn owner_partition(owner: &Owner) -> String {
    format!("owner#{owner}")
}

fn id_partition(id: &str) -> String {
    format!("id#{id}")
}

fn open_key(owner: &Owner, change: &Change) -> Key {
    Key::new(owner_partition(owner), format!("open#{}", change.id))
}
