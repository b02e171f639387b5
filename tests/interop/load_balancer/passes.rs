//! What a pass of the controller does, with undrift left out.

use std::process::Command;

use serde_json::{Value, json};

use super::harness::Harness;
use crate::{
    harness::path_in,
    support::{
        World,
        load_balancer_changes::{self, Fate, SHARED, STACKS, TCP, WEB},
    },
    worlds::text,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_pass_writes_only_what_the_spec_or_the_pods_change() {
    let mut harness = Harness::start(World::options(), &[]).await;
    for (stack, _) in STACKS {
        assert_eq!(harness.operator.load_balancer(stack)["DNSName"], harness.hostname(stack).await.unwrap());
        let writes = Vec::from_iter(harness.wake(stack).await.into_iter().filter(|call| call.write));
        assert_eq!(writes, [], "{stack}");
    }

    let attributes = json!({"alb.ingress.kubernetes.io/load-balancer-attributes": "idle_timeout.timeout_seconds=90"});
    harness.edit(WEB, json!({"metadata": {"annotations": attributes}})).await;
    let aws = harness.operator.clone();
    assert_eq!(aws.elb_attributes(&aws.load_balancer(WEB))["idle_timeout.timeout_seconds"], "90");

    let (before, group) = (aws.load_balancer_state(TCP), aws.elb_target_group(TCP, "tcp:80"));
    assert_eq!(aws.elb_targets(&group).len(), 2);
    let addresses = ["10.0.1.5", "10.0.40.6", "10.0.70.7"].map(str::to_owned);
    harness.set_pods("shop", "tcp", &addresses).await;
    harness.wait_for_targets(&group, |targets| targets == addresses).await;
    assert_eq!(aws.load_balancer_state(TCP), before);
    assert_eq!(harness.controller().errors(), [].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_hand_change_meets_the_fate_that_its_list_says() {
    let mut harness = Harness::start(World::options(), &[]).await;
    let (aws, mut surprises) = (harness.operator.clone(), Vec::new());
    for (expected, change) in load_balancer_changes::all() {
        let before = STACKS.map(|(stack, _)| (stack, aws.load_balancer_state(stack)));
        (change.make)(&aws);
        let touched = before.iter().find(|(stack, state)| aws.load_balancer_state(stack) != *state);
        let (stack, before) = touched.unwrap_or_else(|| panic!("{} changes nothing", change.name));
        let changed = aws.load_balancer_state(stack);

        let calls = harness.wake(stack).await;
        let fate = Fate::of([before, &changed, &aws.load_balancer_state(stack)]);
        let mut writes = Vec::from_iter(calls.iter().filter(|call| call.write).map(|call| call.operation.as_str()));
        writes.dedup();
        println!("{:45} {fate:?}: {}", change.name, writes.join(" "));
        surprises.extend((fate != Some(expected)).then_some((change.name, fate)));
        assert_eq!(aws.load_balancer(stack)["DNSName"], harness.hostname(stack).await.unwrap(), "{}", change.name);
        assert_eq!(harness.controller().errors(), [].into(), "{}", change.name);
    }
    assert_eq!(surprises, []);

    // An object gets a burst of 25 Events, and then one in five minutes.
    let events = harness.cluster.list("Event").await.unwrap();
    let is_webs =
        |event: &&Value| event["involvedObject"]["kind"] == "Ingress" && event["involvedObject"]["name"] == "web";
    let seen = Vec::from_iter(events.iter().filter(is_webs).map(|event| json!([event["reason"], event["count"]])));
    assert_eq!(seen, [json!(["SuccessfullyReconciled", 25])], "after {} passes", harness.passes(WEB));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_target_group_stays_empty_until_its_old_binding_is_deleted() {
    let mut harness = Harness::start(World::options(), &[]).await;
    let aws = harness.operator.clone();
    load_balancer_changes::delete_a_target_group(&aws);
    harness.wake(SHARED).await;
    harness.restart_controller().await;
    let group = aws.elb_target_group(SHARED, "blog:80");
    assert!(harness.controller().errors()["ingress/shared"].contains("already exists"));
    assert!(aws.elb_targets(&group).is_empty());

    let kubectl = path_in("KUBEBUILDER_ASSETS", "the folder that holds kubectl").join("kubectl");
    let cache = tempfile::tempdir().unwrap();
    let mut delete = Command::new(kubectl);
    delete.env("KUBECONFIG", harness.cluster.kubeconfig()).arg("--cache-dir").arg(cache.path());
    delete.args(["delete", "--timeout=60s", "-n", "shop", "targetgroupbinding", text(&group["TargetGroupName"])]);
    assert!(delete.status().unwrap().success());
    harness.wake(SHARED).await;
    harness.wait_for_targets(&group, |targets| targets.len() == 2).await;
}
