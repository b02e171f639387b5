//! Things that happen between our reads and our writes.

use serde_json::json;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE},
    support::{World, forward, hand_changes::tear_down_orders},
};

#[tokio::test]
async fn a_teardown_delivered_at_once_twice_and_out_of_order_leaves_one_of_everything() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    for round in 0..3 {
        tear_down_orders(&world.operator);
        let events = world.events.take();
        let mut twice: Vec<_> = events.iter().rev().chain(&events).cloned().collect();
        twice.rotate_left(round * 5);
        let mark = world.mark();
        let report = world.deliver_these(twice).await;

        world.assert_state_is(&declared, &format!("{report:?}"));
        let count = |operation: &str| world.writes_since(mark).iter().filter(|write| *write == operation).count();
        assert_eq!((count("CreateService"), count("CreateTargetGroup")), (1, 2));
        assert_eq!(report.outcomes().iter().filter(|(_, outcome)| *outcome == "replaced").count(), 1, "{report:?}");
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn the_plan_is_dropped_if_the_route_is_rolled_back_or_deleted_meanwhile() {
    for is_deleted in [false, true] {
        let world = World::orders().await;
        world.break_rule(2);
        let pause = world.on("ListTargets", Effect::Pause);
        let meanwhile = async {
            if is_deleted {
                return world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
            }
            let mut route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
            route["spec"]["rules"][1]["backendRefs"] = json!([]);
            world.patch_route(json!({"spec": route["spec"]})).await;
            world.take_up_specs().await;
        };
        world.deliver_pausing(&pause, meanwhile).await;
        assert_eq!(world.writes_since(0), NO_WRITES);
    }
}

#[tokio::test]
async fn a_write_that_lands_after_the_controllers_newer_one_is_put_right() {
    let world = World::orders().await;
    let newer = forward(&[(&world.operator.group("shop-orders"), 5)]);
    world.break_rule(2);
    let pause = world.on("UpdateRule", Effect::Pause);
    let meanwhile = async {
        let mut route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
        route["spec"]["rules"][1]["backendRefs"][0]["weight"] = 5.into();
        world.patch_route(json!({"spec": route["spec"]})).await;
        world.take_up_specs().await;
        world.console(Caller::Controller).edit(
            "UpdateRule",
            &world.operator.rule(SERVICE, 80, 2),
            json!({"action": newer}),
        );
    };
    world.deliver_pausing(&pause, meanwhile).await;
    assert_eq!(world.operator.rule(SERVICE, 80, 2)["action"], newer);
}

#[tokio::test]
async fn a_pod_that_starts_after_we_read_the_slices_is_not_deregistered() {
    let world = World::orders().await;
    let group = world.operator.group("shop-orders");
    let (pod, rogue) = (json!({"id": "10.7.7.7", "port": 8080}), json!({"id": "10.9.9.9", "port": 8080}));
    // The worst case: the hand change even names the new pod's address.
    world.operator.edit("RegisterTargets", &group, json!({"targets": [pod, rogue]}));
    let pause = world.faults.add(Fault::new(Effect::Pause).operation("ListTargets"));
    let meanwhile = world.edit_endpoints(|endpoints| endpoints.push(json!({"addresses": ["10.7.7.7"]})));
    world.deliver_pausing(&pause, meanwhile).await.only(ORDERS, "repaired");

    let targets = world.operator.targets(&group);
    assert!(targets.contains(&pod) && !targets.contains(&rogue));
}

#[tokio::test]
async fn a_pod_that_terminates_as_we_register_it_does_not_stay_registered() {
    let world = World::orders().await;
    let group = world.operator.group("shop-orders");
    let pod = world.operator.targets(&group).remove(0);
    world.operator.edit("DeregisterTargets", &group, json!({"targets": [pod]}));
    let pause = world.on("RegisterTargets", Effect::Pause);
    let meanwhile = world.edit_endpoints(|endpoints| {
        let terminating = endpoints.iter_mut().find(|endpoint| endpoint["addresses"][0] == pod["id"]).unwrap();
        terminating["conditions"]["terminating"] = true.into();
    });
    world.deliver_pausing(&pause, meanwhile).await;
    assert!(!world.operator.targets(&group).contains(&pod));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn the_controller_is_given_time_to_register_a_new_pod() {
    let world = World::orders().await;
    world.edit_endpoints(|endpoints| endpoints.push(json!({"addresses": ["10.7.7.7"]}))).await;
    // The sweep's own observation, and the one that would have confirmed it.
    let second_read = Fault::new(Effect::PauseAfter)
        .operation("ListTargets")
        .containing(world.operator.group("shop-orders")["id"].as_str().unwrap());
    let pause = world.faults.add(second_read.skip(1).times(1));
    let controller = async {
        pause.reached().await;
        let targets = json!({"targets": [{"id": "10.7.7.7", "port": 8080}]});
        world.console(Caller::Controller).edit("RegisterTargets", &world.operator.group("shop-orders"), targets);
        pause.resume();
    };
    tokio::join!(world.sweep(), controller).0.assert_clean();
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_change_that_arrives_just_as_the_lock_is_let_go_is_repaired() {
    let world = World::orders().await;
    world.break_rule(1);
    let release = world.faults.add(Fault::new(Effect::Pause).operation("DeleteItem").containing("holder").times(1));
    let meanwhile = async {
        world.break_rule(2);
        world.deliver().await.only(ORDERS, "deferred");
    };
    assert_eq!(world.deliver_pausing(&release, meanwhile).await.outcomes(), [(ORDERS, "repaired"); 2]);
    assert!(!world.is_broken(1) && !world.is_broken(2));
    assert_eq!(world.stored("lock").len(), 0);
}

pub async fn race_the_controller_to_a_group(spec_moves: bool) -> World {
    let world = World::orders().await;
    let controller = world.console(Caller::Controller);
    let original = world.operator.group("shop-orders-next");
    let duplicate = json!({
        "name": "k8s-shop-orders-next-controller",
        "type": "IP",
        "config": original["config"],
        "tags": world.operator.tags(&original),
    });
    world.break_rule(1);
    world.operator.delete_group(&original);
    let pause = world.on("CreateTargetGroup", Effect::PauseAfter);
    let meanwhile = async {
        pause.reached().await;
        let ours = world.operator.group("shop-orders-next");
        controller.change("CreateTargetGroup", duplicate);
        if !spec_moves {
            return pause.resume();
        }
        let mut route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
        route["spec"]["rules"][0]["backendRefs"][1]["weight"] = 5.into();
        world.patch_route(json!({"spec": route["spec"]})).await;
        // Once we have seen that the controller is behind, it catches up, and happens to pick our group.
        let second_reading =
            world.faults.add(Fault::new(Effect::Pause).service("kubernetes").containing("httproutes").skip(1).times(1));
        pause.resume();
        second_reading.reached().await;
        let action = forward(&[(&world.operator.group("shop-orders"), 1), (&ours, 5)]);
        controller.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 1), json!({"action": action}));
        let pods = world.cluster.get("EndpointSlice", "shop", "orders-next-sandbox").await.unwrap().unwrap();
        let targets: Vec<_> = pods["endpoints"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pod| json!({"id": pod["addresses"][0], "port": 8080}))
            .collect();
        for group in world.operator.groups("shop-orders-next") {
            controller.edit("RegisterTargets", &group, json!({"targets": targets}));
        }
        world.take_up_specs().await;
        second_reading.resume();
    };
    tokio::join!(world.deliver(), meanwhile);
    world
}

#[tokio::test]
async fn our_new_group_gives_way_to_one_that_the_controller_made_at_the_same_time() {
    for spec_moves in [false, true] {
        let world = race_the_controller_to_a_group(spec_moves).await;
        world.aws.settle();
        assert_eq!(world.operator.group("shop-orders-next")["name"], "k8s-shop-orders-next-controller");
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn a_takeover_in_the_middle_of_a_rebuild_stops_it() {
    let world = World::orders().await;
    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 80), json!({}));
    let pause = world.on("CreateListener", Effect::PauseAfter);
    let meanwhile = async {
        let tags = json!({"tags": {crate::support::tag_key("ManagedBy"): "1/green/vpc"}});
        world.console(Caller::OtherController).edit("TagResource", &world.operator.service(SERVICE), tags);
    };
    assert_eq!(world.deliver_pausing(&pause, meanwhile).await.outcomes(), [(ORDERS, "deferred"), (ORDERS, "reported")]);
    assert_eq!(world.writes_since(0), ["CreateListener"]);
}

#[tokio::test]
async fn a_rule_whose_match_is_edited_as_soon_as_we_made_it_is_edited_back() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 2), json!({}));
    let pause = world.on("CreateRule", Effect::PauseAfter);
    let meanwhile = async {
        let matcher = crate::support::rule_for("/elsewhere", 2)["match"].take();
        world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 2), json!({"match": matcher}));
    };
    world.deliver_pausing(&pause, meanwhile).await;
    assert_eq!(world.writes_since(0), ["CreateRule", "UpdateRule"]);
    world.assert_state_is(&declared, "after the repair");
}
