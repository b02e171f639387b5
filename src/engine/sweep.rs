//! The sweep: every owner is read without a lock, and then those that differ go down the path.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    Domain, Engine, Listed, Survey, attribution,
    glance::{Differing, Glance, Shared},
    pass::Prior,
};
use crate::{
    clock::{Clock, elapsed},
    drift::{Remedy, State},
    failure::Result,
    owner::Owner,
    pace,
    policy::{Mode, Stop, Tally},
    report::{Blame, Finding, Outcome, Report, Rule},
    state::{Claim, Cycle, Lock, SweepPosition},
    trigger::SweepStart,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// No owner is started with less time left than this, or than a third of the whole.
const TIME_FOR_AN_OWNER: Duration = Duration::from_secs(60);
/// To confirm, to read back, and one to spare.
const LOOKS_PER_REPAIR: u32 = 3;
/// How long a change that led to no owner waits for a sweep that could read them all.
const UNCLAIMED_CHANGE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// What the looks without a lock have found.
#[derive(Default)]
struct Glances {
    differing: Vec<Differing>,
    /// Those that could be judged.
    read: BTreeSet<Owner>,
    not_reached: BTreeSet<Owner>,
}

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
                swept = pace::capped(true, self.sweep_once(&cluster, clock)) => swept,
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
        let (resumed, dossier, abandoned, controls) = futures::try_join!(
            self.store.sweep_position(&sweeper),
            self.store.dossier::<()>(&sweeper),
            self.store.abandoned_locks(started_at),
            self.control.read(clock),
        )?;
        let (directory, controls) = (D::Directory::default(), Arc::new(controls));
        let shared = Shared {
            directory,
            changes: dossier.open,
            abandoned,
            controls,
            lookups: attribution::lookups(clock),
            clock,
        };
        let mut report = Report::default();
        let survey = clock.in_time(self.domain.survey(&shared.directory)).await;
        let is_listed = |owner: &&Owner| survey.iter().flat_map(|it| &it.owners).any(|listed| listed.owner == **owner);
        for owner in shared.abandoned.iter().filter(|it| D::REPAIRS.contains(&it.kind) && !is_listed(it)) {
            report.add(self.tell_of_abandoned_writes(owner, clock).await?);
        }
        let Survey { mut owners, orphans, unread } = match survey {
            Ok(survey) => survey,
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
        let glances = self.glance_at_all(owners, &shared, &mut report).await;
        let stop = self.watch_for_mass_drift(&glances, &listed, &mut position, &shared).await?;
        let unconfirmed = self.confirm_all(glances.differing, &shared, &mut report).await;
        report.findings.sort_by(|a, b| a.owner.cmp(&b.owner));
        let holds = shared.controls.holds.iter().map(|hold| &hold.scope);
        let in_use =
            holds.filter(|scope| report.findings.iter().any(|it| scope.covers(&it.owner) && may_hide_drift(it)));
        position.so_far.holds_in_use.extend(in_use.cloned());

        let mut unowned = unread;
        unowned.extend(
            stop.map(|stop| Finding::about_owner(cluster, Outcome::Deferred, stop.reason()).under(Rule::MASS_DRIFT)),
        );
        for (owner, drift) in &orphans {
            let Remedy::Report(reason) = &drift.remedy else { continue };
            let blame = Blame::of(drift.explanation(&shared.changes));
            unowned.push(Finding::about_drift(owner, drift, blame, Outcome::Reported, reason));
        }
        self.store.tell_once(&sweeper, cluster, clock.now(), &unowned, &self.settings.channels()).await?;
        report.add(unowned);
        position.so_far.unknown_owners += report.unknown_owners();
        report.complete &= position.so_far.unknown_owners == 0;

        let left = glances.not_reached.len() + unconfirmed.len();
        if left > 0 {
            position.advance(&listed, glances.not_reached, unconfirmed);
            self.store.set_sweep_position(&sweeper, Some(&position), clock.now()).await?;
            report.complete = false;
            let reason = format!("the sweep ran out of time with {left} owners left; the next one goes on from there");
            report.add([Finding::about_owner(cluster, Outcome::Deferred, reason)]);
            return Ok(report);
        }
        let cycle = Cycle { owners: listed.len(), ..position.so_far };
        self.store.finish_cycle(D::NAME, &cycle, clock.now()).await?;
        if is_resumed {
            self.store.set_sweep_position(&sweeper, None, clock.now()).await?;
        }
        let were_all_read = report.complete && !report.findings.iter().any(Finding::is_interim);
        let dealt_with = shared.changes.iter().filter(|change| {
            (were_all_read || elapsed(change.at, started_at) > UNCLAIMED_CHANGE_LIFETIME)
                && (!is_resumed || change.at < cycle.started_at)
                && !orphans.iter().any(|(_, drift)| drift.is_explained_by(change))
        });
        self.store.close_changes(&sweeper, dealt_with).await?;
        Ok(report)
    }

    /// For an owner that has left the cluster, or while the cluster cannot be listed.
    async fn tell_of_abandoned_writes(&self, owner: &Owner, clock: Clock) -> Result<Vec<Finding>> {
        if self.store.record::<D::Memory>(owner).await?.untold.has_a_first_message()
            && let Some(lock) = self.store.lock(owner, Claim::Yield, clock).await?
        {
            return Ok(self.check(owner, lock, Prior::default(), clock).await?.findings);
        }
        Ok(Vec::new())
    }

    /// Stops in time to deal with those that differ.
    async fn glance_at_all(&self, owners: Vec<Listed<D::Desired>>, shared: &Shared<D>, report: &mut Report) -> Glances {
        let (clock, mut owners) = (shared.clock, owners.into_iter());
        let (began, mut glances, mut running, mut done) = (clock.now(), Glances::default(), FuturesUnordered::new(), 0);
        loop {
            let looks_owed = glances.differing.len() as u32 * LOOKS_PER_REPAIR;
            let has_time = done == 0 || spare_time(clock) > elapsed(began, clock.now()) / done * looks_owed;
            let room = if has_time { self.concurrency() - running.len() } else { 0 };
            running.extend(owners.by_ref().take(room).map(|listed| self.try_glance(listed, shared)));
            let Some((owner, glance)) = running.next().await else { break };
            done += 1;
            match glance {
                Glance::Differs(differing) => {
                    glances.read.insert(owner);
                    glances.differing.push(*differing);
                }
                Glance::Done(findings) => {
                    if !findings.iter().any(|finding| finding.outcome == Outcome::Unknown || finding.is_interim()) {
                        glances.read.insert(owner);
                    }
                    report.checked += 1;
                    report.add(findings);
                }
            }
        }
        Glances { not_reached: owners.map(|listed| listed.owner).collect(), ..glances }
    }

    async fn try_glance(&self, listed: Listed<D::Desired>, shared: &Shared<D>) -> (Owner, Glance) {
        let owner = listed.owner.clone();
        let glance = self.glance_at(listed, shared).await;
        let unknown = |failure| Glance::Done(vec![Finding::about_owner(&owner, Outcome::Unknown, failure)]);
        let glance = glance.unwrap_or_else(unknown);
        (owner, glance)
    }

    /// Stores the stop before the sweep's first write, and returns it if it is in force.
    async fn watch_for_mass_drift(
        &self,
        glances: &Glances,
        listed: &BTreeSet<Owner>,
        position: &mut SweepPosition,
        shared: &Shared<D>,
    ) -> Result<Option<Stop>> {
        let (Ok(policy), Mode::Enforce) = (&shared.controls.policy, self.settings.mode) else { return Ok(None) };
        let read_first = glances.read.iter().filter(|owner| position.is_ahead(owner)).count();
        let Tally { read, showing } = &mut position.tally;
        *read += read_first;
        showing.retain(|owner| !glances.read.contains(owner));
        showing.extend(glances.differing.iter().filter(|it| it.is_suspect).map(|it| it.owner.clone()));

        let tally = &position.tally;
        // A hold keeps drift from counting, and does not remove it.
        let is_held = |owner: &Owner| {
            shared.controls.holds_over(owner).next().is_some() && glances.differing.iter().any(|it| it.owner == *owner)
        };
        let is_rid_of_it = |owner: &Owner| {
            !listed.contains(owner)
                || (glances.read.contains(owner) && !tally.showing.contains(owner) && !is_held(owner))
        };
        let next = |earlier| Stop::after(earlier, tally, is_rid_of_it, policy.mass_drift, shared.clock.now());
        Ok(self.store.update_stop(D::NAME, next).await?.filter(|stop| stop.cleared_by.is_none()))
    }

    /// Returns those that there was no time for.
    async fn confirm_all(&self, mut differing: Vec<Differing>, shared: &Shared<D>, report: &mut Report) -> Vec<Owner> {
        // Kind by kind, so that a network or an export is whole before the routes that lean on it. A budget may not
        // stretch to all, though, and then access comes first.
        let is_rationed = shared.controls.has_budgets();
        let stage = |it: &Differing| (is_rationed && !it.has_access_drift, it.owner.kind);
        differing.sort_by_key(|it| (stage(it), it.owner.clone()));

        // Read anew, since a write rests on it.
        let lookups = Arc::new(attribution::lookups(shared.clock));
        let (mut queue, mut running, mut latest) = (differing.into_iter().peekable(), FuturesUnordered::new(), None);
        loop {
            while running.len() < self.concurrency()
                && (latest.is_none() || !spare_time(shared.clock).is_zero())
                && let Some(next) = queue.next_if(|next| running.is_empty() || latest == Some(stage(next)))
            {
                latest = Some(stage(&next));
                running.push(async {
                    let owner = next.owner.clone();
                    let findings = self.confirm(next, &lookups, shared.clock).await;
                    findings.unwrap_or_else(|failure| vec![Finding::about_owner(&owner, Outcome::Unknown, failure)])
                });
            }
            let Some(findings) = running.next().await else { return queue.map(|left| left.owner).collect() };
            report.checked += 1;
            report.add(findings);
        }
    }

    /// An owner's look has about five calls in flight; more owners would only queue at the cap.
    pub(super) fn concurrency(&self) -> usize {
        (self.settings.call_rate.get() as usize / 5).clamp(1, 32)
    }
}

/// Whether an expired hold over this finding's owner may still be keeping traffic where it is.
fn may_hide_drift(finding: &Finding) -> bool {
    match finding.outcome {
        Outcome::Repaired | Outcome::Replaced => false,
        Outcome::Reported => finding.drift != Some(State::Extra),
        Outcome::Requested | Outcome::Held | Outcome::Deferred | Outcome::Failed | Outcome::Unknown => true,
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
