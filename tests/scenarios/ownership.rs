//! Write only to what is ours now, and never delete a service or a target group.

use serde_json::json;
use undrift_sandbox::aws::{ACCOUNT, Caller, VPC};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, fixture, forward, objects, tag_key},
};

fn green() -> String {
    format!("{ACCOUNT}/green/{VPC}")
}

fn hand_over_to_green(world: &World) {
    let tags = json!({"tags": {tag_key("ManagedBy"): green()}});
    world.console(Caller::OtherController).edit("TagResource", &world.operator.service(SERVICE), tags);
}

#[tokio::test]
async fn a_service_with_our_name_and_another_clusters_tag_is_theirs() {
    let world = World::unseen(fixture("orders")).await;
    hand_over_to_green(&world);
    world.break_rule(1);
    let mark = world.mark();
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains(&green()));
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn after_a_takeover_neither_the_weights_nor_the_tag_come_back() {
    let world = World::orders().await;
    hand_over_to_green(&world);
    let action =
        forward(&[(&world.operator.group("shop-orders"), 90), (&world.operator.group("shop-orders-next"), 10)]);
    world.console(Caller::OtherController).edit(
        "UpdateRule",
        &world.operator.rule(SERVICE, 80, 1),
        json!({"action": action}),
    );
    let mark = world.mark();
    world.deliver().await;
    assert_eq!(world.sweep().await.only(ORDERS, "reported")["actor"], Caller::OtherController.arn());

    // Nor does it become ours again by losing its tag, or by being deleted.
    world.operator.edit("UntagResource", &world.operator.service(SERVICE), json!({"tagKeys": [tag_key("ManagedBy")]}));
    world.deliver().await.only(ORDERS, "reported");
    world.operator.delete_service(SERVICE);
    world.deliver().await;
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn taking_a_service_over_is_left_to_the_controller() {
    let world = World::unseen(fixture("orders")).await;
    hand_over_to_green(&world);
    world.annotate_route("allow-takeover-from", green()).await;
    let mark = world.mark();
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("controller's work"));
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn stripped_tags_are_not_restored_on_what_we_never_saw_with_them() {
    let world = World::unseen(fixture("orders")).await;
    let strip = json!({"tagKeys": [tag_key("ManagedBy")]});
    let mark = world.mark();
    world.operator.edit("UntagResource", &world.operator.group("shop-orders"), strip.clone());
    world.operator.edit(
        "RegisterTargets",
        &world.operator.group("shop-orders"),
        json!({"targets": [{"id": "10.9.9.9"}]}),
    );
    assert!(world.deliver().await.findings.iter().any(|finding| reason(finding).contains("ManagedBy")));
    assert_eq!(world.writes_since(mark), NO_WRITES);

    let world = World::unseen(fixture("orders")).await;
    world.operator.edit("UntagResource", &world.operator.service(SERVICE), strip);
    world.break_rule(1);
    world.deliver().await;
    world.sweep().await.only(ORDERS, "reported");
    assert_eq!(world.writes_since(0), NO_WRITES);
}

const TENANT: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: tenant, namespace: shop}
spec:
  parentRefs: [{name: mesh}]
  rules: [{backendRefs: [{name: orders-next, port: 80}]}]
";

#[tokio::test]
async fn a_tenants_annotations_cannot_aim_us_at_another_routes_service() {
    let world = World::converged([fixture("orders"), objects(TENANT)].concat()).await;
    let (declared, victim) = (world.operator.normalized_state(), world.operator.service(SERVICE));
    let annotate = async |name: &str, value| {
        let patch = json!({"metadata": {"annotations": {tag_key(name): value}}});
        world.cluster.patch("HTTPRoute", "shop", "tenant", patch).await.unwrap();
    };

    annotate("lattice-service-arn", victim["arn"].clone()).await;
    world.operator.edit("DeleteRule", &world.operator.rule("tenant-shop", 80, 1), json!({}));
    world.deliver().await.only("httproute/shop/tenant", "repaired");
    world.assert_state_is(&declared, "with the ARN annotation");

    let mark = world.mark();
    for (name, why) in [(SERVICE, ORDERS), ("brand-new", "never seen")] {
        annotate("service-name-override", name.into()).await;
        for _ in 0..2 {
            assert!(world.sweep().await.findings.iter().any(|finding| reason(finding).contains(why)));
        }
    }
    assert_eq!(world.writes_since(mark), NO_WRITES);

    annotate("service-name-override", SERVICE.into()).await;
    world.operator.delete_service(SERVICE);
    world.sweep().await;
    world.assert_state_is(&declared, "after the victim's service was deleted");
}

#[tokio::test]
async fn a_service_that_is_retagged_for_another_route_is_not_fought_over() {
    let world = World::converged([fixture("orders"), objects(TENANT)].concat()).await;
    world.operator.edit(
        "TagResource",
        &world.operator.service(SERVICE),
        json!({"tags": {tag_key("RouteName"): "tenant"}}),
    );
    let mark = world.mark();
    assert!(reason(world.deliver().await.only(ORDERS, "reported")).contains("httproute/shop/tenant"));
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_clone_of_a_target_group_is_reported_and_the_rule_stays_on_the_populated_one() {
    // Whichever is listed first, and whether or not we knew the original.
    for (world, name) in
        [(World::orders().await, "a-clone"), (World::unseen(fixture("orders")).await, "k8s-shop-orders-aaaaaaaaab")]
    {
        let clone = world.clone_group(Caller::Operator, &world.operator.group("shop-orders"), name);
        let mark = world.mark();
        for report in [world.deliver().await, world.sweep().await] {
            let finding = report.only(ORDERS, "reported");
            assert_eq!((&finding["id"], &finding["drift"]), (&clone["id"], &json!("extra")));
            assert_eq!(finding["actor"], Caller::Operator.arn());
        }
        assert_eq!(world.writes_since(mark), NO_WRITES);
    }
}

#[tokio::test]
async fn a_rule_that_is_pointed_at_an_empty_clone_goes_back_to_the_populated_group() {
    let world = World::orders().await;
    let rule = world.operator.rule(SERVICE, 80, 2);
    let clone = world.clone_group(Caller::Operator, &world.operator.group("shop-orders"), "a-clone");
    world.operator.edit("UpdateRule", &rule, json!({"action": forward(&[(&clone, 1)])}));
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"), (ORDERS, "reported")]);
    assert_eq!(world.operator.rule(SERVICE, 80, 2)["action"], rule["action"]);
}

#[tokio::test]
async fn a_group_that_no_rule_needs_any_more_is_reported_and_kept() {
    let world = World::orders().await;
    world.cluster.delete("Service", "shop", "orders-next").await.unwrap();
    let action = forward(&[(&world.operator.group("shop-orders"), 1)]);
    world.console(Caller::Controller).edit(
        "UpdateRule",
        &world.operator.rule(SERVICE, 80, 1),
        json!({"action": action}),
    );
    for _ in 0..2 {
        assert_eq!(world.sweep().await.only(ORDERS, "reported")["id"], world.operator.group("shop-orders-next")["id"]);
    }
}

#[tokio::test]
async fn an_extra_service_is_reported_on_its_event_and_in_sweeps() {
    for (route, owner) in [("orders", ORDERS), ("gone", "httproute/shop/gone")] {
        let world = World::orders().await;
        let mut tags = world.operator.tags(&world.operator.service(SERVICE));
        tags[tag_key("RouteName")] = route.into();
        let extra = world.operator.change("CreateService", json!({"name": "extra", "tags": tags}));
        for report in [world.deliver().await, world.sweep().await] {
            let finding = report.only(owner, "reported");
            assert_eq!((&finding["id"], &finding["actor"]), (&extra["id"], &json!(Caller::Operator.arn())));
        }
        assert_eq!(world.writes_since(0), NO_WRITES);
    }
}

#[tokio::test]
async fn an_external_target_group_is_used_and_never_written_to() {
    let world = World::start(World::options()).await;
    let external = world.operator.change(
        "CreateTargetGroup",
        json!({"name": "legacy", "type": "IP", "config": {"port": 80, "protocol": "HTTP", "vpcIdentifier": VPC}}),
    );
    let import = format!(
        "{{apiVersion: application-networking.k8s.aws/v1alpha1, kind: ServiceImport, \
          metadata: {{name: legacy, namespace: shop, annotations: {{{}: {}}}}}}}",
        tag_key("target-group-arn"),
        external["arn"]
    );
    let tenant = TENANT.replace("name: orders-next", "kind: ServiceImport, name: legacy");
    world.load([fixture("orders"), objects(&import), objects(&tenant)].concat()).await.unwrap();
    world.assert_sweep_is_clean().await;

    let mark = world.mark();
    world.operator.edit("RegisterTargets", &external, json!({"targets": [{"id": "10.9.9.9"}]}));
    world.operator.edit("DeleteRule", &world.operator.rule("tenant-shop", 80, 1), json!({}));
    world.deliver().await.only("httproute/shop/tenant", "repaired");
    assert_eq!(world.operator.rule("tenant-shop", 80, 1)["action"], forward(&[(&external, 1)]));
    assert_eq!(world.writes_since(mark), ["CreateRule"]);
}
