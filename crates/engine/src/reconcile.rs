//! A check under the owner's lock, repeated for as long as new changes mark that lock.

use std::time::Duration;

use undrift_core::{
    check::{CheckRequest, CheckState, Checked, POLL, Preview, Purpose},
    domain::ReadDepth,
    failure::Result,
    model::{Finding, Outcome, Owner},
    policy::{Authority, Controls},
    record::OwnerState,
};
use undrift_platform::{clock::Clock, event_history::Lookups, rate_limit, store::Claim};

use crate::{domain::Domain, driver::Driver, engine::Engine, history::recent_lookups, write::LockedOwner};

/// Longer than the lease of a holder that has died.
pub const LOCK_WAIT: Duration = Duration::from_secs(60);
/// An event's repair seldom holds an owner's lock for longer.
const SWEEP_LOCK_WAIT: Duration = Duration::from_secs(5);

impl<D: Domain> Engine<D> {
    /// For a sweep, in which one owner's failure is only a finding.
    pub async fn reconcile_when_free(
        &self,
        owner: &Owner,
        claim: Claim,
        request: CheckRequest,
        lookups: Option<&Lookups>,
        clock: Clock,
    ) -> Checked {
        let checked = match self.store.await_lock(owner, claim, SWEEP_LOCK_WAIT, clock).await {
            Ok(Some(lock)) => LockedOwner::new(self, owner, lock, clock).reconcile(request, lookups).await,
            Ok(None) => {
                Ok(Checked::only(owner, Outcome::Deferred, "it differs, and another invocation is checking it"))
            }
            Err(failure) => Err(failure),
        };
        checked.unwrap_or_else(|failure| Checked::only(owner, Outcome::Unknown, failure))
    }

    /// Takes the function's own lock, and writes only what `preview` showed.
    pub async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>> {
        let Some(lock) = self.store.await_lock(&preview.owner, Claim::Yield, LOCK_WAIT, clock).await? else {
            let reason = "the function is still at work on it; run this again";
            return Ok(vec![Finding::about_owner(&preview.owner, Outcome::Deferred, reason)]);
        };
        let mut locked = LockedOwner::new(self, &preview.owner, lock, clock);
        let checked = Box::pin(locked.check_once(preview.approved_by(by), None)).await;
        let left = locked.lock.leave().await;
        checked.and_then(|checked| left.map(|()| checked.findings))
    }
}

impl<D: Domain> LockedOwner<'_, D> {
    /// `lookups` is a sweep's cache of the event history. Only the first check uses it.
    pub async fn reconcile(mut self, mut request: CheckRequest, mut lookups: Option<&Lookups>) -> Result<Checked> {
        let mut checked = Checked::default();
        loop {
            // A marked lock means that an event is waiting, and its repair is never rate-limited.
            let is_capped = rate_limit::is_capped() && !self.lock.is_marked();
            let request = std::mem::replace(&mut request, CheckRequest::for_event());
            let checking = self.check_once(request, lookups.take());
            match rate_limit::capped(is_capped, Box::pin(checking)).await {
                Ok(latest) => checked.supersede(latest),
                // The record may hold a write whose message is unsent. If the table is down, the lease runs out.
                Err(failure) => return self.lock.abandon().await.and(Err(failure)),
            }
            // A lock that we leave behind keeps its marks for the next sweep.
            if self.release().await? || self.clock.remaining().is_zero() {
                return Ok(checked);
            }
        }
    }

    async fn check_once(&mut self, request: CheckRequest, lookups: Option<&Lookups>) -> Result<Checked> {
        let Self { engine, owner, clock, .. } = *self;
        let mode = if self.lock.is_marked() { engine.settings.mode } else { engine.settings.sweep_mode };
        let authority = if request.approval.is_some() { Authority::Person } else { Authority::Stack(mode) };
        let mut stored = engine.store.owner_state(owner).await?;
        if request.read_depth == ReadDepth::SkipChildTags && self.debounce(&stored).await? {
            stored = engine.store.owner_state(owner).await?;
        }
        let (setup, own_lookups) = (engine.setup(Purpose::Reconcile, authority, clock), recent_lookups(clock));
        let mut check = CheckState::new(&engine.domain, owner, setup, request, stored, Controls::unread().into());
        let lookups = lookups.unwrap_or(&own_lookups);
        let mut driver = Driver { engine, clock, locked: Some(self), listings: None, lookups };
        let (ending, _) = driver.run(&mut check, None).await?;
        let conclusion = check.conclude(&ending, clock.now());
        self.commit(&mut check, &conclusion).await?;
        Ok(check.result(&ending, conclusion))
    }

    /// Returns `false`, and keeps the lock, if a mark stands for a change that no check has dealt with.
    async fn release(&mut self) -> Result<bool> {
        while !self.lock.release().await? {
            let OwnerState { record, open } = self.engine.store.owner_state::<D::Memory>(self.owner).await?;
            if !open.iter().all(|change| record.can_skip(change)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Lets a burst of events gather, so that one observation serves them all. Returns whether it waited.
    async fn debounce(&mut self, OwnerState { record, open }: &OwnerState<D::Memory>) -> Result<bool> {
        let (mut wait, mut has_waited) = (record.in_sync.debounce(open, self.clock.now()), false);
        while !wait.is_zero() && 2 * wait < self.clock.remaining() {
            tokio::time::sleep(wait.min(POLL)).await;
            self.lock.extend().await?;
            let open = self.engine.store.owner_state::<D::Memory>(self.owner).await?.open;
            (wait, has_waited) = (record.in_sync.debounce(&open, self.clock.now()), true);
        }
        Ok(has_waited)
    }
}
