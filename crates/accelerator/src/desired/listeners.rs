//! An accelerator's listeners and endpoint groups, and the rules that their ports have to keep.

use std::collections::{BTreeMap, BTreeSet};

use undrift_core::domain::Refusal;

use super::{Group, Listener, endpoints::Resolver};
use crate::{
    model::{ListenerSettings, Overrides, Ports},
    objects::{GroupSpec, ListenerSpec},
};

pub fn build(resolver: &Resolver) -> Result<Vec<Listener>, Refusal> {
    let mut listeners = Vec::new();
    for spec in &resolver.0.object.spec.listeners {
        let groups: Vec<Group> =
            spec.endpoint_groups.iter().map(|group| build_group(resolver, group)).collect::<Result<_, _>>()?;
        let mut regions = BTreeSet::new();
        if let Some(twice) = groups.iter().find(|group| !regions.insert(&group.region)) {
            return Err(Refusal::Unstable(format!("one listener has two endpoint groups for {}", twice.region)));
        }
        for (protocol, port_ranges) in protocols_and_ports(resolver, spec)? {
            let client_affinity = spec.client_affinity.clone().unwrap_or_else(|| "NONE".to_owned());
            let settings = ListenerSettings { protocol, port_ranges, client_affinity };
            listeners.push(Listener { settings, groups: groups.clone() });
        }
    }
    check_ports(&listeners).map_err(Refusal::Rejected)?;
    Ok(listeners)
}

/// One listener in the spec becomes two where both TCP and UDP are discovered.
fn protocols_and_ports(resolver: &Resolver, spec: &ListenerSpec) -> Result<Vec<(String, Ports)>, Refusal> {
    let written = spec.port_ranges.as_ref().map(|all| Ports(all.iter().map(|it| (it.from_port, it.to_port)).collect()));
    if let (Some(protocol), Some(ports)) = (&spec.protocol, &written) {
        return Ok(vec![(protocol.clone(), ports.clone())]);
    }
    let Some(source) = resolver.0.object.discovers_from() else {
        let why = "a listener may leave out its protocol or ports only if it is alone, with one group of one endpoint";
        return Err(Refusal::Rejected(why.to_owned()));
    };
    let mut discovered = resolver.discover(&source)?;
    discovered.retain(|protocol, _| spec.protocol.as_ref().is_none_or(|wanted| wanted == protocol));
    if discovered.is_empty() {
        return Err(Refusal::Rejected("its endpoint has no port of the listener's protocol".to_owned()));
    }
    let ports = |found| written.clone().unwrap_or_else(|| Ports::joined(found));
    Ok(discovered.iter().map(|(protocol, found)| ((*protocol).to_owned(), ports(found))).collect())
}

fn build_group(resolver: &Resolver, spec: &GroupSpec) -> Result<Group, Refusal> {
    let port_overrides: Overrides = spec.port_overrides.iter().map(|it| (it.listener_port, it.endpoint_port)).collect();
    if BTreeSet::from_iter(port_overrides.values()).len() < spec.port_overrides.len() {
        return Err(Refusal::Rejected("a port occurs twice among one group's overrides".to_owned()));
    }
    let region = spec.region.clone().filter(|region| !region.is_empty());
    Ok(Group {
        region: region.unwrap_or_else(|| resolver.0.controller.region.clone()),
        dial: spec.traffic_dial_percentage.unwrap_or(100),
        port_overrides,
        members: spec.endpoints.iter().map(|endpoint| resolver.member(endpoint)).collect(),
    })
}

fn check_ports(listeners: &[Listener]) -> Result<(), String> {
    let mut users = BTreeMap::new();
    for (index, Listener { settings, groups }) in listeners.iter().enumerate() {
        if settings.port_ranges.0.iter().any(|(from, to)| from > to) {
            return Err(format!("the listener {settings} has a range whose fromPort is above its toPort"));
        }
        let mut earlier =
            listeners[..index].iter().map(|other| &other.settings).filter(|other| other.protocol == settings.protocol);
        if let Some(other) = earlier.find(|other| other.port_ranges.count_shared(&settings.port_ranges) > 0) {
            return Err(format!("the listeners {other} and {settings} overlap"));
        }
        for (from, to) in groups.iter().flat_map(|group| &group.port_overrides) {
            if !settings.port_ranges.contains(*from) {
                return Err(format!("the listener {settings} has an override for port {from}, which is not its own"));
            }
            if listeners.iter().any(|other| other.settings.port_ranges.contains(*to)) {
                return Err(format!("the endpoint port {to} is also a listener's port"));
            }
            if *users.entry(to).or_insert(index) != index {
                return Err(format!("the endpoint port {to} is used under two listeners"));
            }
        }
    }
    Ok(())
}
