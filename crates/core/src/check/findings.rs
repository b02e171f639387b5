//! The findings on a check's repairs, and on the drift that is left.

use super::progress::{Repair, RepairProgress};
use crate::{
    decide::{Decision, Verdict},
    domain::Recreation,
    model::{Blame, Change, Finding, Outcome, Owner, Path, Remedy, Rule, merge_findings},
    record::PendingRebuild,
};

impl<Step: Clone> RepairProgress<Step> {
    /// The findings of a check that ended in a full observation. Also drops the pending rebuilds that have finished.
    pub fn final_findings(&mut self, owner: &Owner, decisions: &[Decision<Step>], changes: &[Change]) -> Vec<Finding> {
        let mut findings: Vec<Finding> = (self.begun(owner, changes).into_iter())
            .filter(|(scope, _)| !decisions.iter().any(|decision| decision.drift.stands_over(scope)))
            .map(|(_, finding)| match finding.replacement {
                Some(_) => finding.with_outcome(Outcome::Replaced, "rebuilt under a new ARN"),
                None => finding.with_outcome(Outcome::Repaired, "read back and found as declared"),
            })
            .collect();
        findings.extend(self.external_rebuild(owner));
        findings.extend(self.standing(owner, decisions, changes));

        // Once a resource is back, its pending rebuild narrows to the parts that still differ.
        for rebuild in std::mem::take(&mut self.rebuilds) {
            let scopes =
                decisions.iter().filter(|decision| decision.breaks_sync()).map(|decision| &decision.drift.scope);
            let left: Vec<&Path> = scopes.filter(|scope| rebuild.scope.contains(scope)).collect();
            let part = |scope: &Path| PendingRebuild { scope: scope.clone(), is_reported: true, ..rebuild.clone() };
            match left.contains(&&rebuild.scope) {
                true => self.rebuilds.push(rebuild),
                false => self.rebuilds.extend(left.into_iter().map(part)),
            }
        }
        merge_findings(findings)
    }

    /// The findings on the drift that is still there.
    pub fn standing(&self, owner: &Owner, decisions: &[Decision<Step>], changes: &[Change]) -> Vec<Finding> {
        let ignoring =
            decisions.iter().find(|decision| decision.verdict == Verdict::Ignore && decision.drift.breaks_sync());
        decisions.iter().filter_map(|decision| self.finding_on(owner, decision, ignoring, changes)).collect()
    }

    /// The journal's findings on the changes that the policy ignores.
    pub fn exempt(&self, owner: &Owner, decisions: &[Decision<Step>], changes: &[Change]) -> Vec<Finding> {
        let ignored = decisions.iter().filter(|decision| decision.verdict == Verdict::Ignore);
        let findings = ignored.filter_map(|Decision { drift, rule, .. }| {
            let (blame, reason) = (Blame::of(Some(drift.explanation(changes)?)), format!("{rule} ignores it"));
            Some(Finding::about_drift(owner, drift, blame, Outcome::Reported, reason).with_rule(rule.clone()))
        });
        merge_findings(findings.collect())
    }

    /// The findings for our writes when no observation could confirm them.
    pub fn unconfirmed(&self, owner: &Owner, changes: &[Change], outcome: Outcome, cause: &str) -> Vec<Finding> {
        let reason = format!("a repair was begun and not read back: {cause}");
        let begun = self.begun(owner, changes).into_iter().filter(|(scope, _)| self.repair(scope).is_some());
        let findings = begun.map(|(_, it)| it.with_outcome(outcome, &reason).with_rule(Rule::UNCONFIRMED_WRITE));
        merge_findings(findings.collect())
    }

    /// Each repair that gets its own finding.
    fn begun(&self, owner: &Owner, changes: &[Change]) -> Vec<(Path, Finding)> {
        let mut begun = Vec::new();
        for PendingRebuild { scope, finding, .. } in self.rebuilds.iter().filter(|rebuild| !rebuild.is_reported) {
            // The actor is looked up again, since the change may have arrived after the repair began.
            let blame = self.repair(scope).map_or(finding.blame.clone(), |repair| self.blame(&repair.drift, changes));
            begun.push((scope.clone(), Finding { blame, ..finding.clone() }));
        }
        for Repair { drift, rule, .. } in self.repairs.iter().filter(|repair| repair.has_own_finding) {
            let finding = Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, "");
            begun.push((drift.scope.clone(), finding.with_rule(rule.clone())));
        }
        begun
    }

    fn external_rebuild(&self, owner: &Owner) -> Option<Finding> {
        let Recreation { path, id, replacement, is_new } = self.recreation.as_ref()?;
        (*is_new && !self.rebuilds.iter().any(|rebuild| rebuild.scope == *path)).then(|| Finding {
            resource: Some(path.clone()),
            id: Some(id.clone()),
            replacement: Some(replacement.clone()),
            ..Finding::about_owner(owner, Outcome::Replaced, "someone else rebuilt it under a new ARN")
        })
    }

    /// `ignoring` is drift that will never be repaired, and that a permitted repair may be waiting for.
    fn finding_on(
        &self,
        owner: &Owner,
        Decision { drift, verdict, rule, .. }: &Decision<Step>,
        ignoring: Option<&Decision<Step>>,
        changes: &[Change],
    ) -> Option<Finding> {
        let (outcome, reason, rule) = match (verdict, &drift.remedy, ignoring) {
            (Verdict::Ignore, ..) => return None,
            // A new notice is sent as a pending message instead.
            (_, Remedy::Notice(_), _) if drift.is_new || drift.explanation(changes).is_none() => return None,
            (Verdict::Leave(outcome, reason), ..) => (*outcome, reason.as_str(), rule),
            (Verdict::ObserveAgain(_), ..) => (Outcome::Deferred, "no second read has confirmed it yet", rule),
            (Verdict::Repair, Remedy::Step(_) | Remedy::Needs(_), Some(ignoring)) => {
                (Outcome::Reported, "its repair has to wait for drift that the policy ignores", &ignoring.rule)
            }
            (Verdict::Repair, Remedy::Await(reason) | Remedy::Needs(reason), _) => {
                (Outcome::Deferred, reason.as_str(), rule)
            }
            (Verdict::Repair, ..)
                if let Some(failure) = self.repair(&drift.scope).and_then(|it| it.last_failure.as_ref()) =>
            {
                (Outcome::Deferred, failure.as_str(), rule)
            }
            (Verdict::Repair, ..) => (Outcome::Deferred, "other drift of this owner has to be repaired first", rule),
        };
        Some(Finding::about_drift(owner, drift, self.blame(drift, changes), outcome, reason).with_rule(rule.clone()))
    }
}
