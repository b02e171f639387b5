//! The timings and quotas that a sandbox is started with.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct AwsOptions {
    /// Delay of each reply over HTTP.
    pub latency: Duration,
    /// How long a resource stays in a state such as `CREATE_IN_PROGRESS`.
    pub transition: Duration,
    /// The same for a VPC association, if it is to differ. On AWS it is about a minute.
    pub vpc_association_transition: Option<Duration>,
    /// How long an accelerator stays `IN_PROGRESS`, if that is to differ. On AWS it can be over five minutes.
    pub accelerator_transition: Option<Duration>,
    /// Unknown: when Global Accelerator refuses a write as busy. If set, it does whenever it is `IN_PROGRESS`.
    pub refuses_writes_while_deploying: bool,
    /// Leaves `ClientIPPreservationEnabled` out where it is off, as old replies do.
    pub omits_client_ip_preservation: bool,
    /// AWS refuses the tags of another account's resource with a 403, or else with a plain `NotFoundException`.
    pub hides_other_accounts_tags: bool,
    /// How far Lattice's reads over HTTP trail behind its writes.
    pub read_lag: Duration,
    /// Unknown: what `UpdateService` does to the timeouts that it omits. If not set, it keeps them.
    pub update_resets_timeouts: bool,
    /// How long a deregistered target stays listed as `DRAINING`.
    pub draining: Duration,
    /// Unknown: whether registering a draining target brings it back. If not, it is
    /// `unsuccessful` until it has drained.
    pub registering_revives_draining: bool,
    /// How far the Resource Groups Tagging API trails behind Lattice.
    pub tag_search_lag: Duration,
    /// How long a call takes to appear in CloudTrail's event history. On AWS it is some minutes.
    pub history_lag: Duration,
    /// Unknown: the size of a page when the caller asks for none.
    pub page_size: usize,
    /// If false, the cluster's authentication mode is `CONFIG_MAP`.
    pub takes_access_entries: bool,
    pub quotas: Quotas,
}

impl Default for AwsOptions {
    fn default() -> AwsOptions {
        AwsOptions {
            latency: Duration::ZERO,
            transition: Duration::from_millis(150),
            vpc_association_transition: None,
            accelerator_transition: None,
            refuses_writes_while_deploying: false,
            omits_client_ip_preservation: false,
            hides_other_accounts_tags: false,
            read_lag: Duration::ZERO,
            update_resets_timeouts: false,
            draining: Duration::from_secs(1),
            registering_revives_draining: true,
            tag_search_lag: Duration::ZERO,
            history_lag: Duration::ZERO,
            page_size: 50,
            takes_access_entries: true,
            quotas: Quotas::default(),
        }
    }
}

/// The adjustable quotas of VPC Lattice and Global Accelerator. The default is that of a new account.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    pub services: usize,
    pub service_networks: usize,
    pub target_groups: usize,
    pub listeners_per_service: usize,
    pub target_groups_per_service: usize,
    pub rules_per_listener: usize,
    pub targets_per_group: usize,
    pub service_associations_per_network: usize,
    pub vpc_associations_per_network: usize,
    pub accelerators: usize,
    pub listeners_per_accelerator: usize,
}

impl Default for Quotas {
    fn default() -> Quotas {
        Quotas {
            services: 2_000,
            service_networks: 50,
            target_groups: 500,
            listeners_per_service: 2,
            target_groups_per_service: 10,
            rules_per_listener: 10,
            targets_per_group: 1_000,
            service_associations_per_network: 500,
            vpc_associations_per_network: 500,
            accelerators: 20,
            listeners_per_accelerator: 10,
        }
    }
}

impl Quotas {
    /// Room for tens of thousands of routes, and for the 100 rules that the controller can place.
    pub fn raised() -> Quotas {
        Quotas {
            services: 100_000,
            service_networks: 1_000,
            target_groups: 500_000,
            listeners_per_service: 10,
            target_groups_per_service: 200,
            rules_per_listener: 100,
            targets_per_group: 10_000,
            service_associations_per_network: 100_000,
            vpc_associations_per_network: 1_000,
            accelerators: 1_000,
            listeners_per_accelerator: 100,
        }
    }
}
