//! Where each kind lives in the Kubernetes API.

use crate::{
    cluster::{GATEWAY_API, Kind, LATTICE_API},
    owner::OwnerKind,
};

pub const NAMESPACE: Kind = Kind::built_in("v1", "namespaces");
pub const SLICE: Kind = Kind::built_in("discovery.k8s.io/v1", "endpointslices");
pub const CLASS: Kind = Kind::custom(GATEWAY_API, "gatewayclasses");
pub const IMPORT: Kind = Kind::custom(LATTICE_API, "serviceimports");
pub const GROUP_POLICY: Kind = Kind::custom(LATTICE_API, "targetgrouppolicies");
pub const AUTH_POLICY: Kind = Kind::custom(LATTICE_API, "iamauthpolicies");
pub const LOG_POLICY: Kind = Kind::custom(LATTICE_API, "accesslogpolicies");
pub const VPC_POLICY: Kind = Kind::custom(LATTICE_API, "vpcassociationpolicies");
pub const DNS_ENDPOINT: Kind = Kind::custom("externaldns.k8s.io/v1alpha1", "dnsendpoints");

pub fn of_route(kind: OwnerKind) -> &'static Kind {
    Kind::of(kind).unwrap_or(&Kind::HTTP_ROUTE)
}
