//! From an ARN, an id or a name that a person gives, to the ids by which owners are found.

use futures::{StreamExt, TryStreamExt, stream, try_join};
use undrift_core::{
    failure::{FailureKind, Result, Tolerate},
    model::Change,
};

use super::{Lattice, owner_lookup::resource_ids};
use crate::ids::{self, ids_in};

const SERVICES_AT_ONCE: usize = 8;

impl Lattice {
    pub(super) async fn ids_of_resources_called(&self, text: &str) -> Result<Vec<String>> {
        match &ids_in(text)[..] {
            [] if text.starts_with("arn:") => Ok(Vec::new()),
            [] => self.ids_named(text).await,
            [id] if id.starts_with(ids::LISTENER) || id.starts_with(ids::RULE) => self.service_above(id).await,
            ids => Ok(resource_ids(&Change { resources: ids.iter().cloned().collect(), ..Change::default() })),
        }
    }

    async fn ids_named(&self, name: &str) -> Result<Vec<String>> {
        let (services, groups, networks) = try_join!(self.api.services(), self.api.groups(), self.api.networks())?;
        let all = services.into_iter().map(|it| it.meta).chain(groups.into_iter().map(|it| it.meta)).chain(networks);
        Ok(all.filter(|it| it.name == name).map(|it| it.id).collect())
    }

    /// No call takes the id of a listener or a rule without its service's, so the services are searched.
    async fn service_above(&self, id: &str) -> Result<Vec<String>> {
        let search = async |service: String| {
            for listener in self.api.listeners(&service).await? {
                let rules =
                    if id.starts_with(ids::RULE) { self.api.rules(&service, &listener.id).await? } else { Vec::new() };
                if listener.id == id || rules.iter().any(|rule| rule.id == id) {
                    return Ok(Some(service));
                }
            }
            Ok(None)
        };
        let searches = stream::iter(self.api.services().await?).map(|it| search(it.meta.id));
        let mut results =
            searches.buffer_unordered(SERVICES_AT_ONCE).map(|it: Result<_>| it.tolerate(FailureKind::NotFound));
        while let Some(result) = results.try_next().await? {
            if let Some(service) = result.flatten() {
                return Ok(vec![service]);
            }
        }
        Ok(Vec::new())
    }
}
