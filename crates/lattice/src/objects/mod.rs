//! The Kubernetes objects that desired state is computed from, and how they are read.

mod gather;
pub mod types;

use std::collections::BTreeMap;

use undrift_core::{
    kubernetes::{Condition, ObjectTable},
    model::{Owner, OwnerKind},
};
use undrift_platform::cluster::ControllerDeployment;

use crate::kinds;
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

    /// As if the controller had seen the latest edit of each object, and had no new objection.
    pub fn presume_taken_up(&mut self) {
        for route in self.routes.values_mut() {
            for condition in route.status.parents.iter_mut().flat_map(|parent| &mut parent.conditions) {
                condition.observed_generation = Some(route.metadata.generation);
            }
        }
        self.group_policies.all_mut().for_each(presume_judged);
        self.auth_policies.all_mut().for_each(presume_judged);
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

fn presume_judged<Body: Default>(policy: &mut Policy<Body>) {
    let conditions = &mut policy.status.conditions;
    // The CRD's defaults, which say that no controller has looked yet.
    conditions.retain(|condition| condition.status != "Unknown");
    if conditions.is_empty() {
        let (r#type, status, reason) = ("Accepted".to_owned(), "True".to_owned(), "Accepted".to_owned());
        conditions.push(Condition { r#type, status, reason, ..Condition::default() });
    }
    conditions.iter_mut().for_each(|condition| condition.observed_generation = Some(policy.metadata.generation));
}
