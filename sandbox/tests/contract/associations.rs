//! VPC and service associations, and access log subscriptions.

use serde_json::json;
use undrift_sandbox::aws::VPC;

use crate::estate::{Estate, column, merged};

#[test]
fn a_vpc_joins_one_network() {
    let estate = Estate::new();
    let other = estate.create("CreateServiceNetwork", json!({"name": "other"}));
    estate.create("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC}));
    estate.assert_refused(
        409,
        [
            ("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC, "serviceNetworkIdentifier": other.id})),
            ("DeleteServiceNetwork", json!({})),
        ],
    );
}

#[test]
fn security_groups_can_be_replaced_but_not_removed() {
    let estate = Estate::new();
    let created = estate.create("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC}));
    let it = || json!({"serviceNetworkVpcAssociationIdentifier": created.id});
    let update = |groups| ("UpdateServiceNetworkVpcAssociation", merged(it(), json!({"securityGroupIds": groups})));
    let (operation, input) = update(json!(["sg-00000001"]));
    assert_eq!(estate.ok(operation, input)["status"], "UPDATE_IN_PROGRESS");
    estate.assert_refused(409, [update(json!(["sg-00000002"])), ("DeleteServiceNetworkVpcAssociation", it())]);
    estate.aws.settle();
    estate.assert_refused(400, [update(json!([]))]);

    let read = estate.ok("GetServiceNetworkVpcAssociation", it());
    assert_eq!(
        json!([read["status"], read["securityGroupIds"], read["privateDnsEnabled"], read["dnsOptions"]]),
        json!(["ACTIVE", ["sg-00000001"], false, {}]),
    );
}

#[test]
fn service_associations_are_listed_by_either_end() {
    let estate = Estate::new();
    let other = estate.create("CreateServiceNetwork", json!({"name": "other"}));
    estate.create("CreateServiceNetworkServiceAssociation", json!({}));
    let list = "ListServiceNetworkServiceAssociations";
    for (filter, networks) in [
        (json!({"serviceIdentifier": null}), json!(["shop"])),
        (json!({"serviceNetworkIdentifier": null}), json!(["shop"])),
        (json!({"serviceNetworkIdentifier": other.arn}), json!([])),
    ] {
        assert_eq!(column(&estate.ok(list, filter)["items"], "serviceNetworkName"), networks);
    }
    estate.assert_refused(400, [(list, json!({"serviceIdentifier": null, "serviceNetworkIdentifier": null}))]);
}

#[test]
fn a_resource_logs_once_to_each_type_of_destination() {
    let estate = Estate::new();
    let log_group = "arn:aws:logs:us-east-1:111122223333:log-group:cart";
    let created = estate.ok("CreateAccessLogSubscription", json!({"destinationArn": log_group}));
    assert_eq!(created["destinationArn"], format!("{log_group}:*"));
    let bucket = || json!({"destinationArn": "arn:aws:s3:::access-logs"});
    estate.assert_refused(
        409,
        [
            ("CreateAccessLogSubscription", json!({"destinationArn": format!("{log_group}-other")})),
            (
                "UpdateAccessLogSubscription",
                merged(bucket(), json!({"accessLogSubscriptionIdentifier": created["id"]})),
            ),
        ],
    );
    assert_eq!(estate.ok("CreateAccessLogSubscription", bucket())["destinationArn"], bucket()["destinationArn"]);

    let on_network = [None, Some("RESOURCE"), Some("SERVICE")].map(|log_type| {
        let target = json!({"resourceIdentifier": estate.network.id, "serviceNetworkLogType": log_type});
        estate.status("CreateAccessLogSubscription", merged(bucket(), target))
    });
    assert_eq!(on_network, [200, 200, 409]);
}
