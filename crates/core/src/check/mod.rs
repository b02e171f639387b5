//! One check of one owner, as a state machine. An event, a sweep, a preview and a person's repair all run it.
//!
//! The engine does the I/O that each [`Next`] asks for, and hands the result to the method that the variant names.

mod approval;
mod case;
mod conclusion;
mod evaluate;
mod findings;
mod history;
mod keep;
mod next;
mod observation;
mod preview;
mod progress;
mod recording;
mod result;
mod round;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use self::{
    approval::Approval, evaluate::FirstSeen, history::HistoryAnswer, next::RetryLimits, observation::Reads,
    progress::RepairProgress, recording::Recording, round::Writes,
};
use crate::{
    decide::Decision,
    domain::{DesiredState, DomainMemory, DomainModel, ReadDepth},
    evidence::{KnownValues, LastSeen},
    model::{Change, Finding, Owner, Path},
    policy::{Authority, BadPolicy, Controls, Mode},
    record::{HeldValueChanges, InSyncTimes, Notified, OwnerRecord, OwnerState},
    time::elapsed,
};

pub use self::{
    conclusion::Conclusion,
    next::{Ending, Next, POLL, WaitReason},
    preview::{Preview, Previews},
    result::{Checked, ScanFindings},
};

/// A third of the time to live, so that an owner which never changes is never forgotten.
const RENEW_AFTER: Duration = Duration::from_hours(30 * 24);
/// Keeps a record small. A larger spec is read from the cluster before the observation too.
const MAX_STORED_SPEC_BYTES: usize = 16_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Under the owner's lock: observe and repair until nothing is left to write or to wait for.
    Reconcile,
    /// A sweep's one observation, with no lock and no write to AWS.
    Scan,
    /// One observation for a person. Not even the table is written.
    Preview,
}

/// What stays the same throughout a check.
#[derive(Clone, Copy)]
pub struct CheckSetup {
    pub purpose: Purpose,
    pub authority: Authority,
    pub stack_mode: Mode,
    pub has_break_glass_roles: bool,
    pub has_event_history: bool,
    pub started_at: Timestamp,
}

/// What a check starts from, besides the table. A scan or a preview fills it in for the reconcile that follows.
#[derive(Default)]
pub struct CheckRequest {
    /// Ids of resources that may concern the owner.
    pub hints: BTreeSet<String>,
    /// The shallowest read that its observations may use.
    pub read_depth: ReadDepth,
    pub approval: Option<Approval>,
    first_seen: FirstSeen,
    /// The scan could not detect mass drift without a policy, so nothing may be written even if it is valid now.
    bad_policy: Option<BadPolicy>,
}

pub struct CheckState<'m, M: DomainModel> {
    model: &'m M,
    pub owner: Owner,
    pub setup: CheckSetup,
    request: CheckRequest,
    pub controls: Arc<Controls>,
    /// As the table has it.
    pub stored: OwnerState<M::Memory>,
    /// As it is to be stored.
    pub record: OwnerRecord<M::Memory>,
    /// From the start of the check, since `record` is reset if the object has been recreated.
    already_notified: Notified,
    latest: Evaluation<M::Step>,
    reads: Reads,
    writes: Writes<M::Step>,
    progress: RepairProgress<M::Step>,
    /// By the scope of each drift that the event history was asked about.
    history: BTreeMap<Path, HistoryAnswer>,
    held_changes: HeldValueChanges,
    recording: Recording,
    limits: RetryLimits,
    /// Something that other owners depend on is back under a new id.
    concerns_others: bool,
}

/// The result of comparing the latest spec and observation.
struct Evaluation<Step> {
    sharers: Vec<Owner>,
    /// The finding on the part of the spec that is set aside, if there is one.
    set_aside: Option<Finding>,
    decisions: Vec<Decision<Step>>,
    is_not_ours: bool,
    /// These two go into the record if no other observation follows.
    last_seen: Option<LastSeen>,
    values: Option<KnownValues>,
}

impl CheckRequest {
    pub fn new(hints: BTreeSet<String>, read_depth: ReadDepth) -> Self {
        Self { hints, read_depth, ..Self::default() }
    }

    pub fn for_event() -> Self {
        Self::new(BTreeSet::new(), ReadDepth::SkipChildTags)
    }
}

impl<'m, M: DomainModel> CheckState<'m, M> {
    pub fn new(
        model: &'m M,
        owner: &Owner,
        setup: CheckSetup,
        request: CheckRequest,
        stored: OwnerState<M::Memory>,
        controls: Arc<Controls>,
    ) -> Self {
        let (sharers, set_aside, decisions, is_not_ours, last_seen, values) = Default::default();
        let mut state = Self {
            model,
            owner: owner.clone(),
            setup,
            request,
            controls: controls.clone(),
            record: stored.record.clone(),
            already_notified: stored.record.notified.clone(),
            latest: Evaluation { sharers, set_aside, decisions, is_not_ours, last_seen, values },
            reads: Reads::default(),
            writes: Writes::new(),
            progress: RepairProgress::new(stored.record.rebuilding.clone()),
            history: BTreeMap::new(),
            held_changes: HeldValueChanges::default(),
            recording: Recording { known: stored.record.attributions.clone(), ..Recording::default() },
            limits: RetryLimits::default(),
            concerns_others: false,
            stored,
        };
        state.set_controls(controls);
        state
    }

    pub fn decisions(&self) -> &[Decision<M::Step>] {
        &self.latest.decisions
    }

    /// Takes the open changes as the table has them now, and returns whether there is a new one.
    pub fn refresh_changes(&mut self, mut open: Vec<Change>) -> bool {
        // CloudTrail reports a person's repair as changes by them, but those did not cause the drift.
        let is_by_approver = |change: &Change| self.request.approval.as_ref().is_some_and(|it| it.by == change.actor);
        open.retain(|change| !is_by_approver(change) || self.stored.open.contains(change));
        let earlier = std::mem::replace(&mut self.stored.open, open);
        self.stored.open.iter().any(|change| !earlier.contains(change))
    }

    /// Whether the check was of the same spec that the table's record is for.
    pub fn is_of_stored_spec(&self, ending: &Ending) -> bool {
        let (stored, own) = (&self.stored.record, &self.record);
        let is_same = (&stored.uid, &stored.fingerprint) == (&own.uid, &own.fingerprint);
        stored.uid.is_empty() || (is_same && *ending == Ending::Observed)
    }

    /// For the reconcile that confirms this scan.
    pub fn into_request(self) -> CheckRequest {
        let CheckRequest { mut hints, first_seen, .. } = self.request;
        hints.extend(self.record.memory.ids());
        CheckRequest { hints, first_seen, bad_policy: self.controls.policy.clone().err(), ..CheckRequest::default() }
    }

    /// Brings the record up to date. If it has to be stored, returns the ids to bind to the owner first.
    pub fn prepare_to_save(&mut self, now: Timestamp) -> Option<BTreeSet<String>> {
        let mut bound = self.stored.record.memory.ids();
        self.record.rebuilding.clone_from(&self.progress.rebuilds);
        if self.is_due_for_renewal(now) {
            self.record.renewed_at = Some(now);
            bound.clear();
        }
        (self.record != self.stored.record).then(|| &self.record.memory.ids() - &bound)
    }

    fn is_due_for_renewal(&self, now: Timestamp) -> bool {
        !self.record.uid.is_empty() && self.record.renewed_at.is_none_or(|at| elapsed(at, now) > RENEW_AFTER)
    }

    pub fn set_controls(&mut self, controls: Arc<Controls>) {
        self.controls = controls;
        if let Some(bad) = &self.request.bad_policy {
            Arc::make_mut(&mut self.controls).policy = Err(bad.clone());
        }
    }

    /// Resets what the record holds about an earlier object, desired state or controller image.
    fn use_spec(&mut self, spec: &DesiredState<M::Desired>, now: Timestamp) {
        self.latest.sharers.clone_from(&spec.sharers);
        self.latest.set_aside = spec.set_aside(&self.owner);
        let record = &mut self.record;
        if record.uid != spec.uid {
            let (uid, pending_messages) = (spec.uid.clone(), std::mem::take(&mut record.pending_messages));
            *record = OwnerRecord { uid, first_seen_at: Some(now), pending_messages, ..OwnerRecord::default() };
        }
        if record.last_seen.as_mut().is_some_and(|last_seen| last_seen.follow_image(&spec.release.image)) {
            record.baseline = false;
        }
        if record.fingerprint != spec.fingerprint {
            record.fingerprint.clone_from(&spec.fingerprint);
            (record.baseline, record.in_sync) = (false, InSyncTimes::default());
            self.progress.cancel_rebuilds();
        }
        record.to_observe = M::to_observe(&spec.desired).filter(|it| it.to_string().len() <= MAX_STORED_SPEC_BYTES);
    }
}
