//! The target groups that an owner has, uses, or could have.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream, try_join};
use undrift_core::{
    domain::Subject,
    failure::{FailureKind, Result, Tolerate},
};

use super::Observer;
use crate::{
    api::{CONCURRENT_TAG_READS, GroupSummary},
    desired::Backend,
    diff::GroupChooser,
    ids,
    live::{Group, Health, Live},
    model::{Tags, has_tags, key, tag},
    paths::group_path,
};

impl Observer<'_> {
    pub(super) async fn known_groups(&self) -> Result<Vec<Group>> {
        self.read_groups(self.resource_ids(ids::GROUP)).await
    }

    /// Adds those that the service uses, and then searches for whatever is still not accounted for.
    pub(super) async fn other_groups(&self, live: &mut Live) -> Result<()> {
        let Subject { desired, memory, attempts, .. } = *self.subject;
        let managed_by = desired.identity.managed_by();
        let may_own_groups = match &live.service {
            Some(service) => ["", &managed_by].contains(&tag(&service.meta.tags, key::MANAGED_BY)),
            None => desired.service.is_none() || memory.owned_root.is_some(),
        };
        if !may_own_groups {
            return Ok(());
        }

        let backends: Vec<&Backend> = desired.backends().collect();
        let is_external = |id: &String| backends.contains(&&Backend::External(id.clone()));
        let in_use: BTreeSet<String> =
            live.groups_in_use().into_iter().filter(|id| !is_external(id)).cloned().collect();
        self.add_groups(live, &in_use).await?;

        for wanted in &desired.groups {
            let is_unsettled = |live: &Live| {
                let chooser = GroupChooser::new(live, memory, attempts);
                chooser.choose(wanted).is_none_or(|chosen| chooser.is_our_new(chosen))
            };
            let fits = |listed: &GroupSummary| listed.config.as_ref() == Some(&wanted.config);
            if is_unsettled(live) {
                let has_its_name = |listed: &GroupSummary| listed.meta.name.starts_with(&wanted.name_prefix);
                self.search(live, &wanted.identity_tags, |listed| fits(listed) && has_its_name(listed)).await?;
            }
            // The controller goes by tags whatever the name, so before we create one, no name rules a group out.
            if GroupChooser::new(live, memory, attempts).choose(wanted).is_none()
                && memory.known.contains_key(&group_path(wanted))
            {
                let is_free = |listed: &GroupSummary| desired.service.is_none() || listed.service_arns.is_empty();
                self.search(live, &wanted.identity_tags, |listed| fits(listed) && is_free(listed)).await?;
            }
        }
        for backend in backends {
            if let Backend::Import(import) = backend
                && !live.groups.iter().any(|group| in_use.contains(&group.meta.id) && import.is_met_by(group))
            {
                self.search(live, &import.tags, |listed| listed.meta.name.starts_with(&import.name_prefix)).await?;
            }
        }
        Ok(())
    }

    /// Reads the health of those of `ids` whose targets have not been read.
    pub async fn read_health(&self, ids: BTreeSet<String>, live: &mut Live) -> Result<()> {
        for id in ids {
            if live.health_of(&id).is_none() {
                let targets = self.api.targets(&id).await.tolerate(FailureKind::NotFound)?;
                live.other_health.insert(id, targets.map_or(Health::Gone, |targets| targets.health()));
            }
        }
        Ok(())
    }

    /// Goes through Lattice's own listing: a search by tag may lag, and so cannot show that a group is absent.
    async fn search(&self, live: &mut Live, tags: &Tags, is_candidate: impl Fn(&GroupSummary) -> bool) -> Result<()> {
        let candidates =
            self.listings.groups(self.api).await?.iter().filter(|listed| !listed.is_deleting && is_candidate(listed));
        let hit = async |listed: &GroupSummary| {
            let found = self.listings.tags(self.api, &listed.meta.arn).await?;
            Ok(found.filter(|found| has_tags(found, tags)).map(|_| listed.meta.id.clone()))
        };
        let hits: Vec<Option<String>> =
            stream::iter(candidates).map(hit).buffered(CONCURRENT_TAG_READS).try_collect().await?;
        self.add_groups(live, &hits.into_iter().flatten().collect()).await
    }

    async fn add_groups(&self, live: &mut Live, ids: &BTreeSet<String>) -> Result<()> {
        let unread = ids.iter().filter(|id| !live.groups.iter().any(|group| group.meta.id == **id)).collect();
        live.groups.extend(self.read_groups(unread).await?);
        Ok(())
    }

    async fn read_groups(&self, ids: BTreeSet<&String>) -> Result<Vec<Group>> {
        let reads = ids.into_iter().map(async |id| self.read_group(id).await.tolerate(FailureKind::NotFound));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn read_group(&self, id: &str) -> Result<Group> {
        let Subject { desired, memory, .. } = self.subject;
        if memory.path_of(id).is_some() || memory.created.contains(id) {
            let with_tags = async {
                let mut group = self.api.group(id).await?;
                self.fill_in_tags(&mut group.meta).await.map(|()| group)
            };
            let (group, targets) = try_join!(with_tags, self.api.targets(id))?;
            return Ok(group.with(targets));
        }
        let mut group = self.api.group(id).await?;
        self.read_tags(&mut group.meta).await?;
        if desired.groups.iter().any(|wanted| has_tags(&group.meta.tags, &wanted.identity_tags)) {
            group = group.with(self.api.targets(id).await?);
        }
        Ok(group)
    }
}
