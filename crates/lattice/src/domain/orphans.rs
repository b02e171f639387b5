//! Finds this cluster's services and target groups that no owner's own check would reach.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use undrift_core::{
    arn::account_of,
    domain::Declared,
    failure::{FailureKind, Result, Tolerate},
    model::{Class, Drift, Finding, Outcome, Owner, Path, Remedy, Resource, State, unwanted},
};
use undrift_engine::{Listed, OwnerList};

use super::Lattice;
use crate::{
    api::{Api, CONCURRENT_TAG_READS, GroupSummary, Summary, TagIndex},
    controller::Identity,
    desired::{Desired, owner_named_by},
    diff::retagging_cause,
    ids,
    listings::Listings,
    live::{Group, ResourceMeta, Status},
    model::{Tags, key, tag},
    step::Step,
};

/// The random part of a target group's name.
const SUFFIX_LENGTH: usize = 10;

pub struct OrphanFinder<'a> {
    api: &'a Api,
    listings: &'a Listings,
    identity: Identity,
    cluster: Owner,
    owners: BTreeMap<Owner, Listed<Desired>>,
    wanted: Wanted,
    orphans: Vec<(Owner, Drift<Step>)>,
    unread: Vec<Finding>,
}

#[derive(Default)]
struct Wanted {
    service_names: BTreeSet<String>,
    group_prefixes: BTreeSet<String>,
    /// How many services and target groups each owner declares.
    counts: BTreeMap<Owner, (usize, usize)>,
}

impl<'a> OrphanFinder<'a> {
    pub fn new(api: &'a Api, listings: &'a Listings, identity: Identity, cluster: Owner) -> Self {
        let (owners, wanted, orphans, unread) = Default::default();
        Self { api, listings, identity, cluster, owners, wanted, orphans, unread }
    }

    pub fn add(&mut self, listed: Listed<Desired>, declared: &Declared<Desired>) {
        if let Declared::Desired(spec) = declared {
            let Desired { service, groups, .. } = &spec.desired;
            self.wanted.service_names.extend(service.iter().map(|service| service.name.clone()));
            self.wanted.group_prefixes.extend(groups.iter().map(|group| group.name_prefix.clone()));
            self.wanted.counts.insert(listed.owner.clone(), (service.iter().len(), groups.len()));
        }
        self.owners.insert(listed.owner.clone(), listed);
    }

    /// With an `index` the account is not listed, so the cost does not grow with its other clusters.
    pub async fn find(mut self, index: Option<&TagIndex>) -> OwnerList<Lattice> {
        let (api, listings) = (self.api, self.listings);
        let surplus;
        let (services, groups) = match index {
            Some(index) => {
                surplus = (self.read_surplus_services(index).await, self.read_surplus_groups(index).await);
                (surplus.0.as_deref().map_err(Clone::clone), surplus.1.as_deref().map_err(Clone::clone))
            }
            None => (listings.services(api).await, listings.groups(api).await),
        };

        // An owner's own check covers the service with its name, and the groups that the service uses.
        let services = self.or_unread(services).iter();
        let services = services.filter(|it| !it.is_deleting && !self.wanted.service_names.contains(&it.meta.name));
        let orphaned = self.examine(services.map(|listed| &listed.meta).collect()).await;
        let groups = self.or_unread(groups).iter().filter(|listed| {
            let is_wanted = name_prefix_of(&listed.meta.name).is_some_and(|it| self.wanted.group_prefixes.contains(it));
            !listed.is_deleting
                && listed.config.as_ref().is_some_and(|config| config.vpc == self.identity.vpc)
                && (listed.service_arns.is_empty()
                    || !(is_wanted || listed.service_arns.iter().any(|arn| orphaned.contains(arn))))
        });
        self.examine(groups.map(|listed| &listed.meta).collect()).await;
        OwnerList { owners: self.owners.into_values().collect(), orphans: self.orphans, unread: self.unread }
    }

    async fn read_surplus_services(&self, index: &TagIndex) -> Result<Vec<Summary>> {
        let mut found = Vec::new();
        for id in self.surplus(index, ids::SERVICE, |(services, _)| services) {
            let service = self.api.service(id).await.tolerate(FailureKind::NotFound)?;
            found.extend(service.map(|it| Summary { meta: it.meta, is_deleting: it.status == Status::Deleting }));
        }
        Ok(found)
    }

    async fn read_surplus_groups(&self, index: &TagIndex) -> Result<Vec<GroupSummary>> {
        let summary = |Group { meta, status, config, service_arns, .. }| GroupSummary {
            meta,
            is_deleting: status == Status::Deleting,
            config,
            service_arns,
        };
        let mut found = Vec::new();
        for id in self.surplus(index, ids::GROUP, |(_, groups)| groups) {
            found.extend(self.api.group(id).await.tolerate(FailureKind::NotFound)?.map(summary));
        }
        Ok(found)
    }

    /// All the ids with this prefix, of each owner that has more of them than it declares.
    fn surplus<'i>(&self, index: &'i TagIndex, prefix: &str, count: fn((usize, usize)) -> usize) -> Vec<&'i String> {
        let of_owner = |(owner, ids): (&Option<Owner>, &'i Vec<String>)| {
            let declared = owner.as_ref().and_then(|it| self.wanted.counts.get(it)).copied().map_or(0, count);
            Some(Vec::from_iter(ids.iter().filter(|id| id.starts_with(prefix)))).filter(|ids| ids.len() > declared)
        };
        index.by_owner.iter().filter_map(of_owner).flatten().collect()
    }

    fn or_unread<'l, T>(&mut self, listing: Result<&'l [T]>) -> &'l [T] {
        listing
            .map_err(|failure| self.unread.push(Finding::about_owner(&self.cluster, Outcome::Unknown, failure)))
            .unwrap_or_default()
    }

    /// Hands each resource of this cluster to the owner that its tags name. Returns the ARNs of those that have none.
    async fn examine(&mut self, candidates: Vec<&ResourceMeta>) -> BTreeSet<String> {
        let (api, listings) = (self.api, self.listings);
        // The listing includes what other accounts share with us, whose tags we cannot read.
        let own = candidates.into_iter().filter(|meta| account_of(&meta.arn) == Some(&self.identity.account));
        let reads = stream::iter(own).map(async |meta| (meta, listings.tags(api, &meta.arn).await));
        let mut orphaned = BTreeSet::new();
        for (meta, tags) in reads.buffered(CONCURRENT_TAG_READS).collect::<Vec<_>>().await {
            let tags = match tags {
                Ok(Some(tags)) if self.is_ours(meta, &tags) => tags,
                Ok(_) => continue,
                Err(failure) => {
                    let finding = Finding::about_owner(&self.cluster, Outcome::Unknown, failure);
                    self.unread.push(Finding { resource: Some(path_of(meta)), id: Some(meta.id.clone()), ..finding });
                    continue;
                }
            };
            let owner = owner_named_by(&tags).unwrap_or_else(|| self.cluster.clone());
            match self.owners.get_mut(&owner) {
                Some(listed) => listed.hints.extend([meta.id.clone()]),
                None => {
                    orphaned.insert(meta.arn.clone());
                    self.orphans.push((owner, orphan(meta)));
                }
            }
        }
        orphaned
    }

    fn is_ours(&self, meta: &ResourceMeta, tags: &Tags) -> bool {
        let is_group_of_cluster =
            meta.id.starts_with(ids::GROUP) && tag(tags, key::CLUSTER_NAME) == self.identity.cluster;
        is_group_of_cluster || tag(tags, key::MANAGED_BY) == self.identity.managed_by()
    }
}

/// A target group's name without its random part.
pub(super) fn name_prefix_of(name: &str) -> Option<&str> {
    name.get(..name.len().saturating_sub(SUFFIX_LENGTH))
}

fn path_of(meta: &ResourceMeta) -> Path {
    Path::root(format!("{} {}", if meta.id.starts_with(ids::GROUP) { "target group" } else { "service" }, meta.name))
}

fn orphan(meta: &ResourceMeta) -> Drift<Step> {
    let class = if meta.id.starts_with(ids::GROUP) { Class::Targets } else { Class::Routing };
    let reason = "an orphan: it bears this cluster's tags and no object wants it; undrift never deletes one";
    let (resource, differences) = (Resource::new(&path_of(meta), &meta.id), vec![unwanted("name", &meta.name)]);
    let drift = Drift::whole(&resource, State::Extra, class, differences, Remedy::Report(reason.to_owned()));
    drift.caused_by(retagging_cause(&meta.id))
}
