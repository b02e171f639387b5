//! From an id that the table does not know to its owners, through its parent and its tags.

use undrift_core::{
    arn::account_of,
    failure::Result,
    model::{Change, Owner, OwnerKind},
};
use undrift_engine::Ownership;

use super::Lattice;
use crate::{
    desired::{owner_named_by, owners_of_network},
    ids, kinds,
    model::{key, tag},
};

/// A change that names a service is about that service, whichever groups and networks it names too.
pub fn resource_ids(change: &Change) -> Vec<String> {
    let with_prefix = |prefix: &'static str| change.resources.iter().filter(move |id| id.starts_with(prefix)).cloned();
    let services: Vec<String> = with_prefix(ids::SERVICE).collect();
    if !services.is_empty() {
        return services;
    }
    let others = [ids::GROUP, ids::LOG, ids::ASSOCIATION, ids::VPC_ASSOCIATION, ids::NETWORK];
    others.into_iter().flat_map(with_prefix).collect()
}

impl Lattice {
    pub(super) async fn owner_of_existing(&self, id: &str) -> Result<Ownership> {
        let id = match id {
            _ if id.starts_with(ids::ASSOCIATION) => self.api.service_of_association(id).await?,
            _ if id.starts_with(ids::VPC_ASSOCIATION) => self.api.vpc_association(id).await?.0,
            _ if id.starts_with(ids::LOG) => self.api.source_of_log(id).await?,
            _ => id.to_owned(),
        };
        let is_network = id.starts_with(ids::NETWORK);
        let scope = Owner::new(if is_network { kinds::GATEWAY } else { OwnerKind::CLUSTER }, "", "");
        let (objects, controller) = self.read_for(&scope).await?;
        let identity = &controller.identity;

        if is_network {
            let name = self.api.network(&id).await?.meta.name;
            let owners: Vec<Owner> =
                [name, id].iter().flat_map(|name| owners_of_network(name, &objects, &controller)).collect();
            return Ok(if owners.is_empty() { Ownership::Foreign } else { Ownership::Owners(owners) });
        }
        let (arn, marker, ours) = if id.starts_with(ids::GROUP) {
            let group = self.api.group(&id).await?;
            if group.config.is_none_or(|config| config.vpc != identity.vpc) {
                return Ok(Ownership::Foreign);
            }
            (group.meta.arn, key::CLUSTER_NAME, identity.cluster.clone())
        } else {
            (self.api.service(&id).await?.meta.arn, key::MANAGED_BY, identity.managed_by())
        };
        if account_of(&arn) != Some(&identity.account) {
            return Ok(Ownership::Foreign);
        }
        let tags = self.api.tags(&arn).await?;
        Ok(match owner_named_by(&tags) {
            _ if tag(&tags, marker) != ours => Ownership::Foreign,
            Some(owner) => Ownership::Owners(vec![owner]),
            None => Ownership::Unknown,
        })
    }
}
