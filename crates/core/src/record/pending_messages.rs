//! The messages still to be sent for an owner: one for each write, until it is reported and its actor is known, and one
//! for each finding that only a single observation can make.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::PendingRebuild;
use crate::{
    model::{Blame, Cause, Change, Drift, Finding, Outcome, Path, Rule},
    time::elapsed,
};

/// These bound the size of an owner's record. The journal has every plan in full.
const MAX_MESSAGES: usize = 40;
const FINDING_BYTES: usize = 2000;
const MAX_CAUSES: usize = 6;
/// For as long as EventBridge may deliver an event.
const MAX_WAIT_FOR_ACTOR: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingMessages(Vec<PendingMessage>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingMessage {
    scope: Path,
    /// The drift as it was found.
    finding: Finding,
    pub causes: Vec<Cause>,
    pub at: Timestamp,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Write,
    /// The write has been reported, with no actor.
    Actor,
    /// The write asked the controller for the repair, and that has been reported. Its result has not.
    Request,
    Notice,
}

/// What a check has to send when it ends, besides its own findings.
#[derive(Default)]
pub struct DueMessages {
    pub findings: Vec<Finding>,
    /// They name the actor of an earlier write, and are no part of the report.
    pub follow_ups: Vec<Finding>,
}

impl PendingMessages {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a write or a notice has not been reported yet, because its invocation crashed or is still running.
    pub fn has_unsent_message(&self) -> bool {
        self.0.iter().any(|message| matches!(message.kind, Kind::Write | Kind::Notice))
    }

    pub fn awaiting_actor(&self) -> impl Iterator<Item = &PendingMessage> {
        self.0.iter().filter(|message| message.finding.blame.change.is_none())
    }

    /// To be stored before the write is sent.
    pub fn add_write<Step>(&mut self, drift: &Drift<Step>, finding: &Finding, now: Timestamp) {
        let mut writes = self.0.iter_mut().filter(|it| it.kind == Kind::Write);
        let is_of_one_call = |it: &PendingMessage| drift.churns && it.finding.differs_only_in_fields(finding);
        match writes.find(|it| it.scope.contains(&drift.scope) || is_of_one_call(it)) {
            Some(earlier) if earlier.scope.contains(&drift.scope) => {}
            Some(earlier) => {
                let added = finding.differences.iter().filter(|it| !earlier.finding.differences.contains(it));
                earlier.finding.differences.extend(Vec::from_iter(added.cloned()));
                earlier.finding = earlier.finding.abridged(FINDING_BYTES);
            }
            None => self.add(Kind::Write, &drift.scope, &drift.causes, finding.abridged(FINDING_BYTES), now),
        }
    }

    /// One message covers all the writes of a rebuild.
    pub fn add_rebuild(&mut self, PendingRebuild { scope, finding, .. }: &PendingRebuild, now: Timestamp) {
        if !self.0.iter().any(|it| it.kind == Kind::Write && it.scope.contains(scope)) {
            self.add(Kind::Write, scope, &[], finding.abridged(FINDING_BYTES), now);
        }
    }

    pub fn add_notice<Step>(&mut self, drift: &Drift<Step>, finding: Finding, now: Timestamp) {
        if !self.0.iter().any(|it| it.kind == Kind::Notice && it.finding.differences == finding.differences) {
            self.add(Kind::Notice, &drift.scope, &drift.causes, finding, now);
        }
    }

    /// Drops the writes that were planned since `began`, unless one of `written` is a part of them.
    pub fn drop_unwritten(&mut self, began: Timestamp, written: &[Path]) {
        let was_written = |it: &PendingMessage| written.iter().any(|scope| it.scope.contains(scope));
        self.0.retain(|it| it.kind != Kind::Write || it.at < began || was_written(it));
    }

    /// `standing` has the scope of each drift that is left, if the check ended in a full observation.
    pub fn take_due(
        &mut self,
        findings: &[Finding],
        standing: Option<&[&Path]>,
        changes: &[Change],
        now: Timestamp,
    ) -> DueMessages {
        let (mut due, mut named) = (DueMessages::default(), Vec::<(Path, String)>::new());
        let written = Vec::from_iter(self.0.iter().filter(|it| it.kind == Kind::Write).map(|it| it.scope.clone()));
        self.0.retain_mut(|message| {
            // Of two writes to one field, a change explains the earlier.
            let is_free = |it: &&Change| !named.contains(&(message.scope.clone(), it.id.clone()));
            let explaining = changes.iter().filter(is_free).filter(|it| message.is_explained_by(it));
            if let Some(change) = explaining.max_by_key(|it| it.at) {
                named.push((message.scope.clone(), change.id.clone()));
                message.finding.blame = Blame::of(Some(change));
            }
            let (finding, is_named) = (message.finding.clone(), message.finding.blame.change.is_some());
            if message.is_still_requested(findings, standing, &written) {
                message.kind = Kind::Request;
                return true;
            }
            match message.kind {
                Kind::Request if findings.iter().any(|it| message.is_about(it) || it.replacement.is_some()) => {}
                Kind::Request => {
                    due.findings.push(finding.with_outcome(Outcome::Repaired, "the controller has put it back"));
                }
                Kind::Notice => due.findings.push(finding),
                Kind::Write if findings.iter().any(|it| message.is_reported_by(it)) => {}
                Kind::Write => due.findings.push(message.as_written(standing)),
                Kind::Actor if is_named => {
                    let reason = format!("undrift reverted this at {:.0}, and only now knows who made it", message.at);
                    due.follow_ups.push(finding.with_outcome(Outcome::Reported, &reason).with_rule(Rule::LATE_EVENT));
                }
                Kind::Actor => {}
            }
            let is_a_write = std::mem::replace(&mut message.kind, Kind::Actor) != Kind::Notice;
            is_a_write && !is_named && !message.causes.is_empty() && elapsed(message.at, now) < MAX_WAIT_FOR_ACTOR
        });
        due
    }

    fn add(&mut self, kind: Kind, scope: &Path, causes: &[Cause], finding: Finding, at: Timestamp) {
        if self.0.len() >= MAX_MESSAGES {
            match self.0.iter().position(|it| it.kind == Kind::Actor) {
                Some(oldest) => _ = self.0.remove(oldest),
                None => {
                    *self.0[MAX_MESSAGES - 1].finding.omitted_differences.get_or_insert(0) += finding.differences.len();
                    return;
                }
            }
        }
        let causes = causes.iter().take(MAX_CAUSES).cloned().collect();
        self.0.push(PendingMessage { scope: scope.clone(), finding, causes, at, kind });
    }
}

impl PendingMessage {
    pub fn is_explained_by(&self, change: &Change) -> bool {
        let Finding { blame, id, differences, .. } = &self.finding;
        blame.change.is_none()
            && change.at <= self.at
            && self.causes.iter().any(|cause| cause.fits(change))
            && change.could_have_set(id.as_deref(), differences)
    }

    /// A later write for the same drift has a message of its own.
    fn is_still_requested(&self, findings: &[Finding], standing: Option<&[&Path]>, written: &[Path]) -> bool {
        let mut own = findings.iter().filter(|it| self.is_about(it));
        match self.kind {
            Kind::Write => own.any(|it| it.outcome == Outcome::Requested),
            Kind::Request => {
                !written.contains(&self.scope)
                    && own.all(|it| matches!(it.outcome, Outcome::Requested | Outcome::Failed))
                    && standing.is_none_or(|scopes| scopes.iter().any(|scope| scope.contains(&self.scope)))
            }
            Kind::Actor | Kind::Notice => false,
        }
    }

    fn is_about(&self, finding: &Finding) -> bool {
        let own = &self.finding;
        let has_the_field =
            own.differences.iter().any(|own| finding.differences.iter().any(|it| it.field == own.field));
        finding.resource == own.resource && (has_the_field || own.differences.is_empty())
    }

    fn is_reported_by(&self, finding: &Finding) -> bool {
        let is_about_a_write = finding.rule == Rule::UNCONFIRMED_WRITE
            || matches!(finding.outcome, Outcome::Repaired | Outcome::Replaced | Outcome::Requested | Outcome::Failed);
        self.is_about(finding) && is_about_a_write
    }

    fn as_written(&self, standing: Option<&[&Path]>) -> Finding {
        let finding = self.finding.clone();
        let reason = match standing {
            Some(scopes) if !scopes.iter().any(|scope| scope.contains(&self.scope)) => {
                return finding.with_outcome(Outcome::Repaired, "a later check found it as declared");
            }
            Some(_) => "and it differs all the same",
            None => "and could not read it back",
        };
        let reason = format!("undrift began to put it back at {:.0}, {reason}", self.at);
        finding.with_outcome(Outcome::Deferred, &reason).with_rule(Rule::UNCONFIRMED_WRITE)
    }
}
