//! A sandbox with resources in it, whose function has the stack's default settings and no policy.

use std::{ops::Deref, time::Duration};

use serde_json::{Value, json};
use tokio::sync::Mutex;
use undrift_sandbox::{Options, aws::Quotas, manifests};

use crate::{
    process,
    settings::Build,
    support::{Report, World, respond},
};

/// Of each reply from AWS and Kubernetes.
pub const LATENCY: Duration = Duration::from_millis(20);
const CALL_RATE: &str = "UNDRIFT_CALL_RATE";
const MOST_INVOCATIONS: usize = 6;

/// Set-up keeps the processors busy, so estates take turns at it. The lock is first come, first served.
static SET_UP: Mutex<()> = Mutex::const_new(());

/// Waits for the estates that are being set up, or are waiting to be.
pub async fn set_up_ended() {
    drop(SET_UP.lock().await);
}

pub struct Estate {
    world: World,
    /// In the sweep of its set-up, which had the cap lifted.
    pub first_peak_memory: String,
}

impl Deref for Estate {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Estate {
    /// undrift has never run here.
    pub async fn unseen(build: &Build, routes: usize) -> World {
        let turn = SET_UP.lock().await;
        let world = built(build, vec![manifests::generate(routes)], LATENCY).await;
        drop(turn);
        set_up_ended().await;
        world
    }

    pub async fn of_routes(build: &Build, routes: usize) -> Self {
        Self::seen(build, manifests::generate(routes), LATENCY).await
    }

    /// A full sweep has found it in sync. The next invocation starts a new process.
    pub async fn seen(build: &Build, objects: Vec<Value>, latency: Duration) -> Self {
        Self::of_clusters(build, vec![objects], latency).await
    }

    /// The same, with the objects of each cluster.
    pub async fn of_clusters(build: &Build, objects: Vec<Vec<Value>>, latency: Duration) -> Self {
        let turn = SET_UP.lock().await;
        let world = built(build, objects, latency).await;
        let cap = world.function.variables().remove(CALL_RATE).unwrap();
        world.function.set(CALL_RATE, "9999");
        world.assert_sweep_is_clean().await;
        let first_peak_memory = process::peak_memory(&world.function);
        world.function.set(CALL_RATE, cap);
        drop(turn);
        set_up_ended().await;
        // CloudTrail gives whole seconds, and the next change must not seem older than the sweep.
        tokio::time::sleep(Duration::from_secs(1)).await;
        Self { world, first_peak_memory }
    }

    /// Changes the route's first rule by hand, and returns that rule.
    pub fn break_route(&self, route: usize) -> Value {
        self.break_service(&format!("route-{route}-{}", namespace_of(route)))
    }

    pub fn break_service(&self, name: &str) -> Value {
        let rule = self.operator.rule(name, 80, 1);
        self.operator.edit("UpdateRule", &rule, json!({"action": respond(404)}))
    }

    /// Delivers the one event that is waiting.
    pub async fn repair(&self) {
        assert_eq!(self.deliver().await.verdicts(), ["repaired default"]);
    }

    /// Leaves a process that has its connections, and knows the cluster.
    pub async fn warm_up(&self, route: usize) {
        self.events.take();
        self.break_route(route);
        self.repair().await;
    }

    /// Invokes the function, with no wait in between, until it says that it is complete.
    pub async fn until_complete(&self, payload: impl Fn() -> Value) -> Vec<Report> {
        let mut reports = Vec::<Report>::new();
        while !reports.last().is_some_and(|report| report.complete) {
            assert!(reports.len() < MOST_INVOCATIONS, "it is never complete: {reports:?}");
            reports.push(serde_json::from_value(self.function.invoke(payload()).await.unwrap()).unwrap());
        }
        reports
    }

    /// What the schedule would send now.
    pub fn tick(&self) -> Value {
        let mut event: Value = serde_json::from_str(include_str!("../../events/schedule.json")).unwrap();
        event["time"] = format!("{:.0}", self.aws.now()).into();
        event
    }
}

/// As `manifests::generate` places it.
pub fn namespace_of(route: usize) -> String {
    format!("generated-{}", route / 100)
}

async fn built(build: &Build, objects: Vec<Vec<Value>>, latency: Duration) -> World {
    let mut options = Options::with_stack_defaults(&build.binary).unwrap();
    (options.aws.quotas, options.aws.latency) = (Quotas::raised(), latency);
    let world = World::start(Options { clusters: objects.len(), ..options }).await;
    for (cluster, objects) in objects.into_iter().enumerate() {
        world.load_into(cluster, objects).await.unwrap();
    }
    // No estate is built in the seconds before a tick, which would have to page through all those calls.
    world.aws.expire_history();
    world
}
