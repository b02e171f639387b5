//! Whatever undrift repairs, the controller finds nothing to add.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, console::Picture};

use crate::{
    installed::{self, NEWEST, Version},
    replica::Replica,
    rig::{Rig, is_route},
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
pub async fn assert_controller_agrees(rig: &mut Rig, context: &str) {
    let (mut replica, resources, pointers) = (Replica::of(&rig.aws), resources(rig), pointers(rig).await);
    let mark = rig.aws.call_count();
    rig.force_pass().await;
    assert_eq!(rig.controller().errors(), BTreeMap::new(), "{context}");
    assert_reached_everything(rig, mark, context);
    let effects = replica.catch_up(&rig.aws);
    assert!(effects.is_empty(), "{context}: the controller changed {effects:?}");
    assert_eq!(differences(&resources, &self::resources(rig)), [], "{context}");
    assert_eq!(self::pointers(rig).await, pointers, "{context}");
}

/// All that the sandbox holds of Lattice, by id. An auth policy is compared as JSON, whatever the order of its keys.
fn resources(rig: &Rig) -> Picture {
    let mut resources = Picture::new();
    for (kind, by_id) in rig.aws.snapshot()["lattice"].as_object().unwrap() {
        for (id, resource) in by_id.as_object().into_iter().flatten() {
            let parsed = serde_json::from_str(text(resource)).unwrap_or_else(|_| resource.clone());
            resources.insert(format!("{kind} {id}"), parsed);
        }
    }
    resources
}

fn assert_reached_everything(rig: &Rig, mark: usize, context: &str) {
    let calls = rig.aws.calls_after(mark);
    for (listing, operation) in [("ListServices", "ListListeners"), ("ListTargetGroups", "ListTargets")] {
        for resource in rig.hand.list(listing, json!({})) {
            let mut reads =
                calls.iter().filter(|it| it.caller == Caller::Controller.name() && it.operation == operation);
            let was_read = reads.any(|call| call.input.to_string().contains(text(&resource["id"])));
            assert!(was_read, "{context}: the controller did not call {operation} for {}", resource["name"]);
        }
    }
}

/// Where the cluster says that services and log subscriptions are.
async fn pointers(rig: &Rig) -> Vec<Value> {
    let pointer = |object: Value| match text(&object["kind"]) {
        "AccessLogPolicy" => {
            Some(json!([object["metadata"]["annotations"], object["status"]["conditions"][0]["reason"]]))
        }
        "DNSEndpoint" => Some(object["spec"].clone()),
        _ => is_route(&object).then(|| object["metadata"]["annotations"].clone()),
    };
    rig.cluster.objects().await.unwrap().into_iter().filter_map(pointer).collect()
}

async fn a_forced_pass_changes_nothing_after(changes: &[HandChange]) {
    let is_drift = |name| DRIFT_SINCE.iter().all(|(it, since)| *it != name || installed::can_run(name, *since));
    let changes: Vec<&HandChange> = changes.iter().filter(|change| is_drift(change.name)).collect();
    let mut rig = Rig::start().await;
    rig.build(shop()).await;
    rig.assert_at_rest().await;
    let built = rig.hand.picture();
    for HandChange { name, make } in &changes {
        // Otherwise the controller might make the repair.
        rig.stop_controller();
        make(&rig.hand);
        let report = rig.deliver().await;
        rig.assert_looks_like(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut rig, name).await;
        rig.assert_at_rest().await;
    }
    println!("{} kinds of repair, after each of which a forced pass changed nothing", changes.len());
}

#[tokio::test]
async fn routing() {
    a_forced_pass_changes_nothing_after(hand_changes::ROUTING).await;
}

#[tokio::test]
async fn targets() {
    a_forced_pass_changes_nothing_after(hand_changes::TARGETS).await;
}

#[tokio::test]
async fn tags() {
    a_forced_pass_changes_nothing_after(hand_changes::TAGS).await;
}

#[tokio::test]
async fn access() {
    a_forced_pass_changes_nothing_after(hand_changes::ACCESS).await;
}

#[tokio::test]
async fn deletions() {
    a_forced_pass_changes_nothing_after(hand_changes::DELETIONS).await;
}
