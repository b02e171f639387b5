//! What keeps Karpenter from replacing a node. Pure.

use jiff::Timestamp;

use super::{
    Live,
    objects::{DO_NOT_DISRUPT, DisruptionBudget, Pod, duration, with_status},
    rollout::Rollout,
};

pub struct Blocker {
    /// Does not change while it blocks.
    pub name: String,
    pub detail: String,
    /// Whether a `terminationGracePeriod` would override it.
    pub can_be_overridden: bool,
}

pub fn of(live: &Live, now: Timestamp) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    // Once a node is draining, only its pods can hold it up.
    if live.deleted_at.is_none() {
        blockers.extend(in_pool(&live.rollout, now));
        let name = format!("node {}", live.node);
        blockers.extend(live.is_node_protected.then(|| not_overridable(name, format!("it has {DO_NOT_DISRUPT}"))));
    }
    let active = live.pods.iter().filter(|pod| pod.is_active());
    for blocker in active.flat_map(|pod| at_pod(pod, &live.disruption_budgets, now)) {
        if blockers.iter().all(|known| known.name != blocker.name) {
            blockers.push(blocker);
        }
    }
    blockers
}

fn not_overridable(name: String, detail: String) -> Blocker {
    Blocker { name, detail, can_be_overridden: false }
}

fn in_pool(Rollout { pool, budgets, counted, busy, .. }: &Rollout, now: Timestamp) -> Option<Blocker> {
    let name = format!("NodePool {pool}");
    let Some(budgets) = budgets else { return Some(not_overridable(name, "it does not exist".to_owned())) };
    let (budget, allowed) = budgets.tightest(*counted, now).filter(|(_, allowed)| allowed <= busy)?;
    let taken = if allowed > 0 { format!(", with {busy} already being deleted or not ready") } else { String::new() };
    let opening = match budgets.opens_at(*counted, *busy, now) {
        Some(at) => format!("its window opens at {at:.0}"),
        None => "no window opens".to_owned(),
    };
    Some(not_overridable(name, format!("{budget} allows {allowed} of {counted} nodes{taken}, and {opening}")))
}

fn at_pod(pod: &Pod, budgets: &[DisruptionBudget], now: Timestamp) -> Vec<Blocker> {
    let blocker = |name, detail| Blocker { name, detail, can_be_overridden: true };
    if let Some(term) = protection(pod, now) {
        return vec![blocker(format!("pod {}", pod.name()), format!("it has {DO_NOT_DISRUPT}{term}"))];
    }
    let covers = |budget: &&DisruptionBudget| {
        budget.metadata.namespace == pod.metadata.namespace
            && budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    };
    let covering: Vec<&DisruptionBudget> = budgets.iter().filter(|_| pod.would_be_evicted()).filter(covers).collect();
    let is_unready = with_status(&pod.status.conditions, "Ready", "False").is_some();
    let detail = match covering[..] {
        [only] if only.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" && is_unready => return Vec::new(),
        [only] if only.status.disruptions_allowed > 0 => return Vec::new(),
        [_] => format!("it allows no eviction of {}", pod.name()),
        _ => format!("it is one of several that cover {}, which Kubernetes then never evicts", pod.name()),
    };
    let name = |it: &DisruptionBudget| format!("PodDisruptionBudget {}/{}", it.metadata.namespace, it.metadata.name);
    covering.into_iter().map(|budget| blocker(name(budget), detail.clone())).collect()
}

/// The annotation is `true`, or a time from the pod's start.
fn protection(pod: &Pod, now: Timestamp) -> Option<String> {
    let value = pod.metadata.annotation(DO_NOT_DISRUPT)?;
    let lasting = if value == "true" { None } else { Some(duration(value)?) };
    match lasting.zip(pod.status.start_time).and_then(|(lasting, start)| start.checked_add(lasting).ok()) {
        Some(end) => (now < end).then(|| format!(" until {end:.0}")),
        None => Some(String::new()),
    }
}
