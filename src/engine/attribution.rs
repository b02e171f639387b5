//! Asks CloudTrail's event history who made a drift that no event explains.

use std::time::Duration;

use jiff::Timestamp;

use super::{Domain, Engine, Ruling, pass::Pass};
use crate::{
    change::{Author, Cause, Change},
    clock::{CLOCK_SKEW, Clock, elapsed},
    drift::{Drift, State},
    event_history::Lookups,
    failure::Result,
    policy::MAX_HISTORY_LAG,
};

/// A sweep may be a day apart from the one before.
const LOOKS_BACK: Duration = Duration::from_hours(25);
/// For how long the history is asked again about a change that it does not have yet.
pub const WORTH_ASKING_FOR: Duration = MAX_HISTORY_LAG.saturating_mul(2);
/// Well within what `Lock::extend` leaves of a lease.
const TIME_ALLOWED: Duration = Duration::from_secs(20);

pub fn lookups(clock: Clock) -> Lookups {
    Lookups::since(clock.now() - LOOKS_BACK)
}

impl<D: Domain> Engine<D> {
    /// The calls that fit one of `causes`, the latest first. `None` if the history cannot be read.
    async fn calls_fitting(
        &self,
        causes: &[Cause],
        lookups: &Lookups,
        deadline: tokio::time::Instant,
    ) -> Option<Vec<(Author, Change)>> {
        let mut operations = Vec::from_iter(causes.iter().flat_map(Cause::operations));
        operations.sort_unstable();
        operations.dedup();
        let reading = self.history.as_ref()?.calls_of(&operations, lookups);
        let mut calls = tokio::time::timeout_at(deadline, reading).await.ok()?.ok()?;
        calls.retain(|(_, change)| causes.iter().any(|cause| cause.fits(change)));
        Some(calls)
    }
}

impl<D: Domain> Pass<'_, D> {
    /// Whether there is a drift whose change the history may have. What a first look finds is older drift.
    pub fn has_questions(&self, rulings: &[Ruling<D::Step>]) -> bool {
        let is_first_look = self.record.first_seen_at.is_some_and(|at| at >= self.began);
        self.engine.history.is_some() && !is_first_look && rulings.iter().any(|ruling| ruling.needs_history)
    }

    /// Returns the changes that are new to this pass, of those made since `since`. It writes nothing.
    pub async fn ask_history(
        &mut self,
        rulings: &[Ruling<D::Step>],
        lookups: &Lookups,
        since: Timestamp,
    ) -> Vec<Change> {
        let deadline = tokio::time::Instant::now() + TIME_ALLOWED.min(self.clock.remaining() / 2);
        let (mut found, known) = (Vec::new(), D::places(&self.stored.record.memory));
        for Ruling { drift, .. } in rulings.iter().filter(|ruling| ruling.needs_history) {
            // Lookups are scarce, and what an earlier look has seen was not created since.
            let is_known =
                drift.state == State::Modified && known.values().any(|id| Some(id) == drift.resource.id.as_ref());
            let is_needless = |cause: &&Cause| is_known && cause.operations().all(|it| it.starts_with("Create"));
            let causes = Vec::from_iter(drift.causes.iter().filter(|it| !is_needless(it)).cloned());
            let calls = self.engine.calls_fitting(&causes, lookups, deadline).await;
            found.extend(calls.iter().flat_map(|calls| explaining(drift, calls)));
            self.ledger.note_history(drift, calls.as_deref());
        }
        let now = self.clock.now();
        for write in self.record.untold.awaiting_a_change().filter(|it| elapsed(it.at, now) < WORTH_ASKING_FOR) {
            let calls = self.engine.calls_fitting(&write.causes, lookups, deadline).await.unwrap_or_default();
            let before_it =
                calls.into_iter().take_while(|(author, it)| *author == Author::Other || it.at + CLOCK_SKEW >= write.at);
            found.extend(
                before_it
                    .filter(|(author, it)| *author == Author::Other && write.is_explained_by(it))
                    .map(|(_, it)| it)
                    .next(),
            );
        }
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        found.retain(|it| {
            it.at.as_second() >= since.as_second() && !self.stored.open.iter().any(|open| open.id == it.id)
        });
        found
    }

    /// The same, and takes each change up as if its event had come.
    pub async fn take_up_history(&mut self, rulings: &[Ruling<D::Step>], lookups: &Lookups) -> Result<Vec<Change>> {
        // What was done before undrift's first look is older drift, whoever did it.
        let found = self.ask_history(rulings, lookups, self.record.first_seen_at.unwrap_or_default()).await;
        for change in &found {
            self.engine.take_up(self.owner, change, &self.stored, self.clock).await?;
            self.stored.open.push(change.clone());
        }
        Ok(found)
    }
}

/// Any call from before the latest that gave the field another value explains nothing.
fn explaining<'c, Step>(drift: &'c Drift<Step>, calls: &'c [(Author, Change)]) -> impl Iterator<Item = Change> + 'c {
    let fits = |(author, change): &(Author, Change)| *author == Author::Other && drift.is_explained_by(change);
    // Within one second the order is not known.
    let overwritten_at = calls.iter().find(|call| !fits(call)).map(|(_, change)| change.at);
    calls.iter().filter(move |call| fits(call) && Some(call.1.at) >= overwritten_at).map(|(_, change)| change.clone())
}
