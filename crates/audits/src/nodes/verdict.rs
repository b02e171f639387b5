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

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;
    use crate::nodes::{objects::DO_NOT_DISRUPT, rollout::Rollout};

    fn minutes_ago(minutes: u64) -> Timestamp {
        "2026-01-01T12:00:00Z".parse::<Timestamp>().unwrap() - Duration::from_mins(minutes)
    }

    fn object<T: DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }

    /// A pool of ready nodes with this budget, whose newest up-to-date node is `newest_age` minutes old.
    fn rollout(budget: &str, newest_age: u64) -> Rollout {
        let pool = object(json!({"spec": {"disruption": {"budgets": [{"nodes": budget}]}}}));
        let claim = object(json!({
            "metadata": {"labels": {"karpenter.sh/nodepool": "web"}, "creationTimestamp": minutes_ago(newest_age)},
            "status": {"nodeName": "new", "conditions": [{"type": "Initialized", "status": "True"}]},
        }));
        let node = object(
            json!({"metadata": {"name": "new"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        );
        Rollout::of("web", Some(&pool), &[claim].into_iter().collect(), &[node].into_iter().collect())
    }

    fn add_protected_pod(live: &mut Live) {
        live.pods.push(object(
            json!({"metadata": {"namespace": "shop", "name": "cart", "annotations": {DO_NOT_DISRUPT: "true"}}}),
        ));
    }

    fn add_pod_with_budget(live: &mut Live, allowed: i64) {
        live.pods.push(object(json!({"metadata": {"namespace": "shop", "name": "cart"}})));
        live.disruption_budgets.push(object(json!({
            "metadata": {"namespace": "shop", "name": "cart"},
            "spec": {"selector": {}},
            "status": {"disruptionsAllowed": allowed},
        })));
    }

    /// The verdict on a node that drifted two hours ago, in a pool that has not changed since. An hour counts as stuck.
    fn check(edit: impl FnOnce(&mut Live)) -> String {
        let mut live = Live {
            node: "old".to_owned(),
            reason: "AMIDrift".to_owned(),
            since: minutes_ago(120),
            deleted_at: None,
            grace_period: None,
            is_node_protected: false,
            rollout: rollout("1", 600),
            pods: Vec::new(),
            disruption_budgets: Vec::new(),
        };
        edit(&mut live);
        let drift = drift(&live, Duration::from_hours(1), minutes_ago(0));
        match (&drift.remedy, drift.differences.iter().find(|it| it.field == "blockers")) {
            (Remedy::Elsewhere(_), None) => "left to Karpenter".to_owned(),
            (Remedy::Manual(_), Some(blockers)) => format!("stuck on {}", blockers.live),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_node_is_left_to_karpenter_while_its_drift_is_young_or_something_progresses() {
        assert_eq!(check(|it| it.since = minutes_ago(59)), "left to Karpenter");
        assert_eq!(check(|it| it.deleted_at = Some(minutes_ago(59))), "left to Karpenter");
        assert_eq!(check(|it| it.rollout = rollout("1", 59)), "left to Karpenter");

        assert_eq!(check(|it| it.since = minutes_ago(60)), "stuck on []");
        assert_eq!(check(|it| it.deleted_at = Some(minutes_ago(60))), "stuck on []");
    }

    #[test]
    fn a_stuck_node_names_what_blocks_it() {
        assert_eq!(check(|it| it.rollout = rollout("0", 5)), r#"stuck on ["NodePool web"]"#);
        assert_eq!(check(|it| it.is_node_protected = true), r#"stuck on ["node old"]"#);
        assert_eq!(check(add_protected_pod), r#"stuck on ["pod shop/cart"]"#);
        assert_eq!(check(|it| add_pod_with_budget(it, 0)), r#"stuck on ["PodDisruptionBudget shop/cart"]"#);
        assert_eq!(check(|it| add_pod_with_budget(it, 1)), "stuck on []");
    }

    #[test]
    fn a_protected_pod_blocks_its_node_in_a_progressing_pool_unless_a_grace_period_overrides_it() {
        for (grace_period, expected) in [(None, r#"stuck on ["pod shop/cart"]"#), (Some("1h"), "left to Karpenter")] {
            let verdict = check(|it| {
                add_protected_pod(it);
                (it.rollout, it.grace_period) = (rollout("1", 5), grace_period.map(str::to_owned));
            });
            assert_eq!(verdict, expected);
        }
    }
}
