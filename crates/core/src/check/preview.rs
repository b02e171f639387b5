//! The result of a preview, for a person to read.

use std::collections::BTreeSet;

use super::{
    CheckRequest, CheckState,
    approval::{Approval, ApprovedDrift},
};
use crate::{
    decide::{Decision, Verdict},
    domain::{DesiredState, DomainModel},
    model::{Finding, Outcome, Owner, merge_findings},
    policy::Authority,
};

pub struct Preview {
    pub owner: Owner,
    pub findings: Vec<Finding>,
    /// The same findings, with the manifest's names in place of AWS ids.
    pub in_manifest_terms: Vec<Finding>,
    /// The first round of a repair.
    pub steps: Vec<String>,
    pub has_later_rounds: bool,
    pub is_in_sync: bool,
    offered: ApprovedDrift,
    hints: BTreeSet<String>,
}

#[derive(Default)]
pub struct Previews {
    pub owners: Vec<Preview>,
    /// Orphans, and what could not be listed.
    pub unowned: Vec<Finding>,
}

impl Preview {
    pub const REPAIRABLE: &str = "a repair would put it back";

    /// For an owner that could not be compared with AWS.
    pub fn unobserved(owner: &Owner, outcome: Outcome, reason: impl ToString) -> Self {
        Self::of(owner, vec![Finding::about_owner(owner, outcome, reason)])
    }

    /// For a preview against a spec that the controller has not taken up. It offers no repair.
    pub fn left_to_the_controller(self) -> Self {
        let reason = "left to the controller, which has not taken up the latest edit yet";
        let defer =
            |it: Finding| if it.outcome == Outcome::Unknown { it } else { it.with_outcome(Outcome::Deferred, reason) };
        let deferred = |findings: Vec<Finding>| findings.into_iter().filter(|_| !self.is_in_sync).map(defer).collect();
        Self { in_manifest_terms: deferred(self.in_manifest_terms), ..Self::of(&self.owner, deferred(self.findings)) }
    }

    /// For a reconcile that writes only what this preview showed.
    pub fn approved_by(&self, person: &str) -> CheckRequest {
        let approval = Some(Approval::new(person, self.offered.clone()));
        CheckRequest { hints: self.hints.clone(), approval, ..CheckRequest::default() }
    }

    fn of(owner: &Owner, findings: Vec<Finding>) -> Self {
        let (steps, has_later_rounds, is_in_sync, offered, hints) = Default::default();
        let (owner, in_manifest_terms) = (owner.clone(), findings.clone());
        Self { owner, in_manifest_terms, findings, steps, has_later_rounds, is_in_sync, offered, hints }
    }
}

impl<M: DomainModel> CheckState<'_, M> {
    /// `hints` are those that the check began with.
    pub fn preview(&self, spec: &DesiredState<M::Desired>, live: &M::Live, hints: BTreeSet<String>) -> Preview {
        let mut decisions = self.latest.decisions.clone();
        let (offered, plan) = (ApprovedDrift::of(spec, &decisions), M::plan(live, &decisions, &[]));
        let planned = BTreeSet::from_iter(plan.iter().flat_map(|planned| &planned.scopes));
        let mut has_later_rounds = false;
        let repairable = decisions.iter_mut().filter(|it| it.verdict == Verdict::Repair && !plan.is_empty());
        for Decision { drift, verdict, rule, why_kept, .. } in repairable {
            has_later_rounds |=
                !planned.contains(&drift.scope) || (drift.is_missing_resource() && drift.scope.is_root());
            (*verdict, *rule) = match why_kept.take().filter(|_| self.setup.authority == Authority::Person) {
                Some((reason, kept_by)) => (Verdict::Leave(Outcome::Held, reason), kept_by),
                None => (Verdict::Leave(Outcome::Reported, Preview::REPAIRABLE.to_owned()), rule.clone()),
            };
        }

        let mut findings = merge_findings(self.progress.standing(&self.owner, &decisions, &self.stored.open));
        findings.extend(spec.set_aside(&self.owner));
        let in_manifest_terms = |difference| M::in_manifest_terms(&self.record.memory, difference);
        let reworded = findings.iter().map(|finding| Finding {
            differences: finding.differences.iter().flat_map(in_manifest_terms).collect(),
            ..finding.clone()
        });
        Preview {
            owner: self.owner.clone(),
            in_manifest_terms: reworded.collect(),
            findings,
            steps: plan.iter().map(|planned| planned.step.to_string()).collect(),
            has_later_rounds,
            is_in_sync: spec.why_partial.is_none() && !decisions.iter().any(Decision::breaks_sync),
            offered,
            hints,
        }
    }
}
