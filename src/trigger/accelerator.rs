//! What a Global Accelerator CloudTrail record names.

use serde_json::Value;

use super::{Named, keys};
use crate::{accelerator::lineage, change::detail};

pub const EVENT_SOURCE: &str = "globalaccelerator.amazonaws.com";

/// Attributes are flow logs, on which no spec has a say.
pub fn is_watched(operation: &str) -> bool {
    !["CustomRouting", "CrossAccountAttachment", "ByoipCidr", "Attributes"].iter().any(|noun| operation.contains(noun))
}

pub(super) fn named_in(request: &Value, response: &Value) -> Named {
    // No sample shows the records of endpoint groups, so nothing here relies on a member's first letter.
    let (request, response) = (lower_camel(request), lower_camel(response));
    let mut named = Named::default();
    for part in [&request, &response["accelerator"], &response["listener"], &response["endpointGroup"]] {
        let arns =
            ["acceleratorArn", "listenerArn", "endpointGroupArn", "resourceArn"].map(|member| part[member].as_str());
        named.resources.extend(arns.into_iter().flatten().flat_map(lineage));
    }

    let items = |member: &str| request[member].as_array().into_iter().flatten();
    named.details.extend(keys(&request).map(detail::member));
    let endpoints = items("endpointConfigurations").chain(items("endpointIdentifiers"));
    named.details.extend(endpoints.filter_map(|endpoint| endpoint["endpointId"].as_str()).map(detail::target));
    if let Some(arn) = request["resourceArn"].as_str() {
        let tags = items("tags").map(|tag| &tag["key"]).chain(items("tagKeys"));
        named.details.extend(tags.filter_map(Value::as_str).map(|key| detail::tag(arn, key)));
    }
    named
}

fn lower_camel(value: &Value) -> Value {
    let lowered =
        |key: &str| key.chars().take(1).flat_map(char::to_lowercase).chain(key.chars().skip(1)).collect::<String>();
    match value {
        Value::Array(items) => items.iter().map(lower_camel).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (lowered(key), lower_camel(member))).collect(),
        scalar => scalar.clone(),
    }
}
