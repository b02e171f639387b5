//! Load balancers, beside the sandbox's stand-in for the controller. `tests/interop` has the real one.

mod commands;
mod limits;
mod who_moved_it;

use serde_json::{Value, json};
use undrift_sandbox::aws::Caller;

use crate::support::{
    World, fixture,
    load_balancer_changes::{self, Fate, STACKS, WEB, named, register_targets},
    load_balancer_outcomes::{assert_ending, make_and_deliver, run_command},
    watching_load_balancers,
};

const OWNER: &str = "ingress/shop/web";
const WAKE: &str = "undrift/reconcile-requested-at";

async fn unseen() -> World {
    let mut options = watching_load_balancers(World::options());
    // The stack's default, which no slow test outlasts.
    options.parameters.insert("ControllerWaitSeconds".to_owned(), "600".to_owned());
    let world = World::start(options).await;
    world.load(fixture("load-balancers")).await.unwrap();
    register_targets(&world.console(Caller::Controller));
    world
}

/// Seen, and for long enough that no write of the controller is expected.
async fn estate() -> World {
    let world = unseen().await;
    world.assert_sweep_is_clean().await;
    world.pass_minutes(3);
    world
}

/// The stacks that something had changed in the cluster for.
async fn pass(world: &World) -> Vec<String> {
    world.aws.refill_describe_buckets();
    world.load_balancer_controller.pass().await.unwrap()
}

async fn annotate(world: &World, key: &str, value: &str) {
    let patch = json!({"metadata": {"annotations": {format!("alb.ingress.kubernetes.io/{key}"): value}}});
    world.cluster.patch("Ingress", "shop", "web", patch).await.unwrap();
}

async fn was_woken(world: &World) -> bool {
    world.cluster.get("Ingress", "shop", "web").await.unwrap().unwrap()["metadata"]["annotations"][WAKE].is_string()
}

fn reason(finding: &Value) -> &str {
    finding["reason"].as_str().unwrap()
}

async fn each_ends_as_the_table_says(wanted: Fate) {
    let world = estate().await.without_repair_limits().await;
    let (mark, settings) = (world.mark(), || STACKS.map(|(it, _)| world.operator.load_balancer_state(it).settings));
    let built = settings();
    for (fate, change) in load_balancer_changes::all().filter(|(fate, _)| *fate == wanted) {
        let (stack, is_woken, early) = make_and_deliver(&world, change).await;
        assert_eq!(pass(&world).await, Vec::from_iter(is_woken.then_some(stack)), "{}", change.name);
        assert_ending(&world, stack, fate, change, early).await.iter().for_each(|command| run_command(&world, command));
        assert_eq!(settings(), built, "{}", change.name);
        world.aws.refill_describe_buckets();
        world.sweep().await.assert_clean();
    }
    assert_eq!(world.writes_since(mark), [""; 0]);
}

#[tokio::test]
async fn what_the_controller_puts_back_is_requested_and_then_repaired() {
    each_ends_as_the_table_says(Fate::PutBack).await;
}

#[tokio::test]
async fn what_it_builds_again_is_repaired_or_replaced() {
    each_ends_as_the_table_says(Fate::Rebuilt).await;
}

#[tokio::test]
async fn what_it_leaves_is_reported_with_a_command_that_puts_it_back() {
    each_ends_as_the_table_says(Fate::Left).await;
}

#[tokio::test]
async fn a_deleted_load_balancer_is_replaced_with_both_dns_names() {
    let world = estate().await;
    let old = world.operator.load_balancer(WEB);
    named("load_balancer_deleted")(&world.operator);
    world.deliver().await.only(OWNER, "requested");
    pass(&world).await;
    let (report, new) = (world.tick().await, world.operator.load_balancer(WEB));
    let replacement = &report.only(OWNER, "replaced")["replacement"];
    assert_ne!(old["DNSName"], new["DNSName"]);
    assert_eq!([&replacement["old_dns_name"], &replacement["new_dns_name"]], [&old["DNSName"], &new["DNSName"]]);
}

#[tokio::test]
async fn a_gateway_of_this_controller_is_an_owner_of_its_own_kind() {
    let world = unseen().await;
    let (aws, balancer) = (world.console(Caller::Controller), world.operator.load_balancer(WEB));
    let arns = json!([balancer["LoadBalancerArn"]]);
    aws.elb("RemoveTags", json!({"ResourceArns": arns, "TagKeys": ["ingress.k8s.aws/stack"]}));
    aws.elb("AddTags", json!({"ResourceArns": arns, "Tags": [{"Key": "gateway.k8s.aws.alb/stack", "Value": WEB}]}));
    let metadata = json!({"namespace": "shop", "name": "web", "finalizers": ["gateway.k8s.aws/alb"]});
    let spec = json!({"gatewayClassName": "alb", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]});
    world.cluster.apply(json!({"kind": "Gateway", "metadata": metadata, "spec": spec})).await.unwrap();
    let status = json!({"addresses": [{"type": "Hostname", "value": balancer["DNSName"]}]});
    world.cluster.set_status("Gateway", "shop", "web", status).await.unwrap();

    // The Ingress's status still names it.
    assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("tracking tags"));
    named("tls_policy_weakened")(&world.operator);
    world.deliver().await.only("elbgateway/shop/web", "requested");
    let gateway = world.cluster.get("Gateway", "shop", "web").await.unwrap().unwrap();
    assert!(gateway["metadata"]["annotations"][WAKE].is_string() && !was_woken(&world).await);
    let events = world.cluster.list("Event").await.unwrap();
    assert!(events.iter().any(|it| it["reason"] == "DriftRequested" && it["involvedObject"]["kind"] == "Gateway"));
}

#[tokio::test]
async fn switched_off_it_makes_no_call_and_gets_no_event() {
    let world = World::converged(fixture("load-balancers")).await;
    named("listener_added")(&world.operator);
    named("ingress_opened")(&world.operator);
    assert_eq!(world.events.take().len(), 0);
    world.tick().await.assert_clean();
    assert!(world.calls_since(0).iter().all(|call| !["elasticloadbalancing", "ec2"].contains(&&*call.service)));
    assert!(world.cluster.requests().iter().all(|request| !format!("{request:?}").contains("ingresses")));
}
