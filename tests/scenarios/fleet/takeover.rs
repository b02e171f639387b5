//! Blue and green declare the same route, and only the one that the service's tag names writes.

use std::collections::BTreeMap;

use undrift_sandbox::aws::{ACCOUNT, Caller, VPC};

use super::*;
use crate::{
    orders::SERVICE,
    support::{fixture, tag_key},
};

const GREEN: &str = "sandbox-2";

/// Green has the route, and its controller has not taken the service over yet.
async fn blue_and_green() -> World {
    let world = World::converged_with(clusters(2), fixture("orders")).await;
    world.load_into(1, fixture("orders")).await.unwrap();
    let annotation = json!({tag_key("allow-takeover-from"): format!("{ACCOUNT}/sandbox/{VPC}")});
    let patch = json!({"metadata": {"annotations": annotation}});
    world.clusters[1].patch("HTTPRoute", "shop", "orders", patch).await.unwrap();
    world
}

/// As green's controller does: it makes its own target groups, tags the service, and points the rules at those.
fn take_over(world: &World) {
    let (controller, manager) = (world.console(Caller::Controller), format!("{ACCOUNT}/{GREEN}/{VPC}"));
    let mut green_groups = BTreeMap::new();
    for blue in ["shop-orders", "shop-orders-next"].map(|backend| controller.group(backend)) {
        let mut tags = controller.tags(&blue);
        (tags[tag_key("ManagedBy")], tags[tag_key("ClusterName")]) = (json!(manager), json!(GREEN));
        let name = format!("{}-greengreen", text(&blue["name"]).rsplit_once('-').unwrap().0);
        let input = json!({"name": name, "type": "IP", "config": blue["config"], "tags": tags});
        let green = controller.change("CreateTargetGroup", input);
        controller.edit("RegisterTargets", &green, json!({"targets": controller.targets(&blue)}));
        green_groups.insert(text(&blue["id"]).to_owned(), text(&green["id"]).to_owned());
    }
    controller.edit("TagResource", &controller.service(SERVICE), json!({"tags": {tag_key("ManagedBy"): manager}}));
    for rule in controller.rules(&controller.listener(SERVICE, 80)) {
        let action = green_groups.iter().fold(rule["action"].to_string(), |it, (blue, green)| it.replace(blue, green));
        controller.edit("UpdateRule", &rule, json!({"action": serde_json::from_str::<Value>(&action).unwrap()}));
    }
    world.aws.settle();
    world.events.take();
}

/// Breaks a rule, and returns the clusters that repaired it, on its event and in the sweep afterwards.
async fn writers(world: &World, priority: u16) -> Vec<String> {
    let (before, mark) = (world.operator.normalized_state(), world.mark());
    world.misroute_rule(priority);
    let mut outcomes = outcomes_by_cluster(&world.deliver().await);
    outcomes.extend(outcomes_by_cluster(&world.sweep().await));
    assert_eq!(world.writes_since(mark), ["UpdateRule"], "{outcomes:?}");
    world.assert_state_is(&before, "after the repair");
    outcomes.iter().filter_map(|it| Some(it.strip_suffix(" repaired")?.to_owned())).collect()
}

#[tokio::test]
async fn blue_writes_before_the_takeover_and_green_after_it() {
    let world = blue_and_green().await;
    assert_eq!(writers(&world, 1).await, ["sandbox"]);

    take_over(&world);
    let mark = world.mark();
    world.sweep().await;
    world.sweep().await;
    assert_eq!(world.writes_since(mark), [""; 0]);
    assert_eq!(writers(&world, 2).await, [GREEN]);
}

#[tokio::test]
async fn green_gets_an_event_that_comes_before_any_sweep_has_seen_the_takeover() {
    let world = blue_and_green().await;
    take_over(&world);
    assert_eq!(writers(&world, 1).await, [GREEN]);
}

#[tokio::test]
async fn blue_does_not_reclaim_or_rebuild_a_service_that_green_took_over_since_its_last_read() {
    let strip = |world: &World| {
        let keys = json!({"tagKeys": [tag_key("ManagedBy")]});
        world.operator.edit("UntagResource", &world.operator.service(SERVICE), keys);
    };
    let delete = |world: &World| world.operator.delete_service(SERVICE);
    for change in [&strip as &dyn Fn(&World), &delete] {
        let world = blue_and_green().await;
        take_over(&world);
        change(&world);
        world.aws.settle();
        let (mark, report) = (world.mark(), world.deliver_one_at_a_time().await);
        assert!(report.findings.iter().any(|it| text(&it["reason"]).contains("taken the service over")), "{report:?}");
        world.sweep().await;
        world.sweep().await;
        assert_eq!(world.writes_since(mark), [""; 0]);
    }
}

#[tokio::test]
async fn green_rebuilds_a_service_that_it_has_taken_over() {
    let world = blue_and_green().await;
    take_over(&world);
    world.function.invoke(json!({"action": "sweep", "cluster": GREEN})).await.unwrap();
    world.operator.delete_service(SERVICE);
    world.aws.settle();
    let mark = world.mark();
    world.deliver_one_at_a_time().await;
    assert_eq!(world.writes_since(mark).iter().filter(|it| *it == "CreateService").count(), 1);
    let tags = world.operator.tags(&world.operator.service(SERVICE));
    assert_eq!(tags[tag_key("ManagedBy")], format!("{ACCOUNT}/{GREEN}/{VPC}"));
}
