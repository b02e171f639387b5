//! A ServiceExport's target groups.

use super::{
    Behavior, BuildOutput, Built, Context, Desired, Group, Refusal,
    group::{DEFAULT_PORT, GroupInputs, TCP, protocols},
    policies, rejected,
};
use crate::{
    kinds,
    model::{key, tag},
    objects::types::{EXPORT_FINALIZER, ServiceExport},
};

pub fn build(context: Context<'_>) -> Built<BuildOutput<'_>> {
    let Context { owner, objects, .. } = context;
    let is_for_lattice =
        |export: &&ServiceExport| export.metadata.annotation(key::FEDERATION) == Some("amazon-vpc-lattice");
    let export = objects.exports.get(&owner.namespace, &owner.name).filter(is_for_lattice).ok_or(Refusal::NotOurs)?;
    Refusal::if_deleting(&export.metadata)?;
    // An export has no status, so its finalizer is the only sign of the controller.
    if !export.metadata.finalizers.iter().any(|finalizer| finalizer == EXPORT_FINALIZER) {
        return Err(Refusal::Pending("the controller has not taken it up yet".to_owned()));
    }
    let service_name = if context.has(Behavior::ExportAliases) { export.service_name() } else { &owner.name };
    let Some(service) = objects.services.get(&owner.namespace, service_name) else {
        return rejected(format!("the Service {service_name} does not exist"));
    };

    let target = (kinds::EXPORT.group(), "ServiceExport", owner.name.as_str());
    let policy = policies::for_group(objects, &owner.namespace, target);
    let exported_ports = if context.has(Behavior::ExportedPorts) { &export.spec.exported_ports[..] } else { &[] };
    let (protocol, version) = match protocols(policy)? {
        _ if !exported_ports.is_empty() && !context.has(Behavior::ExportedPortProtocolFromPolicy) => (None, None),
        declared => declared,
    };
    // The controller looks at the Service that bears the export's name, even if another is exported.
    let service_policy = (objects.services.get(&owner.namespace, &owner.name))
        .filter(|_| context.has(Behavior::ExportHealthCheckFromService))
        .and_then(|_| policies::for_group(objects, &owner.namespace, ("", "Service", &owner.name)));
    let health_check = [service_policy, policy].into_iter().flatten().find_map(|policy| policy.health_check.as_ref());

    let group = |port, service_ports, route_type: &str| {
        let (default_protocol, default_version) = match route_type {
            "HTTP" => ("HTTP", "HTTP1"),
            "GRPC" => ("HTTP", "GRPC"),
            "TLS" => (TCP, ""),
            other => return rejected(format!("it exports a port with the route type {other:?}")),
        };
        let inputs = GroupInputs {
            label: format!("{route_type}:{port}"),
            named_after: &export.metadata,
            tagged_by: &export.metadata,
            service,
            service_ports,
            port,
            protocol: protocol.unwrap_or(default_protocol),
            protocol_version: version.unwrap_or(default_version),
            health_check,
        };
        inputs.build(context)
    };

    let mut groups: Vec<Group> = Vec::new();
    for exported in exported_ports {
        let mut group = group(exported.port, vec![exported.port], &exported.route_type)?;
        if !context.has(Behavior::TagsExportedPortWithVersion) {
            group.identity_tags.insert(key::PROTOCOL_VERSION.to_owned(), exported.route_type.clone());
        }
        let is_same = |earlier: &Group| earlier.config == group.config && earlier.identity_tags == group.identity_tags;
        if !groups.iter().any(is_same) {
            // The collector compares every group with the first entry alone, and goes by the tag for its version.
            let is_mistagged = tag(&group.identity_tags, key::PROTOCOL_VERSION)
                != group.protocol_version.as_deref().unwrap_or_default();
            groups.push(Group { collected_when_unused: is_mistagged || !groups.is_empty(), ..group });
        }
    }
    if groups.is_empty() {
        let listed = export.metadata.annotation(key::EXPORTED_PORTS).unwrap_or_default().split(',');
        groups.push(group(DEFAULT_PORT, listed.filter_map(|port| port.parse().ok()).collect(), "HTTP")?);
    }
    let desired = Desired { groups, ..context.empty_desired() };
    Ok(BuildOutput { object: &export.metadata, desired, controller_active_at: None })
}
