//! The figures of `docs/internals/performance.md` that are counts. Tests assert them, and `make bench` prints them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Call, Caller, Quotas},
    manifests,
};

use super::{World, accelerator_changes, respond};

/// Whether a call takes from the quotas that the controllers need.
pub fn is_on_a_shared_quota(call: &Call) -> bool {
    ["vpc-lattice", "globalaccelerator", "elasticloadbalancing", "tagging"].contains(&call.service.as_str())
}

pub struct Cost {
    pub calls: Vec<Call>,
    pub kubernetes_bytes: usize,
}

impl Cost {
    pub fn writes(&self) -> usize {
        self.calls.iter().filter(|call| call.write).count()
    }
}

impl World {
    /// Seen in sync, with no breaker to stop a change that is made again and again.
    pub async fn of_any_size(objects: Vec<Value>, latency: Duration) -> Self {
        let mut options = Self::options();
        (options.aws.quotas, options.aws.latency) = (Quotas::raised(), latency);
        Self::converged_with(options, objects).await.without_repair_limits().await
    }

    pub async fn of_routes(routes: usize) -> Self {
        Self::of_any_size(manifests::generate(routes), Duration::ZERO).await
    }

    pub fn change_a_rule(&self, route: usize, priority: u16, console: Caller) {
        let rule = self.operator.rule(&format!("route-{route}-generated-0"), 80, priority);
        self.console(console).edit("UpdateRule", &rule, json!({"action": respond(404)}));
    }

    pub fn change_a_dial(&self) {
        let group = accelerator_changes::group(&self.operator, 80);
        accelerator_changes::edit(&self.operator, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": 5}));
    }

    pub async fn cost_of(&self, work: impl Future) -> Cost {
        let (mark, requests) = (self.mark(), self.cluster.requests().len());
        work.await;
        Cost {
            calls: self.calls_since(mark).into_iter().filter(is_on_a_shared_quota).collect(),
            kubernetes_bytes: self.cluster.requests()[requests..].iter().map(|request| request.bytes).sum(),
        }
    }

    pub async fn cost_of_one_rule(&self) -> Cost {
        self.change_a_rule(0, 1, Caller::Operator);
        self.cost_of(async { _ = self.deliver().await.only("httproute/generated-0/route-0", "repaired") }).await
    }

    pub async fn cost_of_a_clean_sweep(&self) -> Cost {
        self.cost_of(async { self.sweep().await.assert_clean() }).await
    }

    /// 1,000 events for the 30 rules of 10 routes. Returns the calls, and the writes to each rule.
    pub async fn cost_of_a_burst(&self) -> (usize, Vec<usize>) {
        let declared = self.operator.normalized_state();
        for change in 0..1000 {
            self.change_a_rule(change % 10, 1 + change as u16 % 3, Caller::Operator);
        }
        // CloudTrail gives whole seconds. Within the same second, undrift could not tell these changes from newer ones.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let cost = self.cost_of(self.deliver()).await;
        self.assert_state_is(&declared, "after the burst");
        let mut writes = BTreeMap::<String, usize>::new();
        for call in cost.calls.iter().filter(|call| call.write) {
            *writes.entry(call.input["ruleIdentifier"].to_string()).or_default() += 1;
        }
        (cost.calls.len(), writes.into_values().collect())
    }

    /// To any service, the table and Kubernetes included.
    pub async fn calls_for_trusted_events(&self) -> usize {
        let (mark, requests) = (self.mark(), self.cluster.requests().len());
        self.events.take();
        self.change_a_rule(0, 1, Caller::Controller);
        self.change_a_rule(0, 2, Caller::Undrift);
        let (events, ours) = (self.events.take(), self.calls_since(mark).len());
        assert_eq!(events.len(), 2);
        self.function.kill();
        self.deliver_these(events).await.assert_clean();
        self.calls_since(mark).len() - ours + self.cluster.requests().len() - requests
    }
}

/// The calls that a clean sweep makes for one more accelerator with this many listeners.
pub async fn calls_for_an_accelerator(listeners: u16) -> usize {
    let mut calls = Vec::new();
    for count in [1, 2] {
        let world = World::of_any_size(accelerators(count, listeners), Duration::ZERO).await;
        calls.push(world.cost_of_a_clean_sweep().await.calls.len());
    }
    calls[1] - calls[0]
}

pub fn accelerators(count: usize, listeners: u16) -> Vec<Value> {
    let listener = |port: u16| {
        let groups = json!([{"endpoints": [{"type": "Service", "name": "web"}]}]);
        json!({"protocol": "TCP", "portRanges": [{"fromPort": port, "toPort": port}], "endpointGroups": groups})
    };
    let accelerator = |index| {
        json!({
            "apiVersion": "aga.k8s.aws/v1beta1",
            "kind": "GlobalAccelerator",
            "metadata": {"namespace": "edge", "name": format!("edge-{index}")},
            "spec": {"listeners": Vec::from_iter((80..80 + listeners).map(listener))},
        })
    };
    (0..count).map(accelerator).collect()
}
