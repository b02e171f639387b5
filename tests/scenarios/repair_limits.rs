//! The breaker, budgets and the mass-drift stop.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    accelerators::{OWNER, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{Report, World, fixture, hand_changes::tear_down_orders, rule_for},
};

fn service(route: usize) -> String {
    format!("route-{route}-generated-0")
}

/// In a way that is no traffic move, since one of those would be kept once it is old.
fn break_route(world: &World, route: usize) {
    change_match(world, route, "/elsewhere");
}

fn change_match(world: &World, route: usize, prefix: &str) {
    let input = json!({"match": rule_for(prefix, 1)["match"]});
    world.operator.edit("UpdateRule", &world.operator.rule(&service(route), 80, 1), input);
}

fn count(report: &Report, verdict: &str) -> usize {
    report.verdicts().iter().filter(|it| *it == verdict).count()
}

#[tokio::test]
async fn the_fourth_repair_in_a_quarter_of_an_hour_opens_the_breaker_until_it_has_cooled_down() {
    let world = World::orders().await;
    let fight = async || {
        world.misroute_rule(2);
        world.function.kill();
        world.deliver().await
    };
    for minutes in [16, 0, 0, 0] {
        fight().await.only(ORDERS, "repaired");
        world.pass_minutes(minutes);
    }
    let report = fight().await;
    assert_eq!(report.verdicts(), ["deferred breaker"]);
    assert!(reason(&report.findings[0]).starts_with(&format!("{} keeps undoing", Caller::Operator.arn())));

    world.pass_minutes(29);
    world.break_rule(1);
    assert_eq!(world.sweep().await.verdicts(), ["repaired default", "deferred breaker"]);
    let notified = world.messages("email").into_iter().filter(|email| email.contains("breaker is open")).count();
    assert_eq!((notified, world.latest_metric("OpenBreakers")), (1, json!(1)));
    world.pass_minutes(1);
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_write_that_does_not_hold_is_tried_three_times_and_notified_once() {
    let world = World::orders().await;
    world.faults.add(Fault::new(Effect::Ignore).operation("UpdateRule"));
    let mark = world.mark();
    world.break_rule(1);
    assert_eq!(world.deliver().await.only(ORDERS, "failed")["differences"][0]["field"], "action");
    world.function.kill();
    assert_eq!(world.sweep().await.verdicts(), ["failed breaker"]);
    assert_eq!((world.writes_since(mark).len(), world.aws.published().len()), (3, 1));
}

#[tokio::test]
async fn the_events_of_one_teardown_are_one_repair() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    for round in 0..3 {
        tear_down_orders(&world.operator);
        let events = world.events.take();
        world.deliver_these([events.clone(), events].concat()).await;
        world.assert_state_is(&declared, &format!("round {round}"));
    }
    // Rebuilds do not count against their parts.
    world.break_rule(1);
    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 2), json!({}));
    world.deliver_one_at_a_time().await;
    world.assert_state_is(&declared, "a part");

    tear_down_orders(&world.operator);
    assert!(count(&world.deliver().await, "deferred breaker") > 0);
}

#[tokio::test]
async fn a_responder_can_isolate_a_service_but_repeated_changes_cannot_remove_its_auth() {
    let world = World::shop().await;
    let (service, declared) = ("cart-shop", world.operator.normalized_state());
    let attack = async || {
        world.operator.edit(
            "DeleteAuthPolicy",
            &world.operator.edit("UpdateService", &world.operator.service(service), json!({"authType": "NONE"})),
            json!({}),
        );
        world.sweep().await
    };
    for round in 0..5 {
        attack().await;
        world.assert_state_is(&declared, &format!("round {round}"));
    }

    for expected in ["repaired default", "repaired default", "repaired default", "deferred breaker"] {
        world.operator.edit(
            "DeleteServiceNetworkServiceAssociation",
            &world.operator.association(service, "mesh"),
            json!({}),
        );
        assert_eq!(world.deliver().await.verdicts(), [expected]);
    }
    assert_eq!(attack().await.verdicts(), ["repaired default", "deferred breaker"]);
}

#[tokio::test]
async fn a_budget_defers_what_it_cannot_cover_and_takes_access_first() {
    // With the Gateway that makes 7 owners, of which 20% is 2.
    let world = World::converged(manifests::generate(6)).await;
    world.set_policy("budgets: [{name: wide, owners: 5}, {name: tight, owners: 20%, per: 30m}]").await;
    (0..4).for_each(|route| break_route(&world, route));
    let report = world.deliver().await;
    assert_eq!((count(&report, "repaired default"), count(&report, "deferred budget:tight")), (2, 2), "{report:?}");

    for route in [4, 5] {
        let association = world
            .operator
            .list_under("ListServiceNetworkServiceAssociations", &world.operator.service(&service(route)));
        world.operator.edit("DeleteServiceNetworkServiceAssociation", &association[0], json!({}));
    }
    world.aws.settle();
    assert_eq!(count(&world.sweep().await, "deferred budget:tight"), 4);
    assert_eq!(world.aws.published().len(), 6);

    world.pass_minutes(30);
    let report = world.sweep().await;
    let repaired = report.findings.iter().filter(|finding| finding["outcome"] == "repaired");
    assert_eq!(Vec::from_iter(repaired.map(|finding| &finding["class"])), ["access", "access"]);
    world.pass_minutes(30);
    assert_eq!(world.sweep().await.verdicts(), ["repaired default", "repaired default"]);
}

#[tokio::test]
async fn a_freeze_holds_only_its_classes_and_only_in_its_window() {
    let world = World::orders().await;
    let freeze = |schedule| {
        format!("budgets: [{{owners: 0, classes: [routing], window: {{schedule: '{schedule}', duration: 1h}}}}]")
    };
    world.set_policy(&freeze("* * * * *")).await;
    world.break_rule(1);
    world.operator.edit("TagResource", &world.operator.service(SERVICE), json!({"tags": {"a": "b"}}));
    assert_eq!(world.sweep().await.verdicts(), ["repaired default", "deferred budget:1"]);

    let half_a_day_off = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    world.set_policy(&freeze(&format!("0 {half_a_day_off} * * *"))).await;
    assert_eq!(world.sweep().await.verdicts(), ["repaired default"]);
}

#[tokio::test]
async fn mass_drift_stops_before_the_first_write_and_lasts_until_a_person_clears_it() {
    let world = World::converged(manifests::generate(10)).await;
    let (declared, mark) = (world.operator.normalized_state(), world.mark());
    (4..10).for_each(|route| break_route(&world, route));
    assert_eq!(count(&world.sweep().await, "deferred mass-drift"), 6 + 1);

    // Fewer than the mass-drift stop's threshold.
    change_match(&world, 9, "/another");
    assert_eq!(world.writes_since(mark), NO_WRITES);
    assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);
    world.pass_minutes(600);
    world.function.kill();
    assert_eq!(count(&world.sweep().await, "deferred mass-drift"), 5 + 1);
    let emails = world.messages("email");
    assert!(emails[0].contains("6 of 11 owners") && world.metric_records("MassDriftStop").len() == 2, "{emails:?}");
    assert_eq!(world.writes_since(mark).len(), 1);

    world.function.invoke(json!({"action": "resume", "by": "on-call"})).await.unwrap();
    break_route(&world, 9);
    assert_eq!(count(&world.sweep().await, "repaired default"), 6);
    world.assert_state_is(&declared, "after the stop");
}

#[tokio::test]
async fn a_stop_lifts_when_the_drift_is_gone_and_is_not_set_by_targets_or_explained_drift() {
    let world = World::converged(manifests::generate(6)).await;
    (0..6).for_each(|route| break_route(&world, route));
    let late = world.events.take();
    assert_eq!((count(&world.sweep().await, "deferred mass-drift"), world.aws.published().len()), (7, 1));
    assert_eq!(count(&world.deliver_these(late).await, "repaired default"), 6);
    world.assert_sweep_is_clean().await;

    for route in 0..6 {
        let group = world.operator.group(&format!("generated-0-route-{route}-a"));
        world.operator.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.9.9.9", "port": 1}]}));
    }
    assert_eq!(world.sweep().await.verdicts(), ["repaired default"; 6]);
}

#[tokio::test]
async fn owners_that_a_sweep_had_no_time_to_repair_are_the_next_ones_first() {
    let world = World::converged(manifests::generate(3)).await;
    (0..3).for_each(|route| break_route(&world, route));
    // One owner at a time, and the first one's write takes all the time that there is.
    world.function.set("UNDRIFT_CALL_RATE", "9");
    world.function.set_timeout(Duration::from_secs(20));
    world.on("UpdateRule", Effect::Hang);
    assert!(!world.sweep().await.complete);

    world.function.set("UNDRIFT_CALL_RATE", "10000");
    world.function.set_timeout(Duration::from_secs(900));
    let second = world.sweep().await;
    assert!(second.outcomes().contains(&("httproute/generated-0/route-2", "repaired")), "{second:?}");
    world.sweep().await;
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn neither_a_failed_read_of_the_policy_nor_a_hold_gets_round_the_stop() {
    let world = World::converged(manifests::generate(6)).await;
    let mark = world.mark();
    (0..6).for_each(|route| break_route(&world, route));
    // The invocation's own read comes first, then one for each kind of owner. Each is tried four times.
    world.faults.add(Fault::new(Effect::Error(503)).service("kubernetes").containing("configmaps").times(3 * 4));
    assert_eq!(count(&world.sweep().await, "unknown bad-policy"), 6 + 1);

    assert_eq!(count(&world.sweep().await, "deferred mass-drift"), 6 + 1);
    for route in 0..5 {
        world.hold(&format!("httproute/generated-0/route-{route}")).await;
    }
    world.hold("all").await;
    world.sweep().await;
    world.release("all").await;
    assert_eq!(count(&world.sweep().await, "deferred mass-drift"), 1 + 1);
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn an_accelerator_does_not_take_the_budget_that_access_needs() {
    let world = World::converged([fixture("orders"), fixture("edge")].concat()).await;
    world.set_policy("budgets: [{owners: 1}]").await;
    set_dial(&world, Caller::Operator, 0);
    world.operator.edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association(SERVICE, "mesh"),
        json!({}),
    );
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"), (OWNER, "deferred")]);
}
