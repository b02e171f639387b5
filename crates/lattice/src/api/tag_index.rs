//! The Tagging API's list of one cluster's resources. It may lag, so it never shows that a resource is absent.

use std::collections::BTreeMap;

use aws_sdk_resourcegroupstagging::types::TagFilter;
use undrift_core::{digest, failure::Result, model::Owner};
use undrift_platform::aws::{During, required};

use super::{Api, read::PAGE};
use crate::{
    desired::owner_named_by,
    ids,
    model::{Tags, key},
};

#[derive(Default)]
pub struct TagIndex {
    /// Digests of each ARN and of its tags, which would take too much memory themselves.
    digests: BTreeMap<[u8; 32], [u8; 32]>,
    /// The ids of the services and target groups, by the owner that their tags name.
    pub by_owner: BTreeMap<Option<Owner>, Vec<String>>,
}

impl TagIndex {
    pub fn shows(&self, arn: &str, tags: &Tags) -> bool {
        self.digests.get(&digest::bytes(&arn)) == Some(&digest::bytes(tags))
    }
}

impl Api {
    /// Of all that bears this `ManagedBy`.
    pub async fn tag_index(&self, managed_by: &str) -> Result<TagIndex> {
        let ours = TagFilter::builder().key(key::MANAGED_BY).values(managed_by).build();
        let request = self.tagging.get_resources().resource_type_filters("vpc-lattice").tag_filters(ours);
        let mut items = request.resources_per_page(PAGE).into_paginator().items().send();
        let mut index = TagIndex::default();
        while let Some(it) = items.try_next().await.during("tag:GetResources")? {
            let tags: Tags = it.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect();
            let arn = required(it.resource_arn, "an ARN")?;
            index.digests.insert(digest::bytes(&arn), digest::bytes(&tags));
            if let Some((_, id)) = arn.split_once('/')
                && !id.contains('/')
                && (id.starts_with(ids::SERVICE) || id.starts_with(ids::GROUP))
            {
                index.by_owner.entry(owner_named_by(&tags)).or_default().push(id.to_owned());
            }
        }
        Ok(index)
    }
}
