//! `undrift-sandbox serve` as a black box: its env file, Lambda's Invoke, its log of calls, and SIGTERM.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    support::shell::Shell,
    tools::{Estate, assets, eventually, real_crds},
};

#[tokio::test]
async fn a_change_is_undone_from_outside_and_sigterm_leaves_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let (estate, env_file) = (Estate::of_examples(), folder.path().join("sandbox.env"));
    let mut server = Server::start(&estate, &env_file);
    let variables = server.variables(&env_file).await;
    let endpoint = variables["AWS_ENDPOINT_URL"].clone();
    let mut boto3 = estate.boto3(variables);

    let declared = boto3.ask("first_rules_action").await;
    boto3.ask("weights_changed").await;
    eventually("the rule is back", async || (boto3.ask("first_rules_action").await == declared).then_some(())).await;

    let report = boto3.ask("sweep").await;
    assert_eq!([&report["version"], &report["complete"], &report["findings"]], [&json!(1), &json!(true), &json!([])]);
    assert!(report["checked"].as_u64().unwrap() >= 3, "{report}");
    let update_by =
        |caller| json!({"service": "vpc-lattice", "operation": "UpdateRule", "caller": caller, "write": true});
    let mut writes = calls(&endpoint);
    writes.retain(|call| call["write"] == true && call["service"] == "vpc-lattice");
    // The sandbox builds the estate in the controller's name, before all else.
    writes.retain(|call| call["caller"] != "controller");
    assert_eq!(writes[writes.len() - 2..], [update_by("operator"), update_by("undrift")]);
    assert_eq!(writes.iter().filter(|call| call["caller"] == "undrift").count(), 1);

    assert!(server.has_processes());
    assert!(signal("TERM", server.0.id().into()));
    let status = eventually("the sandbox ends", async || server.0.try_wait().unwrap()).await;
    assert!(status.success(), "{status}");
    assert!(!server.has_processes(), "a process outlived the sandbox");
}

#[tokio::test]
async fn each_of_several_clusters_gets_the_routes_and_a_context() {
    let mut shell = Shell::offline();
    let env_file = shell.home.path().join("sandbox.env");
    let mut server = Server::spawn(Server::command(&env_file).args(["--clusters", "3", "--routes", "2"]));
    shell.variables.extend(server.variables(&env_file).await);
    for flag in ["--all-clusters", "--all-contexts"] {
        let status = shell.run(&format!("undrift status {flag} -o json")).await.exits(0).json();
        let clusters = status["clusters"].as_array().unwrap().iter();
        let found = Value::from_iter(clusters.map(|it| json!([it["cluster"], it["mode"], it["owners"]])));
        assert_eq!(found, json!([["sandbox", "enforce", 3], ["sandbox-2", "enforce", 3], ["sandbox-3", "enforce", 3]]));
    }
    assert!(signal("TERM", server.0.id().into()));
    eventually("the sandbox ends", async || server.0.try_wait().unwrap()).await;
}

/// It leads a process group, in which all that it starts can be found.
struct Server(Child);

impl Server {
    fn command(env_file: &Path) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_undrift-lambda")).with_file_name("undrift-sandbox");
        let mut command = Command::new(binary);
        command.arg("serve").arg("--env-file").arg(env_file);
        command
    }

    fn start(estate: &Estate, env_file: &Path) -> Self {
        let mut command = Self::command(env_file);
        command.arg("--real-cluster").arg(assets());
        if let Some(crds) = real_crds() {
            command.arg("--crds").arg(crds);
        }
        for file in &estate.files {
            command.arg("--manifests").arg(file);
        }
        Self::spawn(&mut command)
    }

    fn spawn(command: &mut Command) -> Self {
        Self(command.process_group(0).spawn().expect("`cargo build --workspace` has built undrift-sandbox"))
    }

    async fn variables(&mut self, env_file: &Path) -> BTreeMap<String, String> {
        eventually("the env file is written", async || {
            assert_eq!(self.0.try_wait().unwrap(), None, "the sandbox ended");
            let text = std::fs::read_to_string(env_file).ok()?;
            Some(text.lines().map(|line| line.split_once('=').unwrap()).map(|(k, v)| (k.into(), v.into())).collect())
        })
        .await
    }

    fn group(&self) -> i64 {
        -i64::from(self.0.id())
    }

    fn has_processes(&self) -> bool {
        signal("0", self.group())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.has_processes() {
            signal("KILL", self.group());
        }
        let _ = self.0.wait();
    }
}

/// Whether there was a process to send it to.
fn signal(name: &str, target: i64) -> bool {
    let kill = format!("kill -s {name} -- {target}");
    Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status().unwrap().success()
}

fn calls(endpoint: &str) -> Vec<Value> {
    let mut stream = TcpStream::connect(endpoint.strip_prefix("http://").unwrap()).unwrap();
    stream.write_all(b"GET /_sandbox/calls HTTP/1.0\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}
