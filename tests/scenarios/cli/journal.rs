//! `hold`, `release`, `holds` and `history`.

use serde_json::Value;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use super::*;

#[tokio::test]
async fn a_hold_binds_the_function_until_it_is_released() {
    let world = World::shop().await;
    let shell = world.shell();
    let set = [
        "undrift holds",
        "undrift hold httproute/shop/orders --for 2h --reason 'canary is broken'",
        "undrift hold httproute/shop/order --for 2h --reason typo",
        "undrift hold httproute/shop/orders --for soon --reason x",
        "undrift holds",
        "undrift holds -o json",
    ];
    let set = shell.transcript(&set).await;
    shift_weights(&world, 20, 80);
    world.deliver().await.only(ORDERS, "held");
    let ended = shell.transcript(&["undrift release all", "undrift release httproute/orders -n shop"]).await;
    world.sweep().await.only(ORDERS, "repaired");
    insta::assert_snapshot!(set + &ended);
}

#[tokio::test]
async fn holds_and_history_work_while_the_cluster_is_down() {
    let world = World::shop().await;
    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("eks"));
    let shell = world.shell();
    shell.run("undrift hold httproute/shop/new --for 1h --reason outage").await.exits(0);
    shell.run("undrift holds").await.exits(0).says("outage");
    shell.run("undrift history").await.exits(0);
    shell.run("undrift release httproute/shop/new").await.exits(0);
}

#[tokio::test]
async fn history_says_who_changed_what_and_what_became_of_it() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    shift_weights(&world, 20, 80);
    world.deliver().await.only(ORDERS, "repaired");
    // So that the order does not depend on whether both fall in one second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let (admin, group) = (world.console(Caller::Sso), accelerator_changes::group(&world.operator, 80));
    accelerator_changes::edit(&admin, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": 0}));
    world.deliver().await;

    let lines =
        ["undrift history", "undrift history -n shop -o jsonl", "undrift history --actor ADMIN --since 1h -o csv"];
    insta::assert_snapshot!(shell.transcript(&lines).await);
    assert_eq!(shell.run("undrift history --since 2999-01-01 -o jsonl").await.exits(0).out, "");
    shell.run("undrift history --since yesterday").await.exits(2).says("such as 2h");
}

#[tokio::test]
async fn no_cell_of_the_csv_is_a_formula() {
    let world = World::shop().await;
    let tags = json!({"tags": {"a": "=1+1", "b": "@SUM", "c": "+1", "d": "-1"}});
    world.operator.edit("TagResource", &world.operator.service("orders-shop"), tags);
    world.deliver().await.only(ORDERS, "repaired");
    let shell = world.shell();
    let ran = shell.run("undrift history -o csv").await.exits(0).says("=1+1").says("@SUM");
    for row in csv::Reader::from_reader(ran.out.as_bytes()).records() {
        assert!(row.unwrap().iter().all(|cell| !cell.starts_with(['=', '@', '+', '-', '\t', '\r'])), "{ran}");
    }
    let lines = shell.run("undrift history -o jsonl").await.exits(0).says(r#""=1+1""#);
    assert!(lines.out.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{lines}");
}
