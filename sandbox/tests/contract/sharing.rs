//! RAM, and what a share lets the other account do.

use serde_json::{Value, json};
use undrift_sandbox::aws::{Caller, OTHER_ACCOUNT};

use crate::estate::{Estate, column, status};

const ASSOCIATE: &str = "CreateServiceNetworkServiceAssociation";

fn ram(estate: &Estate, operation: &str, input: Value) -> Value {
    estate.aws.call(Caller::Operator, "ram", operation, input).expect(operation)
}

fn share(estate: &Estate, resources: &[&str]) -> Value {
    let input = json!({"name": "partner", "principals": [OTHER_ACCOUNT], "resourceArns": resources});
    ram(estate, "CreateResourceShare", input)["resourceShare"]["resourceShareArn"].clone()
}

fn their_network(estate: &Estate, name: &str) -> Value {
    let network = estate.call_as(Caller::OtherAccount, "CreateServiceNetwork", json!({"name": name})).unwrap();
    json!({"serviceNetworkIdentifier": network["id"]})
}

#[test]
fn a_share_lets_the_other_account_read_and_associate_and_no_more() {
    let estate = Estate::new();
    let theirs = |operation, input| status(estate.call_as(Caller::OtherAccount, operation, input));
    share(&estate, &[&estate.service.arn, &estate.network.arn]);
    assert_eq!(theirs("GetService", json!({})), 404, "the share is still associating");
    estate.aws.settle();
    for (operation, input, expected) in [
        ("GetService", json!({}), 200),
        ("GetTargetGroup", json!({}), 404),
        ("DeleteService", json!({}), 403),
        ("ListTagsForResource", json!({}), 403),
        (ASSOCIATE, json!({}), 403),
        (ASSOCIATE, their_network(&estate, "theirs"), 200),
    ] {
        assert_eq!(theirs(operation, input), expected, "{operation}");
    }
}

#[test]
fn unsharing_stops_new_associations_and_keeps_the_old() {
    let estate = Estate::new();
    let share = share(&estate, &[&estate.service.arn]);
    estate.aws.settle();
    let associate = |name| status(estate.call_as(Caller::OtherAccount, ASSOCIATE, their_network(&estate, name)));
    assert_eq!(associate("before"), 200);
    ram(&estate, "DisassociateResourceShare", json!({"resourceShareArn": share, "resourceArns": [estate.service.arn]}));
    assert_eq!(associate("after"), 404);
    let listed = estate.ok("ListServiceNetworkServiceAssociations", json!({"serviceNetworkIdentifier": null}));
    assert_eq!(column(&listed["items"], "createdBy"), json!([OTHER_ACCOUNT]));
}

#[test]
fn a_share_does_not_follow_a_recreated_service() {
    let estate = Estate::new();
    let share = share(&estate, &[&estate.service.arn]);
    let shared = || column(&ram(&estate, "ListResources", json!({"resourceOwner": "SELF"}))["resources"], "arn");
    estate.create("DeleteService", json!({}));
    let service = estate.create("CreateService", json!({"name": "cart"}));
    assert_eq!(shared(), json!([]));

    ram(&estate, "AssociateResourceShare", json!({"resourceShareArn": share, "resourceArns": [service.arn]}));
    let statuses = || {
        let input = json!({"associationType": "RESOURCE", "resourceArn": service.arn});
        column(&ram(&estate, "GetResourceShareAssociations", input)["resourceShareAssociations"], "status")
    };
    assert_eq!(statuses(), json!(["ASSOCIATING"]));
    estate.aws.settle();
    assert_eq!((statuses(), shared()), (json!(["ASSOCIATED"]), json!([service.arn])));
}

#[test]
fn an_empty_page_can_have_a_token() {
    let estate = Estate::with(|options| options.page_size = 1);
    share(&estate, &[&estate.service.arn, &estate.network.arn]);
    let page = |token: &Value| {
        let input = json!({"associationType": "RESOURCE", "resourceArn": estate.network.arn, "nextToken": token});
        ram(&estate, "GetResourceShareAssociations", input)
    };
    let first = page(&Value::Null);
    assert_eq!(first["resourceShareAssociations"], json!([]));
    let second = page(&first["nextToken"]);
    assert_eq!(column(&second["resourceShareAssociations"], "associatedEntity"), json!([estate.network.arn]));
}

#[test]
fn our_trail_logs_the_other_account_only_when_it_touches_ours() {
    let estate = Estate::new();
    share(&estate, &[&estate.service.arn]);
    estate.aws.settle();
    let mut events = estate.aws.subscribe();
    let association = estate.call_as(Caller::OtherAccount, ASSOCIATE, their_network(&estate, "theirs")).unwrap();

    let event = events.try_recv().unwrap();
    assert_eq!(event["detail-type"], "AWS Service Event via CloudTrail");
    let detail = &event["detail"];
    assert_eq!(detail["eventName"], format!("{ASSOCIATE}BySharee"));
    assert_eq!(detail["resources"][0]["ARN"], association["arn"]);
    assert_eq!(detail["additionalEventData"]["callerAccountId"], OTHER_ACCOUNT);
    assert!(events.is_empty());
}
