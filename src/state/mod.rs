//! What undrift keeps in DynamoDB. `docs/state.md` lists the items.

mod controls;
#[cfg(test)]
mod format_tests;
mod journal;
mod lock;
mod looks;
mod outbox;
mod position;
mod reverts;
mod table;

use std::time::Duration;

use aws_config::SdkConfig;
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    change::Change,
    clock::Clock,
    drift::Path,
    engine::{HeldValues, KnownValues, Remembered, Untold},
    failure::Result,
    owner::Owner,
    policy::{Breakers, LastSeen, Moves, Principal, Witnesses},
    report::{Finding, Told},
};
pub use controls::Cycle;
pub use journal::{Entry, Journalled, Line};
pub use lock::{Claim, Lock, WRITE_TIMEOUT};
pub use looks::Looks;
pub use position::SweepPosition;
use table::{Item, Key, Retention, Table};

/// A resource can become ours without an event, when the controller adopts it.
const FOREIGN_FOR: Duration = Duration::from_secs(3600);
const LOCK_POLL: Duration = Duration::from_millis(200);
const RECORD: &str = "record";
const FOREIGN: &str = "foreign";

#[derive(Clone)]
pub struct Store {
    table: Table,
}

/// What we know of one owner from earlier looks. Only the holder of its lock writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record<Memory: Default> {
    pub uid: String,
    /// The fingerprint of the desired state that the fields below were written under.
    pub fingerprint: String,
    /// The whole owner has been in sync with that desired state, which lets a look spare some reads.
    pub baseline: bool,
    /// `None` until the owner's first look. What the record has of earlier ones then goes into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<LastSeen>,
    /// `None` in a record from before this was stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seen_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "KnownValues::is_empty")]
    pub values: KnownValues,
    #[serde(skip_serializing_if = "Moves::is_empty")]
    pub moves: Moves,
    #[serde(skip_serializing_if = "Untold::is_empty")]
    pub untold: Untold,
    /// Rebuilds that were begun, so that whoever comes next can finish them.
    pub rebuilding: Vec<Mandate>,
    #[serde(flatten)]
    pub looks: Looks,
    pub told: Told,
    pub witnesses: Witnesses,
    pub held: HeldValues,
    pub breakers: Breakers,
    /// When the record and its bindings were last given a new time to live.
    pub renewed_at: Option<Timestamp>,
    pub memory: Memory,
}

impl<Memory: Default> Record<Memory> {
    /// Whether the last look left nothing standing, so that a look which misses something makes us forget nothing.
    pub fn is_at_rest(&self) -> bool {
        self.is_whole() && !self.witnesses.is_any_standing()
    }

    /// Whether the owner has been seen in sync with this spec, and no rebuild is under way.
    pub fn is_whole(&self) -> bool {
        self.baseline && self.rebuilding.is_empty()
    }
}

impl<Memory: Remembered> Record<Memory> {
    /// Whether `change` can explain no drift that stands, and none that was reverted without a name.
    pub fn has_no_use_for(&self, change: &Change) -> bool {
        self.has_seen_past(change) && !self.untold.awaiting_a_change().any(|write| write.is_explained_by(change))
    }

    /// Whether `change` is too old to explain a drift.
    pub fn has_seen_past(&self, change: &Change) -> bool {
        self.looks.have_seen_past(change) && !self.memory.has_missed(change)
    }
}

/// A rebuild under way. The deletion behind it explains the absence of all that was seen within its scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mandate {
    pub scope: Path,
    /// The resource as it was found missing.
    pub finding: Finding,
    /// Who deleted it. The policy takes them for the author of its missing parts too.
    pub author: Principal,
    /// That resource is back and has been reported. The scope is a part of it that is left to do.
    pub told: bool,
}

#[derive(PartialEq)]
pub struct Dossier<Memory: Default> {
    pub record: Record<Memory>,
    /// Changes that no look has dealt with yet, or whose drift still stands.
    pub open: Vec<Change>,
}

pub enum Binding {
    Owners(Vec<Owner>),
    Foreign,
    Unknown,
}

impl Binding {
    pub fn owners(&self) -> &[Owner] {
        match self {
            Self::Owners(owners) => owners,
            Self::Foreign | Self::Unknown => &[],
        }
    }
}

impl Store {
    pub fn new(config: &SdkConfig, table: Option<String>) -> Self {
        Self { table: Table::new(config, table) }
    }

    pub async fn lock(&self, owner: &Owner, claim: Claim, clock: Clock) -> Result<Option<Lock<'_>>> {
        Lock::acquire(&self.table, owner, claim, clock).await
    }

    pub async fn await_lock(
        &self,
        owner: &Owner,
        claim: Claim,
        patience: Duration,
        clock: Clock,
    ) -> Result<Option<Lock<'_>>> {
        let give_up_at = clock.remaining().saturating_sub(patience);
        loop {
            let lock = self.lock(owner, claim, clock).await?;
            if lock.is_some() || claim == Claim::Mark || clock.remaining() <= give_up_at {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    pub async fn abandoned_locks(&self, now: Timestamp) -> Result<Vec<Owner>> {
        lock::abandoned(&self.table, now).await
    }

    pub async fn dossier<Memory: Default + DeserializeOwned>(&self, owner: &Owner) -> Result<Dossier<Memory>> {
        let mut dossier = Dossier { record: Record::default(), open: Vec::new() };
        for item in self.table.query(&owner_partition(owner)).await? {
            match item.key.sort.as_str() {
                RECORD => dossier.record = item.content()?,
                _ => dossier.open.push(item.content()?),
            }
        }
        Ok(dossier)
    }

    pub async fn record<Memory: Default + DeserializeOwned>(&self, owner: &Owner) -> Result<Record<Memory>> {
        let item = self.table.get(&Key::new(owner_partition(owner), RECORD)).await?;
        item.map_or_else(|| Ok(Record::default()), |item| item.content())
    }

    pub async fn save<Memory: Default + Serialize>(
        &self,
        owner: &Owner,
        record: &Record<Memory>,
        now: Timestamp,
    ) -> Result<()> {
        self.put(Key::new(owner_partition(owner), RECORD), record, now).await
    }

    /// Leaves a change for the owner's next look. Doing so twice does no harm.
    pub async fn open_change(&self, owner: &Owner, change: &Change, now: Timestamp) -> Result<()> {
        self.put(open_key(owner, change), change, now).await
    }

    pub async fn close_changes(&self, owner: &Owner, changes: impl IntoIterator<Item = &Change>) -> Result<()> {
        let keys: Vec<Key> = changes.into_iter().map(|change| open_key(owner, change)).collect();
        try_join_all(keys.iter().map(|key| self.table.delete(key))).await.map(drop)
    }

    pub async fn binding(&self, id: &str, now: Timestamp) -> Result<Binding> {
        let mut owners = Vec::new();
        let mut foreign = false;
        for item in self.table.query(&id_partition(id)).await? {
            match item.key.sort.as_str() {
                // The TTL removes an item only some time after it is due.
                FOREIGN => foreign = item.content::<Timestamp>()? > now,
                _ => owners.push(item.content()?),
            }
        }
        Ok(match (owners.is_empty(), foreign) {
            (false, _) => Binding::Owners(owners),
            (true, true) => Binding::Foreign,
            (true, false) => Binding::Unknown,
        })
    }

    pub async fn bind(&self, ids: impl IntoIterator<Item = &String>, owner: &Owner, now: Timestamp) -> Result<()> {
        let puts = ids.into_iter().map(|id| self.put(Key::new(id_partition(id), owner), owner, now));
        try_join_all(puts).await.map(drop)
    }

    pub async fn unbind(&self, ids: &[String], owner: &Owner) -> Result<()> {
        try_join_all(ids.iter().map(async |id| self.table.delete(&Key::new(id_partition(id), owner)).await))
            .await
            .map(drop)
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
