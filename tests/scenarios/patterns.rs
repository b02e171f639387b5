//! The templates' event patterns, judged by a matcher that is not ours: quamina.

use std::{collections::BTreeMap, fs};

use quamina::Quamina;
use serde_json::{Value, json};
use undrift_sandbox::{
    Mode,
    aws::{Aws, AwsOptions, Caller},
    faults::Faults,
    stack::Stack,
    template,
};

use crate::support::{
    in_repository,
    operations::{ACCELERATOR, CROSS_ACCOUNT, LATTICE, published_records},
};

const OURS: [Caller; 2] = [Caller::Undrift, Caller::Controller];
const FOR_LATTICE: &[&str] = &["lattice"];
const FOR_ACCELERATORS: &[&str] = &["accelerator", "forwarder"];
const ISSUER: &str = "/detail/userIdentity/sessionContext/sessionIssuer/arn";
const NONE: &[&str] = &[];

fn patterns(own_role: &str, controllers: &str) -> [(&'static str, Value); 3] {
    let trusted = format!("{own_role},{controllers}");
    let values = [
        ("Role.Arn", own_role),
        ("ControllerRoleArns", controllers),
        ("TrustedRoleArns", trusted.trim_end_matches(',')),
        ("BusArn", "home"),
        ("AWS::StackName", "undrift"),
    ];
    let values = BTreeMap::from(values.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let home = Stack::deploy(Mode::Audit, &values).unwrap().resources;
    let forwarder = fs::read_to_string(in_repository("infra/forwarder.yaml")).unwrap();
    let forwarder = template::resources(&forwarder, &values).unwrap();
    [
        ("lattice", &home["LatticeRule"]),
        ("accelerator", &home["AcceleratorRule"]),
        ("forwarder", &forwarder["AcceleratorRule"]),
    ]
    .map(|(name, rule)| (name, rule["EventPattern"].clone()))
}

struct Rules(Quamina<&'static str>);

impl Rules {
    fn trusting(controllers: &str) -> Self {
        let mut matcher = Quamina::new();
        for (name, pattern) in patterns(&Caller::Undrift.role_arn().unwrap(), controllers) {
            // A list is an "or" to EventBridge, but quamina honours `exists` only when it stands alone.
            for alternative in pattern.pointer(ISSUER).unwrap().as_array().unwrap() {
                let mut pattern = pattern.clone();
                *pattern.pointer_mut(ISSUER).unwrap() = json!([alternative]);
                matcher.add_pattern(name, &pattern.to_string()).unwrap();
            }
        }
        Self(matcher)
    }

    fn deployed() -> Self {
        Self::trusting(&format!("arn:aws:iam::111122223333:role/other,{}", Caller::Controller.role_arn().unwrap()))
    }

    #[track_caller]
    fn assert_taken_by(&self, event: &Value, expected: &[&str]) {
        let mut matching = self.0.matches_for_event(event.to_string().as_bytes()).unwrap();
        matching.sort_unstable();
        assert_eq!(matching, expected, "{event}");
    }
}

/// A call to Lattice and one to Global Accelerator, with this `userIdentity`.
fn calls_by(identity: &Value) -> [Value; 2] {
    ["api-call.json", "accelerator-dial.json"].map(|file| with(&sample(file), "userIdentity", identity.clone()))
}

fn sample(file: &str) -> Value {
    serde_json::from_slice(&fs::read(in_repository("events").join(file)).unwrap()).unwrap()
}

fn with(event: &Value, member: &str, value: impl Into<Value>) -> Value {
    let mut event = event.clone();
    event["detail"][member] = value.into();
    event
}

fn identity_of(caller: Caller) -> Value {
    let aws = Aws::new(AwsOptions::default(), Faults::default());
    let mut trail = aws.subscribe();
    aws.lattice(caller, "CreateServiceNetwork", json!({"name": "any"})).unwrap();
    trail.try_recv().unwrap()["detail"]["userIdentity"].take()
}

fn identities_of_others() -> Vec<Value> {
    // Another account's calls are in its own trail.
    let callers = Caller::ALL.into_iter().filter(|it| !OURS.contains(it) && *it != Caller::OtherAccount);
    let mut namesake = identity_of(Caller::Operator);
    namesake["arn"] = Caller::Undrift.arn().into();
    let unusual = [
        namesake,
        json!({"type": "AWSService", "invokedBy": "ram.amazonaws.com"}),
        json!({"type": "AWSAccount", "accountId": "444455556666"}),
        json!({"type": "Unknown"}),
        json!({"invokedBy": "vpc-lattice.amazonaws.com"}),
        // The console's sessions have a context with an empty issuer.
        json!({"type": "Root", "sessionContext": {"sessionIssuer": {}, "attributes": {"mfaAuthenticated": "true"}}}),
        json!({"type": "FederatedUser", "sessionContext": {"sessionIssuer": {"arn": Caller::IamUser.arn()}}}),
    ];
    callers.map(identity_of).chain(unusual).collect()
}

#[test]
fn every_mutating_operation_gets_through_from_every_shape_of_identity() {
    let named = |(verbs, noun): (&[&str], &str)| Vec::from_iter(verbs.iter().map(|verb| format!("{verb}{noun}")));
    let lattice = LATTICE.map(|(verbs, noun, _)| named((verbs, noun))).concat();
    let accelerator = ACCELERATOR.map(named).concat();
    assert_eq!((lattice.len(), accelerator.len()), (43, 34));

    for rules in [Rules::deployed(), Rules::trusting("")] {
        for identity in identities_of_others() {
            let [to_lattice, to_accelerator] = calls_by(&identity);
            for operation in &lattice {
                rules.assert_taken_by(&with(&to_lattice, "eventName", &**operation), FOR_LATTICE);
            }
            for operation in &accelerator {
                rules.assert_taken_by(&with(&to_accelerator, "eventName", &**operation), FOR_ACCELERATORS);
            }
        }
    }
}

#[test]
fn service_events_and_the_records_in_awss_guides_get_through() {
    let (rules, event) = (Rules::deployed(), sample("service-event.json"));
    for (verb, party) in CROSS_ACCOUNT {
        rules.assert_taken_by(
            &with(&event, "eventName", format!("{verb}ServiceNetworkVpcAssociation{party}")),
            FOR_LATTICE,
        );
    }
    for record in published_records() {
        let is_lattice = record["eventSource"] == "vpc-lattice.amazonaws.com";
        let mut event = sample(if is_lattice { "api-call.json" } else { "accelerator-dial.json" });
        event["detail"] = record;
        rules.assert_taken_by(&event, if is_lattice { FOR_LATTICE } else { FOR_ACCELERATORS });
    }
}

#[test]
fn our_own_calls_the_controllers_failed_ones_and_other_events_do_not() {
    let rules = Rules::deployed();
    for event in OURS.map(|caller| calls_by(&identity_of(caller))).concat() {
        rules.assert_taken_by(&event, NONE);
    }
    for event in identities_of_others().iter().flat_map(calls_by) {
        rules.assert_taken_by(&with(&event, "errorCode", "AccessDenied"), NONE);
        rules.assert_taken_by(&with(&event, "eventSource", "elasticloadbalancing.amazonaws.com"), NONE);
        for (member, value) in [("source", "undrift"), ("detail-type", "AWS Console Sign In via CloudTrail")] {
            let mut event = event.clone();
            event[member] = value.into();
            rules.assert_taken_by(&event, NONE);
        }
    }
    for file in ["failed-call.json", "schedule.json"] {
        rules.assert_taken_by(&sample(file), NONE);
    }
}

#[test]
fn each_pattern_fits_the_size_limit_with_as_many_roles_as_the_parameter_takes() {
    let template = fs::read_to_string(in_repository("infra/template.yaml")).unwrap();
    let longest: usize = template.split_once("MaxLength: ").unwrap().1.lines().next().unwrap().parse().unwrap();
    // Short ARNs cost the most, in quotes.
    let shortest = "arn:aws:iam::111122223333:role/a";
    let controllers = vec![shortest; (longest + 1) / (shortest.len() + 1)].join(",");
    let own_role = format!("arn:aws-us-gov:iam::111122223333:role/{}", "x".repeat(64));
    for (name, pattern) in patterns(&own_role, &format!("{controllers:a<longest$}")) {
        assert!(pattern.to_string().len() <= 2048, "{name} has {} characters", pattern.to_string().len());
    }
}
