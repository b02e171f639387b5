//! What a check leaves in the journal for `undrift policy check --since`.

use std::collections::BTreeSet;

use super::{CheckState, Purpose, case::Observation};
use crate::{
    decide::Case,
    domain::{DomainModel, add_readable_differences},
    evidence::{Attribution, Attributions},
    forecast::{RecordedCase, RecordedCheck},
    model::{Change, Drift, Outcome, Path, Remedy},
};

#[derive(Default)]
pub(super) struct Recording {
    /// What earlier checks, and this one's earlier rounds, have recorded.
    pub known: Attributions,
    pub unjournalled: RecordedCheck,
}

impl<M: DomainModel> CheckState<'_, M> {
    /// `None` unless the drift is new, confirmed and not the result of our own writes.
    pub(super) fn case_to_record(
        &self,
        drift: &Drift<M::Step>,
        attribution: &Attribution,
        case: &Case,
        observation: &Observation<M::Desired>,
    ) -> Option<RecordedCase> {
        // An earlier change stays open while its drift stands, and may have the same second as a later one.
        let is_new =
            |change: &&Change| drift.is_explained_by(change) && !self.recording.known.traces(&drift.scope, change);
        let change = observation.changes.iter().filter(is_new).max_by_key(|change| change.at);
        let is_drift = match drift.remedy {
            Remedy::Notice(_) | Remedy::Ends(Outcome::Unknown, _) => false,
            _ => !case.evidence.under_way && (change.is_some() || case.evidence.wait().is_none()),
        };
        let is_recorded = is_drift
            && self.setup.purpose == Purpose::Reconcile
            && !self.owner.kind.is_report_only()
            && self.recording.known.is_news(&drift.scope, attribution);
        let mut recorded = is_recorded.then(|| RecordedCase::of(drift, change, case, &observation.inputs))?;
        add_readable_differences::<M>(&mut recorded.finding, &self.record.memory);
        Some(recorded)
    }

    /// For a plan's entry in the journal, or for one of its own at the end.
    pub fn take_recorded(&mut self) -> RecordedCheck {
        let (known, latest) = (&self.recording.known, &self.record.attributions);
        let standing = BTreeSet::from_iter(latest.open());
        let is_over = |scope: &&Path| !standing.contains(scope) && self.progress.repair(scope).is_none();
        let ended = known.open().filter(is_over).cloned().collect();
        let mut recorded = std::mem::take(&mut self.recording.unjournalled);
        (recorded.ended, self.recording.known) = (ended, latest.clone());
        recorded
    }
}
