//! Whatever undrift repairs, the controller finds nothing to add. What undrift may not rebuild, the controller does.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{installed, rig::Rig};
use crate::support::{
    accelerator_changes::{ACCELERATORS, GROUPS, LISTENERS, WEB},
    fixture,
    hand_changes::HandChange,
};

const OWNER: &str = "globalaccelerator/edge/web";

async fn edge() -> Rig {
    let mut rig = Rig::start(&[]).await;
    let mut objects = fixture("edge");
    // undrift does not wake a controller that would leave an endpoint out.
    if !installed::honours_reference_grants() {
        objects[0]["spec"]["listeners"][2]["endpointGroups"][0]["endpoints"][0]["namespace"] = "edge".into();
    }
    rig.build(objects).await;
    rig.assert_at_rest().await;
    rig
}

/// Forces a reconcile, which must read every accelerator down to its endpoints, and write nothing.
async fn assert_controller_agrees(rig: &mut Rig, context: &str) {
    let calls = rig.force_pass().await;
    assert_eq!(rig.controller().errors(), BTreeMap::new(), "{context}");
    let writes = Vec::from_iter(calls.iter().filter(|call| call.write));
    assert!(writes.is_empty(), "{context}: the controller wrote {writes:?}");

    let assert_read = |operation: &str, member: &str, arn: &Value| {
        let was_read = calls.iter().any(|it| it.operation == operation && it.input[member] == *arn && it.status == 200);
        assert!(was_read, "{context}: the controller did not call {operation} for {arn}");
    };
    for accelerator in rig.hand.accelerators() {
        assert_read("DescribeAccelerator", "AcceleratorArn", &accelerator["AcceleratorArn"]);
        assert_read("ListTagsForResource", "ResourceArn", &accelerator["AcceleratorArn"]);
        for listener in rig.hand.ga_listeners(&accelerator) {
            assert_read("ListEndpointGroups", "ListenerArn", &listener["ListenerArn"]);
        }
    }
}

async fn a_forced_pass_writes_nothing_after(changes: &[HandChange]) {
    let mut rig = edge().await;
    let built = rig.hand.picture();
    for HandChange { name, make } in changes {
        // Otherwise the controller might make the repair.
        rig.stop_controller();
        make(&rig.hand);
        assert_ne!(rig.hand.picture(), built, "{name}");
        let report = rig.deliver().await;
        rig.assert_looks_like(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut rig, name).await;
        rig.assert_at_rest().await;
    }
    println!("{} kinds of repair, after each of which a forced pass wrote nothing", changes.len());
}

#[tokio::test]
async fn accelerators() {
    a_forced_pass_writes_nothing_after(ACCELERATORS).await;
}

#[tokio::test]
async fn listeners() {
    a_forced_pass_writes_nothing_after(LISTENERS).await;
}

#[tokio::test]
async fn groups() {
    a_forced_pass_writes_nothing_after(GROUPS).await;
}

#[tokio::test]
async fn a_deleted_accelerator_is_rebuilt_once_by_the_controller_that_undrift_wakes() {
    let mut rig = edge().await;
    let (built, old) = (rig.hand.picture(), rig.hand.accelerator(WEB));
    let (mark, passes) = (rig.mark(), rig.controller().passes_of(OWNER));
    rig.hand.delete_accelerator(&old);
    rig.controller().quiet().await;
    assert!(rig.controllers_calls_since(mark).is_empty(), "the controller was not asleep");

    let deletion = rig.events.take().pop().unwrap();
    rig.deliver_these(vec![deletion]).await.only(OWNER, "requested");
    rig.controller().passed(OWNER, passes).await;
    rig.controller().quiet().await;

    let report = rig.sweep().await;
    // This fails unless exactly one has the object's tags.
    let new = rig.hand.accelerator(WEB);
    assert_ne!(new["AcceleratorArn"], old["AcceleratorArn"]);
    let replacement = &report.only(OWNER, "replaced")["replacement"];
    for (age, it) in [("old", old), ("new", new)] {
        let told = ["arn", "dns_name", "addresses"].map(|key| &replacement[format!("{age}_{key}")]);
        assert_eq!(told, [&it["AcceleratorArn"], &it["DnsName"], &it["IpSets"][0]["IpAddresses"]]);
    }
    assert_eq!(rig.writes_since(mark), [""; 0]);
    rig.assert_looks_like(&built, "rebuilt");
    assert_controller_agrees(&mut rig, "rebuilt").await;
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn swapped_ports_on_which_the_controller_is_stuck_are_repaired() {
    let mut rig = edge().await;
    let built = rig.hand.picture();
    rig.stop_controller();
    (LISTENERS.iter().find(|change| change.name == "some_ports_swapped_between_listeners").unwrap().make)(&rig.hand);
    for _ in 0..2 {
        rig.force_pass().await;
        assert!(rig.controller().errors()[OWNER].contains("InvalidPortRange"));
    }
    rig.stop_controller();

    let report = rig.sweep().await;
    rig.assert_looks_like(&built, &format!("{report:?}"));
    assert_controller_agrees(&mut rig, "unstuck").await;
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn what_the_controller_changes_for_a_new_spec_is_not_undone() {
    let mut rig = edge().await;
    let mark = rig.mark();
    let edits = [
        ("GlobalAccelerator", "edge", "auto", json!({"name": null, "ipAddressType": "IPV4"})),
        ("GlobalAccelerator", "edge", "web", json!({"tags": {"team": null, "cost": "7"}})),
        ("ReferenceGrant", "names", "edge", json!({"to": [{"group": "", "kind": "Service", "name": "other"}]})),
        ("GlobalAccelerator", "edge", "web", json!({"listeners": null})),
    ];
    let has_an_effect = |kind: &str| kind != "ReferenceGrant" || installed::honours_reference_grants();
    for (kind, namespace, name, spec) in edits.into_iter().filter(|edit| has_an_effect(edit.0)) {
        let (before, context) = (rig.hand.picture(), format!("{kind} {name}: {spec}"));
        rig.stop_controller();
        rig.cluster.patch(kind, namespace, name, json!({"spec": spec})).await.unwrap();
        rig.sweep().await;
        rig.force_pass().await;
        assert_ne!(rig.hand.picture(), before, "{context}");
        rig.deliver().await;
        rig.assert_at_rest().await;
        assert_eq!(rig.writes_since(mark), [""; 0], "{context}");
    }
}
