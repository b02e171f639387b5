//! Stands in for the Load Balancer Controller: builds the accelerator of each object that has none, and writes its
//! status.

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{items, key_of_object, key_of_owner, status::TRANSITION_TIME, text};
use crate::aws::{ApiError, Aws, Caller, REGION};
use crate::console::Console;

/// The objects whose status has to change, with that status.
pub fn build(aws: &Aws, cluster: &str, objects: &[Value]) -> anyhow::Result<Vec<Value>> {
    let own_region = aws.load_balancers().into_iter().filter(|it| it.region() == REGION);
    let load_balancers = own_region.map(|it| {
        let listeners = it.listeners.iter().map(|(port, protocol)| json!({"port": port, "protocol": protocol}));
        json!({"arn": it.arn(), "dns_name": it.dns_name, "listeners": Vec::from_iter(listeners)})
    });
    let owners = super::describe::describe_accelerators(objects, &load_balancers.collect(), cluster, REGION)
        .map_err(|error| anyhow!(error))?;

    let console = Console::new(aws, Caller::Controller);
    let mut updates = Vec::new();
    for owner in &owners {
        let Some(mut object) = objects.iter().find(|object| key_of_object(object) == key_of_owner(owner)).cloned()
        else {
            continue;
        };
        let exists = console.accelerators().iter().any(|it| it["AcceleratorArn"] == object["status"]["acceleratorARN"]);
        let reason = match owner.get("desired") {
            None => "ModelBuildFailed",
            Some(_) if exists => "AcceleratorReady",
            Some(desired) => match accelerator(&console, desired) {
                Ok(status) => {
                    object["status"] = status;
                    "AcceleratorReady"
                }
                Err(error) => {
                    eprintln!(
                        "note: Global Accelerator refused part of {}/{}: {error}",
                        text(&owner["namespace"]),
                        text(&owner["name"])
                    );
                    "DeploymentFailed"
                }
            },
        };
        let is_ready = if reason == "AcceleratorReady" { "True" } else { "False" };
        object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
        object["status"]["conditions"] = json!([{
            "type": "Ready",
            "status": is_ready,
            "reason": reason,
            "message": "",
            "lastTransitionTime": TRANSITION_TIME,
        }]);
        updates.push(object);
    }
    aws.settle();
    Ok(updates)
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Returns the status that names it.
fn accelerator(console: &Console, desired: &Value) -> Result<Value, ApiError> {
    let tags = members(&desired["trackingTags"])
        .chain(members(&desired["otherTags"]))
        .map(|(key, value)| json!({"Key": key, "Value": value}));
    let input = json!({
        "Name": desired["settings"]["name"],
        "IpAddressType": desired["settings"]["ipAddressType"],
        "IpAddresses": desired.get("byoip").filter(|addresses| !items(addresses).is_empty()),
        "Tags": Vec::from_iter(tags),
    });
    let created = console.try_ga("CreateAccelerator", input)?["Accelerator"].take();
    for wanted in items(&desired["listeners"]) {
        listener(console, &created["AcceleratorArn"], wanted)?;
    }
    let ip_sets = items(&created["IpSets"])
        .iter()
        .map(|set| json!({"ipAddresses": set["IpAddresses"], "ipAddressFamily": set["IpAddressFamily"]}));
    Ok(json!({
        "acceleratorARN": created["AcceleratorArn"],
        "dnsName": created["DnsName"],
        "ipSets": Vec::from_iter(ip_sets),
        "status": "DEPLOYED",
    }))
}

fn listener(console: &Console, accelerator: &Value, wanted: &Value) -> Result<(), ApiError> {
    let settings = &wanted["settings"];
    let ranges = items(&settings["portRanges"]).iter().map(|range| json!({"FromPort": range[0], "ToPort": range[1]}));
    let input = json!({
        "AcceleratorArn": accelerator,
        "Protocol": settings["protocol"],
        "PortRanges": Vec::from_iter(ranges),
        "ClientAffinity": settings["clientAffinity"],
    });
    let created = console.try_ga("CreateListener", input)?;
    for group in items(&wanted["groups"]) {
        let overrides = members(&group["portOverrides"])
            .map(|(from, to)| json!({"ListenerPort": from.parse::<u16>().ok(), "EndpointPort": to}));
        let endpoints = members(&group["endpoints"]).map(|(id, it)| {
            json!({
                "EndpointId": id,
                "Weight": it["weight"],
                "ClientIPPreservationEnabled": it["clientIPPreservationEnabled"],
            })
        });
        let input = json!({
            "ListenerArn": created["Listener"]["ListenerArn"],
            "EndpointGroupRegion": group["region"],
            "TrafficDialPercentage": group["dial"],
            "PortOverrides": Vec::from_iter(overrides),
            "EndpointConfigurations": Vec::from_iter(endpoints),
        });
        console.try_ga("CreateEndpointGroup", input)?;
    }
    Ok(())
}
