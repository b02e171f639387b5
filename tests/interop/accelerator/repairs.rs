//! Whatever undrift repairs, the controller finds nothing to add. What undrift may not rebuild, the controller does.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{harness::Harness, installed};
use crate::support::{
    accelerator_changes::{ACCELERATORS, GROUPS, LISTENERS, WEB},
    fixture,
    hand_changes::HandChange,
};

const OWNER: &str = "globalaccelerator/edge/web";

async fn edge() -> Harness {
    let mut harness = Harness::start(&[]).await;
    let mut objects = fixture("edge");
    // undrift does not wake a controller that would leave an endpoint out.
    if !installed::honours_reference_grants() {
        objects[0]["spec"]["listeners"][2]["endpointGroups"][0]["endpoints"][0]["namespace"] = "edge".into();
    }
    harness.build(objects).await;
    harness.assert_sweep_is_clean().await;
    harness
}

/// Forces a reconcile, which must read every accelerator down to its endpoints, and write nothing.
async fn assert_controller_agrees(harness: &mut Harness, context: &str) {
    let calls = harness.force_reconcile().await;
    assert_eq!(harness.controller().errors(), BTreeMap::new(), "{context}");
    let writes = Vec::from_iter(calls.iter().filter(|call| call.write));
    assert!(writes.is_empty(), "{context}: the controller wrote {writes:?}");

    let assert_read = |operation: &str, member: &str, arn: &Value| {
        let was_read = calls.iter().any(|it| it.operation == operation && it.input[member] == *arn && it.status == 200);
        assert!(was_read, "{context}: the controller did not call {operation} for {arn}");
    };
    for accelerator in harness.operator.accelerators() {
        assert_read("DescribeAccelerator", "AcceleratorArn", &accelerator["AcceleratorArn"]);
        assert_read("ListTagsForResource", "ResourceArn", &accelerator["AcceleratorArn"]);
        for listener in harness.operator.ga_listeners(&accelerator) {
            assert_read("ListEndpointGroups", "ListenerArn", &listener["ListenerArn"]);
        }
    }
}

async fn a_forced_reconcile_writes_nothing_after(changes: &[HandChange]) {
    let mut harness = edge().await;
    let built = harness.operator.normalized_state();
    for HandChange { name, make } in changes {
        // Otherwise the controller might make the repair.
        harness.stop_controller();
        make(&harness.operator);
        assert_ne!(harness.operator.normalized_state(), built, "{name}");
        let report = harness.deliver().await;
        harness.assert_state_is(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut harness, name).await;
        harness.assert_sweep_is_clean().await;
    }
    println!("{} kinds of repair, after each of which a forced pass wrote nothing", changes.len());
}

#[tokio::test]
async fn accelerators() {
    a_forced_reconcile_writes_nothing_after(ACCELERATORS).await;
}

#[tokio::test]
async fn listeners() {
    a_forced_reconcile_writes_nothing_after(LISTENERS).await;
}

#[tokio::test]
async fn groups() {
    a_forced_reconcile_writes_nothing_after(GROUPS).await;
}

#[tokio::test]
async fn a_deleted_accelerator_is_rebuilt_once_by_the_controller_that_undrift_wakes() {
    let mut harness = edge().await;
    let (built, old) = (harness.operator.normalized_state(), harness.operator.accelerator(WEB));
    let (mark, reconciles) = (harness.mark(), harness.controller().reconciles_of(OWNER));
    harness.operator.delete_accelerator(&old);
    harness.controller().quiet().await;
    assert!(harness.controllers_calls_since(mark).is_empty(), "the controller was not asleep");

    let deletion = harness.events.take().pop().unwrap();
    harness.deliver_these(vec![deletion]).await.only(OWNER, "requested");
    harness.controller().wait_for_reconcile(OWNER, reconciles).await;
    harness.controller().quiet().await;

    let report = harness.sweep().await;
    // This fails unless exactly one has the object's tags.
    let new = harness.operator.accelerator(WEB);
    assert_ne!(new["AcceleratorArn"], old["AcceleratorArn"]);
    let replacement = &report.only(OWNER, "replaced")["replacement"];
    for (age, it) in [("old", old), ("new", new)] {
        let notified = ["arn", "dns_name", "addresses"].map(|key| &replacement[format!("{age}_{key}")]);
        assert_eq!(notified, [&it["AcceleratorArn"], &it["DnsName"], &it["IpSets"][0]["IpAddresses"]]);
    }
    assert_eq!(harness.writes_since(mark), [""; 0]);
    harness.assert_state_is(&built, "rebuilt");
    assert_controller_agrees(&mut harness, "rebuilt").await;
    harness.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn swapped_ports_on_which_the_controller_is_stuck_are_repaired() {
    let mut harness = edge().await;
    let built = harness.operator.normalized_state();
    harness.stop_controller();
    (LISTENERS.iter().find(|change| change.name == "some_ports_swapped_between_listeners").unwrap().make)(
        &harness.operator,
    );
    for _ in 0..2 {
        harness.force_reconcile().await;
        assert!(harness.controller().errors()[OWNER].contains("InvalidPortRange"));
    }
    harness.stop_controller();

    let report = harness.sweep().await;
    harness.assert_state_is(&built, &format!("{report:?}"));
    assert_controller_agrees(&mut harness, "unstuck").await;
    harness.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn what_the_controller_changes_for_a_new_spec_is_not_undone() {
    let mut harness = edge().await;
    let mark = harness.mark();
    let edits = [
        ("GlobalAccelerator", "edge", "auto", json!({"name": null, "ipAddressType": "IPV4"})),
        ("GlobalAccelerator", "edge", "web", json!({"tags": {"team": null, "cost": "7"}})),
        ("ReferenceGrant", "names", "edge", json!({"to": [{"group": "", "kind": "Service", "name": "other"}]})),
        ("GlobalAccelerator", "edge", "web", json!({"listeners": null})),
    ];
    let has_an_effect = |kind: &str| kind != "ReferenceGrant" || installed::honours_reference_grants();
    for (kind, namespace, name, spec) in edits.into_iter().filter(|edit| has_an_effect(edit.0)) {
        let (before, context) = (harness.operator.normalized_state(), format!("{kind} {name}: {spec}"));
        harness.stop_controller();
        harness.cluster.patch(kind, namespace, name, json!({"spec": spec})).await.unwrap();
        harness.sweep().await;
        harness.force_reconcile().await;
        assert_ne!(harness.operator.normalized_state(), before, "{context}");
        harness.deliver().await;
        harness.assert_sweep_is_clean().await;
        assert_eq!(harness.writes_since(mark), [""; 0], "{context}");
    }
}
