//! The sweep: every owner is scanned without a lock, and then those that differ are reconciled.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use undrift_core::{
    check::CheckRequest,
    failure::Result,
    model::{Finding, Outcome, Owner, Rule},
    policy::{Mode, Stop},
    report::Report,
    sweep::{DifferingOwner, Scans, SweepCycle, SweepPosition, SweepStart, may_hide_drift, orphan_finding},
    time::elapsed,
};
use undrift_platform::{
    clock::Clock,
    rate_limit,
    store::{Claim, Lock},
};

use crate::{
    domain::{Domain, Listed, OwnerList},
    engine::Engine,
    history::recent_lookups,
    scan::{Scanned, SweepContext},
    write::LockedOwner,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// No owner is started with less time left than this, or than a third of the whole.
const TIME_FOR_AN_OWNER: Duration = Duration::from_secs(60);
/// To confirm, to read back, and one to spare.
const OBSERVATIONS_PER_REPAIR: u32 = 3;
/// How long a change with no known owner waits for a sweep that reads every owner.
const UNCLAIMED_CHANGE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

impl<D: Domain> Engine<D> {
    pub async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        let (cluster, sweeper) = (Owner::cluster(&self.settings.cluster), self.sweeper());
        let lock = match start {
            SweepStart::Scheduled => self.store.lock(&sweeper, Claim::Yield, clock).await?,
            SweepStart::SharedCheck => self.store.lock(&sweeper, Claim::Mark, clock).await?,
            SweepStart::Requested => self.store.await_lock(&sweeper, Claim::Yield, clock.budget() / 2, clock).await?,
        };
        let mut report = Report::default();
        let Some(mut lock) = lock else {
            report.complete = false;
            report.add([Finding::about_owner(&cluster, Outcome::Deferred, "another sweep is running")]);
            return Ok(report);
        };
        loop {
            let swept = tokio::select! {
                biased;
                swept = rate_limit::capped(true, self.sweep_once(&cluster, clock)) => swept,
                Err(failure) = keep_alive(&mut lock) => Err(failure),
            };
            let released = lock.release().await;
            report.supersede(swept?);
            if released? || spare_time(clock).is_zero() {
                return Ok(report);
            }
        }
    }

    async fn sweep_once(&self, cluster: &Owner, clock: Clock) -> Result<Report> {
        let (started_at, sweeper) = (clock.now(), self.sweeper());
        let (resumed, owner_state, abandoned, controls) = futures::try_join!(
            self.store.sweep_position(&sweeper),
            self.store.owner_state::<()>(&sweeper),
            self.store.abandoned_locks(started_at),
            self.control.read(clock),
        )?;
        let (listings, lookups) = (D::Listings::default(), recent_lookups(clock));
        let (changes, controls) = (owner_state.open, Arc::new(controls));
        let context = SweepContext { listings, changes, abandoned, controls, lookups, clock };
        let mut report = Report::default();
        let list = clock.in_time(self.domain.list(&context.listings)).await;
        let is_listed = |owner: &&Owner| list.iter().flat_map(|it| &it.owners).any(|listed| listed.owner == **owner);
        let is_repaired_here = |owner: &&Owner| D::INFO.repairs() && D::INFO.kinds.contains(&owner.kind);
        for owner in context.abandoned.iter().filter(|owner| is_repaired_here(owner) && !is_listed(owner)) {
            report.add(self.report_abandoned_writes(owner, clock).await?);
        }
        let OwnerList { mut owners, orphans, unread } = match list {
            Ok(list) => list,
            Err(failure) => {
                report.add([Finding::about_owner(cluster, Outcome::Unknown, failure)]);
                return Ok(report);
            }
        };

        let is_resumed = resumed.is_some();
        let mut position = resumed.unwrap_or_else(|| SweepPosition::start(started_at));
        let listed: BTreeSet<Owner> = owners.iter().map(|listed| listed.owner.clone()).collect();
        owners.retain(|listed| position.is_ahead(&listed.owner) || position.pending.contains(&listed.owner));
        owners.sort_by(|a, b| a.owner.cmp(&b.owner));
        let scans = self.scan_all(owners, &context, &mut report).await;
        let stop = self.watch_for_mass_drift(&scans, &listed, &mut position, &context).await?;
        let unconfirmed = self.reconcile_all(scans.differing, &context, &mut report).await;
        report.findings.sort_by(|a, b| a.owner.cmp(&b.owner));
        let holds = context.controls.holds.iter().map(|hold| &hold.scope);
        let in_use =
            holds.filter(|scope| report.findings.iter().any(|it| scope.covers(&it.owner) && may_hide_drift(it)));
        position.so_far.holds_in_use.extend(in_use.cloned());

        let mut unowned = unread;
        let stopped = stop.map(|stop| Finding::about_owner(cluster, Outcome::Deferred, stop.reason()));
        unowned.extend(stopped.map(|finding| finding.with_rule(Rule::MASS_DRIFT)));
        unowned.extend(orphans.iter().filter_map(|orphan| orphan_finding(orphan, &context.changes)));
        self.store.enqueue_once(&sweeper, cluster, clock.now(), &unowned, &self.settings.channels()).await?;
        report.add(unowned);
        position.so_far.unknown_owners += report.unknown_owners();
        report.complete &= position.so_far.unknown_owners == 0;

        let left = scans.not_reached.len() + unconfirmed.len();
        if left > 0 {
            position.advance(&listed, scans.not_reached, unconfirmed);
            self.store.set_sweep_position(&sweeper, &position, clock.now()).await?;
            report.complete = false;
            let reason = format!("the sweep ran out of time with {left} owners left; the next one goes on from there");
            report.add([Finding::about_owner(cluster, Outcome::Deferred, reason)]);
            return Ok(report);
        }
        let cycle = SweepCycle { owners: listed.len(), ..position.so_far };
        self.store.finish_cycle(D::INFO.name, &cycle, clock.now()).await?;
        if is_resumed {
            self.store.clear_sweep_position(&sweeper).await?;
        }
        let were_all_read = report.complete && !report.findings.iter().any(Finding::is_interim);
        let dealt_with = context.changes.iter().filter(|change| {
            (were_all_read || elapsed(change.at, started_at) > UNCLAIMED_CHANGE_LIFETIME)
                && (!is_resumed || change.at < cycle.started_at)
                && !orphans.iter().any(|(_, drift)| drift.is_explained_by(change))
        });
        self.store.close_changes(&sweeper, dealt_with).await?;
        Ok(report)
    }

    /// For an owner that has left the cluster, or while the cluster cannot be listed.
    async fn report_abandoned_writes(&self, owner: &Owner, clock: Clock) -> Result<Vec<Finding>> {
        if self.store.record::<D::Memory>(owner).await?.pending_messages.has_unsent_message()
            && let Some(lock) = self.store.lock(owner, Claim::Yield, clock).await?
        {
            let locked = LockedOwner::new(self, owner, lock, clock);
            return Ok(locked.reconcile(CheckRequest::default(), None).await?.findings);
        }
        Ok(Vec::new())
    }

    /// Stops early enough to reconcile the owners that differ.
    async fn scan_all(&self, owners: Vec<Listed<D::Desired>>, context: &SweepContext<D>, report: &mut Report) -> Scans {
        let (clock, mut owners) = (context.clock, owners.into_iter());
        let (began, mut scans, mut running, mut done) = (clock.now(), Scans::default(), FuturesUnordered::new(), 0);
        loop {
            let observations_needed = scans.differing.len() as u32 * OBSERVATIONS_PER_REPAIR;
            let has_time = done == 0 || spare_time(clock) > elapsed(began, clock.now()) / done * observations_needed;
            let room = if has_time { self.concurrency() - running.len() } else { 0 };
            running.extend(owners.by_ref().take(room).map(|listed| self.try_scan(listed, context)));
            let Some((owner, scanned)) = running.next().await else { break };
            done += 1;
            match scanned {
                Scanned::Differs(differing) => {
                    scans.read.insert(owner);
                    scans.differing.push(*differing);
                }
                Scanned::Done(findings) => {
                    if !findings.iter().any(|finding| finding.outcome == Outcome::Unknown || finding.is_interim()) {
                        scans.read.insert(owner);
                    }
                    report.checked += 1;
                    report.add(findings);
                }
            }
        }
        Scans { not_reached: owners.map(|listed| listed.owner).collect(), ..scans }
    }

    async fn try_scan(&self, listed: Listed<D::Desired>, context: &SweepContext<D>) -> (Owner, Scanned) {
        let owner = listed.owner.clone();
        let unknown = |failure| Scanned::Done(vec![Finding::about_owner(&owner, Outcome::Unknown, failure)]);
        let scanned = self.scan(listed, context).await.unwrap_or_else(unknown);
        (owner, scanned)
    }

    /// Stores the stop before the sweep's first write, and returns it if it is in force.
    async fn watch_for_mass_drift(
        &self,
        scans: &Scans,
        listed: &BTreeSet<Owner>,
        position: &mut SweepPosition,
        context: &SweepContext<D>,
    ) -> Result<Option<Stop>> {
        let (Ok(policy), Mode::Enforce) = (&context.controls.policy, self.settings.mode) else { return Ok(None) };
        position.count(scans);
        let is_resolved = |owner: &Owner| !listed.contains(owner) || position.is_clear(owner, scans, &context.controls);
        let next = |earlier| Stop::after(earlier, &position.tally, is_resolved, policy.mass_drift, context.clock.now());
        Ok(self.store.update_stop(D::INFO.name, next).await?.filter(|stop| stop.cleared_by.is_none()))
    }

    /// Returns the owners that there was no time for.
    async fn reconcile_all(
        &self,
        mut differing: Vec<DifferingOwner>,
        context: &SweepContext<D>,
        report: &mut Report,
    ) -> Vec<Owner> {
        let stage = |it: &DifferingOwner| it.stage(&context.controls);
        differing.sort_by_key(|it| (stage(it), it.owner.clone()));

        // Not the scans' cache, since writes depend on these lookups.
        let lookups = recent_lookups(context.clock);
        let (mut queue, mut running, mut latest) = (differing.into_iter().peekable(), FuturesUnordered::new(), None);
        loop {
            while running.len() < self.concurrency()
                && (latest.is_none() || !spare_time(context.clock).is_zero())
                && let Some(next) = queue.next_if(|next| running.is_empty() || latest == Some(stage(next)))
            {
                latest = Some(stage(&next));
                running.push(async {
                    let owner = next.owner.clone();
                    let findings = self.reconcile_differing(next, &lookups, context.clock).await;
                    findings.unwrap_or_else(|failure| vec![Finding::about_owner(&owner, Outcome::Unknown, failure)])
                });
            }
            let Some(findings) = running.next().await else { return queue.map(|left| left.owner).collect() };
            report.checked += 1;
            report.add(findings);
        }
    }
}

async fn keep_alive(lock: &mut Lock<'_>) -> Result<()> {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        lock.extend().await?;
    }
}

/// What is left beyond the time to finish one owner.
fn spare_time(clock: Clock) -> Duration {
    clock.remaining().saturating_sub(TIME_FOR_AN_OWNER.min(clock.budget() / 3))
}
