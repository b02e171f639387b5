//! Lookups that would otherwise scan every resource. All of it can be rebuilt from the resources.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

use super::identifier::{self, Kind};
use super::{Lattice, errors};
use crate::aws::ApiError;

#[derive(Clone, Default)]
pub struct Index {
    /// Name to id, for each account and kind.
    names: BTreeMap<(&'static str, Option<Kind>), BTreeMap<String, String>>,
    /// By service, and by network.
    pub service_associations: Links,
    /// By VPC, and by network.
    pub vpc_associations: Links,
    /// By service or network.
    pub log_subscriptions: Links,
    /// The target groups of each service, and the service of each target group.
    pub forwarding: Links,
}

#[derive(Clone, Default)]
pub struct Links(BTreeMap<String, BTreeSet<String>>);

impl Links {
    pub fn of(&self, key: &str) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.0.get(key).unwrap_or(&NONE)
    }

    pub fn add(&mut self, keys: &[&str], id: &str) {
        for &key in keys {
            self.0.entry(key.to_owned()).or_default().insert(id.to_owned());
        }
    }

    pub fn remove(&mut self, keys: &[&str], id: &str) {
        for &key in keys {
            if let Some(ids) = self.0.get_mut(key) {
                ids.remove(id);
            }
        }
    }

    fn take(&mut self, key: &str) -> BTreeSet<String> {
        self.0.remove(key).unwrap_or_default()
    }
}

impl Index {
    /// Fails unless an account can have one more resource of this kind, under this name.
    pub fn check_room(&self, account: &'static str, kind: Kind, name: &str, quota: usize) -> Result<(), ApiError> {
        let names = self.names.get(&(account, Some(kind)));
        if let Some(holder) = names.and_then(|names| names.get(name)) {
            return Err(errors::conflict(holder, format!("already has the name {name}")));
        }
        let quota_name = format!("{}s per Region", kind.resource_type().to_lowercase().replace('_', " "));
        errors::check_quota(names.map_or(0, BTreeMap::len) + 1, quota, kind, &quota_name)
    }

    pub fn claim_name(&mut self, id: &str, name: &str) {
        self.names_beside(id).insert(name.to_owned(), id.to_owned());
    }

    pub fn release_name(&mut self, id: &str, name: &str) {
        self.names_beside(id).remove(name);
    }

    fn names_beside(&mut self, id: &str) -> &mut BTreeMap<String, String> {
        self.names.entry((identifier::owner(id), Kind::of(id))).or_default()
    }
}

impl Lattice {
    /// To be called after any change to what a service forwards to.
    pub(super) fn reindex_forwarding(&mut self, service_id: &str) {
        let forwarding = &mut self.index.forwarding;
        for group in forwarding.take(service_id) {
            forwarding.take(&group);
        }
        let actions = self.services.get(service_id).into_iter().flat_map(|service| service.actions());
        for group in actions.flat_map(|(_, action)| action.groups()) {
            forwarding.add(&[service_id], group);
            forwarding.add(&[group], service_id);
        }
    }

    /// Completes a state that was read from a snapshot.
    pub fn rebuild_indexes(&mut self) -> anyhow::Result<()> {
        let mut index = Index::default();
        let networks = self.networks.iter().map(|(id, network)| (id, &network.name));
        let services = self.services.iter().map(|(id, service)| (id, &service.name));
        let groups = self.target_groups.iter().map(|(id, group)| (id, &group.name));
        for (id, name) in networks.chain(services).chain(groups) {
            index.claim_name(id, name);
        }
        let require = |id: &str, needed: &str| {
            ensure!(self.exists(needed), "{id} refers to {needed}, which is not in the snapshot");
            Ok(())
        };
        for (id, association) in &self.service_associations {
            require(id, &association.service).and(require(id, &association.network))?;
            index.service_associations.add(&[&association.service, &association.network], id);
        }
        for (id, association) in &self.vpc_associations {
            require(id, &association.network)?;
            index.vpc_associations.add(&[&association.vpc, &association.network], id);
        }
        for (id, subscription) in &self.log_subscriptions {
            require(id, &subscription.resource)?;
            index.log_subscriptions.add(&[&subscription.resource], id);
        }
        self.index = index;
        for id in self.services.keys().cloned().collect::<Vec<_>>() {
            self.reindex_forwarding(&id);
        }
        self.tags.queue_all_for_tag_search();
        Ok(())
    }
}
