//! The list of domains, which the function and the command line share.

use undrift_accelerator::Accelerators;
use undrift_audits::{nodes::NodeClaims, stacks::Stacks};
use undrift_engine::DomainEntry;
use undrift_lattice::Lattice;
use undrift_load_balancers::LoadBalancers;

/// Under a budget, an earlier one is swept first.
pub const DOMAINS: &[DomainEntry] = &[
    DomainEntry::of::<Lattice>(),
    DomainEntry::of::<Accelerators>(),
    DomainEntry::of::<LoadBalancers>(),
    DomainEntry::of::<Stacks>(),
    DomainEntry::of::<NodeClaims>(),
];
