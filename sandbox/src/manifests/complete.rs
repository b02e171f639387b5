//! Adds the objects that a set of manifests depends on and that a live cluster would have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::text;
use crate::kinds::Kind;

pub const LATTICE_CONTROLLER: &str = "application-networking.k8s.aws/gateway-api-controller";

const SERVICE_LABEL: &str = "kubernetes.io/service-name";
const ENDPOINTS_PER_SERVICE: usize = 3;

/// Adds the missing Namespaces, GatewayClasses and EndpointSlices, and drops kinds that the sandbox does not serve.
///
/// A missing Gateway or backend Service stays missing, because the controller gives that a meaning.
pub fn complete(objects: Vec<Value>) -> Vec<Value> {
    complete_beside(objects, &[])
}

/// As [`complete`], for a cluster that already holds `present`.
pub fn complete_beside(objects: Vec<Value>, present: &[Value]) -> Vec<Value> {
    let mut objects = served(objects);
    let known = |kind: &'static str| objects.iter().chain(present).filter(move |object| object["kind"] == kind);
    let given = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let names = |kind| known(kind).map(|object| text(&object["metadata"]["name"])).collect::<BTreeSet<_>>();

    let namespaces: BTreeSet<_> = objects.iter().filter_map(|it| it["metadata"]["namespace"].as_str()).collect();
    let classes: BTreeSet<_> = given("Gateway").filter_map(|it| it["spec"]["gatewayClassName"].as_str()).collect();
    let mut invented: Vec<_> = namespaces.difference(&names("Namespace")).copied().map(namespace).collect();
    invented.extend(classes.difference(&names("GatewayClass")).copied().map(gateway_class));

    let mut sliced: BTreeSet<_> = known("EndpointSlice")
        .map(|slice| (text(&slice["metadata"]["namespace"]), text(&slice["metadata"]["labels"][SERVICE_LABEL])))
        .collect();
    let mut addresses = Addresses::beside(known("EndpointSlice"));
    for service in given("Service").filter(|service| service["spec"]["type"] != "ExternalName") {
        if sliced.insert((text(&service["metadata"]["namespace"]), text(&service["metadata"]["name"]))) {
            invented.push(endpoint_slice(service, ENDPOINTS_PER_SERVICE, &mut addresses));
        }
    }
    objects.extend(invented);
    objects
}

fn served(mut objects: Vec<Value>) -> Vec<Value> {
    let mut skipped = BTreeMap::<String, usize>::new();
    objects.retain_mut(|object| {
        let kind = Kind::of(object);
        match kind {
            Some(kind) => kind.normalize(object),
            None => {
                let name = format!("{} ({})", text(&object["kind"]), text(&object["apiVersion"]));
                *skipped.entry(name).or_default() += 1;
            }
        }
        kind.is_some()
    });
    for (kind, count) in skipped {
        eprintln!("note: skipped {count} of kind {kind}, which the sandbox does not serve");
    }
    objects
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn gateway_class(name: &str) -> Value {
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "GatewayClass",
        "metadata": {"name": name},
        "spec": {"controllerName": LATTICE_CONTROLLER},
    })
}

pub fn endpoint_slice(service: &Value, endpoints: usize, addresses: &mut Addresses) -> Value {
    let (namespace, name) = (text(&service["metadata"]["namespace"]), text(&service["metadata"]["name"]));
    let ipv6 = service["spec"]["ipFamilies"][0] == "IPv6";
    let seed = format!("{namespace}/{name}");
    let ready = json!({"ready": true, "serving": true, "terminating": false});
    let endpoints: Vec<_> =
        (0..endpoints).map(|_| json!({"addresses": [addresses.next(&seed, ipv6)], "conditions": ready})).collect();
    let port = |port: &Value| {
        // Only a pod could give a named target port its number, so the Service's own stands in.
        let number = if port["targetPort"].is_u64() { &port["targetPort"] } else { &port["port"] };
        json!({"name": text(&port["name"]), "port": number, "protocol": port["protocol"].as_str().unwrap_or("TCP")})
    };
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": format!("{name}-sandbox"), "labels": {SERVICE_LABEL: name}},
        "addressType": if ipv6 { "IPv6" } else { "IPv4" },
        "endpoints": endpoints,
        "ports": items(&service["spec"]["ports"]).map(port).collect::<Vec<_>>(),
    })
}

/// Hands out each pod address once. They follow from the Service's name, so other objects rarely move them.
#[derive(Default)]
pub struct Addresses(BTreeSet<IpAddr>);

impl Addresses {
    fn beside<'a>(slices: impl Iterator<Item = &'a Value>) -> Addresses {
        let endpoints = slices.flat_map(|slice| items(&slice["endpoints"]));
        let addresses = endpoints.flat_map(|endpoint| items(&endpoint["addresses"]));
        Addresses(addresses.filter_map(|address| text(address).parse().ok()).collect())
    }

    fn next(&mut self, seed: &str, ipv6: bool) -> String {
        let mut digest = Sha256::digest(seed);
        loop {
            // Clear of the addresses that a subnet reserves at each end.
            let (high, middle, low) = (digest[0], digest[1], 10 + digest[2] % 240);
            let address = if ipv6 {
                IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, high.into(), middle.into(), low.into()))
            } else {
                IpAddr::from(Ipv4Addr::new(10, high, middle, low))
            };
            if self.0.insert(address) {
                return address.to_string();
            }
            digest = Sha256::digest(digest);
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
