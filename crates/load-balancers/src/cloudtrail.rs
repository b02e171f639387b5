//! What a CloudTrail record of Elastic Load Balancing or EC2 names, and which records explain which difference.

use serde_json::Value;
use undrift_core::{
    cloudtrail::{Call, ChangeTargets, EventSource, keys},
    model::{Cause, detail},
};

use crate::{
    fields::{self, ATTRIBUTE, CERTIFICATE, EGRESS, INGRESS, STICKINESS, as_text, items, text},
    part::{PartKind, parent_arn},
};

const BALANCING: EventSource = EventSource {
    title: "Elastic Load Balancing",
    service: "elasticloadbalancing",
    forwarding: None,
    operations: &[
        "DeleteLoadBalancer",
        "ModifyLoadBalancerAttributes",
        "SetSecurityGroups",
        "SetSubnets",
        "SetIpAddressType",
        "CreateListener",
        "ModifyListener",
        "DeleteListener",
        "ModifyListenerAttributes",
        "AddListenerCertificates",
        "RemoveListenerCertificates",
        "CreateRule",
        "ModifyRule",
        "DeleteRule",
        "SetRulePriorities",
        "ModifyTargetGroup",
        "ModifyTargetGroupAttributes",
    ],
    parse: of_balancing,
};

const SECURITY_GROUPS: EventSource = EventSource {
    title: "EC2",
    service: "ec2",
    forwarding: None,
    operations: &[
        "AuthorizeSecurityGroupIngress",
        "RevokeSecurityGroupIngress",
        "AuthorizeSecurityGroupEgress",
        "RevokeSecurityGroupEgress",
        "ModifySecurityGroupRules",
    ],
    parse: of_security_group,
};

pub const SOURCES: &[EventSource] = &[BALANCING, SECURITY_GROUPS];

/// The detail of a call that gives its rules by id, as the console's do.
pub const ANY_RULE: &str = "any rule";

fn of_balancing(call: &Call) -> Option<ChangeTargets> {
    let (request, response) = (as_text(&call.request_parameters), &call.response_elements);
    let operation = call.event_name.as_str();
    // A Classic Load Balancer's calls have some of the same names.
    if !BALANCING.operations.contains(&operation) || request["loadBalancerName"].is_string() {
        return None;
    }
    let mut targets = ChangeTargets::default();
    targets.details.extend(keys(&request).map(detail::member));
    let created = match operation {
        "CreateListener" => Some((PartKind::Listener, &response["listeners"][0]["listenerArn"])),
        "CreateRule" => Some((PartKind::Rule, &response["rules"][0]["ruleArn"])),
        _ => None,
    };
    let members = [
        (PartKind::Rule, "ruleArn"),
        (PartKind::Listener, "listenerArn"),
        (PartKind::TargetGroup, "targetGroupArn"),
        (PartKind::LoadBalancer, "loadBalancerArn"),
    ];
    let named = members.into_iter().map(|(kind, member)| (kind, &request[member]));
    let subject = created.into_iter().chain(named).find(|(_, arn)| arn.is_string());
    let reordered = items(&request["rulePriorities"]).map(|it| (PartKind::Rule, &it["ruleArn"], it));
    for (kind, arn, request) in subject.map(|(kind, arn)| (kind, arn, &request)).into_iter().chain(reordered) {
        let arn = text(arn);
        targets.resources.extend(std::iter::successors(Some(arn.to_owned()), |it| parent_arn(it)));
        if operation.ends_with("ListenerCertificates") {
            targets.details.extend(fields::certificates(request).into_keys());
            continue;
        }
        targets.details.extend(fields::attributes(request).into_keys());
        for (field, value) in fields::of(kind, request).into_iter().chain(fields::attributes(request)) {
            // A part that was added by hand stays so, whatever is set on it later.
            let is_as_described = created.is_none() && is_stored_as_sent(&field, &value);
            targets.set(arn, field, is_as_described.then_some(value));
        }
    }
    Some(targets)
}

/// AWS fills in defaults for the others, so a reply does not equal the request.
fn is_stored_as_sent(field: &str, value: &Value) -> bool {
    match field {
        "actions" | "defaultActions" => items(value).all(|action| action["type"] == "forward"),
        _ => value.is_string() || ["securityGroups", "subnets", "alpnPolicy", "conditions"].contains(&field),
    }
}

fn of_security_group(call: &Call) -> Option<ChangeTargets> {
    let (request, mut targets) = (as_text(&call.request_parameters), ChangeTargets::default());
    let group = request["groupId"].as_str().or(request["ModifySecurityGroupRulesRequest"]["GroupId"].as_str());
    targets.resources.insert(group.filter(|_| SECURITY_GROUPS.operations.contains(&&*call.event_name))?.to_owned());
    let direction = if call.event_name.ends_with("Egress") { EGRESS } else { INGRESS };
    targets.details.extend(fields::permissions(direction, &request["ipPermissions"]).into_keys());
    // A protocol may be given by its number.
    let is_canonical = |it: &String| !it.split(' ').nth(1).is_some_and(|it| ["1", "6", "17", "58"].contains(&it));
    if targets.details.is_empty() || !targets.details.iter().all(is_canonical) {
        targets.details.insert(ANY_RULE.to_owned());
    }
    Some(targets)
}

pub fn creation(kind: PartKind, id: &str) -> Cause {
    Cause::new(if kind == PartKind::Rule { &["CreateRule"] } else { &["CreateListener"] }, id)
}

pub fn deletion(kind: PartKind, id: &str) -> Cause {
    let operation: &[&str] = match kind {
        PartKind::Rule => &["DeleteRule"],
        PartKind::Listener => &["DeleteListener"],
        _ => &["DeleteLoadBalancer"],
    };
    Cause::new(operation, id)
}

/// The call that sets `field`, or that adds it if `is_present` and else removes it.
pub fn operation(kind: PartKind, field: &str, is_present: bool) -> &'static [&'static str] {
    let is = |prefix| field.starts_with(prefix);
    match (kind, field) {
        (PartKind::LoadBalancer, "subnets") => &["SetSubnets"],
        (PartKind::LoadBalancer, "ipAddressType") => &["SetIpAddressType", "SetSubnets"],
        (PartKind::LoadBalancer, _) if is(ATTRIBUTE) => &["ModifyLoadBalancerAttributes"],
        (PartKind::LoadBalancer, _) => &["SetSecurityGroups"],
        (PartKind::Listener, _) if is(ATTRIBUTE) => &["ModifyListenerAttributes"],
        (PartKind::Listener, _) if is(CERTIFICATE) && is_present => &["AddListenerCertificates"],
        (PartKind::Listener, _) if is(CERTIFICATE) => &["RemoveListenerCertificates"],
        (PartKind::Listener, _) => &["ModifyListener"],
        (PartKind::Rule, "priority") => &["SetRulePriorities"],
        (PartKind::Rule, _) => &["ModifyRule"],
        (PartKind::TargetGroup, _) if is(ATTRIBUTE) => &["ModifyTargetGroupAttributes"],
        (PartKind::TargetGroup, _) => &["ModifyTargetGroup"],
        _ if is(INGRESS) && is_present => &["AuthorizeSecurityGroupIngress", "ModifySecurityGroupRules"],
        _ if is(INGRESS) => &["RevokeSecurityGroupIngress", "ModifySecurityGroupRules"],
        _ if is_present => &["AuthorizeSecurityGroupEgress", "ModifySecurityGroupRules"],
        _ => &["RevokeSecurityGroupEgress", "ModifySecurityGroupRules"],
    }
}

pub fn edits(kind: PartKind, id: &str, field: &str, is_present: bool) -> Vec<Cause> {
    let members = |names: &[&str]| Vec::from_iter(names.iter().map(|name| detail::member(name)));
    let details = match (kind, field) {
        (PartKind::SecurityGroup | PartKind::SharedSecurityGroup, _) => vec![field.to_owned(), ANY_RULE.to_owned()],
        _ if field.starts_with(ATTRIBUTE) || field.starts_with(CERTIFICATE) => vec![field.to_owned()],
        (_, STICKINESS) => members(&["actions", "defaultActions"]),
        (_, "subnets") => members(&["subnets", "subnetMappings"]),
        (_, "priority") => members(&["rulePriorities"]),
        (_, "transforms") => members(&["transforms", "resetTransforms"]),
        // Another protocol brings or takes these.
        (_, "sslPolicy" | "certificates" | "alpnPolicy" | "mutualAuthentication") => members(&[field, "protocol"]),
        (_, "healthCheckPath" | "matcher") => members(&[field, "healthCheckProtocol"]),
        _ => members(&[field]),
    };
    let mut causes =
        Vec::from_iter(details.into_iter().map(|it| Cause::new(operation(kind, field, is_present), id).touching(it)));
    // AWS keeps a listener's former default certificate in its list.
    if field.starts_with(CERTIFICATE) {
        causes.push(Cause::new(&["ModifyListener"], id).touching(detail::member("certificates")));
    }
    causes
}
