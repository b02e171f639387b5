//! What is refused.

use serde_json::{Value, json};
use undrift_sandbox::aws::{Caller, REGION};

use super::{Edge, balancer, endpoint, overrides, tcp};
use crate::estate::merged;

/// Makes the input of the nth call.
type Numbered<'a> = &'a dyn Fn(usize) -> Value;

fn preserving(enabled: bool) -> Value {
    json!({"ClientIPPreservationEnabled": enabled})
}

#[test]
fn members_are_validated() {
    let edge = Edge::new();
    let tag = |key: &str| json!({"Key": key, "Value": ""});
    edge.assert_refused(
        "InvalidArgument",
        [
            ("CreateAccelerator", json!({"Name": "a", "IdempotencyToken": null})),
            ("CreateAccelerator", json!({"Name": "a".repeat(65)})),
            ("UpdateAccelerator", json!({"Name": "-a"})),
            ("UpdateAccelerator", json!({"Name": "fine", "IpAddressType": "IPv4"})),
            ("UpdateAcceleratorAttributes", json!({"FlowLogsEnabled": true})),
            ("DescribeAccelerator", json!({"AcceleratorArn": edge.listener})),
            ("ListAccelerators", json!({"MaxResults": 101})),
            ("CreateListener", tcp(&[])),
            ("CreateListener", tcp(&[(0, 1)])),
            ("CreateListener", tcp(&[(1, 65536)])),
            ("CreateListener", tcp(&Vec::from_iter((1..=11).map(|port| (port, port))))),
            ("UpdateListener", json!({"Protocol": "HTTP"})),
            ("CreateEndpointGroup", json!({"EndpointGroupRegion": "cn-north-1"})),
            ("UpdateEndpointGroup", json!({"TrafficDialPercentage": 100.5})),
            ("UpdateEndpointGroup", json!({"HealthCheckIntervalSeconds": 20})),
            ("UpdateEndpointGroup", json!({"HealthCheckPath": "health"})),
            ("UpdateEndpointGroup", endpoint("app/web", json!({"Weight": 256}))),
            ("TagResource", json!({"Tags": [tag("aws:own")]})),
            ("TagResource", json!({"Tags": [tag("twice"), tag("twice")]})),
            ("TagResource", json!({"Tags": Vec::from_iter((0..50).map(|key| tag(&key.to_string())))})),
            ("TagResource", json!({"ResourceArn": edge.listener, "Tags": [tag("a")]})),
        ],
    );
    edge.assert_refused("InvalidNextToken", [("ListListeners", json!({"NextToken": "made up"}))]);
    edge.assert_refused(
        "EndpointGroupAlreadyExists",
        [("CreateEndpointGroup", json!({"EndpointGroupRegion": REGION}))],
    );
    assert_eq!(edge.status(), "DEPLOYED", "a refused call deploys nothing");

    let theirs = json!({"AcceleratorArn": edge.accelerator});
    let reply = edge.aws.call(Caller::OtherAccount, "globalaccelerator", "DescribeAccelerator", theirs);
    assert_eq!(reply.unwrap_err().code, "AcceleratorNotFoundException");
}

#[test]
fn ports_and_overrides_never_collide() {
    let edge = Edge::new();
    let other = |input| merged(input, json!({"ListenerArn": edge.other_listener, "EndpointGroupRegion": "eu-west-1"}));
    let udp = |ranges| merged(tcp(ranges), json!({"Protocol": "UDP"}));
    edge.assert_refused(
        "InvalidPortRange",
        [
            ("CreateListener", tcp(&[(9, 8)])),
            ("CreateListener", tcp(&[(81, 90)])),
            ("CreateListener", tcp(&[(1, 5), (5, 9)])),
            ("UpdateListener", tcp(&[(80, 443)])),
            // These would cover an override's endpoint port, or drop its listener port.
            ("CreateListener", udp(&[(8000, 9000)])),
            ("UpdateListener", other(tcp(&[(8080, 8080)]))),
            ("UpdateListener", tcp(&[(81, 81)])),
        ],
    );
    edge.assert_refused(
        "InvalidArgument",
        [
            ("UpdateEndpointGroup", overrides(&[(443, 8443)])),
            ("UpdateEndpointGroup", overrides(&[(80, 81)])),
            ("UpdateEndpointGroup", overrides(&[(80, 443)])),
            ("UpdateEndpointGroup", overrides(&[(80, 8080), (81, 8080)])),
            ("UpdateEndpointGroup", overrides(&[(80, 8080), (80, 8081)])),
            ("CreateEndpointGroup", other(overrides(&[(443, 8080)]))),
        ],
    );
    edge.ok("CreateEndpointGroup", merged(overrides(&[(80, 8080)]), json!({"EndpointGroupRegion": "eu-west-1"})));
    let shared = edge.ok("CreateListener", udp(&[(80, 80)]))["Listener"]["ListenerArn"].take();
    edge.assert_refused("InvalidPortRange", [("UpdateListener", json!({"ListenerArn": shared, "Protocol": "TCP"}))]);
}

#[test]
fn an_endpoint_must_exist_in_the_region_and_suit_the_accelerator() {
    let edge = Edge::new();
    edge.assert_refused(
        "InvalidArgument",
        [
            ("AddEndpoints", endpoint("app/missing", json!({}))),
            ("AddEndpoints", endpoint("app/web", json!({}))),
            ("AddEndpoints", endpoint("net/bare", preserving(true))),
            ("AddEndpoints", endpoint("eipalloc-0123456789abcdef0", preserving(true))),
            ("AddEndpoints", endpoint("app/internal", preserving(false))),
            (
                "CreateEndpointGroup",
                merged(endpoint("app/web", json!({})), json!({"EndpointGroupRegion": "eu-west-1"})),
            ),
            ("RemoveEndpoints", json!({"EndpointIdentifiers": [{"EndpointId": balancer("net/api")}]})),
        ],
    );

    let dual_stack = || ("UpdateAccelerator", json!({"IpAddressType": "DUAL_STACK"}));
    let unsuitable = [endpoint("app/ipv4", json!({})), endpoint("net/api", preserving(false))];
    for endpoints in unsuitable.clone() {
        edge.ok("UpdateEndpointGroup", endpoints);
        edge.assert_refused("InvalidArgument", [dual_stack()]);
    }
    edge.ok("UpdateEndpointGroup", endpoint("app/web", json!({})));
    let accelerator = &edge.ok(dual_stack().0, dual_stack().1)["Accelerator"];
    assert_eq!(accelerator["IpSets"][1]["IpAddressFamily"], "IPv6");
    assert!(accelerator["DualStackDnsName"].is_string());
    edge.assert_refused("InvalidArgument", unsuitable.map(|endpoints| ("AddEndpoints", endpoints)));
}

#[test]
fn own_addresses_come_from_two_ranges_and_only_at_creation() {
    let edge = Edge::new();
    let with = |addresses: &[&str]| json!({"Name": "own", "IpAddresses": addresses});
    let created = &edge.ok("CreateAccelerator", with(&["198.51.100.10"]))["Accelerator"];
    let addresses = created["IpSets"][0]["IpAddresses"].as_array().unwrap();
    assert_eq!((addresses.len(), &addresses[0]), (2, &json!("198.51.100.10")));
    edge.assert_refused(
        "InvalidArgument",
        [
            ("CreateAccelerator", with(&["198.51.100.10"])),
            ("CreateAccelerator", with(&["203.0.113.1", "203.0.113.2"])),
            ("CreateAccelerator", with(&["2001:db8::1"])),
            ("CreateAccelerator", with(&["10.0.0.1"])),
            ("UpdateAccelerator", with(&["203.0.113.1"])),
        ],
    );
    let moved = merged(with(&["203.0.113.1"]), json!({"AcceleratorArn": created["AcceleratorArn"]}));
    assert_eq!(edge.ok("UpdateAccelerator", moved)["Accelerator"]["IpSets"][0]["IpAddresses"][0], "203.0.113.1");
}

#[test]
fn quotas_hold_and_pages_are_of_ten() {
    let edge = Edge::new();
    let region =
        |n| json!({"EndpointGroupRegion": format!("{}-east-{}", ["af", "ap", "ca", "eu", "me"][n / 9], n % 9 + 1)});
    let cases: [(_, _, Numbered); 4] = [
        ("CreateAccelerator", 19, &|_| json!({"Name": "more"})),
        ("CreateListener", 8, &|n| tcp(&[(n as u32 + 1, n as u32 + 1)])),
        ("CreateEndpointGroup", 41, &region),
        ("AddEndpoints", 9, &|n| endpoint(&format!("i-{n:08}"), json!({}))),
    ];
    for (operation, room, input) in cases {
        (0..room).for_each(|n| drop(edge.ok(operation, input(n))));
        edge.assert_refused("LimitExceeded", [(operation, input(room))]);
    }
    let page = edge.ok("ListEndpointGroups", json!({}));
    assert_eq!(page["EndpointGroups"].as_array().unwrap().len(), 10);
    assert!(page["NextToken"].as_str().is_some_and(|token| token.len() <= 255));
    assert_eq!(edge.console.endpoint_groups(&json!({"ListenerArn": edge.listener})).len(), 42);
    assert_eq!(edge.console.accelerators().len(), 20);
}
