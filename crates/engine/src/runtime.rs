//! Everything that serves one cluster: its table, its controls and an engine for each domain.

use undrift_core::{
    cloudtrail::EventSource,
    failure::{Failure, Result},
    model::{Origin, OwnerKind},
};
use undrift_platform::{
    cluster::Cluster,
    notify::Notifier,
    settings::{Settings, SettingsError, Variables},
    shared::Shared,
    store::Store,
};

use crate::{
    control::Control,
    domain::{Domain, DomainContext, SweepSchedule},
    reconciler::{DomainEntry, Reconciler},
};

pub struct ClusterRuntime {
    pub origin: Origin,
    pub settings: Settings,
    pub cluster: Cluster,
    pub store: Store,
    pub control: Control,
    pub(crate) notifier: Notifier,
    domains: Vec<Box<dyn Reconciler>>,
}

impl ClusterRuntime {
    /// Does no I/O.
    pub fn new(
        domains: &[DomainEntry],
        settings: Settings,
        variables: &Variables,
        shared: &Shared,
        cluster: Cluster,
        account: &str,
    ) -> Result<Self, SettingsError> {
        let infos = Vec::from_iter(domains.iter().map(|entry| entry.info));
        let (Shared { config, capped_config, lookup_limiters, .. }, store) =
            (shared, shared.store_of(&settings.cluster));
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let origin = Origin { account: account.to_owned(), region, cluster: settings.cluster.clone() };
        let others = settings.clusters.iter().filter(|it| it.name != settings.cluster);
        let other_clusters = &others.map(|it| (it.name.clone(), shared.store_of(&it.name))).collect();
        let context = DomainContext {
            config,
            capped_config,
            lookup_limiters,
            other_clusters,
            cluster: &cluster,
            settings: &settings,
            variables,
        };
        let built: Vec<_> = domains.iter().map(|entry| (entry.build)(&context)).collect::<Result<_, _>>()?;
        let repairing = infos.iter().zip(&built).filter(|(info, domain)| info.repairs() && domain.is_switched_on());
        let repairing = Vec::from_iter(repairing.map(|(info, _)| *info));
        let control = Control::new(store.clone(), cluster.clone(), &settings, &repairing);
        let domains = built.into_iter().map(|domain| domain.into_engine(&context, &store, &control)).collect();
        let notifier = Notifier::new(config, store.clone(), cluster.clone(), &settings, origin.clone(), infos);
        Ok(Self { origin, settings, cluster, store, control, notifier, domains })
    }

    /// In the order of the `DomainEntry` list.
    pub fn domains(&self) -> impl Iterator<Item = &dyn Reconciler> {
        self.domains.iter().map(AsRef::as_ref)
    }

    pub fn active_domains(&self) -> impl Iterator<Item = &dyn Reconciler> {
        self.domains().filter(|domain| domain.schedule() != SweepSchedule::Off)
    }

    pub fn domain_of(&self, kind: OwnerKind) -> Result<&dyn Reconciler> {
        let domain = self.domains().find(|domain| domain.info().kinds.contains(&kind));
        domain.ok_or_else(|| Failure::invalid(format!("undrift does not look after the kind {}", kind.name())))
    }

    /// For a command that only one domain has.
    pub fn domain<D: Domain>(&self) -> &D {
        self.domains().find_map(|it| it.domain().downcast_ref()).expect("the domain is in the list")
    }

    pub fn event_sources(&self) -> Vec<&'static EventSource> {
        self.domains().flat_map(|domain| domain.info().event_sources).collect()
    }
}
