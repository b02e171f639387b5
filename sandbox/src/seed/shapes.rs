//! Desired state in the shapes of Lattice's API.

use serde_json::{Map, Value, json};

use super::{PREFIX, items, text};

/// `ManagedBy`, and the tags in each of `sets`.
pub fn tags(identity: &Value, sets: &[&Value]) -> Value {
    let manager = ["account", "cluster", "vpc"].map(|part| text(&identity[part])).join("/");
    let mut tags: Map<String, Value> = sets
        .iter()
        .filter_map(|set| set.as_object())
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    tags.insert(format!("{PREFIX}ManagedBy"), manager.into());
    tags.into()
}

pub fn group_config(group: &Value) -> Value {
    let (config, check) = (&group["config"], &group["healthCheck"]);
    let health_check = json!({
        "enabled": check["enabled"],
        "protocol": check["protocol"],
        "protocolVersion": check["protocolVersion"],
        "port": check["port"],
        "path": check["path"],
        "matcher": check["statusMatch"].as_str().map(|code| json!({"httpCode": code})),
        "healthCheckIntervalSeconds": check["intervalSeconds"],
        "healthCheckTimeoutSeconds": check["timeoutSeconds"],
        "healthyThresholdCount": check["healthyThresholdCount"],
        "unhealthyThresholdCount": check["unhealthyThresholdCount"],
    });
    json!({
        "port": config["port"],
        "protocol": config["protocol"],
        "protocolVersion": group["protocolVersion"],
        "ipAddressType": config["ipAddressType"],
        "vpcIdentifier": config["vpc"],
        "healthCheck": health_check,
    })
}

pub fn rule_match(matcher: &Value) -> Value {
    let pattern = |pattern: &Value| {
        json!({
            "name": pattern["name"],
            "caseSensitive": pattern["caseSensitive"],
            "match": {"exact": pattern["exact"], "prefix": pattern["prefix"]},
        })
    };
    let headers: Vec<Value> = items(&matcher["headers"]).iter().map(pattern).collect();
    let headers = (!headers.is_empty()).then_some(headers);
    json!({
        "httpMatch": {"method": matcher["method"], "pathMatch": pattern(&matcher["path"]), "headerMatches": headers},
    })
}

pub fn action<E>(action: &Value, mut group_of: impl FnMut(&Value) -> Result<String, E>) -> Result<Value, E> {
    if let Some(status) = action.get("fixedResponse") {
        return Ok(json!({"fixedResponse": {"statusCode": status}}));
    }
    let share = |share: &Value| {
        Ok(json!({"targetGroupIdentifier": group_of(&share["targetGroup"])?, "weight": share["weight"]}))
    };
    Ok(json!({
        "forward": {"targetGroups": items(&action["forward"]).iter().map(share).collect::<Result<Vec<_>, E>>()?},
    }))
}
