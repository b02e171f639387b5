//! The kinds of owner, and where each kind that is read lives in the Kubernetes API.

use undrift_core::{
    kubernetes::{GATEWAY_API, Kind},
    model::{KindInfo, OwnerKind},
    owner_kinds,
};

pub const LATTICE_API: &str = "application-networking.k8s.aws/v1alpha1";

owner_kinds! {
    pub const SERVICE_NETWORK = KindInfo { has_namespaces: false, ..KindInfo::repaired(10, "ServiceNetwork", NETWORK) };
    pub const GATEWAY = KindInfo::repaired(11, "Gateway", Kind::GATEWAY);
    pub const SERVICE_EXPORT = KindInfo::repaired(12, "ServiceExport", EXPORT);
    pub const HTTP_ROUTE = KindInfo::repaired(13, "HTTPRoute", HTTP);
    pub const GRPC_ROUTE = KindInfo::repaired(14, "GRPCRoute", GRPC);
    pub const TLS_ROUTE = KindInfo::repaired(15, "TLSRoute", TLS);
}

pub const OWNERS: [OwnerKind; 6] = [SERVICE_NETWORK, GATEWAY, SERVICE_EXPORT, HTTP_ROUTE, GRPC_ROUTE, TLS_ROUTE];
pub const ROUTES: [OwnerKind; 3] = [HTTP_ROUTE, GRPC_ROUTE, TLS_ROUTE];

const HTTP: Kind = Kind::custom(GATEWAY_API, "httproutes").also_in(&["v1beta1", "v1alpha2"]);
const GRPC: Kind = Kind::custom(GATEWAY_API, "grpcroutes").also_in(&["v1alpha2"]);
const TLS: Kind = Kind::custom(GATEWAY_API, "tlsroutes").also_in(&["v1alpha2", "v1alpha3"]);
pub const CLASS: Kind = Kind::custom(GATEWAY_API, "gatewayclasses").also_in(&["v1beta1", "v1alpha2"]).cluster_wide();
pub const EXPORT: Kind = Kind::custom(LATTICE_API, "serviceexports");
pub const NETWORK: Kind = Kind::custom(LATTICE_API, "servicenetworks").cluster_wide().shortened_to("sn");
pub const NAMESPACE: Kind = Kind::built_in("v1", "namespaces").cluster_wide();
pub const SLICE: Kind = Kind::built_in("discovery.k8s.io/v1", "endpointslices");
pub const IMPORT: Kind = Kind::custom(LATTICE_API, "serviceimports");
pub const GROUP_POLICY: Kind = Kind::custom(LATTICE_API, "targetgrouppolicies");
pub const AUTH_POLICY: Kind = Kind::custom(LATTICE_API, "iamauthpolicies");
pub const LOG_POLICY: Kind = Kind::custom(LATTICE_API, "accesslogpolicies");
pub const VPC_POLICY: Kind = Kind::custom(LATTICE_API, "vpcassociationpolicies");
pub const DNS_ENDPOINT: Kind = Kind::custom("externaldns.k8s.io/v1alpha1", "dnsendpoints");

/// No release of the controller starts without these. Some of the Gateway API's have no GRPCRoute or TLSRoute.
pub const REQUIRED: [&Kind; 9] =
    [&CLASS, &Kind::GATEWAY, &HTTP, &EXPORT, &IMPORT, &GROUP_POLICY, &AUTH_POLICY, &LOG_POLICY, &VPC_POLICY];

pub fn object_of(kind: OwnerKind) -> &'static Kind {
    kind.object().expect("each of this domain's owners is a Kubernetes object")
}
