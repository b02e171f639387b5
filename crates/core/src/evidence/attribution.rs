//! Remembers since when each drift has had its value, and who set it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    model::{Change, Drift, Path, Principal, Remedy},
    time::elapsed,
};

/// These bound a record's size. Further drift counts as new in each observation, which only delays its repair.
const MAX_ATTRIBUTIONS: usize = 250;
const MAX_CHANGES: usize = 10;
/// For as long as EventBridge may deliver an event again.
const RETENTION_AFTER_DRIFT: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributions(BTreeMap<Path, Attribution>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    /// None once we have written over it, or it is gone.
    value: Option<String>,
    since: Timestamp,
    /// A known change set this value. If not, its event may still arrive.
    is_accounted_for: bool,
    /// The time of that change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    set_at: Option<Timestamp>,
    /// The changes that earlier checks knew of, the latest last. None of them accounts for a new value.
    changes: Vec<String>,
    /// They are kept after the change is closed, and when someone later sets the same value again.
    pub authors: BTreeSet<Principal>,
    /// This value has been held or kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_held: bool,
}

impl Attributions {
    /// Returns each drift's attribution. An observation that `is_partial` removes none.
    pub fn update<Step>(
        &mut self,
        drifts: &[Drift<Step>],
        is_partial: bool,
        changes: &[Change],
        now: Timestamp,
    ) -> Vec<Attribution> {
        let mut earlier = std::mem::take(&mut self.0);
        let attribution =
            |drift: &Drift<Step>| earlier.remove(&drift.scope).unwrap_or_default().after(drift, changes, now);
        let attributions: Vec<Attribution> = drifts.iter().map(attribution).collect();

        let seen = drifts.iter().zip(&attributions).filter(|(drift, _)| !matches!(drift.remedy, Remedy::Notice(_)));
        let (churning, steady): (Vec<_>, Vec<_>) = seen.partition(|(drift, _)| drift.churns);
        let entry = |(drift, attribution): (&Drift<Step>, &Attribution)| (drift.scope.clone(), attribution.clone());
        // Drift of a whole resource, such as one that could not be read, hides that of its fields.
        let (hidden, gone): (Vec<_>, Vec<_>) = earlier
            .into_iter()
            .partition(|(scope, _)| is_partial || drifts.iter().any(|drift| drift.scope.contains(scope)));
        let gone = gone.into_iter().filter_map(|(scope, attribution)| Some((scope, attribution.without_drift(now)?)));
        let by_priority =
            steady.into_iter().map(entry).chain(hidden).chain(churning.into_iter().map(entry)).chain(gone);
        self.0.extend(by_priority.take(MAX_ATTRIBUTIONS));
        attributions
    }

    pub fn note_held(&mut self, scope: &Path) {
        if let Some(attribution) = self.0.get_mut(scope) {
            attribution.was_held = true;
        }
    }

    /// For `keep`: the drift stands again, and is the work of whoever made `change`.
    pub fn note_written_back<Step>(&mut self, drift: &Drift<Step>, change: Option<&Change>, now: Timestamp) {
        self.update(std::slice::from_ref(drift), true, &[], now);
        self.note_held(&drift.scope);
        if let Some((attribution, change)) = self.0.get_mut(&drift.scope).zip(change) {
            attribution.authors.insert(change.principal.clone());
            attribution.is_accounted_for = true;
        }
    }

    /// Whether an observation has traced a drift to it.
    pub fn has_traced(&self, change: &Change) -> bool {
        self.0.values().any(|attribution| attribution.changes.contains(&change.id))
    }

    /// The same, for the drift with this scope.
    pub fn traces(&self, scope: &Path, change: &Change) -> bool {
        self.0.get(scope).is_some_and(|attribution| attribution.changes.contains(&change.id))
    }

    /// Whether this value of the drift, or the change that explains it, is not among them.
    pub fn is_news(&self, scope: &Path, latest: &Attribution) -> bool {
        self.0.get(scope).is_none_or(|known| (&known.value, &known.changes) != (&latest.value, &latest.changes))
    }

    /// The scopes of the drift that stands.
    pub fn open(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, attribution)| attribution.value.is_some()).map(|(scope, _)| scope)
    }

    pub fn has_open_drift(&self) -> bool {
        self.open().next().is_some()
    }

    /// After our write, the same value would be somebody's new change.
    pub fn overwrite(&mut self, scope: &Path) {
        if let Some(attribution) = self.0.get_mut(scope) {
            attribution.value = None;
        }
    }
}

impl Attribution {
    fn after<Step>(mut self, drift: &Drift<Step>, changes: &[Change], now: Timestamp) -> Self {
        let value = Some(digest::text(&Vec::from_iter(drift.differences.iter().map(|difference| &difference.live))));
        if self.value != value {
            (self.value, self.since, self.is_accounted_for, self.set_at) = (value, now, false, None);
            self.was_held = false;
            // Part of a value that spans two classes may still be the earlier author's.
            self.authors.retain(|_| drift.entails.is_some());
        }
        let mut fitting = Vec::from_iter(changes.iter().filter(|change| drift.is_explained_by(change)));
        fitting.sort_by_key(|change| change.at);
        let latest = &fitting[fitting.len().saturating_sub(MAX_CHANGES)..];
        let unseen = Vec::from_iter(latest.iter().filter(|change| !self.changes.contains(&change.id)));

        // A change after we first saw the value only repeated it. CloudTrail's clock may be a little ahead.
        if !self.is_accounted_for && unseen.iter().any(|change| self.since == now || change.at <= self.since) {
            self.is_accounted_for = true;
            self.set_at = unseen.last().map(|change| change.at);
        }
        // Each of them could have made the value.
        self.authors.extend(unseen.iter().map(|change| change.principal.clone()));
        self.changes.extend(unseen.iter().map(|change| change.id.clone()));
        self.changes.drain(..self.changes.len().saturating_sub(2 * MAX_CHANGES));
        self
    }

    /// Keeps only the ids of the changes, so that a redelivered event explains no new drift.
    fn without_drift(self, now: Timestamp) -> Option<Self> {
        let since = if self.authors.is_empty() { self.since } else { now };
        let is_of_use = !self.changes.is_empty() && elapsed(since, now) < RETENTION_AFTER_DRIFT;
        is_of_use.then(|| Self { since, changes: self.changes, ..Self::default() })
    }

    /// For how long the value is known to have stood.
    pub fn stood_for(&self, now: Timestamp) -> Duration {
        elapsed(self.set_at.map_or(self.since, |at| at.min(self.since)), now)
    }

    /// For how long the value has stood, if no change accounts for it.
    pub fn unaccounted_for(&self, now: Timestamp) -> Option<Duration> {
        (!self.is_accounted_for).then(|| elapsed(self.since, now))
    }
}
