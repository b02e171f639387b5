//! Where each kind lives in the Kubernetes API.

use crate::{cluster::Kind, owner::OwnerKind};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const LATTICE_API: &str = "application-networking.k8s.aws/v1alpha1";

pub const NAMESPACE: Kind = Kind::built_in("v1", "namespaces");
pub const SLICE: Kind = Kind::built_in("discovery.k8s.io/v1", "endpointslices");
pub const CLASS: Kind = Kind::custom(GATEWAY_API, "gatewayclasses");
pub const HTTP_ROUTE: Kind = Kind::custom(GATEWAY_API, "httproutes");
pub const GRPC_ROUTE: Kind = Kind::custom(GATEWAY_API, "grpcroutes");
pub const TLS_ROUTE: Kind = Kind::custom(GATEWAY_API, "tlsroutes");
pub const IMPORT: Kind = Kind::custom(LATTICE_API, "serviceimports");
pub const EXPORT: Kind = Kind::custom(LATTICE_API, "serviceexports");
pub const NETWORK: Kind = Kind::custom(LATTICE_API, "servicenetworks");
pub const GROUP_POLICY: Kind = Kind::custom(LATTICE_API, "targetgrouppolicies");
pub const AUTH_POLICY: Kind = Kind::custom(LATTICE_API, "iamauthpolicies");
pub const LOG_POLICY: Kind = Kind::custom(LATTICE_API, "accesslogpolicies");
pub const VPC_POLICY: Kind = Kind::custom(LATTICE_API, "vpcassociationpolicies");
pub const DNS_ENDPOINT: Kind = Kind::custom("externaldns.k8s.io/v1alpha1", "dnsendpoints");

pub fn of_route(kind: OwnerKind) -> &'static Kind {
    match kind {
        OwnerKind::GrpcRoute => &GRPC_ROUTE,
        OwnerKind::TlsRoute => &TLS_ROUTE,
        _ => &HTTP_ROUTE,
    }
}
