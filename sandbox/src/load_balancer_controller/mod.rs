//! Stands in for the AWS Load Balancer Controller's work on Ingresses of the class `alb` and on Services.
//!
//! It knows a few annotations, and no IngressClassParams or Gateways, and it registers no targets. Of the hand changes
//! in `tests/support/load_balancer_changes.rs`, it puts back those that the real one does. It makes a deleted target
//! group again too, but does not then fail as the real one does, since it has no TargetGroupBindings.

mod blueprint;
mod ingress;
mod listeners;
mod marks;
pub(crate) mod owners;
mod security_groups;
mod service;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::blueprint::Blueprint;
use self::owners::{Members, Owner};
use self::writer::Writer;
use crate::aws::{Aws, Caller};
use crate::cluster::Cluster;
use crate::console::Console;

/// The embedded API has no watches.
const POLL: Duration = Duration::from_millis(100);
const POLLS_BETWEEN_RETRIES: u64 = 20;

/// Clones share what they have seen.
#[derive(Clone)]
pub struct LoadBalancerController {
    aws: Aws,
    cluster: Cluster,
    /// Held for a whole pass, so that two never overlap.
    seen: Arc<Mutex<BTreeMap<Owner, Seen>>>,
}

struct Seen {
    inputs: Value,
    has_failed: bool,
}

impl LoadBalancerController {
    pub(crate) fn new(aws: &Aws, cluster: &Cluster) -> LoadBalancerController {
        LoadBalancerController { aws: aws.clone(), cluster: cluster.clone(), seen: Arc::default() }
    }

    /// Goes over each stack whose annotations, spec or members have changed, or whose last pass failed, and returns
    /// those stacks. A failure to build one is an Event on its objects, and not an error.
    pub async fn pass(&self) -> anyhow::Result<Vec<String>> {
        self.go_over(|seen| seen.has_failed).await
    }

    /// Goes over every stack, as after a restart or at the end of the sync period.
    pub async fn resync(&self) -> anyhow::Result<Vec<String>> {
        self.go_over(|_| true).await
    }

    pub(crate) async fn run(self) {
        for poll in 0.. {
            tokio::time::sleep(POLL).await;
            // If the cluster did not answer, or an object went away meanwhile, the next poll tries again.
            _ = self.go_over(|seen| seen.has_failed && poll % POLLS_BETWEEN_RETRIES == 0).await;
        }
    }

    async fn go_over(&self, is_due_anyway: impl Fn(&Seen) -> bool) -> anyhow::Result<Vec<String>> {
        let mut seen = self.seen.lock().await;
        let mut objects = self.cluster.list("Ingress").await?;
        objects.extend(self.cluster.list("Service").await?);
        let (owners, mut stacks) = (owners::gather(&objects), Vec::new());
        seen.retain(|owner, _| owners.contains_key(owner));
        for (owner, members) in owners {
            let blueprint = match members.active[..] {
                [] => Ok(None),
                [service] if !owner.is_ingress => service::blueprint(self.cluster.name(), &owner, service).map(Some),
                _ => ingress::blueprint(self.cluster.name(), &owner, &members.active, &objects).map(Some),
            };
            let written = members.active.iter().map(|it| [&it["metadata"]["annotations"], &it["spec"]]);
            // The blueprint has what the backends' Services add.
            let built = blueprint.as_ref().ok().map(|blueprint| format!("{blueprint:?}"));
            let inputs = json!([Vec::from_iter(written), members.leaving.len(), built]);
            if seen.get(&owner).is_none_or(|seen| seen.inputs != inputs || is_due_anyway(seen)) {
                let has_failed = !self.reconcile(&owner, &members, blueprint).await?;
                stacks.push(owner.stack.clone());
                seen.insert(owner, Seen { inputs, has_failed });
            }
        }
        Ok(stacks)
    }

    /// Says whether it succeeded. An owner with no members has no blueprint.
    async fn reconcile(
        &self,
        owner: &Owner,
        members: &Members<'_>,
        blueprint: anyhow::Result<Option<Blueprint>>,
    ) -> anyhow::Result<bool> {
        let (cluster, finalizer) = (&self.cluster, owner.finalizer());
        for member in &members.active {
            marks::set_finalizer(cluster, member, &finalizer, true).await?;
        }
        let writer = Writer { aws: Console::new(&self.aws, Caller::Controller), cluster: cluster.name(), owner };
        let written = match &blueprint {
            Ok(Some(blueprint)) => writer.build(blueprint).map(|hostname| Some((hostname, blueprint))),
            Ok(None) => writer.remove().map(|()| None),
            Err(error) => return self.record(members, "FailedBuildModel", &format!("{error:#}")).await.map(|()| false),
        };
        match written {
            Ok(Some((hostname, blueprint))) => {
                for member in &members.active {
                    marks::set_status(cluster, member, &hostname, blueprint).await?;
                }
            }
            Ok(None) => {}
            Err(error) => return self.record(members, "FailedDeployModel", &error.to_string()).await.map(|()| false),
        }
        for member in &members.leaving {
            marks::set_finalizer(cluster, member, &finalizer, false).await?;
        }
        self.record(members, "SuccessfullyReconciled", "Successfully reconciled").await.map(|()| true)
    }

    async fn record(&self, members: &Members<'_>, reason: &str, message: &str) -> anyhow::Result<()> {
        for member in &members.active {
            marks::record(&self.cluster, member, reason, message, self.aws.now()).await?;
        }
        Ok(())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
