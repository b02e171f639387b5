//! A route's service and listeners.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use undrift_core::kubernetes::Condition;

use super::{
    Behavior, BuildOutput, Built, Certificate, Context, Desired, DnsRecords, Listener, Refusal, Service,
    ServiceReferences, attachment::Attachment, group::Backends, names, policies, rejected, rules, tags::extra_tags,
};
use crate::{
    kinds,
    model::{Action, key},
    objects::types::{GatewayListener, Route},
};

const PASSTHROUGH: &str = "TLS_PASSTHROUGH";
/// The reasons in a route's status after which the controller writes nothing.
const FATAL_REASONS: [&str; 5] = [
    "UnsupportedValue",
    "CertificateNotFound",
    "InvalidExternalTargetGroup",
    "ConflictingServiceImportAnnotations",
    "ExternalTargetGroupNotFound",
];

pub fn build(context: Context<'_>) -> Built<BuildOutput<'_>> {
    let is_known_kind = context.owner.kind != kinds::TLS_ROUTE || context.has(Behavior::TlsRoutes);
    let route = context.objects.routes.get(context.owner).filter(|_| is_known_kind).ok_or(Refusal::NotOurs)?;
    let attachment = Attachment::of(context, route)?;
    Refusal::if_deleting(&route.metadata)?;
    let controller_active_at = last_pass(route)?;
    policies::taken_up(context.objects, context.owner)?;
    attachment.check()?;
    let hostname = route.spec.hostnames.first();
    if context.owner.kind == kinds::TLS_ROUTE && hostname.is_none() {
        return rejected("a TLSRoute needs a hostname");
    }

    let standalone = attachment.is_standalone()?;
    let takeover_from = context.annotation(&route.metadata, key::TAKEOVER, Behavior::Takeover);
    let mut backends = Backends::new(context, route);
    let service = Service {
        name: names::service(context, &route.metadata)?,
        route_tags: names::route_tags(context.owner),
        extra_tags: extra_tags(&route.metadata, context.model()),
        custom_domain: hostname.cloned(),
        certificate: certificate(&attachment, hostname.filter(|_| context.has(Behavior::CertificateDiscovery))),
        takeover_from: takeover_from.filter(|from| !from.is_empty()).map(str::to_owned),
        listeners: listeners(&attachment, &mut backends)?,
        networks: if standalone { BTreeSet::new() } else { attachment.networks() },
        standalone,
        policies: policies::of_service_or_network(context.objects, context.owner, context.model()),
        references: references(context, route),
    };
    let Backends { groups, dropped: dropped_backends, .. } = backends;
    let desired = Desired { service: Some(service), groups, dropped_backends, ..context.empty_desired() };
    Ok(BuildOutput { object: &route.metadata, desired, controller_active_at })
}

/// When the controller last began a pass, provided that it has seen this generation and went on.
fn last_pass(route: &Route) -> Built<Option<Timestamp>> {
    let parents = route.status.parents.iter().filter(|parent| parent.controller_name == key::CONTROLLER);
    let conditions: Vec<&Condition> = parents.flat_map(|parent| &parent.conditions).collect();
    if conditions.is_empty() || !conditions.iter().all(|condition| condition.is_current(&route.metadata)) {
        return Err(Refusal::not_taken_up(&route.metadata));
    }
    let is_fatal =
        |condition: &&&Condition| condition.status == "False" && FATAL_REASONS.contains(&condition.reason.as_str());
    match conditions.iter().find(is_fatal) {
        Some(condition) => rejected(format!("{} ({})", condition.reason, condition.message)),
        None => Ok(conditions.iter().filter_map(|condition| condition.last_transition_time).max()),
    }
}

fn certificate(attachment: &Attachment, to_discover: Option<&String>) -> Certificate {
    let listeners = attachment.certificate_listeners().into_iter();
    let mut terminating = listeners.filter(|listener| listener.tls_mode() == Some("Terminate")).peekable();
    let discovery = to_discover.filter(|_| terminating.peek().is_some());
    match terminating.find_map(|listener| listener.tls.as_ref()?.options.get(key::CERTIFICATE)) {
        Some(arn) if arn.is_empty() => Certificate::None,
        Some(arn) => Certificate::Arn(arn.clone()),
        None => discovery.cloned().map_or(Certificate::None, Certificate::Discover),
    }
}

fn listeners(attachment: &Attachment, backends: &mut Backends) -> Built<Vec<Listener>> {
    let mut protocols = BTreeMap::new();
    for listener in attachment.listeners()? {
        let GatewayListener { name, port, .. } = listener;
        let protocol = match (listener.protocol.as_str(), listener.tls_mode()) {
            ("HTTP", _) => "HTTP",
            ("HTTPS", _) => "HTTPS",
            ("TLS", Some("Passthrough")) => PASSTHROUGH,
            _ => return rejected(format!("the Gateway's listener {name} is not HTTP, HTTPS or TLS passthrough")),
        };
        // The controller finds a listener by its port, so the first protocol keeps it.
        let first = *protocols.entry(*port).or_insert(protocol);
        if (first == PASSTHROUGH) != (protocol == PASSTHROUGH) {
            return rejected(format!("port {port} is wanted both with and without TLS passthrough"));
        }
    }

    let listener = |(port, protocol)| {
        let (default_action, rules) = match protocol {
            PASSTHROUGH => (rules::passthrough(backends)?, Vec::new()),
            _ => (Action::FixedResponse(404), rules::build(backends)?),
        };
        let name = names::listener(&backends.route.metadata, port, protocol);
        Ok(Listener { name, port, protocol: protocol.to_owned(), default_action, rules })
    };
    protocols.into_iter().map(listener).collect()
}

fn references(context: Context, route: &Route) -> ServiceReferences {
    let metadata = &route.metadata;
    let endpoint = (context.objects.dns_endpoints.get(&metadata.namespace, &route.dns_endpoint_name()))
        .filter(|_| !route.spec.hostnames.is_empty())
        .filter(|endpoint| endpoint.metadata.owner_references.iter().any(|owner| owner.uid == metadata.uid));
    ServiceReferences {
        route_uid: metadata.uid.clone(),
        arn: metadata.annotation(key::SERVICE_ARN).map(str::to_owned),
        dns_name: metadata.annotation(key::DOMAIN_NAME).map(str::to_owned),
        dns_endpoint: endpoint.map(|endpoint| DnsRecords {
            name: endpoint.metadata.name.clone(),
            uid: endpoint.metadata.uid.clone(),
            endpoints: endpoint.spec.endpoints.clone(),
        }),
    }
}
