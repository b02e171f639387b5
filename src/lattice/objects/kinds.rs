//! Where each kind lives in the Kubernetes API.

use crate::{
    cluster::{Kind, LATTICE_API},
    owner::OwnerKind,
};

pub const NAMESPACE: Kind = Kind::built_in("v1", "namespaces");
pub const SLICE: Kind = Kind::built_in("discovery.k8s.io/v1", "endpointslices");
pub const IMPORT: Kind = Kind::custom(LATTICE_API, "serviceimports");
pub const GROUP_POLICY: Kind = Kind::custom(LATTICE_API, "targetgrouppolicies");
pub const AUTH_POLICY: Kind = Kind::custom(LATTICE_API, "iamauthpolicies");
pub const LOG_POLICY: Kind = Kind::custom(LATTICE_API, "accesslogpolicies");
pub const VPC_POLICY: Kind = Kind::custom(LATTICE_API, "vpcassociationpolicies");
pub const DNS_ENDPOINT: Kind = Kind::custom("externaldns.k8s.io/v1alpha1", "dnsendpoints");

/// No release of the controller starts without these. Some of the Gateway API's have no GRPCRoute or TLSRoute.
pub const REQUIRED: [&Kind; 9] = [
    &Kind::CLASS,
    &Kind::GATEWAY,
    &Kind::HTTP_ROUTE,
    &Kind::EXPORT,
    &IMPORT,
    &GROUP_POLICY,
    &AUTH_POLICY,
    &LOG_POLICY,
    &VPC_POLICY,
];

pub fn of_route(kind: OwnerKind) -> &'static Kind {
    Kind::of(kind).unwrap_or(&Kind::HTTP_ROUTE)
}
