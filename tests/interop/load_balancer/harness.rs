//! A sandbox on a real API server, in which the real controller has built `fixtures/load-balancers.yaml`.

use std::{
    ops::Deref,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use undrift_sandbox::{
    Backend, Options,
    aws::{Call, Caller},
};

use super::pods;
use crate::{
    accelerator::{
        controller::{self, Controller},
        installed, isolation,
    },
    harness::{path_in, shared},
    support::{World, fixture, load_balancer_changes::STACKS},
    worlds::text,
};

const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const FLAGS: [&str; 5] = [
    "--feature-gates=EnableServiceController=true",
    "--enable-waf=false",
    "--enable-wafv2=false",
    "--enable-shield=false",
    // Its default. Passes that run together use up the Describe calls that an account may make at once.
    "--aws-max-retries=10",
];

pub struct Harness {
    /// Declared first, so that it is dropped before its API server.
    controller: Option<Controller>,
    binary: PathBuf,
    folder: TempDir,
    world: World,
}

impl Deref for Harness {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Harness {
    /// `flags` are the controller's, beside those of every world. Each Service has two pods, and no event is held yet.
    pub async fn start(mut options: Options, flags: &[&str]) -> Self {
        isolation::assert_only_loopback();
        let binary = path_in("LOAD_BALANCER_CONTROLLER_BIN", "the AWS Load Balancer Controller");
        let assets = path_in("KUBEBUILDER_ASSETS", "the folder that holds etcd and kube-apiserver");
        let crds = installed::crds_with(Some(shared().join("crds-load-balancer")));
        options.cluster = Backend::Real { assets, crds: Some(crds.path().to_owned()) };
        let world = World::start(options).await;
        controller::describe(&world, &[&FLAGS, flags].concat()).await;

        let objects = fixture("load-balancers");
        world.add(objects.clone()).await.unwrap();
        for (index, service) in objects.iter().filter(|object| object["kind"] == "Service").enumerate() {
            let (metadata, addresses) =
                (&service["metadata"], [10, 11].map(|host| format!("10.0.{}.{host}", 100 + index)));
            pods::set(&world.cluster, text(&metadata["namespace"]), text(&metadata["name"]), &addresses).await;
        }
        let binary = std::path::absolute(binary).unwrap();
        let mut harness = Self { controller: None, binary, folder: controller::folder(&world), world };
        harness.restart_controller().await;
        for (stack, _) in STACKS {
            assert!(harness.hostname(stack).await.is_some(), "{stack}: {:?}", harness.controller().errors());
        }
        for (stack, _) in STACKS {
            for (_, group) in harness.operator.elb_target_groups(stack) {
                harness.wait_for_targets(&group, |targets| targets.len() == 2).await;
            }
        }
        harness.aws.settle();
        harness.events.take();
        harness
    }

    pub fn controller(&mut self) -> &mut Controller {
        self.controller.as_mut().expect("the controller has been started")
    }

    /// Its Deployment still says that it runs.
    pub fn stop_controller(&mut self) {
        self.controller = None;
    }

    /// Empties the controller's caches, and waits until it has been over every stack.
    pub async fn restart_controller(&mut self) {
        self.stop_controller();
        let deployment = controller::deployment(self).await;
        self.controller = Some(Controller::start(&self.binary, self.folder.path(), &self.sandbox, &deployment));
        for (stack, _) in STACKS {
            self.wait_for_pass(stack, 0).await;
        }
        self.idle().await;
    }

    /// How many passes over a stack have ended since the controller started, failed ones included.
    pub fn passes(&mut self, stack: &str) -> usize {
        self.controller().reconciles_of(&owner(stack))
    }

    /// Waits until more than `count` passes have made their last call to AWS. The status comes a moment later.
    pub async fn wait_for_pass(&mut self, stack: &str, count: usize) {
        self.controller().wait_for_reconcile(&owner(stack), count).await;
    }

    /// Waits for a period with no pass and no call to AWS, and then lets the account's rate limit recover.
    pub async fn idle(&mut self) {
        let began = Instant::now();
        loop {
            let mark = self.aws.call_count();
            self.controller().quiet().await;
            self.aws.refill_describe_buckets();
            if self.controllers_calls_since(mark).is_empty() {
                return;
            }
            assert!(began.elapsed() < WAIT_TIMEOUT, "the controller keeps calling AWS");
        }
    }

    /// Merges `patch` into the stack's object in `STACKS`, and waits for the pass. Returns the controller's calls.
    pub async fn edit(&mut self, stack: &str, patch: Value) -> Vec<Call> {
        let ([kind, namespace, name], mark, passes) = (object_of(stack), self.aws.call_count(), self.passes(stack));
        self.cluster.patch(kind, namespace, name, patch).await.unwrap();
        self.wait_for_pass(stack, passes).await;
        self.idle().await;
        self.controllers_calls_since(mark)
    }

    /// Changes the annotation that undrift would.
    pub async fn wake(&mut self, stack: &str) -> Vec<Call> {
        let now = self.aws.now().to_string();
        self.edit(stack, json!({"metadata": {"annotations": {"undrift/reconcile-requested-at": now}}})).await
    }

    /// Replaces a Service's pods with ready ones at these addresses, which must be in 10.0.0.0/17.
    pub async fn set_pods(&mut self, namespace: &str, service: &str, addresses: &[String]) {
        pods::set(&self.cluster, namespace, service, addresses).await;
        self.idle().await;
    }

    /// Targets are registered apart from any pass, and later than `idle` if the controller has been throttled.
    pub async fn wait_for_targets(&mut self, group: &Value, are_right: impl Fn(&[String]) -> bool) {
        let began = Instant::now();
        while !are_right(&self.operator.elb_targets(group)) {
            assert!(began.elapsed() < WAIT_TIMEOUT, "{} has the wrong targets", group["TargetGroupName"]);
            self.idle().await;
        }
    }

    /// The one in the status.
    pub async fn hostname(&self, stack: &str) -> Option<String> {
        let [kind, namespace, name] = object_of(stack);
        let object = self.cluster.get(kind, namespace, name).await.unwrap()?;
        object["status"]["loadBalancer"]["ingress"][0]["hostname"].as_str().map(str::to_owned)
    }

    pub fn controllers_calls_since(&self, mark: usize) -> Vec<Call> {
        self.aws.calls_after(mark).into_iter().filter(|call| call.caller == Caller::Controller.name()).collect()
    }
}

fn object_of(stack: &str) -> [&'static str; 3] {
    STACKS.into_iter().find(|(name, _)| *name == stack).expect("a stack of the fixture").1
}

fn owner(stack: &str) -> String {
    format!("{}/{stack}", object_of(stack)[0].to_lowercase())
}
