//! Saving a world and replaying it.

use serde_json::json;
use undrift_sandbox::aws::{Caller, VPC};

use crate::estate::{Estate, column, forward, merged, rule, targets};

fn linked() -> Estate {
    let estate = Estate::new();
    estate.ok("CreateRule", merged(rule(1), json!({"action": forward(&estate.group.id)})));
    estate.ok("RegisterTargets", targets(&["10.0.0.1"]));
    estate.ok("TagResource", json!({"tags": {"team": "cart"}}));
    estate.ok("CreateServiceNetworkServiceAssociation", json!({}));
    estate.ok("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC}));
    estate
}

#[test]
fn a_restored_world_is_settled_and_as_strict_as_the_original() {
    let snapshot = linked().aws.snapshot();
    assert_eq!(snapshot, linked().aws.snapshot(), "equal histories give equal snapshots");

    let estate = Estate::new();
    estate.aws.restore(snapshot.clone()).unwrap();
    assert_eq!(estate.aws.snapshot(), snapshot);
    assert_eq!(column(&estate.ok("ListTargets", json!({}))["items"], "status"), json!(["HEALTHY"]));
    let found = estate.aws.call(Caller::Operator, "tagging", "GetResources", json!({})).unwrap();
    assert_eq!(column(&found["ResourceTagMappingList"], "ResourceARN"), json!([estate.service.arn]));
    estate.assert_refused(
        409,
        [
            ("CreateService", json!({"name": "cart"})),
            ("DeleteService", json!({})),
            ("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC})),
        ],
    );
}

#[test]
fn a_broken_snapshot_is_refused_and_changes_nothing() {
    let estate = linked();
    let before = estate.aws.snapshot();
    let mut dangling = before.clone();
    dangling["lattice"]["networks"] = json!({});
    for broken in [json!({"something": "else"}), dangling] {
        assert!(estate.aws.restore(broken).is_err());
        assert_eq!(estate.aws.snapshot(), before);
    }
}
