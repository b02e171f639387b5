//! From an id that the table does not know to its owners, through its parent and its tags.

use undrift_core::{
    arn::account_of,
    failure::Result,
    model::{Change, Owner},
};
use undrift_engine::Ownership;

use super::Lattice;
use crate::{
    controller::Identity,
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

/// The resource whose tags or name say who owns an id.
enum Root {
    Network(String),
    Service {
        arn: String,
    },
    Group {
        arn: String,
        vpc: String,
    },
    /// One of a type that the controller never makes.
    OtherGroup,
}

impl Lattice {
    /// AWS is asked first, so that a resource which is gone costs one call.
    pub(super) async fn owner_of_existing(&self, id: &str) -> Result<Ownership> {
        let (arn, group_vpc) = match self.root_of(id).await? {
            Root::Network(id) => return self.owners_of_network(&id).await,
            Root::Service { arn } => (arn, None),
            Root::Group { arn, vpc } => (arn, Some(vpc)),
            Root::OtherGroup => return Ok(Ownership::Foreign),
        };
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

    /// `None` for a network, which any cluster may use whichever made it.
    pub(super) async fn cluster_in_tags_of(&self, id: &str) -> Result<Option<String>> {
        let (Root::Service { arn } | Root::Group { arn, .. }) = self.root_of(id).await? else { return Ok(None) };
        Ok(Identity::cluster_in(tag(&self.api.tags(&arn).await?, key::MANAGED_BY)).map(str::to_owned))
    }

    async fn root_of(&self, id: &str) -> Result<Root> {
        let arn = match id {
            _ if id.starts_with(ids::NETWORK) => return Ok(Root::Network(id.to_owned())),
            _ if id.starts_with(ids::VPC_ASSOCIATION) => {
                return Ok(Root::Network(self.api.vpc_association(id).await?.0));
            }
            _ if id.starts_with(ids::ASSOCIATION) => self.api.service_of_association(id).await?,
            _ if id.starts_with(ids::LOG) => self.api.source_of_log(id).await?,
            _ if id.starts_with(ids::GROUP) => {
                let Group { meta, config, .. } = self.api.group(id).await?;
                return Ok(config.map_or(Root::OtherGroup, |config| Root::Group { arn: meta.arn, vpc: config.vpc }));
            }
            _ => self.api.service(id).await?.meta.arn,
        };
        let network = ids_in(&arn).into_iter().find(|id| id.starts_with(ids::NETWORK));
        Ok(network.map_or(Root::Service { arn }, Root::Network))
    }

    async fn owners_of_network(&self, id: &str) -> Result<Ownership> {
        let name = self.api.network(id).await?.meta.name;
        let (objects, controller) = self.read_for(&Owner::new(kinds::GATEWAY, "", "")).await?;
        let owners = Vec::from_iter([&name, id].iter().flat_map(|name| owners_of_network(name, &objects, &controller)));
        Ok(if owners.is_empty() { Ownership::Foreign } else { Ownership::Owners(owners) })
    }
}
