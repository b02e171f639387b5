//! One round of a pass's writes, and what is stored before each so that a crash loses nothing.

use std::{collections::BTreeSet, time::Duration};

use super::{Attempt, Domain, Planned, Ruling, pass::Pass};
use crate::{
    clock::elapsed,
    drift::{Drift, Path},
    failure::{Failure, FailureKind, Result},
    policy::Hold,
    state::{Lock, WRITE_TIMEOUT},
};

/// For how long a busy answer from AWS means waiting. After that it counts as a failed try.
const MAX_WAIT_WHILE_BUSY: Duration = Duration::from_secs(60);

impl<D: Domain> Pass<'_, D> {
    /// Journals the plan and queues its message, then takes its steps up to the first that fails.
    pub async fn write(
        &mut self,
        plan: &[Planned<D::Step>],
        rulings: &[Ruling<D::Step>],
        lock: &mut Lock<'_>,
    ) -> Result<()> {
        let scopes: BTreeSet<_> = plan.iter().flat_map(|planned| &planned.scopes).collect();
        let served: Vec<_> = rulings.iter().filter(|ruling| scopes.contains(&ruling.drift.scope)).collect();
        let (engine, owner, now) = (self.engine, self.owner, self.clock.now());
        let fresh = served.iter().map(|ruling| &ruling.drift).filter(|drift| !self.ledger.is_under_way(drift));
        let charged = fresh.filter(|_| self.order.is_none()).flat_map(Drift::classes).collect();
        if !engine.control.spend(&self.controls, owner, &charged, now).await? {
            return Ok(());
        }
        let mut overwrites = Vec::new();
        for ruling in &served {
            let finding = self.ledger.begin(owner, ruling, &self.stored.open);
            match self.ledger.mandates.iter().find(|it| !it.told && it.scope.contains(&ruling.drift.scope)) {
                Some(rebuild) if rebuild.scope != ruling.drift.scope => self.record.untold.add_rebuild(rebuild, now),
                _ => self.record.untold.add_write(&ruling.drift, &finding, now),
            }
            self.record.witnesses.overwrite(&ruling.drift.scope);
            self.record.last_seen.iter_mut().for_each(|last_seen| last_seen.note_write(&ruling.drift));
            overwrites.push(finding);
        }
        let mut unjournalled = Some((plan.iter().map(|planned| planned.step.to_string()).collect(), overwrites));

        let mut tried = BTreeSet::new();
        for Planned { step, scopes } in plan {
            let moves = served.iter().map(|ruling| &ruling.drift);
            let moves = moves.filter(|it| it.traffic_move.is_some() && !self.ledger.is_missing_with_its_parent(it));
            let moves = Vec::from_iter(moves.filter(|it| scopes.contains(&it.scope) && !tried.contains(&it.scope)));
            for drift in &moves {
                self.record.moves.begin_revert(drift, drift.explanation(&self.stored.open), self.clock.now());
            }
            lock.extend().await?;
            let (journalling, holds) = (unjournalled.take(), engine.store.holds());
            let journalling = async {
                let Some((steps, overwrites)) = journalling else { return Ok(()) };
                engine.store.journal_plan(owner, now, steps, overwrites).await
            };
            let ((), (), holds) = futures::try_join!(journalling, self.save(), holds)?;
            if self.is_any_new(&holds) || self.clock.remaining().is_zero() {
                moves.iter().for_each(|drift| self.record.moves.note_not_written(drift));
                break;
            }
            lock.extend().await?;
            let result = self.apply(step).await;
            match &result {
                Ok(_) => moves.iter().for_each(|drift| self.record.moves.note_accepted(drift)),
                Err(failure) if failure.kind == FailureKind::NoAnswer => {}
                Err(_) => moves.iter().for_each(|drift| self.record.moves.note_not_written(drift)),
            }
            if !result.as_ref().is_err_and(Failure::is_a_refusal) {
                self.written.extend_from_slice(scopes);
            }
            self.attempts.push(Attempt { step: step.clone(), result: result.clone() });
            match result {
                Ok(created) => {
                    self.busy_since = None;
                    tried.extend(scopes);
                    if let Some(id) = created {
                        D::remember_created(&mut self.record.memory, step, &id);
                        self.hints.insert(id);
                        self.save().await?;
                    }
                }
                Err(failure) => {
                    self.note_failure(tried, scopes, &failure);
                    return Ok(());
                }
            }
        }
        self.ledger.tried(&tried);
        Ok(())
    }

    pub async fn apply(&self, step: &D::Step) -> Result<Option<String>> {
        tracing::info!(owner = %self.owner, %step, "writing");
        tokio::select! {
            // The time first: a process that has stood still must not send a retry on a lease that has run out.
            biased;
            () = tokio::time::sleep(WRITE_TIMEOUT.min(self.clock.remaining())) => {
                Err(Failure::no_answer(format!("AWS did not answer in time to: {step}")))
            }
            result = self.engine.domain.apply(step) => result,
        }
    }

    fn note_failure<'p>(&mut self, mut tried: BTreeSet<&'p Path>, scopes: &'p [Path], failure: &Failure) {
        let now = self.clock.now();
        let busy_for = (failure.kind == FailureKind::Busy).then(|| elapsed(*self.busy_since.get_or_insert(now), now));
        if busy_for.is_none_or(|time| time >= MAX_WAIT_WHILE_BUSY.min(self.clock.budget() / 2)) {
            tried.extend(scopes);
        }
        self.ledger.tried(&tried);
        self.ledger.failed(scopes, &failure.message);
    }

    fn is_any_new(&self, holds: &[Hold]) -> bool {
        let is_ours = |hold: &&Hold| self.sharers.iter().chain([self.owner]).any(|owner| hold.scope.covers(owner));
        holds.iter().filter(is_ours).any(|hold| !self.controls.holds.contains(hold))
    }
}
