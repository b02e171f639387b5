//! A sandbox on a real API server, with the real Load Balancer Controller at work in it.

use std::{ops::Deref, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use undrift_sandbox::{
    Backend,
    aws::{Call, Caller, Quotas},
};

use super::{
    controller::{self, Controller, deployment, owner},
    installed, isolation,
};
use crate::{harness::path_in, support::World, worlds::text};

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
    /// `flags` are the controller's, beside those of every world.
    pub async fn start(flags: &[&str]) -> Self {
        isolation::assert_only_loopback();
        let binary = path_in("LOAD_BALANCER_CONTROLLER_BIN", "the AWS Load Balancer Controller");
        let assets = path_in("KUBEBUILDER_ASSETS", "the folder that holds etcd and kube-apiserver");
        let (crds, mut options) = (crds(), World::options());
        options.cluster = Backend::Real { assets, crds: Some(crds.path().to_owned()) };
        options.aws.quotas.accelerators = Quotas::raised().accelerators;
        let world = World::start(options).await.without_repair_limits().await;

        controller::describe(&world, flags).await;
        let binary = std::path::absolute(binary).unwrap();
        Self { controller: None, binary, folder: controller::folder(&world), world }
    }

    /// Changes only what undrift reads: the same binary runs.
    pub async fn set_image(&self, image: &str) {
        let mut deployment = deployment(self).await;
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        self.cluster.apply(deployment).await.unwrap();
    }

    pub fn controller(&mut self) -> &mut Controller {
        self.controller.as_mut().expect("the controller has been started")
    }

    /// Its Deployment still says that it runs.
    pub fn stop_controller(&mut self) {
        self.controller = None;
    }

    /// Has the controller build `objects`. The second reconcile replaces its requeue, which takes a minute.
    pub async fn build(&mut self, objects: Vec<Value>) {
        self.add(objects).await.unwrap();
        self.force_reconcile().await;
        self.force_reconcile().await;
        self.events.take();
    }

    pub async fn objects(&self) -> Vec<Value> {
        self.cluster.list("GlobalAccelerator").await.unwrap()
    }

    /// Restarts the controller, which empties its caches, and waits until it has reconciled every object. Returns its
    /// calls.
    pub async fn force_reconcile(&mut self) -> Vec<Call> {
        self.stop_controller();
        self.aws.settle();
        let mark = self.aws.call_count();
        let deployment = deployment(self).await;
        let mut controller = Controller::start(&self.binary, self.folder.path(), &self.sandbox, &deployment);
        for object in self.objects().await {
            controller.wait_for_reconcile(&owner(&object["metadata"]), 0).await;
        }
        controller.quiet().await;
        self.controller = Some(controller);
        self.controllers_calls_since(mark)
    }

    /// Annotates one object so that the running controller reconciles it. Returns the controller's calls.
    pub async fn trigger_reconcile(&mut self, object: &Value) -> Vec<Call> {
        let (metadata, mark) = (&object["metadata"], self.aws.call_count());
        let reconciles = self.controller().reconciles_of(&owner(metadata));
        let patch = json!({"metadata": {"annotations": {"undrift.test/nudge": mark.to_string()}}});
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        self.cluster.patch("GlobalAccelerator", namespace, name, patch).await.unwrap();
        self.controller().wait_for_reconcile(&owner(metadata), reconciles).await;
        self.controllers_calls_since(mark)
    }

    pub fn controllers_calls_since(&self, mark: usize) -> Vec<Call> {
        self.aws.calls_after(mark).into_iter().filter(|call| call.caller == Caller::Controller.name()).collect()
    }
}

/// The real CRDs, and schemaless ones for two kinds that the controller watches and no world has.
fn crds() -> TempDir {
    let folder = installed::crds_with(None);
    let watched = [
        ("TargetGroupBinding", "targetgroupbindings", "Namespaced"),
        ("IngressClassParams", "ingressclassparams", "Cluster"),
    ];
    for (kind, plural, scope) in watched {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.elbv2.k8s.aws")},
            "spec": {
                "group": "elbv2.k8s.aws",
                "names": {"kind": kind, "plural": plural},
                "scope": scope,
                "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
            },
        });
        std::fs::write(folder.path().join(format!("{plural}.yaml")), crd.to_string()).unwrap();
    }
    folder
}
