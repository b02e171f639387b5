//! What a VPC Lattice CloudTrail record names.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_core::{
    cloudtrail::{Call, ChangeTargets, EventSource, keys},
    model::detail,
};

use crate::{auth_policy, ids::ids_in};

pub const SOURCE: EventSource =
    EventSource { title: "VPC Lattice", service: "vpc-lattice", forwarding: None, operations: OPERATIONS, parse };

/// The last four come last since other services and pod churn make them the busiest.
const OPERATIONS: &[&str] = &[
    "CreateAccessLogSubscription",
    "UpdateAccessLogSubscription",
    "DeleteAccessLogSubscription",
    "CreateListener",
    "UpdateListener",
    "DeleteListener",
    "CreateRule",
    "UpdateRule",
    "DeleteRule",
    "CreateService",
    "UpdateService",
    "DeleteService",
    "CreateServiceNetwork",
    "UpdateServiceNetwork",
    "DeleteServiceNetwork",
    "CreateServiceNetworkVpcAssociation",
    "UpdateServiceNetworkVpcAssociation",
    "DeleteServiceNetworkVpcAssociation",
    "CreateTargetGroup",
    "UpdateTargetGroup",
    "DeleteTargetGroup",
    "BatchUpdateRule",
    "CreateServiceNetworkServiceAssociation",
    "DeleteServiceNetworkServiceAssociation",
    "CreateServiceNetworkServiceAssociationBySharee",
    "DeleteServiceNetworkServiceAssociationBySharee",
    "DeleteServiceNetworkServiceAssociationByOwner",
    "CreateServiceNetworkVpcAssociationBySharee",
    "DeleteServiceNetworkVpcAssociationBySharee",
    "DeleteServiceNetworkVpcAssociationByOwner",
    "PutAuthPolicy",
    "DeleteAuthPolicy",
    "PutResourcePolicy",
    "DeleteResourcePolicy",
    "TagResource",
    "UntagResource",
    "RegisterTargets",
    "DeregisterTargets",
];

/// Twice Lattice's quota for a policy, which does not count white space.
const MAX_VALUE_BYTES: usize = 20 * 1024;

/// The members that name the resource of an update, the most specific first.
const IDENTIFIERS: [&str; 6] = [
    "ruleIdentifier",
    "listenerIdentifier",
    "serviceNetworkVpcAssociationIdentifier",
    "serviceIdentifier",
    "serviceNetworkIdentifier",
    "resourceIdentifier",
];

/// An operation that is new to us counts as watched: its ids tell whether it matters.
fn is_watched(operation: &str) -> bool {
    let unwatched = [
        "ResourceGateway",
        "ResourceConfiguration",
        "ResourceAssociation",
        "ResourceEndpointAssociation",
        "DomainVerification",
    ];
    !unwatched.iter().any(|noun| operation.contains(noun))
}

fn parse(call: &Call) -> Option<ChangeTargets> {
    is_watched(&call.event_name).then(|| targets_of(call))
}

fn targets_of(call: &Call) -> ChangeTargets {
    let Call { event_name: operation, request_parameters: request, response_elements: response, resources, .. } = call;
    let mut targets = ChangeTargets::default();
    for part in [request, response, resources] {
        collect_ids(part, &mut targets.resources);
    }

    let items = |key: &str| request[key].as_array().into_iter().flatten();
    let members = items("rules").chain([request]).flat_map(keys);
    targets.details.extend(members.map(detail::member));

    // These show whether a change that was never observed may have tightened the auth.
    for member in ["authType", "policy"] {
        let value = request[member].as_str().filter(|value| value.len() <= MAX_VALUE_BYTES);
        targets.details.extend(value.map(|value| detail::value(member, value)));
    }

    let addresses = items("targets").filter_map(|target| target["id"].as_str());
    targets.details.extend(addresses.map(detail::target));

    // A child's ARN names its parents too, but only the last id in it was tagged.
    if let Some(tagged) = request["resourceArn"].as_str().and_then(|arn| ids_in(arn).pop()) {
        // `tagKeys` travels in the query string, so a lone key may be logged without its list.
        let removed = items("tagKeys").chain([&request["tagKeys"]]).filter_map(Value::as_str);
        targets.details.extend(keys(&request["tags"]).chain(removed).map(|key| detail::tag(&tagged, key)));
        let tags = request["tags"].as_object().into_iter().flatten();
        tags.for_each(|(key, value)| targets.set(&tagged, format!("tag {key}"), Some(value.clone())));
        let untagged = items("tagKeys").filter_map(Value::as_str);
        untagged.for_each(|key| targets.set(&tagged, format!("tag {key}"), Some(Value::Null)));
    }

    let created = response["id"].as_str().filter(|_| operation.starts_with("Create")).map(str::to_owned);
    for part in items("rules").chain([request]) {
        // A name in place of an id leaves the values out.
        let identifier =
            IDENTIFIERS.iter().find_map(|member| part[member].as_str()).filter(|_| !operation.starts_with("Create"));
        let Some(id) = created.clone().or_else(|| ids_in(identifier?).pop()) else { continue };
        targets.set_members(&id, part, &["priority", "authType", "securityGroupIds"]);
        ["action", "defaultAction"].into_iter().for_each(|member| targets.set(&id, member, action(&part[member])));
        let policy = part["policy"].as_str().filter(|it| operation == "PutAuthPolicy" && it.len() <= MAX_VALUE_BYTES);
        targets.set(&id, "authPolicy", policy.map(auth_policy::parse).filter(Value::is_object));
        targets.set(&id, "authPolicy", (operation == "DeleteAuthPolicy").then_some(Value::Null));
    }
    targets
}

/// `None` if a weight is left to its default, or a target group is not named by its id or its ARN.
fn action(action: &Value) -> Option<Value> {
    if let Some(status) = action["fixedResponse"]["statusCode"].as_i64() {
        return Some(json!({"fixedResponse": status}));
    }
    let share = |it: &Value| {
        let group = ids_in(it["targetGroupIdentifier"].as_str()?).pop()?;
        Some(json!({"targetGroup": group, "weight": it["weight"].as_i64()?}))
    };
    let shares: Option<Vec<Value>> = action["forward"]["targetGroups"].as_array()?.iter().map(share).collect();
    Some(json!({"forward": shares?}))
}

/// Takes ids only from members that identify something: a tag or a path may merely look like one.
fn collect_ids(value: &Value, ids: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_ids(item, ids)),
        Value::Object(members) => {
            for (key, member) in members.iter().filter(|(key, _)| *key != "tags") {
                let key = key.to_lowercase();
                let identifies = ["identifier", "id", "arn"].iter().any(|suffix| key.ends_with(suffix));
                match member {
                    Value::String(text) if identifies => ids.extend(ids_in(text)),
                    nested => collect_ids(nested, ids),
                }
            }
        }
        _ => {}
    }
}
