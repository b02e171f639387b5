//! The function's table on moto's DynamoDB, as a cross-check of the sandbox's emulation.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use undrift_sandbox::aws::{Caller, TABLE};

use crate::{
    support::{World, in_repository, respond},
    tools::{Estate, Script, eventually},
};

const CART: &str = "httproute/shop/cart";

/// The template's table, on moto.
struct Table {
    moto: Script,
    expiry_attribute: String,
}

impl Table {
    /// The sort key and the content of each item in a partition.
    async fn partition(&mut self, name: &str) -> Vec<(String, Value)> {
        let items: Vec<Value> = serde_json::from_value(self.moto.ask("items").await).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let read = |item: &Value| {
            assert_eq!(item["format"]["N"], "1", "{item}");
            let expiry: i64 = text(&item[&self.expiry_attribute]["N"]).parse().unwrap();
            assert!(expiry > Timestamp::now().as_second(), "{item}");
            (text(&item["sk"]["S"]), serde_json::from_str(&text(&item["body"]["S"])).unwrap())
        };
        items.iter().filter(|item| item["pk"]["S"] == name).map(read).collect()
    }

    async fn journalled(&mut self, kind: &str) -> Vec<Value> {
        let entries = self.partition(&format!("journal#{CART}")).await.into_iter().map(|(_, entry)| entry);
        entries.filter(|entry| entry["entry"] == kind).collect()
    }

    /// No lock is held, and no change is waiting to be checked.
    async fn assert_idle(&mut self) {
        assert_eq!(self.partition("lock").await, []);
        let dossier = self.partition(&format!("owner#{CART}")).await;
        assert_eq!(Vec::from_iter(dossier.iter().map(|(key, _)| key)), ["record"]);
    }
}

async fn start(latency: Duration) -> (World, Table) {
    let template = std::fs::read_to_string(in_repository("infra/template.yaml")).unwrap();
    let template: Value = serde_saphyr::from_str(&template).unwrap();
    let mut definition = template["Resources"]["Table"]["Properties"].clone();
    let expiry = definition.as_object_mut().unwrap().remove("TimeToLiveSpecification").unwrap();
    // These two are calls of their own, and no part of CreateTable.
    definition.as_object_mut().unwrap().remove("PointInTimeRecoverySpecification").unwrap();
    definition["TableName"] = TABLE.into();

    let mut options = World::options();
    options.aws.latency = latency;
    let world = World::start(options).await;
    let mut moto = Script::start("table.py", &definition.to_string(), world.env());
    world.function.set("AWS_ENDPOINT_URL_DYNAMODB", moto.ask("url").await.as_str().unwrap());
    world.load(Estate::our_own().objects()).await.unwrap();
    world.assert_sweep_is_clean().await;
    assert!(world.calls_since(0).iter().all(|call| call.service != "dynamodb"), "the sandbox's table was used");
    (world, Table { moto, expiry_attribute: expiry["AttributeName"].as_str().unwrap().to_owned() })
}

fn break_rule(world: &World, priority: u16) {
    world.operator.edit("UpdateRule", &world.operator.rule("cart-shop", 80, priority), json!({"action": respond(500)}));
}

#[tokio::test]
async fn a_sweep_stores_the_baseline_and_bindings_that_later_repairs_rest_on() {
    let (world, mut table) = start(Duration::ZERO).await;
    let declared = world.operator.normalized_state();
    table.assert_idle().await;
    assert_eq!(table.partition(&format!("owner#{CART}")).await[0].1["baseline"], true);
    let association = world.operator.association("cart-shop", "mesh");
    for resource in [&world.operator.service("cart-shop"), &world.operator.group("shop-cart-v2"), &association] {
        let bound = table.partition(&format!("id#{}", resource["id"].as_str().unwrap())).await;
        assert_eq!(bound, [(CART.to_owned(), json!(CART))], "{resource}");
    }

    // With no event, only the baseline allows a write.
    break_rule(&world, 1);
    world.sweep().await.only(CART, "repaired");

    // This event names nothing but an id that is gone, so only the binding leads to one owner.
    world.operator.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
    let report = world.deliver().await;
    report.only(CART, "repaired");
    assert_eq!(report.checked, 1);
    world.assert_state_is(&declared, "after both repairs");
    table.assert_idle().await;
}

#[tokio::test]
async fn the_journal_has_the_change_once_and_the_value_that_was_overwritten() {
    let (world, mut table) = start(Duration::ZERO).await;
    break_rule(&world, 1);
    let events = world.events.take();
    world.deliver_these(events.clone()).await.only(CART, "repaired");
    world.deliver_these(events).await.assert_clean();

    let [change] = &table.journalled("change").await[..] else { panic!("expected one change") };
    assert_eq!([&change["operation"], &change["actor"]], ["UpdateRule", &Caller::Operator.arn()]);
    let [plan] = &table.journalled("plan").await[..] else { panic!("expected one plan") };
    assert_eq!(plan["overwrites"][0]["differences"][0]["live"], json!({"fixedResponse": 500}), "{plan}");
    let [finding] = &table.journalled("finding").await[..] else { panic!("expected one finding") };
    assert_eq!([&finding["outcome"], &finding["change"]], [&json!("repaired"), &change["id"]]);
    table.assert_idle().await;
}

#[tokio::test]
async fn an_event_that_finds_the_lock_taken_marks_it_and_the_holder_checks_again() {
    // Only the sandbox's replies are slow, so the holder is still at work long after the others have left.
    let (world, mut table) = start(Duration::from_millis(250)).await;
    let declared = world.operator.normalized_state();
    break_rule(&world, 1);
    let first = world.events.take();

    let latecomers = async {
        let (_, lease) = eventually("the lock is taken", async || table.partition("lock").await.pop()).await;
        break_rule(&world, 2);
        world.operator.edit(
            "UpdateListener",
            &world.operator.listener("cart-shop", 80),
            json!({"defaultAction": respond(503)}),
        );
        let report = world.deliver().await;
        assert_eq!(report.outcomes(), [(CART, "deferred"); 2], "{report:?}");
        let (owner, marked) = table.partition("lock").await.remove(0);
        assert_eq!((owner.as_str(), &marked["holder"]), (CART, &lease["holder"]));
        assert!(marked["marks"].as_u64() > lease["marks"].as_u64(), "{marked}");
    };
    let (holder, ()) = tokio::join!(world.deliver_these(first), latecomers);

    assert_eq!(holder.outcomes(), [(CART, "repaired"); 3], "{holder:?}");
    world.assert_state_is(&declared, "once the holder has let go");
    table.assert_idle().await;
    let calls: BTreeSet<String> = serde_json::from_value(table.moto.ask("calls").await).unwrap();
    let expected = [
        "DeleteItem ConditionalCheckFailedException",
        "DeleteItem ok",
        "GetItem ok",
        "PutItem ConditionalCheckFailedException",
        "PutItem ok",
        "Query ok",
    ];
    assert_eq!(Vec::from_iter(calls), expected);
}

#[tokio::test]
async fn the_lock_of_a_dead_holder_is_taken_over() {
    let (world, mut table) = start(Duration::ZERO).await;
    let lease = r#"{"holder":"dead","expires":"2020-01-01T00:00:00Z","marks":1}"#;
    let item = json!({"pk": {"S": "lock"}, "sk": {"S": CART}, "format": {"N": "1"}, "body": {"S": lease}});
    table.moto.ask(&item.to_string()).await;

    break_rule(&world, 1);
    world.deliver().await.only(CART, "repaired");
    table.assert_idle().await;
}
