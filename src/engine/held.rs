//! Follows the drift that a hold protects, to tell what became of it. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Permit, Ruling};
use crate::{
    change::Change,
    drift::{Class, Path, Resource},
    owner::Owner,
    report::{Blame, Finding, Outcome, Rule},
};

/// These bound an owner's record.
const MAX_VALUES: usize = 40;
const FINDING_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeldValues(BTreeMap<Path, HeldValue>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct HeldValue {
    finding: Finding,
    /// Of its resource. If that is the same when the drift is gone, it is the spec that moved.
    condition: Option<String>,
    since: Timestamp,
}

/// The held drift that a look no longer found.
#[derive(Default)]
pub struct Fates {
    pub overwritten: Vec<Finding>,
    pub any_adopted: bool,
}

impl HeldValues {
    pub fn contains(&self, scope: &Path) -> bool {
        self.0.contains_key(scope)
    }

    pub fn after_look<Step>(
        &mut self,
        owner: &Owner,
        rulings: &[Ruling<Step>],
        changes: &[Change],
        condition_of: impl Fn(&Resource, Class) -> Option<String>,
        now: Timestamp,
    ) -> Fates {
        let mut fates = Fates::default();
        self.0.retain(|scope, HeldValue { finding, condition, since }| {
            if let Some(ruling) = rulings.iter().find(|it| it.drift.breaks_sync() && it.drift.scope.contains(scope)) {
                return ruling.drift.scope != *scope || ruling.is_held() || matches!(ruling.permit, Permit::Later(_));
            }
            let (Some(path), Some(class)) = (finding.resource.clone(), finding.class) else { return false };
            let is_by_hand = changes.iter().any(|change| {
                change.at.as_second() >= since.as_second()
                    && Some(&change.id) != finding.blame.change.as_ref()
                    && finding.id.as_ref().is_some_and(|id| change.resources.contains(id))
            });
            if condition_of(&Resource { path, id: finding.id.clone() }, class) == *condition {
                fates.any_adopted = true;
            } else if !is_by_hand {
                let reason = "this held value is gone and no hand change explains that, so the controller has most \
                              likely overwritten it: a hold binds only undrift";
                fates
                    .overwritten
                    .push(finding.clone().ending_in(Outcome::Reported, reason).under(Rule::OVERWRITTEN_HOLD));
            }
            false
        });

        let mut held: Vec<_> =
            rulings.iter().filter(|it| it.is_held() && it.breaks_sync()).map(|ruling| &ruling.drift).collect();
        held.sort_by_key(|drift| drift.class != Class::Traffic);
        for drift in held {
            let change = drift.explanation(changes);
            // A target that no change explains may be the controller's backlog, and nobody's wish.
            if (drift.churns && change.is_none()) || (self.0.len() >= MAX_VALUES && !self.contains(&drift.scope)) {
                continue;
            }
            let finding =
                Finding::about_drift(owner, drift, Blame::of(change), Outcome::Held, "").abridged(FINDING_BYTES);
            let since =
                self.0.get(&drift.scope).filter(|earlier| earlier.finding == finding).map_or(now, |it| it.since);
            let condition = condition_of(&drift.resource, drift.class);
            self.0.insert(drift.scope.clone(), HeldValue { finding, condition, since });
        }
        fates
    }
}
