//! Tracks held drift, to report whether it was adopted or overwritten.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    decide::{Decision, Verdict},
    model::{Blame, Change, Class, Finding, Outcome, Owner, Path, Resource, Rule},
};

/// These bound the size of an owner's record.
const MAX_VALUES: usize = 40;
const FINDING_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeldValues(BTreeMap<Path, HeldValue>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct HeldValue {
    finding: Finding,
    /// A digest of its resource's settings. If that is the same once the drift is gone, the spec has changed.
    condition: Option<String>,
    since: Timestamp,
}

/// The held drift that an observation no longer found.
#[derive(Default)]
pub struct HeldValueChanges {
    pub overwritten: Vec<Finding>,
    pub any_adopted: bool,
}

impl HeldValues {
    pub fn contains(&self, scope: &Path) -> bool {
        self.0.contains_key(scope)
    }

    pub fn after_observation<Step>(
        &mut self,
        owner: &Owner,
        decisions: &[Decision<Step>],
        changes: &[Change],
        digest_of: impl Fn(&Resource, Class) -> Option<String>,
        now: Timestamp,
    ) -> HeldValueChanges {
        let mut held_changes = HeldValueChanges::default();
        self.0.retain(|scope, HeldValue { finding, condition, since }| {
            if let Some(decision) = decisions.iter().find(|decision| decision.drift.stands_over(scope)) {
                return decision.drift.scope != *scope
                    || decision.is_held()
                    || matches!(decision.verdict, Verdict::ObserveAgain(_));
            }
            let (Some(path), Some(class)) = (finding.resource.clone(), finding.class) else { return false };
            let is_by_hand = changes.iter().any(|change| {
                change.at.as_second() >= since.as_second()
                    && Some(&change.id) != finding.blame.change.as_ref()
                    && finding.id.as_ref().is_some_and(|id| change.resources.contains(id))
            });
            if digest_of(&Resource { path, id: finding.id.clone() }, class) == *condition {
                held_changes.any_adopted = true;
            } else if !is_by_hand {
                let reason = "this held value is gone and no hand change explains that, so the controller has most \
                              likely overwritten it: a hold binds only undrift";
                let overwritten = finding.clone().with_outcome(Outcome::Reported, reason);
                held_changes.overwritten.push(overwritten.with_rule(Rule::OVERWRITTEN_HOLD));
            }
            false
        });

        let mut held: Vec<_> =
            decisions.iter().filter(|it| it.is_held() && it.breaks_sync()).map(|decision| &decision.drift).collect();
        held.sort_by_key(|drift| drift.class != Class::Traffic);
        for drift in held {
            let change = drift.explanation(changes);
            // A target that no change explains may be the controller's backlog, and not a hand change.
            if (drift.churns && change.is_none()) || (self.0.len() >= MAX_VALUES && !self.contains(&drift.scope)) {
                continue;
            }
            let finding =
                Finding::about_drift(owner, drift, Blame::of(change), Outcome::Held, "").abridged(FINDING_BYTES);
            let since =
                self.0.get(&drift.scope).filter(|earlier| earlier.finding == finding).map_or(now, |it| it.since);
            let condition = digest_of(&drift.resource, drift.class);
            self.0.insert(drift.scope.clone(), HeldValue { finding, condition, since });
        }
        held_changes
    }
}
