//! Specs that releases build differently, with undrift knowing the release, not knowing it, and mistaking it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, console::NormalizedState};

use crate::{
    harness::Harness,
    installed::{self, NEWEST},
    own_worlds::save_snapshot,
    repairs::assert_controller_agrees,
    support::{hand_changes::HandChange, objects, releases},
    sweep_check::SweepCheck,
    worlds::{
        self,
        everywhere::{DELETIONS, EDITS, assert_only_what_existed_comes_back},
    },
};

async fn built() -> Harness {
    let mut harness = Harness::start().await;
    harness.aws.call(Caller::Operator, "acm", "RequestCertificate", json!({"DomainName": "b.example.com"})).unwrap();
    harness.build(objects(&worlds::manifest("releases"))).await;
    harness
}

/// Each field of each resource. A list counts as one.
fn fields(normalized_state: &NormalizedState) -> BTreeMap<String, Value> {
    let (mut fields, mut pending) = (BTreeMap::new(), Vec::from_iter(normalized_state.clone()));
    while let Some((place, value)) = pending.pop() {
        match value {
            Value::Object(members) => {
                pending.extend(members.into_iter().map(|(key, it)| (format!("{place}/{key}"), it)))
            }
            Value::Null => {}
            value => drop(fields.insert(place, value)),
        }
    }
    fields
}

#[tokio::test]
async fn known_it_is_repaired_as_the_controller_builds_it() {
    let mut harness = built().await;
    let sweep_check = SweepCheck::run(&mut harness).await;
    assert_eq!(sweep_check.verdicts(), BTreeMap::new(), "{sweep_check}");
    save_snapshot(&harness, &format!("releases-{}", installed::tag(installed::version()))).await;
    let built = harness.operator.normalized_state();
    for HandChange { name, make } in EDITS.into_iter().chain(DELETIONS) {
        harness.stop_controller();
        make(&harness.operator);
        let report = harness.deliver_one_at_a_time().await;
        harness.assert_state_is(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut harness, name).await;
        harness.assert_sweep_is_clean().await;
    }
    println!("releases: {sweep_check}, and a forced pass changed nothing after any repair");
}

#[tokio::test]
async fn untested_it_gets_no_write_that_the_controller_undoes() {
    let mut harness = built().await;
    harness.stop_controller();
    harness.set_image(&releases::digest_only_image()).await;
    let mark = harness.mark();
    let misread = worlds::verdicts(&harness.sweep().await).len();
    assert_eq!(harness.writes_since(mark), [""; 0]);

    let mut kept = 0;
    for HandChange { name, make } in EDITS.into_iter().chain(DELETIONS) {
        make(&harness.operator);
        let changed = fields(&harness.operator.normalized_state());
        let reports = (harness.deliver_one_at_a_time().await, harness.sweep().await);
        let repaired = fields(&harness.operator.normalized_state());
        harness.converge().await;
        harness.stop_controller();
        let at_rest = fields(&harness.operator.normalized_state());

        let places = changed.keys().filter(|place| !repaired.contains_key(*place)).chain(repaired.keys());
        let written: Vec<&String> = places.filter(|place| changed.get(*place) != repaired.get(*place)).collect();
        let undone = written.iter().filter(|place| repaired.get(**place) != at_rest.get(**place));
        let undone = Vec::from_iter(undone.map(|place| (place, repaired.get(*place), at_rest.get(*place))));
        assert!(undone.is_empty(), "{name}: the controller undid {undone:#?}\n{reports:?}");
        assert!(!written.is_empty(), "{name}: undrift put nothing back\n{reports:?}");
        kept += written.len();

        let mark = harness.mark();
        let report = harness.sweep().await;
        assert_eq!(harness.writes_since(mark), [""; 0], "{name}, once the controller is at rest: {report:?}");
    }
    let writes = harness.writes_since(mark).len();
    println!("untested: {misread} owners misread, {writes} writes to {kept} fields, none undone");
}

#[tokio::test]
async fn mistaken_it_gets_no_resource_that_never_existed() {
    let mut harness = built().await;
    harness.stop_controller();
    let other = installed::tag(if installed::version() >= [2, 0, 0] { [1, 0, 7] } else { NEWEST });
    harness.set_image(&releases::image(&other)).await;
    let mark = harness.mark();
    let misread = worlds::verdicts(&harness.sweep().await).len();
    assert_eq!(harness.writes_since(mark), [""; 0]);
    let created = assert_only_what_existed_comes_back(&harness, &other).await;
    assert!(misread > 0 && created > 0, "{misread} owners misread, {created} resources created");
    println!("mistaken for {other}: {misread} owners misread, {created} resources created, all of which had existed");
}
