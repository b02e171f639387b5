//! A route's service, with its listeners, rules, associations and access settings.

use std::collections::BTreeMap;

use futures::{
    future::{OptionFuture, join_all, try_join_all},
    join, try_join,
};
use undrift_core::{
    failure::{FailureKind, Result, Tolerate},
    model::Owner,
};

use super::Observer;
use crate::{
    desired::{self, Certificate, owner_named_by},
    ids, kinds,
    live::{Access, Association, Listener, Live, ResourceMeta, Rule, Service, Status},
    memory::RestoreState,
    model::Tags,
    objects::types::Bare,
};

struct Parts {
    tags: Tags,
    listeners: Vec<Listener>,
    associations: Vec<Association>,
    access: Access,
}

impl Observer<'_> {
    pub(super) async fn service(&self, wanted: &desired::Service, live: &mut Live) -> Result<()> {
        let get = async |id: &String| self.api.service(id).await.tolerate(FailureKind::NotFound);
        let expected =
            self.subject.memory.owned_root.as_ref().filter(|root| root.deletion.is_none()).map(|it| &it.current);
        let ahead = OptionFuture::from(expected.map(async |it| (&it.id, self.parts(&it.id, &it.arn).await)));
        let (services, ahead) = join!(try_join_all(self.resource_ids(ids::SERVICE).into_iter().map(get)), ahead);
        for mut service in services?.into_iter().flatten().filter(|service| self.is_in_our_account(&service.meta.arn)) {
            if service.meta.name == wanted.name {
                live.service = Some(service);
            } else if service.status != Status::Deleting {
                self.read_tags(&mut service.meta).await?;
                live.other_services.push(service.meta);
            }
        }
        let is_wanted = |meta: &ResourceMeta| meta.name == wanted.name && self.is_in_our_account(&meta.arn);
        if live.service.is_none()
            && let Some(listed) = self.listings.services(self.api).await?.iter().find(|listed| is_wanted(&listed.meta))
        {
            live.service = get(&listed.meta.id).await?;
        }
        if let Some(service) = &mut live.service {
            let ahead = ahead.filter(|(id, _)| **id == service.meta.id).map(|(_, parts)| parts);
            self.complete(service, ahead).await?;
        }

        let certificate = live.service.as_ref().and_then(|service| service.certificate.as_ref());
        if matches!(wanted.certificate, Certificate::Discover(_))
            && (certificate.is_none() || certificate != self.subject.memory.certificate.as_ref())
        {
            live.certificates = Some(self.listings.certificates(self.api).await?.to_vec());
        }
        self.look_up_networks(wanted, live).await
    }

    /// `ahead` was read along with the service itself.
    async fn complete(&self, service: &mut Service, ahead: Option<Result<Parts>>) -> Result<()> {
        let Service { meta, status, access, listeners, associations, other_route, .. } = service;
        if *status == Status::Active {
            let parts = match ahead {
                Some(parts) => parts?,
                None => self.parts(&meta.id, &meta.arn).await?,
            };
            (meta.tags, *listeners, *associations) = (parts.tags, parts.listeners, parts.associations);
            access.complete(parts.access);
        } else {
            self.read_tags(meta).await?;
        }
        *other_route = self.other_route(meta).await?;
        Ok(())
    }

    async fn parts(&self, id: &str, arn: &str) -> Result<Parts> {
        let (tags, listeners, associations, access) =
            try_join!(self.api.tags(arn), self.listeners(id), self.associations(id), self.access(id, arn))?;
        Ok(Parts { tags, listeners, associations, access })
    }

    async fn other_route(&self, service: &ResourceMeta) -> Result<Option<Owner>> {
        let is_another_route = |named: &Owner| named != self.subject.owner && kinds::ROUTES.contains(&named.kind);
        let Some(named) = owner_named_by(&service.tags).filter(is_another_route) else { return Ok(None) };
        let route: Option<Bare> = self.cluster.get(kinds::object_of(named.kind), &named.namespace, &named.name).await?;
        Ok(route.map(|_| named))
    }

    async fn listeners(&self, service: &str) -> Result<Vec<Listener>> {
        let read = async |id: &str| {
            let own = async {
                let mut listener = self.api.listener(service, id).await?;
                self.fill_in_tags(&mut listener.meta).await.map(|()| listener)
            };
            let (listener, rules) = try_join!(own, self.rules(service, id))?;
            Ok(Listener { rules, ..listener })
        };
        read_listed(self.api.listeners(service), self.subject.memory.children_of(service, ids::LISTENER), read).await
    }

    async fn rules(&self, service: &str, listener: &str) -> Result<Vec<Rule>> {
        let read = async |id: &str| {
            let mut rule = self.api.rule(service, listener, id).await?;
            self.fill_in_tags(&mut rule.meta).await.map(|()| rule)
        };
        read_listed(self.api.rules(service, listener), self.subject.memory.children_of(listener, ids::RULE), read).await
    }

    async fn associations(&self, service: &str) -> Result<Vec<Association>> {
        let mut associations = self.api.associations(service, &self.subject.desired.identity.account).await?;
        let ours = associations.iter_mut().filter(|association| association.made_by.is_none());
        try_join_all(ours.map(|association| self.fill_in_tags(&mut association.meta))).await?;
        Ok(associations)
    }

    /// Finds the network of each association that may have to be made. For a rebuilt service it also reads the
    /// networks' auth policies, which may name the deleted one.
    async fn look_up_networks(&self, wanted: &desired::Service, live: &mut Live) -> Result<()> {
        let Some(service) = live.service.as_ref().filter(|service| service.status == Status::Active) else {
            return Ok(());
        };
        let root = self.subject.memory.owned_root.as_ref();
        let is_successor = root.is_some_and(|root| root.current.id != service.meta.id);
        let unmanaged_associations = root.iter().flat_map(|root| &root.unmanaged_associations);
        let to_restore = unmanaged_associations
            .filter(|(_, unmanaged)| is_successor || unmanaged.restore_state == RestoreState::ToRestore)
            .map(|(network, _)| network);
        let is_being_rebuilt = is_successor || root.is_some_and(|root| root.deletion.is_some());
        let joined = service.associations.iter().filter(|_| is_being_rebuilt);
        let mut arns: BTreeMap<String, String> =
            joined.map(|it| (it.network_id.clone(), it.network_arn.clone())).collect();
        for network in wanted.networks.iter().chain(to_restore) {
            if !service.associations.iter().any(|association| association.joins(network)) {
                let found =
                    self.listings.networks_called(self.api, network, &self.subject.desired.identity.vpc).await?;
                live.lookups.insert(network.clone(), found.iter().map(|found| found.id.clone()).collect());
                if is_being_rebuilt || !self.subject.memory.former_ids.is_empty() {
                    arns.extend(found.into_iter().map(|found| (found.id, found.arn)));
                }
            }
        }
        for (id, _) in arns.into_iter().filter(|(_, arn)| self.is_in_our_account(arn)) {
            let policy = self.api.auth_policy_in_force(&id).await?;
            live.network_policies.extend(policy.map(|policy| (id, policy)));
        }
        Ok(())
    }
}

/// Reads what we expect a listing to have while it is on its way. The listing alone says what exists.
async fn read_listed<T>(
    listing: impl Future<Output = Result<Vec<ResourceMeta>>>,
    expected: impl Iterator<Item = &str>,
    read: impl AsyncFn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let (listed, ahead) = join!(listing, join_all(expected.map(async |id| (id, read(id).await))));
    let (listed, mut ahead) = (listed?, BTreeMap::from_iter(ahead));
    let finish = async |(id, ahead): (&str, Option<Result<T>>)| match ahead {
        Some(result) => result,
        None => read(id).await,
    };
    try_join_all(listed.iter().map(|meta| (meta.id.as_str(), ahead.remove(meta.id.as_str()))).map(finish)).await
}
