//! The controller's process, and the reconciles that its log shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::{Duration, Instant},
};

use serde_json::Value;
use undrift_sandbox::{
    Sandbox,
    aws::{ACCOUNT, CLUSTER, REGION, VPC},
};

use crate::{
    installed,
    process::{Process, confined},
    worlds::text,
};

/// What a world's Deployment may set. Anything else could send the controller's calls elsewhere.
const SETTINGS: [&str; 4] =
    ["CLUSTER_NAME", "DEFAULT_SERVICE_NETWORK", "ENABLE_SERVICE_NETWORK_OVERRIDE", "DISABLE_TAGGING_SERVICE_API"];
/// Longer than a watch takes to deliver a change to the controller.
const QUIET_PERIOD: Duration = Duration::from_millis(200);

/// An object as the log names it, such as `route/shop/cart`. It does not tell the kinds of route apart.
pub fn subject(object: &Value) -> String {
    let kind = text(&object["kind"]).to_lowercase();
    subject_of(if kind.ends_with("route") { "route" } else { &kind }, &object["metadata"])
}

fn subject_of(kind: &str, names: &Value) -> String {
    format!("{kind}/{}/{}", text(&names["namespace"]), text(&names["name"]))
}

#[derive(Debug, Default)]
pub struct Reconciles {
    pub ended: usize,
    /// The error of the last reconcile, if it failed.
    pub error: Option<String>,
    pub panicked: bool,
    /// Each kind of route has a reconciler, and a Gateway queues its routes in all three. Two find nothing, and end at once.
    pub worked_on_route: bool,
}

pub struct Controller {
    process: Process,
    /// The error so far of each reconcile in progress, by trace id.
    running: BTreeMap<String, Option<String>>,
    /// The reconciles in progress that found a route to work on.
    working: BTreeSet<String>,
    last_active: Instant,
    pub reconciles: BTreeMap<String, Reconciles>,
}

impl Controller {
    /// `deployment` gives the settings, so that undrift reads the ones that are in force.
    pub fn start(binary: &Path, sandbox: &Sandbox, deployment: &Value) -> Self {
        let stated = deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        let settings = stated.map(|variable| {
            let (name, value) = (text(&variable["name"]), text(&variable["value"]));
            assert!(SETTINGS.contains(&name) && !value.is_empty(), "a world may not set {name} to {value:?}");
            (name, value)
        });
        let mut command = confined(binary, sandbox);
        command
            // The defaults listen on every interface.
            .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
            .env("KUBECONFIG", sandbox.cluster.kubeconfig())
            .envs([
                // For each of these four that is empty, it would ask the instance metadata service.
                ("REGION", REGION),
                ("AWS_ACCOUNT_ID", ACCOUNT),
                ("CLUSTER_VPC_ID", VPC),
                ("CLUSTER_NAME", CLUSTER),
                // Its Lattice client ignores the SDK's variable.
                ("LATTICE_ENDPOINT", sandbox.endpoint()),
                ("WEBHOOK_ENABLED", "false"),
                // Its production logger drops lines under load.
                ("DEV_MODE", "true"),
            ])
            .envs(settings)
            .envs(installed::needs_tagging_api_off().then_some(("DISABLE_TAGGING_SERVICE_API", "true")));
        Self {
            process: Process::spawn(&mut command),
            running: BTreeMap::new(),
            working: BTreeSet::new(),
            last_active: Instant::now(),
            reconciles: BTreeMap::new(),
        }
    }

    pub fn reconciles_of(&mut self, subject: &str) -> usize {
        self.read_log();
        self.reconciles.get(subject).map_or(0, |reconciles| reconciles.ended)
    }

    /// Waits until more than `count` reconciles of `subject` have ended.
    pub async fn wait_for_reconcile(&mut self, subject: &str, count: usize) {
        self.wait(&format!("a pass of {subject}"), |controller| controller.reconciles_of(subject) > count).await;
    }

    /// Waits until a reconcile that worked on the route `subject` has ended.
    pub async fn worked_on(&mut self, subject: &str) {
        let has_worked =
            |it: &mut Self| it.reconciles.get(subject).is_some_and(|reconciles| reconciles.worked_on_route);
        self.wait(&format!("work on {subject}"), has_worked).await;
    }

    /// Waits until `count` routes have been worked on.
    pub async fn worked_on_routes(&mut self, count: usize) {
        let wait_for_reconcile =
            |it: &Self| it.reconciles.values().filter(|reconciles| reconciles.worked_on_route).count();
        for next in 1..=count {
            self.wait("a pass of another route", |controller| wait_for_reconcile(controller) >= next).await;
        }
    }

    /// Waits for a period with no reconcile, other than retries that fail again. A requeue may still be pending.
    pub async fn quiet(&mut self) {
        self.last_active = Instant::now();
        self.wait("it to come to rest", |it| it.running.is_empty() && it.last_active.elapsed() > QUIET_PERIOD).await;
    }

    /// The objects whose last reconcile failed, and why.
    pub fn errors(&self) -> BTreeMap<&str, &str> {
        let errors =
            self.reconciles.iter().map(|(subject, reconciles)| Some((subject.as_str(), reconciles.error.as_deref()?)));
        errors.flatten().collect()
    }

    async fn wait(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        loop {
            self.read_log();
            if is_done(self) {
                return;
            }
            self.process.pause(what, began).await;
        }
    }

    fn read_log(&mut self) {
        while let Some(line) = self.process.next_line() {
            let mut columns = line.rsplit('\t');
            if let (Some(Ok(fields)), Some(message)) = (columns.next().map(serde_json::from_str), columns.next()) {
                self.note(message, &fields);
            }
        }
    }

    fn note(&mut self, message: &str, fields: &Value) {
        let trace = text(&fields["trace_id"]).to_owned();
        match message {
            "reconcile_start" => drop(self.running.insert(trace, None)),
            "reconcile, adding or updating" | "reconcile, deleting" => drop(self.working.insert(trace)),
            "reconcile error" => drop(self.running.insert(trace, Some(text(&fields["message"]).to_owned()))),
            "reconcile_end" => {
                let reconciles = self.reconciles.entry(subject_of(text(&fields["type"]), fields)).or_default();
                reconciles.ended += 1;
                reconciles.worked_on_route |= self.working.remove(&trace) && fields["type"] == "route";
                let error = self.running.remove(&trace).flatten();
                let is_retry =
                    reconciles.ended > 1 && (reconciles.panicked || (reconciles.error.is_some() && error.is_some()));
                reconciles.error = error;
                if !is_retry {
                    self.last_active = Instant::now();
                }
            }
            "Observed a panic" => {
                let object = serde_json::json!({"kind": fields["controllerKind"], "metadata": fields});
                self.reconciles.entry(subject(&object)).or_default().panicked = true;
            }
            _ => {}
        }
    }
}
