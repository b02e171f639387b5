//! What a sweep starts from: every owner's desired state, and the resources that no object declares.

use std::{collections::BTreeSet, rc::Rc};

use undrift_core::{
    domain::{Declared, ReadDepth},
    failure::Result,
    model::Owner,
};
use undrift_engine::{Listed, ListedSpec, OwnerList};

use super::{Lattice, orphans::OrphanFinder};
use crate::{desired, kinds, listings::Listings, model::key, objects::Objects};

impl Lattice {
    pub(super) async fn list_owners(&self, listings: &Listings, depth: ReadDepth) -> Result<OwnerList<Self>> {
        let (objects, controller) = self.read_for(&Owner::new(kinds::GATEWAY, "", "")).await?;
        // A cluster that has no use for Lattice may be in a Region that has none.
        if controller.stopped.is_some() && objects.classes.all().all(|it| it.spec.controller_name != key::CONTROLLER) {
            return Ok(OwnerList::default());
        }
        // The account first: a resource that is listed then has its object in the cluster, unless it is an orphan.
        let managed_by = controller.identity.managed_by();
        let index = match depth {
            ReadDepth::UseTagIndex => listings.tag_index(&self.api, &managed_by).await,
            ReadDepth::Full | ReadDepth::SkipChildTags => None,
        };
        if index.is_none() {
            _ = futures::join!(listings.services(&self.api), listings.groups(&self.api));
        }
        let read = Rc::new(self.read(Objects::of_cluster(&self.cluster, &self.controller_namespace)).await?);

        let cluster = Owner::cluster(&self.cluster.facts().await?.name);
        let mut finder = OrphanFinder::new(&self.api, listings, read.1.identity.clone(), cluster);
        for owner in read.0.owners() {
            let (read, its_owner) = (read.clone(), owner.clone());
            let build = move || desired::enforceable(&its_owner, &read.0, &read.1);
            let declared = build();
            if !matches!(declared, Declared::Absent) {
                finder.add(
                    Listed { owner, spec: ListedSpec::OnDemand(Box::new(build)), hints: BTreeSet::new() },
                    &declared,
                );
            }
        }
        Ok(finder.find(index).await)
    }
}
