//! The sandbox's stand-in for the Load Balancer Controller, which other scenarios lean on. undrift does not run here.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::{Options, aws::Caller};

use crate::support::{
    World, fixture,
    load_balancer_changes::{self, Fate, SHARED, STACKS, TCP, WEB},
    objects,
};

async fn annotate(world: &World, stack: &str, key: &str, value: &str) {
    let [kind, namespace, name] = object_of(stack);
    world.cluster.patch(kind, namespace, name, json!({"metadata": {"annotations": {key: value}}})).await.unwrap();
}

async fn hostname(world: &World, stack: &str) -> Value {
    let [kind, namespace, name] = object_of(stack);
    let mut object = world.cluster.get(kind, namespace, name).await.unwrap().unwrap();
    object["status"]["loadBalancer"]["ingress"][0]["hostname"].take()
}

fn object_of(stack: &str) -> [&'static str; 3] {
    STACKS.into_iter().find(|(name, _)| *name == stack).unwrap().1
}

#[tokio::test]
async fn each_hand_change_meets_the_fate_that_the_real_controller_gives_it() {
    let world = World::unseen(fixture("load-balancers")).await;
    let (aws, controller) = (&world.operator, &world.load_balancer_controller);
    for (expected, change) in load_balancer_changes::all() {
        let before = STACKS.map(|(stack, _)| (stack, aws.load_balancer_state(stack)));
        (change.make)(aws);
        let (stack, before) = before.iter().find(|(stack, state)| aws.load_balancer_state(stack) != *state).unwrap();
        let changed = aws.load_balancer_state(stack);
        assert!(controller.pass().await.unwrap().is_empty(), "{}: nothing has woken it", change.name);

        annotate(&world, stack, "undrift/reconcile-requested-at", change.name).await;
        assert_eq!(controller.pass().await.unwrap(), [*stack]);
        assert_eq!(Fate::of([before, &changed, &aws.load_balancer_state(stack)]), Some(expected), "{}", change.name);
        assert_eq!(aws.load_balancer(stack)["DNSName"], hostname(&world, stack).await, "{}", change.name);
    }
    let mark = world.aws.call_count();
    assert_eq!(controller.resync().await.unwrap().len(), STACKS.len());
    assert!(world.aws.calls_after(mark).iter().all(|call| !call.write && call.caller == Caller::Controller.name()));
    assert!(world.events.take().is_empty(), "by default the stack has no rule for these services");
}

#[tokio::test]
async fn a_spec_that_aws_refuses_is_a_warning_and_is_tried_again() {
    let world = World::unseen(fixture("load-balancers")).await;
    annotate(&world, WEB, "alb.ingress.kubernetes.io/ssl-policy", "none").await;
    for _ in 0..2 {
        assert_eq!(world.load_balancer_controller.pass().await.unwrap(), [WEB]);
    }
    let mut warnings = world.cluster.list("Event").await.unwrap();
    warnings.retain(|event| event["type"] == "Warning");
    let seen =
        Vec::from_iter(warnings.iter().map(|it| json!([it["involvedObject"]["name"], it["reason"], it["count"]])));
    assert_eq!(seen, [json!(["web", "FailedDeployModel", 2])]);
}

#[tokio::test]
async fn a_groups_load_balancer_goes_with_its_last_member() {
    let world = World::unseen(fixture("load-balancers")).await;
    for (namespace, name, groups) in [("shop", "blog", 1), ("help", "docs", 0)] {
        world.cluster.delete("Ingress", namespace, name).await.unwrap();
        assert_eq!(world.load_balancer_controller.pass().await.unwrap(), [SHARED]);
        assert_eq!(world.operator.elb_target_groups(SHARED).len(), groups);
        assert_eq!(world.cluster.get("Ingress", namespace, name).await.unwrap(), None);
    }
    assert_eq!(world.operator.find_load_balancer(SHARED), None);
}

#[tokio::test]
async fn in_the_background_it_rebuilds_what_an_accelerator_was_given() {
    let world = World::start(Options { run_load_balancer_controller: true, ..World::options() }).await;
    let accelerator = objects(
        "{apiVersion: aga.k8s.aws/v1beta1, kind: GlobalAccelerator, metadata: {name: front, namespace: shop},
          spec: {listeners: [{endpointGroups: [{endpoints: [{type: Service, name: tcp}]}]}]}}",
    );
    world.load([fixture("load-balancers"), accelerator].concat()).await.unwrap();
    let (aws, old) = (&world.operator, world.operator.load_balancer(TCP));
    let groups = aws.endpoint_groups(&aws.ga_listeners(&aws.accelerator("shop/front"))[0]);
    assert_eq!(groups[0]["EndpointDescriptions"][0]["EndpointId"], old["LoadBalancerArn"]);

    aws.elb_on("DeleteLoadBalancer", &old, json!({}));
    annotate(&world, TCP, "undrift/reconcile-requested-at", "now").await;
    let rebuilt = async {
        while hostname(&world, TCP).await == old["DNSName"] {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), rebuilt).await.expect("the status gets a new hostname");
    assert_eq!(aws.load_balancer(TCP)["DNSName"], hostname(&world, TCP).await);
}
