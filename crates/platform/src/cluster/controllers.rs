//! Finds a controller's Deployments, and reads the ConfigMaps that their settings come from.
//!
//! The server can select by label and by name, but not by image. So all Deployments are listed only in a sweep, or
//! when no other way finds one that runs, and those that only this finds are then asked for by name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use futures::future::{join_all, try_join_all};
use kube::core::params::ListParams;
use undrift_core::{failure::Result, kubernetes::Kind};

use super::{Cluster, ControllerDeployment, ControllerProfile, Deployment, discovery::lock, environment::ConfigMaps};

/// Keeps a burst of events from listing all Deployments each time while the controller is stopped.
const TIME_BETWEEN_EMPTY_SEARCHES: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// By label and by known name. It becomes a full one if that finds none that runs.
    Quick,
    Full,
}

/// By the controller's name.
pub(super) type LastFullSearches = Mutex<BTreeMap<&'static str, FullSearch>>;

#[derive(Clone, Default)]
pub(super) struct FullSearch {
    /// The namespace and name of each Deployment that the label does not select.
    unlabelled: Vec<(String, String)>,
    found_none_running_at: Option<SystemTime>,
}

impl Cluster {
    /// An empty `namespace` means all.
    pub async fn controllers(
        &self,
        profile: &ControllerProfile,
        namespace: &str,
        search: Search,
    ) -> Result<Vec<ControllerDeployment>> {
        let deployments = match search {
            Search::Quick if let Some(found) = self.quick_search(profile, namespace).await? => found,
            Search::Quick | Search::Full => self.full_search(profile, namespace).await?,
        };
        let config_maps = self.config_maps_of(profile, &deployments).await;
        Ok(deployments.into_iter().filter_map(|it| ControllerDeployment::new(profile, it, &config_maps)).collect())
    }

    /// `None` if it takes a full search to tell.
    async fn quick_search(&self, profile: &ControllerProfile, namespace: &str) -> Result<Option<Vec<Deployment>>> {
        let last = lock(&self.last_full_searches).get(profile.name).cloned().unwrap_or_default();
        let labels = format!("{} in ({})", profile.label.0, Vec::from_iter(label_values(profile)).join(","));
        let by_name = last.unlabelled.iter().map(|(namespace, name)| {
            (namespace.as_str(), ListParams::default().fields(&format!("metadata.name={name}")))
        });
        let lists = by_name.chain([(namespace, ListParams::default().labels(&labels))]);
        let lists =
            lists.map(|(namespace, params)| self.pages(&Kind::DEPLOYMENT, namespace, params, |it| profile.matches(it)));
        // One that has been given the label since is in two lists.
        let found = try_join_all(lists).await?.into_iter().flatten().map(|it| (namespaced_name(&it), it));
        let found = Vec::from_iter(BTreeMap::from_iter(found).into_values());
        let found_none_recently = (last.found_none_running_at)
            .is_some_and(|at| at.elapsed().is_ok_and(|age| age < TIME_BETWEEN_EMPTY_SEARCHES));
        Ok((found_none_recently || found.iter().any(Deployment::is_running)).then_some(found))
    }

    async fn full_search(&self, profile: &ControllerProfile, namespace: &str) -> Result<Vec<Deployment>> {
        let found = self.pages(&Kind::DEPLOYMENT, namespace, ListParams::default(), |it| profile.matches(it)).await?;
        let is_selected = |deployment: &Deployment| {
            let value = deployment.metadata.labels.get(profile.label.0);
            value.is_some_and(|value| label_values(profile).any(|it| it == value))
        };
        let search = FullSearch {
            unlabelled: found.iter().filter(|it| !is_selected(it)).map(namespaced_name).collect(),
            found_none_running_at: (!found.iter().any(Deployment::is_running)).then(SystemTime::now),
        };
        lock(&self.last_full_searches).insert(profile.name, search);
        Ok(found)
    }

    /// A failure is kept with its ConfigMap, and counts only if a setting that we need may come from there.
    async fn config_maps_of(&self, profile: &ControllerProfile, deployments: &[Deployment]) -> ConfigMaps {
        let mut wanted = BTreeSet::new();
        for deployment in deployments {
            let Some(index) = profile.container_in(deployment) else { continue };
            let container = &deployment.spec.template.spec.containers[index];
            if profile.reads_variables || container.command.iter().chain(&container.args).any(|it| it.contains("$(")) {
                let names = ConfigMaps::named_by(container).into_iter();
                wanted.extend(names.map(|name| (deployment.metadata.namespace.clone(), name.to_owned())));
            }
        }
        let reads = wanted.into_iter().map(async |(namespace, name)| {
            let found = self.get(&Kind::CONFIG_MAP, &namespace, &name).await.transpose()?;
            Some(((namespace, name), found))
        });
        ConfigMaps(join_all(reads).await.into_iter().flatten().collect())
    }
}

fn label_values(profile: &ControllerProfile) -> impl Iterator<Item = &'static str> {
    std::iter::once(profile.label.1).chain(profile.shared_label_values.iter().copied())
}

fn namespaced_name(deployment: &Deployment) -> (String, String) {
    (deployment.metadata.namespace.clone(), deployment.metadata.name.clone())
}
