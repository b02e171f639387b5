//! Reads tags. They are a third of an observation's calls, so `ReadDepth` can skip some.

use undrift_core::{
    domain::{ReadDepth, Subject},
    failure::Result,
};

use super::Observer;
use crate::{ids, live::ResourceMeta, model::Tags};

impl Observer<'_> {
    pub(super) async fn read_tags(&self, meta: &mut ResourceMeta) -> Result<()> {
        meta.tags = self.api.tags(&meta.arn).await?;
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
                let index = self.listings.tag_index(self.api, &desired.identity.managed_by()).await;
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
