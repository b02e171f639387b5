//! `--all-contexts`.

use serde_json::Value;
use undrift_sandbox::{
    aws::{ACCOUNT, OTHER_ACCOUNT, REGION},
    faults::{Effect, Fault},
};

use super::{status::screens, *};

/// Nothing listens there.
const DEAD: &str = "https://127.0.0.1:1";
const HOLD_ALL: &str = "undrift hold all --for 1h --reason incident --all-contexts";

fn arn(account: &str, cluster: &str) -> String {
    format!("arn:aws:eks:{REGION}:{account}:cluster/{cluster}")
}

struct Context {
    name: &'static str,
    /// The name of its cluster's entry.
    entry: String,
    cluster: Value,
    exec: Value,
}

impl Context {
    fn to(world: &World, cluster: usize, name: &'static str, entry: String) -> Self {
        let own: Value = serde_json::from_slice(&std::fs::read(world.clusters[cluster].kubeconfig()).unwrap()).unwrap();
        let status = json!({"token": own["users"][0]["user"]["token"]});
        let reply =
            json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status});
        Self { name, entry, cluster: own["clusters"][0]["cluster"].clone(), exec: Value::Null }
            .running(&format!("echo '{reply}'"))
    }

    fn dead(name: &'static str, entry: String) -> Self {
        Self { name, entry, cluster: json!({"server": DEAD}), exec: Value::Null }.running("false")
    }

    fn running(mut self, script: &str) -> Self {
        self.exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "sh",
            "args": ["-c", script],
            "interactiveMode": "Never",
        });
        self
    }

    fn with_profile_variable(mut self, profile: &str) -> Self {
        self.exec["env"] = json!([{"name": "AWS_PROFILE", "value": profile}]);
        self
    }

    fn with_profile_argument(mut self, profile: &str) -> Self {
        self.exec["args"].as_array_mut().unwrap().extend([json!("--profile"), json!(profile)]);
        self
    }
}

/// With a profile for each of two callers.
fn with_contexts(mut shell: Shell, contexts: &[Context]) -> Shell {
    let each = |item: fn(&Context) -> Value| Vec::from_iter(contexts.iter().map(item));
    let kubeconfig = json!({
        "contexts": each(|it| json!({"name": it.name, "context": {"cluster": it.entry, "user": it.name}})),
        "clusters": each(|it| json!({"name": it.entry, "cluster": it.cluster})),
        "users": each(|it| json!({"name": it.name, "user": {"exec": it.exec}})),
    });
    shell.save("kubeconfig", kubeconfig.to_string());
    let profile = |caller: Caller| {
        let (name, key, secret) = (caller.name(), caller.access_key(), caller.secret_key());
        format!("[profile {name}]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n")
    };
    shell.save("config", [Caller::Sso, Caller::IamUser].map(profile).concat());
    let files = [("KUBECONFIG", "kubeconfig"), ("AWS_CONFIG_FILE", "config")];
    shell.variables.extend(files.map(|(name, file)| (name.to_owned(), file.to_owned())));
    shell
}

#[tokio::test]
async fn each_cluster_counts_once_with_its_own_profile_and_the_rest_are_listed() {
    let world = three_clusters().await;
    let contexts = [
        Context::to(&world, 0, "expired", arn(ACCOUNT, "sandbox")).with_profile_variable("gone"),
        Context::to(&world, 0, "first", format!("sandbox.{REGION}.eksctl.io")),
        Context::to(&world, 0, "first-again", "sandbox".to_owned()),
        Context::to(&world, 1, "second", arn(ACCOUNT, "sandbox-2")).with_profile_variable("sso"),
        Context::to(&world, 2, "third", "sandbox-3".to_owned()).with_profile_argument("iam-user"),
        Context::dead("kind", "kind-dev".to_owned()),
        Context::dead("unwatched", "arn:aws:eks:eu-west-1:111122223333:cluster/lab".to_owned()),
    ];
    let shell = with_contexts(world.shell(), &contexts);
    let lines = [
        HOLD_ALL,
        "undrift holds --all-contexts",
        "undrift release all --all-contexts",
        "undrift status --all-contexts",
    ];
    let text = screens(&shell, &lines).await;
    let audit = shell.run("undrift audit --all-contexts -o json").await.exits(2).json();
    assert_eq!((audit["clusters"].as_array().unwrap().len(), &audit["complete"]), (3, &json!(false)), "{audit}");
    assert_eq!([&audit["unreachable"][0]["region"], &audit["skipped"][0]["context"]], ["eu-west-1", "kind"]);
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_hold_never_lands_on_a_cluster_of_the_same_name_in_another_account() {
    let world = three_clusters().await;
    let contexts = [
        Context::dead("by-arn", arn(OTHER_ACCOUNT, "sandbox")),
        Context::dead("by-eksctl", format!("sandbox-2.{REGION}.eksctl.io")),
        Context::dead("expired", arn(OTHER_ACCOUNT, "prod")).with_profile_variable("gone"),
        Context::to(&world, 2, "third", arn(ACCOUNT, "sandbox-3")),
    ];
    let shell = with_contexts(world.shell(), &contexts);
    let text = shell.transcript(&[HOLD_ALL, "undrift hold all --for 1h --reason incident --context by-arn"]).await;
    assert_eq!(holds_by_cluster(&world).await, ["sandbox-3 all"]);
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_responder_who_may_not_list_stacks_reaches_a_stack_through_the_context_of_its_first_cluster() {
    let world = three_clusters().await;
    let shell = responder(&world);
    // As IAM does for a policy that names one stack.
    let denial = || Fault::new(Effect::Error(403)).caller("sso").service("cloudformation");
    world.faults.add(denial().containing("undrift-sandbox-"));
    world.faults.add(denial().ending_with("Version=2010-05-15"));
    shell.run("undrift holds --cluster sandbox-2").await.exits(2).says("pass --stack");
    shell.run(HOLD_ALL).await.exits(0);
    assert_eq!(holds_by_cluster(&world).await.len(), 3);
}

#[tokio::test]
async fn a_token_command_that_never_ends_holds_up_no_other_cluster() {
    let world = three_clusters().await;
    // It ends with the test, which removes its working directory.
    let waiting = "while [ -e kubeconfig ]; do sleep 1; done";
    let contexts = [
        Context::to(&world, 0, "stuck", arn(ACCOUNT, "sandbox")).running(waiting),
        Context::to(&world, 1, "second", arn(ACCOUNT, "sandbox-2")),
    ];
    let shell = with_contexts(world.shell(), &contexts);
    let audit = shell.run("undrift audit --all-contexts --timeout 15s -o json").await.exits(2).json();
    assert_eq!([&audit["clusters"][0]["cluster"], &audit["unreachable"][0]["context"]], ["sandbox-2", "stuck"]);
}
