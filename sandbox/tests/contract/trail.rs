//! CloudTrail events.

use serde_json::{Value, json};
use undrift_sandbox::aws::Caller;

use crate::estate::Estate;

#[test]
fn mutations_are_recorded_whether_or_not_they_succeed_and_reads_are_not() {
    let estate = Estate::new();
    let mut events = estate.aws.subscribe();
    estate.ok("GetListener", json!({}));
    let delete = || estate.status("DeleteListener", json!({"serviceIdentifier": estate.service.arn}));
    assert_eq!([delete(), delete()], [200, 404]);

    for error in [None, Some(&json!("ResourceNotFoundException"))] {
        let event = events.try_recv().unwrap();
        let detail = &event["detail"];
        assert_eq!(
            json!([event["source"], event["detail-type"], detail["eventSource"], detail["eventName"]]),
            json!(["aws.vpc-lattice", "AWS API Call via CloudTrail", "vpc-lattice.amazonaws.com", "DeleteListener"]),
        );
        let encoded = estate.service.arn.replace(':', "%3A").replace('/', "%2F");
        assert_eq!(
            detail["requestParameters"],
            json!({"serviceIdentifier": encoded, "listenerIdentifier": estate.listener.id})
        );
        assert_eq!((detail.get("errorCode"), &detail["responseElements"]), (error, &Value::Null));
    }
    assert!(events.is_empty());
}

#[test]
fn each_caller_has_its_own_shape_of_identity() {
    let estate = Estate::new();
    let mut events = estate.aws.subscribe();
    let issuer = "/sessionContext/sessionIssuer/arn";
    for (caller, kind, pointer, fragment) in [
        (Caller::Operator, "AssumedRole", "/arn", ":assumed-role/operator/on-call"),
        (Caller::Undrift, "AssumedRole", issuer, ":role/undrift"),
        (Caller::Sso, "AssumedRole", issuer, ":role/aws-reserved/sso.amazonaws.com/"),
        (Caller::Controller, "AssumedRole", "/sessionContext/webIdFederationData/federatedProvider", "oidc"),
        (Caller::CloudFormation, "AssumedRole", "/invokedBy", "cloudformation.amazonaws.com"),
        (Caller::IamUser, "IAMUser", "/userName", "ci"),
        (Caller::Root, "Root", "/arn", ":root"),
        (Caller::IdentityCenter, "IdentityCenterUser", "/onBehalfOf/identityStoreArn", ":identitystore/"),
    ] {
        estate.call_as(caller, "UpdateService", json!({"authType": "NONE"})).unwrap();
        let identity = &events.try_recv().unwrap()["detail"]["userIdentity"];
        assert_eq!(identity["type"], kind);
        assert!(
            identity.pointer(pointer).and_then(Value::as_str).is_some_and(|it| it.contains(fragment)),
            "{identity}"
        );
        assert_eq!(identity.pointer(issuer).and_then(Value::as_str), caller.role_arn().as_deref());
    }
}
