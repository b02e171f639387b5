//! Decides about each drift of one observation, and updates the owner's record.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{CheckState, Purpose, case::Observation};
use crate::{
    decide::{Decision, Inputs, Verdict, decide, keep_related_moves_together, repair_all_or_none},
    domain::{DesiredState, Diff, DomainMemory, DomainModel, ReadDepth},
    evidence::{LastSeen, ObservedFields},
    model::{Blame, Change, Class, Difference, Drift, Fields, Finding, Outcome, Path, Remedy, Rule},
    record::HeldValues,
    time::elapsed,
};

/// The drifts of the last observation, each with the time since which every observation has seen it unchanged.
pub(super) type FirstSeen = BTreeMap<Path, (Vec<Difference>, Timestamp)>;

impl<M: DomainModel> CheckState<'_, M> {
    pub(super) fn evaluate(&mut self, spec: &DesiredState<M::Desired>, live: &M::Live, now: Timestamp) {
        let Diff { drifts, memory, recreation, is_not_ours, concerns_others } = self.diff(spec, live, now);
        let (fields, revision) = (M::fields(&spec.desired, live, &memory), spec.revision(self.reads.began));
        let is_partial = is_not_ours || fields.is_partial;
        let last_seen = self.remember(memory, is_not_ours, spec, &fields);
        self.concerns_others |= concerns_others;
        self.progress.note_recreation(recreation);
        self.reads.may_skip_tags_again = self.reads.depth == ReadDepth::SkipChildTags
            && !drifts.iter().flat_map(Drift::classes).any(|class| class == Class::Tags);
        self.controls.breaker_limits().inspect(|limits| self.record.breakers.drop_expired(*limits, now));
        self.record.moves.note_standing(&drifts, self.reads.began);

        // An older change stays open only to name the actor of drift that still stands.
        let changes = Vec::from_iter(self.stored.open.iter().filter(|it| !self.record.was_in_sync_after(it)).cloned());
        let attributions = self.record.attributions.update(&drifts, is_partial, &changes, now);
        let confirmed_for = self.note_first_seen(&drifts, now);

        let values = ObservedFields { fields: &fields, revision: revision.as_deref() };
        let (mut decisions, mut recorded) = (Vec::new(), std::mem::take(&mut self.recording.unjournalled));
        let observation =
            Observation { spec, changes: &changes, last_seen: &last_seen, values, inputs: self.inputs(spec, now) };
        for ((drift, attribution), seen_for) in drifts.into_iter().zip(&attributions).zip(confirmed_for) {
            let drift = Drift { was_held: attribution.was_held, ..self.with_previous_values(drift, &observation) };
            let case = self.case(&drift, attribution, seen_for, &observation);
            if let Some(new) = self.case_to_record(&drift, attribution, &case, &observation) {
                recorded.add(new, &observation.inputs);
            }
            decisions.push(decide(&drift, &case, &observation.inputs));
        }
        keep_related_moves_together(&mut decisions);
        if M::REPAIRS_ALL_AT_ONCE {
            repair_all_or_none(&mut decisions);
        }
        let has_holds = observation.inputs.holds().next().is_some();

        let judged = decisions.iter().map(|decision| (&decision.drift, decision.has_evidence));
        self.latest.last_seen = (!is_not_ours).then(|| last_seen.after(judged, &values));
        self.latest.values =
            (!is_partial).then(|| self.record.values.after(&fields, decisions.iter().map(|it| &it.drift), now));
        (self.latest.decisions, self.latest.is_not_ours, self.record.last_seen) =
            (decisions, is_not_ours, Some(last_seen));
        self.recording.unjournalled = recorded;
        for held in self.latest.decisions.iter().filter(|decision| decision.is_held()) {
            self.record.attributions.note_held(&held.drift.scope);
        }
        self.queue_notices(&changes, now);
        if !has_holds && !self.decisions().iter().any(Decision::is_held) {
            self.record.held = HeldValues::default();
        } else if !is_partial {
            self.follow_held_values(live, &changes, now);
        }
    }

    /// Puts `memory` in the record, and takes out what was last seen.
    fn remember(
        &mut self,
        memory: M::Memory,
        is_not_ours: bool,
        spec: &DesiredState<M::Desired>,
        fields: &Fields,
    ) -> LastSeen {
        let record = &mut self.record;
        let earlier = std::mem::replace(&mut record.memory, memory);
        let mut ids = earlier.ids_by_path();
        if is_not_ours && spec.report_only.is_some() {
            // With no controller running, we may have its name for the cluster wrong.
            record.memory = earlier;
        } else if is_not_ours && record.memory == M::Memory::default() {
            // What was last seen is about resources that we remember.
            (record.baseline, record.last_seen) = (false, None);
            ids.clear();
        }
        let from_baseline = || LastSeen::from_baseline(&spec.release.image, ids, record.baseline, fields);
        record.last_seen.take().unwrap_or_else(from_baseline)
    }

    /// For each drift, the time since the first of the earlier observations in a row that saw it.
    fn note_first_seen(&mut self, drifts: &[Drift<M::Step>], now: Timestamp) -> Vec<Option<Duration>> {
        let earlier = std::mem::take(&mut self.request.first_seen);
        let seen_for = |drift: &Drift<M::Step>| {
            let since = earlier.get(&drift.scope).filter(|(seen, _)| *seen == drift.differences).map(|(_, at)| *at);
            self.request.first_seen.insert(drift.scope.clone(), (drift.differences.clone(), since.unwrap_or(now)));
            match self.setup.purpose {
                // A preview shows what a repair would do once a second observation had confirmed the drift.
                Purpose::Preview => Some(Duration::MAX),
                Purpose::Reconcile | Purpose::Scan => since.map(|since| elapsed(since, now)),
            }
        };
        drifts.iter().map(seen_for).collect()
    }

    fn inputs<'a>(&'a self, spec: &'a DesiredState<M::Desired>, now: Timestamp) -> Inputs<'a> {
        Inputs {
            owner: &self.owner,
            sharers: &spec.sharers,
            labels: &spec.labels,
            report_only: spec.report_only.as_deref(),
            controls: &self.controls,
            authority: self.setup.authority,
            mode_for_events: self.setup.stack_mode,
            has_break_glass_roles: self.setup.has_break_glass_roles,
            now,
        }
    }

    /// The next observation compares with this one, so it will not find these notices again.
    fn queue_notices(&mut self, changes: &[Change], now: Timestamp) {
        let notices = self.latest.decisions.iter().filter(|it| it.drift.is_new && it.verdict != Verdict::Ignore);
        for Decision { drift, .. } in notices {
            let Remedy::Notice(reason) = &drift.remedy else { continue };
            let blame = Blame::of(drift.explanation(changes));
            let finding = Finding::about_drift(&self.owner, drift, blame, Outcome::Reported, reason);
            self.record.pending_messages.add_notice(drift, finding.with_rule(Rule::UNDECLARED), now);
        }
    }

    fn follow_held_values(&mut self, live: &M::Live, changes: &[Change], now: Timestamp) {
        let digest_of = |resource: &_, class| M::settings_digest(live, &self.record.memory, resource, class);
        let gone = self.record.held.after_observation(&self.owner, &self.latest.decisions, changes, digest_of, now);
        self.held_changes.overwritten.extend(gone.overwritten);
        self.held_changes.any_adopted |= gone.any_adopted;
    }
}
