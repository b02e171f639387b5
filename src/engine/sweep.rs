//! The sweep: every owner is read without a lock, and those that differ go down the path.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, future::ready, stream};

use super::{
    Declared, Domain, Engine, Listed, Survey,
    pass::{Ending, Pass, Prior},
};
use crate::{
    change::Change,
    clock::{Clock, elapsed},
    drift::Remedy,
    failure::Result,
    owner::Owner,
    report::{Blame, Finding, Outcome, Report},
    state::{Claim, Lock, SweepPosition},
    trigger::SweepStart,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(200);
/// An event's repair seldom holds an owner's lock for longer.
const OWNER_LOCK_WAIT: Duration = Duration::from_secs(5);
/// No owner is started with less time left than this, or than a third of the whole.
const TIME_FOR_AN_OWNER: Duration = Duration::from_secs(60);
/// How long a change that led to no owner waits for a sweep that could read them all.
const UNCLAIMED_CHANGE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// What all of one sweep's owners share.
struct Shared<D: Domain> {
    directory: D::Directory,
    /// Changes that led to no owner, and may explain anyone's drift.
    changes: Vec<Change>,
    abandoned: Vec<Owner>,
    clock: Clock,
}

impl<D: Domain> Engine<D> {
    pub async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        let (cluster, sweeper) = (Owner::cluster(&self.settings.cluster), self.sweeper());
        let lock = match start {
            SweepStart::Scheduled => self.store.lock(&sweeper, Claim::Yield, clock).await?,
            SweepStart::SharedCheck => self.store.lock(&sweeper, Claim::Mark, clock).await?,
            SweepStart::Requested => self.await_lock(&sweeper, Claim::Yield, clock.budget() / 2, clock).await?,
        };
        let mut report = Report::default();
        let Some(mut lock) = lock else {
            report.complete = false;
            report.add([Finding::about_owner(&cluster, Outcome::Deferred, "another sweep is running")]);
            return Ok(report);
        };
        loop {
            let swept = tokio::select! {
                swept = self.pace.during(self.sweep_once(&cluster, clock)) => swept,
                Err(failure) = keep_alive(&mut lock) => Err(failure),
            };
            let released = lock.release().await;
            report.supersede(swept?);
            if released? || !has_time_for_an_owner(clock) {
                return Ok(report);
            }
        }
    }

    async fn sweep_once(&self, cluster: &Owner, clock: Clock) -> Result<Report> {
        let (started_at, sweeper) = (clock.now(), self.sweeper());
        let (resumed, dossier, abandoned) = futures::try_join!(
            self.store.sweep_position(&sweeper),
            self.store.dossier::<D::Memory>(&sweeper),
            self.store.abandoned_locks(started_at),
        )?;
        let shared = Shared { directory: D::Directory::default(), changes: dossier.open, abandoned, clock };
        let mut report = Report::default();
        let Survey { mut owners, orphans, unread } = match clock.in_time(self.domain.survey(&shared.directory)).await {
            Ok(survey) => survey,
            Err(failure) => {
                report.add([Finding::about_owner(cluster, Outcome::Unknown, failure)]);
                return Ok(report);
            }
        };

        owners.retain(|listed| resumed.as_ref().is_none_or(|position| listed.owner > position.after));
        owners.sort_by(|a, b| a.owner.cmp(&b.owner));
        let stopped_after = self.sweep_owners(owners, &shared, &mut report).await;
        report.add(unread);
        for (owner, drift) in &orphans {
            let Remedy::Report(reason) = &drift.remedy else { continue };
            let blame = Blame::of(drift.explanation(&shared.changes));
            report.add([Finding::about_drift(owner, drift, blame, Outcome::Reported, reason)]);
        }

        report.complete &= resumed.as_ref().is_none_or(|position| position.complete_so_far);
        let cycle_started_at = resumed.as_ref().map(|position| position.started_at);
        if let Some(after) = stopped_after {
            let reason = format!("the sweep ran out of time after {after}; the next one goes on from there");
            let started_at = cycle_started_at.unwrap_or(started_at);
            let position = SweepPosition { after, started_at, complete_so_far: report.complete };
            self.store.set_sweep_position(&sweeper, Some(&position), clock.now()).await?;
            report.complete = false;
            report.add([Finding::about_owner(cluster, Outcome::Deferred, reason)]);
            return Ok(report);
        }
        if resumed.is_some() {
            self.store.set_sweep_position(&sweeper, None, clock.now()).await?;
        }
        let were_all_read =
            report.complete && report.findings.iter().all(|finding| finding.outcome != Outcome::Deferred);
        let dealt_with = shared.changes.iter().filter(|change| {
            (were_all_read || elapsed(change.at, started_at) > UNCLAIMED_CHANGE_LIFETIME)
                && cycle_started_at.is_none_or(|started_at| change.at < started_at)
                && !orphans.iter().any(|(_, drift)| drift.is_explained_by(change))
        });
        self.store.close_changes(&sweeper, dealt_with).await?;
        Ok(report)
    }

    /// Returns the last owner that was checked, if time ran out before the rest.
    async fn sweep_owners(
        &self,
        owners: Vec<Listed<D::Desired>>,
        shared: &Shared<D>,
        report: &mut Report,
    ) -> Option<Owner> {
        // An owner's look has about five calls in flight; more owners would only queue at the cap.
        let concurrency = (self.settings.call_rate.get() as usize / 5).clamp(1, 32);
        let mut owners = owners.into_iter().peekable();
        let mut last_started: Option<Owner> = None;
        // Kind by kind, so that a network or an export is whole before the routes that lean on it.
        while let Some(kind) = owners.peek().map(|listed| listed.owner.kind) {
            let startable = std::iter::from_fn(|| {
                let may_start = last_started.is_none() || has_time_for_an_owner(shared.clock);
                let listed = owners.next_if(|listed| may_start && listed.owner.kind == kind)?;
                last_started = Some(listed.owner.clone());
                Some(listed)
            });
            let checks = stream::iter(startable).map(|listed| async {
                let owner = listed.owner.clone();
                let findings = self.sweep_owner(listed, shared).await;
                findings.unwrap_or_else(|failure| vec![Finding::about_owner(&owner, Outcome::Unknown, failure)])
            });
            (checks.buffer_unordered(concurrency))
                .for_each(|findings| {
                    report.checked += 1;
                    report.add(findings);
                    ready(())
                })
                .await;
            if owners.peek().is_some() && !has_time_for_an_owner(shared.clock) {
                return last_started;
            }
        }
        report.findings.sort_by(|a, b| a.owner.cmp(&b.owner));
        None
    }

    async fn sweep_owner(
        &self,
        Listed { owner, declared, hints }: Listed<D::Desired>,
        shared: &Shared<D>,
    ) -> Result<Vec<Finding>> {
        let clock = shared.clock;
        let prior = Prior { hints, ..Prior::default() };
        let mut pass =
            Pass::new(self, &owner, self.store.dossier(&owner).await?, prior, self.settings.sweep_mode, clock);
        let ending = glance(&mut pass, declared, &shared.directory).await;

        let drifts = match &ending {
            Ending::Looked { rulings, .. } => rulings.iter().map(|ruling| &ruling.drift).collect(),
            Ending::Absent | Ending::Inconclusive { .. } => Vec::new(),
        };
        let explaining: Vec<&Change> = drifts.iter().filter_map(|drift| drift.explanation(&shared.changes)).collect();
        if explaining.is_empty()
            && !drifts.iter().any(|drift| drift.breaks_sync())
            && !shared.abandoned.contains(&owner)
        {
            return self.record_glance(pass, ending).await;
        }

        let mut handed_over = BTreeSet::new();
        for change in explaining.iter().filter(|change| handed_over.insert(&change.id)) {
            self.store.open_change(&owner, change, clock.now()).await?;
        }
        let claim = if explaining.is_empty() { Claim::Yield } else { Claim::Mark };
        match self.await_lock(&owner, claim, OWNER_LOCK_WAIT, clock).await? {
            Some(lock) => Ok(self.check(&owner, lock, pass.into_prior(), clock).await?.findings),
            None => Ok(vec![Finding::about_owner(
                &owner,
                Outcome::Deferred,
                "it differs, and another invocation is checking it",
            )]),
        }
    }

    /// Stores what a look that found nothing to repair has learned, unless someone has looked since.
    async fn record_glance(&self, mut pass: Pass<'_, D>, ending: Ending<D::Step>) -> Result<Vec<Finding>> {
        let (owner, clock) = (pass.owner, pass.clock);
        // The survey's spec may be minutes old, so it does not get to replace the one in the record.
        let is_of_stored_spec = pass.is_of_stored_spec(&ending);
        let mut conclusion = pass.conclude(ending);
        if pass.has_news(&conclusion)
            && let Some(mut lock) = self.store.lock(owner, Claim::Yield, clock).await?
        {
            let is_current = is_of_stored_spec && !lock.is_marked() && self.store.dossier(owner).await? == pass.stored;
            if is_current {
                pass.commit(&conclusion, &mut lock).await?;
            }
            if !(is_current && lock.release().await?) {
                conclusion.findings = self.check(owner, lock, pass.into_prior(), clock).await?.findings;
            }
        }
        Ok(conclusion.findings)
    }

    async fn await_lock(
        &self,
        owner: &Owner,
        claim: Claim,
        patience: Duration,
        clock: Clock,
    ) -> Result<Option<Lock<'_>>> {
        let give_up_at = clock.remaining().saturating_sub(patience);
        loop {
            let lock = self.store.lock(owner, claim, clock).await?;
            if lock.is_some() || claim == Claim::Mark || clock.remaining() <= give_up_at {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
}

/// One look, with no lock and no write.
async fn glance<D: Domain>(
    pass: &mut Pass<'_, D>,
    declared: Declared<D::Desired>,
    directory: &D::Directory,
) -> Ending<D::Step> {
    let wants = match Ending::unless_wanted(Ok(declared)) {
        Ok(wants) => wants,
        Err(ending) => return ending,
    };
    pass.take_up(&wants);
    let began = pass.clock.now();
    match pass.observe(&wants, directory).await {
        Ok(live) => {
            let assessment = pass.assess(&wants, &live);
            let cut_short = assessment.cut_short;
            Ending::Looked { rulings: pass.rule(&wants, assessment), began, cut_short }
        }
        Err(failure) => Ending::unknown(failure),
    }
}

async fn keep_alive(lock: &mut Lock<'_>) -> Result<()> {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        lock.extend().await?;
    }
}

fn has_time_for_an_owner(clock: Clock) -> bool {
    clock.remaining() > TIME_FOR_AN_OWNER.min(clock.budget() / 3)
}
