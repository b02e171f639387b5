//! undrift beside the controller.

use serde_json::json;

use super::harness::Harness;
use crate::support::{
    World,
    load_balancer_changes::{self, SHARED, STACKS, TCP, WEB},
    load_balancer_outcomes::{assert_ending, make_and_deliver, run_command},
    watching_load_balancers,
};

const EDITS: usize = 50;
const DEFAULT_WAIT: u32 = 600;
/// Then little is taken for the controller's work without proof.
const SHORT_WAIT: u32 = 10;

async fn watched(controller_wait_seconds: u32) -> Harness {
    let mut options = watching_load_balancers(World::options());
    options.parameters.insert("ControllerWaitSeconds".to_owned(), controller_wait_seconds.to_string());
    let harness = Harness::start(options, &[]).await;
    harness.assert_sweep_is_clean().await;
    harness
}

/// The stack, and a patch that gives one of its settings a value that it has not had.
fn edit(number: usize) -> (&'static str, serde_json::Value) {
    let annotation = |key: String, value: String| json!({"metadata": {"annotations": {key: value}}});
    let of_ingress = |key: &str, value: String| annotation(format!("alb.ingress.kubernetes.io/{key}"), value);
    let of_service =
        |key: &str, value| annotation(format!("service.beta.kubernetes.io/aws-load-balancer-{key}"), value);
    let share = |name, weight| json!({"serviceName": name, "servicePort": 80, "weight": weight});
    let split = json!({"type": "forward", "forwardConfig": {"targetGroups": [share("web-v1", 100 - number), share("web-v2", number)]}});
    let path = |path: String| json!({"path": path, "pathType": "Prefix", "backend": {"service": {"name": "docs", "port": {"number": 80}}}});
    let paths = Vec::from_iter((0..=number % 3).map(|index| path(format!("/docs-{number}-{index}"))));
    let ports =
        [80, 443, 1000 + number].map(|port| json!({"name": format!("p{port}"), "port": port, "targetPort": 8080}));
    match number % 8 {
        // As a rollout tool does.
        0 | 4 => (WEB, of_ingress("actions.split", split.to_string())),
        1 => (WEB, of_ingress("healthcheck-path", format!("/healthz-{number}"))),
        2 => (SHARED, json!({"spec": {"rules": [{"http": {"paths": paths}}]}})),
        3 => (TCP, of_service("healthcheck-interval", (10 + number).to_string())),
        5 => (WEB, of_ingress("listen-ports", format!(r#"[{{"HTTP": {}}}, {{"HTTPS": 443}}]"#, 8000 + number))),
        6 => (TCP, json!({"spec": {"ports": ports}})),
        _ => (WEB, of_ingress("inbound-cidrs", format!("10.{number}.0.0/16"))),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_and_pod_changes_give_no_finding() {
    let mut harness = watched(SHORT_WAIT).await;
    for number in 0..EDITS {
        let (stack, patch) = edit(number);
        let (before, passes) = (harness.operator.load_balancer_state(stack), harness.passes(stack));
        let [kind, namespace, name] = STACKS.into_iter().find(|(it, _)| *it == stack).unwrap().1;
        harness.cluster.patch(kind, namespace, name, patch).await.unwrap();
        if number % 2 == 0 {
            // While the controller is at work.
            harness.deliver().await.assert_clean();
            harness.sweep().await.assert_clean();
        }
        harness.wait_for_pass(stack, passes).await;
        let addresses = [10, 11 + number].map(|host| format!("10.0.{}.{host}", 1 + number));
        harness.set_pods("shop", ["web-v1", "tcp", "blog"][number % 3], &addresses).await;
        assert_ne!(harness.operator.load_balancer_state(stack), before, "edit {number} changes nothing");
        harness.deliver().await.assert_clean();
        harness.tick().await.assert_clean();
    }
    assert_eq!((harness.aws.published().len(), harness.controller().errors()), (0, [].into()));
    println!("{EDITS} edits and {EDITS} changes of pods gave no finding");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_hand_change_ends_as_the_table_says() {
    let mut harness = watched(DEFAULT_WAIT).await;
    harness.set_policy("{breaker: {within: 0s, coolDown: 0s}}").await;
    let settings = |harness: &Harness| STACKS.map(|(it, _)| harness.operator.load_balancer_state(it).settings);
    let (built, mark) = (settings(&harness), harness.mark());
    for (count, (fate, change)) in load_balancer_changes::all().enumerate() {
        // After 25 passes over an object it drops their Events, and a value that it leaves takes longer to be reported.
        if count % 20 == 14 {
            harness.restart_controller().await;
        }
        let passes = STACKS.map(|(stack, _)| (stack, harness.passes(stack)));
        let (stack, is_woken, early) = make_and_deliver(&harness, change).await;
        if is_woken {
            harness.wait_for_pass(stack, passes.iter().find(|(it, _)| *it == stack).unwrap().1).await;
            harness.idle().await;
        }
        assert_ending(&harness, stack, fate, change, early)
            .await
            .iter()
            .for_each(|command| run_command(&harness, command));
        assert_eq!(settings(&harness), built, "{}", change.name);
        harness.aws.refill_describe_buckets();
        harness.sweep().await.assert_clean();
    }
    assert_eq!((harness.writes_since(mark), harness.controller().errors()), (Vec::new(), [].into()));
    println!("{} kinds of hand change ended as the table says", load_balancer_changes::all().count());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_accelerator_follows_a_load_balancer_that_is_replaced() {
    let mut harness = watched(SHORT_WAIT).await;
    let groups = json!([{"endpoints": [{"type": "Ingress", "name": "web"}]}]);
    let listener =
        json!({"protocol": "TCP", "portRanges": [{"fromPort": 443, "toPort": 443}], "endpointGroups": groups});
    let metadata = json!({"namespace": "shop", "name": "front"});
    harness
        .cluster
        .apply(json!({"kind": "GlobalAccelerator", "metadata": metadata, "spec": {"listeners": [listener]}}))
        .await
        .unwrap();
    let aws = harness.operator.clone();
    let is_in_front = async |harness: &mut Harness| {
        let began = std::time::Instant::now();
        let endpoints = || {
            let listeners = aws.accelerators().iter().flat_map(|it| aws.ga_listeners(it)).collect::<Vec<_>>();
            Vec::from_iter(
                listeners.iter().flat_map(|it| aws.endpoint_groups(it)).map(|mut it| it["EndpointDescriptions"].take()),
            )
        };
        let is_it = |all: &serde_json::Value| {
            all[1].is_null() && all[0]["EndpointId"] == aws.load_balancer(WEB)["LoadBalancerArn"]
        };
        while !endpoints().iter().any(is_it) {
            assert!(began.elapsed().as_secs() < 90, "{:?} {:?}", endpoints(), harness.controller().errors());
            harness.aws.settle();
            harness.idle().await;
        }
        harness.idle().await;
    };
    is_in_front(&mut harness).await;
    harness.assert_sweep_is_clean().await;

    let (mark, passes) = (harness.mark(), harness.passes(WEB));
    load_balancer_changes::named("load_balancer_deleted")(&aws);
    harness.deliver().await.only("ingress/shop/web", "requested");
    harness.wait_for_pass(WEB, passes).await;
    is_in_front(&mut harness).await;
    harness.sweep().await.only("ingress/shop/web", "replaced");
    assert_eq!(harness.writes_since(mark), [""; 0]);
}
