//! The three owners in the simulation, and the resources that their specs declare. It shares no code with the product.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_sandbox::{Console, manifests};

use super::resources::{Resource, Resources};

pub const NAMESPACE: &str = "shop";
pub const MANAGED_BY: &str = "application-networking.k8s.aws/ManagedBy";
pub const HOST: &str = "alpha.example.com";
/// The path of the rule that a spec edit adds.
pub const NEW_PATH: &str = "/new";
const LISTENER: &str = "service > listener 80";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// A route with IAM auth, a host name and two rules, the first of which splits its traffic.
    Alpha,
    /// A route with only such a rule.
    Beta,
    /// An accelerator.
    Gamma,
}

impl Owner {
    pub const ALL: [Self; 3] = [Self::Alpha, Self::Beta, Self::Gamma];

    /// Every name of this owner's, in AWS and in the cluster, contains this.
    pub fn name(self) -> &'static str {
        ["alpha", "beta", "gamma"][self as usize]
    }

    pub fn kind(self) -> &'static str {
        if self == Self::Gamma { "GlobalAccelerator" } else { "HTTPRoute" }
    }

    pub fn path(self) -> String {
        format!("{}/{NAMESPACE}/{}", self.kind().to_lowercase(), self.name())
    }

    pub fn service(self) -> String {
        format!("{}-{NAMESPACE}", self.name())
    }

    /// The Services of the split. Pods come and go in the first.
    pub fn backends(self) -> [String; 2] {
        ["old", "new"].map(|age| format!("{}-{age}", self.name()))
    }

    pub fn priority_of_new_rule(self) -> u64 {
        if self == Self::Alpha { 3 } else { 2 }
    }

    /// Tested images of its controller, which all build these owners alike. The sandbox starts with the first.
    pub fn tested_images(self) -> [String; 2] {
        match self {
            Self::Gamma => [self.image(":v3.5.0"), self.image(":v3.4.3")],
            Self::Alpha | Self::Beta => [self.image(":v2.1.3"), self.image(":v2.0.1")],
        }
    }

    pub fn untested_images(self) -> [String; 2] {
        [self.image(":v9.0.0"), self.image(&format!("@sha256:{}", "0".repeat(64)))]
    }

    fn image(self, version: &str) -> String {
        let name = if self == Self::Gamma { "aws-load-balancer-controller" } else { "aws-gateway-controller" };
        format!("sandbox.invalid/{name}{version}")
    }

    /// The Deployment of its controller.
    pub fn controller(self, image: &str) -> Value {
        let mut deployment = match self {
            Self::Gamma => manifests::load_balancer_controller_deployment(undrift_sandbox::aws::CLUSTER),
            Self::Alpha | Self::Beta => manifests::controller_deployment(),
        };
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        deployment
    }
}

/// All that the simulation edits in the cluster.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The first backend's share of 100, or the accelerator's dial.
    pub share: u64,
    pub pods: BTreeSet<String>,
    pub has_new_rule: bool,
}

impl Spec {
    pub fn first(owner: Owner) -> Self {
        Self { share: 90, pods: [1, 2].map(|pod| format!("10.{}.0.{pod}", owner as u8)).into(), has_new_rule: false }
    }

    pub fn manifest(&self, owner: Owner) -> Value {
        let [old, new] = owner.backends();
        let split = json!({
            "matches": [{"path": {"type": "PathPrefix", "value": "/split"}}],
            "backendRefs": [
                {"name": old, "port": 80, "weight": self.share},
                {"name": new, "port": 80, "weight": 100 - self.share},
            ],
        });
        let mut spec = match owner {
            Owner::Alpha => json!({
                "parentRefs": [{"name": "mesh"}],
                "hostnames": [HOST],
                "rules": [split, {"backendRefs": [{"name": old, "port": 80}]}],
            }),
            Owner::Beta => json!({"parentRefs": [{"name": "mesh"}], "rules": [split]}),
            Owner::Gamma => json!({
                "name": "gamma",
                "listeners": [{
                    "protocol": "TCP",
                    "portRanges": [{"fromPort": 443, "toPort": 443}],
                    "endpointGroups": [{
                        "trafficDialPercentage": self.share,
                        "endpoints": [{"type": "Service", "name": "front", "weight": 200}],
                    }],
                }],
            }),
        };
        if self.has_new_rule {
            let matches = json!([{"path": {"type": "PathPrefix", "value": NEW_PATH}}]);
            let rule = json!({"matches": matches, "backendRefs": [{"name": old, "port": 80}]});
            spec["rules"].as_array_mut().unwrap().push(rule);
        }
        let version = if owner == Owner::Gamma { "aga.k8s.aws/v1beta1" } else { "gateway.networking.k8s.io/v1" };
        json!({"apiVersion": version, "kind": owner.kind(), "metadata": metadata(owner.name()), "spec": spec})
    }

    pub fn slice(&self, backend: &str) -> Value {
        let endpoints = self.pods.iter().map(|pod| json!({"addresses": [pod], "conditions": {"ready": true}}));
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"namespace": NAMESPACE, "name": backend, "labels": {"kubernetes.io/service-name": backend}},
            "addressType": "IPv4",
            "endpoints": Vec::from_iter(endpoints),
            "ports": [{"name": "web", "port": 8080}],
        })
    }

    /// What AWS should hold under this spec, given what the controller built under the first.
    pub fn resources(&self, owner: Owner, first: &Resources) -> Resources {
        let mut resources = first.0.clone();
        let mut set = |path: &str, field: &str, value: Value| {
            resources.get_mut(path).unwrap().fields.insert(field.to_owned(), value);
        };
        if owner == Owner::Gamma {
            set("accelerator > listener TCP > group", "TrafficDialPercentage", json!(self.share as f64));
            return Resources(resources);
        }
        let ([old, new], split) =
            (owner.backends().map(|it| format!("group {it}")), format!("{LISTENER} > rule /split"));
        set(&split, "action", json!([[old, self.share], [new, 100 - self.share]]));
        for pod in Self::first(owner).pods.union(&self.pods) {
            set(&old, &format!("target {pod}"), json!(self.pods.contains(pod).then_some(8080)));
        }
        resources.get_mut(&old).unwrap().fields.retain(|_, value| !value.is_null());
        if self.has_new_rule {
            let mut fields = resources[&split].fields.clone();
            fields.get_mut("match").unwrap()["httpMatch"]["pathMatch"]["match"]["prefix"] = NEW_PATH.into();
            fields.insert("priority".to_owned(), owner.priority_of_new_rule().into());
            fields.insert("action".to_owned(), json!([[old, 1]]));
            resources.insert(format!("{LISTENER} > rule {NEW_PATH}"), Resource { id: String::new(), fields });
        }
        Resources(resources)
    }
}

fn metadata(name: &str) -> Value {
    json!({"namespace": NAMESPACE, "name": name})
}

pub fn objects() -> Vec<Value> {
    let mut objects = manifests::parse(include_str!("../fixtures/simulation.yaml")).unwrap();
    for owner in Owner::ALL {
        let spec = Spec::first(owner);
        objects.push(spec.manifest(owner));
        for backend in owner.backends().iter().filter(|_| owner != Owner::Gamma) {
            let ports = json!({"ports": [{"name": "web", "port": 80, "targetPort": 8080}]});
            objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(backend), "spec": ports}));
            objects.push(spec.slice(backend));
        }
    }
    objects
}

/// Finds an owner's resources, which may be gone at any moment.
pub struct Finder<'a>(pub &'a Console, pub Owner);

impl Finder<'_> {
    pub fn service(&self) -> Option<Value> {
        let is_it = |service: &Value| service["name"] == self.1.service() && service["status"] == "ACTIVE";
        self.0.list("ListServices", json!({})).into_iter().find(is_it)
    }

    pub fn listener(&self) -> Option<Value> {
        self.0.list_under("ListListeners", &self.service()?).into_iter().find(|listener| listener["port"] == 80)
    }

    pub fn split_rule(&self) -> Option<Value> {
        self.rule("/split")
    }

    pub fn rule(&self, path: &str) -> Option<Value> {
        let is_it = |rule: &Value| rule["match"]["httpMatch"]["pathMatch"]["match"]["prefix"] == path;
        self.0.rules(&self.listener()?).into_iter().find(is_it)
    }

    pub fn group(&self, backend: usize) -> Option<Value> {
        self.0.groups(&format!("{NAMESPACE}-{}", self.1.backends()[backend])).pop()
    }

    pub fn split(&self, share: u64) -> Option<Value> {
        let shares = [(self.group(0)?, share), (self.group(1)?, 100 - share)];
        let groups = shares.map(|(group, weight)| json!({"targetGroupIdentifier": group["id"], "weight": weight}));
        Some(json!({"action": {"forward": {"targetGroups": groups}}}))
    }

    pub fn accelerator(&self) -> Value {
        self.0.accelerators().remove(0)
    }

    pub fn ga_listener(&self) -> Option<Value> {
        self.0.ga_listeners(&self.accelerator()).into_iter().find(|listener| listener["Protocol"] == "TCP")
    }

    pub fn endpoint_group(&self) -> Option<Value> {
        self.0.endpoint_groups(&self.ga_listener()?).pop()
    }

    pub fn set_dial(&self, percent: u64) -> Option<Value> {
        let input =
            json!({"EndpointGroupArn": self.endpoint_group()?["EndpointGroupArn"], "TrafficDialPercentage": percent});
        self.0.try_ga("UpdateEndpointGroup", input).ok()
    }
}
