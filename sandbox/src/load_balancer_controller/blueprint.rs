//! What an owner's load balancer should be, as plain data. Values are the inputs of the API's calls.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::owners::{Owner, annotation, certificates, listed};

pub type Pairs = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Blueprint {
    pub name: String,
    pub is_internal: bool,
    pub ip_address_type: String,
    /// Empty unless the spec names them.
    pub subnets: Vec<String>,
    pub attributes: Pairs,
    /// The CIDR blocks that may reach the listeners.
    pub sources: Vec<String>,
    pub listeners: BTreeMap<u16, Listener>,
    /// By resource tag, which an action has in place of the group's ARN.
    pub groups: BTreeMap<String, Group>,
}

#[derive(Debug)]
pub struct Listener {
    pub protocol: String,
    /// The first is the default.
    pub certificates: Vec<String>,
    pub policy: Option<String>,
    pub attributes: Pairs,
    pub default_action: Value,
    /// `Conditions` and `Actions`, in order of priority.
    pub rules: Vec<Value>,
}

#[derive(Debug)]
pub struct Group {
    /// What no call can change.
    pub identity: Value,
    pub health_check: Value,
    pub attributes: Pairs,
}

impl Blueprint {
    /// With no listeners yet. Of several members, the first that has an annotation decides.
    pub fn new(cluster: &str, owner: &Owner, members: &[&Value]) -> anyhow::Result<Blueprint> {
        let first = |name| members.iter().find_map(|member| annotation(member, name));
        let all = |name| members.iter().flat_map(|member| listed(member, name)).map(str::to_owned).collect::<Vec<_>>();
        let is_internal = first("scheme") != Some("internet-facing");
        let mut attributes = Pairs::new();
        for member in members {
            attributes.extend(pairs(member, if owner.is_ingress { "load-balancer-attributes" } else { "attributes" })?);
        }
        let sources = all("inbound-cidrs");
        Ok(Blueprint {
            name: name(&owner.stack, &format!("{cluster} {owner:?} {is_internal}")),
            is_internal,
            ip_address_type: first("ip-address-type").unwrap_or("ipv4").to_owned(),
            subnets: all("subnets"),
            attributes,
            sources: if sources.is_empty() { vec!["0.0.0.0/0".to_owned()] } else { sources },
            listeners: BTreeMap::new(),
            groups: BTreeMap::new(),
        })
    }
}

impl Listener {
    pub fn new(object: &Value, protocol: &str, port: u16, default_action: Value) -> anyhow::Result<Listener> {
        let is_secure = matches!(protocol, "HTTPS" | "TLS");
        let policy = annotation(object, "ssl-policy").or(annotation(object, "ssl-negotiation-policy"));
        Ok(Listener {
            protocol: protocol.to_owned(),
            certificates: certificates(object).into_iter().filter(|_| is_secure).map(str::to_owned).collect(),
            policy: is_secure.then(|| policy.unwrap_or("ELBSecurityPolicy-2016-08").to_owned()),
            attributes: pairs(object, &format!("listener-attributes.{protocol}-{port}"))?,
            default_action,
            rules: Vec::new(),
        })
    }
}

impl Group {
    /// `object` has the annotations. `port` is one of the Service `backend`'s, and `place` makes the name unique.
    pub fn new(object: &Value, backend: &str, port: &Value, protocol: &str, place: &str) -> anyhow::Result<Group> {
        let number = port["targetPort"].as_u64().or(port["port"].as_u64());
        let name = name(backend, &format!("{place} {number:?} {protocol}"));
        let mut attributes = pairs(object, "target-group-attributes")?;
        let health_check = if protocol == "HTTP" {
            let path = annotation(object, "healthcheck-path").unwrap_or("/");
            let codes = annotation(object, "success-codes").unwrap_or("200");
            let mut check = health_check(object, "HTTP", "healthcheck-interval-seconds", [15, 5, 2])?;
            (check["HealthCheckPath"], check["Matcher"]) = (path.into(), json!({"HttpCode": codes}));
            check
        } else {
            attributes.entry("proxy_protocol_v2.enabled".to_owned()).or_insert_with(|| "false".to_owned());
            health_check(object, "TCP", "healthcheck-interval", [10, 10, 3])?
        };
        let identity = json!({"Name": name, "Protocol": protocol, "Port": number, "TargetType": "ip"});
        Ok(Group { identity, health_check, attributes })
    }
}

/// The numbers are the defaults.
fn health_check(object: &Value, protocol: &str, interval_name: &str, numbers: [u16; 3]) -> anyhow::Result<Value> {
    let [interval, timeout, threshold] = numbers;
    let interval = annotation(object, interval_name).map_or(Ok(interval), str::parse);
    Ok(json!({
        "HealthCheckProtocol": protocol,
        "HealthCheckPort": "traffic-port",
        "HealthCheckIntervalSeconds": interval.with_context(|| format!("{interval_name} is not a number"))?,
        "HealthCheckTimeoutSeconds": timeout,
        "HealthyThresholdCount": threshold,
        "UnhealthyThresholdCount": threshold,
    }))
}

/// Each share is a group's resource tag and its weight, which is null for a group on its own.
pub fn forward(shares: &[(String, Value)]) -> Value {
    let groups = shares.iter().map(|(group, weight)| json!({"TargetGroupArn": group, "Weight": weight}));
    json!({"Type": "forward", "ForwardConfig": {"TargetGroups": Vec::from_iter(groups)}})
}

/// As the controller's names look: `k8s-`, the start of each part of `path`, and ten digits that follow from `seed`.
pub fn name(path: &str, seed: &str) -> String {
    let short = |part: &str| part.chars().filter(char::is_ascii_alphanumeric).take(8).collect::<String>();
    let digits: String = Sha256::digest(seed)[..5].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("k8s-{}-{digits}", Vec::from_iter(path.split('/').map(short)).join("-"))
}

fn pairs(object: &Value, name: &str) -> anyhow::Result<Pairs> {
    let pair = |text: &str| text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
    listed(object, name)
        .into_iter()
        .map(pair)
        .collect::<Option<_>>()
        .with_context(|| format!("{name} is not KEY=VALUE"))
}
