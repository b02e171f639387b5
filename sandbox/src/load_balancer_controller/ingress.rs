//! The Application Load Balancer of an Ingress or a group. Rules are in the order in which their paths are written.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::blueprint::{Blueprint, Group, Listener, forward};
use super::owners::{Owner, annotation, certificates, name_of};
use super::{items, text};

/// `objects` has the Services.
pub fn blueprint(cluster: &str, owner: &Owner, members: &[&Value], objects: &[Value]) -> anyhow::Result<Blueprint> {
    let mut blueprint = Blueprint::new(cluster, owner, members)?;
    for ingress in members {
        let mut backends = Backends { ingress, objects, blueprint: &mut blueprint };
        let mut rules = Vec::new();
        for rule in items(&ingress["spec"]["rules"]) {
            for path in items(&rule["http"]["paths"]) {
                let actions = [backends.action(&path["backend"])?];
                rules.push(json!({"Conditions": conditions(&rule["host"], path), "Actions": actions}));
            }
        }
        let default = ingress["spec"].get("defaultBackend").map(|backend| backends.action(backend)).transpose()?;

        for (protocol, port) in ports(ingress)? {
            let listener = match blueprint.listeners.entry(port) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Listener::new(ingress, &protocol, port, respond("404"))?),
            };
            listener.rules.extend(rules.iter().cloned());
            if let Some(action) = &default {
                listener.default_action = action.clone();
            }
        }
    }
    Ok(blueprint)
}

fn ports(ingress: &Value) -> anyhow::Result<Vec<(String, u16)>> {
    let default = if certificates(ingress).is_empty() { r#"[{"HTTP": 80}]"# } else { r#"[{"HTTPS": 443}]"# };
    let listed: Vec<BTreeMap<String, u16>> =
        serde_json::from_str(annotation(ingress, "listen-ports").unwrap_or(default))
            .context("listen-ports is not a list of ports")?;
    Ok(listed.into_iter().flatten().collect())
}

fn conditions(host: &Value, path: &Value) -> Vec<Value> {
    let given = path["path"].as_str().unwrap_or("/*");
    let patterns = match (text(&path["pathType"]), given.trim_end_matches('/')) {
        ("Prefix", "") => json!(["/*"]),
        ("Prefix", prefix) => json!([prefix, format!("{prefix}/*")]),
        _ => json!([given]),
    };
    let host = host.as_str().map(|host| json!({"Field": "host-header", "HostHeaderConfig": {"Values": [host]}}));
    host.into_iter().chain([json!({"Field": "path-pattern", "PathPatternConfig": {"Values": patterns}})]).collect()
}

fn respond(status: &str) -> Value {
    json!({"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": status, "ContentType": "text/plain"}})
}

/// Turns one Ingress's backends into actions, and adds the target groups that those need.
struct Backends<'a> {
    ingress: &'a Value,
    objects: &'a [Value],
    blueprint: &'a mut Blueprint,
}

impl Backends<'_> {
    fn action(&mut self, backend: &Value) -> anyhow::Result<Value> {
        let (name, port) = (text(&backend["service"]["name"]), &backend["service"]["port"]);
        if port["name"] != "use-annotation" {
            let group = self.group(name, port.get("number").unwrap_or(&port["name"]))?;
            return Ok(group.map_or_else(|| respond("503"), |group| forward(&[(group, Value::Null)])));
        }
        let written = annotation(self.ingress, &format!("actions.{name}")).unwrap_or_default();
        let action: Value = serde_json::from_str(written).with_context(|| format!("actions.{name} is not JSON"))?;
        let action = capitalized(&action);
        match text(&action["Type"]) {
            "fixed-response" | "redirect" => Ok(action),
            "forward" => {
                let mut shares = Vec::new();
                for share in items(&action["ForwardConfig"]["TargetGroups"]) {
                    let Some(group) = self.group(text(&share["ServiceName"]), &share["ServicePort"])? else {
                        return Ok(respond("503"));
                    };
                    shares.push((group, share["Weight"].clone()));
                }
                Ok(forward(&shares))
            }
            other => bail!("actions.{name} has the type {other:?}"),
        }
    }

    /// The resource tag of the group for a Service's port, or `None` if there is no such Service.
    fn group(&mut self, service: &str, port: &Value) -> anyhow::Result<Option<String>> {
        let backend = format!("{}/{service}", text(&self.ingress["metadata"]["namespace"]));
        let Some(found) = self.objects.iter().find(|it| it["kind"] == "Service" && name_of(it) == backend) else {
            return Ok(None);
        };
        let port = port.as_str().map_or_else(|| port.to_string(), str::to_owned);
        let is_it = |it: &&Value| it["name"] == port || port.parse::<u16>().is_ok_and(|number| it["port"] == number);
        let served = items(&found["spec"]["ports"]).iter().find(is_it);
        let served = served.with_context(|| format!("{backend} has no port {port}"))?;
        let resource = format!("{}-{service}:{port}", name_of(self.ingress));
        let group = Group::new(self.ingress, &backend, served, "HTTP", &format!("{} {resource}", self.blueprint.name))?;
        self.blueprint.groups.insert(resource.clone(), group);
        Ok(Some(resource))
    }
}

/// An action's annotation has the API's members, in either case.
fn capitalized(value: &Value) -> Value {
    let member = |(name, member): (&String, &Value)| {
        let mut name = name.clone();
        if let Some(first) = name.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        (name, capitalized(member))
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        Value::Array(items) => items.iter().map(capitalized).collect(),
        scalar => scalar.clone(),
    }
}
