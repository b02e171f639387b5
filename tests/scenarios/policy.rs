//! The ConfigMap's rules, and what happens when it is bad.

use serde_json::json;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    accelerators::{OWNER, dial, edge, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{
        World,
        accelerator_changes::{edit, group, listener},
        forward,
        hand_changes::tear_down_orders,
        respond,
    },
};

const FAILOVER: Caller = Caller::Sso;
const EXEMPT_FAILOVER: &str = "rules: [{name: failover, classes: [traffic], principals: ['arn:aws:iam::*:role/AWSReservedSSO_*'], action: ignore}]";

#[tokio::test]
async fn what_a_principal_rule_allowed_stays_and_that_roles_other_changes_do_not() {
    let world = edge().await;
    world.set_policy(EXEMPT_FAILOVER).await;
    set_dial(&world, FAILOVER, 40);
    world.deliver().await.assert_clean();

    let ports = json!({"PortRanges": [{"FromPort": 53, "ToPort": 54}]});
    edit(&world.console(FAILOVER), "UpdateListener", &listener(&world.operator, "UDP", 53), ports);
    assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);

    // Neither time, nor a cold start, nor someone who says the same value again ends it.
    world.pass_minutes(60 * 24 * 100);
    world.function.kill();
    world.assert_sweep_is_clean().await;
    set_dial(&world, Caller::Operator, 40);
    world.deliver().await.assert_clean();
    world.assert_sweep_is_clean().await;
    assert_eq!(dial(&world), 40.0);

    // A different value is attributed to whoever set it, even if a sweep sees it long before the event comes.
    set_dial(&world, Caller::Operator, 10);
    let late = world.events.take();
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
    world.deliver_these(late).await.only(OWNER, "repaired");
    assert_eq!(dial(&world), 100.0);
}

#[tokio::test]
async fn with_principal_rules_unexplained_drift_waits_for_its_event_and_no_longer() {
    let world = edge().await;
    world.set_policy(EXEMPT_FAILOVER).await;
    set_dial(&world, FAILOVER, 40);
    let late = world.events.take();
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
    world.deliver_these(late).await.assert_clean();

    set_dial(&world, FAILOVER, 100);
    world.deliver().await.assert_clean();
    set_dial(&world, Caller::Operator, 40);
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
    assert_eq!(world.aws.published().len(), 0);
    world.pass_minutes(5);
    assert_eq!(world.sweep().await.verdicts(), ["repaired default"]);
}

#[tokio::test]
async fn repairing_a_groups_endpoints_leaves_its_exempt_dial() {
    let world = edge().await;
    world.set_policy("rules: [{classes: [traffic], action: audit}]").await;
    let declared = group(&world.operator, 80)["EndpointDescriptions"].take();
    let emptied = json!({"TrafficDialPercentage": 40, "EndpointConfigurations": []});
    edit(&world.operator, "UpdateEndpointGroup", &group(&world.operator, 80), emptied);
    assert_eq!(world.deliver().await.verdicts(), ["repaired default", "reported policy:1"]);
    assert_eq!((dial(&world), group(&world.operator, 80)["EndpointDescriptions"].take()), (40.0, declared));
}

#[tokio::test]
async fn repairing_a_rules_match_leaves_its_exempt_weights() {
    let world = World::orders().await;
    world.set_policy("rules: [{classes: [traffic], action: ignore}]").await;
    let (declared, old, new) = (
        world.operator.rule(SERVICE, 80, 1),
        world.operator.group("shop-orders"),
        world.operator.group("shop-orders-next"),
    );
    let matcher = json!({"httpMatch": {"pathMatch": {"match": {"exact": "/x"}, "caseSensitive": true}}});
    let shifted = forward(&[(&old, 0), (&new, 100)]);
    world.operator.edit("UpdateRule", &declared, json!({"match": matcher, "action": shifted}));
    assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);
    let live = world.operator.rule(SERVICE, 80, 1);
    assert_eq!((&live["match"], &live["action"]), (&declared["match"], &shifted));

    // The list of groups cannot be put back without the weights in it.
    world.operator.edit("UpdateRule", &declared, json!({"action": forward(&[(&new, 100)])}));
    let mark = world.mark();
    assert_eq!(world.deliver().await.verdicts(), ["reported policy:1"]);
    assert_eq!(world.writes_since(mark), NO_WRITES);
    world.operator.edit("UpdateRule", &declared, json!({"action": respond(500)}));
    assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);
}

#[tokio::test]
async fn labels_come_from_the_owner_and_a_rebuild_is_its_deleters_to_the_last_part() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.patch_route(json!({"metadata": {"labels": {"tier": "gold"}}})).await;
    world
        .set_policy(
            "rules: [{name: gold, labels: {tier: gold}, principals: ['*/operator'], action: enforce}, {action: audit}]",
        )
        .await;
    tear_down_orders(&world.operator);
    let events = world.events.take();
    // All are in the table before the check under test.
    world.function.set("UNDRIFT_MODE", "audit");
    for event in events {
        world.function.invoke(event).await.unwrap();
    }
    world.function.set("UNDRIFT_MODE", "enforce");
    let report = world.sweep().await;
    world.assert_state_is(&declared, &format!("{report:?}"));
    assert!(report.verdicts().contains(&"replaced policy:gold".to_owned()), "{report:?}");
}

#[tokio::test]
async fn a_policy_that_is_misspelt_pruned_or_unreadable_stops_all_writes_and_raises_the_alarm() {
    for (fault, expected) in [("misspelt", "line 2"), ("pruned", "is gone"), ("unreadable", "cannot get configmaps")] {
        let world = World::orders().await;
        let good = "rules: [{classes: [tags], action: ignore}]";
        world.set_policy(good).await;
        world.assert_sweep_is_clean().await;
        match fault {
            "misspelt" => world.set_policy("rules:\n- {clases: [tags], action: ignore}").await,
            "pruned" => world.cluster.delete("ConfigMap", "undrift", "policy").await.unwrap(),
            _ => _ = world.faults.add(Fault::new(Effect::Error(403)).service("kubernetes").containing("configmaps")),
        }
        let (outcome, messages) = if fault == "unreadable" { ("unknown", 0) } else { ("reported", 1) };
        for _ in 0..2 {
            let report = world.sweep().await;
            assert!(reason(report.only("cluster/sandbox", outcome)).contains(expected), "{report:?}");
        }
        assert_eq!((world.metric_records("BadPolicy").len(), world.aws.published().len()), (2, messages));

        let mark = world.mark();
        world.break_rule(1);
        assert_eq!(world.deliver().await.verdicts(), [format!("{outcome} bad-policy")]);
        world.sweep().await;
        assert_eq!(world.writes_since(mark), NO_WRITES);

        world.faults.clear();
        world.set_policy(good).await;
        assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
    }
}

#[tokio::test]
async fn a_policy_that_was_emptied_first_may_be_deleted() {
    let world = World::orders().await;
    for policy in ["rules: [{action: audit}]", "rules: []"] {
        world.set_policy(policy).await;
        world.assert_sweep_is_clean().await;
    }
    world.cluster.delete("ConfigMap", "undrift", "policy").await.unwrap();
    world.break_rule(1);
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn an_exemption_outlives_a_check_that_could_not_read_its_group() {
    for is_event_first in [true, false] {
        let world = edge().await;
        world.set_policy(EXEMPT_FAILOVER).await;
        set_dial(&world, FAILOVER, 40);
        if is_event_first {
            world.deliver().await.assert_clean();
        }
        world.faults.add(Fault::new(Effect::Error(403)).operation("DescribeLoadBalancers"));
        world.deliver().await;
        let notified = world.aws.custom_events().len();
        assert!(!world.sweep().await.complete);
        assert_eq!(world.aws.custom_events().len(), notified, "a sweep's unknown is no news");

        world.faults.clear();
        for _ in 0..2 {
            world.assert_sweep_is_clean().await;
            world.pass_minutes(10);
        }
    }
}

#[tokio::test]
async fn someone_who_sent_an_exempt_value_again_before_our_first_check_does_not_become_its_author() {
    let world = edge().await;
    world.set_policy(EXEMPT_FAILOVER).await;
    set_dial(&world, FAILOVER, 40);
    set_dial(&world, Caller::Operator, 40);
    world.deliver_one_at_a_time().await.assert_clean();
    world.assert_sweep_is_clean().await;
}
