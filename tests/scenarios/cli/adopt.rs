//! What `adopt` prints. `tests/e2e/adopt.rs` applies it to a real API server.

use super::*;
use crate::support::{hand_changes, shell::redact_variable_text};

#[tokio::test]
async fn it_prints_the_smallest_edit_and_lists_what_no_edit_can_say() {
    let world = shop_and_edge().await;
    let (shell, aws) = (world.shell(), &world.operator);
    shift_weights(&world, 1, 80);
    aws.edit("UpdateTargetGroup", &aws.group("shop-solo"), json!({"healthCheck": {"enabled": true, "path": "/ready"}}));
    turn_dial(&world, 25);
    accelerator_changes::edit(aws, "UpdateAccelerator", &aws.accelerator("edge/web"), json!({"Enabled": false}));

    let (mark, objects) = (world.mark(), world.cluster.objects().await.unwrap());
    let lines = [
        "undrift adopt httproute/shop/orders",
        "undrift adopt httproute/shop/orders -o kubectl",
        "undrift adopt httproute/shop/solo",
        "undrift adopt globalaccelerator/edge/web -o json",
        "undrift adopt httproute/shop/cart",
        "undrift adopt httproute/shop/cart --change 123",
    ];
    insta::assert_snapshot!(shell.transcript(&lines).await);
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
    assert_eq!(world.cluster.objects().await.unwrap(), objects);
}

#[tokio::test]
async fn the_commands_in_a_notification_run_as_they_stand() {
    let world = World::shop().await;
    let mut shell = world.shell();
    shift_weights(&world, 20, 80);
    let from_live = shell.run("undrift adopt httproute/shop/orders").await.exits(0).says("weight: 80");
    world.deliver().await.only(ORDERS, "repaired");

    let message: serde_json::Value = serde_json::from_str(&world.aws.published().pop().unwrap().message).unwrap();
    let email = message["email"].as_str().unwrap();
    let command = |start| email.lines().find_map(|line| line.find(start).map(|at| &line[at..])).expect(email);
    shell.variables.retain(|name, _| name != "KUBECONFIG" && !name.ends_with("REGION"));
    assert_eq!(shell.run(command("undrift adopt")).await.exits(0).out, from_live.out);
    shell.run(&format!("{} --yes", command("undrift keep"))).await.exits(0);
    world.sweep().await.only(ORDERS, "held");
}

#[tokio::test]
async fn each_kind_of_drift_is_either_adopted_or_listed() {
    let world = shop_and_edge().await.without_repair_limits().await;
    let (shell, mut listing) = (world.shell(), String::new());
    for change in [hand_changes::ALL.as_slice(), &accelerator_changes::ALL].concat().into_iter().flatten() {
        (change.make)(&world.operator);
        world.aws.settle();
        let report = shell.run("undrift audit -o json").await.json();
        let owner = report["findings"][0]["owner"].as_str().unwrap();
        let adoption = shell.run(&format!("undrift adopt {owner} -o json")).await.json();
        let (edits, left) = (adoption["edits"].as_array().unwrap(), adoption["left"].as_array().unwrap());
        assert!(!edits.is_empty() || !left.is_empty(), "{}: {report:#}", change.name);
        let reasons = std::collections::BTreeSet::from_iter(left.iter().map(|it| it["reason"].as_str().unwrap()));
        listing += &format!("{}: {} edited\n", change.name, edits.len());
        listing.extend(reasons.iter().map(|reason| format!("    {reason}\n")));
        world.deliver_one_at_a_time().await;
        world.aws.settle();
    }
    insta::assert_snapshot!(redact_variable_text(&listing));
}

#[tokio::test]
async fn no_kind_of_drift_shows_json_or_a_backends_id_in_a_plan_or_a_message() {
    let world = shop_and_edge().await.without_repair_limits().await;
    let (shell, mut subjects) = (world.shell(), String::new());
    let changes =
        [hand_changes::ROUTING, hand_changes::TARGETS, accelerator_changes::LISTENERS, accelerator_changes::GROUPS];
    // A backend that has been deleted is known only by its id.
    for change in changes.into_iter().flatten().filter(|it| !it.name.ends_with("group_deleted")) {
        let sent = world.aws.published().len();
        (change.make)(&world.operator);
        world.aws.settle();
        let audit = shell.run("undrift audit").await.exits(1).out;
        world.deliver_one_at_a_time().await;
        world.aws.settle();
        let messages = world.aws.published_after(sent);
        // Of several calls in one second, none may be blamed.
        let subject = messages[0].subject.as_ref().unwrap().replace("your change", "a change");
        subjects += &format!("{}: {subject}\n", change.name);
        let emails = messages
            .iter()
            .map(|it| it.message.parse::<serde_json::Value>().unwrap()["email"].as_str().unwrap().to_owned());
        for line in String::from_iter(emails.chain([audit])).lines() {
            let is_plain = !line.contains("tg-") && !line.contains("{\"") && !line.contains(":loadbalancer/");
            assert!(is_plain && line.len() < 200, "{}: {line}", change.name);
        }
    }
    insta::assert_snapshot!(redact_variable_text(&subjects));
}

#[tokio::test]
async fn drift_that_the_policy_ignores_is_adopted_too() {
    let world = World::shop().await;
    world.set_policy("rules: [{classes: [traffic], action: ignore}]").await;
    shift_weights(&world, 20, 80);
    world.shell().run("undrift adopt httproute/shop/orders").await.exits(0).says("weight: 80");
}
