//! `keep`: sets a hold, and writes back the values that a revert took away.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use undrift_core::{
    check::{CheckRequest, CheckState, POLL, Purpose},
    domain::{Declared, DesiredState, readable_steps},
    failure::{Failure, Result},
    forecast::RecordedCheck,
    model::{Change, Class, Drift, Finding, Outcome, Rule},
    policy::{Authority, Hold, Mode, Period, Scope},
    report::{Notification, Report},
    time::MAX_READ_LAG,
};
use undrift_platform::{
    clock::Clock,
    store::{Claim, Entry, Store},
};

use crate::{
    control::ShortText,
    domain::{Domain, WriteLease},
    engine::Engine,
    reconcile::LOCK_WAIT,
    write::LockedOwner,
};

const SHORTEST_PREFIX: usize = 4;
/// One actor's traffic changes to one owner are kept together if they are this close.
const FAILOVER_WINDOW: Duration = Duration::from_mins(2);
/// For how long AWS may be too busy for the write.
const MAX_WAIT_WHILE_BUSY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "action", rename = "keep", deny_unknown_fields)]
pub struct Keep {
    /// The id in a revert's message, or its start.
    pub change: ShortText,
    pub by: ShortText,
    pub r#for: Option<Period>,
    pub reason: Option<ShortText>,
    #[serde(default)]
    pub dry_run: bool,
}

impl Keep {
    /// What was reverted of that change, and then of the calls that made one failover with it.
    pub async fn reverts(&self, store: &Store) -> Result<Vec<Finding>> {
        let ShortText(prefix) = &self.change;
        if prefix.len() < SHORTEST_PREFIX {
            let problem = format!("{prefix:?} is too short; give {SHORTEST_PREFIX} characters of the id or more");
            return Err(Failure::invalid(problem));
        }
        let reverts = store.reverts(prefix).await?;
        let ids = Vec::from_iter(BTreeSet::from_iter(reverts.iter().filter_map(|it| it.keep.as_deref())));
        match ids.len() {
            1 => with_the_rest_of_the_failover(reverts, store).await,
            0 => Err(Failure::invalid(format!(
                "undrift has reverted no change {prefix:?} that it can write back; see `undrift history` for the id, \
                 or set a hold and make the change again"
            ))),
            _ => Err(Failure::invalid(format!(
                "{prefix:?} starts several ids; give more of one: {}",
                ids[..ids.len().min(10)].join(", ")
            ))),
        }
    }
}

/// Half of a failover, such as one dial of two, can leave the traffic with nowhere to go.
async fn with_the_rest_of_the_failover(mut reverts: Vec<Finding>, store: &Store) -> Result<Vec<Finding>> {
    let moves_traffic = |it: &Finding| matches!(it.class, Some(Class::Traffic | Class::Targets));
    let Some(first) = reverts.iter().find(|it| moves_traffic(it)).cloned() else { return Ok(reverts) };
    let is_part = |it: &Finding| {
        let apart = it.blame.changed_at.zip(first.blame.changed_at).map(|(a, b)| a.duration_since(b).unsigned_abs());
        it.keep.is_some()
            && moves_traffic(it)
            && it.blame.actor == first.blame.actor
            && apart.is_some_and(|it| it <= FAILOVER_WINDOW)
    };
    // The latest first, since a field takes one value.
    for line in store.read_journal(Some(&first.owner)).await?.into_iter().rev() {
        let Entry::Finding(other) = line.entry else { continue };
        let has_its_field = |it: &Finding| {
            it.resource == other.resource
                && it.differences.iter().any(|own| other.differences.iter().any(|it| it.field == own.field))
        };
        if is_part(&other) && !reverts.iter().any(has_its_field) {
            reverts.push(*other);
        }
    }
    Ok(reverts)
}

impl<D: Domain> Engine<D> {
    /// `reverts` are one owner's, and there is at least one.
    pub async fn keep(&self, request: &Keep, reverts: &[Finding], clock: Clock) -> Result<Report> {
        let owner = &reverts[0].owner;
        if self.settings.mode == Mode::Audit {
            return Err(Failure::invalid(
                "the stack is in audit mode and writes nothing, so make the change again yourself",
            ));
        }
        let (ShortText(by), id, now) = (&request.by, reverts[0].keep.clone().unwrap_or_default(), clock.now());
        let reason = request.reason.clone().map_or(format!("keeping the change {id}"), |ShortText(reason)| reason);
        let until = now + request.r#for.map_or(self.settings.break_glass_hold, |period| period.0);
        let hold = Hold { kept_change: Some(id), ..Hold::new(Scope::Owner(owner.clone()), by, &reason, now, until) };

        let mut report = Report::default();
        report.checked = 1;
        if request.dry_run {
            let mut keeping = self.start_keep(reverts, clock).await?;
            let steps = keeping.steps().await?;
            report.add_plan(owner, readable_steps(&steps, &keeping.check.record.memory));
            report.add(reverts.to_vec());
            report.message = Some(format!("{owner} would be held until {until:.0}."));
            return Ok(report);
        }
        // First, so that the change can be made again by hand if the rest fails.
        report.message = Some(self.control.hold(&hold).await?);
        let lock = self.store.await_lock(owner, Claim::Yield, LOCK_WAIT, clock).await?;
        let lock = lock.ok_or_else(|| {
            Failure::invalid(format!("{owner} is held now, but undrift is still at work on it; run this again"))
        })?;
        let mut locked = LockedOwner::new(self, owner, lock, clock);
        let written = Box::pin(locked.write_back(&hold, reverts, &mut report)).await;
        // No event tells of our own write.
        self.store.set_due(&self.sweeper(), owner, clock.now()).await?;
        locked.lock.leave().await?;
        written.map_err(|failure| Failure {
            message: format!("{owner} is held now, but its values were not written back: {failure}"),
            ..failure
        })?;
        Ok(report)
    }

    async fn start_keep<'a>(&'a self, reverts: &'a [Finding], clock: Clock) -> Result<KeepRun<'a, D>> {
        let owner = &reverts[0].owner;
        let desired = clock.in_time(self.domain.desired(owner));
        let (stored, controls, declared) =
            futures::try_join!(self.store.owner_state(owner), self.control.peek(clock), desired)?;
        let spec = match declared {
            Declared::Desired(DesiredState { why_partial: Some(reason), .. }) | Declared::SetAside { reason, .. } => {
                return Err(Failure::invalid(reason));
            }
            Declared::Desired(spec) => spec,
            Declared::Absent => return Err(Failure::invalid(format!("{owner} is no longer in the cluster"))),
        };
        let setup = self.setup(Purpose::Reconcile, Authority::Person, clock);
        let check = CheckState::new(&self.domain, owner, setup, CheckRequest::default(), stored, controls.into());
        Ok(KeepRun { engine: self, reverts, check, spec, drifts: Vec::new(), clock })
    }
}

impl<D: Domain> LockedOwner<'_, D> {
    async fn write_back(&mut self, hold: &Hold, reverts: &[Finding], report: &mut Report) -> Result<()> {
        let Self { engine, owner, clock, .. } = *self;
        let mut keeping = engine.start_keep(reverts, clock).await?;
        let steps = keeping.steps().await?;
        report.add_plan(owner, readable_steps(&steps, &keeping.check.record.memory));
        let ended = |outcome, reason: &str| {
            let end = |it: &Finding| {
                Finding { keep: None, repaired_at: None, was_held: false, ..it.clone() }.with_outcome(outcome, reason)
            };
            Vec::from_iter(reverts.iter().map(|it| end(it).with_rule(Rule::KEPT_BY_REQUEST)))
        };
        if steps.is_empty() {
            report.add(ended(Outcome::Held, &format!("AWS has these values already, under {hold}")));
            return Ok(());
        }
        // Only an actor's name depends on it, so it must not stop the write.
        let changes = self.reopen_changes(&keeping).await.unwrap_or_else(|failure| {
            tracing::error!(%owner, error = failure.message, "the kept change may lose its actor");
            Vec::new()
        });
        keeping.check.record.moves.forget_reverts();
        self.save(&mut keeping.check).await?;
        // Queued before the write, so that it is reported even after a crash.
        let (store, channels, now) = (&engine.store, engine.settings.channels(), clock.now());
        let announced = ended(Outcome::Held, &format!("kept on request, by writing these values back, under {hold}"));
        let notifications = Notification::for_findings(owner, now, &announced, &channels);
        let planned = steps.iter().map(ToString::to_string).collect();
        store.journal_plan(owner, now, planned, announced, RecordedCheck::default()).await?;
        store.put_notifications(&notifications).await?;
        match keeping.write_until_kept(steps, self).await {
            Ok(()) => {
                let kept = ended(Outcome::Held, &format!("written back and read back, under {hold}"));
                // The values are in AWS whatever the table says, and the next check brings it up to date.
                if let Err(failure) = self.record_as_kept(keeping, &kept, &changes).await {
                    tracing::error!(%owner, error = failure.message, "kept, but not recorded");
                }
                report.add(kept);
            }
            Err(failure) => {
                let failed = ended(Outcome::Failed, &format!("it is held, but was not written back: {failure}"));
                store.enqueue(owner, clock.now(), &failed, &channels).await?;
                report.add(failed);
            }
        }
        Ok(())
    }

    async fn reopen_changes(&self, keeping: &KeepRun<'_, D>) -> Result<Vec<Change>> {
        let (store, mut changes) = (&self.engine.store, Vec::new());
        let blamed = keeping.reverts.iter().filter_map(|it| it.blame.changed_at.zip(it.blame.change.as_deref()));
        for (at, id) in BTreeSet::from_iter(blamed) {
            let journalled = store.journalled_change(self.owner, at, id).await?;
            let Some(change) = journalled.and_then(|it| keeping.check.to_reopen(it)) else { continue };
            store.open_change(self.owner, &change, self.clock.now()).await?;
            changes.push(change);
        }
        Ok(changes)
    }

    async fn record_as_kept(
        &mut self,
        mut keeping: KeepRun<'_, D>,
        kept: &[Finding],
        changes: &[Change],
    ) -> Result<()> {
        self.lock.extend().await?;
        for finding in kept {
            self.engine.store.journal(self.owner, self.clock.now(), Entry::Finding(finding.clone().into())).await?;
        }
        keeping.check.note_kept(keeping.drifts, keeping.reverts, changes, self.clock.now());
        self.save(&mut keeping.check).await
    }

    async fn apply_all(&mut self, steps: &[D::Step]) -> Result<()> {
        for step in steps {
            let lease = WriteLease::take(&mut self.lock).await?;
            self.apply(step, &lease).await?;
        }
        Ok(())
    }
}

struct KeepRun<'a, D: Domain> {
    engine: &'a Engine<D>,
    reverts: &'a [Finding],
    check: CheckState<'a, D>,
    spec: DesiredState<D::Desired>,
    /// Of the latest observation.
    drifts: Vec<Drift<D::Step>>,
    clock: Clock,
}

impl<D: Domain> KeepRun<'_, D> {
    async fn steps(&mut self) -> Result<Vec<D::Step>> {
        let subject = self.check.begin_observation(&self.spec, self.clock.now());
        let live = self.clock.in_time(self.engine.domain.observe(&subject, &D::Listings::default())).await?;
        let diff = self.check.diff(&self.spec, &live, self.clock.now());
        if diff.is_not_ours {
            return Err(Failure::invalid("its resources are no longer this cluster's"));
        }
        self.drifts = diff.drifts;
        D::steps_to_keep(&live, &diff.memory, self.reverts)
    }

    /// Reads again after each round. A round is written again only after a transient failure.
    async fn write_until_kept(&mut self, mut steps: Vec<D::Step>, locked: &mut LockedOwner<'_, D>) -> Result<()> {
        let (began, mut outcome) = (Instant::now(), None::<(Result<()>, Instant)>);
        while !steps.is_empty() {
            match &outcome {
                Some((Ok(()), at)) if at.elapsed() < MAX_READ_LAG => {}
                Some((Ok(()), _)) => return Err(Failure::new("AWS accepted the write, and it still differs")),
                Some((Err(failure), _)) if !failure.is_transient() || began.elapsed() > MAX_WAIT_WHILE_BUSY => {
                    return Err(failure.clone());
                }
                None | Some((Err(_), _)) => outcome = Some((locked.apply_all(&steps).await, Instant::now())),
            }
            steps = self.steps().await?;
            tokio::time::sleep(if steps.is_empty() { Duration::ZERO } else { POLL }).await;
        }
        Ok(())
    }
}
