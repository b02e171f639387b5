//! What one pass has seen and tried, and the rulings and findings that follow from it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{HeldValues, KnownValues, Permit, Ruling, Succession, attribution::WORTH_ASKING_FOR};
use crate::{
    change::{Author, Change},
    clock::elapsed,
    drift::{Class, Difference, Drift, Path, Remedy, State},
    owner::Owner,
    policy::{
        self, BreakerLimits, Breakers, Case, Comparison, Decision, Evidence, LastSeen, Moves, Precedent, Protection,
        Sighting, Situation, TrafficCase, Verdict, Witness, last_seen,
    },
    report::{self, Blame, Finding, Outcome, Rule},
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
    /// What the event history had on each drift that it was asked about.
    history: BTreeMap<Path, HistoryAnswer>,
}

struct HistoryAnswer {
    differences: Vec<Difference>,
    /// `None` if it could not be read.
    latest_call: Option<Option<(Author, Timestamp)>>,
    is_controllers: bool,
}

struct Repair<Step> {
    /// As it was before our first write.
    drift: Drift<Step>,
    /// Otherwise a mandate's finding speaks for it.
    has_own_finding: bool,
    /// It is one of many that follow from a rebuild, and so no sign of a rival.
    is_part: bool,
    rule: Rule,
    /// A write that AWS was too busy for is none.
    tries: u32,
    last_failure: Option<String>,
}

/// All but the drift itself that a ruling depends on.
pub struct Circumstances<'a> {
    pub changes: &'a [Change],
    pub last_seen: &'a LastSeen,
    pub values: &'a last_seen::Inputs<'a>,
    pub doubt: Option<&'a str>,
    pub controller_active_at: Option<Timestamp>,
    pub held: &'a HeldValues,
    pub moves: &'a Moves,
    pub known_values: &'a KnownValues,
    pub breakers: &'a Breakers,
    pub breaker_limits: BreakerLimits,
    pub situation: Situation<'a>,
}

impl<Step: Clone> Ledger<Step> {
    pub fn new(mandates: Vec<Mandate>, sightings: Sightings) -> Self {
        Self { sightings, mandates, succession: None, repairs: Vec::new(), history: BTreeMap::new() }
    }

    /// `witnesses` are those of `drifts`, in the same order.
    pub fn rule(
        &mut self,
        drifts: Vec<Drift<Step>>,
        witnesses: &[Witness],
        circumstances: &Circumstances,
    ) -> Vec<Ruling<Step>> {
        let earlier = std::mem::take(&mut self.sightings);
        let now = circumstances.situation.now;
        let rule_on = |(mut drift, witness): (Drift<Step>, &Witness)| {
            let sighting = earlier.get(&drift.scope).filter(|(differences, _)| *differences == drift.differences);
            let since = sighting.map(|(_, since)| *since);
            self.sightings.insert(drift.scope.clone(), (drift.differences.clone(), since.unwrap_or(now)));
            note_previous_values(&mut drift, circumstances);
            let case = self.case(&drift, witness, since, circumstances);
            let is_proven = case.evidence.suffices();
            let Decision { verdict, rule, is_suspect, protection, caution } =
                policy::decide(&case, &circumstances.situation);
            let (permit, rule) = match verdict {
                Verdict::Repair => self.exhausted(&drift).unwrap_or((Permit::Go, rule)),
                Verdict::LookAgain { after } => (Permit::Later(after), rule),
                Verdict::Leave(outcome, reason) => (Permit::No(outcome, reason), rule),
                Verdict::Ignore => (Permit::Ignore, rule),
            };
            let needs_history =
                self.answer_on(&drift).is_none() && is_worth_asking(&drift, &case, &permit, witness, now);
            Ruling { drift, permit, rule, is_suspect, is_proven, protection, caution, needs_history }
        };
        let mut rulings = Vec::from_iter(drifts.into_iter().zip(witnesses).map(rule_on));
        keep_together(&mut rulings);
        rulings
    }

    /// `calls` are those that fit the drift's causes, the latest first, unless the history could not be read.
    pub fn note_history(&mut self, drift: &Drift<Step>, calls: Option<&[(Author, Change)]>) {
        let latest = calls.map(<[_]>::first);
        let answer = HistoryAnswer {
            differences: drift.differences.clone(),
            latest_call: latest.map(|latest| latest.map(|(author, change)| (*author, change.at))),
            is_controllers: latest
                .flatten()
                .is_some_and(|(by, it)| *by == Author::Controller && drift.is_explained_by(it) && !it.sets.is_empty()),
        };
        self.history.insert(drift.scope.clone(), answer);
    }

    fn answer_on(&self, drift: &Drift<Step>) -> Option<&HistoryAnswer> {
        self.history.get(&drift.scope).filter(|answer| answer.differences == drift.differences)
    }

    /// Then it is a part of a rebuild, and nobody has moved traffic with it.
    pub fn is_missing_with_its_parent(&self, drift: &Drift<Step>) -> bool {
        drift.is_missing_resource()
            && self.mandates.iter().any(|it| it.scope != drift.scope && it.scope.contains(&drift.scope))
    }

    fn traffic_case<'a>(
        &self,
        drift: &'a Drift<Step>,
        witness: &Witness,
        circumstances: &Circumstances,
    ) -> Option<TrafficCase<'a>> {
        let dead_end = drift.traffic_move.as_ref().filter(|_| !drift.self_made)?.dead_end.as_deref();
        if self.is_missing_with_its_parent(drift) {
            return Some(TrafficCase { dead_end, ..TrafficCase::default() });
        }
        let sighting = Sighting {
            change: drift.explanation(circumstances.changes),
            latest_call: self.answer_on(drift).and_then(|answer| answer.latest_call),
            period: circumstances.breaker_limits.within.0,
            now: circumstances.situation.now,
        };
        let precedent = circumstances.moves.precedent(drift, &sighting);
        let stood_for = if self.has_tried(&drift.scope) { Default::default() } else { witness.stood_for(sighting.now) };
        Some(TrafficCase { dead_end, precedent, stood_for })
    }

    fn case<'a>(
        &'a self,
        drift: &'a Drift<Step>,
        witness: &'a Witness,
        seen_since: Option<Timestamp>,
        circumstances: &Circumstances<'a>,
    ) -> Case<'a> {
        let (change, now) = (drift.explanation(circumstances.changes), circumstances.situation.now);
        let inherited = self.mandate_over(&drift.scope).filter(|_| witness.authors.is_empty());
        Case {
            classes: drift.classes().collect(),
            authors: witness.authors.iter().chain(inherited.map(|mandate| &mandate.author)).collect(),
            unwritable: match &drift.remedy {
                Remedy::Step(_) | Remedy::Await(_) | Remedy::Needs(_) => None,
                Remedy::Blocked(why) | Remedy::Report(why) | Remedy::Notice(why) | Remedy::Manual(why) => {
                    Some((Outcome::Reported, why))
                }
                Remedy::Elsewhere(why) => Some((Outcome::Deferred, why)),
                Remedy::Ends(outcome, why) => Some((*outcome, why)),
            },
            is_manual: drift.is_manual(),
            tightens_access: drift.tightens_access,
            may_loosen_access: drift.may_loosen_access,
            traffic: self.traffic_case(drift, witness, circumstances),
            is_kept: circumstances.situation.holds().flat_map(|hold| &hold.kept_moves).any(|kept| {
                *kept == drift.scope || drift.is_missing_resource() && kept.parent().as_ref() == Some(&drift.scope)
            }),
            is_owed_to_an_event: change.is_some_and(|change| change.is_enforced) || self.is_under_way(drift),
            evidence: Evidence {
                comparison: circumstances.last_seen.compare(drift, circumstances.values),
                doubt: circumstances.doubt,
                explained: change.is_some(),
                was_set_by_the_change: change.is_some() && witness.unaccounted_for(now).is_none(),
                under_way: self.is_under_way(drift),
                is_left_to_rebuild: self.mandate_over(&drift.scope).is_some() && drift.is_a_lack(),
                // An untested controller may have written since our try, and we cannot tell its value from a wrong one.
                is_own: drift.self_made
                    || drift.from_memory
                    || self.has_tried(&drift.scope) && circumstances.doubt.is_none(),
                is_controllers: self.answer_on(drift).is_some_and(|answer| answer.is_controllers),
                opted_in: drift.opted_in,
                churns: drift.churns,
                seen_for: seen_since.map(|since| elapsed(since, now)),
                controller_idle_for: circumstances.controller_active_at.map(|at| elapsed(at, now)),
            },
            change: change.map(|change| (change.at, change.actor.as_str())),
            unaccounted_for: witness.unaccounted_for(now).filter(|_| !self.accounts_for(drift)),
            was_held: circumstances.held.contains(&drift.scope),
            trip: circumstances.breakers.trip(drift, circumstances.breaker_limits, now),
        }
    }

    pub fn is_under_way(&self, drift: &Drift<Step>) -> bool {
        drift.self_made || self.has_tried(&drift.scope) || self.mandate_over(&drift.scope).is_some()
    }

    /// No repair passes through a weight or a dial other than the one that it found.
    fn accounts_for(&self, drift: &Drift<Step>) -> bool {
        let is_part_of_a_rebuild = self.mandate_over(&drift.scope).is_some();
        match drift.class == Class::Traffic || drift.traffic_move.is_some() && !is_part_of_a_rebuild && !drift.self_made
        {
            true => self.repair(&drift.scope).is_some_and(|it| it.drift.differences == drift.differences),
            false => self.is_under_way(drift),
        }
    }

    fn exhausted(&self, drift: &Drift<Step>) -> Option<(Permit, Rule)> {
        let repair = self.repair(&drift.scope).filter(|repair| repair.tries >= MAX_TRIES && drift.step().is_some())?;
        let futile =
            format!("AWS accepted {MAX_TRIES} writes, and it still differs; something else may be writing to it");
        Some(match &repair.last_failure {
            Some(failure) => (Permit::No(Outcome::Failed, failure.clone()), repair.rule.clone()),
            None => (Permit::No(Outcome::Failed, futile), Rule::BREAKER),
        })
    }

    /// Counts this pass's repairs towards their breakers, and opens those that have stopped one.
    pub fn update(&self, breakers: &mut Breakers, rulings: &[Ruling<Step>], changes: &[Change], now: Timestamp) {
        for Repair { drift, .. } in self.repairs.iter().filter(|repair| repair.tries > 0 && !repair.is_part) {
            if !rulings.iter().any(|ruling| ruling.drift.breaks_sync() && ruling.drift.scope.contains(&drift.scope)) {
                breakers.repaired(drift, drift.explanation(changes), now);
            }
        }
        for ruling in rulings.iter().filter(|ruling| ruling.rule == Rule::BREAKER) {
            breakers.open(&ruling.drift, matches!(ruling.permit, Permit::No(Outcome::Failed, _)), now);
        }
    }

    /// Notes that we are about to write for `drift`, and returns what the journal should say of it.
    pub fn begin(&mut self, owner: &Owner, Ruling { drift, rule, .. }: &Ruling<Step>, changes: &[Change]) -> Finding {
        let finding = Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, "repair begun")
            .under(rule.clone());
        let is_rebuild = drift.is_missing_resource();
        // A part that was left over from a rebuild gets a finding of its own.
        self.mandates.retain(|mandate| !(is_rebuild && mandate.told && mandate.scope == drift.scope));
        if self.repair(&drift.scope).is_none() {
            let is_spoken_for =
                self.mandates.iter().any(|mandate| !mandate.told && mandate.scope.contains(&drift.scope));
            if is_rebuild && !is_spoken_for {
                let author = drift.explanation(changes).map(|change| change.principal.clone()).unwrap_or_default();
                self.mandates.push(Mandate {
                    scope: drift.scope.clone(),
                    finding: finding.clone(),
                    author,
                    told: false,
                });
            }
            let has_own_finding = !is_rebuild && !is_spoken_for;
            self.repairs.push(Repair {
                drift: drift.clone(),
                has_own_finding,
                is_part: is_spoken_for,
                rule: rule.clone(),
                tries: 0,
                last_failure: None,
            });
        }
        finding
    }

    /// The spec has moved, so a rebuild no longer speaks for what lies under it. Our writes are still told of.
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

    pub fn has_repaired(&self, change: &Change) -> bool {
        self.repairs.iter().any(|repair| repair.drift.is_explained_by(change))
    }

    pub fn has_tried(&self, scope: &Path) -> bool {
        self.repair(scope).is_some_and(|repair| repair.tries > 0 || repair.last_failure.is_some())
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
        findings.extend(self.standing(owner, rulings, changes));

        // Once a resource is back, its mandate shrinks to the parts that are not.
        for mandate in std::mem::take(&mut self.mandates) {
            let scopes = rulings.iter().filter(|ruling| ruling.breaks_sync()).map(|ruling| &ruling.drift.scope);
            let left: Vec<&Path> = scopes.filter(|scope| mandate.scope.contains(scope)).collect();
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

    /// The findings on the drift that is still there.
    pub fn standing(&self, owner: &Owner, rulings: &[Ruling<Step>], changes: &[Change]) -> Vec<Finding> {
        let ignoring = rulings.iter().find(|ruling| ruling.permit == Permit::Ignore && ruling.drift.breaks_sync());
        rulings.iter().filter_map(|ruling| self.finding_on(owner, ruling, ignoring, changes)).collect()
    }

    /// What the journal is to say of the changes that the policy ignores.
    pub fn exempt(&self, owner: &Owner, rulings: &[Ruling<Step>], changes: &[Change]) -> Vec<Finding> {
        let ignored = rulings.iter().filter(|ruling| ruling.permit == Permit::Ignore);
        let findings = ignored.filter_map(|Ruling { drift, rule, .. }| {
            let (blame, reason) = (Blame::of(Some(drift.explanation(changes)?)), format!("{rule} ignores it"));
            Some(Finding::about_drift(owner, drift, blame, Outcome::Reported, reason).under(rule.clone()))
        });
        report::merge(findings.collect())
    }

    /// The findings for our writes when no look could confirm them.
    pub fn unconfirmed(&self, owner: &Owner, changes: &[Change], outcome: Outcome, cause: &str) -> Vec<Finding> {
        let reason = format!("a repair was begun and not read back: {cause}");
        let begun = self.begun(owner, changes).into_iter().filter(|(scope, _)| self.repair(scope).is_some());
        report::merge(
            begun.map(|(_, finding)| finding.ending_in(outcome, &reason).under(Rule::UNCONFIRMED_WRITE)).collect(),
        )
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
        let others =
            self.repairs.iter().filter(|repair| repair.has_own_finding).map(|Repair { drift, rule, .. }| {
                let finding = Finding::about_drift(owner, drift, self.blame(drift, changes), Outcome::Deferred, "");
                (drift.scope.clone(), finding.under(rule.clone()))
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

    /// `ignoring` is drift that will never be repaired, and that a permitted repair may be waiting for.
    fn finding_on(
        &self,
        owner: &Owner,
        Ruling { drift, permit, rule, .. }: &Ruling<Step>,
        ignoring: Option<&Ruling<Step>>,
        changes: &[Change],
    ) -> Option<Finding> {
        let (outcome, reason, rule) = match (permit, &drift.remedy, ignoring) {
            (Permit::Ignore, ..) => return None,
            // News has a message of its own.
            (_, Remedy::Notice(_), _) if drift.is_news || drift.explanation(changes).is_none() => return None,
            (Permit::No(outcome, reason), ..) => (*outcome, reason.as_str(), rule),
            (Permit::Later(_), ..) => (Outcome::Deferred, "no second look has confirmed it yet", rule),
            (Permit::Go, Remedy::Step(_) | Remedy::Needs(_), Some(ignoring)) => {
                (Outcome::Reported, "its repair has to wait for drift that the policy ignores", &ignoring.rule)
            }
            (Permit::Go, Remedy::Await(reason) | Remedy::Needs(reason), _) => {
                (Outcome::Deferred, reason.as_str(), rule)
            }
            (Permit::Go, ..)
                if let Some(failure) = self.repair(&drift.scope).and_then(|it| it.last_failure.as_ref()) =>
            {
                (Outcome::Deferred, failure.as_str(), rule)
            }
            (Permit::Go, ..) => (Outcome::Deferred, "other drift of this owner has to be repaired first", rule),
        };
        Some(Finding::about_drift(owner, drift, self.blame(drift, changes), outcome, reason).under(rule.clone()))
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

fn note_previous_values<Step>(drift: &mut Drift<Step>, circumstances: &Circumstances) {
    if drift.state != State::Modified {
        return;
    }
    let has_agreed = circumstances.last_seen.compare(drift, circumstances.values) == Comparison::AwsMoved;
    let id = drift.resource.id.as_deref().unwrap_or_default();
    for Difference { field, desired, live } in &drift.differences {
        let previous = circumstances.known_values.previous(id, field, live).or(has_agreed.then_some(desired));
        previous.into_iter().for_each(|value| _ = drift.previous.entry(field.clone()).or_insert_with(|| value.clone()));
    }
}

/// Before every unexplained write, and while a change that is to be named may still be on its way into the history.
fn is_worth_asking<Step>(drift: &Drift<Step>, case: &Case, permit: &Permit, witness: &Witness, now: Timestamp) -> bool {
    if case.traffic.is_some_and(|it| it.precedent == Precedent::MaybeReverted) {
        return true;
    }
    // A change that an earlier look knew of may not be the one that set this value.
    let is_unexplained = witness.unaccounted_for(now).is_some() || !case.evidence.explained;
    let is_recent = witness.stood_for(now) < WORTH_ASKING_FOR;
    let is_of_interest = match permit {
        Permit::Go => true,
        // Pods come and go all day.
        _ if drift.churns => false,
        Permit::Later(_) => true,
        Permit::No(..) | Permit::Ignore => is_recent && (drift.breaks_sync() || drift.is_news),
    };
    is_of_interest && is_unexplained && !case.evidence.under_way && !drift.causes.is_empty()
}

/// Reverting one half of a failover could leave the traffic with nowhere to go.
fn keep_together<Step>(rulings: &mut [Ruling<Step>]) {
    let within = |ruling: &Ruling<Step>| ruling.drift.traffic_move.as_ref().map(|it| it.within.clone());
    let kept = Vec::from_iter(rulings.iter().filter(|ruling| ruling.is_kept()).filter_map(within));
    for ruling in
        rulings.iter_mut().filter(|it| it.permit == Permit::Go && within(it).is_some_and(|it| kept.contains(&it)))
    {
        let reason = "it shares out the same traffic as a move that is kept, so it stays too until a person decides";
        ruling.permit = Permit::No(Outcome::Held, reason.to_owned());
        (ruling.rule, ruling.protection) = (Rule::KEPT_MOVE, Some(Protection::Kept));
    }
}
