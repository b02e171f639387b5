//! A route's service, with all that hangs from it.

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
    live::{Access, Association, Listener, Live, Rule, Service, Status, Tagged},
    memory::Standing,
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
            self.subject.memory.owned_root.as_ref().filter(|owned_root| owned_root.loss.is_none()).map(|it| &it.it);
        let ahead = OptionFuture::from(expected.map(async |it| (&it.id, self.parts(&it.id, &it.arn).await)));
        let (services, ahead) = join!(try_join_all(self.resource_ids(ids::SERVICE).into_iter().map(get)), ahead);
        for mut service in services?.into_iter().flatten().filter(|service| self.is_in_our_account(&service.head.arn)) {
            if service.head.name == wanted.name {
                live.service = Some(service);
            } else if service.status != Status::Deleting {
                self.read_tags(&mut service.head).await?;
                live.other_services.push(service.head);
            }
        }
        let is_wanted = |head: &Tagged| head.name == wanted.name && self.is_in_our_account(&head.arn);
        if live.service.is_none()
            && let Some(listed) = self.listings.services(self.api).await?.iter().find(|listed| is_wanted(&listed.head))
        {
            live.service = get(&listed.head.id).await?;
        }
        if let Some(service) = &mut live.service {
            let ahead = ahead.filter(|(id, _)| **id == service.head.id).map(|(_, parts)| parts);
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
        let Service { head, status, access, listeners, associations, rival, .. } = service;
        if *status == Status::Active {
            let parts = match ahead {
                Some(parts) => parts?,
                None => self.parts(&head.id, &head.arn).await?,
            };
            (head.tags, *listeners, *associations) = (parts.tags, parts.listeners, parts.associations);
            access.complete(parts.access);
        } else {
            self.read_tags(head).await?;
        }
        *rival = self.rival(head).await?;
        Ok(())
    }

    async fn parts(&self, id: &str, arn: &str) -> Result<Parts> {
        let (tags, listeners, associations, access) =
            try_join!(self.api.tags(arn), self.listeners(id), self.associations(id), self.access(id, arn))?;
        Ok(Parts { tags, listeners, associations, access })
    }

    async fn rival(&self, service: &Tagged) -> Result<Option<Owner>> {
        let is_another_route = |named: &Owner| named != self.subject.owner && kinds::ROUTES.contains(&named.kind);
        let Some(named) = owner_named_by(&service.tags).filter(is_another_route) else { return Ok(None) };
        let route: Option<Bare> = self.cluster.get(kinds::object_of(named.kind), &named.namespace, &named.name).await?;
        Ok(route.map(|_| named))
    }

    async fn listeners(&self, service: &str) -> Result<Vec<Listener>> {
        let read = async |id: &str| {
            let own = async {
                let mut listener = self.api.listener(service, id).await?;
                self.fill_in_tags(&mut listener.head).await.map(|()| listener)
            };
            let (listener, rules) = try_join!(own, self.rules(service, id))?;
            Ok(Listener { rules, ..listener })
        };
        read_listed(self.api.listeners(service), self.subject.memory.parts_of(service, ids::LISTENER), read).await
    }

    async fn rules(&self, service: &str, listener: &str) -> Result<Vec<Rule>> {
        let read = async |id: &str| {
            let mut rule = self.api.rule(service, listener, id).await?;
            self.fill_in_tags(&mut rule.head).await.map(|()| rule)
        };
        read_listed(self.api.rules(service, listener), self.subject.memory.parts_of(listener, ids::RULE), read).await
    }

    async fn associations(&self, service: &str) -> Result<Vec<Association>> {
        let mut associations = self.api.associations(service, &self.subject.desired.identity.account).await?;
        let ours = associations.iter_mut().filter(|association| association.made_by.is_none());
        try_join_all(ours.map(|association| self.fill_in_tags(&mut association.head))).await?;
        Ok(associations)
    }

    /// Finds the network of each association that may have to be made. For a rebuilt service it also reads the
    /// networks' auth policies, which may name the deleted one.
    async fn look_up_networks(&self, wanted: &desired::Service, live: &mut Live) -> Result<()> {
        let Some(service) = live.service.as_ref().filter(|service| service.status == Status::Active) else {
            return Ok(());
        };
        let owned_root = self.subject.memory.owned_root.as_ref();
        let is_successor = owned_root.is_some_and(|owned_root| owned_root.it.id != service.head.id);
        let visitors = owned_root.iter().flat_map(|owned_root| &owned_root.visitors);
        let owed = visitors
            .filter(|(_, visitor)| is_successor || visitor.standing == Standing::Owed)
            .map(|(network, _)| network);
        let is_being_rebuilt = is_successor || owned_root.is_some_and(|owned_root| owned_root.loss.is_some());
        let joined = service.associations.iter().filter(|_| is_being_rebuilt);
        let mut arns: BTreeMap<String, String> =
            joined.map(|it| (it.network_id.clone(), it.network_arn.clone())).collect();
        for network in wanted.networks.iter().chain(owed) {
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
    listing: impl Future<Output = Result<Vec<Tagged>>>,
    expected: impl Iterator<Item = &str>,
    read: impl AsyncFn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let (listed, ahead) = join!(listing, join_all(expected.map(async |id| (id, read(id).await))));
    let (listed, mut ahead) = (listed?, BTreeMap::from_iter(ahead));
    let finish = async |(id, ahead): (&str, Option<Result<T>>)| match ahead {
        Some(result) => result,
        None => read(id).await,
    };
    try_join_all(listed.iter().map(|head| (head.id.as_str(), ahead.remove(head.id.as_str()))).map(finish)).await
}
