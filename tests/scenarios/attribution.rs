//! Who made a change, when events are late, lost or close together; and what the messages and the journal say of it.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    accelerators::{OWNER, dial, edge, set_dial},
    holds::BREAK_GLASS,
    orders::{NO_WRITES, ORDERS, SERVICE},
    support::{World, hand_changes::tear_down_orders, in_repository},
};

const BOT: Caller = Caller::IamUser;

impl World {
    async fn history(&self) -> Vec<Value> {
        let lines = self.shell().run("undrift history --output jsonl").await.exits(0).out;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[tokio::test]
async fn a_bots_change_does_not_explain_the_break_glass_value_that_follows_it() {
    let world = World::orders().await.with_break_glass();
    let mark = world.mark();
    world.shift_weights(BOT, 50, 50);
    world.shift_weights(BREAK_GLASS, 0, 100);
    let report = world.deliver_one_at_a_time().await;
    assert_eq!(report.verdicts(), ["deferred grace", "held hold"]);
    assert_eq!([&report.findings[0]["actor"], &report.findings[1]["actor"]], ["unknown", &BREAK_GLASS.arn()]);
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_break_glass_change_whose_event_is_lost_stays_since_the_history_has_it() {
    let world = edge().await.with_break_glass();
    set_dial(&world, BREAK_GLASS, 0);
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
    world.aws.catch_up_history();
    world.pass_minutes(20);
    assert_eq!(world.sweep().await.only(OWNER, "held")["actor"], BREAK_GLASS.arn());
    assert_eq!(dial(&world), 0.0);
}

#[tokio::test]
async fn where_the_history_cannot_be_read_grace_applies_and_a_late_event_offers_keep() {
    let world = edge().await.with_break_glass();
    world.faults.add(Fault::new(Effect::Error(403)).operation("LookupEvents"));
    set_dial(&world, BREAK_GLASS, 0);
    world.aws.catch_up_history();
    let late = world.events.take();
    assert_eq!(world.sweep().await.verdicts(), ["deferred grace"]);
    world.pass_minutes(20);
    assert_eq!(world.sweep().await.only(OWNER, "repaired")["actor"], "unknown");

    // The times in the table were moved back, so the event's must be too.
    let mut event = late[0].clone();
    let changed_at: jiff::Timestamp = event["detail"]["eventTime"].as_str().unwrap().parse().unwrap();
    event["detail"]["eventTime"] = (changed_at - std::time::Duration::from_mins(20)).to_string().into();
    world.deliver_these(vec![event]).await;
    let (message, id) = (world.messages("email").pop().unwrap(), late[0]["detail"]["eventID"].as_str().unwrap());
    assert!(message.contains(&BREAK_GLASS.arn()) && message.contains(&format!("undrift keep {id}")), "{message}");
    world.shell().run(&format!("undrift keep {id} --yes")).await.exits(0);
    assert_eq!(dial(&world), 0.0);
}

#[tokio::test]
async fn a_sweep_that_comes_before_the_event_names_the_actor_from_the_history_or_in_a_follow_up() {
    for is_in_the_history in [true, false] {
        let world = World::orders().await;
        world.shift_weights(Caller::Operator, 0, 1);
        let late = world.events.take();
        if is_in_the_history {
            world.aws.catch_up_history();
        }
        let actor = world.sweep().await.only(ORDERS, "repaired")["actor"].clone();
        assert_eq!(actor == Caller::Operator.arn(), is_in_the_history);

        world.deliver_these(late.clone()).await.assert_clean();
        let messages = world.messages("email");
        assert_eq!(messages.len(), if is_in_the_history { 1 } else { 2 });
        assert!(messages.last().unwrap().contains(&Caller::Operator.arn()));
        let id = late[0]["detail"]["eventID"].as_str().unwrap();
        world.shell().run(&format!("undrift adopt {ORDERS} --change {id}")).await.exits(0).says("weight: 1");
    }
}

#[tokio::test]
async fn a_teardown_is_notified_with_its_actor() {
    let world = World::orders().await;
    tear_down_orders(&world.operator);
    world.deliver_one_at_a_time().await;
    let messages = world.messages("email");
    for lost in ["service orders-shop", "target group shop/orders", "target group shop/orders-next"] {
        let named = format!("{lost} was missing\n  by:       {}", Caller::Operator.arn());
        assert_eq!(messages.iter().filter(|it| it.contains(&named)).count(), 1, "{messages:#?}");
    }
}

#[tokio::test]
async fn an_audit_with_no_stack_names_the_actor() {
    let world = World::orders().await;
    world.shift_weights(BOT, 0, 1);
    world.aws.catch_up_history();
    for service in ["cloudformation", "lambda", "dynamodb"] {
        world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service(service));
    }
    let report = world.shell().run("undrift audit --output json").await.exits(1).json();
    assert_eq!(report["findings"][0]["actor"], BOT.arn());
}

#[tokio::test]
async fn a_write_is_notified_although_kubernetes_fails_or_the_function_is_killed_straight_after_it() {
    for is_killed in [false, true] {
        let world = World::orders().await;
        world.shift_weights(Caller::Operator, 0, 1);
        let write = world.on("UpdateRule", if is_killed { Effect::KillAfter } else { Effect::PauseAfter });
        let outage = async {
            write.reached().await;
            world.faults.add(Fault::new(Effect::Error(500)).service("kubernetes"));
            write.resume();
        };
        _ = tokio::join!(world.function.invoke(world.events.take().remove(0)), outage);
        world.faults.clear();
        world.expire_locks();
        world.sweep().await;
        let messages = world.messages("email");
        let names_it = |it: &&String| it.contains(&Caller::Operator.arn()) && it.contains("undrift keep");
        assert_eq!(messages.iter().filter(names_it).count(), 1, "{messages:#?}");
    }
}

#[tokio::test]
async fn undeclared_auth_that_is_turned_off_is_notified_once_with_a_command_that_restores_it() {
    for is_swept_first in [true, false] {
        let world = World::orders().await;
        let set_auth =
            |to: &str| world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"authType": to}));
        set_auth("AWS_IAM");
        world.sweep().await.assert_clean();

        set_auth("NONE");
        let event = world.events.take();
        if is_swept_first {
            world.sweep().await;
        }
        world.deliver_these(event).await;
        world.sweep().await;
        let [message] = &world.messages("email")[..] else { panic!("{:#?}", world.messages("email")) };
        assert!(message.contains("update-service") && message.contains("--auth-type AWS_IAM"), "{message}");
        assert!(!message.contains("undrift repair"), "{message}");
    }
}

#[tokio::test]
async fn a_failover_that_the_example_policy_exempts_is_in_the_history_with_its_values_and_the_rule() {
    let world = edge().await;
    let example = std::fs::read_to_string(in_repository("infra/policy.example.yaml")).unwrap();
    world.set_policy(&example.replace("AWSReservedSSO_OnCall_*", "AWSReservedSSO_*")).await;
    set_dial(&world, Caller::Sso, 0);
    world.deliver().await.assert_clean();
    world.shell().run("undrift history").await.exits(0).says("policy:failover").says("100").says(&Caller::Sso.arn());
}

#[tokio::test]
async fn a_change_that_was_undone_before_its_event_came_is_journalled_with_all_three_values() {
    let world = edge().await;
    set_dial(&world, Caller::Operator, 30);
    set_dial(&world, Caller::Operator, 100);
    world.deliver_one_at_a_time().await.assert_clean();
    let history = world.history().await;
    let first = history.iter().find(|it| it["differences"][0]["live"].as_f64() == Some(30.0));
    let first = first.unwrap_or_else(|| panic!("{history:#?}"));
    let field = first["differences"][0]["field"].as_str().unwrap();
    assert_eq!([first["differences"][0]["desired"].as_f64(), first["previous"][field].as_f64()], [Some(100.0); 2]);
}
