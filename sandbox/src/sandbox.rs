//! A whole sandbox: AWS, the clusters, the function, and the delivery of events to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::aws::{self, Aws, AwsOptions, Caller};
use crate::cluster::{self, Backend, Cluster, Rights, ServedVersions};
use crate::console::Console;
use crate::faults::Faults;
use crate::function::{self, Events, Function, TickQueue};
use crate::kinds;
use crate::load_balancer_controller::LoadBalancerController;
use crate::manifests;
use crate::mode::Mode;
use crate::seed;
use crate::server::Server;
use crate::stack::Stack;

/// As many as one stack can watch.
const MOST_CLUSTERS: usize = 16;

#[derive(Clone, Debug)]
pub struct Options {
    pub function_binary: PathBuf,
    pub mode: Mode,
    pub deliver_events: bool,
    /// Its latency applies to the Kubernetes API as well.
    pub aws: AwsOptions,
    pub cluster: Backend,
    /// Unless `AdditionalClusters` says otherwise, the function watches them all in its own mode.
    pub clusters: usize,
    /// For a cluster that is not given its CRDs.
    pub served_versions: ServedVersions,
    /// Parameters of the stack, beside or instead of the sandbox's own.
    pub parameters: BTreeMap<String, String>,
    /// Variables of the function, beside or instead of the stack's.
    pub settings: BTreeMap<String, String>,
    pub function_timeout: Duration,
    /// Whether the stand-in for the Load Balancer Controller keeps watch, or makes a pass only when it is called.
    pub run_load_balancer_controller: bool,
}

impl Options {
    pub fn new(function_binary: impl Into<PathBuf>) -> Options {
        Options {
            function_binary: function_binary.into(),
            mode: Mode::Enforce,
            deliver_events: true,
            aws: AwsOptions::default(),
            cluster: Backend::Embedded,
            clusters: 1,
            served_versions: ServedVersions::default(),
            parameters: BTreeMap::new(),
            settings: BTreeMap::new(),
            function_timeout: Duration::from_secs(900),
            run_load_balancer_controller: false,
        }
    }

    /// The function as users get it in enforce mode: with the call-rate cap, the jitter and the full waits.
    pub fn with_stack_defaults(function_binary: impl Into<PathBuf>) -> anyhow::Result<Options> {
        let options = Options { parameters: Stack::default_parameters()?, ..Options::new(function_binary) };
        let stack = Stack::deploy(options.mode, &options.parameters)?;
        let timeout = stack.resources["Function"]["Timeout"].as_u64().context("the function has no timeout")?;
        Ok(Options { function_timeout: Duration::from_secs(timeout), ..options })
    }

    fn stack(&self) -> anyhow::Result<Stack> {
        ensure!((1..=MOST_CLUSTERS).contains(&self.clusters), "a sandbox has 1 to {MOST_CLUSTERS} clusters");
        let is_attached = matches!(self.cluster, Backend::Attached { .. });
        ensure!(
            self.clusters == 1 || !is_attached,
            "a kubeconfig gives one cluster; leave out --clusters or --kubeconfig"
        );
        let others = (1..self.clusters).map(|index| format!("{}:{}", aws::cluster_name(index), self.mode.name()));
        let mut parameters = self.parameters.clone();
        parameters.entry("AdditionalClusters".to_owned()).or_insert_with(|| Vec::from_iter(others).join(","));
        Stack::deploy(self.mode, &parameters)
    }
}

/// Sandboxes share nothing, so any number can run in one process. Dropping one ends all that it started.
pub struct Sandbox {
    pub aws: Aws,
    pub faults: Faults,
    /// The first of `clusters`.
    pub cluster: Cluster,
    pub clusters: Vec<Cluster>,
    /// The first of `load_balancer_controllers`.
    pub load_balancer_controller: LoadBalancerController,
    /// One for each cluster.
    pub load_balancer_controllers: Vec<LoadBalancerController>,
    pub function: Function,
    pub events: Events,
    pub ticks: TickQueue,
    /// With a context for each cluster.
    kubeconfig: PathBuf,
    server: Server,
    _background: JoinSet<()>,
    _cluster_parts: Vec<cluster::Running>,
    /// Last, so that it is removed after the processes that write to it have ended.
    _directory: TempDir,
}

impl Sandbox {
    pub async fn start(options: Options) -> anyhow::Result<Sandbox> {
        let directory = TempDir::with_prefix("undrift-sandbox-").context("cannot create a temporary directory")?;
        let faults = Faults::default();
        let aws = Aws::new(options.aws.clone(), faults.clone());
        let stack = options.stack()?;
        let variables = BTreeMap::from_iter(stack.variables().chain(options.settings.clone()));

        let (mut clusters, mut cluster_parts) = (Vec::new(), Vec::new());
        for name in (0..options.clusters).map(aws::cluster_name) {
            let audits_karpenter = variables["UNDRIFT_AUDIT_KARPENTER"] == "true";
            let watches_load_balancers = variables["UNDRIFT_WATCH_LOAD_BALANCERS"] == "true";
            let setup = cluster::Setup {
                name: &name,
                aws: &aws,
                faults: &faults,
                latency: options.aws.latency,
                rights: Rights { mode: stack.mode_of(&name), audits_karpenter, watches_load_balancers },
                versions: &options.served_versions,
                directory: &directory.path().join(&name),
            };
            let (cluster, parts) = start_cluster(&options.cluster, &setup).await?;
            clusters.push(cluster);
            cluster_parts.push(parts);
        }
        let kubeconfig = kubeconfig_of(&clusters, directory.path())?;

        let log = directory.path().join("function.log");
        let function = Function::new(options.function_binary, options.function_timeout, log);
        let ticks = TickQueue::start(&aws, &function, &stack)?;
        aws.grant(stack.actions());
        aws.deploy(stack.with_forwarder()?, variables.clone());
        let events = Events::start(aws.subscribe(), function.clone(), options.deliver_events);
        let lambda = function::invoke_api(&aws, &function, &events, options.aws.latency);
        let server = Server::http(lambda.merge(aws.router())).context("cannot listen on 127.0.0.1")?;

        for (name, value) in aws_variables(&server.url, Caller::Undrift).chain(variables) {
            function.set(name, value);
        }
        let victim = function.clone();
        faults.on_kill(move || victim.kill());

        let controllers = Vec::from_iter(clusters.iter().map(|cluster| LoadBalancerController::new(&aws, cluster)));
        let running = controllers.iter().filter(|_| options.run_load_balancer_controller);
        let background = running.cloned().map(LoadBalancerController::run).collect();

        Ok(Sandbox {
            aws,
            faults,
            cluster: clusters[0].clone(),
            clusters,
            load_balancer_controller: controllers[0].clone(),
            load_balancer_controllers: controllers,
            function,
            events,
            ticks,
            kubeconfig,
            server,
            _background: background,
            _cluster_parts: cluster_parts,
            _directory: directory,
        })
    }

    /// The URL of every AWS API.
    pub fn endpoint(&self) -> &str {
        &self.server.url
    }

    pub fn console(&self, caller: Caller) -> Console {
        Console::new(&self.aws, caller)
    }

    /// What an operator's shell needs to reach the sandbox.
    pub fn env(&self) -> BTreeMap<String, String> {
        self.env_for(Caller::Operator)
    }

    pub fn env_for(&self, caller: Caller) -> BTreeMap<String, String> {
        let settings = self.function.variables().into_iter().filter(|(name, _)| name.starts_with("UNDRIFT_"));
        let kubeconfig = ("KUBECONFIG".to_owned(), self.kubeconfig.display().to_string());
        aws_variables(self.endpoint(), caller).chain(settings).chain([kubeconfig]).collect()
    }

    /// Puts the objects in the cluster, and builds what the controller would. The function gets no events for this.
    pub async fn load(&self, objects: Vec<Value>) -> anyhow::Result<()> {
        self.load_into(0, objects).await
    }

    /// The same, for the cluster with this index.
    pub async fn load_into(&self, cluster: usize, objects: Vec<Value>) -> anyhow::Result<()> {
        let _discarding = self.events.discard();
        seed::add(&self.aws, &self.clusters[cluster], objects).await?;
        seed::seed(&self.aws, &self.clusters[cluster], &self.load_balancer_controllers[cluster]).await
    }

    /// Puts the objects in the cluster, along with those that they depend on, and builds nothing.
    pub async fn add(&self, objects: Vec<Value>) -> anyhow::Result<()> {
        seed::add(&self.aws, &self.cluster, objects).await
    }

    /// Like dropping the sandbox, but also waits until the invocations in flight have failed.
    pub async fn stop(self) {
        self.events.shut_down();
        self.function.shut_down();
        self.function.drained().await;
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.events.shut_down();
        self.function.shut_down();
    }
}

/// With the Deployment of each controller whose kinds it serves.
async fn start_cluster(backend: &Backend, setup: &cluster::Setup<'_>) -> anyhow::Result<(Cluster, cluster::Running)> {
    std::fs::create_dir(setup.directory).context("cannot create a temporary directory")?;
    let (cluster, parts) = Cluster::start(backend, setup).await?;
    if cluster.serves_group(kinds::LATTICE) {
        cluster.create_if_absent(manifests::controller_deployment()).await?;
    }
    if cluster.serves_group(kinds::ACCELERATOR) {
        cluster.create_if_absent(manifests::load_balancer_controller_deployment(setup.name)).await?;
    }
    Ok((cluster, parts))
}

fn kubeconfig_of(clusters: &[Cluster], directory: &Path) -> anyhow::Result<PathBuf> {
    if let [only] = clusters {
        return Ok(only.kubeconfig().to_owned());
    }
    let path = directory.join("kubeconfig");
    cluster::merge_kubeconfigs(&Vec::from_iter(clusters.iter().map(Cluster::kubeconfig)), &path)?;
    Ok(path)
}

fn aws_variables(endpoint: &str, caller: Caller) -> impl Iterator<Item = (String, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", aws::REGION),
        ("AWS_DEFAULT_REGION", aws::REGION),
        ("AWS_ACCESS_KEY_ID", caller.access_key()),
        ("AWS_SECRET_ACCESS_KEY", caller.secret_key()),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into_iter()
}
