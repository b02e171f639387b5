//! What is particular to Global Accelerator.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, reason},
    support::{
        World,
        accelerator_changes::{LISTENERS, WEB, edit, group, listener, swap_all_ports},
        fixture,
    },
};

pub const OWNER: &str = "globalaccelerator/edge/web";
const CONTROLLER: (&str, &str) = ("kube-system", "aws-load-balancer-controller");

pub async fn edge() -> World {
    World::converged(fixture("edge")).await
}

fn turn_dial_down(world: &World) {
    set_dial(world, Caller::Operator, 0);
}

pub fn set_dial(world: &World, caller: Caller, percent: u8) {
    let input = json!({"TrafficDialPercentage": percent});
    edit(&world.console(caller), "UpdateEndpointGroup", &group(&world.operator, 80), input);
}

pub fn dial(world: &World) -> f64 {
    group(&world.operator, 80)["TrafficDialPercentage"].as_f64().unwrap()
}

async fn object(world: &World) -> Value {
    world.cluster.get("GlobalAccelerator", "edge", "web").await.unwrap().unwrap()
}

pub fn reconcile_requests(world: &World) -> usize {
    world.cluster.requests().iter().filter(|request| request.verb == "patch").count()
}

async fn fail_with(world: &World, reason: &str) {
    let mut status = object(world).await["status"].take();
    (status["conditions"][0]["status"], status["conditions"][0]["reason"]) = ("False".into(), reason.into());
    world.cluster.set_status("GlobalAccelerator", "edge", "web", status).await.unwrap();
}

/// The ARN of each listener and group, by its port and Region.
fn arns(world: &World) -> Vec<Value> {
    [80, 443]
        .into_iter()
        .flat_map(|port| {
            [
                listener(&world.operator, "TCP", port)["ListenerArn"].take(),
                group(&world.operator, port)["EndpointGroupArn"].take(),
            ]
        })
        .collect()
}

#[tokio::test]
async fn a_zero_is_sent_and_all_that_did_not_drift_stays_as_it_is() {
    let world = edge().await;
    let standby = || world.operator.endpoint_group(&listener(&world.operator, "TCP", 80), "eu-west-1");
    let check = json!({
        "HealthCheckProtocol": "HTTP",
        "HealthCheckPath": "/up",
        "HealthCheckPort": 9,
        "HealthCheckIntervalSeconds": 10,
        "ThresholdCount": 7,
    });
    edit(&world.operator, "UpdateEndpointGroup", &group(&world.operator, 80), check);
    edit(
        &world.operator,
        "UpdateAcceleratorAttributes",
        &world.operator.accelerator(WEB),
        json!({"FlowLogsEnabled": true, "FlowLogsS3Bucket": "logs"}),
    );
    world.deliver_one_at_a_time().await.assert_clean();
    let before = [group(&world.operator, 80), standby()];

    let mut endpoints = before[0]["EndpointDescriptions"].clone();
    endpoints.as_array_mut().unwrap().iter_mut().filter(|it| it["Weight"] == 0).for_each(|it| it["Weight"] = 50.into());
    edit(&world.operator, "UpdateEndpointGroup", &before[0], json!({"EndpointConfigurations": endpoints}));
    edit(&world.operator, "UpdateEndpointGroup", &before[1], json!({"TrafficDialPercentage": 100}));
    let mark = world.mark();
    let report = world.deliver_one_at_a_time().await;

    assert_eq!([group(&world.operator, 80), standby()], before);
    assert!(
        report.findings.len() == 2 && report.findings.iter().all(|finding| finding["class"] == "traffic"),
        "{report:?}"
    );
    let sent: Vec<Value> = world
        .calls_since(mark)
        .into_iter()
        .filter(|call| call.operation == "UpdateEndpointGroup")
        .map(|call| call.input)
        .collect();
    assert!(sent[0]["EndpointConfigurations"].as_array().unwrap().iter().any(|it| it["Weight"] == 0));
    assert_eq!((&sent[0]["HealthCheckPath"], sent[1]["TrafficDialPercentage"].as_f64()), (&Value::Null, Some(0.0)));
}

#[tokio::test]
async fn swapped_ports_go_back_to_their_own_listeners_with_no_write_refused() {
    let world = edge().await;
    let before = arns(&world);
    let partial_swap =
        LISTENERS.iter().find(|change| change.name == "some_ports_swapped_between_listeners").unwrap().make;
    for (swap, must_park) in [(partial_swap, false), (swap_all_ports, true)] {
        swap(&world.operator);
        let mark = world.mark();
        world.sweep().await;
        assert_eq!(arns(&world), before);
        let writes: Vec<_> = world.calls_since(mark).into_iter().filter(|call| call.alters_a_resource()).collect();
        assert!(writes.iter().all(|call| call.status == 200 && call.operation.starts_with("Update")), "{writes:?}");
        assert_eq!(writes.iter().any(|call| call.input["PortRanges"][0]["FromPort"] == 65535), must_park);
    }
}

#[tokio::test]
async fn a_listener_is_not_moved_half_way_when_the_other_half_of_a_swap_may_not_be_repaired() {
    let world = World::unseen(fixture("edge")).await;
    swap_all_ports(&world.operator);
    let last = world.events.take().pop().unwrap();
    world.deliver_these(vec![last]).await;
    assert!(world.calls_since(0).iter().all(|call| call.input["PortRanges"][0]["FromPort"] != 65535));
}

#[tokio::test]
async fn a_throttled_lookup_leaves_its_groups_unknown_and_the_rest_in_our_care() {
    let world = edge().await;
    let throttle = || world.faults.add(Fault::new(Effect::Error(429)).operation("DescribeLoadBalancers"));
    turn_dial_down(&world);
    let standby = world.operator.endpoint_group(&listener(&world.operator, "TCP", 80), "eu-west-1");
    edit(&world.operator, "UpdateEndpointGroup", &standby, json!({"TrafficDialPercentage": 100}));
    let untouched = group(&world.operator, 80);
    throttle();

    let report = world.sweep().await;
    let of_web: Vec<_> =
        report.findings.iter().filter(|finding| finding["owner"] == OWNER).map(|finding| &finding["outcome"]).collect();
    assert_eq!(of_web, ["repaired", "unknown", "unknown", "unknown"]);
    assert!(!report.complete && group(&world.operator, 80) == untouched);

    // The baseline has survived.
    world.faults.clear();
    world.sweep().await.only(OWNER, "repaired");

    world.operator.delete_accelerator(&world.operator.accelerator(WEB));
    world.faults.add(Fault::new(Effect::Error(403)).operation("DescribeLoadBalancers"));
    assert!(world.sweep().await.outcomes().contains(&(OWNER, "unknown")));
    assert_eq!(reconcile_requests(&world), 0);
}

#[tokio::test]
async fn an_endpoint_whose_load_balancer_is_no_longer_listed_is_left_to_the_controller() {
    let world = edge().await;
    let arn = group(&world.operator, 443)["EndpointDescriptions"][0]["EndpointId"].take();
    world
        .aws
        .call(Caller::Operator, "elasticloadbalancing", "DeleteLoadBalancer", json!({"LoadBalancerArn": arn}))
        .unwrap();
    for _ in 0..2 {
        assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("its load balancer is gone"));
    }
    assert_eq!(world.writes_since(0), NO_WRITES);

    world.operator.delete_accelerator(&world.operator.accelerator(WEB));
    assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("would leave out an endpoint"));
    assert_eq!(reconcile_requests(&world), 0);
}

#[tokio::test]
async fn a_deleted_accelerator_is_requested_once_and_then_replaced() {
    let world = edge().await;
    world.function.set("UNDRIFT_CONTROLLER_WAIT_SECONDS", "3600");
    let (old, spec) = (world.operator.accelerator(WEB), object(&world).await["spec"].take());
    world.operator.delete_accelerator(&old);
    let deletion = world.events.take().pop().unwrap();
    assert_eq!(world.deliver_these(vec![deletion]).await.only(OWNER, "requested")["actor"], Caller::Operator.arn());
    world.sweep().await.only(OWNER, "requested");
    assert_eq!((reconcile_requests(&world), object(&world).await["spec"].take()), (1, spec));

    world.take_up_specs().await;
    let new = world.operator.accelerator(WEB);
    let report = world.sweep().await;
    let finding = report.only(OWNER, "replaced");
    for (age, it) in [("old", old), ("new", new)] {
        let notified = ["arn", "dns_name", "addresses"].map(|key| &finding["replacement"][format!("{age}_{key}")]);
        assert_eq!(notified, [&it["AcceleratorArn"], &it["DnsName"], &it["IpSets"][0]["IpAddresses"]]);
    }
    assert_eq!(finding["actor"], Caller::Operator.arn());
    assert_eq!(world.writes_since(0), NO_WRITES);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_request_to_a_controller_that_is_down_ends_as_failed() {
    let world = edge().await;
    world.operator.delete_accelerator(&world.operator.accelerator(WEB));
    world.function.set("UNDRIFT_MODE", "audit");
    world.sweep().await.only(OWNER, "reported");
    assert_eq!(reconcile_requests(&world), 0);

    world.function.set("UNDRIFT_MODE", "enforce");
    world.sweep().await.only(OWNER, "requested");
    world.function.set("UNDRIFT_CONTROLLER_WAIT_SECONDS", "0");
    for _ in 0..2 {
        assert!(reason(world.sweep().await.only(OWNER, "failed")).contains("check that it is running"));
    }
    assert_eq!((reconcile_requests(&world), world.operator.accelerators().len()), (1, 1));
}

#[tokio::test]
async fn duplicates_and_orphans_are_reported_and_other_clusters_accelerators_are_not() {
    let world = edge().await;
    let copy = |key: &str, value: &str| {
        let mut tags = world.operator.ga_tags(&world.operator.accelerator("edge/auto"));
        tags[key] = value.into();
        let tags: Value =
            tags.as_object().unwrap().iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
        world.operator.ga("CreateAccelerator", json!({"Name": "copy", "Tags": tags}))
    };
    copy("aga.k8s.aws/stack", "edge/gone");
    copy("aga.k8s.aws/stack", WEB);
    copy("elbv2.k8s.aws/cluster", "green");
    world.deliver_one_at_a_time().await;

    let report = world.sweep().await;
    let mut notified: Vec<_> = report
        .findings
        .iter()
        .map(|finding| (finding["owner"].as_str().unwrap(), reason(finding).split(':').next().unwrap()))
        .collect();
    notified.sort_unstable();
    assert_eq!(notified, [("globalaccelerator/edge/gone", "an orphan"), (OWNER, "a duplicate")]);
    assert!(report.findings.iter().all(|finding| finding["actor"] == Caller::Operator.arn()));
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn an_object_that_is_unsettled_or_failing_is_left_alone_with_the_reason() {
    let world = edge().await;
    turn_dial_down(&world);
    for failure in ["EndpointLoadFailed", "ModelBuildFailed"] {
        fail_with(&world, failure).await;
        assert!(reason(world.sweep().await.only(OWNER, "reported")).contains(failure));
    }
    world.take_up_specs().await;
    world.cluster.patch("GlobalAccelerator", "edge", "web", json!({"spec": {"name": "new"}})).await.unwrap();
    assert!(reason(world.sweep().await.only(OWNER, "deferred")).contains("generation 2"));

    world
        .cluster
        .patch("GlobalAccelerator", "edge", "web", json!({"metadata": {"finalizers": ["aga.k8s.aws/resources"]}}))
        .await
        .unwrap();
    world.cluster.delete("GlobalAccelerator", "edge", "web").await.unwrap();
    assert!(reason(world.sweep().await.only(OWNER, "deferred")).contains("being deleted"));
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_failed_deployment_is_repaired_only_against_a_baseline() {
    for (world, outcome) in [(edge().await, "repaired"), (World::unseen(fixture("edge")).await, "reported")] {
        fail_with(&world, "DeploymentFailed").await;
        turn_dial_down(&world);
        world.deliver().await.only(OWNER, outcome);
    }
}

#[tokio::test]
async fn a_deployment_in_progress_does_not_hold_up_a_repair() {
    let mut options = World::options();
    options.aws.transition = std::time::Duration::from_secs(3600);
    let world = World::converged_with(options, fixture("edge")).await;
    turn_dial_down(&world);
    assert_eq!(world.operator.accelerator(WEB)["Status"], "IN_PROGRESS");
    world.on("UpdateEndpointGroup", Effect::Error(409));
    world.deliver().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn a_status_that_names_an_accelerator_with_other_tags_does_not_make_it_ours() {
    let world = World::unseen(fixture("edge")).await;
    turn_dial_down(&world);
    edit(
        &world.operator,
        "TagResource",
        &world.operator.accelerator(WEB),
        json!({"Tags": [{"Key": "elbv2.k8s.aws/cluster", "Value": "green"}]}),
    );
    world.deliver().await;
    world.sweep().await.only(OWNER, "reported");
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn the_controllers_default_tags_are_restored_and_its_externally_managed_ones_left() {
    let world = World::start(World::options()).await;
    let mut deployment = world.cluster.get("Deployment", CONTROLLER.0, CONTROLLER.1).await.unwrap().unwrap();
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array_mut().unwrap();
    args.extend([json!("--default-tags=team=default,cost=7"), json!("--external-managed-tags=scanner")]);
    world.cluster.apply(deployment).await.unwrap();
    world.load(fixture("edge")).await.unwrap();
    world.assert_sweep_is_clean().await;

    let accelerator = world.operator.accelerator(WEB);
    edit(
        &world.operator,
        "TagResource",
        &accelerator,
        json!({"Tags": [{"Key": "scanner", "Value": "seen"}, {"Key": "team", "Value": "edge"}]}),
    );
    edit(&world.operator, "UntagResource", &accelerator, json!({"TagKeys": ["cost"]}));
    world.deliver().await;
    let tags = world.operator.ga_tags(&accelerator);
    assert_eq!([&tags["team"], &tags["cost"], &tags["scanner"]], ["default", "7", "seen"]);
}

#[tokio::test]
async fn an_address_of_ones_own_that_the_accelerator_lacks_is_only_reported() {
    let world = edge().await;
    world
        .cluster
        .patch("GlobalAccelerator", "edge", "web", json!({"spec": {"ipAddresses": ["198.51.100.10"]}}))
        .await
        .unwrap();
    world.take_up_specs().await;
    assert_eq!(world.sweep().await.only(OWNER, "reported")["differences"][0]["field"], "ipAddresses");
    turn_dial_down(&world);
    assert_eq!(world.sweep().await.outcomes(), [(OWNER, "repaired"), (OWNER, "reported")]);
    assert_eq!(world.writes_since(0), ["UpdateEndpointGroup"]);
}

#[tokio::test]
async fn a_cluster_with_only_one_controller_makes_no_call_for_the_other() {
    let world = World::unseen(fixture("orders")).await;
    world.cluster.delete("Deployment", CONTROLLER.0, CONTROLLER.1).await.unwrap();
    world.cluster.uninstall("GlobalAccelerator").unwrap();
    world.operator.ga("CreateAccelerator", json!({"Name": "someone-elses"}));
    world.deliver().await.assert_clean();
    world.assert_sweep_is_clean().await;
    assert!(
        world
            .calls_since(0)
            .iter()
            .all(|call| call.service != "globalaccelerator" && call.service != "elasticloadbalancing")
    );

    let world = World::unseen(fixture("edge")).await;
    world.cluster.delete("Deployment", "aws-application-networking-system", "gateway-api-controller").await.unwrap();
    for kind in ["HTTPRoute", "ServiceExport", "ServiceNetwork", "IAMAuthPolicy"] {
        world.cluster.uninstall(kind).unwrap();
    }
    world.assert_sweep_is_clean().await;
    turn_dial_down(&world);
    world.deliver().await.only(OWNER, "repaired");
    assert!(world.calls_since(0).iter().all(|call| call.service != "vpc-lattice"));
}
