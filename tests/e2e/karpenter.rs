//! The audit of Karpenter's nodes, on the real API server with the RBAC in `infra/`.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::{
    support::{Report, World, fixture, stacks::with_parameters},
    tools::on_a_real_cluster,
};

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn ago(minutes: u64) -> String {
    format!("{:.0}", Timestamp::now() - Duration::from_mins(minutes))
}

fn condition(name: &str, status: &str, reason: &str, minutes: u64) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": reason, "lastTransitionTime": ago(minutes)})
}

fn node_spec() -> Value {
    json!({"requirements": [], "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}})
}

impl World {
    async fn with_karpenter() -> Self {
        let world = Self::converged_with(
            with_parameters(on_a_real_cluster(), &[("AuditKarpenter", "true")]),
            fixture("orders"),
        )
        .await;
        world.put("v1", "ServiceAccount", "default", json!({"metadata": {"namespace": "shop"}})).await;
        world
    }

    async fn put(&self, version: &str, kind: &str, name: &str, more: Value) {
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
        json_patch::merge(&mut object, &more);
        self.cluster.apply(object).await.unwrap();
    }

    async fn pool(&self, name: &str, budgets: Value) {
        let spec =
            json!({"template": {"spec": node_spec()}, "disruption": {"consolidateAfter": "0s", "budgets": budgets}});
        self.put("karpenter.sh/v1", "NodePool", name, json!({"spec": spec})).await;
    }

    /// A NodeClaim that drifted so many minutes ago, and its node. The part of the name before a dash is the pool's.
    async fn node(&self, name: &str, drifted: Option<u64>, claim: Value, node: Value) {
        let mut conditions = vec![condition("Initialized", "True", "Initialized", 999)];
        conditions.extend(drifted.map(|minutes| condition("Drifted", "True", "AMIDrift", minutes)));
        let metadata = json!({"labels": {"karpenter.sh/nodepool": name.split('-').next()}, "finalizers": ["karpenter.sh/termination"]});
        let mut whole =
            json!({"metadata": metadata, "spec": node_spec(), "status": {"nodeName": name, "conditions": conditions}});
        json_patch::merge(&mut whole, &claim);
        self.put("karpenter.sh/v1", "NodeClaim", name, whole).await;
        let mut whole = json!({"status": {"conditions": [condition("Ready", "True", "KubeletReady", 999)]}});
        json_patch::merge(&mut whole, &node);
        self.put("v1", "Node", name, whole).await;
    }

    /// Alone in a pool with room, and drifted for two hours, with a pod that bears its name as a label.
    async fn lone_node(&self, name: &str, claim: Value, node: Value, pod: Value) {
        self.pool(name, json!([{"nodes": "1"}])).await;
        self.node(name, Some(120), claim, node).await;
        let spec = json!({"nodeName": name, "containers": [{"name": "app", "image": "sandbox.invalid/app"}]});
        let status = json!({"phase": "Running", "startTime": ago(90)});
        let mut whole =
            json!({"metadata": {"namespace": "shop", "labels": {"app": name}}, "spec": spec, "status": status});
        json_patch::merge(&mut whole, &pod);
        self.put("v1", "Pod", name, whole).await;
    }

    async fn disruption_budget(&self, name: &str, app: &str, allowed: u8, policy: &str) {
        let spec = json!({"maxUnavailable": allowed, "selector": {"matchLabels": {"app": app}}, "unhealthyPodEvictionPolicy": policy});
        let status =
            json!({"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        self.put(
            "policy/v1",
            "PodDisruptionBudget",
            name,
            json!({"metadata": {"namespace": "shop"}, "spec": spec, "status": status}),
        )
        .await;
    }
}

#[track_caller]
fn assert_blocked(report: &Report, name: &str, blockers: &[&str], words: &str) {
    let finding = report.findings.iter().find(|it| it["owner"] == format!("nodeclaim/{name}")).expect(name);
    assert_eq!(
        (&finding["outcome"], &finding["differences"][2]["live"]),
        (&json!("reported"), &json!(blockers)),
        "{finding}"
    );
    assert!(finding["reason"].as_str().unwrap().contains(words), "{finding}");
}

#[tokio::test]
async fn each_blocker_on_a_node_is_named() {
    let world = World::with_karpenter().await;
    let (none, protected) = (json!({}), |value: &str| json!({"metadata": {"annotations": {DO_NOT_DISRUPT: value}}}));
    let grace = json!({"spec": {"terminationGracePeriod": "48h"}});
    let unready = json!({"status": {"conditions": [condition("Ready", "False", "ContainersNotReady", 5)]}});
    let (no_override, unexplained) =
        ("no terminationGracePeriod, so nothing overrides", "see its DisruptionBlocked events");
    // Each case: a name, the settings of the claim, node and pod, the expected blockers, and text in the reason.
    type Case<'a> = (&'a str, &'a Value, Value, Value, &'a [&'a str], &'a str);
    let cases: [Case; _] = [
        ("node", &grace, protected("true"), json!({}), &["node node"], "terminationGracePeriod does not override"),
        ("pod", &none, json!({}), protected("true"), &["pod shop/pod"], no_override),
        (
            "grace",
            &grace,
            json!({}),
            protected("true"),
            &["pod shop/grace"],
            "overrides pods and PodDisruptionBudgets, 48h after",
        ),
        ("timed", &none, json!({}), protected("24h"), &["pod shop/timed"], "do-not-disrupt until"),
        ("lapsed", &none, json!({}), protected("1h"), &[], unexplained),
        (
            "done",
            &none,
            json!({}),
            json!({"metadata": protected("true")["metadata"], "status": {"phase": "Succeeded"}}),
            &[],
            unexplained,
        ),
        ("pdb", &none, json!({}), json!({}), &["PodDisruptionBudget shop/pdb"], "allows no eviction of shop/pdb"),
        ("room", &none, json!({}), json!({}), &[], unexplained),
        (
            "twice",
            &none,
            json!({}),
            json!({}),
            &["PodDisruptionBudget shop/one", "PodDisruptionBudget shop/two"],
            "several",
        ),
        ("unready", &none, json!({}), unready, &[], unexplained),
        ("tolerant", &none, json!({}), json!({"spec": {"tolerations": [{"operator": "Exists"}]}}), &[], unexplained),
    ];
    for (name, claim, node, pod, ..) in &cases {
        world.lone_node(name, (*claim).clone(), node.clone(), pod.clone()).await;
    }
    for (name, app, allowed) in
        [("pdb", "pdb", 0), ("room", "room", 1), ("one", "twice", 1), ("two", "twice", 1), ("tolerant", "tolerant", 0)]
    {
        world.disruption_budget(name, app, allowed, "IfHealthyBudget").await;
    }
    world.disruption_budget("unready", "unready", 0, "AlwaysAllow").await;

    for report in [world.sweep().await, world.sweep().await] {
        cases.iter().for_each(|(name, .., blockers, words)| assert_blocked(&report, name, blockers, words));
        assert_blocked(
            &report,
            "pod",
            &["pod shop/pod"],
            "its AMI is no longer the one that its node class selects; drifted for 2h",
        );
    }
    assert_eq!(world.aws.published().len(), cases.len(), "each is told once");
    assert_eq!(
        world
            .cluster
            .list("Event")
            .await
            .unwrap()
            .iter()
            .filter(|it| it["involvedObject"]["kind"] == "NodeClaim")
            .count(),
        cases.len()
    );
}

#[tokio::test]
async fn budgets_follow_the_documented_rules() {
    let world = World::with_karpenter().await;
    let began = Timestamp::now() - Duration::from_hours(1);
    let schedule = format!("0 {} * * *", began.to_zoned_datetime(TimeZone::UTC).hour());
    let opens = Timestamp::from_second(began.as_second() / 3600 * 3600).unwrap() + Duration::from_hours(8);
    let window = format!("allows 0 of 6 nodes, and its window opens at {opens}");
    // Each pool has 6 nodes, of which 2 are not ready, and a seventh that is still starting.
    let cases = [
        (
            "default",
            Value::Null,
            Some("the budget of 10% allows 1 of 6 nodes, with 2 already being deleted or not ready"),
        ),
        ("count", json!([{"nodes": "2"}, {"nodes": "100%"}]), Some("the budget of 2 allows 2 of 6 nodes")),
        ("below", json!([{"nodes": "33%"}]), Some("allows 2 of 6 nodes")),
        ("above", json!([{"nodes": "34%"}]), None),
        ("never", json!([{"nodes": "0", "reasons": ["Drifted"]}]), Some("allows 0 of 6 nodes, and no window opens")),
        ("reasons", json!([{"nodes": "0", "reasons": ["Empty", "Underutilized"]}]), None),
        ("closed", json!([{"nodes": "0", "schedule": schedule, "duration": "8h"}]), Some(window.as_str())),
        ("open", json!([{"nodes": "0", "schedule": schedule, "duration": "30m"}]), None),
    ];
    let not_ready = json!({"status": {"conditions": [condition("Ready", "False", "KubeletNotReady", 5)]}});
    let starting = json!({"status": {"conditions": [condition("Drifted", "True", "AMIDrift", 120)]}});
    for (pool, budgets, _) in &cases {
        world.pool(pool, budgets.clone()).await;
        for index in 0..7 {
            let (claim, node) = (
                if index == 6 { starting.clone() } else { json!({}) },
                if index < 2 { not_ready.clone() } else { json!({}) },
            );
            world.node(&format!("{pool}-{index}"), Some(120), claim, node).await;
        }
    }
    let report = world.sweep().await;
    for (pool, _, words) in cases {
        let name = format!("NodePool {pool}");
        assert_blocked(
            &report,
            &format!("{pool}-3"),
            &Vec::from_iter(words.map(|_| name.as_str())),
            words.unwrap_or("No budget"),
        );
    }
}

#[tokio::test]
async fn a_rollout_that_moves_is_no_incident_and_only_a_person_deletes_a_node() {
    let world = World::with_karpenter().await;
    world.pool("web", json!([{"nodes": "1"}])).await;
    for (name, drifted) in [("web-new", None), ("web-old", Some(120)), ("web-going", Some(120)), ("young", Some(5))] {
        world.node(name, drifted, json!({}), json!({})).await;
    }
    world.cluster.delete("NodeClaim", "", "web-going").await.unwrap();
    let report = world.sweep().await;
    assert_eq!(
        report.outcomes(),
        ["nodeclaim/web-going", "nodeclaim/web-old", "nodeclaim/young"].map(|it| (it, "deferred"))
    );
    let progress = "the NodePool web has 1 of 3 nodes up to date and 1 being replaced";
    assert!(report.findings[1]["reason"].as_str().unwrap().ends_with(progress), "{report:?}");
    assert_eq!(world.aws.published().len(), 0);

    let slice =
        world.cluster.list("EndpointSlice").await.unwrap().into_iter().find(|it| it["metadata"]["namespace"] == "shop");
    let mut slice = slice.unwrap();
    slice["endpoints"][0]["nodeName"] = "web-old".into();
    world.cluster.apply(slice).await.unwrap();
    let is_deleted = async || {
        world.cluster.get("NodeClaim", "", "web-old").await.unwrap().unwrap()["metadata"]["deletionTimestamp"]
            .is_string()
    };
    let shell = world.shell();
    let asked = shell.run("echo n | undrift repair nodeclaim/web-old").await.exits(1);
    asked.says("Blocked by NodePool web").says("with targets on web-old: httproute/shop/orders");
    shell.run("undrift repair nodeclaims/web-new --yes").await.exits(0).says("nothing that undrift can repair");
    shell.run("undrift repair --yes").await.exits(1);
    shell.run("undrift hold all --for 1h --reason incident").await.exits(0);
    shell.run("undrift repair nodeclaim/web-old --yes").await.exits(1).says("incident");
    assert!(!is_deleted().await);

    shell.run("undrift release all").await.exits(0);
    shell.run("echo y | undrift repair nodeclaim/web-old").await.exits(0).says("requested");
    assert!(is_deleted().await);
    shell.run("undrift history nodeclaim/web-old").await.exits(0).says("AMIDrift");
}
