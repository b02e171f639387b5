//! One round of writes. The record is updated before and after each, so that a crash loses nothing.

use std::{collections::BTreeSet, fmt::Display, time::Duration};

use jiff::Timestamp;

use super::CheckState;
use crate::{
    decide::Decision,
    domain::{Attempt, DomainModel, Planned, add_readable_differences},
    failure::{Failure, FailureKind, Result},
    model::{Class, Drift, Finding, Path},
    policy::Hold,
    time::{Time, elapsed},
};

/// For how long a busy answer from AWS means waiting. After that it counts as a failed try.
const MAX_WAIT_WHILE_BUSY: Duration = Duration::from_secs(60);

pub(super) struct Writes<Step> {
    pub attempts: Vec<Attempt<Step>>,
    /// The scopes of those that AWS is not known to have refused.
    pub written: Vec<Path>,
    /// Since when AWS has been answering that it is busy.
    busy_since: Option<Timestamp>,
    /// The scopes for which this round counts as a try.
    tried: BTreeSet<Path>,
}

impl<Step: Display> Writes<Step> {
    pub fn new() -> Self {
        Self { attempts: Vec::new(), written: Vec::new(), busy_since: None, tried: BTreeSet::new() }
    }

    pub fn has_created(&self) -> bool {
        self.attempts.iter().any(|attempt| matches!(attempt.result, Ok(Some(_))))
    }

    /// Compares steps by their text, which leaves out generated names.
    pub fn has_taken(&self, step: &Step) -> bool {
        self.attempts.iter().any(|attempt| attempt.result.is_ok() && attempt.step.to_string() == step.to_string())
    }
}

impl<M: DomainModel> CheckState<'_, M> {
    /// A repair that has begun, or that a person has approved, costs no budget.
    pub fn classes_to_charge(&self, plan: &[Planned<M::Step>]) -> BTreeSet<Class> {
        let drifts = repaired_by(plan, self.decisions()).map(|decision| &decision.drift);
        let fresh = drifts.filter(|drift| self.request.approval.is_none() && !self.progress.is_under_way(drift));
        fresh.flat_map(Drift::classes).collect()
    }

    /// Queues each write's message. Returns the values that the plan overwrites, for the journal.
    pub fn begin_round(&mut self, plan: &[Planned<M::Step>], now: Timestamp) -> Vec<Finding> {
        let (record, mut overwrites) = (&mut self.record, Vec::new());
        for decision @ Decision { drift, .. } in repaired_by(plan, &self.latest.decisions) {
            let mut finding = self.progress.begin(&self.owner, decision, &self.stored.open);
            match self.progress.rebuilds.iter().find(|it| !it.is_reported && it.scope.contains(&drift.scope)) {
                Some(rebuild) if rebuild.scope != drift.scope => record.pending_messages.add_rebuild(rebuild, now),
                _ => record.pending_messages.add_write(drift, &finding, now),
            }
            record.attributions.overwrite(&drift.scope);
            record.last_seen.iter_mut().for_each(|last_seen| last_seen.note_write(drift));
            add_readable_differences::<M>(&mut finding, &record.memory);
            overwrites.push(finding);
        }
        overwrites
    }

    /// The record has to be stored between this and the write.
    pub fn begin_step(&mut self, planned: &Planned<M::Step>, now: Timestamp) {
        for drift in self.moves_reverted_by(planned) {
            self.record.moves.begin_revert(&drift, drift.explanation(&self.stored.open), now);
        }
    }

    /// `holds` have just been read. A new one, or the deadline, ends the round.
    pub fn may_take_step(&mut self, planned: &Planned<M::Step>, holds: &[Hold], time: Time) -> bool {
        let is_ours = |hold: &&Hold| self.latest.sharers.iter().chain([&self.owner]).any(|it| hold.scope.covers(it));
        if holds.iter().filter(is_ours).all(|hold| self.controls.holds.contains(hold)) && !time.remaining.is_zero() {
            return true;
        }
        self.moves_reverted_by(planned).iter().for_each(|drift| self.record.moves.note_not_written(drift));
        false
    }

    /// `result` has the id of what the step created, if anything.
    pub fn end_step(&mut self, planned: &Planned<M::Step>, result: &Result<Option<String>>, time: Time) {
        for drift in self.moves_reverted_by(planned) {
            match result {
                Ok(_) => self.record.moves.note_accepted(&drift),
                Err(failure) if failure.kind == FailureKind::NoAnswer => {}
                Err(_) => self.record.moves.note_not_written(&drift),
            }
        }
        let (Planned { step, scopes }, writes) = (planned, &mut self.writes);
        if !result.as_ref().is_err_and(Failure::is_a_refusal) {
            writes.written.extend_from_slice(scopes);
        }
        writes.attempts.push(Attempt { step: step.clone(), result: result.clone() });
        let is_a_try = match result {
            Ok(created) => {
                writes.busy_since = None;
                created.iter().for_each(|id| M::remember_created(&mut self.record.memory, step, id));
                self.request.hints.extend(created.clone());
                true
            }
            Err(failure) if failure.kind == FailureKind::Busy => {
                elapsed(*writes.busy_since.get_or_insert(time.now), time.now)
                    >= MAX_WAIT_WHILE_BUSY.min(time.budget / 2)
            }
            Err(_) => true,
        };
        writes.tried.extend(scopes.iter().filter(|_| is_a_try).cloned());
    }

    /// `failed` is the step that ended the round, if one did.
    pub fn end_round(&mut self, failed: Option<(&Planned<M::Step>, Failure)>) {
        self.progress.note_tried(&std::mem::take(&mut self.writes.tried));
        failed.inspect(|(planned, failure)| self.progress.note_failed(&planned.scopes, &failure.message));
    }

    /// The traffic moves for which `planned` is this round's first step.
    fn moves_reverted_by(&self, planned: &Planned<M::Step>) -> Vec<Drift<M::Step>> {
        let drifts = repaired_by(std::slice::from_ref(planned), self.decisions()).map(|decision| &decision.drift);
        let moves = drifts.filter(|it| it.traffic_move.is_some() && !self.progress.is_missing_with_its_parent(it));
        moves.filter(|drift| !self.writes.tried.contains(&drift.scope)).cloned().collect()
    }
}

fn repaired_by<'a, Step>(
    plan: &'a [Planned<Step>],
    decisions: &'a [Decision<Step>],
) -> impl Iterator<Item = &'a Decision<Step>> {
    let scopes = BTreeSet::from_iter(plan.iter().flat_map(|planned| &planned.scopes));
    decisions.iter().filter(move |decision| scopes.contains(&decision.drift.scope))
}
