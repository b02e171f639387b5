//! Where each kind of object lives in the Kubernetes API.

use crate::owner::OwnerKind;

pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
pub const LATTICE_API: &str = "application-networking.k8s.aws/v1alpha1";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    /// The one that is tried first.
    api_version: &'static str,
    /// Versions of the same group in which the fields that we read are the same.
    other_versions: &'static [&'static str],
    pub plural: &'static str,
    /// Defined by a CRD, which may not be installed.
    pub custom: bool,
}

impl Kind {
    pub const SERVICE: Self = Self::built_in("v1", "services");
    pub const CONFIG_MAP: Self = Self::built_in("v1", "configmaps");
    pub const DEPLOYMENT: Self = Self::built_in("apps/v1", "deployments");
    pub const EVENT: Self = Self::built_in("v1", "events");
    pub const CLASS: Self = Self::custom(GATEWAY_API, "gatewayclasses").also_in(&["v1beta1", "v1alpha2"]);
    pub const GATEWAY: Self = Self::custom(GATEWAY_API, "gateways").also_in(&["v1beta1", "v1alpha2"]);
    pub const HTTP_ROUTE: Self = Self::custom(GATEWAY_API, "httproutes").also_in(&["v1beta1", "v1alpha2"]);
    pub const GRPC_ROUTE: Self = Self::custom(GATEWAY_API, "grpcroutes").also_in(&["v1alpha2"]);
    pub const TLS_ROUTE: Self = Self::custom(GATEWAY_API, "tlsroutes").also_in(&["v1alpha2", "v1alpha3"]);
    pub const GRANT: Self =
        Self::custom("gateway.networking.k8s.io/v1beta1", "referencegrants").also_in(&["v1", "v1alpha2"]);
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
        Self { api_version, other_versions: &[], plural, custom: false }
    }

    pub const fn custom(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, other_versions: &[], plural, custom: true }
    }

    const fn also_in(self, other_versions: &'static [&'static str]) -> Self {
        Self { other_versions, ..self }
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(super) fn preferred_version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// All that we can read, the preferred one first.
    pub(super) fn versions(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.preferred_version()).chain(self.other_versions.iter().copied())
    }

    pub(super) fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group()).trim_start_matches('/').to_owned()
    }

    pub(super) fn path(&self, version: &str, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let (api_version, plural) = (self.api_version(version), self.plural);
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }
}
