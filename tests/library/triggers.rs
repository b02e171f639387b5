//! From a payload to a change.

use serde_json::{Value, json};

use undrift::DOMAINS;
use undrift_core::{
    arn::Role,
    model::{Change, detail},
};
use undrift_engine::{Trigger, UnknownPayload, parse_payload};

const SERVICE: &str = "svc-0123456789abcdef0";
const LISTENER: &str = "listener-0123456789abcdef1";
const RULE: &str = "rule-0123456789abcdef2";
const ARN: &str = "arn:aws:vpc-lattice:us-west-2:111122223333";

fn parse(payload: Value, trusted_roles: &[Role]) -> Result<Trigger, UnknownPayload> {
    let sources = Vec::from_iter(DOMAINS.iter().flat_map(|domain| domain.info.event_sources));
    parse_payload(payload, &sources, trusted_roles)
}

fn parse_record(overrides: Value) -> Result<Trigger, UnknownPayload> {
    let mut detail = json!({
        "eventID": "1", "eventTime": "2026-01-02T03:04:05Z",
        "eventSource": "vpc-lattice.amazonaws.com", "eventName": "DeleteService",
    });
    detail.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    let event = json!({"source": "aws.vpc-lattice", "detail-type": "AWS API Call via CloudTrail", "detail": detail});
    parse(event, &["arn:aws:iam::111122223333:role/controller".parse().unwrap()])
}

fn change(overrides: Value) -> Change {
    match parse_record(overrides) {
        Ok(Trigger::Change { change, .. }) => change,
        other => panic!("not a change: {other:?}"),
    }
}

fn assumed(role: &str, session: &str) -> Value {
    json!({"type": "AssumedRole", "arn": session, "sessionContext": {"sessionIssuer": {"arn": role}}})
}

#[test]
fn an_id_is_read_bare_in_an_arn_and_percent_encoded() {
    let arn = format!("{ARN}:service/{SERVICE}/listener/{LISTENER}/rule/{RULE}");
    let encoded = arn.replace(':', "%3A").replace('/', "%2F");
    let bare = json!({"serviceIdentifier": SERVICE, "listenerIdentifier": LISTENER, "ruleIdentifier": RULE});
    for request in [bare, json!({"ruleIdentifier": arn}), json!({"resourceArn": encoded})] {
        let found = change(json!({"requestParameters": request})).resources;
        assert_eq!(Vec::from_iter(found), [LISTENER, RULE, SERVICE]);
    }
}

#[test]
fn text_that_looks_like_an_id_names_nothing() {
    let request = json!({"tags": {"serviceId": SERVICE}, "match": {"prefix": format!("/{RULE}")}});
    assert!(change(json!({"requestParameters": request})).resources.is_empty());
}

#[test]
fn a_tag_change_concerns_only_the_resource_at_the_end_of_the_arn() {
    let arn = format!("{ARN}:service/{SERVICE}/listener/{LISTENER}");
    for keys in [json!(["team"]), json!("team")] {
        let details = change(json!({"requestParameters": {"resourceArn": arn, "tagKeys": keys}})).details;
        assert!(details.contains(&detail::tag(LISTENER, "team")));
        assert!(!details.contains(&detail::tag(SERVICE, "team")));
    }
}

#[test]
fn an_oversize_record_is_a_change_that_names_nothing() {
    let omitted = json!({"omitted": true, "originalSize": 150_000, "reason": "too large"});
    let change = change(json!({"requestParameters": omitted, "responseElements": null}));
    assert!(change.resources.is_empty());
}

#[test]
fn every_identity_shape_names_its_actor() {
    let session = "arn:aws:sts::111122223333:assumed-role/ops/on-call";
    let root = "arn:aws:iam::111122223333:root";
    let user = "arn:aws:iam::111122223333:user/deploy";
    for (identity, actor) in [
        (assumed("arn:aws:iam::111122223333:role/ops", session), session),
        (json!({"type": "Root", "arn": root}), root),
        (json!({"type": "IAMUser", "arn": user, "userName": "deploy"}), user),
        (
            json!({"type": "IAMUser", "arn": user, "invokedBy": "cloudformation.amazonaws.com"}),
            "arn:aws:iam::111122223333:user/deploy through cloudformation.amazonaws.com",
        ),
        (
            json!({"type": "IdentityCenterUser", "accountId": "111122223333", "onBehalfOf": {"userId": "u-1"}}),
            "Identity Center user u-1",
        ),
        (json!({"type": "AWSService", "invokedBy": "events.amazonaws.com"}), "events.amazonaws.com"),
        (json!({"accountId": "111122223333", "invokedBy": "ram.amazonaws.com"}), "ram.amazonaws.com"),
        (json!({"type": "AWSAccount", "accountId": "444455556666"}), "account 444455556666"),
        (json!({"type": "Unknown"}), "unknown"),
        (Value::Null, "unknown"),
    ] {
        assert_eq!(change(json!({"userIdentity": identity})).actor, actor);
    }
    let sharee =
        json!({"userIdentity": {"type": "Unknown"}, "additionalEventData": {"callerAccountId": "444455556666"}});
    assert_eq!(change(sharee).actor, "account 444455556666");
}

#[test]
fn a_trusted_role_is_known_by_its_issuer_alone() {
    let session = "arn:aws:sts::111122223333:assumed-role/controller/eks-pod";
    let with_path = assumed("arn:aws:iam::111122223333:role/eks/controller", session);
    assert!(matches!(parse_record(json!({"userIdentity": with_path})), Ok(Trigger::Ignored(_))));

    for role in ["arn:aws:iam::444455556666:role/controller", "arn:aws:iam::111122223333:role/controller/ops"] {
        let lookalike = json!({
            "userIdentity": assumed(role, session),
            "userAgent": "amazon-vpc-lattice-gateway-api-controller",
        });
        assert_eq!(change(lookalike).operation, "DeleteService");
    }
}

#[test]
fn calls_that_change_nothing_of_ours_are_ignored() {
    for overrides in [
        json!({"errorCode": "AccessDenied"}),
        json!({"responseElements": {"errorCode": "ConflictException"}}),
        json!({"readOnly": true}),
        json!({"eventName": "ListServices"}),
        json!({"eventName": "CreateResourceGateway"}),
        json!({"eventName": "DeleteServiceNetworkResourceAssociationBySharee"}),
    ] {
        assert!(matches!(parse_record(overrides.clone()), Ok(Trigger::Ignored(_))), "{overrides}");
    }
}

#[test]
fn an_unknown_payload_says_what_is_wrong_and_what_to_send() {
    let cloudtrail = "AWS API Call via CloudTrail";
    for (payload, cause) in [
        (json!({"action": "swep"}), "unknown variant `swep`"),
        (json!([1]), "not an EventBridge event"),
        (json!({}), "not an EventBridge event"),
        (json!({"source": "x", "detail-type": "Other", "detail": {}}), r#""Other" is not known"#),
        (json!({"source": "x", "detail-type": cloudtrail, "detail": {}}), "not a CloudTrail record"),
    ] {
        let error = parse(payload, &[]).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(r#"{"action": "sweep"}"#), "{error}");
    }
    let error = parse_record(json!({"eventSource": "s3.amazonaws.com"})).unwrap_err();
    assert!(error.to_string().contains("not watched"));
}

#[test]
fn an_accelerator_record_names_a_resource_with_its_parents_in_either_casing() {
    let accelerator = "arn:aws:globalaccelerator::111122223333:accelerator/a";
    let lineage = [
        accelerator.to_owned(),
        format!("{accelerator}/listener/l"),
        format!("{accelerator}/listener/l/endpoint-group/g"),
    ];
    for request in [
        json!({"endpointGroupArn": lineage[2], "endpointIdentifiers": [{"endpointId": "eip-1"}]}),
        json!({"EndpointGroupArn": lineage[2], "EndpointIdentifiers": [{"EndpointId": "eip-1"}]}),
    ] {
        let record = json!({
            "eventSource": "globalaccelerator.amazonaws.com",
            "eventName": "RemoveEndpoints",
            "requestParameters": request,
        });
        let Ok(Trigger::Change { service: "globalaccelerator", change }) = parse_record(record) else {
            panic!("not an accelerator's change")
        };
        assert_eq!(Vec::from_iter(change.resources), lineage);
        assert!(change.details.contains(&detail::target("eip-1")));
    }
}
