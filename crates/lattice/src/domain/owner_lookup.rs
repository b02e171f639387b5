//! From an id that the table does not know to its owners, through its parent and its tags.

use undrift_core::{
    arn::account_of,
    failure::Result,
    model::{Change, Owner},
};
use undrift_engine::Ownership;

use super::Lattice;
use crate::{
    desired::{owner_named_by, owners_of_network},
    ids::{self, ids_in},
    kinds,
    live::Group,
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
    /// AWS is asked first, so that a resource which is gone costs one call.
    pub(super) async fn owner_of_existing(&self, id: &str) -> Result<Ownership> {
        let (arn, group_vpc) = match id {
            _ if id.starts_with(ids::NETWORK) => return self.owners_of_network(id).await,
            _ if id.starts_with(ids::VPC_ASSOCIATION) => {
                return self.owners_of_network(&self.api.vpc_association(id).await?.0).await;
            }
            _ if id.starts_with(ids::ASSOCIATION) => (self.api.service_of_association(id).await?, None),
            _ if id.starts_with(ids::LOG) => (self.api.source_of_log(id).await?, None),
            _ if id.starts_with(ids::GROUP) => match self.api.group(id).await? {
                Group { meta, config: Some(config), .. } => (meta.arn, Some(config.vpc)),
                _ => return Ok(Ownership::Foreign),
            },
            _ => (self.api.service(id).await?.meta.arn, None),
        };
        if let Some(network) = ids_in(&arn).into_iter().find(|id| id.starts_with(ids::NETWORK)) {
            return self.owners_of_network(&network).await;
        }
        let identity = self.read_for(&Owner::cluster("")).await?.1.identity;
        if account_of(&arn) != Some(&identity.account) || group_vpc.as_ref().is_some_and(|vpc| *vpc != identity.vpc) {
            return Ok(Ownership::Foreign);
        }
        let (marker, ours) = match group_vpc {
            Some(_) => (key::CLUSTER_NAME, identity.cluster),
            None => (key::MANAGED_BY, identity.managed_by()),
        };
        let tags = self.api.tags(&arn).await?;
        Ok(match owner_named_by(&tags) {
            _ if tag(&tags, marker) != ours => Ownership::Foreign,
            Some(owner) => Ownership::Owners(vec![owner]),
            None => Ownership::Unknown,
        })
    }

    async fn owners_of_network(&self, id: &str) -> Result<Ownership> {
        let name = self.api.network(id).await?.meta.name;
        let (objects, controller) = self.read_for(&Owner::new(kinds::GATEWAY, "", "")).await?;
        let owners = Vec::from_iter([&name, id].iter().flat_map(|name| owners_of_network(name, &objects, &controller)));
        Ok(if owners.is_empty() { Ownership::Foreign } else { Ownership::Owners(owners) })
    }
}
