//! Creates what GlobalAccelerator objects depend on: the objects that they name, and the load balancers behind those.
//!
//! It runs before the objects are stored, so that a real controller finds everything on its first reconcile.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Key, items, key_of_object, text};
use crate::aws::{ACCOUNT, Aws, LoadBalancer, REGION};
use crate::cluster::Cluster;
use crate::kinds::Kind;
use crate::load_balancer_controller::owners;
use crate::manifests::shape;

/// If a GlobalAccelerator sets this to "false", the missing objects that it names are not created.
const INVENT: &str = "sandbox.undrift.invalid/invent";
/// A class, and a controller name for it, that nothing in a sandbox reconciles.
const CLASS: &str = "sandbox-unhandled";
const NO_CONTROLLER: &str = "sandbox.undrift.invalid/unhandled";
const LISTEN_PORTS: &str = "alb.ingress.kubernetes.io/listen-ports";

/// `objects` with the missing objects and statuses. The load balancers go straight into `aws`.
///
/// A GlobalAccelerator that is already in the cluster counts only for the objects given now, so that
/// what a test has deleted stays deleted.
pub async fn complete(aws: &Aws, cluster: &Cluster, mut objects: Vec<Value>) -> anyhow::Result<Vec<Value>> {
    let mut given = BTreeMap::new();
    for (index, object) in objects.iter_mut().enumerate() {
        if let Some(kind) = Kind::of(object) {
            kind.normalize(object);
            given.insert(key_of_object(object), index);
        }
    }
    // Each named object, and whether it may be invented.
    let mut named = BTreeMap::<Key, bool>::new();
    for accelerator in given.values().map(|&index| &objects[index]).filter(|it| it["kind"] == "GlobalAccelerator") {
        for key in references(accelerator) {
            *named.entry(key).or_default() |= accelerator["metadata"]["annotations"][INVENT] != "false";
        }
        for endpoint in endpoints(accelerator).filter(|endpoint| endpoint["type"] == "EndpointID") {
            provide_by_arn(aws, text(&endpoint["endpointID"]));
        }
    }
    for key in cluster.list("GlobalAccelerator").await?.iter().flat_map(references) {
        if given.contains_key(&key) {
            named.entry(key).or_default();
        }
    }

    for (key, &may_invent) in &named {
        let (kind, namespace, name) = key;
        let stored = cluster.get(kind, namespace, name).await?;
        match (given.get(key), stored) {
            (Some(&index), stored) => {
                provide_for(aws, &mut objects[index], stored.as_ref());
            }
            (None, Some(mut stored)) => {
                if provide_for(aws, &mut stored, None) {
                    cluster.set_status(kind, namespace, name, stored["status"].take()).await?;
                }
            }
            (None, None) if may_invent => {
                let mut object = invent(key);
                provide_for(aws, &mut object, None);
                objects.push(object);
            }
            (None, None) => {}
        }
    }
    for class in classes_of_named_gateways(&objects, &named) {
        let is_given = given.contains_key(&("GatewayClass".to_owned(), String::new(), class.clone()));
        if !is_given && cluster.get("GatewayClass", "", &class).await?.is_none() {
            let spec = json!({"controllerName": NO_CONTROLLER});
            objects.push(json!({"kind": "GatewayClass", "metadata": {"name": class}, "spec": spec}));
        }
    }
    Ok(objects)
}

fn endpoints(accelerator: &Value) -> impl Iterator<Item = &Value> {
    let groups = items(&accelerator["spec"]["listeners"]).iter().flat_map(|it| items(&it["endpointGroups"]));
    groups.flat_map(|group| items(&group["endpoints"]))
}

/// Leaves out references that no object could match, such as one to the namespace "".
fn references(accelerator: &Value) -> impl Iterator<Item = Key> {
    endpoints(accelerator).filter_map(|endpoint| {
        let kind = endpoint["type"].as_str().filter(|kind| matches!(*kind, "Service" | "Ingress" | "Gateway"))?;
        let namespace = endpoint["namespace"].as_str().unwrap_or(text(&accelerator["metadata"]["namespace"]));
        let object = json!({"kind": kind, "metadata": {"namespace": namespace, "name": endpoint["name"]}});
        (!namespace.is_empty() && shape::check(&object).is_ok()).then(|| key_of_object(&object))
    })
}

/// The classes that only the named Gateways have. Any other class that is missing is invented as Lattice's.
fn classes_of_named_gateways(objects: &[Value], named: &BTreeMap<Key, bool>) -> Vec<String> {
    let classes = |is_named: bool| -> BTreeSet<&str> {
        let gateways = objects.iter().filter(|it| Kind::of(it).is_some_and(|kind| kind.name == "Gateway"));
        let chosen = gateways.filter(|gateway| named.contains_key(&key_of_object(gateway)) == is_named);
        chosen.filter_map(|gateway| gateway["spec"]["gatewayClassName"].as_str()).collect()
    };
    classes(true).difference(&classes(false)).map(|class| (*class).to_owned()).collect()
}

fn invent((kind, namespace, name): &Key) -> Value {
    let mut object = json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}});
    object["spec"] = match kind.as_str() {
        "Service" => json!({
            "type": "LoadBalancer",
            "loadBalancerClass": NO_CONTROLLER,
            "allocateLoadBalancerNodePorts": false,
            "ports": [{"name": "http", "port": 80}, {"name": "https", "port": 443}],
        }),
        "Ingress" => {
            object["metadata"]["annotations"] = json!({LISTEN_PORTS: r#"[{"HTTP": 80}, {"HTTPS": 443}]"#});
            json!({"ingressClassName": CLASS, "defaultBackend": {"service": {"name": "none", "port": {"number": 80}}}})
        }
        _ => json!({
            "gatewayClassName": CLASS,
            "listeners": [
                {"name": "http", "protocol": "HTTP", "port": 80},
                {"name": "https", "protocol": "HTTPS", "port": 443},
            ],
        }),
    };
    object
}

/// Makes sure of a load balancer for each of the object's hostnames, after giving it one if it has none.
/// Returns whether it wrote a status. `replaced` is the stored object whose place this one takes.
fn provide_for(aws: &Aws, object: &mut Value, replaced: Option<&Value>) -> bool {
    // A controller, real or not, builds the load balancer of an object that is its own.
    if owners::is_owned(object) || (object["kind"] == "Service" && object["spec"]["type"] != "LoadBalancer") {
        return false;
    }
    let listeners = listeners(object);
    let needs_status = hostnames(object).is_empty();
    if needs_status {
        let mut hostnames = replaced.map(hostnames).unwrap_or_default();
        if hostnames.is_empty() {
            hostnames.push(new_hostname(object, &listeners));
        }
        write_status(object, &hostnames, &listeners);
    }
    for hostname in hostnames(object) {
        provide_by_hostname(aws, &hostname, &listeners);
    }
    needs_status
}

fn hostnames(object: &Value) -> Vec<String> {
    let status = &object["status"];
    let of_gateway = items(&status["addresses"]).iter().filter(|it| it["type"] == "Hostname").map(|it| &it["value"]);
    let of_others = items(&status["loadBalancer"]["ingress"]).iter().map(|entry| &entry["hostname"]);
    of_gateway.chain(of_others).map(text).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// The protocols and ports that the controller would have its load balancer listen on.
fn listeners(object: &Value) -> Vec<(String, u16)> {
    let port = |port: &Value| port.as_u64().and_then(|port| u16::try_from(port).ok());
    if object["kind"] != "Ingress" {
        let listed = items(&object["spec"][if object["kind"] == "Service" { "ports" } else { "listeners" }]);
        let listener = |it: &Value| Some((it["protocol"].as_str().unwrap_or("TCP").to_owned(), port(&it["port"])?));
        return listed.iter().filter_map(listener).collect();
    }
    let annotations = &object["metadata"]["annotations"];
    if let Ok(listed) = serde_json::from_str::<Vec<BTreeMap<String, u16>>>(text(&annotations[LISTEN_PORTS])) {
        return listed.into_iter().flatten().collect();
    }
    let has_certificate = annotations["alb.ingress.kubernetes.io/certificate-arn"].is_string();
    vec![if has_certificate { ("HTTPS".to_owned(), 443) } else { ("HTTP".to_owned(), 80) }]
}

/// It follows from the object's name alone, so it is the same in every sandbox.
fn new_hostname(object: &Value, listeners: &[(String, u16)]) -> String {
    let (kind, namespace, name) = key_of_object(object);
    let short = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(8).collect::<String>();
    let digest = digest(&format!("{kind}/{namespace}/{name}"));
    let label = format!("k8s-{}-{}-{}-{}", short(&namespace), short(&name), &digest[..10], &digest[10..26]);
    if listeners.iter().any(|(protocol, _)| protocol.starts_with("HTTP")) || kind == "Ingress" {
        format!("{label}.{REGION}.elb.amazonaws.com")
    } else {
        format!("{label}.elb.{REGION}.amazonaws.com")
    }
}

fn write_status(object: &mut Value, hostnames: &[String], listeners: &[(String, u16)]) {
    if object["kind"] == "Gateway" {
        object["status"]["addresses"] = hostnames.iter().map(|it| json!({"type": "Hostname", "value": it})).collect();
        return;
    }
    // The controller leaves the protocol of an Ingress's ports empty.
    let is_service = object["kind"] == "Service";
    let port =
        |(protocol, port): &(String, u16)| json!({"port": port, "protocol": if is_service { protocol } else { "" }});
    let ports: Vec<Value> = listeners.iter().map(port).collect();
    let entries: Vec<Value> = hostnames.iter().map(|it| json!({"hostname": it, "ports": ports})).collect();
    object["status"]["loadBalancer"] = json!({"ingress": entries});
}

fn provide_by_hostname(aws: &Aws, hostname: &str, listeners: &[(String, u16)]) {
    if aws.load_balancers().iter().any(|it| it.dns_name == hostname && it.region() == REGION) {
        return;
    }
    // This is how the controller tells the two types apart.
    let kind = if hostname.contains("elb.amazonaws") { "app" } else { "net" };
    let label = hostname.split('.').next().unwrap_or_default();
    let name: String = label.rsplit_once('-').map_or(label, |(name, _)| name).chars().take(32).collect();
    let id = &digest(hostname)[..16];
    let arn = format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:loadbalancer/{kind}/{name}/{id}");
    let Some(mut balancer) = LoadBalancer::new(&arn, hostname, &[]) else { return };
    for (protocol, port) in listeners {
        let both = |other: &mut String| {
            if other != protocol && (other == "UDP" || protocol == "UDP") {
                *other = "TCP_UDP".to_owned();
            }
        };
        balancer.listeners.entry(*port).and_modify(both).or_insert_with(|| protocol.clone());
    }
    aws.put_load_balancer(balancer);
}

fn provide_by_arn(aws: &Aws, arn: &str) {
    let protocols = if arn.contains(":loadbalancer/app/") { ["HTTP", "HTTPS"] } else { ["TCP", "TCP"] };
    let balancer = LoadBalancer::new(arn, "", &[(protocols[0], 80), (protocols[1], 443)]);
    if let Some(mut balancer) = balancer.filter(|_| aws.load_balancers().iter().all(|other| other.arn() != arn)) {
        balancer.dns_name = balancer.usual_dns_name();
        aws.put_load_balancer(balancer);
    }
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
