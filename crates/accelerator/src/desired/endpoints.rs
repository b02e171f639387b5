//! From an endpoint's reference to its load balancer, and to the ports that it listens on.

use std::collections::{BTreeMap, BTreeSet};

use undrift_core::domain::Refusal;

use super::{Context, Member, Resolution};
use crate::{
    model::{Endpoint, TCP, UDP},
    objects::{Backend, EndpointSpec, Frontend, ProtocolPort, Reference},
    releases::honours_reference_grants,
};

pub struct Resolver<'a>(pub &'a Context<'a>);

impl<'a> Resolver<'a> {
    pub fn member(&self, endpoint: &EndpointSpec) -> Member {
        let object = self.0.object;
        let reference = object.reference(endpoint);
        // A reference that occurs more than once has the weight of its last occurrence everywhere.
        let last = object.endpoints().rfind(|other| object.reference(other) == reference).unwrap_or(endpoint);
        let settings = Endpoint {
            weight: Some(last.weight.unwrap_or(128)),
            preserves_client_ip: Some(endpoint.preserves_client_ip.unwrap_or(true)),
        };
        let (address, resolution) = self.resolve(&reference);
        Member { address, settings, resolution }
    }

    /// The objects that this accelerator could name to get the endpoint `id`.
    pub fn references_to(&self, id: &str) -> impl Iterator<Item = &'a Reference> {
        let resolves_to_it =
            move |reference: &&Reference| matches!(self.resolve(reference).1, Resolution::Id(it) if it == id);
        self.0.surroundings.backends.keys().filter(resolves_to_it)
    }

    fn resolve(&self, reference: &Reference) -> (Option<String>, Resolution) {
        let Reference { kind, namespace, name } = reference;
        if reference.is_literal() {
            return (Some(name.clone()), Resolution::Id(name.clone()));
        }
        let unresolved = |why: &str| Resolution::Unresolved(format!("the {kind} {namespace}/{name} {why}"));
        let hostname = match self.backend(reference).and_then(|backend| hostname(kind, backend)) {
            Ok(hostname) => hostname,
            Err(why) => return (None, unresolved(why)),
        };
        let resolution = match self.0.lookups.load_balancers.as_ref().map(|listed| listed.get(hostname)) {
            Ok(Some(arn)) => Resolution::Id(arn.clone()),
            Ok(None) => unresolved("has a host name that no load balancer has"),
            Err(failure) => Resolution::LookupFailed(failure.message.clone()),
        };
        (Some(hostname.to_owned()), resolution)
    }

    fn backend(&self, reference: &Reference) -> Result<&'a Backend, &'static str> {
        let Context { object, surroundings, controller, .. } = self.0;
        let own_namespace = &object.metadata.namespace;
        let group = reference.kubernetes_kind().map_or("", |kind| kind.group());
        let is_granted = surroundings.grants.in_namespace(&reference.namespace).any(|grant| {
            let mut senders =
                grant.spec.from.iter().map(|from| (from.group.as_str(), from.kind.as_str(), &from.namespace));
            let mut targets =
                grant.spec.to.iter().filter(|to| to.name.as_ref().is_none_or(|name| *name == reference.name));
            senders.any(|from| from == ("aga.k8s.aws", "GlobalAccelerator", own_namespace))
                && targets.any(|to| to.group == group && to.kind == reference.kind)
        });
        if reference.namespace != *own_namespace && !(is_granted && honours_reference_grants(&controller.release)) {
            return Err("is in another namespace, and no ReferenceGrant that the controller honours allows it");
        }
        surroundings.backends.get(reference).ok_or("does not exist")
    }

    /// The ports of each protocol.
    pub fn discover(&self, reference: &Reference) -> Result<BTreeMap<&'static str, BTreeSet<i32>>, Refusal> {
        let refuse = |why: &str| Refusal::Rejected(format!("its ports cannot be discovered: {why}"));
        match self.resolve(reference).1 {
            Resolution::Id(_) => {}
            Resolution::Unresolved(why) => return Err(refuse(&why)),
            Resolution::LookupFailed(why) => return Err(Refusal::Unknown(why)),
        }
        let listening: &[ProtocolPort] = match (reference.kind.as_str(), self.backend(reference)) {
            ("Gateway", Ok(gateway)) => &gateway.spec.listeners,
            ("Service", Ok(service)) => {
                service.status.load_balancer.ingress.first().map_or(&[], |frontend| &frontend.ports)
            }
            (kind, Ok(ingress)) => {
                let is_chosen = |frontend: &&Frontend| {
                    hostname(kind, ingress) == Ok(&frontend.hostname) && !frontend.ports.is_empty()
                };
                ingress.status.load_balancer.ingress.iter().find(is_chosen).map_or(&[], |frontend| &frontend.ports)
            }
            (_, Err(_)) => match self.0.lookups.listeners.get(&reference.name) {
                Some(Err(failure)) => return Err(Refusal::Unknown(failure.message.clone())),
                listeners => listeners.and_then(|listeners| listeners.as_deref().ok()).unwrap_or_default(),
            },
        };

        let mut ports: BTreeMap<&str, BTreeSet<i32>> = BTreeMap::new();
        for ProtocolPort { protocol, port } in listening {
            let protocol = match (reference.kind.as_str(), protocol.as_str()) {
                ("Service", _) if ports.values().any(|seen| seen.contains(port)) => {
                    return Err(refuse(&format!("the Service uses port {port} twice")));
                }
                ("Ingress", _) | ("EndpointID", "HTTP" | "HTTPS" | "TCP" | "TLS") => TCP,
                (_, UDP) => UDP,
                ("EndpointID", other) => return Err(refuse(&format!("the load balancer has a {other} listener"))),
                _ => TCP,
            };
            ports.entry(protocol).or_default().insert(*port);
        }
        if ports.is_empty() { Err(refuse("its endpoint has none")) } else { Ok(ports) }
    }
}

fn hostname<'b>(kind: &str, backend: &'b Backend) -> Result<&'b str, &'static str> {
    let mut frontends = backend.status.load_balancer.ingress.iter().map(|frontend| frontend.hostname.as_str());
    let found = match kind {
        "Service" if backend.spec.r#type != "LoadBalancer" => return Err("is not of type LoadBalancer"),
        "Service" => frontends.find(|hostname| !hostname.is_empty()),
        // This picks the ALB. The name of an NLB in front of it has the Region between the two words.
        "Ingress" => frontends.rfind(|hostname| hostname.contains("elb.amazonaws")),
        _ => {
            let hostnames = backend.status.addresses.iter().filter(|address| address.r#type == "Hostname");
            hostnames.map(|address| address.value.as_str()).find(|hostname| !hostname.is_empty())
        }
    };
    found.ok_or("has no host name in its status")
}
