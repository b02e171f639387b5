//! Reads objects: all of them for a sweep, or only those that one owner depends on.

use std::collections::{BTreeMap, BTreeSet};

use futures::{future::try_join_all, try_join};
use serde::de::DeserializeOwned;
use serde_json::Value;
use undrift_core::{
    digest,
    failure::Result,
    kubernetes::{Kind, Metadata, is_name, of_kind},
    model::Owner,
};
use undrift_platform::cluster::{Cluster, ControllerDeployment, MissingKinds, Search};

use super::{Objects, types::*};
use crate::{controller::PROFILE, kinds};

type Names<'a> = BTreeSet<(&'a str, &'a str)>;

impl Objects {
    pub async fn of_cluster(cluster: &Cluster, controller_namespace: &str) -> Result<Self> {
        let (cluster, missing) = &cluster.noting_missing_kinds();
        let mut objects = Self::default();
        // Owners first, so that the objects they depend on are at least as fresh as they are.
        for kind in kinds::ROUTES {
            objects.add_routes(kind, all(cluster, kinds::object_of(kind)).await?);
        }
        objects.exports.add(all(cluster, &kinds::EXPORT).await?);
        objects.gather_networks(cluster).await?;
        let (deployments, namespaces, services, slices, imports, group_policies, dns_endpoints) = try_join!(
            cluster.controllers(&PROFILE, controller_namespace, Search::Full),
            all(cluster, &kinds::NAMESPACE),
            all(cluster, &Kind::SERVICE),
            all(cluster, &kinds::SLICE),
            all(cluster, &kinds::IMPORT),
            all(cluster, &kinds::GROUP_POLICY),
            all(cluster, &kinds::DNS_ENDPOINT),
        )?;
        objects.deployments = deployments;
        objects.namespaces.add(namespaces);
        objects.services.add(services);
        objects.add_slices(slices);
        objects.imports.add(imports);
        objects.group_policies.add(group_policies);
        objects.dns_endpoints.add(dns_endpoints);
        objects.unless_incomplete(missing)
    }

    pub async fn of_owner(cluster: &Cluster, controller_namespace: &str, owner: &Owner) -> Result<Self> {
        let (cluster, missing) = &cluster.noting_missing_kinds();
        let mut objects = Self::default();
        let gathering = async {
            match owner.kind {
                kinds::SERVICE_NETWORK | kinds::GATEWAY => objects.gather_networks(cluster).await,
                kinds::SERVICE_EXPORT => objects.gather_export(cluster, owner).await,
                kinds::HTTP_ROUTE | kinds::GRPC_ROUTE | kinds::TLS_ROUTE => objects.gather_route(cluster, owner).await,
                _ => Ok(()),
            }
        };
        let controllers = cluster.controllers(&PROFILE, controller_namespace, Search::Quick);
        (objects.deployments, ()) = try_join!(controllers, gathering)?;
        objects.unless_incomplete(missing)
    }

    /// Only the objects that a route's rules are built from.
    pub async fn of_rules(cluster: &Cluster, Owner { kind, namespace, name }: &Owner) -> Result<Self> {
        let mut objects = Self::default();
        if let Some(route) = cluster.get::<Route>(kinds::object_of(*kind), namespace, name).await? {
            let (services, imports) = (backends(&route, "Service"), backends(&route, "ServiceImport"));
            let (imports, ()) =
                try_join!(each(cluster, &kinds::IMPORT, &imports), objects.gather_services(cluster, &services))?;
            objects.imports.add(imports);
            objects.add_routes(*kind, [route]);
        }
        Ok(objects)
    }

    /// A digest of the versions of what `of_rules` reads, which `of_owner` reads too. `None` without the route.
    pub fn rule_sources(&self, owner: &Owner) -> Option<String> {
        let backends = self.services.all().map(AsRef::as_ref).chain(self.imports.all().map(AsRef::as_ref));
        let policies = self.group_policies.all().map(AsRef::as_ref);
        let all = backends.chain(policies).chain([&self.routes.get(owner)?.metadata]);
        Some(digest::text(&Vec::from_iter(all.map(|it: &Metadata| (&it.uid, &it.resource_version)))))
    }

    fn unless_incomplete(self, missing: &MissingKinds) -> Result<Self> {
        if self.deployments.iter().any(ControllerDeployment::is_running) {
            missing.check(&kinds::REQUIRED, PROFILE.name)?;
        }
        Ok(self)
    }

    /// Objects as they would be read from a cluster that holds exactly `documents`.
    pub fn from_documents(documents: &[Value]) -> serde_json::Result<Self> {
        let mut objects = Self { deployments: PROFILE.among(documents)?, ..Self::default() };
        for kind in kinds::ROUTES {
            objects.add_routes(kind, of_kind(documents, kind.name())?);
        }
        objects.namespaces.add(of_kind(documents, "Namespace")?);
        objects.classes.add(of_kind(documents, "GatewayClass")?);
        objects.gateways.add(of_kind(documents, "Gateway")?);
        objects.services.add(of_kind(documents, "Service")?);
        objects.add_slices(of_kind(documents, "EndpointSlice")?);
        objects.imports.add(of_kind(documents, "ServiceImport")?);
        objects.exports.add(of_kind(documents, "ServiceExport")?);
        objects.networks.add(of_kind(documents, "ServiceNetwork")?);
        objects.group_policies.add(of_kind(documents, "TargetGroupPolicy")?);
        objects.auth_policies.add(of_kind(documents, "IAMAuthPolicy")?);
        objects.log_policies.add(of_kind(documents, "AccessLogPolicy")?);
        objects.vpc_policies.add(of_kind(documents, "VpcAssociationPolicy")?);
        objects.dns_endpoints.add(of_kind(documents, "DNSEndpoint")?);
        Ok(objects)
    }

    /// Gateways in any namespace can share a network, so all are read. There are few.
    async fn gather_networks(&mut self, cluster: &Cluster) -> Result<()> {
        let (classes, gateways, networks, auth_policies, log_policies, vpc_policies) = try_join!(
            all(cluster, &kinds::CLASS),
            all(cluster, &Kind::GATEWAY),
            all(cluster, &kinds::NETWORK),
            all(cluster, &kinds::AUTH_POLICY),
            all(cluster, &kinds::LOG_POLICY),
            all(cluster, &kinds::VPC_POLICY),
        )?;
        self.classes.add(classes);
        self.gateways.add(gateways);
        self.networks.add(networks);
        self.auth_policies.add(auth_policies);
        self.log_policies.add(log_policies);
        self.vpc_policies.add(vpc_policies);
        Ok(())
    }

    async fn gather_export(&mut self, cluster: &Cluster, owner: &Owner) -> Result<()> {
        let (namespace, name) = (owner.namespace.as_str(), owner.name.as_str());
        let Some(export) = cluster.get::<ServiceExport>(&kinds::EXPORT, namespace, name).await? else { return Ok(()) };
        let services = Names::from([(namespace, export.service_name()), (namespace, name)]);
        self.gather_backends(cluster, &services).await?;
        self.exports.add([export]);
        Ok(())
    }

    async fn gather_route(&mut self, cluster: &Cluster, owner: &Owner) -> Result<()> {
        let Owner { kind, namespace, name } = owner;
        let (route, classes, namespaces, auth_policies, log_policies) = try_join!(
            cluster.get::<Route>(kinds::object_of(*kind), namespace, name),
            all(cluster, &kinds::CLASS),
            cluster.get(&kinds::NAMESPACE, "", namespace),
            cluster.list(&kinds::AUTH_POLICY, namespace, None),
            cluster.list(&kinds::LOG_POLICY, namespace, None),
        )?;
        let Some(route) = route else { return Ok(()) };

        let parents = route.spec.parent_refs.iter().map(|parent| parent.gateway(&route)).chain(route.sticky_parents());
        let (services, imports) = (backends(&route, "Service"), backends(&route, "ServiceImport"));
        let parents = parents.collect();
        // The controller makes one only for a custom domain.
        let dns_name = route.dns_endpoint_name();
        let dns_names = Names::from_iter(route.spec.hostnames.iter().map(|_| (namespace.as_str(), dns_name.as_str())));
        let (gateways, imports, dns_endpoint, ()) = try_join!(
            each(cluster, &Kind::GATEWAY, &parents),
            each(cluster, &kinds::IMPORT, &imports),
            each(cluster, &kinds::DNS_ENDPOINT, &dns_names),
            self.gather_backends(cluster, &services),
        )?;
        self.classes.add(classes);
        self.namespaces.add(namespaces);
        self.auth_policies.add(auth_policies);
        self.log_policies.add(log_policies);
        self.gateways.add(gateways);
        self.imports.add(imports);
        self.dns_endpoints.add(dns_endpoint);
        self.add_routes(*kind, [route]);
        Ok(())
    }

    async fn gather_backends(&mut self, cluster: &Cluster, services: &Names<'_>) -> Result<()> {
        let mut by_namespace = BTreeMap::<&str, Vec<&str>>::new();
        for (namespace, name) in services.iter().filter(|(_, name)| is_label_value(name)) {
            by_namespace.entry(namespace).or_default().push(name);
        }
        let slices = by_namespace.iter().map(async |(namespace, names)| {
            cluster.list(&kinds::SLICE, namespace, Some(&format!("{SERVICE_LABEL} in ({})", names.join(",")))).await
        });
        let (slices, ()) = try_join!(try_join_all(slices), self.gather_services(cluster, services))?;
        self.add_slices(slices.into_iter().flatten());
        Ok(())
    }

    async fn gather_services(&mut self, cluster: &Cluster, services: &Names<'_>) -> Result<()> {
        let namespaces: BTreeSet<&str> = services.iter().map(|(namespace, _)| *namespace).collect();
        let (found, policies) = try_join!(
            each(cluster, &Kind::SERVICE, services),
            try_join_all(namespaces.iter().map(|namespace| cluster.list(&kinds::GROUP_POLICY, namespace, None))),
        )?;
        self.services.add(found);
        self.group_policies.add(policies.into_iter().flatten());
        Ok(())
    }
}

fn backends<'r>(route: &'r Route, kind: &str) -> Names<'r> {
    let refs = route.backend_refs().filter(|backend| backend.kind() == kind);
    refs.map(|backend| (backend.namespace(route), backend.name.as_str())).collect()
}

/// A backendRef may hold any text. What no Service can be called has no slices.
fn is_label_value(name: &str) -> bool {
    name.len() <= 63 && is_name(name) && name.ends_with(|last: char| last.is_ascii_alphanumeric())
}

async fn all<T: DeserializeOwned>(cluster: &Cluster, kind: &Kind) -> Result<Vec<T>> {
    cluster.list(kind, "", None).await
}

async fn each<T: DeserializeOwned>(cluster: &Cluster, kind: &Kind, names: &Names<'_>) -> Result<Vec<T>> {
    let found = try_join_all(names.iter().map(|(namespace, name)| cluster.get(kind, namespace, name))).await?;
    Ok(found.into_iter().flatten().collect())
}
