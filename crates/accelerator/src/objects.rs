//! GlobalAccelerator objects and what they refer to, cut down to the fields that we read.

use std::collections::{BTreeMap, BTreeSet};

use futures::{future::try_join_all, try_join};
use serde_json::Value;
use undrift_core::{
    failure::Result,
    kubernetes::{Condition, Kind, Object, ObjectTable, is_name, of_kind},
    lenient,
    model::KindInfo,
};
use undrift_platform::cluster::Cluster;

use crate::model::Tags;

const INGRESS: Kind = Kind::built_in("networking.k8s.io/v1", "ingresses");

pub const ACCELERATOR: Kind = Kind::custom("aga.k8s.aws/v1beta1", "globalaccelerators");

undrift_core::owner_kinds! {
    pub const GLOBAL_ACCELERATOR = KindInfo::repaired(20, "GlobalAccelerator", ACCELERATOR);
}

undrift_core::object!(GlobalAccelerator, Spec, Status);
/// A Service, an Ingress or a Gateway. No field that we read means two things among them.
pub type Backend = Object<BackendSpec, BackendStatus>;
pub type ReferenceGrant = Object<GrantSpec>;

lenient! {
    pub struct Spec {
        pub name: Option<String>,
        pub ip_address_type: Option<String>,
        pub ip_addresses: Vec<String>,
        pub tags: Tags,
        pub listeners: Vec<ListenerSpec>,
    }

    pub struct ListenerSpec {
        pub protocol: Option<String>,
        pub port_ranges: Option<Vec<PortRange>>,
        pub client_affinity: Option<String>,
        pub endpoint_groups: Vec<GroupSpec>,
    }

    pub struct PortRange {
        pub from_port: i32,
        pub to_port: i32,
    }

    pub struct GroupSpec {
        pub region: Option<String>,
        pub traffic_dial_percentage: Option<u8>,
        pub port_overrides: Vec<PortOverride>,
        pub endpoints: Vec<EndpointSpec>,
    }

    pub struct PortOverride {
        pub listener_port: i32,
        pub endpoint_port: i32,
    }

    pub struct EndpointSpec {
        pub r#type: String,
        #[serde(rename = "endpointID")]
        pub endpoint_id: String,
        pub name: String,
        pub namespace: Option<String>,
        pub weight: Option<i32>,
        #[serde(rename = "clientIPPreservationEnabled")]
        pub preserves_client_ip: Option<bool>,
    }

    pub struct Status {
        pub observed_generation: Option<i64>,
        #[serde(rename = "acceleratorARN")]
        pub accelerator_arn: Option<String>,
        pub dns_name: Option<String>,
        pub ip_sets: Vec<IpSet>,
        pub conditions: Vec<Condition>,
    }

    pub struct IpSet {
        pub ip_addresses: Vec<String>,
    }

    pub struct BackendSpec {
        pub r#type: String,
        pub listeners: Vec<ProtocolPort>,
    }

    pub struct ProtocolPort {
        pub protocol: String,
        pub port: i32,
    }

    pub struct BackendStatus {
        pub load_balancer: LoadBalancerStatus,
        pub addresses: Vec<Address>,
    }

    pub struct LoadBalancerStatus {
        pub ingress: Vec<Frontend>,
    }

    pub struct Frontend {
        pub hostname: String,
        pub ports: Vec<ProtocolPort>,
    }

    pub struct Address {
        pub r#type: String,
        pub value: String,
    }

    pub struct GrantSpec {
        pub from: Vec<GrantPeer>,
        pub to: Vec<GrantPeer>,
    }

    pub struct GrantPeer {
        pub group: String,
        pub kind: String,
        pub namespace: String,
        pub name: Option<String>,
    }
}

/// What an endpoint names: a kind, a namespace and a name, or `EndpointID`, nothing and the id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Reference {
    pub fn is_literal(&self) -> bool {
        self.kind == "EndpointID"
    }

    pub fn kubernetes_kind(&self) -> Option<&'static Kind> {
        match self.kind.as_str() {
            "Service" => Some(&Kind::SERVICE),
            "Ingress" => Some(&INGRESS),
            "Gateway" => Some(&Kind::GATEWAY),
            _ => None,
        }
    }
}

impl GlobalAccelerator {
    pub fn endpoints(&self) -> impl DoubleEndedIterator<Item = &EndpointSpec> {
        self.spec.listeners.iter().flat_map(|listener| &listener.endpoint_groups).flat_map(|group| &group.endpoints)
    }

    /// As if the controller had seen the latest edit. Its objections to an earlier one are dropped.
    pub fn presume_taken_up(&mut self) {
        if self.status.observed_generation.replace(self.metadata.generation) != Some(self.metadata.generation) {
            self.status.conditions.clear();
        }
    }

    pub fn reference(&self, endpoint: &EndpointSpec) -> Reference {
        let (namespace, name) = match endpoint.r#type.as_str() {
            "EndpointID" => ("", &endpoint.endpoint_id),
            _ => (endpoint.namespace.as_deref().unwrap_or(&self.metadata.namespace), &endpoint.name),
        };
        Reference { kind: endpoint.r#type.clone(), namespace: namespace.to_owned(), name: name.clone() }
    }

    /// The one endpoint whose ports a listener that leaves them out is given.
    pub fn discovers_from(&self) -> Option<Reference> {
        let [listener] = &self.spec.listeners[..] else { return None };
        let [GroupSpec { endpoints, .. }] = &listener.endpoint_groups[..] else { return None };
        let [endpoint] = &endpoints[..] else { return None };
        (listener.protocol.is_none() || listener.port_ranges.is_none()).then(|| self.reference(endpoint))
    }
}

/// What a GlobalAccelerator refers to. What is not here does not exist.
#[derive(Default)]
pub struct Surroundings {
    pub backends: BTreeMap<Reference, Backend>,
    pub grants: ObjectTable<ReferenceGrant>,
}

impl Surroundings {
    pub async fn of(cluster: &Cluster, accelerator: &GlobalAccelerator) -> Result<Self> {
        let references = accelerator.endpoints().map(|endpoint| accelerator.reference(endpoint));
        let references: BTreeSet<Reference> = references.filter(|reference| is_name(&reference.namespace)).collect();
        let namespaces = references.iter().map(|reference| reference.namespace.clone());
        let elsewhere: BTreeSet<String> = namespaces.filter(|other| *other != accelerator.metadata.namespace).collect();
        let get = async |reference: Reference| {
            let Some(kind) = reference.kubernetes_kind() else { return Ok(None) };
            Ok(cluster.get(kind, &reference.namespace, &reference.name).await?.map(|backend| (reference, backend)))
        };
        let (backends, grants) = try_join!(
            try_join_all(references.into_iter().map(get)),
            try_join_all(elsewhere.iter().map(|namespace| cluster.list(&Kind::GRANT, namespace, None))),
        )?;
        Ok(Self { backends: backends.into_iter().flatten().collect(), grants: grants.into_iter().flatten().collect() })
    }

    /// All that any accelerator could refer to.
    pub async fn of_cluster(cluster: &Cluster) -> Result<Self> {
        let mut backends = BTreeMap::new();
        for (name, kind) in [("Service", &Kind::SERVICE), ("Ingress", &INGRESS), ("Gateway", &Kind::GATEWAY)] {
            backends.extend(by_reference(name, cluster.list(kind, "", None).await?));
        }
        Ok(Self { backends, grants: cluster.list(&Kind::GRANT, "", None).await?.into_iter().collect() })
    }

    /// As they would be read from a cluster that holds exactly `documents`.
    pub fn from_documents(documents: &[Value]) -> serde_json::Result<Self> {
        let mut backends = BTreeMap::new();
        for kind in ["Service", "Ingress", "Gateway"] {
            backends.extend(by_reference(kind, of_kind(documents, kind)?));
        }
        Ok(Self { backends, grants: of_kind(documents, "ReferenceGrant")?.into_iter().collect() })
    }
}

fn by_reference(kind: &str, backends: Vec<Backend>) -> impl Iterator<Item = (Reference, Backend)> {
    backends.into_iter().map(move |backend| {
        let (namespace, name) = (backend.metadata.namespace.clone(), backend.metadata.name.clone());
        (Reference { kind: kind.to_owned(), namespace, name }, backend)
    })
}
