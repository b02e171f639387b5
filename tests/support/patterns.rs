//! The templates' event patterns, and events with the rules that must take each.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use undrift_sandbox::{
    Mode,
    aws::{Aws, AwsOptions, Caller},
    faults::Faults,
    stack::Stack,
    template,
};

use super::{
    in_repository,
    operations::{ACCELERATOR, CROSS_ACCOUNT, LATTICE, published_records},
};

const OURS: [Caller; 2] = [Caller::Undrift, Caller::Controller];
const FOR_LATTICE: &[&str] = &["lattice"];
const FOR_ACCELERATORS: &[&str] = &["accelerator", "forwarder"];
const NONE: &[&str] = &[];

/// Each with the name of its rule.
pub type Patterns = [(&'static str, Value); 5];
/// An event, and the sorted names of the rules that take it.
pub type Case = (Value, &'static [&'static str]);

pub fn patterns(own_role: &str, controllers: &str) -> Patterns {
    let trusted = format!("{own_role},{controllers}");
    let values = [
        ("Role.Arn", own_role),
        ("ControllerRoleArns", controllers),
        ("TrustedRoleArns", trusted.trim_end_matches(',')),
        ("BusArn", "home"),
        ("WatchLoadBalancers", "true"),
        ("AWS::StackName", "undrift"),
    ];
    let values = BTreeMap::from(values.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let home = Stack::deploy(Mode::Audit, &values).unwrap().resources;
    let forwarder = fs::read_to_string(in_repository("infra/forwarder.yaml")).unwrap();
    let forwarder = template::resources(&forwarder, &values).unwrap();
    [
        ("lattice", &home["LatticeRule"]),
        ("accelerator", &home["AcceleratorRule"]),
        ("load balancer", &home["LoadBalancerRule"]),
        ("security group", &home["SecurityGroupRule"]),
        ("forwarder", &forwarder["AcceleratorRule"]),
    ]
    .map(|(name, rule)| (name, rule["EventPattern"].clone()))
}

pub fn trusting(controllers: &str) -> Patterns {
    patterns(&Caller::Undrift.role_arn().unwrap(), controllers)
}

pub fn deployed() -> Patterns {
    trusting(&format!("arn:aws:iam::111122223333:role/other,{}", Caller::Controller.role_arn().unwrap()))
}

/// A call to Lattice and one to Global Accelerator, with this `userIdentity`.
fn calls_by(identity: &Value) -> [Value; 2] {
    ["api-call.json", "accelerator-dial.json"].map(|file| with(&sample(file), "userIdentity", identity.clone()))
}

fn call_to(service: &str, operation: &str, identity: &Value) -> Value {
    let mut event =
        with(&with(&calls_by(identity)[0], "eventSource", format!("{service}.amazonaws.com")), "eventName", operation);
    event["source"] = format!("aws.{service}").into();
    event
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

/// Every mutating operation, from every shape of identity.
pub fn hand_changes() -> Vec<Case> {
    let named = |(verbs, noun): (&[&str], &str)| Vec::from_iter(verbs.iter().map(|verb| format!("{verb}{noun}")));
    let lattice = LATTICE.map(|(verbs, noun, _)| named((verbs, noun))).concat();
    let accelerator = ACCELERATOR.map(named).concat();
    assert_eq!((lattice.len(), accelerator.len()), (43, 34));

    let mut cases = Vec::new();
    for identity in identities_of_others() {
        let [to_lattice, to_accelerator] = calls_by(&identity);
        let mut watched = undrift::DOMAINS.iter().flat_map(|domain| domain.info.event_sources);
        for (service, rule) in [("elasticloadbalancing", &["load balancer"]), ("ec2", &["security group"])] {
            let operations = watched.find(|source| source.service == service).unwrap().operations;
            cases.extend(operations.iter().map(|name| (call_to(service, name, &identity), &rule[..])));
        }
        cases.extend(lattice.iter().map(|name| (with(&to_lattice, "eventName", &**name), FOR_LATTICE)));
        cases.extend(accelerator.iter().map(|name| (with(&to_accelerator, "eventName", &**name), FOR_ACCELERATORS)));
    }
    cases
}

pub fn service_events_and_published_records() -> Vec<Case> {
    let (mut cases, event) = (Vec::new(), sample("service-event.json"));
    for (verb, party) in CROSS_ACCOUNT {
        cases.push((with(&event, "eventName", format!("{verb}ServiceNetworkVpcAssociation{party}")), FOR_LATTICE));
    }
    for record in published_records() {
        let is_lattice = record["eventSource"] == "vpc-lattice.amazonaws.com";
        let mut event = sample(if is_lattice { "api-call.json" } else { "accelerator-dial.json" });
        event["detail"] = record;
        cases.push((event, if is_lattice { FOR_LATTICE } else { FOR_ACCELERATORS }));
    }
    cases
}

/// Our own calls, the controllers', failed ones and other events.
pub fn unwanted_events() -> Vec<Case> {
    let mut events = OURS.map(|caller| calls_by(&identity_of(caller))).concat();
    for event in identities_of_others().iter().flat_map(calls_by) {
        events.push(with(&event, "errorCode", "AccessDenied"));
        events.push(with(&event, "eventSource", "elasticloadbalancing.amazonaws.com"));
        for (member, value) in [("source", "undrift"), ("detail-type", "AWS Console Sign In via CloudTrail")] {
            let mut event = event.clone();
            event[member] = value.into();
            events.push(event);
        }
    }
    for identity in OURS.map(identity_of) {
        events.push(call_to("elasticloadbalancing", "ModifyRule", &identity));
        events.push(call_to("ec2", "AuthorizeSecurityGroupIngress", &identity));
    }
    let others = [("elasticloadbalancing", "RegisterTargets"), ("ec2", "RunInstances")];
    events.extend(others.map(|(service, name)| call_to(service, name, &identity_of(Caller::Operator))));
    events.extend(["failed-call.json", "schedule.json"].map(sample));
    events.into_iter().map(|event| (event, NONE)).collect()
}
