//! Transitional and failed states, and what a delete needs and takes with it.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::aws::VPC;

use crate::estate::{Estate, fixed, forward, group, rule, targets, text};

#[test]
fn a_resource_can_be_deleted_only_once_its_creation_has_ended() {
    for (kind, member, input) in [
        ("Service", "serviceIdentifier", json!({"name": "other"})),
        ("TargetGroup", "targetGroupIdentifier", group("other", json!({}))),
        ("ServiceNetworkServiceAssociation", "serviceNetworkServiceAssociationIdentifier", json!({})),
        ("ServiceNetworkVpcAssociation", "serviceNetworkVpcAssociationIdentifier", json!({"vpcIdentifier": VPC})),
    ] {
        for ending in ["ACTIVE", "CREATE_FAILED"] {
            let estate = Estate::new();
            let [create, get, delete] = ["Create", "Get", "Delete"].map(|verb| format!("{verb}{kind}"));
            let created = estate.ok(&create, input.clone());
            let it = || json!({member: created["arn"]});
            assert_eq!(created["status"], "CREATE_IN_PROGRESS", "{kind}");
            assert_eq!(estate.status(&delete, it()), 409, "{kind}");

            if ending == "CREATE_FAILED" {
                estate.aws.fail(&text(&created["id"])).unwrap();
            }
            estate.aws.settle();
            assert_eq!(estate.ok(&get, it())["status"], ending, "{kind}");
            assert_eq!(estate.ok(&delete, it())["status"], "DELETE_IN_PROGRESS", "{kind}");
            assert_eq!(estate.status(&create, input.clone()), 409, "{kind} holds its place until it is gone");

            estate.aws.settle();
            assert_eq!(estate.status(&get, it()), 404, "{kind}");
            assert_ne!(estate.ok(&create, input.clone())["id"], created["id"], "{kind}");
        }
    }
}

#[test]
fn a_transition_ends_by_itself() {
    let estate = Estate::with(|options| options.transition = Duration::from_millis(2));
    let service = estate.ok("CreateService", json!({"name": "other"}));
    std::thread::sleep(Duration::from_millis(5));
    assert_eq!(estate.ok("GetService", json!({"serviceIdentifier": service["id"]}))["status"], "ACTIVE");
}

#[test]
fn a_failed_delete_leaves_the_resource_for_another_try() {
    let estate = Estate::new();
    estate.ok("DeleteTargetGroup", json!({}));
    estate.aws.fail(&estate.group.id).unwrap();
    estate.aws.settle();
    assert_eq!(estate.ok("GetTargetGroup", json!({}))["status"], "DELETE_FAILED");
    estate.create("DeleteTargetGroup", json!({}));
    assert_eq!(estate.status("GetTargetGroup", json!({})), 404);
}

#[test]
fn nothing_is_built_on_a_resource_that_is_being_created() {
    let estate = Estate::new();
    let service = text(&estate.ok("CreateService", json!({"name": "other"}))["id"]);
    let group = text(&estate.ok("CreateTargetGroup", group("other", json!({})))["id"]);
    estate.assert_refused(
        409,
        [
            ("CreateServiceNetworkServiceAssociation", json!({"serviceIdentifier": service})),
            ("UpdateService", json!({"serviceIdentifier": service, "authType": "AWS_IAM"})),
            (
                "CreateListener",
                json!({"serviceIdentifier": service, "name": "http", "protocol": "HTTP", "defaultAction": fixed(404)}),
            ),
            ("UpdateListener", json!({"defaultAction": forward(&group)})),
        ],
    );

    let register = json!({"targetGroupIdentifier": group, "targets": [{"id": "10.0.0.1"}]});
    let error = estate.call("RegisterTargets", register).unwrap_err();
    assert!(
        error.status == 409 && error.message.contains(&group) && error.message.contains("CREATE_IN_PROGRESS"),
        "{error}"
    );
}

#[test]
fn an_association_holds_both_ends_until_it_is_gone() {
    let estate = Estate::new();
    let deletes = || [("DeleteService", json!({})), ("DeleteServiceNetwork", json!({}))];
    let association = estate.create("CreateServiceNetworkServiceAssociation", json!({}));
    estate.assert_refused(409, deletes());
    estate.ok(
        "DeleteServiceNetworkServiceAssociation",
        json!({"serviceNetworkServiceAssociationIdentifier": association.id}),
    );
    estate.assert_refused(409, deletes());
    estate.aws.settle();
    assert_eq!(deletes().map(|(operation, input)| estate.status(operation, input)), [200, 200]);
}

#[test]
fn a_target_group_outlasts_its_rules_and_its_targets() {
    let estate = Estate::new();
    let delete = || estate.status("DeleteTargetGroup", json!({}));
    estate.ok("UpdateListener", json!({"defaultAction": forward(&estate.group.id)}));
    assert_eq!(delete(), 409, "forwarded to");
    estate.ok("DeleteListener", json!({}));
    estate.ok("RegisterTargets", targets(&["10.0.0.1"]));
    assert_eq!(delete(), 409, "has a target");
    estate.ok("DeregisterTargets", targets(&["10.0.0.1"]));
    assert_eq!(delete(), 409, "still draining");
    estate.aws.settle();
    assert_eq!(delete(), 200);
}

#[test]
fn a_service_takes_its_children_with_it_and_comes_back_as_another() {
    let estate = Estate::new();
    let dns_name = estate.ok("GetService", json!({}))["dnsEntry"]["domainName"].clone();
    let rule = estate.create("CreateRule", rule(1));
    let logs = estate.create("CreateAccessLogSubscription", json!({"destinationArn": "arn:aws:s3:::access-logs"}));
    estate.ok("UpdateListener", json!({"defaultAction": forward(&estate.group.id)}));
    estate.create("DeleteService", json!({}));

    let children = [&estate.listener, &rule, &logs];
    estate.assert_refused(404, children.map(|child| ("ListTagsForResource", json!({"resourceArn": child.arn}))));
    assert_eq!(estate.ok("GetTargetGroup", json!({}))["serviceArns"], json!([]));
    assert_ne!(estate.ok("CreateService", json!({"name": "cart"}))["dnsEntry"]["domainName"], dns_name);
}
