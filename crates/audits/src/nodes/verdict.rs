//! Whether a drifted node is being replaced or is stuck, and why. Pure.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use undrift_core::{
    model::{Class, Difference, Drift, Path, Remedy, Resource, State},
    policy::Period,
    time::elapsed,
};

use super::{
    Live,
    blockers::{self, Blocker},
    objects::duration,
};

/// Karpenter may add reasons, so an unlisted one is shown unchanged.
const MEANINGS: [(&str, &str); 7] = [
    ("AMIDrift", "its AMI is no longer the one that its node class selects"),
    ("NodeClassDrift", "its user data or another field of its node class has changed"),
    ("SubnetDrift", "its subnet is no longer selected"),
    ("SecurityGroupDrift", "its security groups are no longer those selected"),
    ("RequirementsDrifted", "it no longer meets its NodePool's requirements"),
    ("NodePoolDrifted", "its NodePool's template has changed"),
    ("InstanceTypeNotFound", "its instance type is no longer offered"),
];

pub fn drift(live: &Live, stuck_after: Duration, now: Timestamp) -> Drift<Infallible> {
    let Live { reason, since, rollout, .. } = live;
    let age = elapsed(*since, now);
    let meaning = MEANINGS.iter().find(|(known, _)| known == reason).map_or(reason.as_str(), |(_, meaning)| meaning);
    let summary = format!("{meaning}; drifted for {}; {rollout}", Period(Duration::from_mins(age.as_secs() / 60)));
    let mut differences =
        vec![Difference::new("drifted", (), reason.as_str()), Difference::new("since", (), format!("{since:.0}"))];

    let blockers = blockers::of(live, now);
    let blocks_this_node =
        |it: &Blocker| if it.can_be_overridden { live.grace_period.is_none() } else { live.is_node_protected };
    let is_moving = match live.deleted_at {
        Some(at) => elapsed(at, now) < stuck_after,
        None => rollout.has_moved_within(stuck_after, now) && !blockers.iter().any(blocks_this_node),
    };
    let remedy = if age < stuck_after || is_moving {
        Remedy::Elsewhere(format!("left to Karpenter: {summary}"))
    } else {
        differences.push(Difference::new("blockers", (), Vec::from_iter(blockers.iter().map(|it| it.name.as_str()))));
        Remedy::Manual(format!("stuck: {summary}. {}", in_words(live, &blockers).join(". ")))
    };
    let resource = Resource::new(&Path::root(format!("node {}", live.node)), &live.node);
    Drift::whole(&resource, State::Modified, Class::Other, differences, remedy)
}

/// A sentence for each blocker, and one on the grace period.
pub fn in_words(live: &Live, blockers: &[Blocker]) -> Vec<String> {
    if blockers.is_empty() {
        return vec![
            "No budget, PodDisruptionBudget or annotation blocks it; see its DisruptionBlocked events".to_owned(),
        ];
    }
    let overrides = blockers.iter().any(|blocker| blocker.can_be_overridden);
    let deadline = |period| live.deleted_at?.checked_add(duration(period)?).ok();
    let grace = match live.grace_period.as_deref() {
        None => "It has no terminationGracePeriod, so nothing overrides that".to_owned(),
        Some(_) if !overrides => "Its terminationGracePeriod does not override that".to_owned(),
        Some(period) => {
            let when =
                deadline(period).map_or(format!("{period} after it starts to drain"), |at| format!("at {at:.0}"));
            let only = if blockers.iter().all(|it| it.can_be_overridden) { "" } else { " only" };
            format!("Its terminationGracePeriod overrides{only} pods and PodDisruptionBudgets, {when}")
        }
    };
    blockers.iter().map(|Blocker { name, detail, .. }| format!("Blocked by {name}: {detail}")).chain([grace]).collect()
}
