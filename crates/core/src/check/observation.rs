//! How much each observation of AWS has to read.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::CheckState;
use crate::{
    domain::{Attempt, DesiredState, DiffOf, DomainModel, ReadDepth, Subject, SubjectOf},
    model::Change,
    time::{MAX_READ_LAG, elapsed},
};

#[derive(Default)]
pub(super) struct Reads {
    pub count: u32,
    /// The first observation was made before the spec had been read.
    pub is_from_stored_spec: bool,
    /// When the latest observation began.
    pub began: Timestamp,
    pub depth: ReadDepth,
    /// How many of the check's writes a read-back has covered.
    pub attempts_read_back: usize,
    /// The latest observation skipped child tags and found no tag drift, so the next may skip them too.
    pub may_skip_tags_again: bool,
    /// The latest observation was that next one.
    pub has_skipped_tags_again: bool,
}

impl<M: DomainModel> CheckState<'_, M> {
    /// The spec of the last check, for an event's first observation. That saves reading it twice before a write.
    pub fn stored_spec(&mut self) -> Option<DesiredState<M::Desired>> {
        let record = &self.stored.record;
        let stored = record.to_observe.as_ref().filter(|_| self.request.read_depth == ReadDepth::SkipChildTags)?;
        let (uid, fingerprint) = (record.uid.clone(), record.fingerprint.clone());
        let mut spec = DesiredState::without_controller(uid, BTreeMap::new(), fingerprint, M::from_stored(stored)?);
        record.last_seen.as_ref()?.image().clone_into(&mut spec.release.image);
        self.reads.is_from_stored_spec = true;
        Some(spec)
    }

    /// Returns what the domain is to observe.
    pub fn begin_observation<'s>(&'s mut self, spec: &'s DesiredState<M::Desired>, now: Timestamp) -> SubjectOf<'s, M> {
        self.use_spec(spec, now);
        self.request.hints.extend(self.stored.open.iter().flat_map(M::resource_ids));
        let reads = &mut self.reads;
        // The outcome `repaired` depends on the first read after a write, so that read skips nothing.
        let is_routine = reads.attempts_read_back == self.writes.attempts.len()
            && (self.record.has_no_open_drift() || reads.may_skip_tags_again && self.record.has_intact_baseline())
            && !self.stored.open.iter().any(Change::is_retagging);
        reads.depth = if is_routine { self.request.read_depth } else { ReadDepth::Full };
        reads.has_skipped_tags_again = is_routine && reads.may_skip_tags_again;
        (reads.count, reads.began) = (reads.count + 1, now);
        self.subject(spec)
    }

    pub fn diff(&self, spec: &DesiredState<M::Desired>, live: &M::Live, now: Timestamp) -> DiffOf<M> {
        self.model.diff(&self.subject(spec), live, now)
    }

    pub fn attempts_to_read_back(&self) -> &[Attempt<M::Step>] {
        &self.writes.attempts[self.reads.attempts_read_back..]
    }

    /// Whether reading only what was written could show that an event's repair is complete.
    pub(super) fn may_read_back(&self) -> bool {
        let attempts = self.attempts_to_read_back();
        self.reads.depth == ReadDepth::SkipChildTags
            && !attempts.is_empty()
            && attempts.iter().all(|attempt| attempt.result.is_ok())
    }

    /// Whether the observation may have lagged behind a recent change: it lacks a value that the change set.
    pub(super) fn may_have_read_too_early(&self) -> bool {
        let open = &self.stored.open;
        open.iter().any(|change| {
            elapsed(change.at, self.reads.began) < MAX_READ_LAG
                && self.latest.values.as_ref().is_some_and(|values| values.lack_value_set_by(change, open))
                && !self.decisions().iter().any(|decision| decision.drift.is_explained_by(change))
                && !self.progress.has_repaired(change)
                && !self.record.attributions.has_traced(change)
                && !self.record.pending_messages.awaiting_actor().any(|write| write.is_explained_by(change))
        })
    }

    fn subject<'s>(&'s self, spec: &'s DesiredState<M::Desired>) -> SubjectOf<'s, M> {
        Subject {
            owner: &self.owner,
            desired: &spec.desired,
            memory: &self.record.memory,
            hints: &self.request.hints,
            changes: &self.stored.open,
            attempts: &self.writes.attempts,
            read_depth: self.reads.depth,
            began: self.reads.began,
        }
    }
}
