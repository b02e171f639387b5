//! A write rests on the declared, the last seen and the live value, and on whether the release is a tested one.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    accelerators::{OWNER, dial, edge, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, accelerator_changes, fixture, forward, hand_changes::tear_down_orders, rule_for},
};

const UNKNOWN_RELEASE: &str = "sandbox.invalid/controller:v9.0.0";

impl World {
    async fn set_image(&self, namespace: &str, name: &str, image: &str) {
        let mut deployment = self.cluster.get("Deployment", namespace, name).await.unwrap().unwrap();
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        self.cluster.apply(deployment).await.unwrap();
    }

    async fn upgrade_gateway_controller(&self, image: &str) {
        self.set_image("aws-application-networking-system", "gateway-api-controller", image).await;
    }

    /// Seen in sync beside a release that undrift does not know.
    async fn orders_beside_an_unknown_release() -> Self {
        let world = Self::orders().await;
        world.upgrade_gateway_controller(UNKNOWN_RELEASE).await;
        world.assert_sweep_is_clean().await;
        world
    }

    fn set_canary_weight(&self, caller: Caller, weight: u16) {
        let action =
            forward(&[(&self.operator.group("shop-orders"), 1), (&self.operator.group("shop-orders-next"), weight)]);
        self.console(caller).edit("UpdateRule", &self.operator.rule(SERVICE, 80, 1), json!({"action": action}));
    }

    fn canary_weight(&self) -> Value {
        self.operator.rule(SERVICE, 80, 1)["action"]["forward"]["targetGroups"][1]["weight"].take()
    }

    /// The controller takes the edit up, and has not applied it yet.
    async fn declare_rules(&self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut route = self.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
        edit(route["spec"]["rules"].as_array_mut().unwrap());
        self.patch_route(json!({"spec": route["spec"]})).await;
        self.take_up_specs().await;
    }

    async fn declare_canary_weight(&self, weight: u16) {
        self.declare_rules(|rules| rules[0]["backendRefs"][1]["weight"] = weight.into()).await;
    }

    fn tag_service(&self, caller: Caller, key: &str) {
        self.console(caller).edit("TagResource", &self.operator.service(SERVICE), json!({"tags": {key: "yes"}}));
    }
}

#[tokio::test]
async fn a_stray_tag_from_before_us_keeps_no_other_field_from_its_repair_and_no_event_removes_it() {
    let world = World::unseen(fixture("orders")).await;
    world.tag_service(Caller::Operator, "stray");
    world.sweep().await.only(ORDERS, "reported");

    world.set_canary_weight(Caller::Operator, 9);
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"), (ORDERS, "reported")]);
    assert_eq!(world.canary_weight(), 0);

    let mark = world.mark();
    world.tag_service(Caller::Operator, "stray");
    assert!(reason(world.deliver().await.only(ORDERS, "reported")).contains("last saw"));
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn after_a_spec_edit_that_no_sweep_saw_a_third_value_is_repaired_and_the_old_one_is_not() {
    for (by_hand, outcome, expected) in [(9, "repaired", 5), (0, "reported", 0)] {
        let world = World::orders().await;
        world.declare_canary_weight(5).await;
        world.set_canary_weight(Caller::Controller, 5);
        world.set_canary_weight(Caller::Operator, by_hand);
        world.sweep().await.only(ORDERS, outcome);
        assert_eq!(world.canary_weight(), expected);
    }
}

#[tokio::test]
async fn a_rebuild_makes_only_the_children_that_were_seen() {
    let world = World::orders().await;
    let seen = world.operator.normalized_state();
    // The controller builds neither, as if undrift had misread it.
    let listeners =
        [("http", 80), ("other", 81)].map(|(name, port)| json!({"name": name, "protocol": "HTTP", "port": port}));
    world.cluster.patch("Gateway", "shop", "mesh", json!({"spec": {"listeners": listeners}})).await.unwrap();
    let new_rule = json!({"matches": [{"path": {"type": "Exact", "value": "/x"}}], "backendRefs": [{"name": "orders", "port": 80}]});
    world.declare_rules(|rules| rules.push(new_rule)).await;

    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 80), json!({}));
    let report = world.deliver().await;
    world.assert_state_is(&seen, &format!("{report:?}"));
    let port_81 = report.findings.iter().find(|it| it["resource"] == "service orders-shop > listener HTTP:81").unwrap();
    assert_eq!((&port_81["outcome"], &port_81["actor"]), (&json!("reported"), &json!("unknown")));

    tear_down_orders(&world.operator);
    let report = world.deliver().await;
    world.sweep().await;
    world.assert_state_is(&seen, &format!("{report:?}"));
}

#[tokio::test]
async fn what_an_unknown_release_adds_stays_whenever_it_adds_it() {
    for is_swept_first in [false, true] {
        let world = World::orders().await;
        world.upgrade_gateway_controller(UNKNOWN_RELEASE).await;
        if is_swept_first {
            world.assert_sweep_is_clean().await;
        }
        world.tag_service(Caller::Controller, "its-own");
        world.console(Caller::Controller).edit(
            "CreateRule",
            &world.operator.listener(SERVICE, 80),
            rule_for("/its", 50),
        );
        for _ in 0..2 {
            let report = world.sweep().await;
            assert_eq!(report.verdicts(), ["reported evidence"; 2]);
            assert!(reason(&report.findings[0]).contains("v9.0.0"), "{report:?}");
        }
        assert_eq!(world.writes_since(0), NO_WRITES);
    }
}

#[tokio::test]
async fn beside_an_unknown_release_what_was_seen_to_agree_is_put_back() {
    let world = World::orders_beside_an_unknown_release().await;
    let declared = world.operator.normalized_state();
    world.set_canary_weight(Caller::Operator, 9);
    world.sweep().await.only(ORDERS, "repaired");
    world.tag_service(Caller::Operator, "stray");
    world.deliver().await.only(ORDERS, "repaired");
    tear_down_orders(&world.operator);
    world.sweep().await;
    world.assert_state_is(&declared, "after the rebuild");
}

#[tokio::test]
async fn beside_an_unknown_release_a_field_whose_spec_has_moved_is_only_reported() {
    let world = World::orders_beside_an_unknown_release().await;
    world.declare_canary_weight(5).await;
    // Since that edit, a value observed before its event arrives could be the controller's, so it is never reverted.
    world.break_rule(2);
    world.deliver().await;
    world.set_canary_weight(Caller::Operator, 9);
    world.deliver().await.only(ORDERS, "reported");
    assert!(!world.is_broken(2));
    assert_eq!(world.canary_weight(), 9);
}

#[tokio::test]
async fn what_an_unknown_release_makes_of_an_edit_that_means_nothing_to_us_stays() {
    let world = World::orders_beside_an_unknown_release().await;
    world.declare_rules(|rules| rules[0]["timeouts"] = json!({"request": "5s"})).await;
    world.set_canary_weight(Caller::Controller, 3);
    for _ in 0..2 {
        assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("the controller's work"));
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn an_accelerator_has_to_agree_again_beside_an_unknown_release() {
    let world = edge().await;
    let declared = dial(&world);
    let image = "sandbox.invalid/aws-load-balancer-controller:v9.0.0";
    world.set_image("kube-system", "aws-load-balancer-controller", image).await;
    set_dial(&world, Caller::Operator, 1);
    world.deliver().await.only(OWNER, "reported");

    set_dial(&world, Caller::Operator, declared as u8);
    world.assert_sweep_is_clean().await;
    set_dial(&world, Caller::Operator, 1);
    world.deliver().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn a_rollout_while_a_sweep_runs_is_no_mass_drift() {
    let world = World::converged(manifests::generate(25)).await;
    let first_owner = Fault::new(Effect::Pause).operation("Query").containing("owner#httproute/");
    let pause = world.faults.add(first_owner);
    let rollout = async {
        pause.reached().await;
        for index in 0..8 {
            let name = format!("route-{index}");
            let mut route = world.cluster.get("HTTPRoute", "generated-0", &name).await.unwrap().unwrap();
            route["spec"]["rules"][0]["backendRefs"][0]["weight"] = 7.into();
            world.cluster.patch("HTTPRoute", "generated-0", &name, json!({"spec": route["spec"]})).await.unwrap();
            let action = forward(&[(&world.operator.group(&format!("generated-0-{name}-a")), 7)]);
            let rule = world.operator.rule(&format!("{name}-generated-0"), 80, 1);
            world.console(Caller::Controller).edit("UpdateRule", &rule, json!({"action": action}));
        }
        world.take_up_specs().await;
        pause.resume();
    };
    tokio::join!(world.sweep(), rollout).0.assert_clean();
    assert_eq!((world.writes_since(0), world.aws.published().len()), (Vec::new(), 0));
}

const TILL: &str = "httproute/shop/till";

/// `guarded-route.yaml`, with a rule that the controller rejects.
async fn reject_till(world: &World) {
    let matches = ["/a", "/b"].map(|value| json!({"path": {"type": "PathPrefix", "value": value}}));
    let rules = json!([{"matches": matches, "backendRefs": [{"name": "till", "port": 80}]}]);
    world.cluster.patch("HTTPRoute", "shop", "till", json!({"spec": {"rules": rules}})).await.unwrap();
    world.take_up_specs().await;
}

#[tokio::test]
async fn the_auth_of_a_route_that_the_controller_rejects_is_put_back_and_nothing_else() {
    for (was_seen_whole, is_event_lost) in [(true, false), (true, true), (false, false), (false, true)] {
        let world = World::unseen(fixture("guarded-route")).await;
        if was_seen_whole {
            world.assert_sweep_is_clean().await;
        }
        reject_till(&world).await;
        assert!(reason(world.sweep().await.only(TILL, "reported")).contains("more than one match"));

        let (service, mark) = (world.operator.service("till-shop"), world.mark());
        world.operator.edit("DeleteRule", &world.operator.rule("till-shop", 80, 1), json!({}));
        world.events.take();
        world.operator.edit("UpdateService", &service, json!({"authType": "NONE"}));
        let report = if is_event_lost { world.sweep().await } else { world.deliver().await };
        assert_eq!(report.outcomes(), [(TILL, "repaired"), (TILL, "reported")], "{report:?}");
        assert_eq!(report.findings[0]["differences"][0]["field"], "authType");
        assert_eq!(world.writes_since(mark), ["UpdateService"]);
        assert_eq!(world.operator.service("till-shop")["authType"], "AWS_IAM");
    }
}

#[tokio::test]
async fn a_period_of_rejection_loses_neither_a_hold_nor_what_was_last_seen() {
    let world = World::converged(fixture("guarded-route")).await;
    let (declared, route) =
        (world.operator.normalized_state(), world.cluster.get("HTTPRoute", "shop", "till").await.unwrap());
    world.hold(TILL).await;
    world.operator.edit("DeleteRule", &world.operator.rule("till-shop", 80, 1), json!({}));
    world.deliver().await.only(TILL, "held");
    reject_till(&world).await;
    world.sweep().await.only(TILL, "reported");

    world.cluster.patch("HTTPRoute", "shop", "till", json!({"spec": route.unwrap()["spec"]})).await.unwrap();
    world.take_up_specs().await;
    world.sweep().await.only(TILL, "held");
    world.release(TILL).await;
    world.sweep().await;
    world.assert_state_is(&declared, "after the release");
}

#[tokio::test]
async fn a_new_pod_is_the_controllers_to_register_and_ours_to_put_back_on_an_event() {
    let world = World::orders().await;
    let (group, pod) =
        (world.operator.group("shop-orders"), |address| json!({"targets": [{"id": address, "port": 8080}]}));
    world.edit_endpoints(|endpoints| endpoints.push(json!({"addresses": ["10.200.0.1"]}))).await;
    world.console(Caller::Controller).edit("RegisterTargets", &group, pod("10.200.0.1"));
    world.operator.edit("DeregisterTargets", &group, pod("10.200.0.1"));
    world.aws.settle();
    world.deliver().await.only(ORDERS, "repaired");

    let mark = world.mark();
    world.edit_endpoints(|endpoints| endpoints.push(json!({"addresses": ["10.200.0.2"]}))).await;
    world.sweep().await.only(ORDERS, "reported");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_rebuilt_endpoint_group_gets_only_the_endpoints_that_were_seen_in_it() {
    let world = World::unseen(fixture("edge")).await;
    let group = accelerator_changes::group(&world.operator, 80);
    // As if the controller had never added it.
    let input = json!({"EndpointIdentifiers": [{"EndpointId": group["EndpointDescriptions"][0]["EndpointId"]}]});
    accelerator_changes::edit(&world.console(Caller::Controller), "RemoveEndpoints", &group, input);
    world.sweep().await.only(OWNER, "reported");
    let seen = world.operator.normalized_state();

    accelerator_changes::edit(&world.operator, "DeleteEndpointGroup", &group, json!({}));
    let report = world.deliver().await;
    world.assert_state_is(&seen, &format!("{report:?}"));
    world.sweep().await.only(OWNER, "reported");
}

#[tokio::test]
async fn what_an_unknown_release_may_have_written_to_an_accelerator_needs_an_event() {
    let world = edge().await;
    let image = "sandbox.invalid/aws-load-balancer-controller:v9.0.0";
    world.set_image("kube-system", "aws-load-balancer-controller", image).await;
    world.assert_sweep_is_clean().await;

    set_dial(&world, Caller::Controller, 7);
    let mut status = world.cluster.get("GlobalAccelerator", "edge", "web").await.unwrap().unwrap()["status"].take();
    status["conditions"][0]["lastTransitionTime"] = "2021-02-03T04:05:06Z".into();
    world.cluster.set_status("GlobalAccelerator", "edge", "web", status).await.unwrap();
    assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("the controller's work"));
    assert_eq!(dial(&world), 7.0);
}

#[tokio::test]
async fn an_extra_listener_goes_although_an_older_dial_is_only_reported_unless_that_is_shut() {
    for (older_dial, outcome) in [(1, "repaired"), (0, "deferred")] {
        let world = World::unseen(fixture("edge")).await;
        set_dial(&world, Caller::Operator, older_dial);
        world.sweep().await.only(OWNER, "reported");

        let accelerator = &world.operator.accelerator("edge/web")["AcceleratorArn"];
        let ports = json!([{"FromPort": 5353, "ToPort": 5353}]);
        world
            .operator
            .ga("CreateListener", json!({"AcceleratorArn": accelerator, "Protocol": "UDP", "PortRanges": ports}));
        let report = world.deliver().await;
        let on_the_listener = report.findings.iter().find(|finding| finding["drift"] == "extra").unwrap();
        assert_eq!(on_the_listener["outcome"], outcome, "{report:?}");
    }
}

#[tokio::test]
async fn beside_an_unknown_release_a_deleted_service_explains_its_parts_after_an_edit_of_the_spec() {
    let world = World::orders_beside_an_unknown_release().await;
    let pause = world.on("CreateService", Effect::PauseAfter);
    world.operator.delete_service(SERVICE);
    world.deliver_pausing(&pause, world.declare_canary_weight(5)).await;
    world.sweep().await;
    // The edited rule has never agreed, and is left to the controller.
    let rules = world.operator.rules(&world.operator.listener(SERVICE, 80));
    let priorities = Vec::from_iter(rules.iter().map(|rule| rule["priority"].as_u64().unwrap()));
    assert!(priorities.contains(&2) && !priorities.contains(&1), "{priorities:?}");
}

#[tokio::test]
async fn beside_an_unknown_release_an_event_that_comes_after_a_sweep_still_brings_the_repair() {
    let world = World::orders_beside_an_unknown_release().await;
    world.tag_service(Caller::Operator, "stray");
    world.operator.edit("CreateRule", &world.operator.listener(SERVICE, 80), rule_for("/stray", 9));
    let events = world.events.take();
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "reported"); 2]);
    for event in events {
        world.deliver_these(vec![event]).await;
    }
    assert_eq!(world.writes_since(0), ["UntagResource", "DeleteRule"]);
}

#[tokio::test]
async fn what_an_unknown_release_writes_during_our_repair_stays() {
    let world = World::orders_beside_an_unknown_release().await;
    world.set_canary_weight(Caller::Operator, 9);
    let pause = world.on("UpdateRule", Effect::PauseAfter);
    let meanwhile = async {
        world.declare_canary_weight(5).await;
        world.set_canary_weight(Caller::Controller, 50);
    };
    world.deliver_pausing(&pause, meanwhile).await;
    assert_eq!(world.canary_weight(), 50);
}

#[tokio::test]
async fn a_rule_is_not_pointed_back_at_a_group_that_stays_empty() {
    let world = World::orders_beside_an_unknown_release().await;
    let (group, other) = (world.operator.group("shop-orders"), world.operator.group("shop-orders-next"));
    let renumber = |endpoint: &mut Value| {
        endpoint["addresses"][0] = endpoint["addresses"][0].as_str().unwrap().replacen("10.", "11.", 1).into()
    };
    world.edit_endpoints(|endpoints| endpoints.iter_mut().for_each(renumber)).await;
    let elsewhere = forward(&[(&other, 1)]);
    for rule in world.operator.rules(&world.operator.listener(SERVICE, 80)) {
        world.operator.edit("UpdateRule", &rule, json!({"action": elsewhere}));
    }
    world.operator.delete_group(&group);
    world.deliver().await;
    assert!(world.operator.targets(&world.operator.group("shop-orders")).is_empty());
    assert_eq!(world.operator.rule(SERVICE, 80, 2)["action"], elsewhere);
}
