//! `undrift-sandbox serve`: a sandbox for other programs to use.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};
use undrift_core::text::plain;
use undrift_sandbox::aws::{Published, Quotas};
use undrift_sandbox::cluster::ServedVersions;
use undrift_sandbox::{Backend, Mode, Options, Sandbox, manifests};

const MESSAGE_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the variables that point a shell at the sandbox, once it is ready
    #[arg(long, value_name = "FILE")]
    env_file: PathBuf,
    /// Kubernetes objects to load, from a YAML file or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    manifests: Vec<PathBuf>,
    /// Generate this many HTTPRoutes, each with three rules and three backends of five targets
    #[arg(long, value_name = "N")]
    routes: Option<usize>,
    /// Run this many clusters, named sandbox, sandbox-2 and so on. Each gets the routes, and the first the manifests
    #[arg(long, value_name = "N", default_value_t = 1)]
    clusters: usize,
    /// The function's mode
    #[arg(long, value_enum, default_value_t = Mode::Enforce)]
    mode: Mode,
    /// Deliver no CloudTrail events, so that only a sweep finds drift
    #[arg(long)]
    no_events: bool,
    /// Run a stand-in for the Load Balancer Controller, which acts when an Ingress or a Service changes
    #[arg(long)]
    load_balancer_controller: bool,
    /// How long a change takes to appear in CloudTrail's event history. On AWS it is some minutes
    #[arg(long, value_name = "N", default_value_t = 0)]
    history_lag_seconds: u32,
    /// Delay each AWS and Kubernetes reply
    #[arg(long, value_name = "N", default_value_t = 0)]
    latency_ms: u64,
    /// Set one of the function's variables, such as UNDRIFT_SWEEP_MODE=audit; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String)>,
    /// Set one of the stack's parameters, such as AuditStacks=*, with the rights that go with it; may be repeated
    #[arg(long = "parameter", value_name = "NAME=VALUE", value_parser = parse_setting)]
    parameters: Vec<(String, String)>,
    /// Use this kubeconfig's cluster, which gets undrift's RBAC and the loaded objects, and keeps them
    #[arg(long, value_name = "FILE", conflicts_with = "real_cluster")]
    kubeconfig: Option<PathBuf>,
    /// Run the etcd and kube-apiserver in this folder instead of the embedded Kubernetes API
    #[arg(long, value_name = "DIR")]
    real_cluster: Option<PathBuf>,
    /// CRDs to install in the real cluster [default: schemaless ones]
    #[arg(long, value_name = "DIR", requires = "real_cluster", conflicts_with = "kubeconfig")]
    crds: Option<PathBuf>,
}

impl Arguments {
    fn options(&self, objects: &[Value]) -> anyhow::Result<Options> {
        let mut options = Options::new(function_binary()?);
        options.mode = self.mode;
        options.clusters = self.clusters;
        options.served_versions = ServedVersions::implied_by(objects);
        options.deliver_events = !self.no_events;
        options.run_load_balancer_controller = self.load_balancer_controller;
        options.settings.extend(self.settings.iter().cloned());
        options.parameters.extend(self.parameters.iter().cloned());
        options.aws.latency = Duration::from_millis(self.latency_ms);
        options.aws.history_lag = Duration::from_secs(self.history_lag_seconds.into());
        if self.routes.is_some() {
            options.aws.quotas = Quotas::raised();
        }
        options.cluster = match (self.kubeconfig.clone(), self.real_cluster.clone()) {
            (Some(kubeconfig), _) => Backend::Attached { kubeconfig },
            (None, Some(assets)) => Backend::Real { assets, crds: self.crds.clone() },
            (None, None) => Backend::Embedded,
        };
        Ok(options)
    }

    fn objects(&self) -> anyhow::Result<Vec<Value>> {
        let mut objects = self.routes.map(manifests::generate).unwrap_or_default();
        for path in &self.manifests {
            objects.extend(manifests::read(path)?);
        }
        Ok(objects)
    }
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    // Before anything is started, since a signal's default action would leave it behind.
    let mut stop = Box::pin(stop_signal()?);
    let env_file = EnvFile::prepare(&arguments.env_file)?;
    let objects = arguments.objects()?;
    let options = arguments.options(&objects)?;

    let sandbox = tokio::select! {
        sandbox = Sandbox::start(options) => sandbox?,
        () = &mut stop => return Ok(()),
    };
    let serve = async {
        if !objects.is_empty() {
            sandbox.load(objects).await?;
            for (cluster, routes) in (1..arguments.clusters).filter_map(|it| Some((it, arguments.routes?))) {
                sandbox.load_into(cluster, manifests::generate_for(cluster, routes)).await?;
            }
            sandbox.function.sweep().await.with_context(|| {
                format!("the first sweep failed, after logging:\n{}\n", sandbox.function.logs().join("\n"))
            })?;
            sandbox.events.idle().await;
        }
        env_file.write(&sandbox.env())?;
        eprintln!("The sandbox is ready at {}", sandbox.endpoint());
        eprintln!("  use it:         set -a; . {}; set +a", std::path::absolute(&arguments.env_file)?.display());
        eprintln!("  function's log: {}", sandbox.function.log_file().display());
        eprintln!("The messages that undrift sends appear here.");
        show_messages(&sandbox).await
    };
    let result = tokio::select! {
        failure = serve => failure,
        () = &mut stop => Ok(()),
    };
    sandbox.stop().await;
    result
}

/// Prints each message as a subscriber by email would get it.
async fn show_messages(sandbox: &Sandbox) -> anyhow::Result<()> {
    // A thread writes them, so that an output which nobody reads cannot stop the sandbox.
    let (sender, texts) = std::sync::mpsc::channel::<String>();
    std::thread::spawn(move || texts.iter().try_for_each(|text| std::io::stdout().write_all(text.as_bytes())));
    let mut shown = 0;
    loop {
        for Published { subject, message, .. } in sandbox.aws.published_after(shown) {
            let by_protocol: Value = serde_json::from_str(&message).unwrap_or_default();
            let lines = by_protocol["email"].as_str().unwrap_or(&message).lines();
            let body: String = lines.map(|line| format!("| {}\n", plain(line))).collect();
            _ = sender.send(format!("\nSubject: {}\n{body}", plain(&subject.unwrap_or_default())));
            shown += 1;
        }
        tokio::time::sleep(MESSAGE_POLL).await;
    }
}

pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub fn function_binary() -> anyhow::Result<PathBuf> {
    let binary = std::env::current_exe().context("cannot find this program's path")?.with_file_name("undrift-lambda");
    ensure!(
        binary.is_file(),
        "{} does not exist; the sandbox runs the function from beside itself, so build both with `cargo build`, \
         or install the package undrift too",
        binary.display()
    );
    Ok(binary)
}

/// Appears whole or not at all, because its readers take it as the sign that the sandbox is ready.
struct EnvFile<'a> {
    path: &'a Path,
    draft: NamedTempFile,
}

impl EnvFile<'_> {
    fn prepare(path: &Path) -> anyhow::Result<EnvFile<'_>> {
        let cannot_write = || format!("cannot write {}", path.display());
        if let Ok(earlier) = path.symlink_metadata() {
            ensure!(earlier.is_file(), "{} is not a regular file; give --env-file another path", path.display());
            std::fs::remove_file(path).with_context(cannot_write)?;
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(EnvFile { path, draft: NamedTempFile::new_in(folder).with_context(cannot_write)? })
    }

    fn write(mut self, variables: &BTreeMap<String, String>) -> anyhow::Result<()> {
        for (name, value) in variables {
            check_unquoted(name, value)?;
            writeln!(self.draft, "{name}={value}")?;
        }
        self.draft.persist(self.path).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }
}

/// Quotes would suit a shell and confuse a program that splits at `=`, so values must need none.
fn check_unquoted(name: &str, value: &str) -> anyhow::Result<()> {
    const PUNCTUATION: &str = "_-+=:,./@%*";
    ensure!(
        value.chars().all(|it| it.is_alphanumeric() || PUNCTUATION.contains(it)),
        "{name} is {value:?}, but a value in the env file may hold only letters, digits and {PUNCTUATION}"
    );
    Ok(())
}

fn parse_setting(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected KEY=VALUE")?;
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    ensure!(is_name, "{name:?} is not the name of a variable");
    check_unquoted(name, value)?;
    Ok((name.to_owned(), value.to_owned()))
}
