//! What a sweep starts from: every owner's desired state, and the resources that no object declares.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use undrift_core::{
    arn::account_of,
    domain::{Declared, ReadDepth},
    failure::Result,
    model::{Class, Drift, Finding, Outcome, Owner, Path, Remedy, Resource, State, unwanted},
};
use undrift_engine::{Listed, OwnerList};

use super::Lattice;
use crate::{
    api::CONCURRENT_TAG_READS,
    controller::Identity,
    desired::{self, Desired, owner_named_by},
    diff::retagging_cause,
    ids, kinds,
    listings::Listings,
    live::ResourceMeta,
    model::{Tags, key, tag},
    objects::Objects,
    step::Step,
};

/// The random part of a target group's name.
const SUFFIX_LENGTH: usize = 10;

struct OrphanFinder<'a> {
    lattice: &'a Lattice,
    listings: &'a Listings,
    identity: Identity,
    cluster: Owner,
    owners: BTreeMap<Owner, Listed<Desired>>,
    orphans: Vec<(Owner, Drift<Step>)>,
    unread: Vec<Finding>,
}

impl Lattice {
    /// A cluster that has no use for Lattice may be in a Region that has none.
    async fn is_in_use(&self) -> Result<bool> {
        let scope = Owner::new(kinds::GATEWAY, "", "");
        let (objects, controller) = self.read_for(&scope).await?;
        Ok(controller.stopped.is_none()
            || objects.classes.all().any(|class| class.spec.controller_name == key::CONTROLLER))
    }

    pub(super) async fn list_owners(&self, listings: &Listings, depth: ReadDepth) -> Result<OwnerList<Self>> {
        if !self.is_in_use().await? {
            return Ok(OwnerList::default());
        }
        // The account first: a resource that is listed then has its object in the cluster, unless it is an orphan.
        let (services, groups) = futures::join!(listings.services(&self.api), listings.groups(&self.api));
        let (objects, controller) = self.read(Objects::of_cluster(&self.cluster, &self.controller_namespace)).await?;
        let list = |owner: Owner| match desired::enforceable(&owner, &objects, &controller) {
            Declared::Absent => None,
            declared => Some((owner.clone(), Listed { owner, declared, hints: BTreeSet::new() })),
        };
        let owners = objects.owners().into_iter().filter_map(list).collect();
        drop(objects);

        let cluster = Owner::cluster(&self.cluster.facts().await?.name);
        let mut finder = OrphanFinder {
            lattice: self,
            listings,
            identity: controller.identity,
            cluster,
            owners,
            orphans: Vec::new(),
            unread: Vec::new(),
        };
        let names: BTreeSet<String> =
            finder.desired().filter_map(|desired| Some(desired.service.as_ref()?.name.clone())).collect();
        let prefixes: BTreeSet<String> =
            finder.desired().flat_map(|desired| &desired.groups).map(|group| group.name_prefix.clone()).collect();

        // Otherwise each resource of the account's other clusters would cost every tick a call.
        let index = match depth {
            ReadDepth::UseTagIndex => listings.tag_index(&self.api, &finder.identity.managed_by()).await,
            ReadDepth::Full | ReadDepth::SkipChildTags => None,
        };
        let may_be_ours = |arn: &String| index.is_none_or(|index| index.has(arn));

        // An owner's own check covers the service with its name, and the groups that the service uses.
        let services = finder.or_unread(services).iter();
        let services = services.filter(|listed| {
            !listed.is_deleting && !names.contains(&listed.meta.name) && may_be_ours(&listed.meta.arn)
        });
        let orphaned = finder.examine(services.map(|listed| &listed.meta).collect()).await;
        let groups = finder.or_unread(groups).iter().filter(|listed| {
            let is_wanted = name_prefix_of(&listed.meta.name).is_some_and(|prefix| prefixes.contains(prefix));
            !listed.is_deleting
                && (listed.service_arns.is_empty()
                    || listed.service_arns.iter().chain([&listed.meta.arn]).any(may_be_ours))
                && listed.config.as_ref().is_some_and(|config| config.vpc == finder.identity.vpc)
                && (listed.service_arns.is_empty()
                    || !(is_wanted || listed.service_arns.iter().any(|arn| orphaned.contains(arn))))
        });
        finder.examine(groups.map(|listed| &listed.meta).collect()).await;

        let OrphanFinder { owners, orphans, unread, .. } = finder;
        Ok(OwnerList { owners: owners.into_values().collect(), orphans, unread })
    }
}

impl OrphanFinder<'_> {
    fn desired(&self) -> impl Iterator<Item = &Desired> {
        self.owners.values().filter_map(|listed| match &listed.declared {
            Declared::Desired(spec) => Some(&spec.desired),
            Declared::Absent | Declared::SetAside { .. } => None,
        })
    }

    fn or_unread<'l, T>(&mut self, listing: Result<&'l [T]>) -> &'l [T] {
        listing
            .map_err(|failure| self.unread.push(Finding::about_owner(&self.cluster, Outcome::Unknown, failure)))
            .unwrap_or_default()
    }

    /// Hands each resource of this cluster to the owner that its tags name. Returns the ARNs of those that have none.
    async fn examine(&mut self, candidates: Vec<&ResourceMeta>) -> BTreeSet<String> {
        let (api, listings) = (&self.lattice.api, self.listings);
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
