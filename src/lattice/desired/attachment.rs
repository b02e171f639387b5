//! Which Gateway listeners and service networks a route attaches to.

use std::collections::BTreeSet;

use super::{Built, Context, Refusal, rejected};
use crate::{
    cluster::Metadata,
    lattice::{
        model::key,
        objects::{
            Objects,
            types::{Gateway, GatewayListener, ParentRef, Route},
        },
    },
    owner::OwnerKind,
};

pub fn is_controlled(gateway: &Gateway, objects: &Objects) -> bool {
    objects
        .classes
        .get("", &gateway.spec.gateway_class_name)
        .is_some_and(|class| class.spec.controller_name == key::CONTROLLER)
}

pub struct Attachment<'a> {
    context: Context<'a>,
    route: &'a Route,
    /// The first controlled Gateway. Every parentRef is judged by its listeners, whichever Gateway it names.
    primary: &'a Gateway,
}

impl<'a> Attachment<'a> {
    pub fn of(context: Context<'a>, route: &'a Route) -> Built<Self> {
        let mut gateways =
            route.sticky_parents().filter_map(|(namespace, name)| context.objects.gateways.get(namespace, name));
        let primary = gateways.find(|gateway| is_controlled(gateway, context.objects)).ok_or(Refusal::NotOurs)?;
        Ok(Self { context, route, primary })
    }

    pub fn is_accepted(&self) -> bool {
        self.accepted_parents().next().is_some()
    }

    /// In the order in which the controller looks for a certificate.
    pub fn listeners(&self) -> impl Iterator<Item = &'a GatewayListener> {
        let parents = self.route.spec.parent_refs.iter().filter(|parent| parent.name == self.primary.metadata.name);
        parents.flat_map(|parent| self.admitting(parent))
    }

    /// The route's annotation beats its Gateways', and both beat override mode.
    pub fn is_standalone(&self) -> Built<bool> {
        if let Some(declared) = standalone(&self.route.metadata) {
            return Ok(declared);
        }
        let mut any = false;
        for (namespace, name) in self.route.sticky_parents() {
            let Some(gateway) = self.context.objects.gateways.get(namespace, name) else {
                return rejected(format!("its parent {namespace}/{name} is not a Gateway that exists"));
            };
            any |= is_controlled(gateway, self.context.objects) && standalone(&gateway.metadata) == Some(true);
        }
        Ok(any)
    }

    pub fn networks(&self) -> BTreeSet<String> {
        let Context { objects, controller, .. } = self.context;
        if let Some(network) = &controller.network_override {
            return BTreeSet::from([network.clone()]);
        }
        let gateways = self.accepted_parents().map(|parent| parent.gateway(self.route));
        let gateways = gateways.filter_map(|(namespace, name)| objects.gateways.get(namespace, name));
        gateways
            .filter(|gateway| is_controlled(gateway, objects))
            .map(|gateway| gateway.metadata.name.clone())
            .collect()
    }

    fn accepted_parents(&self) -> impl Iterator<Item = &'a ParentRef> {
        self.route.spec.parent_refs.iter().filter(|parent| self.admitting(parent).next().is_some())
    }

    fn admitting(&self, parent: &'a ParentRef) -> impl Iterator<Item = &'a GatewayListener> {
        self.primary.spec.listeners.iter().filter(move |listener| {
            parent.port.is_none_or(|port| port == listener.port)
                && parent.section_name.as_ref().is_none_or(|name| *name == listener.name)
                && self.admits_kind(listener)
                && self.admits_hostname(listener)
                && self.admits_namespace(listener)
        })
    }

    fn admits_kind(&self, listener: &GatewayListener) -> bool {
        let kind = self.context.owner.kind;
        match &listener.allowed_routes.kinds[..] {
            [] => matches!(
                (listener.protocol.as_str(), kind),
                ("HTTP" | "HTTPS", OwnerKind::HttpRoute)
                    | ("HTTPS", OwnerKind::GrpcRoute)
                    | ("TLS", OwnerKind::TlsRoute)
            ),
            allowed => allowed.iter().any(|allowed| allowed.kind == kind.name()),
        }
    }

    fn admits_hostname(&self, listener: &GatewayListener) -> bool {
        let covers = |wildcard: &str, name: &str| wildcard.starts_with("*.") && name.ends_with(&wildcard[1..]);
        let hostnames = &self.route.spec.hostnames;
        listener.hostname.as_deref().filter(|own| !own.is_empty()).is_none_or(|own| {
            hostnames.is_empty() || hostnames.iter().any(|name| name == own || covers(name, own) || covers(own, name))
        })
    }

    fn admits_namespace(&self, listener: &GatewayListener) -> bool {
        let allowed = &listener.allowed_routes.namespaces;
        let namespace = &self.route.metadata.namespace;
        match allowed.from.as_str() {
            "All" => true,
            "Selector" => (allowed.selector.as_ref().zip(self.context.objects.namespaces.get("", namespace)))
                .is_some_and(|(selector, namespace)| selector.matches(&namespace.metadata.labels)),
            _ => *namespace == self.primary.metadata.namespace,
        }
    }
}

fn standalone(object: &Metadata) -> Option<bool> {
    object.annotation(key::STANDALONE).map(|value| value.trim().eq_ignore_ascii_case("true"))
}
