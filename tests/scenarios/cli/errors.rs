//! Finding the cluster, and saying why that failed.

use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use super::*;
use crate::support::shell::Shell;

#[tokio::test]
async fn an_error_names_its_cause_and_its_remedy() {
    let world = World::shop().await;
    let lines = [
        "undrift audit httproute/shop/kart",
        "undrift audit httprout/shop/cart",
        "undrift audit cart",
        "undrift audit -n shopp",
        "undrift audit --context other",
        "undrift audit --cluster other",
        "undrift audit --stack other",
        "undrift audit --profile other",
        "UNDRIFT_STACK=other undrift holds",
        "KUBECONFIG= undrift audit",
        "undrift release all -n shop",
        "UNDRIFT_CLUSTER= UNDRIFT_TABLE=staging undrift repair --yes",
        "AWS_ACCESS_KEY_ID= undrift audit",
        "AWS_ACCESS_KEY_ID=UNKNOWN undrift audit",
        "AWS_ACCESS_KEY_ID=SANDBOXSSO KUBECONFIG= undrift audit --cluster sandbox",
    ];
    let mut text = world.shell().transcript(&lines).await;

    let (mut shell, line) = (world.shell_of(Caller::Undrift), ["undrift audit httproute/shop/cart --cluster sandbox"]);
    shell.variables.remove("KUBECONFIG");
    let is_needed = |name: &str| ["UNDRIFT_TABLE", "UNDRIFT_CLUSTER"].contains(&name);
    shell.variables.extend(world.function.variables().into_iter().filter(|(name, _)| is_needed(name)));
    for denied in [
        Fault::new(Effect::Error(403)).containing("endpointslices"),
        Fault::new(Effect::Error(403)).operation("ListRules"),
    ] {
        world.faults.clear();
        world.faults.add(denied);
        text += &shell.transcript(&line).await;
    }
    assert_eq!(text.matches("[exit 2]").count(), lines.len() + 2, "{text}");
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_profile_beats_the_keys_in_the_environment() {
    let world = World::shop().await;
    let (mut shell, admin) = (world.shell(), Caller::Sso);
    let keys = format!("aws_access_key_id = {}\naws_secret_access_key = {}", admin.access_key(), admin.secret_key());
    shell.save("config", format!("[profile admin]\nregion = us-east-1\n{keys}\n"));
    shell.variables.retain(|name, _| !name.ends_with("REGION"));
    shell.run("AWS_CONFIG_FILE=config undrift hold all --for 1h --reason test --profile admin").await.exits(0);
    world.shell().run("undrift holds").await.says("admin@example.com");
}

#[tokio::test]
async fn a_context_for_another_cluster_is_never_compared_with_this_one() {
    let (world, other) = (World::shop().await, example().await);
    let mut shell = world.shell();
    shell.variables.insert("KUBECONFIG".to_owned(), other.cluster.kubeconfig().display().to_string());
    shell.run("undrift audit --context sandbox").await.exits(2).says("leads to another cluster");
    shell.run("undrift audit --cluster sandbox").await.exits(0);
}

#[tokio::test]
async fn the_variables_of_the_sandbox_are_enough() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let mut shell = Shell::offline();
    shell.variables.extend(world.env());
    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("cloudformation"));
    shell.run("undrift repair --yes").await.exits(0).says("repaired");
}

#[tokio::test]
async fn help_and_completions_need_nothing() {
    let shell = Shell::offline();
    for name in ["bash", "zsh", "fish"] {
        shell.run(&format!("undrift completion {name}")).await.exits(0).says("canary");
    }
    insta::assert_snapshot!(shell.transcript(&["undrift --help", "undrift audti"]).await);
}
