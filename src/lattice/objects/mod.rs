//! The Kubernetes objects that desired state is computed from, and how they are read.

mod gather;
pub mod kinds;
pub mod types;

use std::collections::BTreeMap;

use crate::{
    cluster::{Deployment, Table},
    owner::{Owner, OwnerKind},
};
use types::*;

/// Either the whole cluster, or all that one owner leans on. What is not here does not exist.
#[derive(Default)]
pub struct Objects {
    pub deployments: Vec<Deployment>,
    pub namespaces: Table<Bare>,
    pub classes: Table<GatewayClass>,
    pub gateways: Table<Gateway>,
    pub routes: BTreeMap<Owner, Route>,
    pub services: Table<Service>,
    /// By namespace and the name of their Service.
    pub slices: BTreeMap<(String, String), Vec<EndpointSlice>>,
    pub imports: Table<Bare>,
    pub exports: Table<ServiceExport>,
    pub networks: Table<ServiceNetwork>,
    pub group_policies: Table<TargetGroupPolicy>,
    pub auth_policies: Table<AuthPolicy>,
    pub log_policies: Table<AccessLogPolicy>,
    pub vpc_policies: Table<VpcAssociationPolicy>,
    pub dns_endpoints: Table<DnsEndpoint>,
}

impl Objects {
    pub fn owners(&self) -> Vec<Owner> {
        let networks = self.networks.owners(OwnerKind::ServiceNetwork);
        let others = self.gateways.owners(OwnerKind::Gateway).chain(self.exports.owners(OwnerKind::ServiceExport));
        networks.chain(others).chain(self.routes.keys().cloned()).collect()
    }

    fn add_routes(&mut self, kind: OwnerKind, routes: impl IntoIterator<Item = Route>) {
        let keyed = |route: Route| (Owner::new(kind, &route.metadata.namespace, &route.metadata.name), route);
        self.routes.extend(routes.into_iter().map(keyed));
    }

    fn add_slices(&mut self, slices: impl IntoIterator<Item = EndpointSlice>) {
        for mut slice in slices {
            let metadata = std::mem::take(&mut slice.metadata);
            if let Some(service) = metadata.labels.get(SERVICE_LABEL) {
                self.slices.entry((metadata.namespace.clone(), service.clone())).or_default().push(slice);
            }
        }
    }
}
