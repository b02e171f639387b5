//! What is remembered about an owner between checks.
//! The serde names are the table's format: see `docs/internals/state.md`.

mod changed_values;
mod held;
mod in_sync;
mod notified;
mod pending_messages;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    changed_values::ChangedValues,
    held::{HeldValueChanges, HeldValues},
    in_sync::InSyncTimes,
    notified::Notified,
    pending_messages::{PendingMessage, PendingMessages},
};
use crate::{
    domain::DomainMemory,
    evidence::{Attributions, KnownValues, LastSeen, Moves},
    model::{Change, Finding, Path, Principal},
    policy::Breakers,
};

/// What we know of one owner from earlier checks. Only the holder of its lock writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerRecord<Memory: Default> {
    pub uid: String,
    /// The fingerprint of the desired state that the fields below were written under.
    pub fingerprint: String,
    /// As much of that desired state as an observation needs. No decision rests on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_observe: Option<Value>,
    /// The whole owner has been in sync with that desired state, so an observation may skip some reads.
    pub baseline: bool,
    /// `None` until the first observation, which builds it from `baseline` and `memory`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<LastSeen>,
    /// `None` in a record from before this was stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seen_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "KnownValues::is_empty")]
    pub values: KnownValues,
    #[serde(skip_serializing_if = "Moves::is_empty")]
    pub moves: Moves,
    #[serde(skip_serializing_if = "PendingMessages::is_empty", rename = "untold")]
    pub pending_messages: PendingMessages,
    /// Rebuilds that were begun, so that whoever comes next can finish them.
    pub rebuilding: Vec<PendingRebuild>,
    #[serde(flatten)]
    pub in_sync: InSyncTimes,
    #[serde(rename = "told")]
    pub notified: Notified,
    #[serde(rename = "witnesses")]
    pub attributions: Attributions,
    /// The drift that the last observation left gave no finding, as when the policy ignores it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drift_is_ignored: bool,
    pub held: HeldValues,
    pub breakers: Breakers,
    /// When the record and its bindings were last given a new time to live.
    pub renewed_at: Option<Timestamp>,
    pub memory: Memory,
}

impl<Memory: Default> OwnerRecord<Memory> {
    /// Whether the last check left no drift, so that a shallow read cannot make us forget any.
    pub fn has_no_open_drift(&self) -> bool {
        self.has_intact_baseline() && !self.attributions.has_open_drift()
    }

    /// Whether the last observation left drift that has a finding.
    pub fn has_reported_drift(&self) -> bool {
        self.attributions.has_open_drift() && !self.drift_is_ignored
    }

    /// Whether the owner has been seen in sync with this spec, and no rebuild is under way.
    pub fn has_intact_baseline(&self) -> bool {
        self.baseline && self.rebuilding.is_empty()
    }
}

impl<Memory: DomainMemory> OwnerRecord<Memory> {
    /// Whether `change` can explain neither current drift nor a revert whose actor is unknown.
    pub fn can_skip(&self, change: &Change) -> bool {
        self.was_in_sync_after(change)
            && !self.pending_messages.awaiting_actor().any(|write| write.is_explained_by(change))
    }

    /// Whether `change` is too old to explain a drift.
    pub fn was_in_sync_after(&self, change: &Change) -> bool {
        self.in_sync.was_in_sync_after(change) && !self.memory.has_missed(change)
    }
}

/// A rebuild under way. The deletion behind it explains the absence of all that was seen within its scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRebuild {
    pub scope: Path,
    /// The resource as it was found missing.
    pub finding: Finding,
    /// Who deleted it. The policy treats them as the author of its missing parts too.
    pub author: Principal,
    /// That resource is back and has been reported. The scope is a part of it that is left to do.
    #[serde(rename = "told")]
    pub is_reported: bool,
}

/// What the table has on one owner.
#[derive(Default, PartialEq)]
pub struct OwnerState<Memory: Default> {
    pub record: OwnerRecord<Memory>,
    /// Changes that no check has dealt with yet, or whose drift still stands.
    pub open: Vec<Change>,
}
