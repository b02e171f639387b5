//! A check's writes: to AWS, and to the table.

use undrift_core::{
    check::{CheckState, Conclusion},
    domain::Planned,
    failure::{Failure, Result},
    model::Owner,
};
use undrift_platform::{
    clock::Clock,
    store::{Entry, Lock, WRITE_TIMEOUT},
};

use crate::{
    domain::{Domain, WriteLease},
    engine::Engine,
};

impl<D: Domain> Engine<D> {
    /// Journals the plan and queues its messages, then takes its steps up to the first that fails.
    pub async fn apply_round(
        &self,
        check: &mut CheckState<'_, D>,
        plan: &[Planned<D::Step>],
        lock: &mut Lock<'_>,
        clock: Clock,
    ) -> Result<()> {
        let (owner, now) = (&check.owner.clone(), clock.now());
        if !self.control.spend(&check.controls, owner, &check.classes_to_charge(plan), now).await? {
            return Ok(());
        }
        let steps = plan.iter().map(|planned| planned.step.to_string()).collect();
        let (mut unjournalled, mut failed) = (Some((steps, check.begin_round(plan, now))), None);
        for planned in plan {
            check.begin_step(planned, clock.now());
            lock.extend().await?;
            let journalling = async {
                let Some((steps, overwrites)) = unjournalled.take() else { return Ok(()) };
                self.store.journal_plan(owner, now, steps, overwrites).await
            };
            let ((), (), holds) = futures::try_join!(journalling, self.save(check, clock), self.store.holds())?;
            if !check.may_take_step(planned, &holds, clock.time()) {
                break;
            }
            let result = self.apply(owner, &planned.step, &WriteLease::take(lock).await?, clock).await;
            check.end_step(planned, &result, clock.time());
            match result {
                Ok(None) => {}
                Ok(Some(_created)) => self.save(check, clock).await?,
                Err(failure) => {
                    failed = Some((planned, failure));
                    break;
                }
            }
        }
        check.end_round(failed);
        Ok(())
    }

    pub async fn apply(
        &self,
        owner: &Owner,
        step: &D::Step,
        lease: &WriteLease,
        clock: Clock,
    ) -> Result<Option<String>> {
        tracing::info!(%owner, %step, "writing");
        tokio::select! {
            // The timeout comes first: a process that was paused must not send a retry after its lease has expired.
            biased;
            () = tokio::time::sleep(WRITE_TIMEOUT.min(clock.remaining())) => {
                Err(Failure::no_answer(format!("AWS did not answer in time to: {step}")))
            }
            result = self.domain.apply(step, lease) => result,
        }
    }

    /// Stores how a check ended, and queues its messages.
    pub async fn commit(
        &self,
        check: &mut CheckState<'_, D>,
        conclusion: &Conclusion,
        lock: &mut Lock<'_>,
        clock: Clock,
    ) -> Result<()> {
        let (store, owner, now) = (&self.store, &check.owner.clone(), clock.now());
        let new_findings = conclusion.to_send(lock.is_marked());
        lock.extend().await?;
        // Before the record, since a kept move that is in the record and in no hold counts as released.
        store.update_kept_moves(owner, &conclusion.newly_kept, &conclusion.no_longer_kept, now).await?;
        store.enqueue(owner, now, &new_findings, &self.settings.channels()).await?;
        for finding in &conclusion.exempt {
            store.journal(owner, now, &Entry::Exempt(finding)).await?;
        }
        for hold in &conclusion.adopted {
            store.replace_hold(hold, None).await?;
            store.journal(owner, now, &Entry::Release { hold, by: "adoption" }).await?;
        }
        self.save(check, clock).await?;
        store.close_changes(owner, &conclusion.closed).await
    }

    pub async fn save(&self, check: &mut CheckState<'_, D>, clock: Clock) -> Result<()> {
        let now = clock.now();
        if let Some(new_ids) = check.prepare_to_save(now) {
            self.store.bind(&new_ids, &check.owner, now).await?;
            self.store.save(&check.owner, &check.record, now).await?;
            check.stored.record = check.record.clone();
        }
        Ok(())
    }
}
