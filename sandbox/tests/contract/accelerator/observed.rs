//! What real Global Accelerator has been seen to do, beyond its model.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::aws::{ACCOUNT, AwsOptions, Caller, LoadBalancer, OTHER_ACCOUNT};

use super::{Edge, balancer, endpoint};
use crate::estate::NEVER;

#[test]
fn a_deployment_can_outlast_other_transitions_and_refuse_writes() {
    let edge = Edge::with(AwsOptions {
        transition: Duration::ZERO,
        accelerator_transition: Some(NEVER),
        refuses_writes_while_deploying: true,
        ..AwsOptions::default()
    });
    edge.ok("UpdateEndpointGroup", json!({"TrafficDialPercentage": 5}));
    assert_eq!(edge.status(), "IN_PROGRESS");
    let delete_listener = || ("DeleteListener", json!({"ListenerArn": edge.other_listener}));
    edge.assert_refused("Conflict", [("UpdateAccelerator", json!({"Name": "other"}))]);
    edge.assert_refused("TransactionInProgress", [("AddEndpoints", endpoint("net/api", json!({})))]);
    edge.assert_refused("AssociatedEndpointGroupFound", [delete_listener()]);
    edge.aws.settle();
    edge.ok(delete_listener().0, delete_listener().1);
}

#[test]
fn client_ip_preservation_can_be_left_out_where_it_is_off() {
    let edge = Edge::with(AwsOptions { omits_client_ip_preservation: true, ..AwsOptions::default() });
    for (sent, read) in [(true, json!(true)), (false, json!(null))] {
        let reply = edge.ok("UpdateEndpointGroup", endpoint("net/api", json!({"ClientIPPreservationEnabled": sent})));
        assert_eq!(reply["EndpointGroup"]["EndpointDescriptions"][0]["ClientIPPreservationEnabled"], read);
    }
}

#[test]
fn another_accounts_endpoint_needs_its_attachment_in_every_update_and_never_shows_it() {
    let edge = Edge::new();
    let theirs = balancer("app/theirs").replace(ACCOUNT, OTHER_ACCOUNT);
    edge.aws.put_load_balancer(LoadBalancer::new(&theirs, "theirs", &[]).unwrap());
    let attach = |principal: &str| {
        let input = json!({"Name": "a", "IdempotencyToken": principal, "Principals": [principal], "Resources": [{"EndpointId": theirs}]});
        let reply = edge.aws.call(Caller::OtherAccount, "globalaccelerator", "CreateCrossAccountAttachment", input);
        reply.unwrap()["CrossAccountAttachment"]["AttachmentArn"].take()
    };
    let (for_us, for_others) = (attach(ACCOUNT), attach("999999999999"));
    let listed = edge.ok("ListCrossAccountResources", json!({"ResourceOwnerAwsAccountId": OTHER_ACCOUNT}));
    assert_eq!(listed["CrossAccountResources"], json!([{"EndpointId": theirs, "AttachmentArn": for_us}]));

    let through = |attachment| json!({"EndpointConfigurations": [{"EndpointId": theirs, "AttachmentArn": attachment}]});
    let reply = edge.ok("UpdateEndpointGroup", through(for_us));
    assert!(reply.to_string().contains(&theirs) && !reply.to_string().contains("Attachment"));
    edge.assert_refused("InvalidArgument", [json!(null), for_others].map(|it| ("UpdateEndpointGroup", through(it))));
}
