//! An accelerator's listeners as they would be after some steps, and the rules that AWS holds them to.

use std::collections::BTreeSet;

use crate::{
    live::{Group, Listener},
    model::Ports,
    step::{GroupEdit, ListenerEdit, Step},
};

#[derive(Clone)]
pub struct Layout {
    pub listeners: Vec<Listener>,
    /// Groups that nothing may be written to.
    pub read_only: BTreeSet<String>,
}

/// A reason for which AWS would refuse a step, by the ARNs and the port concerned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clash {
    Overlap(String, String),
    OverrideOutsideListener(String, i32),
    EndpointPortIsListenedOn(String, i32, String),
    /// AWS may allow this across Regions. The controller does not.
    EndpointPortUnderTwoListeners(String, i32, String),
    ReadOnly,
}

impl Layout {
    pub fn listener(&self, arn: &str) -> Option<&Listener> {
        self.listeners.iter().find(|listener| listener.arn == arn)
    }

    pub fn group(&self, arn: &str) -> Option<&Group> {
        self.listeners.iter().flat_map(|listener| &listener.groups).find(|group| group.arn == arn)
    }

    /// What stands in the way of `step`. A clash that AWS already holds is evidently none.
    pub fn obstacles(&self, step: &Step) -> BTreeSet<Clash> {
        if matches!(step, Step::UpdateGroup { arn, .. } if self.read_only.contains(arn)) {
            return BTreeSet::from([Clash::ReadOnly]);
        }
        let mut after = self.clone();
        after.take(step);
        &after.clashes() - &self.clashes()
    }

    pub fn take(&mut self, step: &Step) {
        let listeners = &mut self.listeners;
        match step.clone() {
            Step::CreateListener { settings, .. } => {
                listeners.push(Listener { arn: format!("new {settings}"), settings, groups: Vec::new() })
            }
            Step::DeleteListener { arn } => listeners.retain(|listener| listener.arn != arn),
            Step::DeleteGroup { arn } => {
                listeners.iter_mut().for_each(|listener| listener.groups.retain(|group| group.arn != arn))
            }
            Step::UpdateListener { arn, edit: ListenerEdit { ports: Some(ports), .. } } => {
                for Listener { settings, .. } in listeners.iter_mut().filter(|listener| listener.arn == arn) {
                    (settings.protocol, settings.port_ranges) = ports.clone();
                }
            }
            Step::CreateGroup { listener: parent, region, settings } => {
                let group =
                    Group { arn: format!("new {parent} {region}"), region, settings, unhealthy: BTreeSet::new() };
                listeners.iter_mut().filter(|it| it.arn == parent).for_each(|it| it.groups.push(group.clone()));
            }
            Step::UpdateGroup { arn, edit: GroupEdit { port_overrides: Some(overrides), .. } } => {
                let groups = listeners.iter_mut().flat_map(|listener| &mut listener.groups);
                groups.filter(|it| it.arn == arn).for_each(|it| it.settings.port_overrides.clone_from(&overrides));
            }
            // None of these has a bearing on ports.
            Step::UpdateListener { .. }
            | Step::UpdateGroup { .. }
            | Step::AddEndpoints { .. }
            | Step::RemoveEndpoints { .. }
            | Step::Tag { .. }
            | Step::Untag { .. }
            | Step::UpdateAccelerator { .. }
            | Step::WakeController { .. } => {}
        }
    }

    /// The ports that the listener `arn` could not have now under this protocol.
    pub fn taken_from(&self, arn: &str, protocol: &str) -> Ports {
        let others = self.listeners.iter().filter(|other| other.arn != arn && other.settings.protocol == protocol);
        let listened = others.flat_map(|other| other.settings.port_ranges.0.iter().copied());
        let overridden = self.listeners.iter().flat_map(endpoint_ports).map(|port| (port, port));
        Ports(listened.chain(overridden).collect())
    }

    fn clashes(&self) -> BTreeSet<Clash> {
        let mut clashes = BTreeSet::new();
        for listener in &self.listeners {
            let (own, ports) = (&listener.settings, &listener.settings.port_ranges);
            for Group { arn, settings, .. } in &listener.groups {
                let outside = settings.port_overrides.keys().filter(|port| !ports.contains(**port));
                clashes.extend(outside.map(|port| Clash::OverrideOutsideListener(arn.clone(), *port)));
            }
            for other in &self.listeners {
                let (a, b) = (listener.arn.clone(), other.arn.clone());
                let listened = endpoint_ports(listener).filter(|port| other.settings.port_ranges.contains(*port));
                clashes.extend(listened.map(|port| Clash::EndpointPortIsListenedOn(a.clone(), port, b.clone())));
                if a < b {
                    let shared =
                        endpoint_ports(listener).filter(|port| endpoint_ports(other).any(|theirs| theirs == *port));
                    clashes.extend(shared.map(|port| Clash::EndpointPortUnderTwoListeners(a.clone(), port, b.clone())));
                    if own.protocol == other.settings.protocol && ports.count_shared(&other.settings.port_ranges) > 0 {
                        clashes.insert(Clash::Overlap(a, b));
                    }
                }
            }
        }
        clashes
    }
}

fn endpoint_ports(listener: &Listener) -> impl Iterator<Item = i32> {
    listener.groups.iter().flat_map(|group| group.settings.port_overrides.values().copied())
}
