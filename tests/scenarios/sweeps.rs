//! How far an event and a sweep each reach.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::{
    aws::{Caller, VPC},
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    orders::{ORDERS, SERVICE},
    support::{World, fixture, tag_key},
};

#[tokio::test]
async fn an_event_reads_only_its_own_owner_however_many_there_are() {
    let mut costs = Vec::new();
    for routes in [1, 8] {
        let world = World::converged(manifests::generate(routes)).await;
        world.operator.edit("DeleteRule", &world.operator.rule("route-0-generated-0", 80, 1), json!({}));
        let (mark, requests) = (world.mark(), world.cluster.requests().len());
        assert_eq!(world.deliver().await.checked, 1);

        let calls = world.calls_since(mark);
        assert!(calls.iter().all(|call| {
            !["ListServices", "ListTargetGroups", "ListServiceNetworks"].contains(&call.operation.as_str())
        }));
        costs.push((
            calls.iter().filter(|call| call.service == "vpc-lattice").count(),
            world.cluster.requests().len() - requests,
        ));
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn someone_elses_resource_is_asked_about_once() {
    let world = World::orders().await;
    let other = world.console(Caller::OtherController);
    let group = other.change(
        "CreateTargetGroup",
        json!({"name": "theirs", "type": "IP", "config": {"port": 80, "protocol": "HTTP", "vpcIdentifier": VPC}}),
    );
    world.deliver().await.assert_clean();

    let mark = world.mark();
    other.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.9.9.9"}]}));
    world.deliver().await.assert_clean();
    assert!(world.calls_since(mark).iter().all(|call| call.service == "dynamodb"));
}

#[tokio::test]
async fn another_clusters_event_costs_at_most_five_calls_even_if_its_resource_is_gone() {
    let world = World::orders().await;
    let other = world.console(Caller::OtherController);
    let config = json!({"port": 80, "protocol": "HTTP", "vpcIdentifier": VPC});
    let group = |name| other.change("CreateTargetGroup", json!({"name": name, "type": "IP", "config": config}));
    let service = other.change("CreateService", json!({"name": "theirs"}));
    let network = other.change("CreateServiceNetwork", json!({"name": "theirs"}));
    let join = json!({"serviceIdentifier": service["id"], "serviceNetworkIdentifier": network["id"]});
    let association = other.change("CreateServiceNetworkServiceAssociation", join);
    for (operation, resource, input) in [
        ("RegisterTargets", group("theirs-1"), json!({"targets": [{"id": "10.9.9.9"}]})),
        ("DeleteTargetGroup", group("theirs-2"), json!({})),
        ("DeleteServiceNetworkServiceAssociation", association, json!({})),
        ("DeleteService", service, json!({})),
    ] {
        world.events.take();
        other.edit(operation, &resource, input);
        world.aws.settle();
        let (mark, requests) = (world.mark(), world.cluster.requests().len());
        world.deliver().await.assert_clean();
        let calls = world.calls_since(mark).len() + world.cluster.requests().len() - requests;
        assert!((1..=5).contains(&calls), "{operation}: {calls}");
    }
}

#[tokio::test]
async fn a_change_that_names_nothing_leads_to_one_shared_check() {
    let world = World::orders().await;
    world.break_rule(1);
    let mut event = world.events.take().remove(0);
    event["detail"]["requestParameters"] = json!({"omitted": true});
    event["detail"]["responseElements"] = json!(null);
    world.deliver_these(vec![event]).await.only(ORDERS, "repaired");
    assert_eq!(world.stored("owner#cluster/lattice/sandbox").len(), 0, "the change has been dealt with");
}

#[tokio::test]
async fn sweep_mode_audit_keeps_sweeps_to_reporting_and_leaves_events_to_repair() {
    let world =
        World::orders_with(|options| _ = options.settings.insert("UNDRIFT_SWEEP_MODE".into(), "audit".into())).await;
    world.break_rule(1);
    let events = world.events.take();
    world.sweep().await.only(ORDERS, "reported");
    assert!(world.is_broken(1));
    world.deliver_these(events).await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_sweep_that_runs_out_of_time_says_so_and_the_next_goes_on_from_there() {
    let world = World::converged(manifests::generate(6)).await;
    let last = *world.routes_read_since(0).last().unwrap();
    world.operator.edit("DeleteRule", &world.operator.rule(&format!("route-{last}-generated-0"), 80, 1), json!({}));
    // At this rate one invocation has time for about a hundred calls, and the estate takes more.
    world.function.set("UNDRIFT_CALL_RATE", "9");
    world.function.set_timeout(Duration::from_secs(20));

    let first = world.sweep().await;
    assert!(!first.complete && first.checked < 7, "{first:?}");
    world.function.set("UNDRIFT_CALL_RATE", "10000");
    let second = world.sweep().await;
    second.only(&format!("httproute/generated-0/route-{last}"), "repaired");
    assert!(second.complete && first.checked + second.checked == 7);
    assert_eq!(world.sweep().await.checked, 7);
}

#[tokio::test]
async fn sweeps_do_not_overlap_and_do_not_hold_up_an_events_repair() {
    let world = World::orders().await;
    let pause = world.on("ListServices", Effect::Pause);
    let meanwhile = async {
        pause.reached().await;
        let tick = json!({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}});
        let overlapping = world.deliver_these(vec![tick]).await;
        overlapping.only("cluster/sandbox", "deferred");
        assert_eq!((overlapping.complete, overlapping.checked), (false, 0));

        world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 1), json!({}));
        world.deliver().await.only(ORDERS, "repaired");
        pause.resume();
    };
    tokio::join!(world.sweep(), meanwhile).0.assert_clean();
}

#[tokio::test]
async fn a_sweep_of_an_unchanged_estate_takes_no_owners_lock_and_stores_only_its_own_progress() {
    let world = World::shop().await;
    let mark = world.mark();
    world.assert_sweep_is_clean().await;
    let stores = world.calls_since(mark).into_iter().filter(|call| call.write).map(|call| call.input.to_string());
    for input in stores {
        assert!(
            ["cluster/", "cycle#", "reads#"].iter().any(|key| input.contains(&format!(r#"{{"S":"{key}"#))),
            "{input}"
        );
    }
}

#[tokio::test]
async fn a_sweep_that_began_under_an_older_spec_does_not_take_the_newer_baseline_away() {
    let world = World::orders().await;
    let dossier = Fault::new(Effect::Pause).operation("Query").containing(format!("owner#{ORDERS}"));
    let pause = world.faults.add(dossier.times(1));
    let meanwhile = async {
        pause.reached().await;
        // A spec change that needs no change in AWS, and an event that starts a check.
        world.annotate_route("allow-takeover-from", "1/green/vpc").await;
        let rule = world.operator.rule(SERVICE, 80, 1);
        world.operator.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
        world.deliver().await.assert_clean();
        pause.resume();
    };
    tokio::join!(world.sweep(), meanwhile).0.assert_clean();

    world.break_rule(1);
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_change_that_could_not_be_traced_waits_for_a_tick_that_can_read_its_owner() {
    let world = World::unseen(fixture("orders")).await;
    world.break_rule(1);
    world.faults.add(Fault::new(Effect::Error(403)).operation("GetService"));
    world.deliver().await.only("cluster/sandbox", "unknown");
    world.faults.clear();
    assert_eq!(
        world.tick_before_the_history_has_caught_up().await.only(ORDERS, "repaired")["actor"],
        Caller::Operator.arn()
    );
}

#[tokio::test]
async fn a_service_that_has_been_handed_over_stops_costing_us_calls() {
    let world = World::orders().await;
    world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
    let green = world.console(Caller::OtherController);
    green.edit("TagResource", &world.operator.service(SERVICE), json!({"tags": {tag_key("ManagedBy"): "1/green/vpc"}}));
    world.break_rule(1);
    world.deliver_one_at_a_time().await;

    world.break_rule(2);
    let mark = world.mark();
    world.deliver().await.assert_clean();
    assert!(world.calls_since(mark).iter().all(|call| call.service == "dynamodb"));
}
