//! Keeps a person's repair to the drift that they were shown. Pure.

use std::collections::BTreeMap;

use super::{Permit, Ruling, Wants, ledger::Ledger};
use crate::{
    drift::{Difference, Drift, Path},
    report::{Outcome, Rule},
};

/// What a preview offered to repair. Steps are no part of it, since their generated names vary.
#[derive(Clone, Default)]
pub struct Shown {
    spec: (String, String),
    drifts: BTreeMap<Path, Offer>,
}

#[derive(Clone, PartialEq)]
struct Offer {
    differences: Vec<Difference>,
    churns: bool,
}

pub struct Order {
    pub by: String,
    shown: Shown,
    /// A look under the lock has found just what was shown.
    is_confirmed: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the plan has changed since it was shown, so the repair stopped; run it again")]
pub struct Stale;

impl Shown {
    pub fn of<Desired, Step>(wants: &Wants<Desired>, rulings: &[Ruling<Step>]) -> Self {
        let permitted = rulings.iter().filter(|ruling| ruling.permit == Permit::Go).map(|ruling| &ruling.drift);
        let offer = |drift: &Drift<Step>| Offer { differences: drift.differences.clone(), churns: drift.churns };
        Self {
            spec: (wants.uid.clone(), wants.fingerprint.clone()),
            drifts: permitted.map(|drift| (drift.scope.clone(), offer(drift))).collect(),
        }
    }

    /// Pods come and go while a person reads, which need not stop the rest.
    fn steady(&self) -> impl Iterator<Item = (&Path, &Offer)> {
        self.drifts.iter().filter(|(_, offer)| !offer.churns)
    }

    /// By its live values: what is wanted in their place may name a resource that has been rebuilt since.
    fn has<Step>(&self, drift: &Drift<Step>) -> bool {
        let is_same =
            |offer: &Offer| offer.differences.iter().map(|it| &it.live).eq(drift.differences.iter().map(|it| &it.live));
        self.drifts.get(&drift.scope).is_some_and(is_same)
    }
}

impl Order {
    pub fn new(by: &str, shown: Shown) -> Self {
        Self { by: by.to_owned(), shown, is_confirmed: false }
    }

    /// Takes the permit from all but the drift that was shown, and what its repair uncovers.
    pub fn confine<Desired, Step: Clone>(
        &mut self,
        wants: &Wants<Desired>,
        rulings: &mut [Ruling<Step>],
        ledger: &Ledger<Step>,
    ) -> Result<(), Stale> {
        let found = Shown::of(wants, rulings);
        let steady = rulings.iter().filter(|ruling| !ruling.drift.churns && !self.is_confirmed);
        let undecided = steady.map(|ruling| &ruling.permit).find(|it| matches!(it, Permit::Later(_))).cloned();
        // If it has all been repaired or held meanwhile, that is the better thing to say.
        let is_moot = undecided.is_some() || found.drifts.is_empty();
        let is_as_shown = self.is_confirmed || is_moot || found.steady().eq(self.shown.steady());
        if found.spec != self.shown.spec || !is_as_shown {
            return Err(Stale);
        }
        self.is_confirmed = undecided.is_none();

        for ruling in rulings.iter_mut().filter(|ruling| ruling.permit == Permit::Go) {
            ruling.rule = Rule::of_person(&self.by);
            if let Some(later) = &undecided {
                ruling.permit = later.clone();
            } else if !self.shown.has(&ruling.drift) && !ledger.is_under_way(&ruling.drift) {
                ruling.permit = Permit::No(Outcome::Deferred, "it appeared after the plan was shown".to_owned());
            }
        }
        Ok(())
    }
}
