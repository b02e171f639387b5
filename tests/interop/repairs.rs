//! Whatever undrift repairs, the controller finds nothing to add.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, console::NormalizedState};

use crate::{
    harness::{Harness, is_route},
    installed::{self, NEWEST, Version},
    replica::Replica,
    support::{
        fixture,
        hand_changes::{self, HandChange},
    },
    worlds::{differences, text},
};

/// The changes that are drift only from some release on.
const DRIFT_SINCE: [(&str, Version); 5] = [
    ("standalone_service_associated", [1, 1, 5]),
    ("additional_tag_changed", [1, 1, 6]),
    ("additional_tag_removed", [1, 1, 6]),
    ("tags_added_everywhere", [2, 1, 0]),
    ("service_network_deleted", [2, 1, 0]),
];

/// An older release needs each listener named, to build what the hand changes expect.
pub fn shop() -> Vec<Value> {
    let mut objects = fixture("shop");
    for route in objects.iter_mut().filter(|object| is_route(object) && installed::version() < NEWEST) {
        route["spec"]["parentRefs"] = match text(&route["metadata"]["name"]) {
            "cart" => json!([{"name": "mesh", "sectionName": "http"}, {"name": "mesh", "sectionName": "https"}]),
            "vault" => json!([{"name": "tunnel", "sectionName": "tls"}]),
            _ => continue,
        };
    }
    objects
}

/// Forces a reconcile, which must reach every resource and change none, not even for a moment.
pub async fn assert_controller_agrees(harness: &mut Harness, context: &str) {
    let (mut replica, resources, pointers) = (Replica::of(&harness.aws), resources(harness), pointers(harness).await);
    let mark = harness.aws.call_count();
    harness.force_reconcile().await;
    assert_eq!(harness.controller().errors(), BTreeMap::new(), "{context}");
    assert_reached_everything(harness, mark, context);
    let effects = replica.catch_up(&harness.aws);
    assert!(effects.is_empty(), "{context}: the controller changed {effects:?}");
    assert_eq!(differences(&resources, &self::resources(harness)), [], "{context}");
    assert_eq!(self::pointers(harness).await, pointers, "{context}");
}

/// All that the sandbox holds of Lattice, by id. An auth policy is compared as JSON, whatever the order of its keys.
fn resources(harness: &Harness) -> NormalizedState {
    let mut resources = NormalizedState::new();
    for (kind, by_id) in harness.aws.snapshot()["lattice"].as_object().unwrap() {
        for (id, resource) in by_id.as_object().into_iter().flatten() {
            let parsed = serde_json::from_str(text(resource)).unwrap_or_else(|_| resource.clone());
            resources.insert(format!("{kind} {id}"), parsed);
        }
    }
    resources
}

fn assert_reached_everything(harness: &Harness, mark: usize, context: &str) {
    let calls = harness.aws.calls_after(mark);
    for (listing, operation) in [("ListServices", "ListListeners"), ("ListTargetGroups", "ListTargets")] {
        for resource in harness.operator.list(listing, json!({})) {
            let mut reads =
                calls.iter().filter(|it| it.caller == Caller::Controller.name() && it.operation == operation);
            let was_read = reads.any(|call| call.input.to_string().contains(text(&resource["id"])));
            assert!(was_read, "{context}: the controller did not call {operation} for {}", resource["name"]);
        }
    }
}

/// Where the cluster says that services and log subscriptions are.
async fn pointers(harness: &Harness) -> Vec<Value> {
    let pointer = |object: Value| match text(&object["kind"]) {
        "AccessLogPolicy" => {
            Some(json!([object["metadata"]["annotations"], object["status"]["conditions"][0]["reason"]]))
        }
        "DNSEndpoint" => Some(object["spec"].clone()),
        _ => is_route(&object).then(|| object["metadata"]["annotations"].clone()),
    };
    harness.cluster.objects().await.unwrap().into_iter().filter_map(pointer).collect()
}

async fn a_forced_reconcile_changes_nothing_after(changes: &[HandChange]) {
    let is_drift = |name| DRIFT_SINCE.iter().all(|(it, since)| *it != name || installed::can_run(name, *since));
    let changes: Vec<&HandChange> = changes.iter().filter(|change| is_drift(change.name)).collect();
    let mut harness = Harness::start().await;
    harness.build(shop()).await;
    harness.assert_sweep_is_clean().await;
    let built = harness.operator.normalized_state();
    for HandChange { name, make } in &changes {
        // Otherwise the controller might make the repair.
        harness.stop_controller();
        make(&harness.operator);
        let report = harness.deliver().await;
        harness.assert_state_is(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut harness, name).await;
        harness.assert_sweep_is_clean().await;
    }
    println!("{} kinds of repair, after each of which a forced pass changed nothing", changes.len());
}

#[tokio::test]
async fn routing() {
    a_forced_reconcile_changes_nothing_after(hand_changes::ROUTING).await;
}

#[tokio::test]
async fn targets() {
    a_forced_reconcile_changes_nothing_after(hand_changes::TARGETS).await;
}

#[tokio::test]
async fn tags() {
    a_forced_reconcile_changes_nothing_after(hand_changes::TAGS).await;
}

#[tokio::test]
async fn access() {
    a_forced_reconcile_changes_nothing_after(hand_changes::ACCESS).await;
}

#[tokio::test]
async fn deletions() {
    a_forced_reconcile_changes_nothing_after(hand_changes::DELETIONS).await;
}
