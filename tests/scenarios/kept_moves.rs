//! Traffic moves that stay until a person decides, with no policy and no break-glass role.

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, faults::Effect};

use crate::{
    accelerators::{OWNER, dial, edge, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{
        World,
        accelerator_changes::{edit, edit_endpoints, group, listener},
        forward, rule_for,
    },
};

fn endpoint_ids(group: &Value) -> Vec<String> {
    let endpoints = group["EndpointDescriptions"].as_array().unwrap();
    endpoints.iter().map(|it| it["EndpointId"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_dial_that_is_set_again_stays_through_every_sweep_until_it_is_released() {
    let world = edge().await;
    set_dial(&world, Caller::Operator, 0);
    world.deliver().await.only(OWNER, "repaired");

    let mark = world.mark();
    set_dial(&world, Caller::Operator, 0);
    assert_eq!(world.deliver().await.verdicts(), ["held kept-move"]);
    for _ in 0..3 {
        world.pass_minutes(600);
        world.function.kill();
        assert_eq!(world.sweep().await.verdicts(), ["held kept-move"]);
    }
    assert_eq!((world.writes_since(mark), dial(&world)), (vec![], 0.0));
    assert_eq!((world.aws.published().len(), world.latest_metric("KeptMoves")), (2, json!(1)));

    world.release(OWNER).await;
    world.sweep().await.only(OWNER, "repaired");
    assert_eq!(dial(&world), 100.0);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn weights_that_are_set_again_stay_with_no_event_and_other_drift_is_still_repaired() {
    let world = World::orders().await;
    world.shift_weights(Caller::Operator, 0, 1);
    world.deliver().await.only(ORDERS, "repaired");
    world.shift_weights(Caller::Operator, 0, 1);
    assert_eq!(world.sweep().await.verdicts(), ["held kept-move"]);

    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 3), json!({}));
    assert_eq!(world.deliver().await.verdicts(), ["repaired default", "held kept-move"]);
}

#[tokio::test]
async fn a_move_that_has_stood_for_half_an_hour_stays() {
    let world = edge().await;
    world.set_policy("budgets: [{owners: 0}]").await;
    set_dial(&world, Caller::Operator, 0);
    world.deliver().await.only(OWNER, "deferred");
    world.pass_minutes(31);
    world.set_policy("rules: []").await;
    assert!(reason(world.sweep().await.only(OWNER, "held")).contains("has stood for 30 minutes"));
    assert_eq!(dial(&world), 0.0);
}

#[tokio::test]
async fn a_dial_is_not_turned_up_for_a_region_whose_endpoints_are_unhealthy_or_gone() {
    for is_gone in [false, true] {
        let world = edge().await;
        for id in endpoint_ids(&group(&world.operator, 80)) {
            match is_gone {
                true => {
                    let deletion = json!({"LoadBalancerArn": id});
                    world.aws.call(Caller::Operator, "elasticloadbalancing", "DeleteLoadBalancer", deletion).unwrap();
                }
                false => world.aws.set_unhealthy(&id, true),
            }
        }
        let mark = world.mark();
        set_dial(&world, Caller::Operator, 0);
        let report = world.deliver().await;
        assert!(report.verdicts().contains(&"held kept-dead-end".to_owned()), "{report:?}");
        assert_eq!((world.writes_since(mark), dial(&world)), (vec![], 0.0));
    }
}

#[tokio::test]
async fn weights_are_not_put_back_on_a_group_whose_targets_are_all_unhealthy_even_once_they_recover() {
    let world = World::orders().await;
    let (old, mark) = (world.operator.group("shop-orders")["id"].as_str().unwrap().to_owned(), world.mark());
    world.aws.set_unhealthy(&old, true);
    world.shift_weights(Caller::Operator, 0, 1);
    assert_eq!(world.deliver().await.verdicts(), ["held kept-dead-end"]);
    world.aws.set_unhealthy(&old, false);
    world.sweep().await.only(ORDERS, "held");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_declared_endpoint_whose_load_balancer_is_gone_is_a_finding() {
    let world = edge().await;
    let standby = world.operator.endpoint_group(&listener(&world.operator, "TCP", 80), "eu-west-1");
    let deletion = json!({"LoadBalancerArn": endpoint_ids(&standby)[0]});
    world.aws.call_in("eu-west-1", Caller::Operator, "elasticloadbalancing", "DeleteLoadBalancer", deletion).unwrap();
    assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("load balancer"));
}

#[tokio::test]
async fn an_endpoint_or_a_backend_that_is_removed_under_a_hold_stays_out_when_the_hold_expires() {
    let (accelerator, route) = tokio::join!(edge(), World::orders());
    for (world, owner) in [(&accelerator, OWNER), (&route, ORDERS)] {
        world.hold(owner).await;
        if owner == OWNER {
            edit_endpoints(&world.operator, &group(&world.operator, 80), |all| all.retain(|it| it["Weight"] == 0));
        } else {
            let action = forward(&[(&world.operator.group("shop-orders-next"), 1)]);
            world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 1), json!({"action": action}));
        }
        let mark = world.mark();
        world.deliver().await.only(owner, "held");
        for minutes in [110, 20, 600] {
            world.pass_minutes(minutes);
            world.sweep().await;
        }
        assert_eq!(world.sweep().await.verdicts(), ["held expired-hold"]);
        assert_eq!(world.writes_since(mark), NO_WRITES);
    }
}

#[tokio::test]
async fn a_repair_sends_no_exempt_field_even_when_it_is_tried_again() {
    for effect in [Effect::Pause, Effect::Error(500)] {
        let world = edge().await;
        world.set_policy("rules: [{classes: [traffic], action: ignore}]").await;
        edit(&world.operator, "UpdateEndpointGroup", &group(&world.operator, 80), json!({"PortOverrides": []}));
        let fault = world.on("UpdateEndpointGroup", effect);
        world.deliver_pausing(&fault, async { set_dial(&world, Caller::Sso, 0) }).await.only(OWNER, "repaired");
        assert_eq!(
            (dial(&world), &group(&world.operator, 80)["PortOverrides"][0]["EndpointPort"]),
            (0.0, &json!(8080))
        );
    }
}

#[tokio::test]
async fn a_rule_that_is_added_or_deleted_a_second_time_stays_so() {
    let changes: [fn(&World); 2] = [
        |world| {
            _ = world.operator.edit("CreateRule", &world.operator.listener(SERVICE, 80), rule_for("/maintenance", 9))
        },
        |world| _ = world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 2), json!({})),
    ];
    for change in changes {
        let world = World::orders().await;
        change(&world);
        world.deliver().await.only(ORDERS, "repaired");
        change(&world);
        assert_eq!(world.deliver().await.verdicts(), ["held kept-move"]);
        world.pass_minutes(600);
        assert_eq!(world.sweep().await.verdicts(), ["held kept-move"]);
    }
}

/// Load balancers of the accelerator's other listeners, which can stand in for those on port 80.
fn stand_ins(world: &World) -> [Value; 2] {
    let names = world.operator.endpoint_groups(&listener(&world.operator, "UDP", 53)).remove(0);
    [group(&world.operator, 443), names].map(|it| json!({"EndpointId": endpoint_ids(&it)[0], "Weight": 100}))
}

#[tokio::test]
async fn the_endpoint_that_a_kept_move_has_failed_over_to_stays_too() {
    let world = edge().await;
    for _ in 0..2 {
        edit_endpoints(&world.operator, &group(&world.operator, 80), |all| {
            all.iter_mut().for_each(|it| it["Weight"] = 0.into());
            all.push(stand_ins(&world)[0].take());
        });
        world.deliver().await;
    }
    assert!(world.sweep().await.verdicts().contains(&"held kept-move".to_owned()));
    assert_eq!(endpoint_ids(&group(&world.operator, 80)).len(), 3);
}

#[tokio::test]
async fn endpoints_or_a_group_that_stand_in_for_dead_ones_stay() {
    for is_a_group in [false, true] {
        let world = edge().await;
        // The other has a weight of 0, and the standby Region a dial of 0.
        let endpoints = group(&world.operator, 80)["EndpointDescriptions"].take();
        let weighted = endpoints.as_array().unwrap().iter().find(|it| it["Weight"] != 0).unwrap();
        world.aws.set_unhealthy(weighted["EndpointId"].as_str().unwrap(), true);
        match is_a_group {
            true => edit(
                &world.operator,
                "CreateEndpointGroup",
                &listener(&world.operator, "TCP", 80),
                json!({"EndpointGroupRegion": "us-west-2", "IdempotencyToken": "failover"}),
            ),
            false => edit_endpoints(&world.operator, &group(&world.operator, 80), |all| all.extend(stand_ins(&world))),
        };
        let (mark, report) = (world.mark(), world.deliver().await);
        assert!(
            !report.findings.is_empty() && report.verdicts().iter().all(|it| it == "held kept-dead-end"),
            "{report:?}"
        );
        assert_eq!(world.writes_since(mark), NO_WRITES);
    }
}
