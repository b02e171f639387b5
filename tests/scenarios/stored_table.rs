//! This release reads everything that an earlier one stored. `docs/internals/state.md` says how a table is saved.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use undrift_sandbox::{
    Options,
    aws::{Caller, TABLE},
    faults::{Effect, Fault},
};

use crate::{
    accelerators::{OWNER, dial, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE},
    support::{World, fixture, hand_changes::tear_down_orders, in_repository, respond, tag_key},
};

const VERSION_1: &str = "tests/fixtures/stored/version-1.jsonl";
const CART: &str = "httproute/shop/cart";
const SOLO: &str = "httproute/shop/solo";

fn break_first_rule(world: &World, service: &str, port: u16) {
    let rules = world.operator.rules(&world.operator.listener(service, port));
    world.operator.edit("UpdateRule", &rules[0], json!({"action": respond(500)}));
}

#[tokio::test]
#[ignore = "it saves a new table, written by the function in UNDRIFT_LAMBDA, to SAVE_TABLE"]
async fn save_a_table() {
    let variable = |name| std::env::var(name).expect(name);
    let objects = [fixture("shop"), fixture("edge")].concat();
    let world = World::converged_with(Options::new(variable("UNDRIFT_LAMBDA")), objects).await;
    world.set_policy("{budgets: [{owners: 50}], massDrift: {owners: 0, percent: 0}}").await;

    // A mass-drift stop, whose drift a person then undoes.
    let (rule, before) = (world.operator.rule(SERVICE, 80, 1), world.operator.rule(SERVICE, 80, 1)["action"].take());
    world.break_rule(1);
    assert!(world.sweep().await.verdicts().contains(&"deferred mass-drift".to_owned()));
    world.function.invoke(json!({"action": "resume", "by": "on-call"})).await.unwrap();
    world.operator.edit("UpdateRule", &rule, json!({"action": before}));
    world.deliver().await.assert_clean();
    world.set_policy("budgets: [{owners: 50}]").await;

    // Someone else's resource.
    world.operator.change("CreateService", json!({"name": "theirs"}));
    world.deliver().await.assert_clean();
    let declared = world.operator.normalized_state();

    // A sweep that runs out of time.
    world.function.set("UNDRIFT_CALL_RATE", "5");
    world.function.set_timeout(Duration::from_secs(20));
    assert!(!world.sweep().await.complete);
    world.function.set("UNDRIFT_CALL_RATE", "10000");
    world.function.set_timeout(Duration::from_secs(900));

    // A hold, and the drift that it keeps.
    world.hold(OWNER).await;
    set_dial(&world, Caller::Operator, 0);
    world.deliver().await.only(OWNER, "held");

    // A repair whose message cannot be sent.
    world.faults.add(Fault::new(Effect::Error(403)).service("sns"));
    break_first_rule(&world, "cart-shop", 80);
    _ = world.function.invoke(world.events.take().remove(0)).await;

    // A rebuild that dies halfway.
    tear_down_orders(&world.operator);
    world.on("CreateListener", Effect::KillAfter);
    world.function.invoke(world.events.take().pop().unwrap()).await.unwrap_err();
    world.aws.settle();

    let table = world.aws.call(Caller::Operator, "dynamodb", "Scan", json!({"TableName": TABLE})).unwrap();
    assert!(table["LastEvaluatedKey"].is_null());
    let head = [json!({"at": Timestamp::now()}), json!({"aws": world.aws.snapshot()}), json!({"declared": declared})];
    let objects = world.cluster.objects().await.unwrap().into_iter().map(|object| json!({"object": object}));
    let items = table["Items"].as_array().unwrap().iter().map(|item| json!({"item": item}));
    let lines: String = head.into_iter().chain(objects).chain(items).map(|line| format!("{line}\n")).collect();
    std::fs::write(variable("SAVE_TABLE"), lines).unwrap();
}

fn saved(member: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(in_repository(VERSION_1)).unwrap();
    text.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(member).cloned()).collect()
}

/// The saved world, as if the function had been upgraded a minute after it was saved.
async fn upgraded() -> World {
    upgraded_with(World::options()).await
}

async fn upgraded_with(options: Options) -> World {
    let world = World::start(options).await;
    world.aws.restore(saved("aws").remove(0)).unwrap();
    world.cluster.restore(saved("object")).await.unwrap();

    let saved_at: Timestamp = saved("at")[0].as_str().unwrap().parse().unwrap();
    let shift = SignedDuration::from_secs(Timestamp::now().as_second() - saved_at.as_second() - 60);
    // On the text, since the table's conditions compare that.
    let time = Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d").unwrap();
    let shifted = |found: &Captures| {
        let time: Timestamp = format!("{}Z", &found[0]).parse().unwrap();
        (time + shift).to_string().trim_end_matches('Z').to_owned()
    };
    for item in saved("item") {
        let mut item: Value = serde_json::from_str(&time.replace_all(&item.to_string(), shifted)).unwrap();
        item.as_object_mut().unwrap().remove("expires_at");
        world.aws.call(Caller::Operator, "dynamodb", "PutItem", json!({"TableName": TABLE, "Item": item})).unwrap();
    }
    world
}

#[tokio::test]
async fn the_sweep_the_rebuild_the_message_and_the_hold_of_version_1_all_go_on() {
    assert_all_goes_on(upgraded().await).await;
}

#[tokio::test]
async fn they_also_go_on_if_the_upgrade_adds_a_cluster() {
    assert_all_goes_on(upgraded_with(Options { clusters: 2, ..World::options() }).await).await;
}

async fn assert_all_goes_on(world: World) {
    let counts = ["sweep", "outbox", "hold", "lock"].map(|partition| world.stored(partition).len());
    assert!(counts.iter().all(|count| *count > 0), "{counts:?}");

    let resumed = world.sweep().await;
    // The findings of its two target groups and its service, which only the stored rebuild can give.
    let expected = [(ORDERS, "repaired"), (ORDERS, "repaired"), (ORDERS, "replaced"), (OWNER, "held")];
    assert_eq!(resumed.outcomes(), expected, "{resumed:?}");
    assert_eq!(resumed.findings[0]["actor"], Caller::Operator.arn());
    let whole = world.sweep().await;
    assert!(resumed.complete && resumed.checked < whole.checked, "{resumed:?} {whole:?}");
    whole.only(OWNER, "held");
    assert_eq!((world.stored("outbox").len(), dial(&world)), (0, 0.0));
    let emails = world.messages("email");
    assert_eq!(emails.iter().filter(|email| email.contains(CART)).count(), 1, "{emails:?}");
    assert!(!emails.iter().any(|email| email.contains(OWNER)), "the held drift has been told of: {emails:?}");

    world.release(OWNER).await;
    world.sweep().await;
    world.assert_state_is(&serde_json::from_value(saved("declared").remove(0)).unwrap(), "after the release");
}

#[tokio::test]
async fn each_baseline_of_version_1_still_allows_a_repair_with_no_event() {
    let world = upgraded().await;
    world.release(OWNER).await;
    // No check runs in between, so that only what version 1 saw can allow these writes.
    break_first_rule(&world, "cart-shop", 80);
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
    world.operator.edit("UpdateServiceNetwork", &world.operator.network("mesh"), json!({"authType": "NONE"}));
    world.operator.edit("TagResource", &world.operator.network("mesh"), json!({"tags": {"stray": "yes"}}));
    for group in world.operator.list("ListTargetGroups", json!({})) {
        world.operator.edit("TagResource", &group, json!({"tags": {"stray": "yes"}}));
    }
    for accelerator in world.operator.accelerators() {
        world
            .operator
            .ga("UpdateAccelerator", json!({"AcceleratorArn": accelerator["AcceleratorArn"], "Enabled": false}));
    }
    world.operator.delete_service("stock-shop");
    world.set_policy("massDrift: {percent: 100}").await;

    let reports = [world.sweep().await, world.sweep().await];
    assert!(reports.iter().any(|report| report.outcomes().contains(&(SOLO, "repaired"))), "{reports:?}");
    world.assert_state_is(&serde_json::from_value(saved("declared").remove(0)).unwrap(), &format!("{reports:?}"));
}

#[tokio::test]
async fn a_baseline_of_version_1_says_nothing_of_a_spec_edited_since() {
    let world = upgraded().await;
    world.operator.delete_service(SERVICE);
    world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
    let tags = json!({"metadata": {"annotations": {tag_key("tags"): "team=new"}}});
    world.cluster.patch("HTTPRoute", "shop", "cart", tags).await.unwrap();
    let mark = world.mark();
    world.sweep().await;
    assert!(world.sweep().await.outcomes().contains(&(CART, "reported")));
    assert_eq!(world.writes_since(mark), NO_WRITES);
}
