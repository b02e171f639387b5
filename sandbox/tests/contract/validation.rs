//! Requests that Lattice refuses whatever their timing, and the paging and tokens that all kinds share.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_sandbox::aws::{Quotas, VPC};

use crate::estate::{Estate, fixed, forward, group, merged, rule, targets, text};

fn listener(overrides: Value) -> Value {
    merged(json!({"name": "other", "protocol": "HTTPS", "defaultAction": fixed(404)}), overrides)
}

#[test]
fn malformed_requests_are_refused() {
    let estate = Estate::new();
    let names = ["ab", "Cart", "-cart", "cart-", "a--b", "a_b", "svc-cart", &"a".repeat(41)];
    estate.assert_refused(400, names.map(|name| ("CreateService", json!({"name": name}))));

    let matching = |http| merged(rule(1), json!({"match": {"httpMatch": http}}));
    let forwarding = |groups| merged(rule(1), json!({"action": {"forward": {"targetGroups": groups}}}));
    let header = json!({"name": "a", "match": {"exact": "b"}});
    estate.assert_refused(
        400,
        [
            ("GetService", json!({"serviceIdentifier": "cart"})),
            ("GetService", json!({"serviceIdentifier": estate.group.arn})),
            ("UpdateService", json!({"authType": "AWS_IAM", "certificateArn": "not-an-arn"})),
            ("UpdateService", json!({"authType": "OPEN"})),
            ("UpdateService", json!({"idleTimeoutSeconds": 59})),
            ("CreateListener", listener(json!({"port": 0}))),
            ("CreateListener", listener(json!({"defaultAction": {}}))),
            ("CreateListener", listener(json!({"defaultAction": fixed(600)}))),
            ("CreateRule", rule(0)),
            ("CreateRule", rule(2001)),
            ("CreateRule", matching(json!({"pathMatch": {"match": {"prefix": "cart"}}}))),
            ("CreateRule", matching(json!({"pathMatch": {"match": {"exact": "/".repeat(201)}}}))),
            ("CreateRule", matching(json!({"method": "GET", "headerMatches": []}))),
            ("CreateRule", matching(json!({"headerMatches": vec![header; 6]}))),
            ("CreateRule", forwarding(json!([]))),
            ("CreateRule", forwarding(json!([{"targetGroupIdentifier": estate.group.id, "weight": 1000}]))),
            ("CreateTargetGroup", group("tcp", json!({"protocol": "TCP", "protocolVersion": "HTTP1"}))),
            ("CreateTargetGroup", group("nowhere", json!({"vpcIdentifier": null}))),
            ("CreateTargetGroup", json!({"name": "function", "type": "LAMBDA", "config": {"port": 80}})),
            ("UpdateTargetGroup", json!({"healthCheck": {"healthCheckIntervalSeconds": 4}})),
            ("UpdateTargetGroup", json!({"healthCheck": {"protocolVersion": "GRPC"}})),
            ("RegisterTargets", targets(&[])),
            ("RegisterTargets", targets(&["10.0.0.1"; 101])),
            (
                "CreateServiceNetworkVpcAssociation",
                json!({"vpcIdentifier": VPC, "securityGroupIds": vec!["sg-00000001"; 6]}),
            ),
            (
                "CreateServiceNetworkVpcAssociation",
                json!({"vpcIdentifier": VPC, "dnsOptions": {"privateDnsPreference": "ANY"}}),
            ),
            ("CreateAccessLogSubscription", json!({"destinationArn": "arn:aws:sqs:us-east-1:111122223333:queue"})),
            ("PutAuthPolicy", json!({"policy": "allow all"})),
            ("PutAuthPolicy", json!({"policy": json!({"Id": "a".repeat(10 * 1024)}).to_string()})),
            ("TagResource", json!({"tags": {"aws:mine": "a"}})),
            ("TagResource", json!({"tags": {"long": "a".repeat(257)}})),
            ("ListServices", json!({"maxResults": 101})),
            ("ListServices", json!({"nextToken": ""})),
            ("ListServices", json!({"nextToken": "made-up"})),
        ],
    );
}

#[test]
fn what_does_not_exist_is_not_found() {
    let estate = Estate::new();
    let absent = |prefix| format!("{prefix}-{}", "0".repeat(17));
    estate.assert_refused(
        404,
        [
            ("GetService", json!({"serviceIdentifier": absent("svc")})),
            ("GetService", json!({"serviceIdentifier": estate.service.arn.replace("us-east-1", "eu-west-1")})),
            ("ListRules", json!({"listenerIdentifier": absent("listener")})),
            ("DeleteRule", json!({"ruleIdentifier": absent("rule")})),
            ("UpdateListener", json!({"defaultAction": forward(&absent("tg"))})),
            ("GetAuthPolicy", json!({"resourceIdentifier": absent("sn")})),
            ("ListTagsForResource", json!({"resourceArn": format!("{}/rule/{}", estate.listener.arn, absent("rule"))})),
        ],
    );
}

#[test]
fn names_ports_and_priorities_are_unique() {
    let estate = Estate::new();
    estate.ok("CreateRule", rule(1));
    estate.assert_refused(
        409,
        [
            ("CreateServiceNetwork", json!({"name": "shop"})),
            ("CreateService", json!({"name": "cart"})),
            ("CreateTargetGroup", group("cart", json!({}))),
            ("CreateListener", listener(json!({"name": "http"}))),
            ("CreateListener", listener(json!({"port": 80}))),
            ("CreateRule", merged(rule(1), json!({"name": "other"}))),
            ("CreateRule", merged(rule(1), json!({"priority": 2}))),
        ],
    );
}

#[test]
fn a_full_quota_is_a_402() {
    let estate = Estate::with(|options| {
        options.quotas = Quotas {
            services: 1,
            service_networks: 1,
            target_groups: 1,
            listeners_per_service: 1,
            target_groups_per_service: 0,
            rules_per_listener: 0,
            targets_per_group: 1,
            service_associations_per_network: 0,
            vpc_associations_per_network: 0,
            ..Quotas::default()
        };
    });
    estate.assert_refused(
        402,
        [
            ("CreateServiceNetwork", json!({"name": "other"})),
            ("CreateService", json!({"name": "other"})),
            ("CreateTargetGroup", group("other", json!({}))),
            ("CreateListener", listener(json!({}))),
            ("UpdateListener", json!({"defaultAction": forward(&estate.group.id)})),
            ("CreateRule", rule(1)),
            ("RegisterTargets", targets(&["10.0.0.1", "10.0.0.2"])),
            ("CreateServiceNetworkServiceAssociation", json!({})),
            ("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC})),
        ],
    );
}

#[test]
fn a_client_token_replays_the_first_answer_even_after_a_delete() {
    let estate = Estate::new();
    let request = merged(rule(1), json!({"clientToken": "once"}));
    let first = estate.ok("CreateRule", request.clone());
    assert_eq!(estate.ok("CreateRule", request.clone()), first);
    estate.assert_refused(409, [("CreateRule", merged(rule(2), json!({"clientToken": "once"})))]);

    estate.ok("DeleteRule", json!({"ruleIdentifier": first["id"]}));
    assert_eq!(estate.ok("CreateRule", request), first);
    assert_eq!(estate.status("GetRule", json!({"ruleIdentifier": first["id"]})), 404);
}

#[test]
fn pages_cover_a_list_once_even_if_it_shrinks() {
    let estate = Estate::with(|options| options.page_size = 2);
    let mut unseen: BTreeSet<_> =
        (0..4).map(|n| estate.create("CreateService", json!({"name": format!("extra-{n}")})).id).collect();
    unseen.insert(estate.service.id.clone());

    let mut token = Value::Null;
    for size in [2, 2, 1] {
        let page = estate.ok("ListServices", json!({"nextToken": token}));
        let items = page["items"].as_array().unwrap();
        assert_eq!(items.len(), size);
        for item in items {
            assert!(unseen.remove(&text(&item["id"])));
            estate.create("DeleteService", json!({"serviceIdentifier": item["id"]}));
        }
        token = page["nextToken"].clone();
    }
    assert_eq!(token, Value::Null);
}

#[test]
fn summaries_omit_what_costs_another_call() {
    let estate = Estate::new();
    estate.create(
        "CreateServiceNetworkVpcAssociation",
        json!({"vpcIdentifier": VPC, "securityGroupIds": ["sg-00000001"]}),
    );
    for (operation, omitted) in [
        ("ListServices", "authType"),
        ("ListServiceNetworks", "authType"),
        ("ListListeners", "defaultAction"),
        ("ListRules", "action"),
        ("ListTargetGroups", "config"),
        ("ListServiceNetworkVpcAssociations", "securityGroupIds"),
    ] {
        let summary = &estate.ok(operation, json!({}))["items"][0];
        assert!(summary["arn"].is_string() && summary.get(omitted).is_none(), "{operation}: {summary}");
    }
}
