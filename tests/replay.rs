//! Worlds that the real controllers built, restored from their snapshots. See `docs/internals/interop.md`.

mod support;
mod worlds;

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::aws::VPC;

use crate::{
    support::{
        World,
        hand_changes::{self, HandChange},
        releases, tag_key,
    },
    worlds::{Snapshot, everywhere::assert_only_what_existed_comes_back, text},
};

/// Restores the world, and has a sweep write nothing and set aside exactly what the manifest expects.
async fn restored(name: &str) -> World {
    let Snapshot { objects, aws, .. } = Snapshot::read(name);
    let expected = worlds::expected_verdicts(&objects);
    let world = World::start(World::options()).await;
    world.aws.restore(aws).unwrap();
    world.cluster.restore(objects).await.unwrap();
    let report = world.sweep().await;
    assert!(report.complete && report.checked > expected.len(), "{report:?}");
    assert_eq!(worlds::verdicts(&report), expected, "{report:?}");
    assert_eq!(world.writes_since(0), [""; 0]);
    world.without_repair_limits().await
}

/// Deletes this cluster's services and target groups, except those of the owners in `spared`.
/// What undrift builds in their place must equal what the controller built.
async fn is_rebuilt_alike(name: &str, spared: &[&str]) {
    let world = restored(name).await;
    let (aws, built) = (&world.operator, world.operator.normalized_state());
    let is_doomed = |resource: &&Value| {
        let tags = aws.tags(resource);
        text(&tags[tag_key("ManagedBy")]).ends_with(VPC)
            && worlds::owner_tagged(&tags).is_some_and(|owner| !spared.contains(&owner.as_str()))
    };
    for service in aws.list("ListServices", json!({})).iter().filter(is_doomed) {
        aws.delete_service(text(&service["name"]));
    }
    for group in aws.list("ListTargetGroups", json!({})).iter().filter(is_doomed) {
        aws.delete_group(group);
    }
    assert_ne!(aws.normalized_state(), built);

    let report = world.sweep().await;
    world.assert_state_is(&built, &format!("{report:?}"));
    world.assert_sweep_is_clean().await;
}

/// Deletes the listeners of every accelerator that is in sync, and with them its groups and endpoints.
/// What undrift builds in their place must equal what the controller built.
async fn listeners_are_rebuilt_alike(name: &str) {
    let world = restored(name).await;
    let (aws, built) = (&world.operator, world.operator.normalized_state());
    let set_aside = worlds::expected_verdicts(&world.cluster.objects().await.unwrap());
    for accelerator in aws.accelerators() {
        let owner = format!("globalaccelerator/{}", text(&aws.ga_tags(&accelerator)["aga.k8s.aws/stack"]));
        if !set_aside.contains_key(&owner) {
            aws.ga_listeners(&accelerator).iter().for_each(|listener| aws.delete_ga_listener(listener));
        }
    }
    assert_ne!(aws.normalized_state(), built);

    // So many repairs at once can exceed ELB's rate limit for Describe calls, which leaves an owner to the next sweep.
    let mut report = world.sweep().await;
    for _ in 0..3 {
        tokio::time::sleep(Duration::from_secs(4)).await;
        if !report.complete {
            report = world.sweep().await;
        }
    }
    world.assert_state_is(&built, &format!("{report:?}"));
    let mark = world.mark();
    assert_eq!(worlds::verdicts(&world.sweep().await), set_aside);
    assert_eq!(world.writes_since(mark), [""; 0]);
}

/// With the Deployment naming `other`, nothing is created that `release` had not built.
async fn survives_the_wrong_model(release: &str, other: &str) {
    let Snapshot { mut objects, aws, .. } = Snapshot::read(&format!("releases-{release}"));
    objects.retain(|object| object["metadata"]["name"] != releases::NAME);
    objects.push(releases::deployment(&releases::image(other)));
    let world = World::start(World::options()).await;
    world.aws.restore(aws).unwrap();
    world.cluster.restore(objects).await.unwrap();
    let world = world.without_repair_limits().await;
    assert!(!world.sweep().await.findings.is_empty(), "{other} builds the same as {release}");
    assert_eq!(world.writes_since(0), [""; 0]);
    assert_ne!(assert_only_what_existed_comes_back(&world, other).await, 0);
}

#[tokio::test]
async fn release_1_0_7() {
    is_rebuilt_alike("releases-v1.0.7", &[]).await;
}

#[tokio::test]
async fn release_1_1_0() {
    is_rebuilt_alike("releases-v1.1.0", &[]).await;
}

#[tokio::test]
async fn release_1_1_5() {
    is_rebuilt_alike("releases-v1.1.5", &[]).await;
}

#[tokio::test]
async fn release_2_0_1() {
    is_rebuilt_alike("releases-v2.0.1", &[]).await;
}

#[tokio::test]
async fn release_2_1_3() {
    is_rebuilt_alike("releases-v2.1.3", &[]).await;
}

#[tokio::test]
async fn an_older_release_taken_for_a_newer() {
    survives_the_wrong_model("v1.1.5", "v2.1.3").await;
}

#[tokio::test]
async fn a_newer_release_taken_for_an_older() {
    survives_the_wrong_model("v2.1.3", "v1.1.5").await;
}

#[tokio::test]
async fn shop() {
    let world = restored("shop").await;
    let built = world.operator.normalized_state();
    for HandChange { name, make } in hand_changes::DELETIONS {
        make(&world.operator);
        let report = world.deliver().await;
        world.assert_state_is(&built, &format!("{name}: {report:?}"));
    }
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn routing() {
    is_rebuilt_alike("routing", &[]).await;
}

#[tokio::test]
async fn backends() {
    // Of the first, the controller's collector would remove two groups. The second has no declared targets.
    is_rebuilt_alike("backends", &["serviceexport/apps/ports", "serviceexport/apps/leaving"]).await;
}

#[tokio::test]
async fn networks() {
    is_rebuilt_alike("networks", &[]).await;
}

#[tokio::test]
async fn default_network() {
    is_rebuilt_alike("default-network", &[]).await;
}

#[tokio::test]
async fn override_mode() {
    is_rebuilt_alike("override", &[]).await;
}

#[tokio::test]
async fn refused() {
    restored("refused").await;
}

#[tokio::test]
async fn edge() {
    listeners_are_rebuilt_alike("edge").await;
}

#[tokio::test]
async fn accelerators() {
    listeners_are_rebuilt_alike("accelerators").await;
}

#[tokio::test]
async fn spec_tags_first() {
    listeners_are_rebuilt_alike("spec-tags-first").await;
}

#[tokio::test]
async fn refused_accelerators() {
    listeners_are_rebuilt_alike("refused-accelerators").await;
}
