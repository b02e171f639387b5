//! `undrift keep`, and the rights that a responder needs for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{Mode, aws::Caller, stack::Stack};

use super::{ORDERS, repairs_since, shift_weights, turn_dial};
use crate::{
    accelerators::{OWNER, dial, edge},
    support::{
        World,
        accelerator_changes::{edit, listener},
        respond,
    },
};

/// The first command of the latest message.
fn first_offer(world: &World) -> String {
    let message = world.messages("email").pop().unwrap();
    message.lines().map(str::trim).find(|line| line.starts_with("undrift ")).expect(&message).to_owned()
}

#[tokio::test]
async fn the_first_command_in_a_reverts_message_makes_the_weights_stay() {
    let world = World::orders().await;
    let rule = || world.operator.rule("orders-shop", 80, 1)["action"].take();
    shift_weights(&world, 0, 1);
    let failed_over = rule();
    world.deliver().await.only(ORDERS, "repaired");
    let (command, mark) = (first_offer(&world), world.mark());

    world.shell().run(&format!("{command} --dry-run")).await.exits(0).says("Then undrift would write");
    world.shell().run(&format!("{command} </dev/null")).await.exits(2).says("--yes");
    assert_eq!((repairs_since(&world, mark).len(), world.held_scopes().await.len()), (0, 0));

    world.shell().run(&format!("{command} --yes")).await.exits(0);
    assert_eq!(rule(), failed_over);
    for minutes in [0, 600, 20] {
        world.pass_minutes(minutes);
        world.sweep().await;
    }
    assert_eq!((rule(), repairs_since(&world, mark)), (failed_over, vec!["UpdateRule".to_owned()]));
}

#[tokio::test]
async fn a_responder_with_only_the_managed_policy_can_hold_keep_and_release() {
    let world = edge().await;
    let actions = Stack::deploy(Mode::Enforce, &BTreeMap::new()).unwrap().responders_actions();
    assert!(!actions.iter().any(|it| ["Put", "Update", "Delete"].iter().any(|verb| it.contains(verb))), "{actions:?}");
    world.aws.grant_to(Caller::Sso, actions);
    turn_dial(&world, 0);
    let id = world.deliver().await.only(OWNER, "repaired")["keep"].as_str().unwrap().to_owned();

    let shell = world.shell_of(Caller::Sso);
    shell.run(&format!("undrift keep {} --yes", &id[..6])).await.exits(0);
    assert_eq!(dial(&world), 0.0);
    shell.run("undrift hold all --for 1h --reason incident").await.exits(0);
    shell.run("undrift holds").await.exits(0).says(OWNER).says("incident").says(&Caller::Sso.arn());
    shell.run(&format!("undrift release all; undrift release {OWNER}")).await.exits(0);
    world.sweep().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn the_function_takes_keep_as_an_action_and_refuses_what_it_has_not_reverted() {
    let world = edge().await;
    turn_dial(&world, 0);
    let id = world.deliver().await.only(OWNER, "repaired")["keep"].clone();
    let keep = async |change| world.function.invoke(json!({"action": "keep", "change": change, "by": "me"})).await;
    for (change, expected) in [("zzzzzzzz", "undrift history"), ("z", "too short")] {
        let error = keep(json!(change)).await.unwrap_err();
        assert!(error.error_type == "Refused" && format!("{error:?}").contains(expected), "{error:?}");
    }
    assert_eq!(world.held_scopes().await.len(), 0);
    assert_eq!(keep(id).await.unwrap()["findings"][0]["outcome"], "held");
    assert_eq!((dial(&world), world.held_scopes().await), (0.0, vec![json!(OWNER)]));
}

#[tokio::test]
async fn the_hold_from_keep_does_not_shield_auth_that_is_turned_off() {
    let world = World::shop().await;
    world.operator.edit("UpdateRule", &world.operator.rule("cart-shop", 80, 1), json!({"action": respond(503)}));
    world.deliver().await;
    world.shell().run(&format!("{} --yes", first_offer(&world))).await.exits(0);
    world.events.take();
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
    assert_eq!(world.deliver().await.verdicts(), ["repaired default", "held hold"]);
    assert_eq!(world.operator.service("cart-shop")["authType"], "AWS_IAM");
    let message = world.messages("email").pop().unwrap();
    assert!(message.contains("then make the change again:\nundrift hold httproute/shop/cart"), "{message}");
}

#[tokio::test]
async fn a_failover_of_two_calls_is_kept_whole() {
    let world = edge().await;
    let standby = || world.operator.endpoint_group(&listener(&world.operator, "TCP", 80), "eu-west-1");
    edit(&world.operator, "UpdateEndpointGroup", &standby(), json!({"TrafficDialPercentage": 100}));
    world.deliver().await.only(OWNER, "repaired");
    turn_dial(&world, 0);
    world.deliver().await.only(OWNER, "repaired");
    world.shell().run(&format!("{} --yes", first_offer(&world))).await.exits(0).says("eu-west-1");
    assert_eq!((dial(&world), standby()["TrafficDialPercentage"].as_f64()), (0.0, Some(100.0)));
}

#[tokio::test]
async fn a_kept_change_stays_one_change_with_one_actor_and_needs_no_further_message() {
    let world = World::orders().await;
    let shell = world.shell();
    shift_weights(&world, 0, 1);
    let revert = world.deliver().await.only(ORDERS, "repaired").clone();
    shell.run(&format!("{} --yes", first_offer(&world))).await.exits(0);
    let status = shell.run("undrift status -o json").await.exits(1).json();
    assert_eq!(status["clusters"][0]["open_drift"]["owners"], json!([ORDERS]));

    let held = world.sweep().await.only(ORDERS, "held").clone();
    assert_eq!((&held["actor"], &held["change"]), (&revert["actor"], &revert["change"]));
    assert_eq!(world.messages("email").len(), 2);
    let lines = ["undrift history", "undrift history --summary -o csv"];
    insta::assert_snapshot!(shell.transcript(&lines).await);

    shell.run(&format!("undrift release {ORDERS}")).await.exits(0);
    assert_eq!(world.sweep().await.only(ORDERS, "repaired")["actor"], revert["actor"]);
    shell.run("undrift history --summary").await.exits(0).says("1 difference,").says("1 put back, 0 not");
    world.assert_sweep_is_clean().await;
    shell.run("undrift status").await.exits(0);
}

#[tokio::test]
async fn an_owner_in_place_of_the_id_gets_the_command_and_no_write() {
    let world = edge().await;
    let (shell, by_owner) = (world.shell(), format!("undrift keep {OWNER} --yes"));
    shell.run(&by_owner).await.exits(2).says("is an owner").says("undrift hold");
    turn_dial(&world, 0);
    world.deliver().await.only(OWNER, "repaired");
    shell.run(&by_owner).await.exits(2).says(&first_offer(&world));
    assert_eq!((dial(&world), world.held_scopes().await.len()), (100.0, 0));
}

#[tokio::test]
async fn a_kept_moves_message_offers_only_to_adopt_it() {
    let world = edge().await;
    for outcome in ["repaired", "held"] {
        turn_dial(&world, 0);
        world.deliver().await.only(OWNER, outcome);
    }
    let message = world.messages("email").pop().unwrap();
    let offers = Vec::from_iter(message.lines().filter(|line| line.starts_with("undrift ")));
    assert!(!message.contains("for now") && matches!(offers[..], [it] if it.starts_with("undrift adopt")), "{message}");
    world.shell().run("undrift holds").await.exits(0).says("traffic move at").says("undrift history");
}

#[tokio::test]
async fn the_same_value_on_another_resource_is_still_told() {
    let world = World::orders().await;
    let tag = |resource: &Value| world.operator.edit("TagResource", resource, json!({"tags": {"a": "b"}}));
    tag(&world.operator.service("orders-shop"));
    world.deliver().await.only(ORDERS, "repaired");
    tag(&world.operator.listener("orders-shop", 80));
    world.shell().run(&format!("{} --yes", first_offer(&world))).await.exits(0);
    world.deliver().await;
    let message = world.messages("email").pop().unwrap();
    assert!(message.contains("listener HTTP:80 was modified") && !message.contains("orders-shop was"), "{message}");
}

#[tokio::test]
async fn the_policy_takes_a_kept_value_for_its_actors_however_late_the_event_was() {
    for minutes_late in [0, 3] {
        let world = World::orders().await;
        let service = || world.operator.service("orders-shop");
        world.console(Caller::Sso).edit("TagResource", &service(), json!({"tags": {"a": "b"}}));
        world.pass_minutes(minutes_late);
        world.deliver().await.only(ORDERS, "repaired");
        world.shell().run(&format!("{} --yes", first_offer(&world))).await.exits(0);
        assert_eq!(world.sweep().await.only(ORDERS, "held")["actor"], Caller::Sso.arn());

        world
            .set_policy(&format!("rules: [{{principals: ['{}'], action: ignore}}]", Caller::Sso.role_arn().unwrap()))
            .await;
        world.shell().run(&format!("undrift release {ORDERS}")).await.exits(0);
        world.pass_minutes(30);
        let mark = world.mark();
        world.sweep().await.assert_clean();
        assert_eq!(repairs_since(&world, mark), [""; 0]);
    }
}

#[tokio::test]
async fn the_same_extra_target_in_another_group_is_still_told() {
    let world = World::orders().await;
    let register = |group| {
        let targets = json!({"targets": [{"id": "10.0.0.9", "port": 80}]});
        world.operator.edit("RegisterTargets", &world.operator.group(group), targets);
    };
    register("shop-orders");
    world.deliver().await.only(ORDERS, "repaired");
    register("shop-orders-next");
    world.shell().run(&format!("{} --yes", first_offer(&world))).await.exits(0);
    world.deliver().await;
    let message = world.messages("email").pop().unwrap();
    assert!(message.contains("orders-next") && message.contains("outcome:  held"), "{message}");
}
