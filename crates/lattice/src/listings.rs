//! Account-wide listings, each made at most once and only if an observation needs it.

use std::{cell::RefCell, collections::BTreeMap};

use tokio::sync::OnceCell;
use undrift_core::failure::{Failure, FailureKind, Result, Tolerate};

use crate::{
    api::{Api, GroupSummary, Summary, TagIndex},
    certificate::Certificate,
    live::ResourceMeta,
    model::Tags,
};

type Listing<T> = OnceCell<Result<Vec<T>>>;

#[derive(Default)]
pub struct Listings {
    services: Listing<Summary>,
    groups: Listing<GroupSummary>,
    networks: Listing<ResourceMeta>,
    vpc_networks: Listing<ResourceMeta>,
    certificates: Listing<Certificate>,
    tag_index: OnceCell<Option<TagIndex>>,
    /// Of listed resources, by ARN. They serve to search; ownership is read afresh.
    tags: RefCell<BTreeMap<String, Option<Tags>>>,
}

async fn listed<T>(listing: &Listing<T>, list: impl Future<Output = Result<Vec<T>>>) -> Result<&[T]> {
    listing.get_or_init(|| list).await.as_deref().map_err(Clone::clone)
}

impl Listings {
    pub async fn services(&self, api: &Api) -> Result<&[Summary]> {
        listed(&self.services, api.services()).await
    }

    pub async fn groups(&self, api: &Api) -> Result<&[GroupSummary]> {
        listed(&self.groups, api.groups()).await
    }

    pub async fn certificates(&self, api: &Api) -> Result<&[Certificate]> {
        listed(&self.certificates, api.certificates()).await
    }

    /// `None` if it cannot be read, which only costs calls.
    pub async fn tag_index(&self, api: &Api, managed_by: &str) -> Option<&TagIndex> {
        let warn = |failure: &Failure| tracing::warn!(error = failure.message, "reading tags one by one");
        self.tag_index.get_or_init(async || api.tag_index(managed_by).await.inspect_err(warn).ok()).await.as_ref()
    }

    /// The networks that a name or an id stands for, looked up as the controller does.
    pub async fn networks_called(&self, api: &Api, name: &str, vpc: &str) -> Result<Vec<ResourceMeta>> {
        let called = |networks: &[ResourceMeta]| -> Vec<ResourceMeta> {
            networks.iter().filter(|network| network.name == name || network.id == name).cloned().collect()
        };
        let found = called(listed(&self.networks, api.networks()).await?);
        if !found.is_empty() {
            return Ok(found);
        }
        Ok(called(listed(&self.vpc_networks, api.networks_of_vpc(vpc)).await?))
    }

    /// `None` if the resource has gone since it was listed.
    pub async fn tags(&self, api: &Api, arn: &str) -> Result<Option<Tags>> {
        if let Some(tags) = self.tags.borrow().get(arn) {
            return Ok(tags.clone());
        }
        let tags = api.tags(arn).await.tolerate(FailureKind::NotFound)?;
        self.tags.borrow_mut().insert(arn.to_owned(), tags.clone());
        Ok(tags)
    }
}
