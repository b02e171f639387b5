//! The same binary, while its Deployment names an image that undrift does not know, or the wrong release.

use std::collections::BTreeSet;

use serde_json::Value;
use undrift_sandbox::console::NormalizedState;

use super::{harness::Harness, installed};
use crate::{
    support::{self, accelerator_changes::ALL, fixture, hand_changes::HandChange},
    worlds::{self, items},
};

async fn built_and_seen(objects: Vec<Value>, image: &str) -> Harness {
    let mut harness = Harness::start(&[]).await;
    harness.set_image(image).await;
    harness.build(objects).await;
    harness.stop_controller();
    let mark = harness.mark();
    for _ in 0..2 {
        assert!(harness.sweep().await.complete);
    }
    assert_eq!(harness.writes_since(mark), [""; 0], "where the controller is at rest");
    harness
}

fn changed_places<'p>(before: &'p NormalizedState, after: &'p NormalizedState) -> BTreeSet<&'p String> {
    before.keys().chain(after.keys()).filter(|place| before.get(*place) != after.get(*place)).collect()
}

/// Each accelerator, listener and group, and each endpoint of a group.
fn resources(harness: &Harness) -> BTreeSet<String> {
    let mut resources = BTreeSet::from_iter(harness.operator.normalized_state().into_keys());
    for accelerator in harness.operator.accelerators() {
        for listener in harness.operator.ga_listeners(&accelerator) {
            for group in harness.operator.endpoint_groups(&listener) {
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
    let mut harness = built_and_seen(fixture("edge"), &image).await;
    let (built, changes, mut restored) =
        (harness.operator.normalized_state(), Vec::from_iter(ALL.into_iter().flatten()), 0);
    for HandChange { name, make } in &changes {
        make(&harness.operator);
        let changed = harness.operator.normalized_state();
        let report = harness.deliver().await;
        let repaired = harness.operator.normalized_state();
        restored += usize::from(repaired == built);

        harness.force_reconcile().await;
        harness.stop_controller();
        let wait_for_reconcile = harness.operator.normalized_state();
        let undone = &changed_places(&changed, &repaired) & &changed_places(&repaired, &wait_for_reconcile);
        assert!(undone.is_empty(), "{name}: the controller wrote again to {undone:?}: {report:?}");
        harness.sweep().await;
        harness.assert_state_is(&built, name);
    }
    println!("untested: {restored} of {} changes put back, and no write undone", changes.len());
    assert!(restored > changes.len() / 2);
}

#[tokio::test]
async fn with_the_other_model_nothing_is_created_that_never_existed() {
    let other =
        if installed::honours_reference_grants() { installed::WITHOUT_REFERENCE_GRANTS } else { installed::NEWEST };
    let objects = [fixture("edge"), support::objects(&worlds::manifest("accelerators"))].concat();
    let harness = built_and_seen(objects, &installed::image(other)).await;
    let existed = resources(&harness);
    let misread = harness.sweep().await.findings.len();

    for listener in
        harness.operator.accelerators().iter().flat_map(|accelerator| harness.operator.ga_listeners(accelerator))
    {
        harness.operator.delete_ga_listener(&listener);
    }
    let left = resources(&harness).len();
    let reports = [harness.deliver().await, harness.sweep().await, harness.sweep().await];
    let now = resources(&harness);
    assert_eq!(&now - &existed, BTreeSet::new(), "{reports:?}");
    let (rebuilt, deleted) = (now.len() - left, existed.len() - left);
    println!("as {other:?}: {misread} findings at rest, {rebuilt} of {deleted} deleted resources rebuilt, none new");
    assert!(misread > 0 && rebuilt > 0);
}
