//! Target groups, their health checks and targets, and what a backendRef stands for.

use std::collections::BTreeSet;

use undrift_core::kubernetes::Metadata;

use super::{Backend, Behavior, Built, Context, Group, Import, Refusal, names, policies, rejected, tags::extra_tags};
use crate::{
    ids::{self, ids_in},
    kinds,
    model::{GroupConfig, HealthCheck, Target, key, tags_of},
    objects::{
        Objects,
        types::{BackendRef, GroupSettings, Route, Service},
    },
};

pub const TCP: &str = "TCP";
/// The port of every route's group. Targets carry their own.
pub const DEFAULT_PORT: i32 = 80;

/// The parts of a group that routes and exports choose differently.
pub struct GroupInputs<'a> {
    pub label: String,
    /// The object whose name the group bears: a route's Service, or the export.
    pub named_after: &'a Metadata,
    /// The object whose annotation gives the additional tags.
    pub tagged_by: &'a Metadata,
    pub service: &'a Service,
    /// The Service ports whose endpoints are targets. None means all.
    pub service_ports: Vec<i32>,
    pub port: i32,
    pub protocol: &'a str,
    pub protocol_version: &'a str,
    pub health_check: Option<&'a HealthCheck>,
}

impl GroupInputs<'_> {
    pub fn build(self, context: Context) -> Built<Group> {
        let Context { owner, objects, controller } = context;
        let Service { metadata: service, spec, .. } = self.service;
        let [family] = &spec.ip_families[..] else {
            return rejected(format!("the Service {} does not have exactly one IP family", service.name));
        };
        let protocol_version =
            Some(self.protocol_version).filter(|version| self.protocol != TCP && !version.is_empty());
        let mut identity_tags = tags_of([
            (key::CLUSTER_NAME, &controller.identity.cluster),
            (key::SERVICE_NAME, &self.named_after.name),
            (key::SERVICE_NAMESPACE, &self.named_after.namespace),
            (key::SOURCE_TYPE, owner.kind.name()),
            (key::PROTOCOL_VERSION, protocol_version.unwrap_or_default()),
        ]);
        if owner.kind != kinds::SERVICE_EXPORT {
            identity_tags.extend(tags_of([(key::ROUTE_NAME, &owner.name), (key::ROUTE_NAMESPACE, &owner.namespace)]));
        }
        let declared_check = self.health_check.cloned().unwrap_or_default();
        Ok(Group {
            label: self.label,
            name_prefix: names::group_prefix(&self.named_after.namespace, &self.named_after.name),
            config: GroupConfig {
                port: self.port,
                protocol: self.protocol.to_owned(),
                ip_address_type: family.to_uppercase(),
                vpc: controller.identity.vpc.clone(),
            },
            protocol_version: protocol_version.map(str::to_owned),
            identity_tags,
            extra_tags: extra_tags(self.tagged_by, context.model()),
            health_check: with_defaults(declared_check.clone(), self.protocol, protocol_version.unwrap_or("HTTP1")),
            declared_check,
            targets: (!service.is_deleting()).then(|| targets(objects, self.service, &self.service_ports)),
            collected_when_unused: false,
        })
    }
}

/// The protocol and its version that a policy asks for, if it does.
pub fn protocols(policy: Option<&GroupSettings>) -> Built<(Option<&str>, Option<&str>)> {
    match policy.map_or((None, None), |policy| (policy.protocol.as_deref(), policy.protocol_version.as_deref())) {
        (Some(TCP), Some(_)) => rejected("its TargetGroupPolicy gives TCP a protocol version"),
        protocols => Ok(protocols),
    }
}

fn with_defaults(declared: HealthCheck, protocol: &str, version: &str) -> HealthCheck {
    // Lattice reads a 0 as "the default".
    let number = |declared: Option<i32>, default| declared.filter(|number| *number != 0).or(Some(default));
    let text = |declared: Option<String>, default: &str| declared.or_else(|| Some(default.to_owned()));
    if protocol == TCP {
        return HealthCheck { enabled: declared.enabled.or(Some(false)), ..declared };
    }
    HealthCheck {
        enabled: declared.enabled.or(Some(version == "HTTP1")),
        protocol: text(declared.protocol, "HTTP"),
        protocol_version: text(declared.protocol_version, if version == "HTTP2" { version } else { "HTTP1" }),
        port: declared.port,
        path: text(declared.path, "/"),
        status_match: text(declared.status_match, "200"),
        interval_seconds: number(declared.interval_seconds, 30),
        timeout_seconds: number(declared.timeout_seconds, 5),
        healthy_threshold_count: number(declared.healthy_threshold_count, 5),
        unhealthy_threshold_count: number(declared.unhealthy_threshold_count, 2),
    }
}

/// Endpoints that are not ready count too: Lattice's health check is what gates them.
fn targets(objects: &Objects, service: &Service, service_ports: &[i32]) -> BTreeSet<Target> {
    let wanted = service.spec.ports.iter().filter(|port| port.port.is_some_and(|port| service_ports.contains(&port)));
    let names: Vec<&str> = wanted.map(|port| port.name.as_deref().unwrap_or_default()).collect();
    let takes_all = service_ports.is_empty() || names.contains(&"");

    let slices = objects.slices.get(&(service.metadata.namespace.clone(), service.metadata.name.clone()));
    let mut targets = BTreeSet::new();
    for slice in slices.into_iter().flatten() {
        let ports =
            slice.ports.iter().filter(|port| takes_all || names.contains(&port.name.as_deref().unwrap_or_default()));
        for port in ports.filter_map(|port| port.port) {
            let staying = slice.endpoints.iter().filter(|endpoint| endpoint.conditions.terminating != Some(true));
            targets.extend(staying.flat_map(|endpoint| &endpoint.addresses).map(|address| Target::new(address, port)));
        }
    }
    targets
}

/// Collects a route's groups as its backendRefs are resolved: one for each Service, whatever the port.
pub struct Backends<'a> {
    pub context: Context<'a>,
    pub route: &'a Route,
    pub groups: Vec<Group>,
    /// The kind and name of each reference that the controller drops.
    pub dropped: BTreeSet<String>,
}

impl<'a> Backends<'a> {
    pub fn new(context: Context<'a>, route: &'a Route) -> Self {
        Self { context, route, groups: Vec::new(), dropped: BTreeSet::new() }
    }

    /// `None` for a reference that the controller drops.
    pub fn resolve(&mut self, reference: &BackendRef) -> Built<Option<Backend>> {
        let namespace = reference.namespace(self.route);
        match (reference.kind(), self.context.objects.services.get(namespace, &reference.name)) {
            ("Service", Some(service)) => self.own(service, reference.port).map(Some),
            ("ServiceImport", _) => self.import(namespace, &reference.name).map(Some),
            (kind, _) if kind == "Service" || self.context.has(Behavior::DropsUnknownBackendKinds) => {
                self.dropped.insert(format!("{kind} {namespace}/{}", reference.name));
                Ok(None)
            }
            (kind, _) => {
                rejected(format!("its backend {} is a {kind}, not a Service or a ServiceImport", reference.name))
            }
        }
    }

    fn own(&mut self, service: &Service, port: Option<i32>) -> Built<Backend> {
        let Metadata { namespace, name, .. } = &service.metadata;
        let policy = policies::for_group(self.context.objects, namespace, ("", "Service", name));
        let (protocol, version) = protocols(policy)?;
        let (protocol, protocol_version) = match self.context.owner.kind {
            kinds::TLS_ROUTE => (TCP, ""),
            kinds::GRPC_ROUTE => (protocol.unwrap_or("HTTP"), "GRPC"),
            _ => (protocol.unwrap_or("HTTP"), version.unwrap_or("HTTP1")),
        };
        let label = format!("{namespace}/{name}");
        let inputs = GroupInputs {
            label: label.clone(),
            named_after: &service.metadata,
            tagged_by: &self.route.metadata,
            service,
            service_ports: port.into_iter().collect(),
            port: DEFAULT_PORT,
            protocol,
            protocol_version,
            health_check: policy.and_then(|policy| policy.health_check.as_ref()),
        };
        let group = inputs.build(self.context)?;
        match self.groups.iter().find(|earlier| earlier.label == label) {
            None => self.groups.push(group),
            Some(earlier) if *earlier == group => {}
            Some(_) => {
                return Err(Refusal::Unstable(format!(
                    "it uses the Service {label} on two ports, which the controller folds into one target group; \
                     give each port a Service of its own"
                )));
            }
        }
        Ok(Backend::Own(label))
    }

    fn import(&self, namespace: &str, name: &str) -> Built<Backend> {
        let label = format!("{namespace}/{name}");
        let context = self.context;
        let import = context.objects.imports.get(namespace, name);
        let is_renamed = names::name_override(context, &self.route.metadata).is_some();
        if import.is_none() && is_renamed && context.has(Behavior::OverrideNeedsImports) {
            return rejected(format!("it overrides its service's name, and the ServiceImport {label} does not exist"));
        }
        let annotation = |key| import.and_then(|import| import.metadata.annotation(key));
        let given = |key| annotation(key).filter(|value| !value.is_empty());
        let trimmed = |key, needs| {
            context.annotation(&import?.metadata, key, needs).map(str::trim).filter(|value| !value.is_empty())
        };

        if let Some(arn) = trimmed(key::TARGET_GROUP_ARN, Behavior::ImportByArn) {
            let search_keys = [key::EXPORT_NAME, key::IMPORT_CLUSTER, key::IMPORT_VPC];
            let also_searches = search_keys.into_iter().any(|key| annotation(key).is_some());
            return match ids_in(arn).pop().filter(|id| arn.starts_with("arn:") && id.starts_with(ids::GROUP)) {
                _ if also_searches => rejected(format!("the ServiceImport {label} names both an ARN and an export")),
                None => rejected(format!("the ServiceImport {label} names {arn:?}, which is not a target group's ARN")),
                Some(id) => Ok(Backend::External(id)),
            };
        }

        let export = trimmed(key::EXPORT_NAME, Behavior::ExportAliases).unwrap_or(name);
        let mut tags = tags_of([
            (key::SOURCE_TYPE, kinds::SERVICE_EXPORT.name()),
            (key::SERVICE_NAMESPACE, namespace),
            (key::SERVICE_NAME, export),
        ]);
        tags.extend(given(key::IMPORT_CLUSTER).map(|cluster| (key::CLUSTER_NAME.to_owned(), cluster.to_owned())));
        let vpc = given(key::IMPORT_VPC).map(str::to_owned);
        Ok(Backend::Import(Import { label, name_prefix: names::group_prefix(namespace, export), tags, vpc }))
    }
}
