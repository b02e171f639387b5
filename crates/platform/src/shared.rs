//! What the clusters of one stack share: the table, and the limits on their calls.

use aws_config::SdkConfig;
use undrift_core::failure::Result;

use crate::{event_history::LookupLimiters, rate_limit::CallRateLimiter, settings::Settings, store::Store};

#[derive(Clone)]
pub struct Shared {
    pub config: SdkConfig,
    /// The same, under the call-rate cap.
    pub capped_config: SdkConfig,
    pub lookup_limiters: LookupLimiters,
    store: Store,
    first_cluster: String,
}

impl Shared {
    /// Does no I/O, and takes `ClusterName` for the table's first cluster.
    pub fn new(config: &SdkConfig, settings: &Settings) -> Self {
        Self {
            config: config.clone(),
            capped_config: CallRateLimiter::new(settings.call_rate).applied_to(config),
            lookup_limiters: LookupLimiters::default(),
            store: Store::new(config, settings),
            first_cluster: settings.clusters[0].name.clone(),
        }
    }

    /// Writes nothing, so it works for a person who may only read the table.
    pub async fn for_person(config: &SdkConfig, settings: &Settings) -> Result<Self> {
        let shared = Self::new(config, settings);
        let first_cluster = shared.store.first_cluster().await?.unwrap_or(shared.first_cluster);
        Ok(Self { first_cluster, ..shared })
    }

    pub async fn for_function(config: &SdkConfig, settings: &Settings) -> Result<Self> {
        let mut shared = Self::new(config, settings);
        shared.first_cluster = shared.store.first_cluster_or(&shared.first_cluster).await?;
        // With one cluster, the sweep's lock already keeps two invocations from sweeping at once.
        if settings.has_several_clusters() {
            let cap = CallRateLimiter::new(settings.call_rate).shared_through(shared.store.clone());
            shared.capped_config = cap.applied_to(config);
        }
        Ok(shared)
    }

    pub fn store_of(&self, cluster: &str) -> Store {
        self.store.for_cluster(cluster, &self.first_cluster)
    }
}
