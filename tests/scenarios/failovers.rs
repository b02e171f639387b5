//! An accelerator's traffic keeps flowing when only part of a hand change can be undone.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Caller, REGION},
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, reason},
    support::{
        World,
        accelerator_changes::{WEB, edit, group, listener, ranges, swap_all_ports},
        fixture,
    },
};

const OWNER: &str = "globalaccelerator/edge/web";

fn endpoint_ids(group: &Value) -> Vec<Value> {
    group["EndpointDescriptions"].as_array().into_iter().flatten().map(|it| it["EndpointId"].clone()).collect()
}

/// Empties the secure listener's group and gives it another in its place.
fn fail_over(world: &World) {
    edit(&world.operator, "UpdateEndpointGroup", &group(&world.operator, 443), json!({"EndpointConfigurations": []}));
    edit(
        &world.operator,
        "CreateEndpointGroup",
        &listener(&world.operator, "TCP", 443),
        json!({"EndpointGroupRegion": "ap-south-1"}),
    );
}

#[tokio::test]
async fn a_stand_in_group_stays_while_the_declared_one_cannot_be_filled_or_read() {
    for operation in ["AddEndpoints", "DescribeLoadBalancers"] {
        let world = World::converged(fixture("edge")).await;
        fail_over(&world);
        world.faults.add(Fault::new(Effect::Error(403)).operation(operation));
        world.sweep().await;
        assert_eq!(world.operator.endpoint_groups(&listener(&world.operator, "TCP", 443)).len(), 2, "{operation}");
    }
}

#[tokio::test]
async fn a_stand_in_endpoint_stays_while_the_declared_one_may_not_be_added() {
    let world = World::unseen(fixture("edge")).await;
    let (secure, stand_in) = (group(&world.operator, 443), endpoint_ids(&group(&world.operator, 80)).remove(0));
    edit(
        &world.operator,
        "RemoveEndpoints",
        &secure,
        json!({"EndpointIdentifiers": [{"EndpointId": endpoint_ids(&secure)[0]}]}),
    );
    world.events.take();
    edit(&world.operator, "AddEndpoints", &secure, json!({"EndpointConfigurations": [{"EndpointId": stand_in}]}));
    assert_eq!(world.deliver().await.outcomes(), [(OWNER, "reported"), (OWNER, "deferred")]);
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn an_endpoint_that_aws_refuses_does_not_hold_up_its_groups_dial() {
    let world = World::converged(fixture("edge")).await;
    let standby = || world.operator.endpoint_group(&listener(&world.operator, "TCP", 80), "eu-west-1");
    edit(
        &world.operator,
        "UpdateEndpointGroup",
        &standby(),
        json!({"TrafficDialPercentage": 5, "EndpointConfigurations": []}),
    );
    world.faults.add(Fault::new(Effect::Error(400)).operation("AddEndpoints"));
    assert_eq!(world.sweep().await.outcomes(), [(OWNER, "repaired"), (OWNER, "failed")]);
    assert_eq!(standby()["TrafficDialPercentage"], 0.0);
}

#[tokio::test]
async fn listeners_that_the_controller_put_right_in_its_own_way_are_not_swapped_on_a_failed_lookup() {
    let mut objects = fixture("edge");
    objects[0]["spec"]["listeners"][0]["endpointGroups"].as_array_mut().unwrap().pop();
    let world = World::converged(objects).await;
    let (declared, controller) = (world.operator.normalized_state(), world.console(Caller::Controller));
    let before = [80, 443].map(|port| (port, listener(&controller, "TCP", port), group(&controller, port)));
    swap_all_ports(&world.operator);
    for (port, its_listener, its_group) in before {
        edit(
            &controller,
            "UpdateListener",
            &listener(&controller, "TCP", port),
            json!({"ClientAffinity": its_listener["ClientAffinity"]}),
        );
        let settings = json!({
            "EndpointConfigurations": its_group["EndpointDescriptions"],
            "PortOverrides": its_group["PortOverrides"],
            "TrafficDialPercentage": its_group["TrafficDialPercentage"],
        });
        edit(
            &controller,
            "UpdateEndpointGroup",
            &controller.endpoint_group(&listener(&controller, "TCP", port), REGION),
            settings,
        );
    }
    world.assert_state_is(&declared, "after the controller's pass");

    world.faults.add(Fault::new(Effect::Error(403)).operation("DescribeLoadBalancers"));
    world.sweep().await;
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn at_the_quota_of_listeners_one_extra_makes_room_and_the_rest_wait() {
    let mut options = World::options();
    options.aws.quotas.listeners_per_accelerator = 4;
    let world = World::converged_with(options, fixture("edge")).await;
    let declared = world.operator.normalized_state();
    world.operator.delete_ga_listener(&listener(&world.operator, "UDP", 53));
    for port in [21, 22] {
        let input = json!({"Protocol": "TCP", "PortRanges": ranges(&[(port, port)]), "ClientAffinity": "SOURCE_IP"});
        edit(&world.operator, "CreateListener", &world.operator.accelerator(WEB), input);
    }
    world.sweep().await;
    world.assert_state_is(&declared, "at the quota");
    let mut writes = world.writes_since(0);
    writes.dedup();
    assert_eq!(writes, ["CreateListener", "DeleteListener", "CreateListener", "CreateEndpointGroup", "DeleteListener"]);
}

#[tokio::test]
async fn two_objects_that_name_one_accelerator_get_a_finding_and_no_write() {
    let world = World::converged(fixture("edge")).await;
    let mut copy = fixture("edge").remove(0);
    copy["metadata"]["name"] = "copy".into();
    copy["status"] = world.cluster.get("GlobalAccelerator", "edge", "web").await.unwrap().unwrap()["status"].take();
    world.cluster.apply(copy).await.unwrap();
    edit(
        &world.console(Caller::Controller),
        "TagResource",
        &world.operator.accelerator(WEB),
        json!({"Tags": [{"Key": "aga.k8s.aws/stack", "Value": "edge/copy"}]}),
    );
    let report = world.sweep().await;
    assert!(
        report.findings.len() == 2
            && report.findings.iter().all(|finding| reason(finding).contains("names the same accelerator"))
    );
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn one_objects_backend_that_cannot_be_read_does_not_stop_the_others() {
    let world = World::converged(fixture("edge")).await;
    world.faults.add(Fault::new(Effect::Error(500)).service("kubernetes").containing("services/api"));
    edit(&world.operator, "UpdateEndpointGroup", &group(&world.operator, 80), json!({"TrafficDialPercentage": 0}));
    assert_eq!(world.sweep().await.outcomes(), [("globalaccelerator/edge/auto", "unknown"), (OWNER, "repaired")]);
}
