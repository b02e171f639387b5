//! Edits in the cluster, and a controller that follows each of them a little later.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;
use undrift_sandbox::aws::Caller;

use super::{
    estate::{Finder, NAMESPACE, Owner, Spec},
    world::World,
};

impl World {
    pub async fn edit_share(self: Arc<Self>, owner: Owner) {
        let share = self.state().dice.u64(10..90);
        let spec = self.declare(owner, |spec| spec.share = share);
        self.sandbox.cluster.apply(spec.manifest(owner)).await.unwrap();
        {
            let mut state = self.state();
            let history = state.referee.history(owner);
            history.was_edited = true;
            history.pending_since.get_or_insert(self.now());
        }
        self.dawdle(100..8000).await;

        // The one controller writes its status before it deploys, and the other afterwards.
        if owner != Owner::Gamma {
            self.take_up(owner).await;
            self.dawdle(50..1000).await;
        }
        let (controller, share) = (self.console(Caller::Controller), self.state().referee.spec(owner).share);
        let find = Finder(&controller, owner);
        if owner == Owner::Gamma {
            find.set_dial(share);
            self.state().referee.failover = None;
            self.take_up(owner).await;
        } else if let (true, Some(rule), Some(split)) = (self.is_ours(owner), find.split_rule(), find.split(share)) {
            _ = controller.try_edit("UpdateRule", &rule, split);
        }
        self.touch(owner, format!("the controller applies {share}"));
    }

    pub async fn replace_a_pod(self: Arc<Self>, owner: Owner) {
        let before = self.state().referee.spec(owner).pods;
        let fresh = format!("10.{}.1.{}", owner as u8, self.state().referee.history(owner).specs.len());
        let gone = before.first().unwrap();
        let spec = self.declare(owner, |spec| spec.pods = before.iter().skip(1).chain([&fresh]).cloned().collect());
        self.sandbox.cluster.apply(spec.slice(&owner.backends()[0])).await.unwrap();
        self.dawdle(50..2000).await;

        let controller = self.console(Caller::Controller);
        if let Some(group) = Finder(&controller, owner).group(0) {
            let pods = self.state().referee.spec(owner).pods;
            let targets = |pods: Vec<&String>| json!({"targets": Value::from_iter(pods.iter().map(|pod| json!({"id": pod, "port": 8080})))});
            _ = controller.try_edit("DeregisterTargets", &group, targets(vec![gone]));
            _ = controller.try_edit("RegisterTargets", &group, targets(pods.iter().collect()));
        }
        self.touch(owner, format!("the controller registers {fresh}"));
    }

    pub fn is_ours(&self, owner: Owner) -> bool {
        self.state().referee.history(owner).taken_over_at.is_none()
    }

    pub fn touch(&self, owner: Owner, how: impl std::fmt::Display) {
        self.state().referee.history(owner).touched_at = self.now();
        self.note(format!("{}: {how}", owner.name()));
    }

    fn declare(&self, owner: Owner, edit: impl FnOnce(&mut Spec)) -> Spec {
        let mut spec = self.state().referee.spec(owner);
        edit(&mut spec);
        self.state().referee.history(owner).specs.push((self.now(), spec.clone()));
        self.touch(owner, format!("declares {spec:?}"));
        spec
    }

    async fn dawdle(&self, milliseconds: std::ops::Range<u64>) {
        let time = self.state().millis(milliseconds);
        sleep(time).await;
    }

    async fn take_up(&self, owner: Owner) {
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
        self.state().referee.history(owner).pending_since = None;
    }
}
