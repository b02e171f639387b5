//! Specs that releases build differently, with undrift knowing the release, not knowing it, and mistaking it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, console::Picture};

use crate::{
    census::Census,
    installed::{self, NEWEST},
    own_worlds::save_snapshot,
    repairs::assert_controller_agrees,
    rig::Rig,
    support::{hand_changes::HandChange, objects, releases},
    worlds::{
        self,
        everywhere::{DELETIONS, EDITS, assert_only_what_existed_comes_back},
    },
};

async fn built() -> Rig {
    let mut rig = Rig::start().await;
    rig.aws.call(Caller::Operator, "acm", "RequestCertificate", json!({"DomainName": "b.example.com"})).unwrap();
    rig.build(objects(&worlds::manifest("releases"))).await;
    rig
}

/// Each field of each resource. A list counts as one.
fn fields(picture: &Picture) -> BTreeMap<String, Value> {
    let (mut fields, mut pending) = (BTreeMap::new(), Vec::from_iter(picture.clone()));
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
    let mut rig = built().await;
    let census = Census::take(&mut rig).await;
    assert_eq!(census.verdicts(), BTreeMap::new(), "{census}");
    save_snapshot(&rig, &format!("releases-{}", installed::tag(installed::version()))).await;
    let built = rig.hand.picture();
    for HandChange { name, make } in EDITS.into_iter().chain(DELETIONS) {
        rig.stop_controller();
        make(&rig.hand);
        let report = rig.deliver_in_turn().await;
        rig.assert_looks_like(&built, &format!("{name}: {report:?}"));
        assert_controller_agrees(&mut rig, name).await;
        rig.assert_at_rest().await;
    }
    println!("releases: {census}, and a forced pass changed nothing after any repair");
}

#[tokio::test]
async fn untested_it_gets_no_write_that_the_controller_undoes() {
    let mut rig = built().await;
    rig.stop_controller();
    rig.set_image(&releases::digest_only_image()).await;
    let mark = rig.mark();
    let misread = worlds::verdicts(&rig.sweep().await).len();
    assert_eq!(rig.writes_since(mark), [""; 0]);

    let mut kept = 0;
    for HandChange { name, make } in EDITS.into_iter().chain(DELETIONS) {
        make(&rig.hand);
        let changed = fields(&rig.hand.picture());
        let reports = (rig.deliver_in_turn().await, rig.sweep().await);
        let repaired = fields(&rig.hand.picture());
        rig.converge().await;
        rig.stop_controller();
        let at_rest = fields(&rig.hand.picture());

        let places = changed.keys().filter(|place| !repaired.contains_key(*place)).chain(repaired.keys());
        let written: Vec<&String> = places.filter(|place| changed.get(*place) != repaired.get(*place)).collect();
        let undone = written.iter().filter(|place| repaired.get(**place) != at_rest.get(**place));
        let undone = Vec::from_iter(undone.map(|place| (place, repaired.get(*place), at_rest.get(*place))));
        assert!(undone.is_empty(), "{name}: the controller undid {undone:#?}\n{reports:?}");
        assert!(!written.is_empty(), "{name}: undrift put nothing back\n{reports:?}");
        kept += written.len();

        let mark = rig.mark();
        let report = rig.sweep().await;
        assert_eq!(rig.writes_since(mark), [""; 0], "{name}, once the controller is at rest: {report:?}");
    }
    let writes = rig.writes_since(mark).len();
    println!("untested: {misread} owners misread, {writes} writes to {kept} fields, none undone");
}

#[tokio::test]
async fn mistaken_it_gets_no_resource_that_never_existed() {
    let mut rig = built().await;
    rig.stop_controller();
    let other = installed::tag(if installed::version() >= [2, 0, 0] { [1, 0, 7] } else { NEWEST });
    rig.set_image(&releases::image(&other)).await;
    let mark = rig.mark();
    let misread = worlds::verdicts(&rig.sweep().await).len();
    assert_eq!(rig.writes_since(mark), [""; 0]);
    let created = assert_only_what_existed_comes_back(&rig, &other).await;
    assert!(misread > 0 && created > 0, "{misread} owners misread, {created} resources created");
    println!("mistaken for {other}: {misread} owners misread, {created} resources created, all of which had existed");
}
