//! Reads tags. They are a third of an observation's calls, so `ReadDepth` can skip some.

use std::collections::BTreeMap;

use futures::future::join_all;
use tokio::sync::OnceCell;
use undrift_core::{
    domain::{ReadDepth, Subject},
    failure::Result,
};

use super::Observer;
use crate::{desired::Desired, ids, live::ResourceMeta, memory::Memory, model::Tags, step::Step};

/// By ARN. An event's observation asks for these at once, rather than when a reply has given the ARN.
#[derive(Default)]
pub(super) struct TagsReadAhead(BTreeMap<String, OnceCell<Result<Tags>>>);

impl TagsReadAhead {
    /// A wrong guess at an ARN only costs a call.
    pub fn for_remembered_parts(Subject { memory, read_depth, .. }: &Subject<Desired, Memory, Step>) -> Self {
        let root = memory.owned_root.as_ref().filter(|_| *read_depth == ReadDepth::SkipChildTags);
        let account = root.and_then(|root| root.current.arn.rsplit_once(':')).map(|(account, _)| account);
        let types = [(ids::GROUP, "targetgroup"), (ids::ASSOCIATION, "servicenetworkserviceassociation")];
        let arns = memory.known.values().filter(|known| known.tagged).filter_map(|known| {
            let (_, kind) = types.iter().find(|(prefix, _)| known.id.starts_with(prefix))?;
            Some(format!("{}:{kind}/{}", account?, known.id))
        });
        Self(arns.map(|arn| (arn, OnceCell::new())).collect())
    }
}

impl Observer<'_> {
    pub(super) async fn read_tags_ahead(&self) {
        join_all(self.tags_read_ahead.0.iter().map(|(arn, tags)| tags.get_or_init(|| self.api.tags(arn)))).await;
    }

    pub(super) async fn read_tags(&self, meta: &mut ResourceMeta) -> Result<()> {
        meta.tags = match self.tags_read_ahead.0.get(&meta.arn) {
            Some(tags) => tags.get_or_init(|| self.api.tags(&meta.arn)).await.clone()?,
            None => self.api.tags(&meta.arn).await?,
        };
        Ok(())
    }

    /// For a listener, a rule, an association or a target group. Any doubt leads to a read.
    pub(super) async fn fill_in_tags(&self, meta: &mut ResourceMeta) -> Result<()> {
        match self.tags_as_declared(meta).await {
            Some(tags) => meta.tags = tags,
            None => self.read_tags(meta).await?,
        }
        Ok(())
    }

    async fn tags_as_declared(&self, ResourceMeta { id, arn, .. }: &ResourceMeta) -> Option<Tags> {
        let Subject { desired, memory, read_depth, .. } = *self.subject;
        memory.known.values().find(|known| known.id == *id && known.tagged)?;
        let of_parts = desired.service.as_ref().map(|it| desired.identity.full_tags(&Tags::new(), &it.extra_tags));
        match read_depth {
            ReadDepth::Full => None,
            ReadDepth::SkipChildTags => of_parts.filter(|_| id.starts_with(ids::LISTENER) || id.starts_with(ids::RULE)),
            ReadDepth::UseTagIndex => {
                let index = self.listings.tag_index(self.api, &desired.identity.managed_by()).await?;
                let of_groups =
                    desired.groups.iter().map(|it| desired.identity.full_tags(&it.identity_tags, &it.extra_tags));
                match id.starts_with(ids::GROUP) {
                    true => of_groups.into_iter().find(|tags| index.shows(arn, tags)),
                    false => of_parts.filter(|tags| index.shows(arn, tags)),
                }
            }
        }
    }
}
