//! The guide's `make deploy` and `make undeploy`, as they are written, with the real Cargo, SAM CLI and kubectl.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
};

use serde_json::{Value, json};
use tokio::process::Command;
use undrift_sandbox::{Mode, Options};

use super::{guide::TESTED_PAGES, page::Commands, read};
use crate::{
    support::{World, in_repository, shell::Shell},
    tools::{Script, assets, on_a_real_cluster, required},
};

const STACK: &str = "us-east-1/undrift-prod";
const FORWARDER: &str = "us-west-2/undrift-prod-forwarder-us-east-1";
/// What could lead to a real account, change what is deployed, or make Cargo build again.
const NOT_INHERITED: [&str; 13] = [
    "AWS_",
    "UNDRIFT",
    "SAM_",
    "MAKE",
    "CARGO_PKG_",
    "CARGO_MANIFEST_",
    "OUT_DIR",
    "CLUSTER",
    "STACK",
    "CONTEXT",
    "MODE",
    "ARCH",
    "PARAMETERS",
];

/// A checkout after `make build`, with credentials for `sam_account.py`.
struct Checkout {
    shell: Shell,
    account: Script,
}

impl Checkout {
    async fn new(clusters: [(&str, &World); 3]) -> Self {
        let mut shell = Shell::offline();
        let is_inherited = |(name, _): &(String, String)| !NOT_INHERITED.iter().any(|it| name.starts_with(it));
        shell.variables = BTreeMap::from_iter(env::vars().filter(is_inherited));
        let path = format!("{}:{}", assets().display(), shell.variables["PATH"]);
        let own = [
            ("PATH", path.as_str()),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("SAM_CLI_POLL_DELAY", "0.1"),
        ];
        shell.variables.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let mut account = Script::spawn(
            Command::new(required("UNDRIFT_SAM_PYTHON"))
                .args(["-B", "tests/e2e/sam_account.py"])
                .args(clusters.map(|(name, world)| format!("{name}={}", world.cluster.kubeconfig().display())))
                .current_dir(in_repository("."))
                .env_clear()
                .envs(&shell.variables),
        );
        let variables = account.ask("state").await["variables"].take();
        shell.variables.extend(serde_json::from_value::<BTreeMap<_, _>>(variables).unwrap());
        Self { shell, account }
    }

    /// Returns what the account and the clusters have then.
    async fn run(&mut self, command: &str, expected_output: &str) -> Value {
        let line = format!("cd '{}' && {command}", in_repository(".").display());
        self.shell.run(&line).await.exits(0).says(expected_output);
        self.account.ask("state").await
    }
}

/// The objects in these files of `infra/`, as `sam_account.py` lists them.
fn rbac_in(files: &[&str]) -> Value {
    let objects = files.iter().flat_map(|file| undrift_core::yaml::documents(&read(&format!("infra/{file}"))).unwrap());
    let name = |it: Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap());
    json!(BTreeSet::from_iter(objects.filter(|it| it["kind"] != "Namespace").map(|it| name(it).to_lowercase())))
}

#[tokio::test]
#[ignore = "`make test-build` runs it, after `make build`"]
async fn install_upgrade_remove_enforce_and_add_clusters() {
    let start = || World::start(Options { mode: Mode::Audit, ..on_a_real_cluster() });
    let (prod, blue, green) = tokio::join!(start(), start(), start());
    let mut checkout = Checkout::new([("prod", &prod), ("blue", &blue), ("green", &green)]).await;
    let guide = &mut Commands::that_deploy(&TESTED_PAGES);
    let auditing = rbac_in(&["rbac.yaml", "rbac-controller.yaml"]);
    let enforcing = rbac_in(&["rbac.yaml", "rbac-controller.yaml", "rbac-enforce.yaml"]);
    assert_eq!(checkout.account.ask("state").await["rbac"], json!({"prod": [], "blue": [], "green": []}));

    let installed = checkout.run(&guide.next("NotificationEmail"), "is running for prod in audit mode").await;
    assert_eq!(installed["stacks"][STACK]["Mode"], "audit");
    for stack in [STACK, FORWARDER] {
        assert_eq!(installed["stacks"][stack]["NotificationEmail"], "platform@example.com", "{installed:#}");
    }
    assert_eq!((&installed["stacks_with_the_build"], &installed["rbac"]["prod"]), (&json!([STACK]), &auditing));
    assert_eq!(installed["upload_folders"], json!(["/artifacts/undrift-prod"]));

    assert_eq!(checkout.run(&guide.next("make deploy"), "No changes to deploy").await, installed);

    let removed = checkout.run(&guide.next("make undeploy"), "Kept: the table").await;
    assert_eq!((&removed["stacks"], &removed["rbac"]["prod"]), (&json!({}), &json!([])));
    assert_eq!(removed["upload_folders"], json!([]));

    let enforced = checkout.run(&guide.next("MODE=enforce"), "is running for prod in enforce mode").await;
    assert_eq!((&enforced["stacks"][STACK]["Mode"], &enforced["rbac"]["prod"]), (&json!("enforce"), &enforcing));

    let fleet = checkout.run(&guide.next("AdditionalClusters"), "blue in enforce mode, green in audit mode").await;
    assert_eq!(fleet["stacks"][STACK]["AdditionalClusters"], "blue:enforce,green");
    assert_eq!(fleet["stacks_with_the_build"], json!([STACK]));
    assert_eq!(fleet["rbac"], json!({"prod": enforcing, "blue": enforcing, "green": auditing}));
}
