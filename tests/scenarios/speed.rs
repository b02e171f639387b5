//! What a repair and a sweep may cost, and that spending less hides no drift.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    orders::{ORDERS, SERVICE},
    support::{World, counts::calls_for_an_accelerator, respond, tag_key},
};

#[tokio::test]
async fn one_changed_rule_costs_the_same_in_a_small_and_a_large_cluster() {
    let small = World::of_routes(10).await.cost_of_one_rule().await;
    let large = World::of_routes(110).await.cost_of_one_rule().await;
    assert_eq!([small.calls.len(), large.calls.len(), small.writes()], [23, 23, 1]);
    // Resource versions get longer.
    assert!(large.kubernetes_bytes < small.kubernetes_bytes + 100);
}

#[tokio::test]
async fn one_changed_rule_takes_20_requests_to_kubernetes_and_25_to_the_table() {
    let world = World::converged(manifests::generate(1)).await;
    let (mark, requests) = (world.mark(), world.cluster.requests().len());
    world.cost_of_one_rule().await;
    let to_the_table = world.calls_since(mark).iter().filter(|call| call.service == "dynamodb").count();
    assert_eq!((world.cluster.requests().len() - requests, to_the_table), (20, 25));
}

#[tokio::test]
async fn an_events_observation_reads_the_parts_that_it_remembers_without_waiting_for_their_parents() {
    let world = World::converged(manifests::generate(1)).await;
    world.change_a_rule(0, 1, Caller::Operator);
    let parents =
        ["GetService", "GetTargetGroup", "ListListeners", "ListRules", "ListServiceNetworkServiceAssociations"];
    let (pauses, mark) = (parents.map(|it| world.faults.add(Fault::new(Effect::Pause).operation(it))), world.mark());
    let count = |operation| world.calls_since(mark).iter().filter(|call| call.operation == operation).count();
    let meanwhile = async {
        while ["GetListener", "GetRule", "ListTargets", "ListTagsForResource"].map(count) != [1, 3, 3, 5] {
            assert!(pauses[0].hits() < 5, "the function has given up");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        pauses.iter().for_each(|pause| pause.resume());
    };
    tokio::join!(world.deliver(), meanwhile).0.only("httproute/generated-0/route-0", "repaired");
}

#[tokio::test]
async fn a_deleted_rule_is_read_back_alone_too() {
    let world = World::of_routes(1).await;
    world.operator.edit("DeleteRule", &world.operator.rule("route-0-generated-0", 80, 1), json!({}));
    let cost = world.cost_of(world.deliver()).await;
    assert_eq!((cost.calls.len(), cost.writes()), (24, 1));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_rule_whose_event_has_not_come_costs_one_more_partial_read() {
    let world = World::of_routes(1).await;
    world.change_a_rule(0, 2, Caller::Operator);
    world.events.take();
    world.change_a_rule(0, 1, Caller::Operator);
    let cost = world.cost_of(world.deliver()).await;
    assert_eq!((cost.calls.len(), cost.writes()), (2 * 23, 2));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_clean_sweep_takes_at_most_18_calls_a_route() {
    let cost = World::of_routes(30).await.cost_of_a_clean_sweep().await;
    assert!(cost.calls.len() <= 18 * 30, "{}", cost.calls.len());
    assert_eq!(cost.writes(), 0);
}

#[tokio::test]
async fn an_accelerator_takes_three_calls_and_one_for_each_listener() {
    assert_eq!([calls_for_an_accelerator(1).await, calls_for_an_accelerator(4).await], [4, 7]);
}

#[tokio::test]
async fn a_burst_of_events_writes_each_rule_once() {
    let (calls, writes) = World::of_routes(10).await.cost_of_a_burst().await;
    assert_eq!(writes, [1; 30]);
    assert!(calls <= 1000, "{calls}");
}

#[tokio::test]
async fn an_event_by_the_controller_or_by_us_costs_no_call_even_on_a_cold_start() {
    assert_eq!(World::of_routes(1).await.calls_for_trusted_events().await, 0);
}

#[tokio::test]
async fn a_throttled_sweep_reaches_every_owner_over_several_ticks() {
    let world = World::of_routes(12).await;
    let declared = world.operator.normalized_state();
    world.change_a_rule(9, 1, Caller::Operator);
    let throttle = world.faults.add(Fault::new(Effect::Error(429)).service("vpc-lattice").one_in(5));
    // A quarter of this rate leaves time for 170 calls in an invocation, and the estate takes 300.
    world.function.set("UNDRIFT_CALL_RATE", "25");
    world.function.set_timeout(Duration::from_secs(32));

    let (mark, mut ticks) = (world.mark(), 0);
    while ticks == 0 || !world.stored("sweep").is_empty() {
        ticks += 1;
        assert!(ticks <= 14, "each tick takes at least one owner");
        world.sweep().await;
    }
    assert!(ticks > 1 && throttle.hits() > 40, "{ticks} ticks, {} throttled", throttle.hits());
    let reads = world.calls_since(mark).into_iter().filter(|call| call.operation == "GetService");
    assert_eq!(BTreeSet::from_iter(reads.map(|call| call.input.to_string())).len(), 12);

    // The invocation's deadline may have cut the repair short.
    world.faults.clear();
    world.function.set("UNDRIFT_CALL_RATE", "10000");
    world.sweep().await;
    world.assert_state_is(&declared, "after the throttling");
}

#[tokio::test]
async fn a_sweep_finds_a_changed_tag_on_each_part_with_or_without_the_tagging_api() {
    for is_denied in [false, true] {
        let world = World::of_routes(1).await;
        if is_denied {
            world.faults.add(Fault::new(Effect::Error(403)).service("tagging"));
        }
        let (aws, service) = (&world.operator, "route-0-generated-0");
        let (listener, association) = (aws.listener(service, 80), aws.association(service, "generated"));
        for part in [aws.rule(service, 80, 1), listener, association, aws.group("generated-0-route-0-a")] {
            aws.edit("TagResource", &part, json!({"tags": {"stray": "yes"}}));
            assert_eq!(world.sweep().await.only("httproute/generated-0/route-0", "repaired")["id"], part["id"]);
        }
    }
}

/// With a tag index that is up to date now, and never updates again.
async fn orders_with_a_stale_index() -> World {
    let world = World::orders_with(|options| options.aws.tag_search_lag = Duration::from_hours(1)).await;
    world.aws.settle();
    world
}

#[tokio::test]
async fn a_stale_index_hides_neither_a_takeover_nor_a_change_whose_event_is_late() {
    let world = orders_with_a_stale_index().await;
    world.operator.edit("TagResource", &world.operator.rule(SERVICE, 80, 1), json!({"tags": {"stray": "yes"}}));
    let mut late = world.events.take();
    late[0]["detail"]["eventTime"] = json!(world.aws.now() - Duration::from_mins(1));
    world.pass_minutes(2);
    world.break_rule(2);
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.deliver_these(late).await.only(ORDERS, "repaired")["class"], "tags");

    world.operator.edit(
        "TagResource",
        &world.operator.service(SERVICE),
        json!({"tags": {tag_key("ManagedBy"): "1/green/vpc"}}),
    );
    world.sweep().await.only(ORDERS, "reported");
}

#[tokio::test]
async fn a_partial_read_does_not_make_undrift_forget_who_set_an_exempt_tag() {
    let world = orders_with_a_stale_index().await;
    world
        .set_policy(
            "{grace: 0s, rules: [{classes: [tags], principals: ['arn:aws:iam::*:role/operator'], action: ignore}]}",
        )
        .await;
    let rule = world.operator.rule(SERVICE, 80, 1);
    world.operator.edit("TagResource", &rule, json!({"tags": {"stray": "yes"}}));
    world.deliver().await.assert_clean();
    world.break_rule(2);
    world.deliver().await.only(ORDERS, "repaired");
    world.assert_sweep_is_clean().await;
    world.aws.settle();
    world.assert_sweep_is_clean().await;
    assert_eq!(world.operator.tags(&rule)["stray"], "yes");
}

#[tokio::test]
async fn a_write_that_aws_drops_is_not_called_repaired_by_the_short_read_back() {
    let world = World::converged(manifests::generate(1)).await;
    world.faults.add(Fault::new(Effect::Ignore).operation("UpdateRule"));
    let rule = world.operator.rule("route-0-generated-0", 80, 1);
    world.operator.edit("UpdateRule", &rule, json!({"action": respond(404)}));
    world.deliver().await.only("httproute/generated-0/route-0", "failed");
}

#[tokio::test]
async fn a_tag_that_cannot_be_restored_on_a_hand_made_rule_is_not_called_repaired() {
    let world = World::orders().await;
    let (listener, mut rule) = (world.operator.listener(SERVICE, 80), world.operator.rule(SERVICE, 80, 1));
    world.operator.edit("DeleteRule", &rule, json!({}));
    let copy = ["name", "priority", "match", "action"].map(|key| (key, rule[key].take()));
    world.operator.edit("CreateRule", &listener, copy.into_iter().collect());
    world.faults.add(Fault::new(Effect::Error(403)).operation("TagResource"));
    world.events.take();
    world.break_rule(2);
    let report = world.deliver().await;
    let on_tags = report.findings.iter().filter(|finding| finding["class"] == "tags");
    assert_eq!(Vec::from_iter(on_tags.map(|finding| &finding["outcome"])), ["failed"]);
}
