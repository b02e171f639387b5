//! What one pass has seen and tried, and the rulings and findings that follow from it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Permit, Ruling, Succession};
use crate::{
    change::Change,
    clock::elapsed,
    drift::{Difference, Drift, Path, Remedy},
    owner::Owner,
    policy::{self, Evidence, Mode, Verdict},
    report::{self, Blame, Finding, Outcome},
    state::Mandate,
};

const MAX_TRIES: u32 = 3;

/// The drifts of the last look, each with the time since which every look has seen it unchanged.
pub type Sightings = BTreeMap<Path, (Vec<Difference>, Timestamp)>;

pub struct Ledger<Step> {
    pub sightings: Sightings,
    /// Rebuilds under way, from this pass or from one that died.
    pub mandates: Vec<Mandate>,
    succession: Option<Succession>,
    repairs: Vec<Repair<Step>>,
}

struct Repair<Step> {
    /// As it was before our first write.
    drift: Drift<Step>,
    /// Otherwise a mandate's finding speaks for it.
    has_own_finding: bool,
    tries: u32,
    last_failure: Option<String>,
}

/// All but the drift itself that a ruling depends on.
pub struct Circumstances<'a> {
    pub changes: &'a [Change],
    pub baseline: bool,
    pub report_only: Option<&'a str>,
    pub controller_active_at: Option<Timestamp>,
    pub mode: Mode,
    pub now: Timestamp,
}

impl<Step: Clone> Ledger<Step> {
    pub fn new(mandates: Vec<Mandate>, sightings: Sightings) -> Self {
        Self { sightings, mandates, succession: None, repairs: Vec::new() }
    }

    pub fn rule(&mut self, drifts: Vec<Drift<Step>>, circumstances: &Circumstances) -> Vec<Ruling<Step>> {
        let earlier = std::mem::take(&mut self.sightings);
        let rule_on = |drift: Drift<Step>| {
            let sighting = earlier.get(&drift.scope).filter(|(differences, _)| *differences == drift.differences);
            let since = sighting.map(|(_, since)| *since);
            self.sightings.insert(drift.scope.clone(), (drift.differences.clone(), since.unwrap_or(circumstances.now)));
            Ruling { permit: self.permit(&drift, since, circumstances), drift }
        };
        drifts.into_iter().map(rule_on).collect()
    }

    fn permit(&self, drift: &Drift<Step>, seen_since: Option<Timestamp>, circumstances: &Circumstances) -> Permit {
        if let Remedy::Blocked(reason) | Remedy::Report(reason) | Remedy::Notice(reason) | Remedy::Ends(_, reason) =
            &drift.remedy
        {
            return Permit::No(reason.clone());
        }
        let Circumstances { changes, baseline, report_only, controller_active_at, mode, now } = *circumstances;
        let repair = self.repair(&drift.scope);
        let evidence = Evidence {
            explained: drift.explanation(changes).is_some(),
            under_way: drift.self_made || repair.is_some() || self.mandate_over(&drift.scope).is_some(),
            baseline,
            opted_in: drift.opted_in,
            churns: drift.churns,
            seen_for: seen_since.map(|since| elapsed(since, now)),
            controller_idle_for: controller_active_at.map(|at| elapsed(at, now)),
            report_only,
        };
        let exhausted = repair.filter(|repair| repair.tries >= MAX_TRIES && matches!(drift.remedy, Remedy::Step(_)));
        match (policy::decide(&evidence, mode), exhausted) {
            (Verdict::Report(reason), _) => Permit::No(reason),
            (Verdict::LookAgain { after }, _) => Permit::Later(after),
            (Verdict::Repair, None) => Permit::Go,
            (Verdict::Repair, Some(repair)) => Permit::Stuck(repair.last_failure.clone().unwrap_or_else(|| {
                format!("AWS accepted {MAX_TRIES} writes, and it still differs; something else may be writing to it")
            })),
        }
    }

    /// Notes that we are about to write for `drift`, and returns what the journal should say of it.
    pub fn begin(&mut self, owner: &Owner, drift: &Drift<Step>, changes: &[Change]) -> Finding {
        let finding = Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, "repair begun");
        let is_rebuild = drift.is_missing_resource();
        // A part that was left over from a rebuild gets a finding of its own.
        self.mandates.retain(|mandate| !(is_rebuild && mandate.told && mandate.scope == drift.scope));
        if self.repair(&drift.scope).is_none() {
            let is_spoken_for =
                self.mandates.iter().any(|mandate| !mandate.told && mandate.scope.contains(&drift.scope));
            if is_rebuild && !is_spoken_for {
                self.mandates.push(Mandate { scope: drift.scope.clone(), finding: finding.clone(), told: false });
            }
            let has_own_finding = !is_rebuild && !is_spoken_for;
            self.repairs.push(Repair { drift: drift.clone(), has_own_finding, tries: 0, last_failure: None });
        }
        finding
    }

    /// The spec has moved, so a rebuild no longer covers what lies under it. Our writes are still told of.
    pub fn revoke_mandates(&mut self) {
        for mandate in std::mem::take(&mut self.mandates) {
            let ours = self.repairs.iter_mut().find(|repair| repair.drift.scope == mandate.scope);
            ours.into_iter().for_each(|repair| repair.has_own_finding = true);
        }
    }

    /// Counts one round of writes for `scopes`.
    pub fn tried(&mut self, scopes: &BTreeSet<&Path>) {
        for repair in self.repairs.iter_mut().filter(|repair| scopes.contains(&repair.drift.scope)) {
            repair.tries += 1;
            repair.last_failure = None;
        }
    }

    pub fn failed(&mut self, scopes: &[Path], failure: &str) {
        for repair in self.repairs.iter_mut().filter(|repair| scopes.contains(&repair.drift.scope)) {
            repair.last_failure = Some(failure.to_owned());
        }
    }

    pub fn has_tried(&self, scope: &Path) -> bool {
        self.repair(scope).is_some_and(|repair| repair.tries > 0)
    }

    /// A mandate takes a copy, so that whoever finishes the rebuild can tell of it.
    pub fn saw(&mut self, succession: Option<Succession>) {
        let Some(mut succession) = succession else { return };
        succession.is_news |= self.succession.as_ref().is_some_and(|earlier| earlier.is_news);
        for mandate in self.mandates.iter_mut().filter(|mandate| mandate.scope == succession.path) {
            mandate.finding.id = Some(succession.id.clone());
            mandate.finding.replacement = Some(succession.replacement.clone());
        }
        self.succession = Some(succession);
    }

    /// The findings of a pass that ended in a full look. Finished rebuilds lose their mandate.
    pub fn account(&mut self, owner: &Owner, rulings: &[Ruling<Step>], changes: &[Change]) -> Vec<Finding> {
        let standing = || rulings.iter().map(|ruling| &ruling.drift).filter(|drift| drift.breaks_sync());
        let mut findings: Vec<Finding> = (self.begun(owner, changes).into_iter())
            .filter(|(scope, _)| !standing().any(|drift| drift.scope.contains(scope)))
            .map(|(_, finding)| match finding.replacement {
                Some(_) => finding.ending_in(Outcome::Replaced, "rebuilt under a new ARN"),
                None => finding.ending_in(Outcome::Repaired, "read back and found as declared"),
            })
            .collect();
        findings.extend(self.rebuild_by_another(owner));
        findings.extend(rulings.iter().filter_map(|ruling| self.finding_on(owner, ruling, changes)));

        // Once a resource is back, its mandate shrinks to the parts that are not.
        for mandate in std::mem::take(&mut self.mandates) {
            let left: Vec<&Path> =
                standing().map(|drift| &drift.scope).filter(|scope| mandate.scope.contains(scope)).collect();
            match left.contains(&&mandate.scope) {
                true => self.mandates.push(mandate),
                false => self.mandates.extend(left.into_iter().map(|scope| Mandate {
                    scope: scope.clone(),
                    told: true,
                    ..mandate.clone()
                })),
            }
        }
        report::merge(findings)
    }

    /// The findings for our writes when no look could confirm them.
    pub fn unconfirmed(&self, owner: &Owner, changes: &[Change], outcome: Outcome, cause: &str) -> Vec<Finding> {
        let reason = format!("a repair was begun and not read back: {cause}");
        let begun = self.begun(owner, changes).into_iter().filter(|(scope, _)| self.repair(scope).is_some());
        report::merge(begun.map(|(_, finding)| finding.ending_in(outcome, &reason)).collect())
    }

    /// Each repair that is owed a finding of its own.
    fn begun(&self, owner: &Owner, changes: &[Change]) -> Vec<(Path, Finding)> {
        // Blamed again now, since the change may have arrived after the repair began.
        let blame = |scope| self.repair(scope).map(|repair| self.blame(&repair.drift, changes));
        let rebuilds =
            self.mandates.iter().filter(|mandate| !mandate.told).map(|Mandate { scope, finding, .. }| {
                (
                    scope.clone(),
                    Finding { blame: blame(scope).unwrap_or_else(|| finding.blame.clone()), ..finding.clone() },
                )
            });
        let others = self.repairs.iter().filter(|repair| repair.has_own_finding).map(|Repair { drift, .. }| {
            (drift.scope.clone(), Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, ""))
        });
        rebuilds.chain(others).collect()
    }

    fn rebuild_by_another(&self, owner: &Owner) -> Option<Finding> {
        let Succession { path, id, replacement, is_news } = self.succession.as_ref()?;
        (*is_news && !self.mandates.iter().any(|mandate| mandate.scope == *path)).then(|| Finding {
            resource: Some(path.clone()),
            id: Some(id.clone()),
            replacement: Some(replacement.clone()),
            ..Finding::about_owner(owner, Outcome::Replaced, "someone else rebuilt it under a new ARN")
        })
    }

    fn finding_on(
        &self,
        owner: &Owner,
        Ruling { drift, permit }: &Ruling<Step>,
        changes: &[Change],
    ) -> Option<Finding> {
        let (outcome, reason) = match (permit, &drift.remedy) {
            (_, Remedy::Notice(_)) if drift.explanation(changes).is_none() => return None,
            (_, Remedy::Ends(outcome, reason)) => (*outcome, reason.as_str()),
            (Permit::No(reason), _) => (Outcome::Reported, reason.as_str()),
            (Permit::Stuck(reason), _) => (Outcome::Failed, reason.as_str()),
            (Permit::Later(_), _) => (Outcome::Deferred, "no second look has confirmed it yet"),
            (Permit::Go, Remedy::Await(reason) | Remedy::Needs(reason)) => (Outcome::Deferred, reason.as_str()),
            (Permit::Go, _) => (Outcome::Deferred, "other drift of this owner has to be repaired first"),
        };
        Some(Finding::about_drift(owner, drift, self.blame(drift, changes), outcome, reason))
    }

    fn blame(&self, drift: &Drift<Step>, changes: &[Change]) -> Blame {
        match (drift.explanation(changes), self.mandate_over(&drift.scope)) {
            (None, Some(mandate)) => mandate.finding.blame.clone(),
            (change, _) => Blame::of(change),
        }
    }

    fn repair(&self, scope: &Path) -> Option<&Repair<Step>> {
        self.repairs.iter().find(|repair| repair.drift.scope == *scope)
    }

    fn mandate_over(&self, scope: &Path) -> Option<&Mandate> {
        self.mandates.iter().find(|mandate| mandate.scope.contains(scope))
    }
}
