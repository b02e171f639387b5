//! For one difference: whether the controller made it, and if not, what can be done about it.

use std::time::Duration;

use jiff::Timestamp;
use undrift_core::{
    digest,
    model::{Author, Change, Drift, Outcome, Remedy, State},
    text::bare,
    time::{CLOCK_SKEW, MAX_HISTORY_LAG, elapsed},
};

use super::{
    Live, Subject, Waits, Wake,
    compare::{Found, Reconciled},
    first_sight::NOT_KNOWN,
    memory::{Memory, Standing},
};
use crate::{
    aws::Health,
    cloudtrail::ANY_RULE,
    commands,
    fields::{ATTRIBUTE, items},
    readable::group_name,
};

/// A read this soon after a pass may not show its writes yet.
const READ_LAG: Duration = Duration::from_secs(2);

pub(super) enum Judgement {
    /// The live side is expected from now on.
    ByTheController,
    /// The same, but only because the controller was about to write.
    Presumed,
    Stands(Standing),
}

pub(super) struct Judge<'a> {
    pub subject: &'a Subject<'a>,
    pub live: &'a Live,
    /// The hand changes that are known.
    pub changes: &'a [Change],
    /// The version of the declaration that the expected state is from.
    pub version: &'a str,
    /// When this check woke the controller, if it has.
    pub woken_at: Option<Timestamp>,
    pub waits: Waits,
    pub now: Timestamp,
}

pub fn value_of(drift: &Drift<Wake>) -> String {
    match drift.state {
        // It is the same drift however it is edited.
        State::Extra => digest::short(&drift.resource.id),
        _ => digest::short(&Vec::from_iter(drift.differences.iter().map(|it| &it.live))),
    }
}

/// Whether `change` fits only because it does not say which of a security group's rules it is about.
pub fn is_a_guess(change: &Change, drift: &Drift<Wake>) -> bool {
    change.details.contains(ANY_RULE) && drift.field_name().is_none_or(|field| !change.details.contains(field))
}

/// The latest of `changes` that set the live side.
pub fn hand_change<'c>(drift: &Drift<Wake>, changes: &'c [Change], memory: &Memory) -> Option<&'c Change> {
    let did_something_else = |change: &Change| {
        let known = Vec::from_iter(memory.explanations.iter().filter(|it| it.change == change.id));
        match known.iter().any(|it| it.scope == drift.scope) {
            true => known.iter().any(|it| it.scope == drift.scope && it.value != value_of(drift)),
            false => !known.is_empty() && is_a_guess(change, drift),
        }
    };
    changes.iter().filter(|it| drift.is_explained_by(it) && !did_something_else(it)).max_by_key(|it| it.at)
}

/// Whether the controller has just been given a reason to write.
pub fn are_writes_expected(subject: &Subject, waits: Waits, now: Timestamp) -> bool {
    let memory = subject.memory;
    let is_awaited = |at| elapsed(at, now) < waits.for_the_controller;
    memory.version != subject.desired.version
        || memory.prompted_at.is_some_and(|at| elapsed(at, now) < waits.for_a_pass)
        || memory.standing.values().any(|it| it.woken_at.is_some_and(is_awaited) && !it.is_left)
        || !subject.attempts.is_empty()
}

impl Judge<'_> {
    pub fn judge(&self, found: &Found) -> Judgement {
        let (drift, memory) = (&found.drift, self.subject.memory);
        let (change, value) = (hand_change(drift, self.changes, memory), value_of(drift));
        let is_repeated = |it: &Standing| it.change.as_ref().zip(change).is_some_and(|(id, change)| *id != change.id);
        let earlier = memory.standing.get(&drift.scope).filter(|it| it.value == value && !is_repeated(it));
        let change_id = change.map(|it| it.id.clone()).or_else(|| earlier?.change.clone());
        if self.is_set_by_the_controller(drift, change) || change_id.is_none() && is_new_to_aws(found) {
            return Judgement::ByTheController;
        }
        let Some(earlier) = earlier else {
            if change.is_none() && are_writes_expected(self.subject, self.waits, self.now) {
                return Judgement::Presumed;
            }
            let (since, version, earlier_pass) = (self.now, self.version.to_owned(), self.live.passes.last_id());
            let (change, woken_at) = (change_id, None);
            return Judgement::Stands(Standing {
                value,
                since,
                change,
                version,
                earlier_pass,
                woken_at,
                is_left: false,
            });
        };

        let mut standing = Standing { change: change_id, ..earlier.clone() };
        if self.has_outlasted_a_pass(earlier) {
            if self.is_declared_now(found, earlier) {
                return Judgement::ByTheController;
            }
            standing.is_left |= standing.woken_at.is_some();
        }
        if self.woken_at.is_some() && standing.woken_at.is_none() {
            standing.woken_at = self.woken_at;
        } else if standing.woken_at.is_none() && standing.version == self.subject.desired.version {
            standing.earlier_pass = self.live.passes.last_id();
        }
        Judgement::Stands(standing)
    }

    /// By the event history, where that has been read.
    fn is_set_by_the_controller(&self, drift: &Drift<Wake>, by_hand: Option<&Change>) -> bool {
        let latest = self.live.calls.iter().find(|(_, call)| drift.causes.iter().any(|cause| cause.fits(call)));
        // A creation is no proof of the values that an edit has set since.
        let is_edited = |made: &Change| {
            let is_later =
                |it: &Change| it.at >= made.at && it.resources.iter().any(|id| Some(id) == drift.resource.id.as_ref());
            made.operation.starts_with("Create") && by_hand.is_none() && self.changes.iter().any(is_later)
        };
        latest.is_some_and(|(author, call)| {
            !is_edited(call)
                && *author == Author::Controller
                && drift.is_explained_by(call)
                && call.at + CLOCK_SKEW >= self.subject.memory.settled_at
                && by_hand.is_none_or(|change| change.at < call.at)
        })
    }

    fn has_outlasted_a_pass(&self, standing: &Standing) -> bool {
        let is_later = self.live.passes.last_id() != standing.earlier_pass && self.woken_at.is_none();
        let pass = self.live.passes.last_success.as_ref().filter(|_| is_later);
        pass.is_some_and(|pass| elapsed(pass.at, self.subject.began) >= READ_LAG) && !self.is_behind()
    }

    /// For a value that a pass has left.
    fn is_declared_now(&self, found: &Found, standing: &Standing) -> bool {
        let is_edited = standing.version != self.subject.desired.version;
        let is_always_reconciled = found.reconciled() == Reconciled::Always && !standing.is_left;
        let has_no_earlier_value = found.drift.differences[0].desired == NOT_KNOWN || found.part.fields.is_empty();
        is_always_reconciled && (is_edited || has_no_earlier_value) || is_edited && self.is_in_an_annotation(found)
    }

    fn is_in_an_annotation(&self, found: &Found) -> bool {
        let (annotations, live) = (&self.subject.desired.annotations, &found.drift.differences[0].live);
        match (found.field(), found.field().strip_prefix(ATTRIBUTE)) {
            (_, Some(key)) => annotations.split([',', '\n']).any(|it| it.trim() == format!("{key}={}", bare(live))),
            ("subnets" | "alpnPolicy", _) => live.is_array() && items(live).all(|it| annotations.contains(&bare(it))),
            ("mutualAuthentication", _) => {
                live["mode"].as_str().is_some_and(|it| annotations.contains(&format!("\"{it}\"")))
            }
            _ => false,
        }
    }

    /// An Event can be dropped, so an edit that is no longer recent counts as applied.
    fn is_behind(&self) -> bool {
        let (declaration, passes) = (self.subject.desired, &self.live.passes);
        let is_waiting = |at| {
            elapsed(at, self.now) < self.waits.for_a_pass && passes.last_success.as_ref().is_none_or(|it| it.at < at)
        };
        declaration.is_status_behind || declaration.edited_at.is_some_and(is_waiting)
    }

    /// `presumed_at` is when a value was last taken for the controller's without proof.
    pub fn with_remedy(&self, found: Found, standing: &Standing, presumed_at: Option<Timestamp>) -> Drift<Wake> {
        let remedy = self.remedy(&found, standing, presumed_at);
        let is_unhealthy = |arn: &&str| self.live.health.get(*arn) == Some(&Health::NoHealthyTarget);
        let dead_end = found.groups_that_would_gain().into_iter().find(is_unhealthy);
        let dead_end = dead_end.map(|arn| format!("the target group {} has no healthy target", group_name(arn)));
        let mut drift = Drift { remedy, may_be_the_controllers: true, ..found.drift };
        drift.traffic_move.iter_mut().for_each(|it| it.dead_end.clone_from(&dead_end));
        drift
    }

    fn remedy(&self, found: &Found, standing: &Standing, presumed_at: Option<Timestamp>) -> Remedy<Wake> {
        let (reconciled, failure) = (found.reconciled(), self.live.passes.failure.as_ref());
        let is_overdue = standing.woken_at.is_some_and(|at| elapsed(at, self.now) >= self.waits.for_the_controller);
        let ends = |outcome, reason: &str| Remedy::Ends(outcome, reason.to_owned());
        match (standing.woken_at, failure) {
            (None, _) if standing.change.is_none() && elapsed(standing.since, self.now) < MAX_HISTORY_LAG => {
                ends(Outcome::Deferred, "it may be the controller's work, and undrift waits for CloudTrail to tell")
            }
            _ if standing.is_left || reconciled == Reconciled::Never => self.left(found),
            (Some(_), Some(error)) => {
                ends(Outcome::Failed, &format!("the controller was woken, and has failed: {error}"))
            }
            (Some(_), None) if !is_overdue => ends(Outcome::Requested, "the controller was woken to put it back"),
            (Some(_), None) if reconciled == Reconciled::IfDeclared => self.left(found),
            (Some(at), None) => ends(
                Outcome::Failed,
                &format!(
                    "the controller was woken at {at:.0} and has not put it back; check that it is running, and its logs"
                ),
            ),
            (None, Some(error)) => {
                Remedy::Blocked(format!("the controller was not woken, since it is failing on the spec: {error}"))
            }
            // Its pass would make an empty group, send traffic there, and then fail on the old group's binding.
            (None, None) if let Some((arn, _)) = self.live.health.iter().find(|(_, it)| **it == Health::Gone) => {
                let name = group_name(arn);
                Remedy::Blocked(format!(
                    "the controller was not woken, since it cannot rebuild the deleted target group {name}; delete the \
                     TargetGroupBinding {name}, and then change any annotation of {}",
                    self.subject.desired.members[0].0
                ))
            }
            (None, None) if let Some(binding) = &self.live.other_binding => Remedy::Blocked(format!(
                "the controller was not woken, since its pass would also cover the Ingress or Gateway that has this \
                 Service as a backend, by the TargetGroupBinding {binding}; if nothing there has to stay, change any \
                 annotation of the Service"
            )),
            (None, None) if self.is_behind() => {
                ends(Outcome::Deferred, "the controller was not woken, since it has not finished with the latest edit")
            }
            (None, None) if presumed_at.is_some_and(|at| elapsed(at, self.now) < self.waits.for_an_event) => {
                Remedy::Await(
                    "other values have just moved, and an event may yet show that a person moved them".to_owned(),
                )
            }
            (None, None) => {
                let (object, uid) = self.subject.desired.members[0].clone();
                Remedy::Step(Wake { object, uid, at: self.now })
            }
        }
    }

    fn left(&self, found: &Found) -> Remedy<Wake> {
        let (difference, region) = (&found.drift.differences[0], &self.live.region);
        let command = match found.drift.state {
            State::Extra => Some(commands::to_delete(found.part, region)),
            State::Modified if difference.desired != NOT_KNOWN => commands::to_restore(found.part, difference, region),
            State::Modified | State::Missing => None,
        };
        let remedy = command.map_or("put it back by hand".to_owned(), |it| format!("to put it back, run: {it}"));
        Remedy::Blocked(format!("{LEFT}; {remedy}"))
    }
}

pub const LEFT: &str = "the controller leaves this as it is";

/// AWS adds and retires attributes by itself, and with another protocol or address type.
fn is_new_to_aws(found: &Found) -> bool {
    found.field().starts_with(ATTRIBUTE)
        && found.drift.differences.iter().any(|it| it.desired.is_null() || it.live.is_null())
}
