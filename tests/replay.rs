//! Worlds that the real controller built, restored from their snapshots. See `docs/interop.md`.

mod support;
mod worlds;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    support::{
        World,
        hand_changes::{self, HandChange},
    },
    worlds::{Snapshot, Verdict, items},
};

/// Restores the world, and has a sweep write nothing and set aside exactly what the manifest expects.
async fn restored(name: &str) -> (World, BTreeMap<String, Verdict>) {
    let Snapshot { objects, aws, .. } = Snapshot::read(name);
    let expected = worlds::expected_verdicts(&objects);
    let world = World::start(World::options()).await;
    world.aws.restore(aws).unwrap();
    world.cluster.restore(objects).await.unwrap();
    assert_sets_aside(&world, &expected).await;
    (world, expected)
}

async fn assert_sets_aside(world: &World, expected: &BTreeMap<String, Verdict>) {
    let mark = world.mark();
    let report = world.sweep().await;
    assert!(report.complete && report.checked > expected.len(), "{report:?}");
    assert_eq!(worlds::verdicts(&report), *expected, "{report:?}");
    assert_eq!(world.writes_since(mark), [""; 0]);
}

/// Deletes the routes' services and target groups. What undrift builds in their place must equal the controller's.
async fn is_in_sync_and_rebuilt_alike(name: &str) {
    let (world, set_aside) = restored(name).await;
    let (aws, built) = (&world.hand, world.hand.picture());
    let is_of_a_sound_route = |resource: &&Value| {
        let owner = worlds::owner_tagged(&aws.tags(resource));
        owner.is_some_and(|owner| owner.contains("route/") && !set_aside.contains_key(&owner))
    };
    let services = aws.list("ListServices", json!({}));
    for service in services.iter().filter(is_of_a_sound_route) {
        aws.delete_service(worlds::text(&service["name"]));
    }
    world.aws.settle();
    for group in aws.list("ListTargetGroups", json!({})).iter().filter(is_of_a_sound_route) {
        assert!(items(&group["serviceArns"]).is_empty());
        aws.delete_group(group);
    }
    assert_ne!(aws.picture(), built);

    let report = world.sweep().await;
    world.assert_looks_like(&built, &format!("{report:?}"));
    assert_sets_aside(&world, &set_aside).await;
}

#[tokio::test]
async fn shop() {
    let (world, _) = restored("shop").await;
    let built = world.hand.picture();
    for HandChange { name, make } in hand_changes::DELETIONS {
        make(&world.hand);
        let report = world.deliver().await;
        world.assert_looks_like(&built, &format!("{name}: {report:?}"));
    }
    world.assert_at_rest().await;
}

#[tokio::test]
async fn routing() {
    is_in_sync_and_rebuilt_alike("routing").await;
}

#[tokio::test]
async fn backends() {
    is_in_sync_and_rebuilt_alike("backends").await;
}

#[tokio::test]
async fn networks() {
    is_in_sync_and_rebuilt_alike("networks").await;
}

#[tokio::test]
async fn default_network() {
    is_in_sync_and_rebuilt_alike("default-network").await;
}

#[tokio::test]
async fn override_mode() {
    is_in_sync_and_rebuilt_alike("override").await;
}

#[tokio::test]
async fn refused() {
    restored("refused").await;
}
