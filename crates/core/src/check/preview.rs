//! The result of a preview, for a person to read.

use std::collections::BTreeSet;

use super::{
    CheckRequest, CheckState,
    approval::{Approval, ApprovedDrift},
};
use crate::{
    decide::{Decision, Verdict},
    domain::{DesiredState, DomainModel, add_readable_differences, readable_steps},
    model::{Blame, Finding, Outcome, Owner, Rule, merge_findings},
    policy::Authority,
};

pub struct Preview {
    pub owner: Owner,
    pub findings: Vec<Finding>,
    /// The first round of a repair.
    pub steps: Vec<String>,
    pub has_later_rounds: bool,
    pub is_in_sync: bool,
    spec_faults: Vec<String>,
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
        Self::of(&self.owner, self.findings.into_iter().filter(|_| !self.is_in_sync).map(defer).collect())
    }

    /// For a preview against manifests that change the owner. Drift that the `current` spec shows too stays drift.
    pub fn of_manifests(self, current: Option<&Self>) -> Self {
        let existing = current.map_or(&[][..], |it| &it.findings);
        let is_new = |part: &&String| current.is_none_or(|it| !it.spec_faults.contains(part));
        let dropped = self.spec_faults.iter().filter(is_new);
        let mut findings = Vec::from_iter(dropped.map(|it| Finding::about_owner(&self.owner, Outcome::Reported, it)));
        // What is left then is the controller's to clean up, such as a target group that no rule uses any more.
        for finding in self.findings.into_iter().filter(|_| !self.is_in_sync) {
            let standing = existing.iter().find(|it| it.overlaps(&finding));
            findings.push(match standing {
                _ if finding.drift.is_none() && finding.outcome == Outcome::Deferred && current.is_none() => finding
                    .with_outcome(Outcome::Deferred, "applying the manifests would create this")
                    .with_rule(Rule::MANIFESTS),
                _ if finding.drift.is_none() || finding.outcome == Outcome::Unknown => finding,
                Some(Finding { outcome, rule, .. }) => {
                    let reason =
                        "AWS differs from the cluster here already, and applying the manifests would overwrite that";
                    finding.with_outcome(*outcome, reason).with_rule(rule.clone())
                }
                None => Finding { blame: Blame::of(None), ..finding }
                    .with_outcome(Outcome::Deferred, "applying the manifests would change this")
                    .with_rule(Rule::MANIFESTS),
            });
        }
        Self::of(&self.owner, findings)
    }

    /// For an owner that the manifests take away from its controller.
    pub fn dropped_by_manifests(owner: &Owner) -> Self {
        let reason = "with the manifests applied, the controller would no longer look after it";
        Self::of(owner, vec![Finding::about_owner(owner, Outcome::Reported, reason).with_rule(Rule::MANIFESTS)])
    }

    /// For a reconcile that writes only what this preview showed.
    pub fn approved_by(&self, person: &str) -> CheckRequest {
        let approval = Some(Approval::new(person, self.offered.clone()));
        CheckRequest { hints: self.hints.clone(), approval, ..CheckRequest::default() }
    }

    fn of(owner: &Owner, findings: Vec<Finding>) -> Self {
        let (steps, has_later_rounds, is_in_sync, spec_faults, offered, hints) = Default::default();
        Self { owner: owner.clone(), findings, steps, has_later_rounds, is_in_sync, spec_faults, offered, hints }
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
        for Decision { drift, verdict, rule, unattended, .. } in repairable {
            has_later_rounds |=
                !planned.contains(&drift.scope) || (drift.is_missing_resource() && drift.scope.is_root());
            (*verdict, *rule) = match unattended.take().filter(|_| self.setup.authority == Authority::Person) {
                Some(objection) => objection,
                None => (Verdict::Leave(Outcome::Reported, Preview::REPAIRABLE.to_owned()), rule.clone()),
            };
        }

        let mut findings = merge_findings(self.progress.standing(&self.owner, &decisions, &self.stored.open));
        findings.extend(spec.set_aside(&self.owner));
        findings.iter_mut().for_each(|finding| add_readable_differences::<M>(finding, &self.record.memory));
        Preview {
            owner: self.owner.clone(),
            findings,
            steps: readable_steps(plan.iter().map(|planned| &planned.step), &self.record.memory),
            has_later_rounds,
            is_in_sync: spec.why_partial.is_none() && !decisions.iter().any(Decision::breaks_sync),
            spec_faults: M::spec_faults(&spec.desired),
            offered,
            hints,
        }
    }
}
