//! The parts that all Kubernetes objects share, cut down to the fields that we read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use crate::owner::OwnerKind;

pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
pub const LATTICE_API: &str = "application-networking.k8s.aws/v1alpha1";

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub api_version: &'static str,
    pub plural: &'static str,
    /// Defined by a CRD, which may not be installed.
    pub custom: bool,
}

impl Kind {
    pub const SERVICE: Self = Self::built_in("v1", "services");
    pub const DEPLOYMENT: Self = Self::built_in("apps/v1", "deployments");
    pub const EVENT: Self = Self::built_in("v1", "events");
    pub const GATEWAY: Self = Self::custom(GATEWAY_API, "gateways");
    pub const HTTP_ROUTE: Self = Self::custom(GATEWAY_API, "httproutes");
    pub const GRPC_ROUTE: Self = Self::custom(GATEWAY_API, "grpcroutes");
    pub const TLS_ROUTE: Self = Self::custom(GATEWAY_API, "tlsroutes");
    pub const EXPORT: Self = Self::custom(LATTICE_API, "serviceexports");
    pub const NETWORK: Self = Self::custom(LATTICE_API, "servicenetworks");
    pub const ACCELERATOR: Self = Self::custom("aga.k8s.aws/v1beta1", "globalaccelerators");
    pub const NODE_CLAIM: Self = Self::custom("karpenter.sh/v1", "nodeclaims");

    /// `None` for an owner that is no Kubernetes object.
    pub fn of(owner: OwnerKind) -> Option<&'static Self> {
        Some(match owner {
            OwnerKind::Cluster | OwnerKind::Stack => return None,
            OwnerKind::NodeClaim => &Self::NODE_CLAIM,
            OwnerKind::ServiceNetwork => &Self::NETWORK,
            OwnerKind::Gateway => &Self::GATEWAY,
            OwnerKind::ServiceExport => &Self::EXPORT,
            OwnerKind::HttpRoute => &Self::HTTP_ROUTE,
            OwnerKind::GrpcRoute => &Self::GRPC_ROUTE,
            OwnerKind::TlsRoute => &Self::TLS_ROUTE,
            OwnerKind::GlobalAccelerator => &Self::ACCELERATOR,
        })
    }

    pub const fn built_in(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural, custom: false }
    }

    pub const fn custom(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural, custom: true }
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(super) fn path(&self, namespace: &str) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }
}

/// Gives each struct Kubernetes' spelling of its fields, and lets any of them be absent.
macro_rules! lenient {
    ($($item:item)*) => {
        $(#[derive(Debug, Default, serde::Deserialize)] #[serde(default, rename_all = "camelCase")] $item)*
    };
}
pub(crate) use lenient;

/// The objects of one kind among `documents`, which hold several.
pub fn of_kind<T: DeserializeOwned>(documents: &[Value], kind: &str) -> serde_json::Result<Vec<T>> {
    documents.iter().filter(|document| document["kind"] == kind).map(T::deserialize).collect()
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default, Status: Default = Ignored> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
pub struct Ignored {}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "annotations")]
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// Drops kubectl's copy of the whole object, which would double a sweep's memory.
fn annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let annotations: BTreeMap<String, String> = null_as_default(deserializer)?;
    // A map that is emptied in place keeps its node.
    Ok(annotations.into_iter().filter(|(key, _)| key != "kubectl.kubernetes.io/last-applied-configuration").collect())
}

/// Go writes an empty list as `null`.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub uid: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    pub fn is_current(&self, object: &Metadata) -> bool {
        self.observed_generation == Some(object.generation)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let meets = |requirement: &Requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(meets)
    }
}
