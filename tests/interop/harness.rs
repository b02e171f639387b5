//! A sandbox on a real API server, with the real controller at work in it.

use std::{collections::BTreeSet, ops::Deref, path::PathBuf};

use serde_json::{Value, json};
use undrift_sandbox::{Backend, Options, aws::Caller};

use crate::{
    controller::{Controller, subject},
    installed,
    replica::Replica,
    support::{World, releases, tag_key},
    worlds::text,
};

/// The kinds whose reconciles can write to AWS.
const RECONCILED: [&str; 8] = [
    "ServiceNetwork",
    "ServiceExport",
    "HTTPRoute",
    "GRPCRoute",
    "TLSRoute",
    "IAMAuthPolicy",
    "AccessLogPolicy",
    "VpcAssociationPolicy",
];
const MOST_RECONCILES: usize = 10;

pub fn path_in(variable: &str, what: &str) -> PathBuf {
    let path = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.exists());
    path.unwrap_or_else(|| panic!("set {variable} to the path of {what}; see docs/internals/interop.md"))
}

pub fn shared() -> PathBuf {
    path_in("UNDRIFT_SHARED", "the folder that holds crds/ and manifests/")
}

pub fn is_route(object: &Value) -> bool {
    text(&object["kind"]).ends_with("Route")
}

pub struct Harness {
    /// Declared first, so that it is dropped before its API server.
    controller: Option<Controller>,
    binary: PathBuf,
    world: World,
}

impl Deref for Harness {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Harness {
    pub async fn start() -> Self {
        Self::start_with(World::options()).await
    }

    pub async fn start_with(options: Options) -> Self {
        let binary = installed::binary();
        let assets = path_in("KUBEBUILDER_ASSETS", "the folder that holds etcd and kube-apiserver");
        let cluster = Backend::Real { assets, crds: Some(installed::crds()) };
        Self {
            controller: None,
            binary,
            world: World::start(Options { cluster, ..options }).await.without_repair_limits().await,
        }
    }

    pub fn controller(&mut self) -> &mut Controller {
        self.controller.as_mut().expect("the controller has been started")
    }

    /// Its Deployment still says that it runs.
    pub fn stop_controller(&mut self) {
        self.controller = None;
    }

    /// Has the controller build `objects`, until a further reconcile leaves AWS as it is.
    ///
    /// TargetGroupPolicies are accepted first, then exports are built, then routes. In any other order the
    /// controller leaves target groups behind that its collector takes up to a minute to remove.
    pub async fn build(&mut self, objects: Vec<Value>) {
        let (routes, mut others): (Vec<_>, Vec<_>) = installed::adapted(objects).into_iter().partition(is_route);
        let exports: Vec<Value> = others.iter().filter(|object| object["kind"] == "ServiceExport").cloned().collect();
        for export in others.iter_mut().filter(|object| object["kind"] == "ServiceExport") {
            export["metadata"]["annotations"] = json!({});
        }
        self.add(others).await.unwrap();
        self.set_image(&releases::image(&installed::tag(installed::version()))).await;
        self.force_reconcile().await;
        self.create_networks().await;
        for stage in [exports, routes] {
            self.add(stage).await.unwrap();
            self.controller().quiet().await;
        }
        self.converge().await;
        self.events.take();
    }

    /// Changes only what undrift reads: the same binary runs.
    pub async fn set_image(&self, image: &str) {
        let mut spec = self.deployment().await["spec"].take();
        spec["template"]["spec"]["containers"][0]["image"] = image.into();
        self.cluster.patch("Deployment", releases::NAMESPACE, releases::NAME, json!({"spec": spec})).await.unwrap();
    }

    async fn deployment(&self) -> Value {
        self.cluster.get("Deployment", releases::NAMESPACE, releases::NAME).await.unwrap().unwrap()
    }

    /// Why the API server refuses one of `objects`, if it does. Call it before the controller runs: none is kept.
    pub async fn rejection(&self, objects: &[Value]) -> Option<String> {
        for object in objects.iter().filter(|object| object["kind"] != "Namespace") {
            match self.cluster.apply(object.clone()).await {
                Ok(stored) => {
                    let (namespace, name) = (text(&stored["metadata"]["namespace"]), text(&stored["metadata"]["name"]));
                    self.cluster.delete(text(&object["kind"]), namespace, name).await.unwrap();
                }
                Err(error) => return Some(format!("{error:#}")),
            }
        }
        None
    }

    /// Stands in for the controller's requeues, of which each takes ten seconds.
    pub async fn converge(&mut self) {
        for _ in 0..MOST_RECONCILES {
            let before = Replica::of(&self.aws).normalized_state;
            self.force_reconcile().await;
            if Replica::of(&self.aws).normalized_state == before {
                return;
            }
        }
        panic!("the controller is still changing AWS after {MOST_RECONCILES} passes");
    }

    /// Replaces the running controller.
    pub async fn new_controller(&mut self) -> Controller {
        self.stop_controller();
        self.aws.settle();
        Controller::start(&self.binary, &self.sandbox, &self.deployment().await)
    }

    /// Restarts the controller, which empties its caches, and waits until it has reconciled every object.
    pub async fn force_reconcile(&mut self) {
        let mut controller = self.new_controller().await;
        for kind in RECONCILED.into_iter().chain(["TargetGroupPolicy", "Gateway"]) {
            for object in self.cluster.list(kind).await.unwrap() {
                controller.wait_for_reconcile(&subject(&object), 0).await;
                // The controller puts its finalizer on the routes that are its own.
                if is_route(&object) && !object["metadata"]["finalizers"].is_null() {
                    controller.worked_on(&subject(&object)).await;
                }
            }
        }
        controller.quiet().await;
        self.controller = Some(controller);
    }

    /// Makes the running controller reconcile one route, with an edit that changes no desired state.
    pub async fn trigger_reconcile(&mut self, kind: &str, namespace: &str, name: &str) {
        self.aws.settle();
        let route = self.cluster.get(kind, namespace, name).await.unwrap().unwrap();
        let tags = text(&route["metadata"]["annotations"][tag_key("tags")]);
        let toggled = tags.strip_suffix(',').map_or_else(|| format!("{tags},"), str::to_owned);
        let reconciles = self.controller().reconciles_of(&subject(&route));
        self.annotate(kind, namespace, name, "tags", toggled.into()).await;
        self.controller().wait_for_reconcile(&subject(&route), reconciles).await;
        self.controller().quiet().await;
    }

    pub async fn annotate(&self, kind: &str, namespace: &str, name: &str, key: &str, value: Value) {
        let patch = json!({"metadata": {"annotations": {tag_key(key): value}}});
        self.cluster.patch(kind, namespace, name, patch).await.unwrap();
    }

    /// The controller builds no network for a Gateway, so a person does.
    async fn create_networks(&self) {
        let listed = self.operator.list("ListServiceNetworks", json!({}));
        let mut known: BTreeSet<&str> = listed.iter().flat_map(|it| [text(&it["name"]), text(&it["id"])]).collect();
        let gateways = self.cluster.list("Gateway").await.unwrap();
        for name in gateways.iter().map(|gateway| text(&gateway["metadata"]["name"])) {
            if known.insert(name) {
                self.aws.lattice(Caller::Operator, "CreateServiceNetwork", json!({"name": name})).unwrap();
            }
        }
    }
}
