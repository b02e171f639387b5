//! The Network Load Balancer of a Service.

use anyhow::Context;
use serde_json::Value;

use super::blueprint::{Blueprint, Group, Listener, forward};
use super::items;
use super::owners::{Owner, certificates, listed};

pub fn blueprint(cluster: &str, owner: &Owner, service: &Value) -> anyhow::Result<Blueprint> {
    let mut blueprint = Blueprint::new(cluster, owner, &[service])?;
    let secure_ports = listed(service, "ssl-ports");
    for port in items(&service["spec"]["ports"]) {
        let number: u16 = serde_json::from_value(port["port"].clone()).context("a port has no number")?;
        let protocol = port["protocol"].as_str().unwrap_or("TCP");
        let is_named = secure_ports.iter().any(|it| it.parse() == Ok(number) || port["name"] == *it);
        let is_secure = protocol == "TCP" && !certificates(service).is_empty() && (secure_ports.is_empty() || is_named);

        let resource = format!("{}:{number}", owner.stack);
        let group = Group::new(service, &owner.stack, port, protocol, &format!("{} {resource}", blueprint.name))?;
        blueprint.groups.insert(resource.clone(), group);
        let (protocol, action) = (if is_secure { "TLS" } else { protocol }, forward(&[(resource, Value::Null)]));
        blueprint.listeners.insert(number, Listener::new(service, protocol, number, action)?);
    }
    Ok(blueprint)
}
