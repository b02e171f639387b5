//! The Kubernetes objects that desired state is computed from, and how they are read.

mod gather;
pub mod kinds;
pub mod types;

use std::collections::BTreeMap;

use crate::{
    cluster::Object,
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

/// Objects of one kind, by namespace and name.
pub struct Table<T>(BTreeMap<String, BTreeMap<String, T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Spec: Default, Status: Default> Table<Object<Spec, Status>> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object<Spec, Status>> {
        self.0.get(namespace)?.get(name)
    }

    pub fn in_namespace<'t>(
        &'t self,
        namespace: &str,
    ) -> impl Iterator<Item = &'t Object<Spec, Status>> + use<'t, Spec, Status> {
        self.0.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object<Spec, Status>> {
        self.0.values().flat_map(BTreeMap::values)
    }

    fn owners(&self, kind: OwnerKind) -> impl Iterator<Item = Owner> {
        self.all().map(move |object| Owner::new(kind, &object.metadata.namespace, &object.metadata.name))
    }

    fn add(&mut self, objects: impl IntoIterator<Item = Object<Spec, Status>>) {
        for object in objects {
            self.0.entry(object.metadata.namespace.clone()).or_default().insert(object.metadata.name.clone(), object);
        }
    }
}
