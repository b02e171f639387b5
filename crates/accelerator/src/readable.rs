//! Settings in words, for steps, messages and `undrift audit`.

use serde::Deserialize;
use serde_json::Value;
use undrift_core::model::{Difference, parsed};

use crate::model::{Endpoint, Endpoints, GroupSettings, ListenerSettings, Overrides, Ports};

/// A load balancer's name, or else the id as it is.
pub fn endpoint_name(id: &str) -> &str {
    id.split_once(":loadbalancer/").and_then(|(_, rest)| rest.split('/').nth(1)).unwrap_or(id)
}

fn endpoint(Endpoint { weight, preserves_client_ip }: &Endpoint) -> String {
    let preservation = if *preserves_client_ip == Some(false) { ", no client IP preservation" } else { "" };
    format!("weight {}{preservation}", weight.map_or("unset".to_owned(), |it| it.to_string()))
}

pub fn endpoints(endpoints: &Endpoints) -> String {
    list(endpoints.iter().map(|(id, settings)| format!("{} ({})", endpoint_name(id), endpoint(settings))))
}

pub fn overrides(overrides: &Overrides) -> String {
    list(overrides.iter().map(|(from, to)| format!("{from} to {to}")))
}

pub fn group(settings: &GroupSettings) -> String {
    let GroupSettings { traffic_dial_percentage: dial, port_overrides, .. } = settings;
    let ports = (!port_overrides.is_empty()).then(|| format!("; ports {}", overrides(port_overrides)));
    format!("dial {dial}; endpoints {}{}", endpoints(&settings.endpoints), ports.unwrap_or_default())
}

fn list(items: impl Iterator<Item = String>) -> String {
    Some(Vec::from_iter(items).join(", ")).filter(|text| !text.is_empty()).unwrap_or_else(|| "none".to_owned())
}

pub fn difference(Difference { field, desired, live }: &Difference) -> Difference {
    #[derive(Deserialize)]
    struct RegionalGroup {
        region: String,
        settings: GroupSettings,
    }
    let in_words = |value: &Value| match field.as_str() {
        "portRanges" => parsed(value).map(|it: Ports| it.to_string()),
        "portOverrides" => parsed(value).as_ref().map(overrides),
        "endpoints" => parsed(value).as_ref().map(endpoints),
        "endpointGroup" => parsed(value).as_ref().map(group),
        "endpointGroups" => parsed(value).map(|groups: Vec<RegionalGroup>| {
            list(groups.iter().map(|it| format!("{} ({})", it.region, group(&it.settings))))
        }),
        "listener" => parsed(value).map(|it: ListenerSettings| format!("{it}, affinity {}", it.client_affinity)),
        _ if field.starts_with("endpoint ") => parsed(value).as_ref().map(endpoint),
        _ => None,
    };
    let [desired, live] = [desired, live].map(|value| in_words(value).map_or_else(|| value.clone(), Value::from));
    Difference::new(Vec::from_iter(field.split(' ').map(endpoint_name)).join(" "), desired, live)
}
