//! Edits in the cluster, upgrades, and a controller that follows each of them a little later.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;
use undrift_sandbox::aws::Caller;

use super::{
    estate::{Finder, NAMESPACE, NEW_PATH, Owner, Spec},
    evidence::Controller,
    history::Actor,
    world::World,
};

/// Something that an untested release builds and that undrift does not expect.
#[derive(Clone, Copy, Debug)]
pub enum UnexpectedExtra {
    Tag,
    /// An accelerator gets the tag instead.
    HealthCheck,
}

impl World {
    pub async fn edit_share(self: Arc<Self>, owner: Owner) {
        let share = self.state().rng.u64(10..90);
        self.edit_spec(owner, |spec| spec.share = share).await;
    }

    pub async fn declare_a_rule(self: Arc<Self>, owner: Owner) {
        if !self.state().referee.spec(owner).has_new_rule {
            self.edit_spec(owner, |spec| spec.has_new_rule = true).await;
        }
    }

    pub async fn replace_a_pod(self: Arc<Self>, owner: Owner) {
        let before = self.state().referee.spec(owner).pods;
        let fresh = format!("10.{}.1.{}", owner as u8, self.state().referee.history(owner).snapshots.len());
        let gone = before.first().unwrap();
        let spec = self.declare(owner, |spec| spec.pods = before.iter().skip(1).chain([&fresh]).cloned().collect());
        self.sandbox.cluster.apply(spec.slice(&owner.backends()[0])).await.unwrap();
        self.sleep_randomly(50..2000).await;

        let controller = self.console(Caller::Controller);
        if let Some(group) = Finder(&controller, owner).group(0) {
            let pods = self.state().referee.spec(owner).pods;
            let targets = |pods: Vec<&String>| json!({"targets": Value::from_iter(pods.iter().map(|pod| json!({"id": pod, "port": 8080})))});
            _ = controller.try_edit("DeregisterTargets", &group, targets(vec![gone]));
            _ = controller.try_edit("RegisterTargets", &group, targets(pods.iter().collect()));
        }
        self.observe(owner, Actor::Cluster, format!("the controller registers {fresh}"));
    }

    /// Changes the image of this owner's controller.
    pub async fn upgrade(&self, owner: Owner, image: &str) {
        let is_tested = owner.tested_images().iter().any(|tested| tested == image);
        self.sandbox.cluster.apply(owner.controller(image)).await.unwrap();
        for served in Owner::ALL.into_iter().filter(|other| other.kind() == owner.kind()) {
            self.change_controller(served, |it| (it.image, it.is_tested) = (image.to_owned(), is_tested));
        }
        self.note(format!("the controller of {} is now {image}", owner.name()));
    }

    /// After a random delay, the controller builds `extra`, unless a tested release runs by then.
    pub async fn build_differently(&self, owner: Owner, extra: UnexpectedExtra) {
        self.sleep_randomly(500..15_000).await;
        self.reconcile(owner, Some(extra)).await;
    }

    pub fn is_ours(&self, owner: Owner) -> bool {
        self.state().referee.taken_over_at(owner).is_none()
    }

    /// Records a write to AWS with the referee.
    pub fn observe(&self, owner: Owner, by: Actor, how: impl std::fmt::Display) {
        self.state().referee.observe(owner, by, &self.operator, self.now());
        self.note(format!("{}: {how}", owner.name()));
    }

    async fn edit_spec(&self, owner: Owner, edit: impl FnOnce(&mut Spec)) {
        self.change_controller(owner, |it| (it.generation, it.has_observed_generation) = (it.generation + 1, false));
        let spec = self.declare(owner, edit);
        self.sandbox.cluster.apply(spec.manifest(owner)).await.unwrap();
        self.sleep_randomly(100..8000).await;
        self.reconcile(owner, None).await;
    }

    /// Applies only the fields that the simulation edits, and leaves any other drift for undrift.
    async fn reconcile(&self, owner: Owner, extra: Option<UnexpectedExtra>) {
        // The Gateway API Controller writes its status before it deploys, and the Load Balancer Controller afterwards.
        let mut spec = self.state().referee.spec(owner);
        if owner != Owner::Gamma {
            self.write_status(owner).await;
            self.sleep_randomly(50..1000).await;
            spec.share = self.state().referee.spec(owner).share;
        }
        let controller = self.console(Caller::Controller);
        let find = Finder(&controller, owner);
        if owner == Owner::Gamma {
            find.set_dial(spec.share);
            self.state().referee.failover = None;
        } else if self.is_ours(owner) {
            if let Some((rule, split)) = find.split_rule().zip(find.split(spec.share)) {
                _ = controller.try_edit("UpdateRule", &rule, split);
            }
            // At times AWS refuses, and the rule is declared without ever having existed.
            if spec.has_new_rule && self.state().rng.bool() {
                create_the_new_rule(&find);
            }
        }
        self.observe(owner, Actor::Cluster, format!("the controller applies {spec:?}"));

        let is_tested = self.state().referee.history(owner).now().controller.is_tested;
        if let Some(extra) = extra.filter(|_| !is_tested && self.is_ours(owner)) {
            extra.build(&find);
            self.observe(owner, Actor::UntestedRelease, format!("the controller builds its own {extra:?}"));
        }
        if owner == Owner::Gamma {
            self.write_status(owner).await;
        }
    }

    fn declare(&self, owner: Owner, edit: impl FnOnce(&mut Spec)) -> Spec {
        let mut spec = self.state().referee.spec(owner);
        edit(&mut spec);
        self.note(format!("{}: declares {spec:?}", owner.name()));
        let mut state = self.state();
        let history = state.referee.history(owner);
        let declared = Arc::new(spec.resources(owner, &history.snapshots[0].live));
        history.record(self.now(), Actor::Cluster, |snapshot| {
            (snapshot.spec, snapshot.declared) = (spec.clone(), declared)
        });
        spec
    }

    fn change_controller(&self, owner: Owner, change: impl FnOnce(&mut Controller)) {
        self.state()
            .referee
            .history(owner)
            .record(self.now(), Actor::Cluster, |snapshot| change(&mut snapshot.controller));
    }

    async fn sleep_randomly(&self, milliseconds: std::ops::Range<u64>) {
        let time = self.state().millis(milliseconds);
        sleep(time).await;
    }

    async fn write_status(&self, owner: Owner) {
        let cluster = &self.sandbox.cluster;
        let mut object = cluster.get(owner.kind(), NAMESPACE, owner.name()).await.unwrap().unwrap();
        let (generation, mut status) = (object["metadata"]["generation"].take(), object["status"].take());
        if owner == Owner::Gamma {
            status["observedGeneration"] = generation.clone();
        }
        let conditions =
            status.pointer_mut(if owner == Owner::Gamma { "/conditions" } else { "/parents/0/conditions" });
        for condition in conditions.unwrap().as_array_mut().unwrap() {
            condition["observedGeneration"] = generation.clone();
            condition["lastTransitionTime"] = format!("{:.0}", self.now()).into();
        }
        cluster.set_status(owner.kind(), NAMESPACE, owner.name(), status).await.unwrap();
        self.change_controller(owner, |it| {
            (it.has_observed_generation, it.last_reconcile) = (true, self.now().as_second())
        });
        self.note(format!("{}: the controller writes its status", owner.name()));
    }
}

fn create_the_new_rule(find: &Finder) -> Option<Value> {
    let (aws, listener) = (find.0, find.listener()?);
    let rule = json!({
        "name": "k8s-new-rule",
        "priority": find.1.priority_of_new_rule(),
        "match": {"httpMatch": {"pathMatch": {"match": {"prefix": NEW_PATH}, "caseSensitive": true}}},
        "action": {"forward": {"targetGroups": [{"targetGroupIdentifier": find.group(0)?["id"], "weight": 1}]}},
        "tags": aws.tags(&listener),
    });
    aws.try_edit("CreateRule", &listener, rule).ok()
}

impl UnexpectedExtra {
    fn build(self, find: &Finder) -> Option<Value> {
        let aws = find.0;
        let reply = match (find.1, self) {
            (Owner::Gamma, _) => {
                let tags = json!([{"Key": "release", "Value": "next"}]);
                aws.try_ga("TagResource", json!({"ResourceArn": find.accelerator()["AcceleratorArn"], "Tags": tags}))
            }
            (_, Self::Tag) => aws.try_edit("TagResource", &find.service()?, json!({"tags": {"release": "next"}})),
            (_, Self::HealthCheck) => {
                let check = json!({"healthCheck": {"enabled": true, "path": "/next"}});
                aws.try_edit("UpdateTargetGroup", &find.group(0)?, check)
            }
        };
        reply.ok()
    }
}
