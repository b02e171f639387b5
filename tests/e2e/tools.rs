//! The programs and the data that these tests take from outside.

use std::{
    collections::BTreeMap,
    env,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};
use undrift_sandbox::{Backend, Options, manifests};

use crate::support::{World, in_repository};

/// Examples of the controller's that load together.
const EXAMPLES: [&str; 11] = [
    "my-hotel-gateway-multi-listeners",
    "rate-route-path",
    "parking",
    "review",
    "inventory-route",
    "inventory-ver1",
    "greeter-grpc-route",
    "greeter-grpc-server",
    "my-gateway-tls-passthrough",
    "tlsroute-nginx",
    "nginx-server-tls-passthrough",
];

pub fn required(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is not set; `make test` sets it")).into()
}

pub fn assets() -> PathBuf {
    required("KUBEBUILDER_ASSETS")
}

pub fn real_crds() -> Option<PathBuf> {
    undrift_shared_data::folder("crds")
}

pub fn on_a_real_cluster() -> Options {
    Options { cluster: Backend::Real { assets: assets(), crds: real_crds() }, ..World::options() }
}

/// An admin, or someone who is in nothing but this group.
pub async fn client_of(world: &World, group: Option<&str>) -> Client {
    let kubeconfig = Kubeconfig::read_from(world.cluster.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    config.auth_info.impersonate = group.map(|_| "someone".to_owned());
    config.auth_info.impersonate_groups = group.map(|group| vec![group.to_owned()]);
    Client::try_from(config).unwrap()
}

/// Manifests, and the route among them that `hand.py` works on.
pub struct Estate {
    pub files: Vec<PathBuf>,
    pub owner: &'static str,
    service: &'static str,
}

impl Estate {
    /// The controller's examples if we have them, and otherwise our own.
    pub fn of_examples() -> Self {
        match undrift_shared_data::folder("manifests/gateway-api-controller") {
            Some(folder) => Self {
                files: EXAMPLES.map(|name| folder.join(format!("{name}.yaml"))).into(),
                owner: "httproute/default/rates",
                service: "rates-default",
            },
            None => Self::our_own(),
        }
    }

    pub fn our_own() -> Self {
        Self { files: vec![in_repository("examples/shop.yaml")], owner: "httproute/shop/cart", service: "cart-shop" }
    }

    pub fn objects(&self) -> Vec<Value> {
        self.files.iter().flat_map(|file| manifests::read(file).unwrap()).collect()
    }

    pub fn boto3(&self, variables: BTreeMap<String, String>) -> Script {
        Script::start("hand.py", self.service, variables)
    }
}

/// A program that answers each line with one of JSON. It stays running, because starting takes longer than a repair.
pub struct Script {
    questions: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Script {
    /// A Python script of this folder. It sees only `variables`: none of the user's profiles, credentials or proxies.
    pub fn start(name: &str, argument: &str, variables: BTreeMap<String, String>) -> Self {
        Self::spawn(
            Command::new(required("UNDRIFT_PYTHON"))
                .arg(in_repository("tests/e2e").join(name))
                .arg(argument)
                .env_clear()
                .envs(variables)
                .envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")]),
        )
    }

    pub fn spawn(command: &mut Command) -> Self {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut process = process.unwrap_or_else(|error| panic!("{:?}: {error}", command.as_std().get_program()));
        let (questions, answers) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self { questions, answers: BufReader::new(answers).lines(), _process: process }
    }

    pub async fn ask(&mut self, line: &str) -> Value {
        self.questions.write_all(format!("{line}\n").as_bytes()).await.unwrap();
        let answer = self.answers.next_line().await.unwrap();
        serde_json::from_str(&answer.unwrap_or_else(|| panic!("{line}: the script ended; see its traceback"))).unwrap()
    }
}

/// Polls until there is a result.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(150);
    loop {
        if let Some(answer) = attempt().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
