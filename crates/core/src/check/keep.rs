//! What `keep` leaves in an owner's record, so that the next check finds nothing new.

use jiff::Timestamp;

use super::CheckState;
use crate::{
    domain::DomainModel,
    model::{Change, Drift, Finding, Outcome, Rule, State, merge_findings},
};

impl<M: DomainModel> CheckState<'_, M> {
    /// A kept change is opened again, so that later findings name its actor. `None` if that would mislead.
    pub fn to_reopen(&self, change: Change) -> Option<Change> {
        // It would be blamed for a later revert of the same value, whose own event has yet to come.
        let would_mislead = self.record.pending_messages.awaiting_actor().any(|it| it.is_explained_by(&change));
        // Its event's repair is over, so a sweep that only audits has none to finish.
        (!would_mislead).then_some(Change { is_enforced: false, ..change })
    }

    /// Notes that the values of `reverts` stand again, whose they are, and that people have been told so. `drifts` are
    /// those of the observation that read them back.
    pub fn note_kept(&mut self, drifts: Vec<Drift<M::Step>>, reverts: &[Finding], changes: &[Change], now: Timestamp) {
        let mut held = Vec::new();
        for drift in drifts {
            let Some(revert) = reverts.iter().find(|revert| is_written_back(revert, &drift)) else { continue };
            let change = changes.iter().find(|it| Some(&it.id) == revert.blame.change.as_ref());
            self.record.attributions.note_written_back(&drift, change, now);
            self.record.values.note_written_back(&drift, now);
            let finding = Finding::about_drift(&self.owner, &drift, revert.blame.clone(), Outcome::Held, "");
            held.push(finding.with_rule(Rule::HOLD));
        }
        self.record.drift_is_ignored &= held.is_empty();
        self.record.notified = self.record.notified.after(&merge_findings(held), true);
    }
}

fn is_written_back<Step>(revert: &Finding, drift: &Drift<Step>) -> bool {
    let (Some(reverted), path) = (&revert.resource, &drift.resource.path) else { return false };
    let is_made_again = drift.state == State::Extra && drift.has_id_in_scope();
    let is_there = reverted == path || is_made_again && reverted.parent() == path.parent();
    is_there && revert.drift == Some(drift.state) && drift.differences.iter().all(|it| revert.differences.contains(it))
}
