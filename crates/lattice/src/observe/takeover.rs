//! Whether a service that is gone, or has lost its `ManagedBy`, had passed to another cluster since it was last read.
//!
//! A controller's takeover sends no event. But that controller makes its own target groups for the route first.

use futures::{StreamExt, TryStreamExt, stream};
use undrift_core::failure::Result;

use super::Observer;
use crate::{
    api::{CONCURRENT_TAG_READS, GroupSummary},
    desired::{self, owner_named_by},
    live::Live,
    model::{Tags, key, tag},
};

impl Observer<'_> {
    pub(super) async fn possible_new_manager(&self, wanted: &desired::Service, live: &Live) -> Result<Option<String>> {
        let Some(root) = &self.subject.memory.owned_root else { return Ok(None) };
        let tags_of_groups = match &live.service {
            None => self.tags_of_unused_groups(&root.current.arn, live).await?,
            Some(service) if tag(&service.meta.tags, key::MANAGED_BY).is_empty() => {
                let in_use = live.groups_in_use();
                live.groups.iter().filter(|it| in_use.contains(&it.meta.id)).map(|it| it.meta.tags.clone()).collect()
            }
            Some(_) => return Ok(None),
        };
        let ours = self.subject.desired.identity.managed_by();
        let of_route = tags_of_groups.iter().filter(|tags| owner_named_by(tags).as_ref() == Some(self.subject.owner));
        let mut managers = of_route.map(|tags| tag(tags, key::MANAGED_BY));
        let is_successor = |it: &&str| !it.is_empty() && *it != ours && wanted.takeover_from.as_deref() != Some(it);
        Ok(managers.find(is_successor).map(str::to_owned))
    }

    /// The listing may still show a group as used by the deleted service.
    async fn tags_of_unused_groups(&self, deleted_service: &str, live: &Live) -> Result<Vec<Tags>> {
        let is_candidate = |listed: &&GroupSummary| {
            listed.meta.name.starts_with("k8s-")
                && self.is_in_our_account(&listed.meta.arn)
                && listed.service_arns.iter().all(|arn| arn == deleted_service)
                && !live.groups.iter().any(|group| group.meta.id == listed.meta.id)
        };
        let candidates = self.listings.groups(self.api).await?.iter().filter(is_candidate);
        let reads = stream::iter(candidates).map(|listed| self.listings.tags(self.api, &listed.meta.arn));
        let read: Vec<Option<Tags>> = reads.buffered(CONCURRENT_TAG_READS).try_collect().await?;
        Ok(read.into_iter().flatten().chain(live.groups.iter().map(|group| group.meta.tags.clone())).collect())
    }
}
