//! One of a stack's several clusters, and `--all-clusters`.

use serde_json::Value;
use undrift_sandbox::{
    aws::{ACCOUNT, REGION},
    faults::{Effect, Fault},
};

use super::*;

const HOLD_ALL: &str = "undrift hold all --for 1h --reason incident";
const OF_THE_SECOND: &str = "httproute/generated-0/c2-route-0";

fn members(items: &Value, member: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[member].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn each_way_to_name_an_additional_cluster_leads_to_its_own_holds_and_mode() {
    let world = three_clusters().await;
    let (plain, mut with_variables) = (world.shell(), Shell::offline());
    with_variables.variables.extend(world.env());
    for (shell, before, after) in [
        (&plain, "", "--cluster sandbox-3"),
        (&plain, "", "--context sandbox-3"),
        (&plain, "", "--cluster sandbox-3 --stack undrift-sandbox"),
        (&plain, "UNDRIFT_CLUSTER=sandbox-3", ""),
        (&with_variables, "", "--cluster sandbox-3"),
        (&with_variables, "UNDRIFT_CLUSTER=sandbox-3", ""),
    ] {
        let run = async |command: &str| shell.run(&format!("{before} {command} {after}")).await.exits(0);
        run(HOLD_ALL).await.says("--cluster sandbox-3 --region us-east-1 --stack undrift-sandbox");
        assert_eq!(holds_by_cluster(&world).await, ["sandbox-3 all"], "{before} {after}");
        assert_eq!(run("undrift status -o json").await.json()["clusters"][0]["mode"], "audit");
        run("undrift release all").await;
    }

    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("cloudformation"));
    with_variables.run(&format!("{HOLD_ALL} --all-clusters")).await.exits(0);
    assert_eq!(holds_by_cluster(&world).await.len(), 3);
    with_variables.run("undrift holds --cluster other").await.exits(2).says("cannot tell which stack watches other");
}

#[tokio::test]
async fn what_a_responder_sends_the_function_reaches_only_the_named_cluster() {
    let world = three_clusters().await;
    let (shell, flags) = (responder(&world), "--cluster sandbox-2 --stack undrift-sandbox");
    shell.run(&format!("{HOLD_ALL} {flags}")).await.exits(0).says("In sandbox-2: all is held");
    assert_eq!(holds_by_cluster(&world).await, ["sandbox-2 all"]);
    shell.run(&format!("undrift release all {flags}")).await.exits(0);

    world.misroute("c2-route-0");
    let id = world.deliver().await.only(OF_THE_SECOND, "repaired")["keep"].as_str().unwrap().to_owned();
    shell.run(&format!("undrift keep {id} --yes {flags}")).await.exits(0);
    assert_eq!(holds_by_cluster(&world).await, [format!("sandbox-2 {OF_THE_SECOND}")]);
    shell.run(&format!("{HOLD_ALL} --all-clusters")).await.exits(0);
    assert_eq!(holds_by_cluster(&world).await.len(), 1 + 3);
}

#[tokio::test]
async fn a_replay_is_for_one_cluster_unless_it_is_for_all() {
    let world = three_clusters().await;
    let (shell, mark) = (world.shell(), world.mark());
    for (route, flags) in [("c2-route-0", "--cluster sandbox-2"), ("c2-route-1", "--all-clusters")] {
        world.events.take();
        world.misroute(route);
        shell.save("event.json", world.events.take().remove(0).to_string());
        shell.run("undrift replay event.json --apply").await.exits(0).says("nothing to do").says("--all-clusters");
        shell.run(&format!("undrift replay event.json --apply {flags}")).await.exits(0).says("repaired");
    }
    assert_eq!(world.writes_since(mark), ["UpdateRule"; 2]);
}

#[tokio::test]
async fn a_hold_on_all_clusters_says_where_it_failed() {
    let world = three_clusters().await;
    let (shell, everywhere) = (world.shell(), format!("{HOLD_ALL} --all-clusters"));
    let refused = [
        "undrift hold namespace/shop --for 1h --reason x --all-clusters",
        "undrift hold all -n shop --for 1h --reason x --all-contexts",
        "undrift release httproute/shop/cart --all-contexts",
        "undrift holds --all-contexts --cluster sandbox",
        "undrift holds --all-contexts --all-clusters",
        "UNDRIFT_STACK=other undrift audit --all-clusters",
    ];
    let mut text = shell.transcript(&refused).await;
    assert_eq!(holds_by_cluster(&world).await, [""; 0]);

    let fault = Fault::new(Effect::Error(500)).caller("operator").operation("PutItem").containing("cluster#sandbox-2#");
    world.faults.add(fault);
    text += &shell.transcript(&[&everywhere]).await;
    assert_eq!(holds_by_cluster(&world).await, ["sandbox all", "sandbox-3 all"]);
    world.faults.clear();

    world.clusters.iter().for_each(|cluster| cluster.hang());
    let listing = "KUBECONFIG= undrift holds --all-clusters --stack undrift-sandbox";
    text +=
        &shell.transcript(&[&everywhere, listing, "undrift release all", "undrift release all --all-clusters"]).await;
    assert_eq!(holds_by_cluster(&world).await, [""; 0]);
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn an_audit_of_all_is_one_document_that_lists_a_cluster_that_is_down() {
    let world = three_clusters().await;
    let shell = world.shell();
    shell.run("undrift audit --all-clusters").await.exits(0);
    world.misroute("c2-route-0");
    let one_owner = shell.run(&format!("undrift audit {OF_THE_SECOND} --all-clusters -o json")).await.exits(1).json();
    assert_eq!(members(&one_owner["skipped"], "cluster"), ["sandbox", "sandbox-3"]);
    shell.run("undrift audit -n nowhere --all-clusters").await.exits(2).says("every cluster was skipped");

    world.clusters[2].refuse();
    let lines = ["text", "json", "markdown", "junit"].map(|format| format!("undrift audit --all-clusters -o {format}"));
    let text = shell.transcript(&lines.each_ref().map(String::as_str)).await;
    // Which of the concurrent reads fails first is left to chance.
    insta::assert_snapshot!(regex::Regex::new(r"cannot (list|get) \w+").unwrap().replace_all(&text, "cannot read"));
}

#[tokio::test]
async fn the_exports_of_the_journal_and_the_holds_name_each_cluster() {
    let world = three_clusters().await;
    let shell = world.shell();
    for cluster in ["sandbox-3", "sandbox"] {
        shell.run(&format!("{HOLD_ALL} --cluster {cluster}")).await.exits(0);
    }
    let holds = shell.run("undrift holds --all-clusters -o json").await.exits(0).json();
    assert_eq!(members(&holds["holds"], "cluster"), ["sandbox", "sandbox-3"]);
    assert_eq!(shell.run("undrift history --cluster sandbox-2 -o jsonl").await.exits(0).out, "");
    let lines = ["text", "jsonl", "csv"].map(|format| format!("undrift history --all-clusters -o {format}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
}

#[tokio::test]
async fn the_account_is_right_without_a_stack_and_costs_no_call_with_one() {
    let world = World::orders().await;
    for (line, calls) in [("undrift audit -o json", 0), ("UNDRIFT_STACK=not-there undrift audit -o json", 1)] {
        let mark = world.mark();
        let report = world.shell().run(line).await.exits(0).json();
        assert_eq!([&report["account"], &report["region"], &report["cluster"]], [ACCOUNT, REGION, "sandbox"]);
        assert_eq!(world.aws.calls_after(mark).iter().filter(|call| call.service == "sts").count(), calls, "{line}");
    }
}
