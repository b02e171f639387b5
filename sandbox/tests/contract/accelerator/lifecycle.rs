//! Defaults, updates, deployment, deletion, tokens and snapshots.

use serde_json::{Value, json};
use undrift_sandbox::aws::{Caller, REGION};

use super::{Edge, balancer, endpoint, overrides, tcp};
use crate::estate::{Estate, column, merged};

#[test]
fn an_update_keeps_what_it_omits_and_replaces_what_it_sends() {
    let edge = Edge::new();
    let described = |name, weight, preserving, health| {
        json!([{
            "EndpointId": balancer(name),
            "Weight": weight,
            "ClientIPPreservationEnabled": preserving,
            "HealthState": health,
        }])
    };
    let mut expected = json!({
        "EndpointGroupArn": edge.group,
        "EndpointGroupRegion": REGION,
        "EndpointDescriptions": described("app/web", 128, true, "HEALTHY"),
        "TrafficDialPercentage": 100.0,
        "PortOverrides": overrides(&[(80, 8080)])["PortOverrides"],
        "HealthCheckProtocol": "TCP",
        "HealthCheckPort": 80,
        "HealthCheckIntervalSeconds": 30,
        "ThresholdCount": 3,
    });
    let mut update = |input: Value, change: Value| {
        json_patch::merge(&mut expected, &change);
        assert_eq!(edge.ok("UpdateEndpointGroup", input.clone())["EndpointGroup"], expected, "{input}");
    };
    update(json!({}), json!({}));
    update(json!({"TrafficDialPercentage": 12.5}), json!({"TrafficDialPercentage": 12.5}));
    update(json!({"ThresholdCount": 5}), json!({"ThresholdCount": 5}));
    update(json!({"HealthCheckProtocol": "HTTP"}), json!({"HealthCheckProtocol": "HTTP", "HealthCheckPath": "/"}));
    update(overrides(&[]), json!({"PortOverrides": null}));
    let api = |health| json!({"EndpointDescriptions": described("net/api", 0, false, health)});
    update(endpoint("net/api", json!({"Weight": 0})), api("HEALTHY"));
    let gone = json!({"LoadBalancerArn": balancer("net/api")});
    edge.aws.call(Caller::Operator, "elasticloadbalancing", "DeleteLoadBalancer", gone).unwrap();
    update(json!({}), api("UNHEALTHY"));
    update(json!({"EndpointConfigurations": []}), json!({"EndpointDescriptions": []}));
}

#[test]
fn each_change_deploys_and_none_has_to_wait_for_another() {
    let edge = Edge::new();
    let changes = [
        ("UpdateAccelerator", json!({"Name": "other"})),
        ("UpdateAcceleratorAttributes", json!({"FlowLogsEnabled": true, "FlowLogsS3Bucket": "logs"})),
        ("CreateListener", tcp(&[(1, 1)])),
        ("UpdateListener", json!({"ClientAffinity": "SOURCE_IP"})),
        ("AddEndpoints", endpoint("net/api", json!({}))),
        ("RemoveEndpoints", json!({"EndpointIdentifiers": [{"EndpointId": balancer("app/web")}]})),
        ("DeleteEndpointGroup", json!({})),
        ("DeleteListener", json!({})),
    ];
    let hurried = Edge::new();
    for (operation, input) in changes {
        edge.ok(operation, input.clone());
        assert_eq!(edge.status(), "IN_PROGRESS", "{operation}");
        edge.aws.settle();
        assert_eq!(edge.status(), "DEPLOYED");
        hurried.ok(operation, input);
    }
    assert_eq!(hurried.aws.snapshot(), edge.aws.snapshot());
}

#[test]
fn deletion_goes_from_the_leaves_up_after_the_disabling_has_spread() {
    let edge = Edge::new();
    let refused = |exception, operation| edge.assert_refused(exception, [(operation, json!({}))]);
    refused("AcceleratorNotDisabled", "DeleteAccelerator");
    edge.ok("UpdateAccelerator", json!({"Enabled": false}));
    refused("AcceleratorNotDisabled", "DeleteAccelerator");
    edge.aws.settle();
    refused("AssociatedListenerFound", "DeleteAccelerator");
    refused("AssociatedEndpointGroupFound", "DeleteListener");

    edge.console.delete_accelerator(&edge.console.accelerator("shop/web"));
    refused("AcceleratorNotFound", "ListTagsForResource");
    refused("AcceleratorNotFound", "ListListeners");
    refused("ListenerNotFound", "ListEndpointGroups");
    refused("EndpointGroupNotFound", "UpdateEndpointGroup");
}

#[test]
fn a_token_gives_the_same_resource_for_as_long_as_that_exists() {
    let edge = Edge::new();
    let create = |kind: &str, input: &Value| {
        edge.ok(&format!("Create{kind}"), merged(input.clone(), json!({"IdempotencyToken": "uid"})))[kind].take()
    };
    let named = json!({"Name": "again"});
    for (kind, input) in [
        ("Accelerator", &named),
        ("Listener", &tcp(&[(1, 1)])),
        ("EndpointGroup", &json!({"EndpointGroupRegion": "eu-west-1"})),
    ] {
        assert_eq!(create(kind, input), create(kind, input));
    }
    let first = create("Accelerator", &named);
    edge.console.delete_accelerator(&first);
    let second = create("Accelerator", &named);
    for member in ["AcceleratorArn", "DnsName", "IpSets"] {
        assert_ne!(first[member], second[member]);
    }
}

#[test]
fn tags_are_merged_and_removed_by_key() {
    let edge = Edge::new();
    edge.ok("TagResource", json!({"Tags": [{"Key": "a", "Value": ""}, {"Key": "b", "Value": "1"}]}));
    edge.ok("UntagResource", json!({"TagKeys": ["b", "absent"]}));
    assert_eq!(column(&edge.ok("ListTagsForResource", json!({}))["Tags"], "Key"), json!(["a", "aga.k8s.aws/stack"]));
}

#[test]
fn a_snapshot_has_accelerators_only_if_there_were_any() {
    let (edge, lattice_only) = (Edge::new(), Estate::new().aws.snapshot());
    assert_eq!(lattice_only.as_object().unwrap().len(), 3);
    let (snapshot, normalized_state) = (edge.aws.snapshot(), edge.console.normalized_state());
    assert_eq!(
        normalized_state[r#"accelerator "k8s_shop_web" listener "TCP" [[80,81]] group "us-east-1""#],
        json!({"dial": 100.0, "overrides": [[80, 8080]], "endpoints": [[balancer("app/web"), 128, true]]})
    );

    edge.aws.restore(lattice_only).unwrap();
    assert!(edge.console.accelerators().is_empty());
    edge.aws.restore(snapshot.clone()).unwrap();
    assert_eq!((edge.aws.snapshot(), edge.console.normalized_state()), (snapshot, normalized_state));
    let listener = edge.console.ga_listener(&edge.console.accelerator("shop/web"), "TCP", 81);
    assert_eq!(edge.console.endpoint_group(&listener, REGION)["EndpointGroupArn"], edge.group);
}
