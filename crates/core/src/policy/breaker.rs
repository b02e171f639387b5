//! Notices that something keeps undoing our repairs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::document::BreakerLimits;
use crate::{
    digest,
    model::{Change, Drift, State},
    time::elapsed,
};

/// Bounds the size of an owner's record, since every target has its own breaker.
const MAX_BREAKERS: usize = 300;

/// One owner's recent repairs, by `breaker_key`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakers(BTreeMap<String, History>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct History {
    repairs: Vec<Timestamp>,
    /// The change that the last of them undid, and who made it.
    change: Option<String>,
    rival: Option<String>,
    opened_at: Option<Timestamp>,
    /// AWS accepted our writes, and no observation showed their effect.
    futile: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenBreaker {
    pub until: Timestamp,
    pub rival: Option<String>,
    pub futile: bool,
}

impl Breakers {
    /// The breaker that this drift finds open, or opens by coming back once too often.
    pub fn trip<Step>(&self, drift: &Drift<Step>, limits: BreakerLimits, now: Timestamp) -> Option<OpenBreaker> {
        let mut history = self.0.get(&breaker_key(drift))?.clone();
        history.drop_expired(limits, now);
        let opened_at = history.opened_at.or((history.repairs.len() >= limits.repairs.get()).then_some(now))?;
        Some(OpenBreaker { until: opened_at + limits.cool_down.0, rival: history.rival, futile: history.futile })
    }

    /// A change that is delivered twice is undone once.
    pub fn repaired<Step>(&mut self, drift: &Drift<Step>, change: Option<&Change>, now: Timestamp) {
        let Some(history) = self.history(drift) else { return };
        let id = change.map(|change| change.id.clone());
        if id.is_none() || id != history.change {
            history.repairs.push(now);
            history.change = id;
            history.rival = change.map(|change| change.actor.clone()).or(history.rival.take());
        }
    }

    pub fn open<Step>(&mut self, drift: &Drift<Step>, futile: bool, now: Timestamp) {
        if let Some(history) = self.history(drift).filter(|history| history.opened_at.is_none()) {
            *history = History { opened_at: Some(now), futile, rival: history.rival.take(), ..History::default() };
        }
    }

    pub fn is_any_open(&self) -> bool {
        self.0.values().any(|history| history.opened_at.is_some())
    }

    /// When the last of the open ones closes.
    pub fn open_until(&self, limits: BreakerLimits, now: Timestamp) -> Option<Timestamp> {
        let opened_at = self.0.values().filter_map(|history| history.opened_at).max()?;
        Some(opened_at + limits.cool_down.0).filter(|until| *until > now)
    }

    pub fn drop_expired(&mut self, limits: BreakerLimits, now: Timestamp) {
        self.0.retain(|_, history| {
            history.drop_expired(limits, now);
            history.opened_at.is_some() || !history.repairs.is_empty()
        });
    }

    fn history<Step>(&mut self, drift: &Drift<Step>) -> Option<&mut History> {
        let has_room = self.0.len() < MAX_BREAKERS || !drift.churns && self.0.len() < 2 * MAX_BREAKERS;
        let breaker_key = breaker_key(drift);
        (has_room || self.0.contains_key(&breaker_key)).then(|| self.0.entry(breaker_key).or_default())
    }
}

impl History {
    fn drop_expired(&mut self, limits: BreakerLimits, now: Timestamp) {
        self.repairs.retain(|at| elapsed(*at, now) < limits.within.0);
        if self.opened_at.is_some_and(|at| elapsed(at, now) >= limits.cool_down.0) {
            *self = Self::default();
        }
    }
}

/// An extra resource has a new id each time that it is made again, so it is keyed by its values.
fn breaker_key<Step>(drift: &Drift<Step>) -> String {
    let scope = drift.scope.to_string();
    match drift.resource.id.as_ref().filter(|id| drift.state == State::Extra && scope.ends_with(*id)) {
        Some(id) => digest::text(&(scope.strip_suffix(id), &drift.differences)),
        None => digest::text(&scope),
    }
}
