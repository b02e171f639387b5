//! The Load Balancer Controller's flags and process, and the reconciles that its log shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;
use undrift_sandbox::{
    Sandbox,
    aws::{CLUSTER, REGION, VPC},
};

use super::{installed, isolation};
use crate::{
    process::{Process, confined},
    worlds::{items, owner_name, text},
};

const DEPLOYMENT: (&str, &str) = ("kube-system", "aws-load-balancer-controller");
/// Every client that it makes, by the SDK's service id.
const SERVICES: [&str; 10] = [
    "Global Accelerator",
    "Elastic Load Balancing v2",
    "EC2",
    "STS",
    "ACM",
    "WAFV2",
    "WAF Regional",
    "Shield",
    "Route 53",
    "Resource Groups Tagging API",
];
const STACK_KINDS: [&str; 2] = ["ingress", "service"];
/// Longer than it takes the controller to write a status and to get the watch event for it.
const QUIET_PERIOD: Duration = Duration::from_millis(400);

/// The flags of every world. Paths are relative to the controller's folder, so that none gets into a snapshot.
fn flags(sandbox: &Sandbox) -> Vec<String> {
    let endpoints = SERVICES.map(|service| format!("{service}={}", sandbox.endpoint())).join(",");
    let webhook = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    let chosen = [
        format!("--cluster-name={CLUSTER}"),
        // Without these two it would ask the instance metadata service.
        format!("--aws-region={REGION}"),
        format!("--aws-vpc-id={VPC}"),
        format!("--aws-api-endpoints={endpoints}"),
        format!("--webhook-bind-port={}", webhook.port()),
    ];
    let fixed = [
        "--feature-gates=GlobalAcceleratorController=true",
        // These would take over the Services and Gateways, whose statuses the sandbox writes.
        "--feature-gates=EnableServiceController=false,ALBGatewayAPI=false,NLBGatewayAPI=false",
        "--kubeconfig=kubeconfig",
        "--webhook-cert-dir=.",
        "--enable-leader-election=false",
        "--metrics-bind-addr=127.0.0.1:0",
        "--health-probe-bind-addr=127.0.0.1:0",
        // It takes an exceeded quota for throttling, and would back off for minutes.
        "--aws-max-retries=1",
    ];
    // An earlier release does not start with a gate that it does not know.
    let newer = (installed::version() >= [3, 2, 2]).then_some("--feature-gates=GatewayListenerSet=false");
    chosen.into_iter().chain(fixed.into_iter().chain(newer).map(str::to_owned)).collect()
}

pub async fn deployment(sandbox: &Sandbox) -> Value {
    sandbox.cluster.get("Deployment", DEPLOYMENT.0, DEPLOYMENT.1).await.unwrap().unwrap()
}

/// Gives the Deployment the release's image and the flags of every world, followed by `more`, which overrule them.
pub async fn describe(sandbox: &Sandbox, more: &[&str]) {
    let mut deployment = deployment(sandbox).await;
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    container["args"] = flags(sandbox).into_iter().chain(more.iter().map(|flag| (*flag).to_owned())).collect();
    container["image"] = installed::image(installed::version()).into();
    sandbox.cluster.apply(deployment).await.unwrap();
}

/// A folder with the files that the flags name. Nothing calls the webhook, but it does not start without a key.
pub fn folder(sandbox: &Sandbox) -> TempDir {
    let folder = TempDir::with_prefix("undrift-controller-").unwrap();
    std::fs::copy(sandbox.cluster.kubeconfig(), folder.path().join("kubeconfig")).unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=sandbox.invalid -keyout tls.key -out tls.crt";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(&folder).output();
    let made = made.expect("openssl makes the webhook's certificate");
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    folder
}

#[derive(Debug, Default)]
struct Reconciles {
    ended: usize,
    /// The error of the last reconcile, if it failed.
    error: Option<String>,
}

pub struct Controller {
    process: Process,
    /// It works on one accelerator at a time.
    running: Option<String>,
    /// The load balancers that it is at, each as `ingress/` or `service/` and its stack.
    deploying: BTreeSet<String>,
    last_active: Instant,
    /// By owner, as findings name it.
    reconciles: BTreeMap<String, Reconciles>,
}

impl Controller {
    /// `deployment` gives all the flags, so that undrift reads the ones that are in force.
    pub fn start(binary: &Path, folder: &Path, sandbox: &Sandbox, deployment: &Value) -> Self {
        isolation::assert_only_loopback();
        let flags = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text);
        let process = Process::spawn(confined(binary, sandbox).args(flags).current_dir(folder));
        Self {
            process,
            running: None,
            deploying: BTreeSet::new(),
            last_active: Instant::now(),
            reconciles: BTreeMap::new(),
        }
    }

    pub fn reconciles_of(&mut self, owner: &str) -> usize {
        self.read_log();
        self.reconciles.get(owner).map_or(0, |reconciles| reconciles.ended)
    }

    /// Waits until more than `count` reconciles of `owner` have made their last call to AWS.
    pub async fn wait_for_reconcile(&mut self, owner: &str, count: usize) {
        let began = Instant::now();
        while self.reconciles_of(owner) <= count {
            self.process.pause(&format!("a pass of {owner}"), began).await;
        }
    }

    /// Waits for a period with no reconcile, other than retries that fail again. A requeue may still be pending.
    pub async fn quiet(&mut self) {
        let began = Instant::now();
        self.last_active = began;
        while self.running.is_some() || !self.deploying.is_empty() || self.last_active.elapsed() < QUIET_PERIOD {
            self.process.pause("it to come to rest", began).await;
            self.read_log();
        }
    }

    /// The owners whose last reconcile failed, and why.
    pub fn errors(&self) -> BTreeMap<String, String> {
        self.reconciles
            .iter()
            .filter_map(|(owner, reconciles)| Some((owner.clone(), reconciles.error.clone()?)))
            .collect()
    }

    fn read_log(&mut self) {
        while let Some(line) = self.process.next_line() {
            let fields: Value = serde_json::from_str(&line).unwrap_or_default();
            match text(&fields["msg"]) {
                "Reconciling GlobalAccelerator resources" => self.running = Some(owner(&fields["globalAccelerator"])),
                "Successfully deployed GlobalAccelerator stack" => self.end_reconcile(None),
                "Reconciler error" if fields["controller"] == "globalAccelerator" => {
                    self.end_reconcile(Some(text(&fields["error"]).to_owned()));
                }
                "successfully built model" => {
                    let model: Value = serde_json::from_str(text(&fields["model"])).unwrap_or_default();
                    let kind = text(&fields["logger"]).rsplit('.').next().filter(|it| STACK_KINDS.contains(it));
                    self.deploying.extend(kind.map(|kind| stack_owner(kind, &model["id"])));
                }
                "successfully deployed model" => {
                    for (kind, field) in STACK_KINDS.into_iter().zip(["ingressGroup", "service"]) {
                        if let Some(stack) = fields.get(field) {
                            self.end(stack_owner(kind, stack), None);
                        }
                    }
                }
                "Reconciler error" if STACK_KINDS.contains(&text(&fields["controller"])) => {
                    self.end(
                        stack_owner(text(&fields["controller"]), &fields),
                        Some(text(&fields["error"]).to_owned()),
                    );
                }
                _ => {}
            }
        }
    }

    fn end_reconcile(&mut self, error: Option<String>) {
        if let Some(owner) = self.running.take() {
            self.end(owner, error);
        }
    }

    fn end(&mut self, owner: String, error: Option<String>) {
        self.deploying.remove(&owner);
        let reconciles = self.reconciles.entry(owner).or_default();
        if reconciles.error.is_none() || error.is_none() {
            self.last_active = Instant::now();
        }
        *reconciles = Reconciles { ended: reconciles.ended + 1, error };
    }
}

/// The log has a stack as text, or as a name and a namespace, which a group lacks.
fn stack_owner(kind: &str, stack: &Value) -> String {
    let parts = [kind, text(stack), text(&stack["namespace"]), text(&stack["name"])];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

/// The GlobalAccelerator with this namespace and name, as findings have it.
pub fn owner(names: &Value) -> String {
    owner_name(&"GlobalAccelerator".into(), names)
}
