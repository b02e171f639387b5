//! The same binary, while its Deployment names an image that undrift does not know, or the wrong release.

use std::collections::BTreeSet;

use serde_json::Value;
use undrift_sandbox::console::Picture;

use super::{installed, rig::Rig};
use crate::{
    support::{self, accelerator_changes::ALL, fixture, hand_changes::HandChange},
    worlds::{self, items},
};

async fn built_and_seen(objects: Vec<Value>, image: &str) -> Rig {
    let mut rig = Rig::start(&[]).await;
    rig.set_image(image).await;
    rig.build(objects).await;
    rig.stop_controller();
    let mark = rig.mark();
    for _ in 0..2 {
        assert!(rig.sweep().await.complete);
    }
    assert_eq!(rig.writes_since(mark), [""; 0], "where the controller is at rest");
    rig
}

fn changed_places<'p>(before: &'p Picture, after: &'p Picture) -> BTreeSet<&'p String> {
    before.keys().chain(after.keys()).filter(|place| before.get(*place) != after.get(*place)).collect()
}

/// Each accelerator, listener and group, and each endpoint of a group.
fn resources(rig: &Rig) -> BTreeSet<String> {
    let mut resources = BTreeSet::from_iter(rig.hand.picture().into_keys());
    for accelerator in rig.hand.accelerators() {
        for listener in rig.hand.ga_listeners(&accelerator) {
            for group in rig.hand.endpoint_groups(&listener) {
                let place =
                    format!("{} {} {}", accelerator["Name"], listener["Protocol"], group["EndpointGroupRegion"]);
                let endpoints = items(&group["EndpointDescriptions"]).iter();
                resources.extend(endpoints.map(|endpoint| format!("{place} {}", endpoint["EndpointId"])));
            }
        }
    }
    resources
}

#[tokio::test]
async fn as_an_untested_release_it_undoes_none_of_the_writes() {
    let image = format!("sandbox.invalid/aws-load-balancer-controller@sha256:{}", "0".repeat(64));
    let mut rig = built_and_seen(fixture("edge"), &image).await;
    let (built, changes, mut restored) = (rig.hand.picture(), Vec::from_iter(ALL.into_iter().flatten()), 0);
    for HandChange { name, make } in &changes {
        make(&rig.hand);
        let changed = rig.hand.picture();
        let report = rig.deliver().await;
        let repaired = rig.hand.picture();
        restored += usize::from(repaired == built);

        rig.force_pass().await;
        rig.stop_controller();
        let passed = rig.hand.picture();
        let undone = &changed_places(&changed, &repaired) & &changed_places(&repaired, &passed);
        assert!(undone.is_empty(), "{name}: the controller wrote again to {undone:?}: {report:?}");
        rig.sweep().await;
        rig.assert_looks_like(&built, name);
    }
    println!("untested: {restored} of {} changes put back, and no write undone", changes.len());
    assert!(restored > changes.len() / 2);
}

#[tokio::test]
async fn with_the_other_model_nothing_is_created_that_never_existed() {
    let other =
        if installed::honours_reference_grants() { installed::WITHOUT_REFERENCE_GRANTS } else { installed::NEWEST };
    let objects = [fixture("edge"), support::objects(&worlds::manifest("accelerators"))].concat();
    let rig = built_and_seen(objects, &installed::image(other)).await;
    let existed = resources(&rig);
    let misread = rig.sweep().await.findings.len();

    for listener in rig.hand.accelerators().iter().flat_map(|accelerator| rig.hand.ga_listeners(accelerator)) {
        rig.hand.delete_ga_listener(&listener);
    }
    let left = resources(&rig).len();
    let reports = [rig.deliver().await, rig.sweep().await, rig.sweep().await];
    let now = resources(&rig);
    assert_eq!(&now - &existed, BTreeSet::new(), "{reports:?}");
    let (rebuilt, deleted) = (now.len() - left, existed.len() - left);
    println!("as {other:?}: {misread} findings at rest, {rebuilt} of {deleted} deleted resources rebuilt, none new");
    assert!(misread > 0 && rebuilt > 0);
}
