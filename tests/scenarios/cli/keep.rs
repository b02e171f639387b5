//! `undrift keep`, and the rights that a responder needs for it.

use std::collections::BTreeMap;

use serde_json::json;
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

    world.shell().run(&format!("{command} --dry-run")).await.exits(0).says("Then undrift would:");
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
