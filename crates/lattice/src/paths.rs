//! The path of each kind of resource. Unlike an id, it stays the same when the resource is recreated.

use undrift_core::{arn::Arn, model::Path};

use crate::{desired, model::Match};

pub fn service_path(name: &str) -> Path {
    Path::root(format!("service {name}"))
}

pub fn network_path(name: &str) -> Path {
    Path::root(format!("service network {name}"))
}

pub fn group_path(group: &desired::Group) -> Path {
    Path::root(format!("target group {}", group.label))
}

pub fn listener_path(service: &Path, protocol: &str, port: i32) -> Path {
    service.child(format!("listener {protocol}:{port}"))
}

pub fn rule_path(listener: &Path, matcher: &Match) -> Path {
    listener.child(format!("rule {matcher}"))
}

pub fn association_path(service: &Path, network: &str) -> Path {
    service.child(format!("association {network}"))
}

/// Lattice allows one subscription for each service that can be a destination.
pub fn destination_type(arn: &str) -> &str {
    Arn::parse(arn).map_or(arn, |it| it.service)
}

pub fn log_path(parent: &Path, destination: &str) -> Path {
    parent.child(format!("access log {}", destination_type(destination)))
}
