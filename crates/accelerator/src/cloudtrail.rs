//! What a Global Accelerator CloudTrail record names.

use serde_json::{Value, json};
use undrift_core::{
    arn::accelerator_arns,
    cloudtrail::{ChangeTargets, EventSource, Forwarding, keys},
    model::detail,
};

use crate::model::{REGION, dial_as_json};

pub const SOURCE: EventSource = EventSource {
    title: "Global Accelerator",
    service: "globalaccelerator",
    forwarding: Some(Forwarding { region: REGION, bus_output: "AcceleratorBusArn" }),
    operations: &[
        "CreateAccelerator",
        "UpdateAccelerator",
        "DeleteAccelerator",
        "CreateListener",
        "UpdateListener",
        "DeleteListener",
        "CreateEndpointGroup",
        "UpdateEndpointGroup",
        "DeleteEndpointGroup",
        "AddEndpoints",
        "RemoveEndpoints",
        "TagResource",
        "UntagResource",
    ],
    parse: |call| is_watched(&call.event_name).then(|| targets_of(&call.request_parameters, &call.response_elements)),
};

/// Attributes are flow log settings, which no spec declares.
fn is_watched(operation: &str) -> bool {
    !["CustomRouting", "CrossAccountAttachment", "ByoipCidr", "Attributes"].iter().any(|noun| operation.contains(noun))
}

fn targets_of(request: &Value, response: &Value) -> ChangeTargets {
    // No sample shows the records of endpoint groups, so nothing here relies on a member's first letter.
    let (request, response) = (lower_camel(request), lower_camel(response));
    let mut targets = ChangeTargets::default();
    for part in [&request, &response["accelerator"], &response["listener"], &response["endpointGroup"]] {
        let arns =
            ["acceleratorArn", "listenerArn", "endpointGroupArn", "resourceArn"].map(|member| part[member].as_str());
        targets.resources.extend(arns.into_iter().flatten().flat_map(accelerator_arns));
    }

    let items = |member: &str| request[member].as_array().into_iter().flatten();
    targets.details.extend(keys(&request).map(detail::member));
    let endpoints = items("endpointConfigurations").chain(items("endpointIdentifiers"));
    targets.details.extend(endpoints.filter_map(|endpoint| endpoint["endpointId"].as_str()).map(detail::target));
    if let Some(arn) = request["resourceArn"].as_str() {
        let added = items("tags").map(|tag| (&tag["key"], tag.get("value")));
        for (key, value) in added.chain(items("tagKeys").map(|key| (key, Some(&Value::Null)))) {
            let Some(key) = key.as_str() else { continue };
            targets.details.insert(detail::tag(arn, key));
            targets.set(arn, format!("tag {key}"), value.cloned());
        }
    }

    // Each of the ARNs that a call names starts with the one before.
    let Some(arn) = targets.resources.last().cloned() else { return targets };
    let members = ["enabled", "name", "ipAddressType", "protocol", "clientAffinity"];
    targets.set_members(&arn, &request, &members);
    let dial = request["trafficDialPercentage"].as_f64().map(|dial| dial_as_json(dial as f32));
    targets.set(&arn, "trafficDialPercentage", dial);
    let list = |member: &str| request[member].as_array().map(|items| items.iter());
    let ranges = list("portRanges").map(|all| all.map(|it| json!([it["fromPort"], it["toPort"]])));
    targets.set(&arn, "portRanges", ranges.map(Value::from_iter));
    let overrides =
        list("portOverrides").map(|all| all.map(|it| (it["listenerPort"].to_string(), it["endpointPort"].clone())));
    targets.set(&arn, "portOverrides", overrides.map(Value::from_iter));
    for endpoint in items("endpointConfigurations") {
        let id = endpoint["endpointId"].as_str().unwrap_or_default();
        targets.set(&arn, format!("weight of {id}"), endpoint.get("weight").cloned());
    }
    targets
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
