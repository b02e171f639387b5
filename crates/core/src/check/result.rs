//! What a finished check gives its caller.

use std::collections::BTreeSet;

use super::{CheckState, Conclusion, Ending};
use crate::{
    decide::Decision,
    domain::DomainModel,
    failure::Failure,
    model::{Change, Class, Drift, Finding, Outcome, Owner, Remedy, Rule, supersede_findings},
    policy::BadPolicy,
};

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub is_absent: bool,
    /// Other owners may now be repairable.
    pub concerns_others: bool,
    pub has_follow_ups: bool,
    /// The owner could not be read, and the failure is transient.
    pub is_worth_retrying: bool,
}

/// What a scan found that needs a reconcile.
pub struct ScanFindings {
    /// The changes with no known owner that explain some of this owner's drift.
    pub explaining: Vec<Change>,
    pub has_access_drift: bool,
    /// It has drift that could be repaired, and that no change explains.
    pub may_be_mass_drift: bool,
    /// Something is in the way of a repair, which may be another owner's drift.
    pub is_blocked: bool,
}

impl Checked {
    /// For a check that did not take place.
    pub fn only(owner: &Owner, outcome: Outcome, reason: impl ToString) -> Self {
        Self { findings: vec![Finding::about_owner(owner, outcome, reason)], ..Self::default() }
    }

    /// Replaces this with the result of a later check of the same owner.
    pub fn supersede(&mut self, later: Self) {
        supersede_findings(&mut self.findings, later.findings);
        (self.is_absent, self.is_worth_retrying) = (later.is_absent, later.is_worth_retrying);
        self.concerns_others |= later.concerns_others;
        self.has_follow_ups |= later.has_follow_ups;
    }
}

impl Conclusion {
    /// Whether it leaves a finding standing, or one of the `open` changes.
    pub fn needs_another_check(&self, open: &[Change]) -> bool {
        self.closed.len() < open.len() || self.findings.iter().any(|finding| finding.repaired_at.is_none())
    }

    /// Only an event sends an `unknown`, since every sweep would send it again.
    pub fn to_send(&self, is_for_an_event: bool) -> Vec<Finding> {
        let is_due =
            |it: &&Finding| it.outcome != Outcome::Unknown || it.rule == Rule::UNCONFIRMED_WRITE || is_for_an_event;
        self.new_findings.iter().filter(is_due).cloned().collect()
    }
}

impl<M: DomainModel> CheckState<'_, M> {
    pub fn result(&self, ending: &Ending, conclusion: Conclusion) -> Checked {
        let cause = match (ending, &self.controls.policy) {
            (Ending::Unread(failure), _) | (_, Err(BadPolicy::Unreadable(failure))) => Some(failure),
            _ => None,
        };
        let is_unknown = conclusion.findings.iter().any(|it| it.outcome == Outcome::Unknown);
        Checked {
            is_absent: *ending == Ending::Absent,
            concerns_others: self.concerns_others,
            has_follow_ups: conclusion.new_findings.iter().any(|finding| finding.rule == Rule::LATE_EVENT),
            is_worth_retrying: is_unknown && cause.is_some_and(Failure::is_transient),
            findings: conclusion.findings,
        }
    }

    /// `None` if the scan has left nothing to do.
    pub fn scan_findings(
        &self,
        unowned: &[Change],
        from_history: &[Change],
        is_abandoned: bool,
    ) -> Option<ScanFindings> {
        let (decisions, mut ids) = (self.decisions(), BTreeSet::new());
        let explaining = decisions.iter().filter_map(|decision| decision.drift.explanation(unowned));
        let explaining = Vec::from_iter(explaining.filter(|change| ids.insert(&change.id)).cloned());
        let has_work_left = is_abandoned || self.stored.record.pending_messages.has_unsent_message();
        let has_changes = !explaining.is_empty() || !from_history.is_empty();
        let is_explained =
            |drift: &Drift<M::Step>| unowned.iter().chain(from_history).any(|it| drift.is_explained_by(it));
        (has_changes || has_work_left || decisions.iter().any(Decision::breaks_sync)).then(|| ScanFindings {
            explaining,
            has_access_drift: decisions.iter().any(|it| it.breaks_sync() && it.drift.class == Class::Access),
            may_be_mass_drift: decisions.iter().any(|it| it.counts_as_mass_drift && !is_explained(&it.drift)),
            is_blocked: decisions.iter().any(|it| matches!(it.drift.remedy, Remedy::Blocked(_))),
        })
    }
}
