//! Limits a person's repair to the drift that they were shown.

use std::collections::BTreeMap;

use super::progress::RepairProgress;
use crate::{
    decide::{Decision, Verdict},
    domain::DesiredState,
    model::{Difference, Drift, Outcome, Path, Rule},
};

/// The drift that a preview offered to repair. Steps are left out, since their generated names vary.
#[derive(Clone, Default)]
pub struct ApprovedDrift {
    spec: (String, String),
    drifts: BTreeMap<Path, Offer>,
}

#[derive(Clone, PartialEq)]
struct Offer {
    differences: Vec<Difference>,
    churns: bool,
}

pub struct Approval {
    pub by: String,
    approved: ApprovedDrift,
    /// An observation under the lock has found exactly the approved drift.
    is_confirmed: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the plan has changed since it was shown, so the repair stopped; run it again")]
pub(super) struct PlanChanged;

impl ApprovedDrift {
    pub fn of<Desired, Step>(spec: &DesiredState<Desired>, decisions: &[Decision<Step>]) -> Self {
        let permitted =
            decisions.iter().filter(|decision| decision.verdict == Verdict::Repair).map(|decision| &decision.drift);
        let offer = |drift: &Drift<Step>| Offer { differences: drift.differences.clone(), churns: drift.churns };
        Self {
            spec: (spec.uid.clone(), spec.fingerprint.clone()),
            drifts: permitted.map(|drift| (drift.scope.clone(), offer(drift))).collect(),
        }
    }

    /// Pods come and go while a person reads the plan, and that should not stop the other repairs.
    fn without_churn(&self) -> impl Iterator<Item = (&Path, &Offer)> {
        self.drifts.iter().filter(|(_, offer)| !offer.churns)
    }

    /// Compares live values only, since a desired value may name a resource that has been rebuilt since.
    fn includes<Step>(&self, drift: &Drift<Step>) -> bool {
        let is_same =
            |offer: &Offer| offer.differences.iter().map(|it| &it.live).eq(drift.differences.iter().map(|it| &it.live));
        self.drifts.get(&drift.scope).is_some_and(is_same)
    }
}

impl Approval {
    pub fn new(by: &str, approved: ApprovedDrift) -> Self {
        Self { by: by.to_owned(), approved, is_confirmed: false }
    }

    /// Defers every repair except those of the approved drift, and of drift that repairing it uncovers.
    pub(super) fn restrict_to_approved<Desired, Step: Clone>(
        &mut self,
        spec: &DesiredState<Desired>,
        decisions: &mut [Decision<Step>],
        progress: &RepairProgress<Step>,
    ) -> Result<(), PlanChanged> {
        let found = ApprovedDrift::of(spec, decisions);
        let without_churn = decisions.iter().filter(|decision| !decision.drift.churns && !self.is_confirmed);
        let undecided =
            without_churn.map(|decision| &decision.verdict).find(|it| matches!(it, Verdict::ObserveAgain(_))).cloned();
        // If all drift has been repaired or held meanwhile, report that instead of a changed plan.
        let is_undecided_or_gone = undecided.is_some() || found.drifts.is_empty();
        let is_as_shown =
            self.is_confirmed || is_undecided_or_gone || found.without_churn().eq(self.approved.without_churn());
        if found.spec != self.approved.spec || !is_as_shown {
            return Err(PlanChanged);
        }
        self.is_confirmed = undecided.is_none();

        for decision in decisions.iter_mut().filter(|decision| decision.verdict == Verdict::Repair) {
            decision.rule = Rule::of_person(&self.by);
            if let Some(later) = &undecided {
                decision.verdict = later.clone();
            } else if !self.approved.includes(&decision.drift) && !progress.is_under_way(&decision.drift) {
                decision.verdict = Verdict::Leave(Outcome::Deferred, "it appeared after the plan was shown".to_owned());
            }
        }
        Ok(())
    }
}
