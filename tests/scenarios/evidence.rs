//! What a change explains, and when the controller comes first. `last_seen.rs` has the rest of the evidence.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use undrift_sandbox::aws::Caller;

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, fixture, forward, policy_for, respond, rule_for},
};

#[tokio::test]
async fn a_finding_and_the_journal_say_what_was_overwritten_and_who_had_set_it() {
    let world = World::orders().await;
    let (rule, stable, next) = (
        world.operator.rule(SERVICE, 80, 1),
        world.operator.group("shop-orders"),
        world.operator.group("shop-orders-next"),
    );
    world.console(Caller::Sso).edit("UpdateRule", &rule, json!({"action": forward(&[(&stable, 1), (&next, 9)])}));
    let event = world.events.take().remove(0);
    let mark = world.mark();

    let report = world.deliver_these(vec![event.clone()]).await;
    let shares = |weight| {
        json!({
            "forward": [{"targetGroup": stable["id"], "weight": 1}, {"targetGroup": next["id"], "weight": weight}],
        })
    };
    let differences = json!([{"field": "action", "desired": shares(0), "live": shares(9)}]);
    let expected = json!({
        "account": "111122223333",
        "region": "us-east-1",
        "cluster": "sandbox",
        "owner": ORDERS,
        "resource": "service orders-shop > listener HTTP:80 > rule prefix /new",
        "id": rule["id"],
        "drift": "modified",
        "class": "traffic",
        "differences": differences,
        "previous": {"action": shares(0)},
        "keep": event["detail"]["eventID"],
        "actor": Caller::Sso.arn(),
        "changed_at": event["detail"]["eventTime"],
        "operation": "UpdateRule",
        "change": event["detail"]["eventID"],
        "outcome": "repaired",
        "rule": "default",
        "repaired_at": report.findings[0]["repaired_at"].as_str().unwrap(),
        "reason": "read back and found as declared",
        "readable_differences": [{"field": "weight of shop/orders-next", "desired": 0, "live": 9}],
        "readable_previous": {"weight of shop/orders-next": 0},
    });
    assert_eq!((report.checked, &report.findings[..]), (1, &[expected][..]));
    assert_eq!(world.writes_since(mark), ["UpdateRule"]);

    let journal = world.stored(&format!("journal#{ORDERS}"));
    let entry = |kind: &str| journal.iter().find(|entry| entry["entry"] == kind).unwrap();
    assert_eq!(entry("change")["actor"], Caller::Sso.arn());
    assert_eq!(entry("plan")["overwrites"][0]["differences"], differences);
    assert_eq!(entry("finding")["outcome"], "repaired");
}

#[tokio::test]
async fn a_listener_whose_deletion_had_no_event_is_restored_by_the_next_sweep() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 80), json!({}));

    assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], "unknown");
    world.assert_state_is(&declared, "after the sweep");
}

#[tokio::test]
async fn our_own_events_and_repeats_of_an_undone_change_lead_to_no_write() {
    let world = World::orders().await;
    world.break_rule(1);
    let by_hand = world.events.take();
    world.deliver_these(by_hand.clone()).await.only(ORDERS, "repaired");
    let ours = world.events.take();
    assert_eq!(ours[0]["detail"]["eventName"], "UpdateRule");

    let mark = world.mark();
    world.deliver_these([ours.clone(), ours].concat()).await.assert_clean();
    assert_eq!(world.calls_since(mark), []);
    world.deliver_these(by_hand).await.assert_clean();
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn an_event_from_before_the_last_clean_check_is_journalled_and_needs_no_other() {
    let world = World::orders().await;
    let rule = world.operator.rule(SERVICE, 80, 1);
    world.operator.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
    let mut event = world.events.take().remove(0);
    event["detail"]["eventTime"] = json!(Timestamp::now() - SignedDuration::from_mins(5));

    let mark = world.mark();
    world.deliver_these(vec![event]).await.assert_clean();
    assert!(world.calls_since(mark).iter().all(|call| call.service == "dynamodb"));
    assert_eq!(world.stored(&format!("journal#{ORDERS}")).len(), 1);
}

#[tokio::test]
async fn drift_from_before_us_is_reported_while_a_new_change_beside_it_is_undone() {
    let world = World::unseen(fixture("orders")).await;
    world.break_rule(1);
    for why in ["never seen", "last saw"] {
        assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains(why));
    }
    let journal = world.stored(&format!("journal#{ORDERS}"));
    assert_eq!(
        journal.iter().filter(|entry| entry["entry"] == "finding").count(),
        1,
        "a standing finding is journalled once"
    );

    world.break_rule(2);
    assert_eq!(world.deliver().await.outcomes(), [(ORDERS, "repaired"), (ORDERS, "reported")]);
    assert!(world.is_broken(1) && !world.is_broken(2));
}

#[tokio::test]
async fn an_owner_that_was_never_swept_is_traced_by_its_tags_and_repaired_on_the_event() {
    let changes: [fn(&World); 3] = [
        |world| world.break_rule(1),
        |world| {
            _ = world.operator.edit(
                "UpdateRule",
                &world.operator.rule(SERVICE, 80, 2),
                json!({"match": rule_for("/x", 1)["match"]}),
            )
        },
        |world| {
            _ = world.operator.edit(
                "RegisterTargets",
                &world.operator.group("shop-orders"),
                json!({"targets": [{"id": "10.9.9.9"}]}),
            )
        },
    ];
    for (index, change) in changes.iter().enumerate() {
        let world = World::unseen(fixture("orders")).await;
        let declared = world.operator.normalized_state();
        change(&world);
        world.deliver().await.only(ORDERS, "repaired");
        world.assert_state_is(&declared, &format!("change {index}"));
    }
}

#[tokio::test]
async fn a_deletion_does_not_say_what_was_deleted_so_what_was_never_seen_is_not_made_again() {
    for operation in ["DeleteRule", "DeleteListener"] {
        let world = World::unseen(fixture("orders")).await;
        let (rule, listener) = (world.operator.rule(SERVICE, 80, 2), world.operator.listener(SERVICE, 80));
        world.operator.edit(operation, if operation == "DeleteRule" { &rule } else { &listener }, json!({}));
        assert!(reason(world.deliver().await.only(ORDERS, "reported")).contains("never seen it exist"));
        assert_eq!(world.writes_since(0), NO_WRITES);
    }
}

#[tokio::test]
async fn a_route_that_the_controller_has_yet_to_build_is_left_to_it() {
    let world = World::start(World::options()).await;
    world.add(fixture("orders")).await.unwrap();
    let mark = world.mark();
    assert_eq!(world.sweep().await.only(ORDERS, "deferred")["actor"], "unknown");

    // It writes the status before it calls AWS.
    let empty = world.aws.snapshot();
    world.take_up_specs().await;
    world.aws.restore(empty).unwrap();
    assert_eq!(world.sweep().await.only(ORDERS, "reported")["actor"], "unknown");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_priority_annotation_that_the_controller_has_not_applied_is_not_ours_to_apply() {
    let world = World::orders().await;
    world.annotate_route("rule-2-priority", "10").await;
    let mark = world.mark();
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(ORDERS, "reported"); 3]);
    assert!(report.findings.iter().all(|finding| finding["actor"] == "unknown"));
    assert_eq!(world.writes_since(mark), NO_WRITES);

    world.break_rule(1);
    let report = world.deliver().await;
    let blamed: Vec<_> = report.findings.iter().filter(|finding| finding["actor"] != "unknown").collect();
    assert_eq!((blamed.len(), &blamed[0]["differences"][0]["field"]), (1, &json!("action")));
    assert_eq!(world.writes_since(mark), ["UpdateRule"]);
    assert!(!world.is_broken(1));
}

#[tokio::test]
async fn a_change_waits_while_the_controller_is_behind_the_spec_and_is_undone_after() {
    let world = World::orders().await;
    world.patch_route(json!({"spec": {"parentRefs": [{"name": "mesh", "sectionName": "http"}]}})).await;
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "deferred");
    assert!(world.is_broken(1));

    world.take_up_specs().await;
    assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
}

#[tokio::test]
async fn a_route_that_is_being_deleted_is_not_rebuilt() {
    let world = World::orders().await;
    world.patch_route(json!({"metadata": {"finalizers": ["httproute.k8s.aws/resources"]}})).await;
    world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
    world.operator.delete_service(SERVICE);
    let mark = world.mark();
    world.deliver().await;
    world.sweep().await.only(ORDERS, "deferred");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_new_object_of_the_same_name_inherits_nothing_that_was_seen() {
    let world = World::orders().await;
    world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
    world.load(fixture("orders")).await.unwrap();
    world.break_rule(1);
    world.sweep().await.only(ORDERS, "reported");
}

#[tokio::test]
async fn with_the_controller_stopped_on_purpose_drift_is_only_reported() {
    let world = World::orders().await;
    let (namespace, name) = ("aws-application-networking-system", "gateway-api-controller");
    world.cluster.patch("Deployment", namespace, name, json!({"spec": {"replicas": 0}})).await.unwrap();
    world.break_rule(1);
    assert!(reason(world.deliver().await.only(ORDERS, "reported")).contains("scaled to zero"));

    world.cluster.delete("Deployment", namespace, name).await.unwrap();
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("not found"));
    assert_eq!(world.operator.rule(SERVICE, 80, 1)["action"], respond(500));
}

#[tokio::test]
async fn an_auth_policy_that_the_controller_has_yet_to_take_up_is_not_the_same_as_none() {
    let world = World::shop().await;
    world.cluster.patch("IAMAuthPolicy", "shop", "cart", json!({"spec": {"policy": policy_for("*")}})).await.unwrap();
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
    world.operator.edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association("cart-shop", "mesh"),
        json!({}),
    );
    world.deliver().await;
    assert!(reason(world.sweep().await.only("httproute/shop/cart", "deferred")).contains("IAMAuthPolicy cart"));
    assert_eq!(world.writes_since(0), NO_WRITES);
}
