//! What a VPC Lattice CloudTrail record names.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Named, keys};
use crate::{change::detail, lattice::ids_in};

pub const EVENT_SOURCE: &str = "vpc-lattice.amazonaws.com";

/// Twice Lattice's quota for a policy, which does not count white space.
const MAX_VALUE_BYTES: usize = 20 * 1024;

/// An operation that is new to us counts as watched: its ids tell whether it matters.
pub fn is_watched(operation: &str) -> bool {
    let unwatched = [
        "ResourceGateway",
        "ResourceConfiguration",
        "ResourceAssociation",
        "ResourceEndpointAssociation",
        "DomainVerification",
    ];
    !unwatched.iter().any(|noun| operation.contains(noun))
}

pub(super) fn named_in(request: &Value, response: &Value, resources: &Value) -> Named {
    let mut named = Named::default();
    for part in [request, response, resources] {
        collect_ids(part, &mut named.resources);
    }

    let items = |key: &str| request[key].as_array().into_iter().flatten();
    let members = items("rules").chain([request]).flat_map(keys);
    named.details.extend(members.map(detail::member));

    // These tell whether a change that no look saw can have made the auth tighter.
    for member in ["authType", "policy"] {
        let value = request[member].as_str().filter(|value| value.len() <= MAX_VALUE_BYTES);
        named.details.extend(value.map(|value| detail::value(member, value)));
    }

    let addresses = items("targets").filter_map(|target| target["id"].as_str());
    named.details.extend(addresses.map(detail::target));

    // A child's ARN names its parents too, but only the last id in it was tagged.
    if let Some(tagged) = request["resourceArn"].as_str().and_then(|arn| ids_in(arn).pop()) {
        // `tagKeys` travels in the query string, so a lone key may be logged without its list.
        let removed = items("tagKeys").chain([&request["tagKeys"]]).filter_map(Value::as_str);
        named.details.extend(keys(&request["tags"]).chain(removed).map(|key| detail::tag(&tagged, key)));
    }

    named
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
