//! A check's writes: to AWS, and to the table.

use undrift_core::{
    check::{CheckState, Conclusion},
    domain::Planned,
    failure::{Failure, Result},
    model::Owner,
};
use undrift_platform::{
    clock::Clock,
    rate_limit,
    store::{Entry, Lock, WRITE_TIMEOUT},
};

use crate::{
    domain::{Domain, WriteLease},
    engine::Engine,
};

/// An owner whose lock this invocation holds. Its resources and its record are written through this.
pub struct LockedOwner<'a, D> {
    pub engine: &'a Engine<D>,
    pub owner: &'a Owner,
    pub lock: Lock<'a>,
    pub clock: Clock,
}

impl<'a, D: Domain> LockedOwner<'a, D> {
    pub fn new(engine: &'a Engine<D>, owner: &'a Owner, lock: Lock<'a>, clock: Clock) -> Self {
        Self { engine, owner, lock, clock }
    }

    /// Journals the plan and queues its messages, then takes its steps up to the first that fails.
    pub async fn apply_round(&mut self, check: &mut CheckState<'_, D>, plan: &[Planned<D::Step>]) -> Result<()> {
        let Self { engine: Engine { store, control, .. }, owner, clock, .. } = *self;
        let now = clock.now();
        if !control.spend(&check.controls, owner, &check.classes_to_charge(plan), now).await? {
            return Ok(());
        }
        let steps = plan.iter().map(|planned| planned.step.to_string()).collect();
        let recorded = check.take_recorded();
        let (mut unjournalled, mut failed) = (Some((steps, check.begin_round(plan, now), recorded)), None);
        for planned in plan {
            check.begin_step(planned, clock.now());
            self.lock.extend().await?;
            let journalling = async {
                let Some((steps, overwrites, recorded)) = unjournalled.take() else { return Ok(()) };
                store.journal_plan(owner, now, steps, overwrites, recorded).await
            };
            let ((), (), holds) = futures::try_join!(journalling, self.save(check), store.holds())?;
            if !check.may_take_step(planned, &holds, clock.time()) {
                break;
            }
            let lease = WriteLease::take(&mut self.lock).await?;
            let result = self.apply(&planned.step, &lease).await;
            check.end_step(planned, &result, clock.time());
            match result {
                Ok(None) => {}
                Ok(Some(_created)) => self.save(check).await?,
                Err(failure) => {
                    failed = Some((planned, failure));
                    break;
                }
            }
        }
        check.end_round(failed);
        Ok(())
    }

    pub async fn apply(&self, step: &D::Step, lease: &WriteLease) -> Result<Option<String>> {
        tracing::info!(owner = %self.owner, %step, "writing");
        tokio::select! {
            // The timeout comes first: a process that was paused must not send a retry after its lease has expired.
            biased;
            () = tokio::time::sleep(WRITE_TIMEOUT.min(self.clock.remaining())) => {
                Err(Failure::no_answer(format!("AWS did not answer in time to: {step}")))
            }
            // A wait for the cap would only age the reads that the write rests on.
            result = rate_limit::capped(false, self.engine.domain.apply(step, lease)) => result,
        }
    }

    /// Stores how a check ended, and queues its messages.
    pub async fn commit(&mut self, check: &mut CheckState<'_, D>, conclusion: &Conclusion) -> Result<()> {
        let (Engine { store, settings, .. }, owner, now) = (self.engine, self.owner, self.clock.now());
        let new_findings = conclusion.to_send(self.lock.is_marked());
        self.lock.extend().await?;
        // A sweep keeps track of its own owners.
        if self.lock.is_marked() && conclusion.needs_another_check(&check.stored.open) {
            store.set_due(&self.engine.sweeper(), owner, now).await?;
        }
        // Before the record, since a kept move that is in the record and in no hold counts as released.
        store.update_kept_moves(owner, &conclusion.newly_kept, &conclusion.no_longer_kept, now).await?;
        store.enqueue(owner, now, &new_findings, &settings.channels()).await?;
        for finding in &conclusion.exempt {
            store.journal(owner, now, Entry::Exempt(finding.clone().into())).await?;
        }
        let recorded = check.take_recorded();
        if !recorded.is_empty() {
            store.journal(owner, now, Entry::Check(recorded)).await?;
        }
        for hold in &conclusion.adopted {
            store.replace_hold(hold, None).await?;
            store.journal(owner, now, Entry::Release { hold: hold.clone(), by: "adoption".to_owned() }).await?;
        }
        self.save(check).await?;
        store.close_changes(owner, &conclusion.closed).await
    }

    pub async fn save(&self, check: &mut CheckState<'_, D>) -> Result<()> {
        let (store, now) = (&self.engine.store, self.clock.now());
        if let Some(new_ids) = check.prepare_to_save(now) {
            store.bind(&new_ids, self.owner, now).await?;
            store.save(self.owner, &check.record, now).await?;
            check.stored.record = check.record.clone();
        }
        Ok(())
    }
}
