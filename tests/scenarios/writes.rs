//! What goes over the wire, in which order, and what happens when AWS does not do as asked.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Call, Caller, Quotas},
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, fixture, rule_for, tag_key},
};

fn writes(world: &World, mark: usize) -> Vec<Call> {
    world.calls_since(mark).into_iter().filter(|call| call.write && call.service == "vpc-lattice").collect()
}

async fn with_twelve_rules() -> World {
    let mut objects = fixture("orders");
    let rule = |index| {
        json!({
            "matches": [{"path": {"value": format!("/{index}")}}],
            "backendRefs": [{"name": "orders", "port": 80}],
        })
    };
    objects[1]["spec"]["rules"] = (0..12).map(rule).collect();
    let mut options = World::options();
    options.aws.quotas = Quotas::raised();
    World::converged_with(options, objects).await.without_repair_limits().await
}

#[tokio::test]
async fn priorities_are_restored_with_no_collision_and_no_moment_without_a_rule() {
    let world = with_twelve_rules().await;
    let declared = world.operator.normalized_state();
    let rotated: Vec<u16> = (2..=12).chain([1]).collect();
    let reversed: Vec<u16> = (1..=12).rev().collect();
    for priorities in [&[2, 1][..], &[1500], &rotated, &reversed] {
        let rules = world.operator.rules(&world.operator.listener(SERVICE, 80));
        for offset in [500, 0] {
            for (rule, priority) in rules.iter().zip(priorities) {
                world.operator.edit("UpdateRule", rule, json!({"priority": priority + offset}));
            }
        }
        let mark = world.mark();
        world.sweep().await;
        world.assert_state_is(&declared, &format!("{priorities:?}"));
        for call in writes(&world, mark) {
            let moves = call.input["rules"].as_array().unwrap();
            assert_eq!((call.operation.as_str(), call.status), ("BatchUpdateRule", 200));
            assert!(
                moves.len() <= 5 && moves.iter().all(|it| it["priority"].as_u64().unwrap() <= 100),
                "{}",
                call.input
            );
        }
    }
}

#[tokio::test]
async fn a_path_only_rule_sends_no_header_list_and_a_zero_weight_is_sent() {
    let world = World::orders().await;
    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 1), json!({}));
    let mark = world.mark();
    world.deliver().await.only(ORDERS, "repaired");
    let [created] = &writes(&world, mark)[..] else { panic!("expected one write") };
    assert_eq!(created.input["match"], rule_for("/new", 1)["match"]);
    let shares = created.input["action"]["forward"]["targetGroups"].as_array().unwrap();
    assert_eq!(Vec::from_iter(shares.iter().map(|share| &share["weight"])), [1, 0]);
}

#[tokio::test]
async fn a_restore_adds_before_it_removes() {
    let world = World::orders().await;
    let group = world.operator.group("shop-orders");
    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 80), json!({}));
    let listener =
        json!({"name": "by-hand", "protocol": "HTTP", "port": 81, "defaultAction": rule_for("/", 1)["action"]});
    world.operator.edit("CreateListener", &world.operator.service(SERVICE), listener);
    world.operator.edit("DeregisterTargets", &group, json!({"targets": world.operator.targets(&group)}));
    world.operator.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.9.9.9"}]}));

    let mark = world.mark();
    world.deliver().await;
    let writes = world.writes_since(mark);
    let last = |operation: &str| writes.iter().rposition(|write| write == operation).unwrap();
    assert!(
        last("CreateRule") < last("DeleteListener") && last("RegisterTargets") < last("DeregisterTargets"),
        "{writes:?}"
    );
}

#[tokio::test]
async fn a_stand_in_is_kept_while_the_declared_rule_cannot_be_made() {
    let world = World::orders().await;
    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 2), json!({}));
    let stand_in = world.operator.edit("CreateRule", &world.operator.listener(SERVICE, 80), rule_for("/ol", 2));
    world.faults.add(Fault::new(Effect::Error(403)).operation("CreateRule"));

    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(ORDERS, "failed"), (ORDERS, "deferred")]);
    assert!(reason(&report.findings[0]).contains("vpc-lattice:CreateRule"));
    assert_eq!(world.operator.rule(SERVICE, 80, 2)["id"], stand_in["id"]);
}

#[tokio::test]
async fn a_rule_is_restored_on_a_listener_that_hand_made_ones_have_filled() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.operator.edit("DeleteRule", &world.operator.rule(SERVICE, 80, 2), json!({}));
    for priority in [2, 4, 5, 6, 7, 8, 9, 150] {
        world.operator.edit(
            "CreateRule",
            &world.operator.listener(SERVICE, 80),
            rule_for(&format!("/{priority}"), priority),
        );
    }
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"); 9]);
    world.assert_state_is(&declared, "at the quota");
}

#[tokio::test]
async fn an_unsuccessful_item_is_tried_again_and_named_if_it_never_succeeds() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    let group = world.operator.group("shop-orders");
    let changes: [(&str, &dyn Fn() -> Value); 3] = [
        ("BatchUpdateRule", &|| {
            world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 1), json!({"priority": 9}))
        }),
        ("RegisterTargets", &|| {
            world.operator.edit("DeregisterTargets", &group, json!({"targets": world.operator.targets(&group)[..1]}))
        }),
        ("DeregisterTargets", &|| {
            world.operator.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.9.9.9"}]}))
        }),
    ];
    for (operation, change) in changes {
        change();
        let once = world.on(operation, Effect::FailItem);
        world.deliver().await.only(ORDERS, "repaired");
        assert_eq!(once.hits(), 1);

        change();
        world.faults.add(Fault::new(Effect::FailItem).operation(operation));
        assert!(reason(world.deliver().await.only(ORDERS, "failed")).contains("failed for"), "{operation}");
        world.faults.clear();
        world.sweep().await.only(ORDERS, "repaired");
        world.assert_state_is(&declared, operation);
    }
}

#[tokio::test]
async fn a_write_that_has_no_effect_fails_after_three_tries() {
    let world = World::orders().await;
    world.break_rule(1);
    let ignored = world.faults.add(Fault::new(Effect::Ignore).operation("UpdateRule"));
    let report = world.deliver().await;
    assert_eq!(report.only(ORDERS, "failed")["differences"][0]["field"], "action");
    assert_eq!(ignored.hits(), 3);
}

#[tokio::test]
async fn a_target_that_cannot_be_revived_is_registered_once_it_has_drained() {
    let world = World::orders_with(|options| options.aws.registering_revives_draining = false).await;
    let group = world.operator.group("shop-orders");
    let targets = world.operator.targets(&group);
    world.operator.edit("DeregisterTargets", &group, json!({"targets": targets}));
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.operator.targets(&group).len(), targets.len());
}

#[tokio::test]
async fn targets_are_read_page_by_page_and_written_a_hundred_at_a_time() {
    let world = World::orders().await;
    world
        .edit_endpoints(|endpoints| {
            endpoints.extend((0..230).map(|host| json!({"addresses": [format!("10.200.0.{host}")]})))
        })
        .await;
    let targets = Vec::from_iter((0..230).map(|host| json!({"id": format!("10.200.0.{host}"), "port": 8080})));
    let change_all = |operation| {
        for chunk in targets.chunks(100) {
            world.operator.edit(operation, &world.operator.group("shop-orders"), json!({"targets": chunk}));
        }
        world.aws.settle();
    };
    change_all("RegisterTargets");
    world.assert_sweep_is_clean().await;

    change_all("DeregisterTargets");
    let report = world.sweep().await;
    assert_eq!(report.only(ORDERS, "repaired")["differences"].as_array().unwrap().len(), 230);
    assert_eq!(world.writes_since(0), ["RegisterTargets"; 3]);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn slow_transitions_are_waited_out_and_no_write_is_refused() {
    let world = World::orders_with(|options| options.aws.transition = Duration::from_millis(1200)).await;
    let declared = world.operator.normalized_state();
    world.operator.delete_service(SERVICE);
    let mark = world.mark();
    let events = world.events.take();
    world.deliver_these(events[events.len() - 1..].to_vec()).await.only(ORDERS, "replaced");
    assert_eq!(world.operator.association(SERVICE, "mesh")["status"], "ACTIVE");
    assert!(writes(&world, mark).iter().all(|call| call.status < 300));
    world.assert_state_is(&declared, "after the wait");
}

#[tokio::test]
async fn a_stand_in_is_kept_while_the_declared_rules_backend_is_unknown() {
    let world = World::shop().await;
    let duplicate = world.clone_group(
        Caller::OtherController,
        &world.operator.group("shop-catalog"),
        "k8s-shop-catalog-othertwins",
    );
    world.operator.edit(
        "TagResource",
        &duplicate,
        json!({"tags": {tag_key("ClusterName"): "green", tag_key("ManagedBy"): "green"}}),
    );
    for port in [80, 443] {
        world.operator.edit("DeleteRule", &world.operator.rule("cart-shop", port, 2), json!({}));
        world.operator.edit("CreateRule", &world.operator.listener("cart-shop", port), rule_for("/catalo", 2));
    }
    world.deliver().await;
    assert!(
        world.sweep().await.findings.iter().any(|finding| reason(finding).contains("several exported target groups"))
    );
    assert_eq!(world.writes_since(0), NO_WRITES);
}
