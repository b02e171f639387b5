//! What `keep` leaves in an owner's record, so that the next check finds nothing new.

use jiff::Timestamp;

use super::CheckState;
use crate::{
    domain::DomainModel,
    model::{Drift, Finding, Outcome, Rule, merge_findings},
};

impl<M: DomainModel> CheckState<'_, M> {
    /// Notes that the values of `reverts` stand again, and that people have been told so. `drifts` are those of the
    /// observation that read them back.
    pub fn note_kept(&mut self, drifts: Vec<Drift<M::Step>>, reverts: &[Finding], now: Timestamp) {
        let (mut kept, mut held) = (Vec::new(), Vec::new());
        for drift in drifts {
            let has_its_value = |it: &&Finding| it.differences.iter().any(|own| drift.differences.contains(own));
            let Some(revert) = reverts.iter().find(has_its_value) else { continue };
            let finding = Finding::about_drift(&self.owner, &drift, revert.blame.clone(), Outcome::Held, "");
            held.push(finding.with_rule(Rule::HOLD));
            kept.push(drift);
        }
        self.record.attributions.update(&kept, true, &[], now);
        self.record.drift_is_ignored &= kept.is_empty();
        self.record.notified = self.record.notified.after(&merge_findings(held), true);
    }
}
