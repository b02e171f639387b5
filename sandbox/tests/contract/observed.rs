//! What real Lattice and Elastic Load Balancing have been seen to do, beyond their models.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::aws::{Caller, OTHER_ACCOUNT, VPC};

use crate::estate::{Estate, NEVER, column, merged, rule, status, targets};
use crate::http_client::{Request, serve};

#[test]
fn another_accounts_tags_are_refused_in_either_of_two_ways() {
    for (hides, expected) in [(false, (403, "AccessDeniedException")), (true, (404, "NotFoundException"))] {
        let estate = Estate::with(|options| options.hides_other_accounts_tags = hides);
        let error = estate.call_as(Caller::OtherAccount, "ListTagsForResource", json!({})).unwrap_err();
        assert_eq!((error.status, error.code.as_str()), expected);
    }
}

#[test]
fn a_listing_has_a_shared_service_beside_its_namesake() {
    let estate = Estate::new();
    let share = json!({"name": "cart", "principals": [OTHER_ACCOUNT], "resourceArns": [estate.service.arn]});
    estate.aws.call(Caller::Operator, "ram", "CreateResourceShare", share).unwrap();
    estate.call_as(Caller::OtherAccount, "CreateService", json!({"name": "cart"})).unwrap();
    estate.aws.settle();
    let listed = estate.call_as(Caller::OtherAccount, "ListServices", json!({})).unwrap();
    assert_eq!(column(&listed["items"], "name"), json!(["cart", "cart"]));
}

#[test]
fn an_update_keeps_or_resets_the_timeouts_that_it_omits() {
    for (resets, expected) in [(false, json!([120, 300])), (true, json!([120, null]))] {
        let estate = Estate::with(|options| options.update_resets_timeouts = resets);
        estate.ok("UpdateService", json!({"maxRequestDurationSeconds": 300}));
        estate.ok("UpdateService", json!({"idleTimeoutSeconds": 120}));
        let read = estate.ok("GetService", json!({}));
        assert_eq!(json!([read["idleTimeoutSeconds"], read["maxRequestDurationSeconds"]]), expected);
    }
}

#[test]
fn sharing_is_on_unless_a_network_was_created_without_it() {
    let estate = Estate::new();
    let private =
        estate.create("CreateServiceNetwork", json!({"name": "private", "sharingConfig": {"enabled": false}}));
    for (network, enabled) in [(&estate.network, true), (&private, false)] {
        let id = json!({"serviceNetworkIdentifier": network.id});
        estate.ok(
            "UpdateServiceNetwork",
            merged(id.clone(), json!({"authType": "NONE", "sharingConfig": {"enabled": !enabled}})),
        );
        assert_eq!(estate.ok("GetServiceNetwork", id)["sharingConfig"], json!({"enabled": enabled}));
        let share = json!({"name": "partner", "resourceArns": [network.arn]});
        assert_eq!(estate.aws.call(Caller::Operator, "ram", "CreateResourceShare", share).is_ok(), enabled);
    }
}

#[test]
fn a_vpc_association_can_take_longer_than_the_rest() {
    let estate = Estate::with(|options| {
        (options.transition, options.vpc_association_transition) = (Duration::ZERO, Some(NEVER))
    });
    estate.ok("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC}));
    estate.ok("CreateServiceNetworkServiceAssociation", json!({}));
    let statuses = ["Vpc", "Service"]
        .map(|kind| column(&estate.ok(&format!("ListServiceNetwork{kind}Associations"), json!({}))["items"], "status"));
    assert_eq!(statuses, [json!(["CREATE_IN_PROGRESS"]), json!(["ACTIVE"])]);
}

#[test]
fn a_rule_reads_back_with_an_empty_list_of_headers_that_a_write_refuses() {
    let estate = Estate::new();
    let id = json!({"ruleIdentifier": estate.create("CreateRule", rule(1)).id});
    let matcher = estate.ok("GetRule", id.clone())["match"].take();
    assert_eq!(matcher, json!({"httpMatch": {"method": "GET", "headerMatches": []}}));
    estate.assert_refused(400, [("UpdateRule", merged(id, json!({"match": matcher})))]);
}

#[test]
fn an_address_outside_the_vpc_is_an_unsupported_target() {
    let reply = Estate::new().ok("RegisterTargets", targets(&["192.0.2.1", "10.0.0.1"]));
    assert_eq!(column(&reply["unsuccessful"], "failureCode"), json!(["UnsupportedTarget"]));
}

#[test]
fn a_log_group_is_always_described_and_its_policy_is_written_only_once() {
    let estate = Estate::new();
    let log = json!({"destinationArn": "arn:aws:logs:us-east-1:111122223333:log-group:cart"});
    let subscribe_with = |actions: &[&str]| {
        let basics = ["vpc-lattice:CreateAccessLogSubscription", "logs:CreateLogDelivery"];
        estate.aws.grant(basics.iter().chain(actions).map(|action| action.to_string()).collect());
        status(estate.call_as(Caller::Undrift, "CreateAccessLogSubscription", log.clone()))
    };
    let describes = ["logs:DescribeLogGroups", "logs:DescribeResourcePolicies"];
    assert_eq!(subscribe_with(&describes), 403);
    let first = estate.create("CreateAccessLogSubscription", log.clone());
    estate.ok("DeleteAccessLogSubscription", json!({"accessLogSubscriptionIdentifier": first.id}));
    assert_eq!([subscribe_with(&[]), subscribe_with(&describes)], [403, 200]);
}

#[tokio::test]
async fn reads_over_http_can_lag_a_write() {
    let estate = Estate::with(|options| options.read_lag = NEVER);
    let address = serve(&estate.aws).await;
    let id = estate.ok("CreateService", json!({"name": "new"}))["id"].take();
    let path = format!("/services/{}", id.as_str().unwrap());
    let get = async || Request::lattice("GET", &path, "").send(address).await.status;
    assert_eq!((get().await, estate.status("CreateService", json!({"name": "new"}))), (404, 409));
    estate.aws.settle();
    assert_eq!(get().await, 200);
}

#[tokio::test(start_paused = true)]
async fn describe_calls_share_a_bucket_of_40_that_gains_10_a_second() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    // A paused clock moves on whenever all tasks wait, unless one is blocking.
    let (_running, stop) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || stop.recv());
    let answered = async |region| {
        for count in 0..100 {
            let request = Request::lattice("POST", "/", "Action=DescribeLoadBalancers");
            let response = Request { service: "elasticloadbalancing", region, ..request }.send(address).await;
            if response.status != 200 {
                assert!(response.status == 400 && response.body.contains("<Code>Throttling</Code>"));
                return count;
            }
        }
        100
    };
    assert_eq!([answered("us-east-1").await, answered("eu-west-1").await], [40, 40]);
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(answered("us-east-1").await, 10);
}
