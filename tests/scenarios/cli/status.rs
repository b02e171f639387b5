//! `undrift status`.

use regex::Regex;
use serde_json::Value;
use undrift_sandbox::{
    aws::REGION,
    faults::{Effect, Fault},
    stack::queue_url,
};

use super::*;
use crate::support::rule_for;

/// A slow machine makes the sweep older.
pub async fn screens(shell: &Shell, lines: &[&str]) -> String {
    let text =
        Regex::new(r"<1m ago|\b\dm ago ").unwrap().replace_all(&shell.transcript(lines).await, "<1m ago").into_owned();
    Regex::new(r#"(age_seconds": )\d+"#).unwrap().replace_all(&text, "${1}0").into_owned()
}

async fn status(shell: &Shell, code: i32) -> Value {
    shell.run("undrift status -o json").await.exits(code).json()["clusters"][0].take()
}

#[tokio::test]
async fn one_screen_has_all_that_needs_a_person_and_no_resource_is_read() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    let clean = screens(&shell, &["undrift status"]).await;

    for _ in 0..2 {
        turn_dial(&world, 0);
        world.deliver().await;
    }
    for _ in 0..4 {
        world.misroute_rule(1);
        world.deliver().await;
    }
    shell.run("undrift hold namespace/edge --class tags --for 1h --reason retagging").await.exits(0);
    let letter = json!({"QueueUrl": queue_url(REGION, "DeadLetters"), "MessageBody": "{}"});
    world.aws.call(Caller::Operator, "sqs", "SendMessage", letter).unwrap();

    let mark = world.mark();
    let troubled = screens(&shell, &["undrift status", "undrift status -o json", "undrift status -n shop"]).await;
    let mut services = Vec::from_iter(world.aws.calls_after(mark).into_iter().map(|call| call.service));
    services.sort();
    services.dedup();
    assert_eq!(services, ["cloudformation", "dynamodb", "eks", "lambda", "sqs"]);
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
    insta::assert_snapshot!(clean + &troubled);

    world.pass_minutes(31);
    let cooled = status(&shell, 1).await;
    assert_eq!((&cooled["open_breakers"]["count"], &cooled["open_drift"]["count"]), (&json!(0), &json!(2)));
}

#[tokio::test]
async fn drift_is_open_from_its_event_until_it_is_gone() {
    let world = World::orders_with(|options| options.mode = Mode::Audit).await;
    let (shell, open) = (world.shell(), json!({"count": 1, "owners": [ORDERS]}));
    world.misroute_rule(1);
    world.deliver().await.only(ORDERS, "reported");
    assert_eq!(status(&shell, 1).await["open_drift"], open);
    world.sweep().await;
    assert_eq!(status(&shell, 1).await["open_drift"], open);
    shell.run("undrift repair --yes").await.exits(0);
    assert_eq!(status(&shell, 0).await["open_drift"]["count"], 0);

    world.operator.edit("CreateRule", &world.operator.listener("orders-shop", 80), rule_for("/admin", 50));
    assert_eq!(world.sweep().await.only(ORDERS, "reported")["drift"], "extra");
    assert_eq!(status(&shell, 1).await["open_drift"], open);
}

#[tokio::test]
async fn drift_that_the_policy_ignores_is_not_open_and_a_bad_policy_is_shown() {
    let world = World::orders().await;
    world.set_policy("rules: [{classes: [routing], action: ignore}]").await;
    world.misroute_rule(1);
    world.deliver().await.assert_clean();
    assert_eq!(status(&world.shell(), 0).await["open_drift"]["count"], 0);
    world.set_policy("rule: []").await;
    world.shell().run("undrift status").await.exits(1).says("nothing is written meanwhile");
}

#[tokio::test]
async fn a_stop_and_an_overdue_sweep_are_shown() {
    let world = World::converged(manifests::generate(6)).await;
    world.pass_minutes(185);
    let overdue = screens(&world.shell(), &["undrift status"]).await;
    (0..6).for_each(|route| world.misroute(&format!("route-{route}")));
    world.sweep().await;
    insta::assert_snapshot!(overdue + &screens(&world.shell(), &["undrift status"]).await);
}

#[tokio::test]
async fn what_is_unknown_is_never_zero() {
    let world = World::unseen(fixture("orders")).await;
    let shell = world.shell();
    let mut text = screens(&shell, &["undrift status"]).await;

    world.faults.add(Fault::new(Effect::Error(403)).operation("ListRules"));
    world.sweep().await;
    text += &screens(&shell, &["undrift status"]).await;
    world.faults.clear();
    world.sweep().await;

    for operation in ["GetQueueAttributes", "Query"] {
        world.faults.add(Fault::new(Effect::Error(403)).caller("operator").operation(operation));
    }
    text += &screens(&shell, &["undrift status"]).await;
    let unread = status(&shell, 2).await;
    for member in ["/dead_letters", "/holds", "/kept_moves", "/open_drift/count", "/open_breakers/count", "/owners"] {
        assert_eq!(unread.pointer(member), Some(&Value::Null), "{member}");
    }
    world.faults.clear();
    text += &screens(&shell, &["UNDRIFT_CLUSTER=sandbox UNDRIFT_TABLE=undrift undrift status"]).await;
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_cluster_that_hangs_still_shows_what_the_table_knows() {
    let world = three_clusters().await;
    let shell = world.shell();
    world.misroute("c3-route-0");
    world.deliver().await;
    shell.run("undrift hold all --cluster sandbox-2 --for 1h --reason upgrade").await.exits(0);
    let before = screens(&shell, &["undrift status --all-clusters", "undrift status --context sandbox-2"]).await;
    world.clusters[2].hang();
    insta::assert_snapshot!(before + &screens(&shell, &["undrift status --all-clusters"]).await);
}

#[tokio::test]
async fn the_responders_policy_is_enough() {
    let world = World::orders().await;
    assert_eq!(status(&responder(&world), 0).await["dead_letters"], 0);
}
