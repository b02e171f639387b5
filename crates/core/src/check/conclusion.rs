//! The end of a check: its findings, its messages, and what it stores in the table.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{CheckState, Ending, progress::RepairProgress};
use crate::{
    decide::{Decision, Verdict},
    digest,
    domain::{DomainMemory, DomainModel, ReadDepth, add_readable_differences},
    model::{Change, Finding, Outcome, Path, Remedy, Rule, merge_findings},
    policy::{Hold, Scope},
    record::OwnerRecord,
    time::CLOCK_SKEW,
};

#[derive(Default)]
pub struct Conclusion {
    pub findings: Vec<Finding>,
    /// The findings that no earlier check has reported.
    pub new_findings: Vec<Finding>,
    /// The changes that the policy ignores, unless the journal already records that.
    pub exempt: Vec<Finding>,
    /// The changes that need no further check.
    pub closed: Vec<Change>,
    /// The holds whose drift the spec now declares.
    pub adopted: Vec<Hold>,
    /// The traffic moves that are kept from now on, and those that are gone.
    pub newly_kept: BTreeSet<Path>,
    pub no_longer_kept: BTreeSet<Path>,
}

impl<M: DomainModel> CheckState<'_, M> {
    pub fn conclude(&mut self, ending: &Ending, now: Timestamp) -> Conclusion {
        let (owner, changes) = (&self.owner.clone(), self.stored.open.clone());
        let decisions = std::mem::take(&mut self.latest.decisions);
        self.record.pending_messages.drop_unwritten(self.setup.started_at, &self.writes.written);
        let unconfirmed = |outcome, cause| self.progress.unconfirmed(owner, &changes, outcome, cause);
        let ended_early = |outcome, reason| {
            let begun = unconfirmed(if outcome == Outcome::Unknown { outcome } else { Outcome::Deferred }, reason);
            let closed = changes.iter().filter(|_| outcome == Outcome::Reported).cloned().collect();
            let findings = begun.into_iter().chain([Finding::about_owner(owner, outcome, reason)]).collect();
            Conclusion { findings, closed, ..Conclusion::default() }
        };
        let (mut conclusion, standing) = match ending {
            Ending::Absent => {
                let findings = unconfirmed(Outcome::Deferred, "the object is gone");
                (Conclusion { findings, closed: changes.clone(), ..Conclusion::default() }, None)
            }
            Ending::Unread(failure) => (ended_early(Outcome::Unknown, &failure.message), None),
            Ending::Inconclusive { outcome, reason } => (ended_early(*outcome, reason), None),
            Ending::Observed => {
                let scopes = decisions.iter().filter(|it| it.drift.breaks_sync()).map(|it| &it.drift.scope);
                let standing = (!self.latest.is_not_ours).then(|| Vec::from_iter(scopes));
                (self.conclude_an_observation(&decisions, now), standing)
            }
        };
        if self.latest.set_aside.is_some() || matches!(ending, Ending::Inconclusive { .. }) {
            conclusion.closed.retain(|change| !M::Memory::needs_a_full_read(change));
        }

        let Conclusion { findings, new_findings, exempt, adopted, .. } = &mut conclusion;
        let unreported = self.already_notified.new_findings(findings);
        let mut due = self.record.pending_messages.take_due(&unreported, standing.as_deref(), &changes, now);
        findings.extend(merge_findings(self.held_changes.overwritten.clone()));
        findings.extend(adopted.iter().map(|hold| {
            let reason = format!("the spec now declares all that was held, so {hold} has closed");
            Finding::about_owner(owner, Outcome::Reported, reason).with_rule(Rule::ADOPTED_HOLD)
        }));
        for finding in findings.iter_mut().chain(&mut due.findings).chain(&mut due.follow_ups) {
            if matches!(finding.outcome, Outcome::Repaired | Outcome::Replaced) {
                finding.repaired_at = Some(now);
            }
            if finding.is_a_revert() && finding.omitted_differences.is_none() && M::can_keep(finding) {
                finding.keep = Some(finding.blame.change.clone().unwrap_or_else(|| digest::hex(&(owner, now))));
            }
        }
        for finding in findings.iter_mut().chain(&mut due.findings).chain(&mut due.follow_ups).chain(&mut *exempt) {
            add_readable_differences::<M>(finding, &self.record.memory);
        }
        let known = [&findings[..], exempt].concat();
        self.record.notified = self.already_notified.after(&known, self.record.breakers.is_any_open());
        *exempt = self.already_notified.new_findings(exempt);
        *new_findings = [self.already_notified.new_findings(findings), due.findings.clone(), due.follow_ups].concat();
        findings.extend(due.findings);
        self.record.rebuilding.clone_from(&self.progress.rebuilds);
        conclusion
    }

    fn conclude_an_observation(&mut self, decisions: &[Decision<M::Step>], now: Timestamp) -> Conclusion {
        let (began, is_not_ours) = (self.reads.began, self.latest.is_not_ours);
        let (owner, changes) = (&self.owner.clone(), self.stored.open.clone());
        let mut findings = Vec::new();
        if is_not_ours {
            findings =
                self.progress.unconfirmed(owner, &changes, Outcome::Deferred, "the resources are no longer ours");
            self.progress = RepairProgress::new(Vec::new());
            self.request.first_seen.clear();
            self.history.clear();
        }
        self.progress.update_breakers(&mut self.record.breakers, decisions, &changes, now);
        findings.extend(self.progress.final_findings(owner, decisions, &changes));
        self.record.drift_is_ignored = self.record.attributions.has_open_drift()
            && findings.iter().all(|it| matches!(it.outcome, Outcome::Repaired | Outcome::Replaced));

        // A notice is sent once. Other drift keeps its change open while it lasts, so that its actor stays known.
        let drifts = || decisions.iter().map(|decision| &decision.drift);
        let standing = || drifts().filter(|drift| !matches!(drift.remedy, Remedy::Notice(_)));
        let is_unknown = findings.iter().any(|finding| finding.outcome == Outcome::Unknown);
        let is_needed = |change: &Change| {
            // AWS can return the old tags for some seconds.
            let may_be_unseen = change.is_retagging()
                && change.at + CLOCK_SKEW >= began
                && !self.record.attributions.has_traced(change);
            is_unknown || may_be_unseen || standing().any(|it| it.explanation(&changes) == Some(change))
        };
        let closed = changes.iter().filter(|change| !is_needed(change)).cloned().collect();

        self.record.last_seen = self.latest.last_seen.take().or(self.record.last_seen.take());
        self.record.values = self.latest.values.take().unwrap_or_else(|| std::mem::take(&mut self.record.values));
        findings.extend(self.latest.set_aside.clone());
        self.record.baseline |= self.latest.set_aside.is_none() && !decisions.iter().any(Decision::breaks_sync);
        // Ignored drift does not count as in sync, since its latest change may be by someone who is not exempt. Nor
        // does manual drift, whose event may still arrive.
        if self.latest.set_aside.is_none() && !drifts().any(|drift| drift.breaks_sync() || drift.is_manual()) {
            let was_idle = self.request.read_depth == ReadDepth::SkipChildTags
                && (self.writes.attempts.is_empty() || self.reads.has_skipped_tags_again);
            self.record.in_sync.found_in_sync(began, self.reads.depth == ReadDepth::Full, was_idle);
        }
        let (exempt, adopted) =
            (self.progress.exempt(owner, decisions, &changes), self.adopted_holds(decisions, began));
        let mut conclusion = Conclusion { findings, closed, exempt, adopted, ..Conclusion::default() };
        if !is_not_ours && self.latest.set_aside.is_none() {
            self.follow_moves(decisions, &mut conclusion, now);
        }
        conclusion
    }

    fn follow_moves(&mut self, decisions: &[Decision<M::Step>], conclusion: &mut Conclusion, now: Timestamp) {
        let standing = || decisions.iter().filter(|decision| decision.drift.breaks_sync());
        for ineffective in standing().filter(|decision| decision.is_futile()) {
            self.record.moves.note_not_written(&ineffective.drift);
        }
        if let Some(limits) = self.controls.breaker_limits() {
            let protected = Vec::from_iter(standing().map(|decision| (&decision.drift, decision.protection)));
            self.record.moves.update(&protected, limits.within.0, now);
        }
        let listed =
            BTreeSet::from_iter(self.controls.holds_over(&self.owner).flat_map(|hold| hold.kept_moves.clone()));
        let kept = standing().filter(|decision| decision.is_kept()).map(|decision| decision.drift.scope.clone());
        conclusion.newly_kept = &BTreeSet::from_iter(kept) - &listed;
        conclusion.no_longer_kept =
            listed.into_iter().filter(|scope| !standing().any(|it| it.drift.scope.contains(scope))).collect();
    }

    /// Skips holds that cover other owners too, and those set since the observation `began`, which it may not reflect.
    fn adopted_holds(&self, decisions: &[Decision<M::Step>], began: Timestamp) -> Vec<Hold> {
        let is_open = |decision: &Decision<M::Step>| decision.breaks_sync() && decision.verdict != Verdict::Repair;
        let is_adopted =
            self.held_changes.any_adopted && self.held_changes.overwritten.is_empty() && !decisions.iter().any(is_open);
        let own = self.controls.holds_over(&self.owner).filter(|hold| matches!(hold.scope, Scope::Owner(_)));
        own.filter(|hold| is_adopted && hold.since < began && !hold.is_for_kept_moves()).cloned().collect()
    }

    /// Whether the engine has anything to store, besides the time of this check.
    pub fn has_updates(&self, conclusion: &Conclusion, now: Timestamp) -> bool {
        let record = OwnerRecord { in_sync: self.stored.record.in_sync, ..self.record.clone() };
        let is_routine = conclusion.closed.is_empty() && conclusion.no_longer_kept.is_empty();
        record != self.stored.record || !is_routine || self.is_due_for_renewal(now)
    }
}
