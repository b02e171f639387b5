//! Holds, from a person or from a break-glass role's change, from their start to their end.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    accelerators::{OWNER, dial, edge, reconcile_requests, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{
        World,
        accelerator_changes::{WEB, edit},
        forward,
        hand_changes::tear_down_orders,
        respond,
    },
};

pub const BREAK_GLASS: Caller = Caller::Sso;

impl World {
    pub async fn hold(&self, scope: &str) -> Value {
        let command = json!({"action": "hold", "scope": scope, "for": "2h", "by": "on-call", "reason": "failover"});
        self.function.invoke(command).await.unwrap()
    }

    pub async fn release(&self, scope: &str) {
        self.function.invoke(json!({"action": "release", "scope": scope, "by": "on-call"})).await.unwrap();
    }

    pub async fn held_scopes(&self) -> Vec<Value> {
        let reply = self.function.invoke(json!({"action": "holds"})).await.unwrap();
        reply["holds"].as_array().unwrap().iter().map(|hold| hold["scope"].clone()).collect()
    }

    pub fn with_break_glass(self) -> Self {
        self.function.set("UNDRIFT_BREAK_GLASS_ROLE_ARNS", "arn:aws:iam::111122223333:role/AWSReservedSSO_*");
        self
    }

    pub fn shift_weights(&self, caller: Caller, old: u16, new: u16) {
        let action =
            forward(&[(&self.operator.group("shop-orders"), old), (&self.operator.group("shop-orders-next"), new)]);
        self.console(caller).edit("UpdateRule", &self.operator.rule(SERVICE, 80, 1), json!({"action": action}));
    }

    /// A new generation of the route, which the controller takes up without writing.
    async fn edit_rules(&self, edit: impl FnOnce(&mut Value)) {
        let mut rules = self.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap()["spec"]["rules"].take();
        edit(&mut rules);
        self.patch_route(json!({"spec": {"rules": rules}})).await;
        self.take_up_specs().await;
    }
}

#[tokio::test]
async fn a_hold_of_any_scope_stands_through_a_sync_and_a_redeploy_until_it_is_released() {
    let world = World::orders().await;
    world.hold("gateway/shop/mesh").await;
    for scope in [ORDERS, "namespace/shop", "all"] {
        // The cluster is down.
        world.faults.add(Fault::new(Effect::Error(503)).service("kubernetes"));
        let message = world.hold(scope).await["message"].take();
        assert!(message.as_str().unwrap().contains("binds only undrift"));
        assert_eq!(message.to_string().contains("spelling"), scope == "namespace/shop");
        world.faults.clear();

        let mark = world.mark();
        world.misroute_rule(1);
        let report = world.deliver().await;
        assert!(reason(report.only(ORDERS, "held")).contains("by on-call (failover)"), "{report:?}");
        world.patch_route(json!({"metadata": {"annotations": {"synced": scope}}})).await;
        world.function.set("UNDRIFT_CALL_RATE", "5000");
        world.function.kill();
        world.sweep().await.only(ORDERS, "held");
        assert_eq!(world.writes_since(mark), NO_WRITES);

        world.release(scope).await;
        assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
    }
    assert_eq!(world.aws.published().len(), 6);
}

#[tokio::test]
async fn a_hold_that_could_protect_nothing_is_refused() {
    let world = World::orders().await;
    let good = json!({"action": "hold", "scope": ORDERS, "for": "2h", "by": "me", "reason": "why"});
    for (key, value, expected) in [
        ("scope", json!("httproute/orders"), "like httproute/shop/cart"),
        ("scope", json!("shop"), "namespace/NAME"),
        ("scope", json!("httproute/shop/oders"), "did you mean httproute/shop/orders?"),
        ("scope", json!("namespace/frieght"), "did you mean namespace/shop?"),
        ("for", json!("forever"), "like 90s"),
        ("reason", json!(" "), "from 1 to 500 bytes"),
        ("until", json!("noon"), "unknown field"),
        ("reason", json!("x".repeat(600_000)), "the limit is 524288"),
    ] {
        let mut command = good.clone();
        command[key] = value;
        let error = format!("{:?}", world.function.invoke(command).await.unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(world.held_scopes().await.len(), 0);
}

#[tokio::test]
async fn a_hold_set_between_two_writes_stops_the_second() {
    let world = World::orders().await;
    world.break_rule(1);
    world.break_rule(2);
    let (mark, pause) = (world.mark(), world.on("UpdateRule", Effect::PauseAfter));
    let meanwhile = async {
        pause.reached().await;
        world.hold("all").await;
        pause.resume();
    };
    assert_eq!(tokio::join!(world.sweep(), meanwhile).0.verdicts(), ["repaired default", "held hold"]);
    assert_eq!(world.writes_since(mark), ["UpdateRule"]);
}

#[tokio::test]
async fn nothing_is_written_while_the_holds_cannot_be_read() {
    let world = World::orders().await;
    tear_down_orders(&world.operator);
    let (event, mark) = (world.events.take().pop().unwrap(), world.mark());
    // At the start, when the spec is read again, and just before the write.
    for reads in 0..3 {
        world.faults.clear();
        world.faults.add(Fault::new(Effect::Error(403)).operation("Query").containing(r#""hold""#).skip(reads));
        assert_eq!(world.function.invoke(event.clone()).await.unwrap_err().error_type, "StateUnavailable");
    }
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_break_glass_failover_survives_its_event_a_sweep_a_cold_start_and_expiry_in_any_order() {
    let places = 0..4_u32;
    let orders = (0..256).map(|n: u32| Vec::from_iter(places.clone().map(|place| n >> (2 * place) & 3)));
    let orders: Vec<Vec<u32>> = orders.filter(|order| places.clone().all(|step| order.contains(&step))).collect();
    assert_eq!(orders.len(), 24);
    let world = edge().await.with_break_glass();
    for order in orders {
        let mark = world.mark();
        set_dial(&world, BREAK_GLASS, 0);
        let mut event = world.events.take().pop().unwrap();
        for step in &order {
            match step {
                0 => _ = world.deliver_these(vec![event.clone()]).await,
                1 => _ = world.sweep().await,
                2 => world.function.kill(),
                _ => {
                    // The hold's time runs out, whether or not the event has come to set it.
                    let changed_at: Timestamp = event["detail"]["eventTime"].as_str().unwrap().parse().unwrap();
                    event["detail"]["eventTime"] = (changed_at - Duration::from_mins(300)).to_string().into();
                    world.pass_minutes(300);
                }
            }
        }
        // The first gives the warning, if that is still due.
        world.sweep().await;
        world.pass_minutes(20);
        for _ in 0..2 {
            assert_eq!(world.sweep().await.verdicts(), ["held expired-hold"], "{order:?}");
        }
        assert_eq!((world.writes_since(mark), reconcile_requests(&world), dial(&world)), (vec![], 0, 0.0), "{order:?}");

        world.release(OWNER).await;
        world.sweep().await.only(OWNER, "repaired");
        world.pass_minutes(600);
    }
}

#[tokio::test]
async fn an_unrelated_event_that_comes_first_leaves_a_break_glass_dial_alone() {
    let world = edge().await.with_break_glass();
    set_dial(&world, BREAK_GLASS, 0);
    let late = world.events.take();
    edit(
        &world.operator,
        "TagResource",
        &world.operator.accelerator(WEB),
        json!({"Tags": [{"Key": "a", "Value": "b"}]}),
    );
    assert_eq!(world.deliver().await.verdicts(), ["repaired default", "deferred grace"]);
    assert_eq!(world.deliver_these(late).await.verdicts(), ["held hold"]);
    assert_eq!(dial(&world), 0.0);
}

#[tokio::test]
async fn an_older_change_that_is_still_open_does_not_explain_a_break_glass_value() {
    let world = edge().await.with_break_glass();
    world.set_policy("budgets: [{owners: 0}]").await;
    set_dial(&world, Caller::Operator, 50);
    world.deliver().await.only(OWNER, "deferred");
    world.set_policy("rules: []").await;
    set_dial(&world, BREAK_GLASS, 0);
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
}

#[tokio::test]
async fn a_break_glass_change_sets_its_hold_while_the_cluster_is_down() {
    let world = World::orders().await.with_break_glass();
    world.faults.add(Fault::new(Effect::Error(503)).service("kubernetes"));
    world.shift_weights(BREAK_GLASS, 0, 1);
    let mut event = world.events.take().remove(0);
    assert_eq!(world.function.invoke(event.clone()).await.unwrap_err().error_type, "OwnerUnreadable");
    assert_eq!(world.held_scopes().await, [ORDERS]);

    // A record too large to name anything.
    (event["detail"]["requestParameters"], event["detail"]["responseElements"]) = (Value::Null, Value::Null);
    world.deliver_these(vec![event]).await;
    assert_eq!(world.held_scopes().await, ["all", ORDERS]);
}

#[tokio::test]
async fn a_held_accelerators_controller_is_not_woken() {
    let world = edge().await;
    world.hold(OWNER).await;
    world.operator.delete_accelerator(&world.operator.accelerator(WEB));
    world.deliver_one_at_a_time().await;
    world.sweep().await.only(OWNER, "held");
    assert_eq!(reconcile_requests(&world), 0);
    world.release(OWNER).await;
    world.sweep().await.only(OWNER, "requested");
}

#[tokio::test]
async fn expiry_warns_first_then_reverts_all_but_traffic_and_escalates() {
    let world = World::orders().await;
    world.hold("namespace/shop").await;
    world.shift_weights(Caller::Operator, 0, 1);
    world.misroute_rule(2);
    world.deliver_one_at_a_time().await;
    let notified = world.aws.published().len();

    world.pass_minutes(106);
    for _ in 0..2 {
        assert_eq!(world.sweep().await.verdicts(), ["held expiring-hold", "held hold", "held hold"]);
    }
    assert_eq!((world.aws.published().len() - notified, world.latest_metric("ExpiringHolds")), (1, json!(1)));

    world.pass_minutes(16);
    assert_eq!(world.sweep().await.verdicts(), ["repaired default", "held expired-hold"]);
    assert!(world.messages("email").pop().unwrap().contains("release the hold to fail back"));

    // Nor does it lapse while the owner cannot be read.
    world.faults.add(Fault::new(Effect::Error(403)).operation("GetRule"));
    world.sweep().await.only(ORDERS, "unknown");
    world.faults.clear();
    assert_eq!(world.sweep().await.verdicts(), ["held expired-hold"]);
    assert_eq!((world.aws.published().len() - notified, world.latest_metric("ExpiredHolds")), (2, json!(1)));

    world.shift_weights(Caller::Operator, 1, 0);
    world.deliver().await.assert_clean();
    world.assert_sweep_is_clean().await;
    world.assert_sweep_is_clean().await;
    assert_eq!(world.held_scopes().await.len(), 0);
}

#[tokio::test]
async fn a_held_value_that_the_controller_overwrites_is_notified_and_the_hold_stays() {
    for with_a_new_spec in [false, true] {
        let world = World::orders().await.with_break_glass();
        world.shift_weights(BREAK_GLASS, 0, 1);
        world.deliver().await.only(ORDERS, "held");
        if with_a_new_spec {
            world.edit_rules(|rules| rules[0]["backendRefs"][0]["weight"] = 7.into()).await;
        }
        world.shift_weights(Caller::Controller, if with_a_new_spec { 7 } else { 1 }, 0);
        assert_eq!(world.sweep().await.verdicts(), ["reported overwritten-hold"]);
        assert!(world.messages("email").pop().unwrap().contains("controller has most likely overwritten it"));
        world.assert_sweep_is_clean().await;
        assert_eq!(world.held_scopes().await, [ORDERS]);
    }
}

#[tokio::test]
async fn a_hold_closes_by_itself_once_all_of_its_drift_is_adopted() {
    let world = World::orders().await.with_break_glass();
    world.hold("gateway/shop/mesh").await;
    world.shift_weights(BREAK_GLASS, 0, 1);
    world.console(BREAK_GLASS).edit("DeleteRule", &world.operator.rule(SERVICE, 80, 3), json!({}));
    world.deliver_one_at_a_time().await;

    world.edit_rules(|rules| _ = rules.as_array_mut().unwrap().pop()).await;
    assert_eq!(world.sweep().await.verdicts(), ["held hold"]);
    world
        .edit_rules(|rules| {
            (rules[0]["backendRefs"][0]["weight"], rules[0]["backendRefs"][1]["weight"]) = (0.into(), 1.into())
        })
        .await;
    assert_eq!(world.sweep().await.verdicts(), ["reported adopted-hold"]);
    assert_eq!(world.held_scopes().await, ["gateway/shop/mesh"]);

    world.break_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_change_that_we_have_undone_does_not_explain_a_break_glass_value_that_follows() {
    let world = edge().await.with_break_glass();
    set_dial(&world, Caller::Operator, 50);
    let pause = world.on("UpdateEndpointGroup", Effect::PauseAfter);
    let report = world.deliver_pausing(&pause, async { set_dial(&world, BREAK_GLASS, 0) }).await;
    assert_eq!(report.verdicts(), ["deferred grace", "deferred unconfirmed-write"]);
    assert_eq!(dial(&world), 0.0);

    let world = edge().await.with_break_glass();
    set_dial(&world, Caller::Operator, 50);
    let repeated = world.events.take();
    world.deliver_these(repeated.clone()).await.only(OWNER, "repaired");
    set_dial(&world, BREAK_GLASS, 50);
    world.deliver_these(repeated).await;
    assert_eq!(dial(&world), 50.0);
}

#[tokio::test]
async fn a_hold_on_one_owner_of_a_network_binds_the_others() {
    let world = World::shop().await;
    world.hold("gateway/shop/mesh").await;
    let mark = world.mark();
    world.operator.edit("TagResource", &world.operator.network("mesh"), json!({"tags": {"incident": "yes"}}));
    world.deliver().await.only("servicenetwork/mesh", "held");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_hold_for_some_classes_leaves_the_others_enforced() {
    let world = World::orders().await;
    world.shell().run(&format!("undrift hold {ORDERS} --class traffic --for 1h --reason canary")).await.exits(0);
    world.shift_weights(Caller::Operator, 0, 1);
    world.misroute_rule(2);
    assert_eq!(world.sweep().await.verdicts(), ["repaired default", "held hold"]);
}

#[tokio::test]
async fn a_shorter_hold_does_not_shorten_the_one_that_stands() {
    let world = World::orders().await;
    world.hold(ORDERS).await;
    world.shell().run(&format!("undrift hold {ORDERS} --for 5m --reason test")).await.exits(0);
    world.misroute_rule(2);
    world.pass_minutes(60);
    for _ in 0..2 {
        assert_eq!(world.sweep().await.verdicts(), ["held hold"]);
    }
}

#[tokio::test]
async fn the_hold_that_a_break_glass_change_sets_does_not_shield_anothers_loosening_of_access() {
    let world = World::shop().await.with_break_glass();
    world.console(BREAK_GLASS).edit(
        "UpdateRule",
        &world.operator.rule("cart-shop", 80, 1),
        json!({"action": respond(503)}),
    );
    world.deliver().await.only("httproute/shop/cart", "held");
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
    assert_eq!(world.deliver().await.verdicts(), ["repaired default", "held hold"]);
}
