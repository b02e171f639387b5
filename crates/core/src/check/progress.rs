//! The repairs that one check has begun, and how often it has tried each.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    decide::Decision,
    domain::Recreation,
    model::{Blame, Change, Class, Drift, Finding, Outcome, Owner, Path, Remedy, Rule},
    policy::Breakers,
    record::PendingRebuild,
};

const MAX_TRIES: u32 = 3;

pub(super) struct RepairProgress<Step> {
    /// The rebuilds under way, begun by this check or by one that crashed.
    pub rebuilds: Vec<PendingRebuild>,
    pub recreation: Option<Recreation>,
    pub repairs: Vec<Repair<Step>>,
}

pub(super) struct Repair<Step> {
    /// As it was before our first write.
    pub drift: Drift<Step>,
    /// If not, the finding of a pending rebuild covers it.
    pub has_own_finding: bool,
    /// It is part of a rebuild, so it does not count towards a breaker.
    is_part: bool,
    pub rule: Rule,
    /// A write that AWS was too busy for does not count.
    tries: u32,
    pub last_failure: Option<String>,
}

impl<Step: Clone> RepairProgress<Step> {
    pub fn new(rebuilds: Vec<PendingRebuild>) -> Self {
        Self { rebuilds, recreation: None, repairs: Vec::new() }
    }

    /// If so, it is part of a rebuild and not a traffic move.
    pub fn is_missing_with_its_parent(&self, drift: &Drift<Step>) -> bool {
        drift.is_missing_resource()
            && self.rebuilds.iter().any(|it| it.scope != drift.scope && it.scope.contains(&drift.scope))
    }

    pub fn is_under_way(&self, drift: &Drift<Step>) -> bool {
        drift.self_made || self.has_tried(&drift.scope) || self.rebuild_over(&drift.scope).is_some()
    }

    /// Whether our own repair explains the live value. A repair never sets an intermediate weight or dial.
    pub fn accounts_for(&self, drift: &Drift<Step>) -> bool {
        let is_part_of_a_rebuild = self.rebuild_over(&drift.scope).is_some();
        let is_a_move = drift.traffic_move.is_some() && !is_part_of_a_rebuild && !drift.self_made;
        match drift.class == Class::Traffic || is_a_move {
            true => self.repair(&drift.scope).is_some_and(|it| it.drift.differences == drift.differences),
            false => self.is_under_way(drift),
        }
    }

    /// Why `drift` gets no further write, and under which rule.
    pub fn out_of_tries(&self, drift: &Drift<Step>) -> Option<(String, Rule)> {
        let repair = self.repair(&drift.scope).filter(|repair| repair.tries >= MAX_TRIES && drift.step().is_some())?;
        let no_effect =
            format!("AWS accepted {MAX_TRIES} writes, and it still differs; something else may be writing to it");
        Some(repair.last_failure.clone().map_or((no_effect, Rule::BREAKER), |failure| (failure, repair.rule.clone())))
    }

    /// Counts this check's repairs towards their breakers, and opens those that have stopped one.
    pub fn update_breakers(
        &self,
        breakers: &mut Breakers,
        decisions: &[Decision<Step>],
        changes: &[Change],
        now: Timestamp,
    ) {
        for Repair { drift, .. } in self.repairs.iter().filter(|repair| repair.tries > 0 && !repair.is_part) {
            let is_requested = |it: &Drift<Step>| matches!(it.remedy, Remedy::Ends(Outcome::Requested, _));
            if !decisions.iter().any(|it| it.drift.stands_over(&drift.scope) && !is_requested(&it.drift)) {
                breakers.repaired(drift, drift.explanation(changes), now);
            }
        }
        for decision in decisions.iter().filter(|decision| decision.rule == Rule::BREAKER) {
            breakers.open(&decision.drift, decision.is_futile(), now);
        }
    }

    /// Notes that we are about to write for `drift`, and returns what the journal should say of it.
    pub fn begin(&mut self, owner: &Owner, decision: &Decision<Step>, changes: &[Change]) -> Finding {
        let Decision { drift, rule, .. } = decision;
        let finding = Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, "repair begun")
            .with_rule(rule.clone());
        let is_rebuild = drift.is_missing_resource();
        // A part that was left over from a rebuild gets a finding of its own.
        self.rebuilds.retain(|rebuild| !(is_rebuild && rebuild.is_reported && rebuild.scope == drift.scope));
        if self.repair(&drift.scope).is_some() {
            return finding;
        }
        let is_part = self.rebuilds.iter().any(|rebuild| !rebuild.is_reported && rebuild.scope.contains(&drift.scope));
        if is_rebuild && !is_part {
            let author = drift.explanation(changes).map(|change| change.principal.clone()).unwrap_or_default();
            let (scope, finding) = (drift.scope.clone(), finding.clone());
            self.rebuilds.push(PendingRebuild { scope, finding, author, is_reported: false });
        }
        let (drift, rule, has_own_finding) = (drift.clone(), rule.clone(), !is_rebuild && !is_part);
        self.repairs.push(Repair { drift, has_own_finding, is_part, rule, tries: 0, last_failure: None });
        finding
    }

    /// For when the spec has changed. Each write that we have already made still gets a finding.
    pub fn cancel_rebuilds(&mut self) {
        for rebuild in std::mem::take(&mut self.rebuilds) {
            let ours = self.repairs.iter_mut().find(|repair| repair.drift.scope == rebuild.scope);
            ours.into_iter().for_each(|repair| repair.has_own_finding = true);
        }
    }

    pub fn note_tried(&mut self, scopes: &BTreeSet<Path>) {
        for repair in self.repairs.iter_mut().filter(|repair| scopes.contains(&repair.drift.scope)) {
            repair.tries += 1;
            repair.last_failure = None;
        }
    }

    pub fn note_failed(&mut self, scopes: &[Path], failure: &str) {
        for repair in self.repairs.iter_mut().filter(|repair| scopes.contains(&repair.drift.scope)) {
            repair.last_failure = Some(failure.to_owned());
        }
    }

    pub fn has_repaired(&self, change: &Change) -> bool {
        self.repairs.iter().any(|repair| repair.drift.is_explained_by(change))
    }

    pub fn has_tried(&self, scope: &Path) -> bool {
        self.repair(scope).is_some_and(|repair| repair.tries > 0 || repair.last_failure.is_some())
    }

    /// Copies it into the pending rebuild, so that whichever check finishes the rebuild can report it.
    pub fn note_recreation(&mut self, recreation: Option<Recreation>) {
        let Some(mut recreation) = recreation else { return };
        recreation.is_new |= self.recreation.as_ref().is_some_and(|earlier| earlier.is_new);
        for rebuild in self.rebuilds.iter_mut().filter(|rebuild| rebuild.scope == recreation.path) {
            rebuild.finding.id = Some(recreation.id.clone());
            rebuild.finding.replacement = Some(recreation.replacement.clone());
        }
        self.recreation = Some(recreation);
    }

    pub fn blame(&self, drift: &Drift<Step>, changes: &[Change]) -> Blame {
        match (drift.explanation(changes), self.rebuild_over(&drift.scope)) {
            (None, Some(rebuild)) => rebuild.finding.blame.clone(),
            (change, _) => Blame::of(change),
        }
    }

    pub fn repair(&self, scope: &Path) -> Option<&Repair<Step>> {
        self.repairs.iter().find(|repair| repair.drift.scope == *scope)
    }

    pub fn rebuild_over(&self, scope: &Path) -> Option<&PendingRebuild> {
        self.rebuilds.iter().find(|rebuild| rebuild.scope.contains(scope))
    }
}
