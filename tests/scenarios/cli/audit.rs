use serde_json::json;
use undrift_sandbox::{
    aws::{CLUSTER, REGION},
    faults::{Effect, Fault},
};

use super::*;
use crate::support::{accelerator_changes, hand_changes, rule_for, shell::redact_variable_text};

#[tokio::test]
async fn each_format_shows_the_drift_and_nothing_is_written() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    let clean = shell.transcript(&["undrift audit", "undrift audit -o json"]).await;

    // The function journals these two, and is held back from them.
    shell.run("undrift hold all --for 1h --reason test").await.exits(0);
    shift_weights(&world, 20, 80);
    turn_dial(&world, 0);
    world.deliver_one_at_a_time().await;
    shell.run("undrift release all").await.exits(0);
    world.operator.edit("CreateRule", &world.operator.listener("solo-shop", 80), rule_for("/admin", 50));

    let mark = world.mark();
    let formats = ["undrift audit", "undrift audit -n shop -o markdown", "undrift audit -n edge -o junit"];
    let drifted =
        shell.transcript(&formats).await + &shell.transcript(&["undrift audit httproute/shop/orders -o json"]).await;
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
    insta::assert_snapshot!(clean + &drifted);
}

#[tokio::test]
async fn every_drift_that_the_function_repairs_fails_an_audit() {
    let world = shop_and_edge().await.without_repair_limits().await;
    let (shell, declared) = (world.shell(), world.operator.normalized_state());
    let changes = [hand_changes::ALL.as_slice(), &accelerator_changes::ALL].concat();
    for change in changes.into_iter().flatten().step_by(5) {
        (change.make)(&world.operator);
        world.aws.settle();
        world.events.take();
        assert_ne!(shell.run("undrift audit -o json").await.exits(1).json()["plans"], json!([]), "{}", change.name);
        let repaired = shell.run("undrift repair --yes").await;
        if repaired.code != 0 {
            repaired.says("Run this again for the owners that were waiting");
            shell.run("undrift repair --yes").await.exits(0);
        }
        world.aws.settle();
        world.assert_state_is(&declared, change.name);
    }
}

#[tokio::test]
async fn it_needs_no_stack_no_table_and_no_kubeconfig() {
    let world = World::unseen(fixture("shop")).await;
    shift_weights(&world, 20, 80);
    let mut shell = world.shell();
    shell.run("UNDRIFT_STACK=not-there undrift audit").await.exits(1).says("1 with drift");

    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("dynamodb"));
    shell.run("undrift audit").await.exits(1).says("1 with drift").says("going on without holds");
    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("cloudformation"));
    shell.variables.retain(|name, _| name != "KUBECONFIG" && !name.ends_with("REGION"));
    let line = format!("undrift audit --cluster {CLUSTER} --region {REGION}");
    shell.run(&line).await.exits(1).says("1 with drift").says("cloudformation:DescribeStacks");
}

#[tokio::test]
async fn owners_are_chosen_as_in_kubectl() {
    let world = shop_and_edge().await;
    world
        .cluster
        .patch("HTTPRoute", "shop", "orders", json!({"metadata": {"labels": {"team": "orders"}}}))
        .await
        .unwrap();
    shift_weights(&world, 20, 80);
    let shell = world.shell();
    for (choice, checked, code) in [
        ("-n edge", 2, 0),
        ("-l team=orders", 1, 1),
        ("-n edge -A -l 'team in (orders, other)'", 1, 1),
        ("HTTPRoutes/orders -n shop", 1, 1),
        ("httproute.gateway.networking.k8s.io/shop/cart --context sandbox", 1, 0),
        ("servicenetwork/mesh", 1, 0),
    ] {
        assert_eq!(
            shell.run(&format!("undrift audit -o json {choice}")).await.exits(code).json()["checked"],
            checked,
            "{choice}"
        );
    }
}

#[tokio::test]
async fn a_failed_read_is_never_in_sync() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    for operation in ["ListServices", "ListTargetGroups", "ListRules", "ListTargets", "ListEndpointGroups"] {
        world.faults.clear();
        world.faults.add(Fault::new(Effect::Error(403)).caller("operator").operation(operation));
        let ran = shell.run("undrift audit -o json").await.exits(2).says(&format!(":{operation}"));
        assert_eq!(ran.json()["complete"], false);
    }
    shell.run("undrift audit -o junit").await.exits(2).says("<error");
}

#[tokio::test]
async fn colour_is_for_those_who_want_it_and_a_tag_cannot_inject_escape_codes() {
    let world = World::shop().await;
    let rule = json!({"httpMatch": {"headerMatches": [{"name": "a", "match": {"exact": "\u{1b}[2J\n```<b>"}}]}});
    world.operator.edit("UpdateRule", &world.operator.rule("orders-shop", 80, 1), json!({"match": rule}));
    let shell = world.shell();
    let coloured = shell.run("CLICOLOR_FORCE=1 undrift audit").await.exits(1).says("\u{1b}[31m");
    assert!(!coloured.out.contains("\u{1b}[2J"), "{coloured}");
    for line in ["undrift audit", "NO_COLOR=1 CLICOLOR_FORCE=1 undrift audit", "undrift audit -o junit"] {
        let ran = shell.run(line).await.exits(1);
        assert!(!ran.out.contains('\u{1b}') && ran.err.is_empty(), "{ran}");
    }
    let markdown = shell.run("undrift audit -o markdown").await;
    // One block for the owner, and one for the controllers.
    assert_eq!(markdown.out.lines().filter(|line| line.trim_start().starts_with("```")).count(), 4, "{markdown}");
}

#[tokio::test]
async fn explain_shows_the_resources_and_what_governs_them() {
    let world = shop_and_edge().await;
    world
        .set_policy(
            "rules:
  - {name: failover, classes: [traffic], principals: ['arn:aws:iam::*:role/failover'], action: ignore}
  - {namespaces: [shop], classes: [tags], action: audit}
budgets:
  - {owners: 2, per: 1h, classes: [routing]}",
        )
        .await;
    let shell = world.shell();
    shell.run("undrift hold namespace/edge --for 2h --reason 'region failover'").await.exits(0);
    let owners = ["httproute/shop/cart", "globalaccelerator/edge/web", "gateway/shop/mesh"];
    let lines = owners.map(|owner| format!("undrift explain {owner}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
}

#[tokio::test]
async fn the_readme_shows_what_audit_prints() {
    let world = example().await;
    let aws = &world.operator;
    let action = forward(&[(&aws.group("shop-cart-v1"), 0), (&aws.group("shop-cart-v2"), 100)]);
    aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
    let ran = world.shell().run("undrift audit").await.exits(1);
    let readme = std::fs::read_to_string(in_repository("README.md")).unwrap();
    assert!(
        redact_variable_text(&readme).contains(&redact_variable_text(&format!("$ undrift audit\n{}", ran.out))),
        "{ran}"
    );
}
