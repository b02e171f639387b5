//! What a check does next, and when it stops trying.

use std::time::Duration;

use jiff::Timestamp;

use super::{CheckState, Purpose};
use crate::{
    decide::{Decision, Verdict},
    domain::{Declared, DesiredState, DomainModel, Planned},
    failure::{Failure, Result},
    model::{Change, Drift, Outcome, Remedy},
    policy::Controls,
    time::{MAX_READ_LAG, Time},
};

/// How often a wait checks whether a new change has come in.
pub const POLL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// Twice the time for which a deregistered target drains.
const MAX_WAIT_FOR_AWS: Duration = Duration::from_secs(120);
const MAX_WAIT_FOR_CONTROLLER: Duration = Duration::from_secs(20);
/// Under steady pod churn every observation finds something new to confirm.
const MAX_CONFIRMATIONS: u32 = 4;
const MAX_SPEC_CHANGES: u32 = 3;
const MAX_EARLY_READS: u32 = 2;
const MAX_HISTORY_LOOKUPS: u32 = 4;

#[derive(Debug)]
pub enum Next<Step> {
    /// Read the owner's resources in AWS. Then `after_observation`.
    Observe,
    /// Read the spec, the policy and the holds again. Then `after_spec`.
    ReadSpec,
    /// Call `decide`.
    Decide,
    /// Look up the `history_questions`. Then `after_history`.
    AskHistory,
    /// Take these steps, up to the first that fails. Then `after_round`.
    Apply(Vec<Planned<Step>>),
    /// Read only the `attempts_to_read_back`. Then `after_read_back`.
    ReadBack,
    /// Read again the objects that declare what was read back, in case an edit has overtaken it. Then `after_sources`.
    CheckSources,
    /// Sleep, but no longer than until a new change comes in. Then `after_wait`.
    Wait(Duration, WaitReason),
    /// Read only the resources that are being created or deleted. Then `after_poll`.
    PollTransition,
    Done(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitReason {
    /// A drift needs a second observation.
    Confirmation,
    /// A resource is being created or deleted.
    Transition,
    /// AWS may not show a recent write yet.
    ReadLag,
    /// The controller has yet to take up the spec.
    Controller,
    /// Zero, unless the round failed or was a retry.
    AfterWrite,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The cluster has no such owner.
    Absent,
    Unread(Failure),
    /// The check has no complete observation.
    Inconclusive {
        outcome: Outcome,
        reason: String,
    },
    /// The latest decisions are final.
    Observed,
}

#[derive(Default)]
pub(super) struct RetryLimits {
    confirmations: u32,
    spec_changes: u32,
    history_lookups: u32,
    early_reads: u32,
    waited_for_aws: Duration,
    waited_for_controller: Duration,
    waited_for_reads: Duration,
    /// The latest round writes for a drift that an earlier one had tried.
    is_retrying: bool,
}

impl Ending {
    /// The desired state, or the way that a check ends without one.
    pub fn unless_desired<Desired>(declared: Result<Declared<Desired>>) -> Result<DesiredState<Desired>, Self> {
        match declared.map_err(Self::Unread)? {
            Declared::Absent => Err(Self::Absent),
            Declared::SetAside { outcome, reason } => Err(Self::Inconclusive { outcome, reason }),
            Declared::Desired(spec) => Ok(spec),
        }
    }
}

impl<M: DomainModel> CheckState<'_, M> {
    pub fn after_observation(&self, spec: &DesiredState<M::Desired>, live: &M::Live, now: Timestamp) -> Next<M::Step> {
        // Before a write, the spec must be newer than the observation, or we could undo the controller's work.
        let may_write = self.setup.purpose == Purpose::Reconcile
            && (self.reads.count > 1 || self.reads.is_from_stored_spec || self.has_drift(spec, live, now));
        if may_write { Next::ReadSpec } else { Next::Decide }
    }

    pub fn after_spec(
        &mut self,
        spec: &mut DesiredState<M::Desired>,
        declared: Result<Declared<M::Desired>>,
        controls: Controls,
        time: Time,
    ) -> Next<M::Step> {
        self.set_controls(controls.into());
        let (has_created, limits) = (self.writes.has_created(), &mut self.limits);
        let fresh = match Ending::unless_desired(declared) {
            Ok(fresh) => fresh,
            // The controller is about to run, and only this check may delete a duplicate of what it has just created.
            Err(Ending::Inconclusive { outcome: Outcome::Deferred, .. })
                if has_created && limits.waited_for_controller < MAX_WAIT_FOR_CONTROLLER && time.remaining > POLL =>
            {
                limits.waited_for_controller += POLL;
                return Next::Wait(POLL, WaitReason::Controller);
            }
            Err(ending) => return Next::Done(ending),
        };
        let earlier = std::mem::replace(spec, fresh);
        if earlier.is_same_as(spec) && M::to_observe(&earlier.desired) == M::to_observe(&spec.desired) {
            self.use_spec(spec, time.now);
            return Next::Decide;
        }
        limits.spec_changes += 1;
        match limits.spec_changes > MAX_SPEC_CHANGES && !has_created {
            true => deferred("the spec keeps changing; the next sweep tries again"),
            false => Next::Observe,
        }
    }

    pub fn decide(&mut self, spec: &DesiredState<M::Desired>, live: &M::Live, time: Time) -> Next<M::Step> {
        self.evaluate(spec, live, time.now);
        let allowed_lookups = match self.setup.purpose {
            Purpose::Reconcile => MAX_HISTORY_LOOKUPS,
            Purpose::Preview => 1,
            // A sweep asks once the scan has ended, however it ended.
            Purpose::Scan => 0,
        };
        if self.limits.history_lookups < allowed_lookups && self.has_history_questions() {
            self.limits.history_lookups += 1;
            return Next::AskHistory;
        }
        if self.setup.purpose != Purpose::Reconcile {
            return Next::Done(Ending::Observed);
        }
        if let Some(approval) = &mut self.request.approval
            && let Err(changed) = approval.restrict_to_approved(spec, &mut self.latest.decisions, &self.progress)
        {
            return deferred(changed);
        }
        match M::plan(live, self.decisions(), &self.writes.attempts) {
            plan if plan.is_empty() => self.wait_or_end(time.remaining),
            plan => self.apply_or_wait(plan),
        }
    }

    pub fn after_history(&self, found: &[Change]) -> Next<M::Step> {
        match self.setup.purpose {
            // The lookup may have taken seconds, so observe again before any write.
            Purpose::Reconcile => Next::Observe,
            Purpose::Preview if !found.is_empty() => Next::Decide,
            Purpose::Preview | Purpose::Scan => Next::Done(Ending::Observed),
        }
    }

    pub fn after_round(&mut self) -> Next<M::Step> {
        if self.may_read_back() { Next::ReadBack } else { self.pause_after_round() }
    }

    /// `live` is the observation from before the round, updated if that was possible. No write is planned from it.
    pub fn after_read_back(
        &mut self,
        spec: &DesiredState<M::Desired>,
        live: Option<&M::Live>,
        now: Timestamp,
    ) -> Next<M::Step> {
        let Some(live) = live else { return self.pause_after_round() };
        self.reads.attempts_read_back = self.writes.attempts.len();
        if self.has_drift(spec, live, now) {
            return self.pause_after_round();
        }
        self.use_spec(spec, now);
        Next::CheckSources
    }

    pub fn after_sources(&self, are_unchanged: bool) -> Next<M::Step> {
        if are_unchanged { Next::Decide } else { Next::ReadSpec }
    }

    pub fn after_wait(&self, reason: WaitReason, has_new_change: bool, time: Time) -> Next<M::Step> {
        let has_time = self.limits.waited_for_aws < MAX_WAIT_FOR_AWS && 2 * MAX_BACKOFF < time.remaining;
        // A poll takes a call or two, where an observation takes dozens.
        let may_poll = reason == WaitReason::Transition && has_time && !has_new_change;
        if may_poll { Next::PollTransition } else { Next::Observe }
    }

    pub fn after_poll(&mut self, is_unchanged: bool) -> Next<M::Step> {
        if is_unchanged { Next::Wait(self.limits.backoff(), WaitReason::Transition) } else { Next::Observe }
    }

    fn has_drift(&self, spec: &DesiredState<M::Desired>, live: &M::Live, now: Timestamp) -> bool {
        self.diff(spec, live, now).drifts.iter().any(Drift::breaks_sync)
    }

    fn wait_or_end(&mut self, remaining: Duration) -> Next<M::Step> {
        match self.limits.wait_for(&self.latest.decisions).filter(|(wait, _)| *wait + POLL < remaining) {
            Some((wait, reason)) => Next::Wait(wait, reason),
            None if self.limits.early_reads < MAX_EARLY_READS
                && self.may_have_read_too_early()
                && MAX_BACKOFF < remaining =>
            {
                self.limits.early_reads += 1;
                Next::Wait(POLL * self.limits.early_reads * 2, WaitReason::ReadLag)
            }
            None => Next::Done(Ending::Observed),
        }
    }

    fn apply_or_wait(&mut self, plan: Vec<Planned<M::Step>>) -> Next<M::Step> {
        let limits = &mut self.limits;
        if limits.waited_for_reads < MAX_READ_LAG && plan.iter().any(|planned| self.writes.has_taken(&planned.step)) {
            limits.waited_for_reads += POLL;
            return Next::Wait(POLL, WaitReason::ReadLag);
        }
        limits.waited_for_reads = Duration::ZERO;
        if self.latest.decisions.iter().any(|it| it.verdict == Verdict::Repair && it.drift.traffic_move.is_some()) {
            // Reads can lag, so it takes several observations to confirm that a traffic move is gone.
            limits.confirmations = 0;
        }
        limits.is_retrying = plan.iter().flat_map(|it| &it.scopes).any(|scope| self.progress.has_tried(scope));
        Next::Apply(plan)
    }

    fn pause_after_round(&mut self) -> Next<M::Step> {
        let has_failed = self.writes.attempts.last().is_some_and(|attempt| attempt.result.is_err());
        let pause = if self.limits.is_retrying || has_failed { self.limits.backoff() } else { Duration::ZERO };
        Next::Wait(pause, WaitReason::AfterWrite)
    }
}

fn deferred<Step>(reason: impl ToString) -> Next<Step> {
    Next::Done(Ending::Inconclusive { outcome: Outcome::Deferred, reason: reason.to_string() })
}

impl RetryLimits {
    /// How long to wait before another observation, if one could change a decision.
    fn wait_for<Step>(&mut self, decisions: &[Decision<Step>]) -> Option<(Duration, WaitReason)> {
        let waits = decisions.iter().filter_map(|decision| match decision.verdict {
            Verdict::ObserveAgain(wait) => Some(wait),
            _ => None,
        });
        let soonest = waits.min();
        let reason = if soonest.is_some() { WaitReason::Confirmation } else { WaitReason::Transition };
        let is_awaited =
            |it: &Decision<Step>| it.verdict == Verdict::Repair && matches!(it.drift.remedy, Remedy::Await(_));
        if decisions.iter().any(is_awaited) && self.waited_for_aws < MAX_WAIT_FOR_AWS {
            return Some((self.backoff(), reason));
        }
        self.confirmations += 1;
        soonest.filter(|_| self.confirmations <= MAX_CONFIRMATIONS).map(|wait| (wait, reason))
    }

    fn backoff(&mut self) -> Duration {
        let wait = (self.waited_for_aws / 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        self.waited_for_aws += wait;
        wait
    }
}
