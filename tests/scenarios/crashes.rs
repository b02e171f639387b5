//! The function is killed, or loses a reply, at any call.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::{
    Console,
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{
        World,
        hand_changes::{DELETIONS, tear_down_orders},
        tag_key,
    },
};

const REBUILD: [&str; 6] = [
    "CreateTargetGroup",
    "CreateService",
    "RegisterTargets",
    "CreateListener",
    "CreateServiceNetworkServiceAssociation",
    "CreateRule",
];

async fn die_on_last_event(world: &World) {
    let last = world.events.take().pop().unwrap();
    assert_eq!(world.function.invoke(last).await.unwrap_err().error_type, "Runtime.ExitError");
    world.expire_locks();
}

#[tokio::test]
async fn a_rebuild_that_is_killed_after_any_kind_of_write_is_finished_without_duplicates() {
    let world = World::orders_with(|options| options.aws.tag_search_lag = Duration::from_secs(3600))
        .await
        .without_repair_limits()
        .await;
    let declared = world.operator.normalized_state();
    for operation in REBUILD {
        tear_down_orders(&world.operator);
        world.on(operation, Effect::KillAfter);
        die_on_last_event(&world).await;

        let report = world.sweep().await;
        world.assert_state_is(&declared, &format!("killed after {operation}: {report:?}"));
        assert_eq!(
            report.outcomes().iter().filter(|(_, outcome)| *outcome == "replaced").count(),
            1,
            "{operation}: {report:?}"
        );
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn what_undrift_created_is_ours_even_if_it_loses_its_tags_before_any_check() {
    let delete_network = DELETIONS.iter().find(|change| change.name == "service_network_deleted").unwrap().make;
    let vpc_association = |operator: &Console| {
        operator.list_under("ListServiceNetworkVpcAssociations", &operator.network("mesh")).remove(0)
    };
    type Case = (&'static str, fn(&Console), fn(&Console) -> Value);
    let cases: [Case; 5] = [
        ("CreateService", |operator| operator.delete_service(SERVICE), |operator| operator.service(SERVICE)),
        ("CreateServiceNetwork", delete_network, |operator| operator.network("mesh")),
        (
            "CreateTargetGroup",
            |operator| {
                operator.edit("DeleteRule", &operator.rule(SERVICE, 80, 1), json!({}));
                operator.delete_group(&operator.group("shop-orders-next"));
            },
            |operator| operator.group("shop-orders-next"),
        ),
        (
            "CreateServiceNetworkServiceAssociation",
            |operator| {
                _ = operator.edit(
                    "DeleteServiceNetworkServiceAssociation",
                    &operator.association(SERVICE, "mesh"),
                    json!({}),
                )
            },
            |operator| operator.association(SERVICE, "mesh"),
        ),
        (
            "CreateServiceNetworkVpcAssociation",
            |operator| {
                let association =
                    operator.list_under("ListServiceNetworkVpcAssociations", &operator.network("mesh")).remove(0);
                operator.edit("DeleteServiceNetworkVpcAssociation", &association, json!({}));
            },
            vpc_association,
        ),
    ];
    let world = World::shop().await.without_repair_limits().await;
    let declared = world.operator.normalized_state();
    for (operation, delete, find) in cases {
        delete(&world.operator);
        world.aws.settle();
        world.events.take();
        let created = world.on(operation, Effect::PauseAfter);
        let strip_and_kill = async {
            created.reached().await;
            let resource = find(&world.operator);
            let keys: Vec<String> = world.operator.tags(&resource).as_object().unwrap().keys().cloned().collect();
            world.operator.edit("UntagResource", &resource, json!({"tagKeys": keys}));
            let id = resource["id"].as_str().unwrap();
            world
                .faults
                .add(Fault::new(Effect::KillAfter).operation("PutItem").containing(id).containing("memory").times(1));
            created.resume();
        };
        assert!(tokio::join!(world.function.sweep(), strip_and_kill).0.is_err(), "{operation}");
        world.expire_locks();

        let reports = [world.sweep().await, world.sweep().await];
        world.assert_state_is(&declared, &format!("after {operation}: {reports:?}"));
        assert!(world.operator.tags(&find(&world.operator))[tag_key("ManagedBy")].is_string(), "{operation}");
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn a_rebuilt_service_that_loses_its_tag_is_not_claimed_if_the_reply_to_its_creation_never_came() {
    let world = World::orders().await.without_repair_limits().await;
    let declared = world.operator.normalized_state();
    let strip = || {
        world.operator.edit(
            "UntagResource",
            &world.operator.service(SERVICE),
            json!({"tagKeys": [tag_key("ManagedBy")]}),
        )
    };
    tear_down_orders(&world.operator);
    world.sweep().await;
    strip();
    world.sweep().await.only(ORDERS, "repaired");
    world.assert_state_is(&declared, "stripped after the rebuild");

    tear_down_orders(&world.operator);
    world.on("CreateService", Effect::KillAfter);
    die_on_last_event(&world).await;
    strip();
    let (mark, report) = (world.mark(), world.sweep().await);
    assert!(reason(&report.findings[0]).contains("never seen"));
    assert_eq!(report.verdicts()[1..], ["deferred unconfirmed-write"; 3]);
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_is_not_made_twice() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    tear_down_orders(&world.operator);
    let losses = REBUILD.map(|operation| world.on(operation, Effect::LoseReply));
    world.sweep().await;
    assert!(losses.iter().all(|loss| loss.hits() == 1));
    world.assert_state_is(&declared, "with lost replies");
}

#[tokio::test]
async fn a_second_create_of_a_target_group_collides_with_the_first() {
    // The deleted group is then still listed beside its successor, however slow the machine is.
    let world = World::orders_with(|options| options.aws.transition = Duration::from_secs(2)).await;
    world.break_rule(1);
    world.operator.delete_group(&world.operator.group("shop-orders-next"));
    world.on("CreateTargetGroup", Effect::KillAfter);
    die_on_last_event(&world).await;

    // Without its tags the first is as invisible to us as one that no listing shows yet.
    let first = world.operator.group("shop-orders-next");
    let keys: Vec<String> = world.operator.tags(&first).as_object().unwrap().keys().cloned().collect();
    world.operator.edit("UntagResource", &first, json!({"tagKeys": keys}));
    assert!(world.sweep().await.outcomes().contains(&(ORDERS, "failed")));
    assert_eq!(world.operator.groups("shop-orders-next").len(), 1);
}

#[tokio::test]
async fn a_rebuild_that_a_sweep_finishes_keeps_its_actor() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 80), json!({}));
    world.on("CreateListener", Effect::KillAfter);
    die_on_last_event(&world).await;

    assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
    world.assert_state_is(&declared, "after the sweep");
}

#[tokio::test]
async fn a_mark_outlives_a_holder_that_dies() {
    // Not even sweeps that only report may lose it.
    let world =
        World::orders_with(|options| _ = options.settings.insert("UNDRIFT_SWEEP_MODE".into(), "audit".into())).await;
    world.break_rule(1);
    let first = world.events.take().remove(0);
    let pause = world.on("UpdateRule", Effect::PauseAfter);
    let meanwhile = async {
        pause.reached().await;
        world.break_rule(2);
        world.deliver().await.only(ORDERS, "deferred");
        world.function.kill();
    };
    assert!(tokio::join!(world.function.invoke(first), meanwhile).0.is_err());

    world.expire_locks();
    // The write of the killed lock holder is notified too.
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(ORDERS, "repaired"); 2]);
    assert!(report.findings.iter().all(|finding| finding["actor"] == Caller::Operator.arn()));
    assert!(!world.is_broken(1) && !world.is_broken(2));
    assert_eq!(world.stored("lock").len(), 0);
}

#[tokio::test]
async fn nothing_is_written_before_the_journal_has_the_values_that_it_overwrites() {
    let world = World::orders().await;
    world.misroute_rule(1);
    world.faults.add(Fault::new(Effect::Error(403)).operation("PutItem").containing("overwrites"));
    assert!(world.function.invoke(world.events.take().remove(0)).await.is_err());
    assert_eq!(world.writes_since(0), NO_WRITES);
    // The lock is free at once.
    world.faults.clear();
    world.sweep().await.only(ORDERS, "repaired");
}
