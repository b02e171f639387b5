//! The names and identity tags that the controller gives to what it creates.

use undrift_core::{
    kubernetes::{Metadata, is_name},
    model::{Owner, OwnerKind},
};

use super::{Behavior, Built, Context, rejected};
use crate::{
    kinds,
    model::{Tags, key, tag, tags_of},
};

/// Kubernetes names are ASCII, so any length is a character boundary.
fn cut(name: &str, length: usize) -> &str {
    name.get(..length).unwrap_or(name).trim_matches('-')
}

fn stem(route: &Metadata) -> String {
    format!("{}-{}", cut(&route.name, 20), cut(&route.namespace, 18))
}

pub fn name_override<'m>(context: Context, route: &'m Metadata) -> Option<&'m str> {
    context.annotation(route, key::NAME_OVERRIDE, Behavior::NameOverride).filter(|name| !name.is_empty())
}

pub fn service(context: Context, route: &Metadata) -> Built<String> {
    let name = name_override(context, route).map_or_else(|| stem(route), str::to_owned);
    if (3..=40).contains(&name.len()) && is_lattice_name(&name, "svc-") {
        return Ok(name);
    }
    let remedy = match context.has(Behavior::NameOverride) {
        true => format!("set {} to 3 to 40", key::NAME_OVERRIDE),
        false => "give the route a name of".to_owned(),
    };
    rejected(format!(
        "{name:?} is not a valid service name; {remedy} lower-case letters, digits and single inner hyphens"
    ))
}

pub fn listener(route: &Metadata, port: i32, protocol: &str) -> String {
    let suffix = protocol.trim_end_matches("_PASSTHROUGH").to_lowercase();
    format!("{}-{port}-{suffix}", stem(route))
}

/// Ten letters follow it.
pub fn group_prefix(namespace: &str, name: &str) -> String {
    format!("k8s-{}-{}-", cut(namespace, 55), cut(name, 55))
}

fn is_lattice_name(name: &str, reserved_prefix: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    name.split('-').all(is_word) && !name.starts_with(reserved_prefix)
}

const ROUTE_TYPES: [(OwnerKind, &str); 3] =
    [(kinds::HTTP_ROUTE, "http"), (kinds::GRPC_ROUTE, "grpc"), (kinds::TLS_ROUTE, "tls")];

pub fn route_tags(route: &Owner) -> Tags {
    let route_type = ROUTE_TYPES.iter().find(|(kind, _)| *kind == route.kind).map_or("", |(_, name)| name);
    tags_of([(key::ROUTE_NAME, &route.name), (key::ROUTE_NAMESPACE, &route.namespace), (key::ROUTE_TYPE, route_type)])
}

/// The object that a service's or a target group's tags point at.
pub fn owner_named_by(tags: &Tags) -> Option<Owner> {
    let by_type = ROUTE_TYPES.iter().find(|(_, name)| *name == tag(tags, key::ROUTE_TYPE)).map(|(kind, _)| *kind);
    let kind = by_type.or_else(|| OwnerKind::named(tag(tags, key::SOURCE_TYPE)))?;
    let (namespace, name) = match kind {
        kinds::SERVICE_EXPORT => (tag(tags, key::SERVICE_NAMESPACE), tag(tags, key::SERVICE_NAME)),
        kinds::HTTP_ROUTE | kinds::GRPC_ROUTE | kinds::TLS_ROUTE => {
            (tag(tags, key::ROUTE_NAMESPACE), tag(tags, key::ROUTE_NAME))
        }
        _ => return None,
    };
    [namespace, name].into_iter().all(is_name).then(|| Owner::new(kind, namespace, name))
}
