//! Every kind of drift that undrift repairs, as a change to the estate of `fixtures/edge.yaml`.

use serde_json::{Value, json};
use undrift_sandbox::{Console, aws::REGION};

use super::hand_changes::{HandChange, hand_changes};

pub const WEB: &str = "edge/web";

pub const ACCELERATORS: &[HandChange] = hand_changes! {
    renamed_and_disabled: |aws| {
        edit(aws, "UpdateAccelerator", &aws.accelerator(WEB), json!({"Name": "mine", "Enabled": false}))
    },
    made_ipv4_with_an_endpoint_that_dual_stack_forbids: |aws| {
        let accelerator = aws.accelerator("edge/auto");
        edit(aws, "UpdateAccelerator", &accelerator, json!({"IpAddressType": "IPV4"}));
        let group = aws.endpoint_group(&aws.ga_listener(&accelerator, "TCP", 80), REGION);
        edit_endpoints(aws, &group, |endpoints| endpoints[0]["ClientIPPreservationEnabled"] = false.into())
    },
    tags_added_and_changed: |aws| {
        edit(
            aws,
            "TagResource",
            &aws.accelerator(WEB),
            json!({"Tags": [{"Key": "team", "Value": "other"}, {"Key": "stray", "Value": ""}]}),
        )
    },
    tracking_tags_stripped_and_altered: |aws| {
        let accelerator = aws.accelerator(WEB);
        edit(aws, "UntagResource", &accelerator, json!({"TagKeys": ["aga.k8s.aws/resource", "aga.k8s.aws/stack"]}));
        edit(aws, "TagResource", &accelerator, json!({"Tags": [{"Key": "elbv2.k8s.aws/cluster", "Value": "other"}]}))
    },
};

pub const LISTENERS: &[HandChange] = hand_changes! {
    ports_joined_into_one_range: |aws| {
        edit(aws, "UpdateListener", &listener(aws, "TCP", 80), json!({"PortRanges": ranges(&[(80, 81)])}))
    },
    port_added: |aws| {
        edit(aws, "UpdateListener", &listener(aws, "UDP", 53), json!({"PortRanges": ranges(&[(53, 53), (5353, 5353)])}))
    },
    discovered_port_removed: |aws| {
        edit(
            aws,
            "UpdateListener",
            &aws.ga_listener(&aws.accelerator("edge/auto"), "TCP", 80),
            json!({"PortRanges": ranges(&[(443, 443)])}),
        )
    },
    protocol_and_affinity_changed: |aws| {
        edit(
            aws,
            "UpdateListener",
            &listener(aws, "UDP", 53),
            json!({"Protocol": "TCP", "ClientAffinity": "SOURCE_IP"}),
        )
    },
    some_ports_swapped_between_listeners: |aws| {
        let (plain, secure) = (listener(aws, "TCP", 80), listener(aws, "TCP", 443));
        edit(aws, "UpdateListener", &plain, json!({"PortRanges": ranges(&[(80, 80)])}));
        edit(aws, "UpdateListener", &secure, json!({"PortRanges": ranges(&[(81, 81), (443, 443)])}));
        edit(aws, "UpdateListener", &plain, json!({"PortRanges": ranges(&[(80, 80), (444, 444)])}))
    },
    all_ports_swapped_between_listeners: swap_all_ports,
    listener_deleted: |aws| aws.delete_ga_listener(&listener(aws, "TCP", 80)),
    listener_added_with_a_group: |aws| {
        let added = edit(
            aws,
            "CreateListener",
            &aws.accelerator(WEB),
            json!({"Protocol": "TCP", "PortRanges": ranges(&[(22, 22)])}),
        );
        edit(aws, "CreateEndpointGroup", &added["Listener"], json!({"EndpointGroupRegion": REGION}))
    },
    listener_added_on_an_overrides_port: |aws| {
        edit(aws, "UpdateEndpointGroup", &group(aws, 80), json!({"PortOverrides": []}));
        edit(
            aws,
            "CreateListener",
            &aws.accelerator(WEB),
            json!({"Protocol": "UDP", "PortRanges": ranges(&[(8000, 8100)])}),
        )
    },
};

pub const GROUPS: &[HandChange] = hand_changes! {
    dial_turned_down: |aws| edit(aws, "UpdateEndpointGroup", &group(aws, 80), json!({"TrafficDialPercentage": 0})),
    standby_dial_turned_up: |aws| {
        edit(
            aws,
            "UpdateEndpointGroup",
            &aws.endpoint_group(&listener(aws, "TCP", 80), "eu-west-1"),
            json!({"TrafficDialPercentage": 0.5}),
        )
    },
    overrides_swapped_between_listeners: |aws| {
        let set = |port, to| {
            edit(
                aws,
                "UpdateEndpointGroup",
                &group(aws, port),
                json!({"PortOverrides": [{"ListenerPort": port, "EndpointPort": to}]}),
            )
        };
        [set(80, 9000), set(443, 8080), set(80, 8443)]
    },
    weights_changed: |aws| {
        edit_endpoints(aws, &group(aws, 80), |endpoints| endpoints.iter_mut().for_each(|it| it["Weight"] = 9.into()))
    },
    client_ip_preservation_changed: |aws| {
        edit_endpoints(aws, &group(aws, 443), |endpoints| endpoints[0]["ClientIPPreservationEnabled"] = false.into())
    },
    endpoint_removed: |aws| {
        let group = group(aws, 80);
        edit(
            aws,
            "RemoveEndpoints",
            &group,
            json!({"EndpointIdentifiers": [{"EndpointId": group["EndpointDescriptions"][0]["EndpointId"]}]}),
        )
    },
    endpoint_added: |aws| {
        let stranger = &group(aws, 443)["EndpointDescriptions"][0]["EndpointId"];
        edit(aws, "AddEndpoints", &group(aws, 80), json!({"EndpointConfigurations": [{"EndpointId": stranger}]}))
    },
    group_deleted: |aws| edit(aws, "DeleteEndpointGroup", &group(aws, 80), json!({})),
    group_moved_to_another_region: |aws| {
        edit(aws, "DeleteEndpointGroup", &group(aws, 443), json!({}));
        edit(aws, "CreateEndpointGroup", &listener(aws, "TCP", 443), json!({"EndpointGroupRegion": "ap-south-1"}))
    },
};

pub const ALL: [&[HandChange]; 3] = [ACCELERATORS, LISTENERS, GROUPS];

pub fn swap_all_ports(aws: &Console) {
    let (plain, secure) = (listener(aws, "TCP", 80), listener(aws, "TCP", 443));
    for port in [80, 443] {
        edit(aws, "UpdateEndpointGroup", &group(aws, port), json!({"PortOverrides": []}));
    }
    edit(aws, "UpdateListener", &plain, json!({"PortRanges": ranges(&[(1, 1)])}));
    edit(aws, "UpdateListener", &secure, json!({"PortRanges": plain["PortRanges"]}));
    edit(aws, "UpdateListener", &plain, json!({"PortRanges": secure["PortRanges"]}));
}

/// Changes an accelerator, a listener or a group, given as the API describes it.
#[track_caller]
pub fn edit(aws: &Console, operation: &str, resource: &Value, mut input: Value) -> Value {
    let member = ["EndpointGroupArn", "ListenerArn", "AcceleratorArn"]
        .into_iter()
        .find(|member| resource.get(member).is_some())
        .unwrap();
    input[if operation.ends_with("Resource") { "ResourceArn" } else { member }] = resource[member].clone();
    aws.ga(operation, input)
}

pub fn listener(aws: &Console, protocol: &str, port: u16) -> Value {
    aws.ga_listener(&aws.accelerator(WEB), protocol, port)
}

/// In the cluster's own Region, under the TCP listener with this port.
pub fn group(aws: &Console, port: u16) -> Value {
    aws.endpoint_group(&listener(aws, "TCP", port), REGION)
}

pub fn ranges(ranges: &[(u16, u16)]) -> Value {
    ranges.iter().map(|(from, to)| json!({"FromPort": from, "ToPort": to})).collect()
}

pub fn edit_endpoints(aws: &Console, group: &Value, change: impl FnOnce(&mut Vec<Value>)) -> Value {
    let configuration = |it: &Value| {
        json!({
            "EndpointId": it["EndpointId"],
            "Weight": it["Weight"],
            "ClientIPPreservationEnabled": it["ClientIPPreservationEnabled"],
        })
    };
    let mut endpoints = group["EndpointDescriptions"].as_array().unwrap().iter().map(configuration).collect();
    change(&mut endpoints);
    edit(aws, "UpdateEndpointGroup", group, json!({"EndpointConfigurations": endpoints}))
}
