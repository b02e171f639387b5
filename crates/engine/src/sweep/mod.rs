//! The sweep: it lists a domain's owners, chooses those to read, and stores what the next sweep needs.

mod progress;
mod scan;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use undrift_core::{
    check::CheckRequest,
    domain::ReadDepth,
    failure::Result,
    model::{Finding, Outcome, Owner, Rule},
    policy::Mode,
    report::Report,
    sweep::{LastReads, Selection, SweepCycle, SweepPosition, SweepStart, orphan_finding, spec_version},
    time::elapsed,
};
use undrift_platform::{
    clock::Clock,
    rate_limit,
    store::{Claim, Lock},
};

pub use self::progress::{OnRepair, spare_time};
use self::scan::SweepContext;
use crate::{
    domain::{Domain, Listed, OwnerList},
    engine::Engine,
    history::recent_lookups,
    write::LockedOwner,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// How long a change with no known owner waits for every owner to be read.
const UNCLAIMED_CHANGE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

impl<D: Domain> Engine<D> {
    pub async fn sweep(&self, start: SweepStart, on_repair: &OnRepair<'_>, clock: Clock) -> Result<Report> {
        let (cluster, sweeper) = (Owner::cluster(&self.settings.cluster), self.sweeper());
        let lock = match start {
            SweepStart::PartialTick | SweepStart::FullTick => self.store.lock(&sweeper, Claim::Yield, clock).await?,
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
                swept = rate_limit::capped(true, Box::pin(self.sweep_once(start, on_repair, clock))) => swept,
                Err(failure) = keep_alive(&mut lock) => Err(failure),
            };
            let released = lock.release().await;
            report.supersede(swept?);
            if released? || spare_time(clock).is_zero() {
                return Ok(report);
            }
        }
    }

    /// Has the sweeps read every owner from now on, until one has.
    pub async fn set_all_due(&self, clock: Clock) -> Result<()> {
        self.store.set_due(&self.sweeper(), &self.sweeper(), clock.now()).await
    }

    async fn sweep_once(&self, start: SweepStart, on_repair: &OnRepair<'_>, clock: Clock) -> Result<Report> {
        let (started_at, sweeper, cluster) = (clock.now(), self.sweeper(), Owner::cluster(&self.settings.cluster));
        let (resumed, stored_pages, mut due, owner_state, abandoned, controls) = futures::try_join!(
            self.store.sweep_position(&sweeper),
            self.store.last_reads(&sweeper),
            self.store.due_owners(&sweeper),
            self.store.owner_state::<()>(&sweeper),
            self.store.abandoned_locks(started_at),
            self.control.read(clock),
        )?;
        let (listings, lookups) = (D::Listings::default(), recent_lookups(clock));
        let (changes, controls) = (owner_state.open, Arc::new(controls));
        let context = SweepContext { listings, changes, abandoned, controls, lookups, clock };
        let all_due_since = due.remove(&sweeper);
        let is_partial = start == SweepStart::PartialTick && resumed.is_none() && all_due_since.is_none();

        let mut report = Report::default();
        // With several clusters, each would otherwise read the tags of all the others' resources.
        let depth =
            if is_partial || self.settings.has_several_clusters() { ReadDepth::UseTagIndex } else { ReadDepth::Full };
        let Some(OwnerList { owners, orphans, unread }) = self.list_for_sweep(depth, &context, &mut report).await?
        else {
            return Ok(report);
        };
        let enforces = [self.settings.mode, self.settings.sweep_mode].map(|mode| mode == Mode::Enforce);
        let rules = (&context.controls.policy_version, enforces);
        let version = |it: &Listed<_>| {
            (it.owner.clone(), it.spec.read(|declared| spec_version(declared, &it.hints, &rules, started_at)))
        };
        let listed: BTreeMap<Owner, String> = owners.iter().map(version).collect();

        let resumed_from = resumed.as_ref().map(SweepPosition::started_at);
        let mut position = resumed.unwrap_or_else(|| SweepPosition::start(started_at));
        let mut reads = LastReads::from_pages(&stored_pages);
        reads.retain(|owner| listed.contains_key(owner));
        position.migrate(listed.keys(), &mut reads);
        let stopped = context.controls.stop.iter().flat_map(|stop| &stop.owners);
        let requested = BTreeSet::from_iter(due.keys().chain(&context.abandoned).chain(stopped).cloned());
        let everything =
            || Selection::everything(listed.keys(), &reads, resumed_from.and(resumed_from.max(all_due_since)));
        let selection = match start {
            _ if is_partial => Selection::for_tick(&listed, &reads, &requested, self.settings.schedule(), started_at),
            SweepStart::PartialTick | SweepStart::FullTick => everything().with_unfinished(&reads, &requested),
            SweepStart::Requested | SweepStart::SharedCheck => everything(),
        };

        let swept = self.check_owners(owners, selection, position.tally, &context, on_repair).await?;
        if swept.concerns_others && swept.results.len() < listed.len() {
            self.set_all_due(clock).await?;
            // Marking our own lock has this sweep go round again.
            self.store.lock(&sweeper, Claim::Mark, clock).await?;
        }
        position.tally = swept.tally;
        for (owner, result) in &swept.results {
            reads.note(owner, started_at, &listed[owner], *result);
        }
        report = report.and(swept.report);
        report.findings.sort_by(|a, b| a.owner.cmp(&b.owner));

        let mut unowned = unread;
        let unknown_besides_owners = usize::from(!unowned.is_empty());
        let stopped = swept.stop.map(|stop| Finding::about_owner(&cluster, Outcome::Deferred, stop.reason()));
        unowned.extend(stopped.map(|finding| finding.with_rule(Rule::MASS_DRIFT)));
        unowned.extend(orphans.iter().filter_map(|orphan| orphan_finding(orphan, &context.changes)));
        self.store.enqueue_once(&sweeper, &cluster, clock.now(), &unowned, &self.settings.channels()).await?;
        report.add(unowned);

        self.store.set_last_reads(&sweeper, &stored_pages, &reads.pages(), clock.now()).await?;
        let served = due.iter().filter(|(it, _)| swept.results.contains_key(it) || !listed.contains_key(it));
        self.store.clear_due(&sweeper, served).await?;
        if swept.left > 0 {
            if !is_partial {
                self.store.set_sweep_position(&sweeper, &position, clock.now()).await?;
            }
            let left = swept.left;
            let reason = format!("the sweep ran out of time with {left} owners left; the next one goes on from there");
            report.add([Finding::about_owner(&cluster, Outcome::Deferred, reason)]);
            report.complete = false;
        } else if resumed_from.is_some() {
            self.store.clear_sweep_position(&sweeper).await?;
        }

        if let Some(cycle) = reads.cycle(listed.len(), &context.controls.holds, started_at) {
            let cycle = SweepCycle { unknown_owners: cycle.unknown_owners + unknown_besides_owners, ..cycle };
            self.store.finish_cycle(D::INFO.name, &cycle, clock.now()).await?;
            let served = all_due_since.filter(|since| *since <= cycle.started_at);
            self.store.clear_due(&sweeper, served.iter().map(|since| (&sweeper, since))).await?;
            report.complete &= cycle.unknown_owners == 0;
            let were_all_read = report.complete && !report.findings.iter().any(Finding::is_interim);
            let dealt_with = context.changes.iter().filter(|change| {
                (were_all_read || elapsed(change.at, started_at) > UNCLAIMED_CHANGE_LIFETIME)
                    && (cycle.started_at == started_at || change.at < cycle.started_at)
                    && !orphans.iter().any(|(_, drift)| drift.is_explained_by(change))
            });
            self.store.close_changes(&sweeper, dealt_with).await?;
        }
        Ok(report)
    }

    /// `None`, with a finding in `report`, if the owners cannot be listed.
    async fn list_for_sweep(
        &self,
        depth: ReadDepth,
        context: &SweepContext<D>,
        report: &mut Report,
    ) -> Result<Option<OwnerList<D>>> {
        let list = context.clock.in_time(self.domain.list(&context.listings, depth)).await;
        let is_listed = |owner: &&Owner| list.iter().flat_map(|it| &it.owners).any(|listed| listed.owner == **owner);
        let is_repaired_here = |owner: &&Owner| D::INFO.repairs() && D::INFO.kinds.contains(&owner.kind);
        for owner in context.abandoned.iter().filter(|owner| is_repaired_here(owner) && !is_listed(owner)) {
            report.add(self.report_abandoned_writes(owner, context.clock).await?);
        }
        let cluster = Owner::cluster(&self.settings.cluster);
        Ok(list.map_err(|failure| report.add([Finding::about_owner(&cluster, Outcome::Unknown, failure)])).ok())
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
}

async fn keep_alive(lock: &mut Lock<'_>) -> Result<()> {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        lock.extend().await?;
    }
}
