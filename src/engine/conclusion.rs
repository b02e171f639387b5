//! The end of a pass: its findings, its messages, and what it leaves in the table.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    Domain, Engine, Permit, Remembered, Ruling, Thrift,
    ledger::{Ledger, Sightings},
    pass::{Ending, Pass},
};
use crate::{
    change::Change,
    clock::CLOCK_SKEW,
    digest,
    drift::{Path, Remedy},
    failure::Result,
    policy::{Hold, Scope},
    report::{self, Finding, Outcome, Rule},
    state::{Entry, Lock, Record},
};

#[derive(Default)]
pub struct Conclusion {
    pub findings: Vec<Finding>,
    /// What no earlier look has told of.
    pub news: Vec<Finding>,
    /// The changes that the policy ignores, and that the journal does not say so of yet.
    exempt: Vec<Finding>,
    /// The changes that need no further look.
    closed: Vec<Change>,
    /// The holds whose drift the spec now declares.
    adopted: Vec<Hold>,
    /// The traffic moves that are kept from now on, and those that are gone.
    newly_kept: BTreeSet<Path>,
    no_longer_kept: BTreeSet<Path>,
}

impl<D: Domain> Pass<'_, D> {
    pub fn conclude(&mut self, ending: &Ending<D::Step>) -> Conclusion {
        let (owner, changes, now) = (self.owner, self.stored.open.clone(), self.clock.now());
        self.record.untold.drop_unwritten(self.began, &self.written);
        let unconfirmed = |outcome, cause| self.ledger.unconfirmed(owner, &changes, outcome, cause);
        let cut_off = |outcome, reason| {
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
            Ending::Unread(failure) => (cut_off(Outcome::Unknown, &failure.message), None),
            Ending::Inconclusive { outcome, reason } => (cut_off(*outcome, reason), None),
            Ending::Looked { rulings, began, cut_short } => {
                let standing = rulings.iter().map(|it| &it.drift).filter(|drift| drift.breaks_sync());
                let standing = Some(Vec::from_iter(standing.map(|drift| &drift.scope))).filter(|_| !cut_short);
                (self.conclude_a_look(rulings, *began, *cut_short), standing)
            }
        };
        if self.set_aside.is_some() || matches!(ending, Ending::Inconclusive { .. }) {
            conclusion.closed.retain(|change| !D::Memory::needs_a_full_look(change));
        }

        let Conclusion { findings, news, exempt, adopted, .. } = &mut conclusion;
        let mut owed = self.record.untold.settle(&self.already_told.news(findings), standing.as_deref(), &changes, now);
        findings.extend(report::merge(self.fates.overwritten.clone()));
        findings.extend(adopted.iter().map(|hold| {
            let reason = format!("the spec now declares all that was held, so {hold} has closed");
            Finding::about_owner(owner, Outcome::Reported, reason).under(Rule::ADOPTED_HOLD)
        }));
        for finding in findings.iter_mut().chain(&mut owed.findings).chain(&mut owed.follow_ups) {
            if matches!(finding.outcome, Outcome::Repaired | Outcome::Replaced) {
                finding.repaired_at = Some(now);
            }
            if finding.is_a_revert() && finding.omitted_differences.is_none() && D::can_keep(finding) {
                finding.keep = Some(finding.blame.change.clone().unwrap_or_else(|| digest::hex(&(owner, now))));
            }
        }
        let known = [&findings[..], exempt].concat();
        self.record.told = self.already_told.after(&known, self.record.breakers.is_any_open());
        *exempt = self.already_told.news(exempt);
        *news = [self.already_told.news(findings), owed.findings.clone(), owed.follow_ups].concat();
        findings.extend(owed.findings);
        self.record.rebuilding.clone_from(&self.ledger.mandates);
        conclusion
    }

    fn conclude_a_look(&mut self, rulings: &[Ruling<D::Step>], began: Timestamp, cut_short: bool) -> Conclusion {
        let (owner, changes, now) = (self.owner, self.stored.open.clone(), self.clock.now());
        let mut findings = Vec::new();
        if cut_short {
            findings = self.ledger.unconfirmed(owner, &changes, Outcome::Deferred, "the resources are no longer ours");
            self.ledger = Ledger::new(Vec::new(), Sightings::new());
        }
        self.ledger.update(&mut self.record.breakers, rulings, &changes, now);
        findings.extend(self.ledger.account(owner, rulings, &changes));

        // A notice is told once; other drift keeps its change, and so its actor, while it stands.
        let drifts = || rulings.iter().map(|ruling| &ruling.drift);
        let standing = || drifts().filter(|drift| !matches!(drift.remedy, Remedy::Notice(_)));
        let is_unknown = findings.iter().any(|finding| finding.outcome == Outcome::Unknown);
        let is_needed = |change: &Change| {
            // Tags can be read as they were for some seconds.
            let may_be_unseen =
                change.is_retagging() && change.at + CLOCK_SKEW >= began && !self.record.witnesses.know_of(change);
            is_unknown || may_be_unseen || standing().any(|it| it.explanation(&changes) == Some(change))
        };
        let closed = changes.iter().filter(|change| !is_needed(change)).cloned().collect();

        self.record.last_seen = self.seen.take().or(self.record.last_seen.take());
        self.record.values = self.values.take().unwrap_or_else(|| std::mem::take(&mut self.record.values));
        findings.extend(self.set_aside.clone());
        self.record.baseline |= self.set_aside.is_none() && !rulings.iter().any(Ruling::breaks_sync);
        // Not with ignored drift, whose latest change may be by someone who is not exempt, nor with manual
        // drift, whose actor may still be on the way.
        if self.set_aside.is_none() && !drifts().any(|drift| drift.breaks_sync() || drift.is_manual()) {
            let was_idle = self.allowed_thrift == Thrift::Event && (self.attempts.is_empty() || self.has_looked_alike);
            self.record.looks.found_in_sync(began, self.thrift == Thrift::None, was_idle);
        }
        let (exempt, adopted) = (self.ledger.exempt(owner, rulings, &changes), self.adopted_holds(rulings, began));
        let mut conclusion = Conclusion { findings, closed, exempt, adopted, ..Conclusion::default() };
        if !cut_short && self.set_aside.is_none() {
            self.follow_moves(rulings, &mut conclusion);
        }
        conclusion
    }

    fn follow_moves(&mut self, rulings: &[Ruling<D::Step>], conclusion: &mut Conclusion) {
        let standing = || rulings.iter().filter(|ruling| ruling.drift.breaks_sync());
        for futile in
            standing().filter(|it| it.rule == Rule::BREAKER && matches!(it.permit, Permit::No(Outcome::Failed, _)))
        {
            self.record.moves.note_not_written(&futile.drift);
        }
        if let Some(limits) = self.controls.breaker_limits() {
            let protected = Vec::from_iter(standing().map(|ruling| (&ruling.drift, ruling.protection)));
            self.record.moves.see(&protected, limits.within.0, self.clock.now());
        }
        let listed = BTreeSet::from_iter(self.controls.holds_over(self.owner).flat_map(|hold| hold.kept_moves.clone()));
        let kept = standing().filter(|ruling| ruling.is_kept()).map(|ruling| ruling.drift.scope.clone());
        conclusion.newly_kept = &BTreeSet::from_iter(kept) - &listed;
        conclusion.no_longer_kept =
            listed.into_iter().filter(|scope| !standing().any(|it| it.drift.scope.contains(scope))).collect();
    }

    /// A wider hold covers others too, and one set since the look `began` may be for a change that it did not see.
    fn adopted_holds(&self, rulings: &[Ruling<D::Step>], began: Timestamp) -> Vec<Hold> {
        let is_open = |ruling: &Ruling<D::Step>| ruling.breaks_sync() && ruling.permit != Permit::Go;
        let is_adopted = self.fates.any_adopted && self.fates.overwritten.is_empty() && !rulings.iter().any(is_open);
        let own = self.controls.holds_over(self.owner).filter(|hold| matches!(hold.scope, Scope::Owner(_)));
        own.filter(|hold| is_adopted && hold.since < began && !hold.is_for_kept_moves()).cloned().collect()
    }

    /// Whether `commit` has anything to record, besides the time of this look.
    pub fn has_news(&self, conclusion: &Conclusion) -> bool {
        let record = Record { looks: self.stored.record.looks, ..self.record.clone() };
        let is_routine = conclusion.closed.is_empty() && conclusion.no_longer_kept.is_empty();
        record != self.stored.record || !is_routine || self.is_due_for_renewal()
    }

    pub async fn commit(&mut self, conclusion: &Conclusion, lock: &mut Lock<'_>) -> Result<()> {
        let (Engine { store, settings, .. }, owner, now) = (self.engine, self.owner, self.clock.now());
        let mut news = conclusion.news.clone();
        // Every sweep would tell of it again.
        news.retain(|it| it.outcome != Outcome::Unknown || it.rule == Rule::UNCONFIRMED_WRITE || lock.is_marked());
        lock.extend().await?;
        // Before the record: a move that it has as kept, and that no hold lists, has been released.
        store.update_kept_moves(owner, &conclusion.newly_kept, &conclusion.no_longer_kept, now).await?;
        store.tell(owner, now, &news, &settings.channels()).await?;
        for finding in &conclusion.exempt {
            store.journal(owner, now, &Entry::Exempt(finding)).await?;
        }
        for hold in &conclusion.adopted {
            store.replace_hold(hold, None).await?;
            store.journal(owner, now, &Entry::Release { hold, by: "adoption" }).await?;
        }
        self.save().await?;
        store.close_changes(owner, &conclusion.closed).await
    }
}
