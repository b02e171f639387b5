//! The Kubernetes objects that desired state is computed from, and how they are read.

mod gather;
pub mod types;

use std::collections::BTreeMap;

use undrift_core::{
    kubernetes::{Condition, Metadata, Object, ObjectTable},
    model::{Owner, OwnerKind},
};
use undrift_platform::cluster::ControllerDeployment;

use crate::{kinds, model::key};
use types::*;

/// Either the whole cluster, or all that one owner depends on. What is not here does not exist.
#[derive(Default)]
pub struct Objects {
    pub deployments: Vec<ControllerDeployment>,
    pub namespaces: ObjectTable<Bare>,
    pub classes: ObjectTable<GatewayClass>,
    pub gateways: ObjectTable<Gateway>,
    pub routes: BTreeMap<Owner, Route>,
    pub services: ObjectTable<Service>,
    /// By namespace and the name of their Service.
    pub slices: BTreeMap<(String, String), Vec<EndpointSlice>>,
    pub imports: ObjectTable<Bare>,
    pub exports: ObjectTable<ServiceExport>,
    pub networks: ObjectTable<ServiceNetwork>,
    pub group_policies: ObjectTable<TargetGroupPolicy>,
    pub auth_policies: ObjectTable<AuthPolicy>,
    pub log_policies: ObjectTable<AccessLogPolicy>,
    pub vpc_policies: ObjectTable<VpcAssociationPolicy>,
    pub dns_endpoints: ObjectTable<DnsEndpoint>,
}

impl Objects {
    pub fn owners(&self) -> Vec<Owner> {
        let networks = kinds::SERVICE_NETWORK.owners(&self.networks);
        let others = kinds::GATEWAY.owners(&self.gateways).chain(kinds::SERVICE_EXPORT.owners(&self.exports));
        networks.chain(others).chain(self.routes.keys().cloned()).collect()
    }

    /// As if the controller had seen the latest edit of each object. Its objections to earlier ones are dropped.
    pub fn presume_taken_up(&mut self) {
        for Route { metadata, status, .. } in self.routes.values_mut() {
            let own = status.parents.iter().filter(|parent| parent.controller_name == key::CONTROLLER);
            let mut conditions = own.flat_map(|parent| &parent.conditions).peekable();
            if conditions.peek().is_none() || !conditions.all(|condition| condition.is_current(metadata)) {
                let (controller_name, conditions) = (key::CONTROLLER.to_owned(), [accepted(metadata)].into());
                status.parents = [ParentStatus { controller_name, conditions }].into();
            }
        }
        for export in self.exports.all_mut() {
            export.metadata.finalizers.push(EXPORT_FINALIZER.to_owned());
        }
        self.networks.all_mut().for_each(presume_judged);
        self.group_policies.all_mut().for_each(presume_judged);
        self.auth_policies.all_mut().for_each(presume_judged);
        self.log_policies.all_mut().for_each(presume_judged);
        self.vpc_policies.all_mut().for_each(presume_judged);
    }

    fn add_routes(&mut self, kind: OwnerKind, routes: impl IntoIterator<Item = Route>) {
        let keyed = |route: Route| (Owner::new(kind, &route.metadata.namespace, &route.metadata.name), route);
        self.routes.extend(routes.into_iter().map(keyed));
    }

    fn add_slices(&mut self, slices: impl IntoIterator<Item = EndpointSlice>) {
        for mut slice in slices {
            let metadata = slice.metadata.take().unwrap_or_default();
            if let Some(service) = metadata.labels.get(SERVICE_LABEL) {
                self.slices.entry((metadata.namespace.clone(), service.clone())).or_default().push(slice);
            }
        }
    }
}

fn presume_judged<Spec: Default>(Object { metadata, status, .. }: &mut Object<Spec, Conditions>) {
    if !status.conditions.iter().any(|condition| condition.is_current(metadata)) {
        status.conditions = vec![accepted(metadata)];
    }
}

fn accepted(object: &Metadata) -> Condition {
    let (r#type, status, reason) = ("Accepted".to_owned(), "True".to_owned(), "Accepted".to_owned());
    Condition { r#type, status, reason, observed_generation: Some(object.generation), ..Condition::default() }
}
