//! Which Gateway listeners and service networks a route attaches to.

use std::collections::BTreeSet;

use undrift_core::kubernetes::Metadata;

use super::{Behavior, Built, Context, Refusal, rejected};
use crate::{
    kinds,
    model::key,
    objects::{
        Objects,
        types::{Gateway, GatewayListener, ParentRef, Route},
    },
};

pub fn is_controlled(gateway: &Gateway, objects: &Objects) -> bool {
    let class = objects.classes.get("", &gateway.spec.gateway_class_name);
    class.is_some_and(|class| class.spec.controller_name == key::CONTROLLER)
}

pub struct Attachment<'a> {
    context: Context<'a>,
    route: &'a Route,
    /// The first controlled Gateway. Every parentRef is judged by its listeners, whichever Gateway it names.
    primary: &'a Gateway,
}

impl<'a> Attachment<'a> {
    pub fn of(context: Context<'a>, route: &'a Route) -> Built<Self> {
        let candidates = if context.has(Behavior::SkipsOtherParents) { usize::MAX } else { 1 };
        let parents = route.sticky_parents().take(candidates);
        let mut gateways = parents.filter_map(|(namespace, name)| context.objects.gateways.get(namespace, name));
        let primary = gateways.find(|gateway| is_controlled(gateway, context.objects)).ok_or(Refusal::NotOurs)?;
        Ok(Self { context, route, primary })
    }

    /// Fails if its parentRefs keep the controller from building anything.
    pub fn check(&self) -> Built<()> {
        if self.accepted_parents().next().is_none() {
            return rejected("no listener of its Gateway admits it");
        }
        let panics = |parent: &&ParentRef| parent.name != self.primary.metadata.name && parent.namespace.is_none();
        match self.route.spec.parent_refs.iter().find(panics) {
            Some(parent) if !self.context.has(Behavior::SkipsOtherParents) => rejected(format!(
                "its parentRef {} has no namespace, on which this release of the controller panics",
                parent.name
            )),
            _ => Ok(()),
        }
    }

    pub fn listeners(&self) -> Built<Vec<&'a GatewayListener>> {
        match self.context.has(Behavior::AllowedRoutes) {
            true => Ok(self.admitting_listeners()),
            false => self.primary_parents().map(|parent| self.named_or_first(parent)).collect(),
        }
    }

    /// Where the controller looks for a certificate, in order.
    pub fn certificate_listeners(&self) -> Vec<&'a GatewayListener> {
        match self.context.has(Behavior::CertificateOfAnyListener) {
            true => self.admitting_listeners(),
            false => self.primary_parents().filter_map(|parent| self.section(parent.section_name.as_ref()?)).collect(),
        }
    }

    /// The route's annotation beats its Gateways', and both beat override mode.
    pub fn is_standalone(&self) -> Built<bool> {
        if !self.context.has(Behavior::Standalone) {
            return Ok(false);
        }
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
        if !self.context.has(Behavior::SkipsOtherParents) {
            return self.route.spec.parent_refs.iter().map(|parent| parent.name.clone()).collect();
        }
        let gateways = self.accepted_parents().map(|parent| parent.gateway(self.route));
        let gateways = gateways.filter_map(|(namespace, name)| objects.gateways.get(namespace, name));
        let controlled = gateways.filter(|gateway| is_controlled(gateway, objects));
        controlled.map(|gateway| gateway.metadata.name.clone()).collect()
    }

    /// A release that does not read `allowedRoutes` also builds for a parent that its own status refuses.
    fn accepted_parents(&self) -> impl Iterator<Item = &'a ParentRef> {
        let takes_all = !self.context.has(Behavior::AllowedRoutes);
        self.route.spec.parent_refs.iter().filter(move |parent| takes_all || self.admitting(parent).next().is_some())
    }

    fn primary_parents(&self) -> impl Iterator<Item = &'a ParentRef> {
        self.route.spec.parent_refs.iter().filter(|parent| parent.name == self.primary.metadata.name)
    }

    fn section(&self, name: &str) -> Option<&'a GatewayListener> {
        self.primary.spec.listeners.iter().find(|listener| listener.name == name)
    }

    fn named_or_first(&self, parent: &ParentRef) -> Built<&'a GatewayListener> {
        match (&parent.section_name, self.primary.spec.listeners.first()) {
            (Some(name), _) => {
                self.section(name).map_or_else(|| rejected(format!("its Gateway has no listener {name}")), Ok)
            }
            (None, Some(first)) if first.protocol == "TLS" => {
                rejected("this release of the controller needs a sectionName for TLS passthrough")
            }
            (None, first) => first.map_or_else(|| rejected("its Gateway has no listener"), Ok),
        }
    }

    fn admitting_listeners(&self) -> Vec<&'a GatewayListener> {
        self.primary_parents().flat_map(|parent| self.admitting(parent)).collect()
    }

    fn admitting(&self, parent: &'a ParentRef) -> impl Iterator<Item = &'a GatewayListener> {
        self.primary.spec.listeners.iter().filter(move |listener| {
            parent.port.is_none_or(|port| port == listener.port)
                && parent.section_name.as_ref().is_none_or(|name| *name == listener.name)
                && self.admits_kind(listener)
                && (self.admits_hostname(listener) || !self.context.has(Behavior::ListenerHostnames))
                && self.admits_namespace(listener)
        })
    }

    fn admits_kind(&self, listener: &GatewayListener) -> bool {
        let kind = self.context.owner.kind;
        match &listener.allowed_routes.kinds[..] {
            [] => matches!(
                (listener.protocol.as_str(), kind),
                ("HTTP" | "HTTPS", kinds::HTTP_ROUTE) | ("HTTPS", kinds::GRPC_ROUTE) | ("TLS", kinds::TLS_ROUTE)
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
