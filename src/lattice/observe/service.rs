//! A route's service, with all that hangs from it.

use futures::{future::try_join_all, try_join};

use super::Observer;
use crate::{
    failure::{FailureKind, Result, Tolerate},
    lattice::{
        desired::{self, Certificate, owner_named_by},
        ids,
        live::{Association, Listener, Live, Rule, Service, Status, Tagged},
        memory::Standing,
        objects::{kinds, types::Bare},
    },
    owner::{Owner, OwnerKind},
};

impl Observer<'_> {
    pub(super) async fn service(&self, wanted: &desired::Service, live: &mut Live) -> Result<()> {
        let get = async |id: &String| self.api.service(id).await.tolerate(FailureKind::NotFound);
        for mut service in try_join_all(self.leads(ids::SERVICE).into_iter().map(get)).await?.into_iter().flatten() {
            if service.head.name == wanted.name {
                live.service = Some(service);
            } else if service.status != Status::Deleting {
                self.read_tags(&mut service.head).await?;
                live.other_services.push(service.head);
            }
        }
        if live.service.is_none()
            && let Some(listed) =
                self.directory.services(self.api).await?.iter().find(|listed| listed.head.name == wanted.name)
        {
            live.service = get(&listed.head.id).await?;
        }
        if let Some(service) = &mut live.service {
            self.read_parts(service).await?;
        }

        let certificate = live.service.as_ref().and_then(|service| service.certificate.as_ref());
        if matches!(wanted.certificate, Certificate::Discover(_))
            && (certificate.is_none() || certificate != self.subject.memory.certificate.as_ref())
        {
            live.certificates = Some(self.directory.certificates(self.api).await?.to_vec());
        }
        self.look_up_networks(wanted, live).await
    }

    async fn read_parts(&self, service: &mut Service) -> Result<()> {
        let Service { head, status, access, listeners, associations, rival, .. } = service;
        let (id, arn) = (head.id.clone(), head.arn.clone());
        let parts = async {
            if *status == Status::Active {
                (*listeners, *associations, ()) =
                    try_join!(self.listeners(&id), self.associations(&id), self.read_access(&id, &arn, access))?;
            }
            Ok(())
        };
        try_join!(self.read_tags(head), parts)?;
        *rival = self.rival(head).await?;
        Ok(())
    }

    async fn rival(&self, service: &Tagged) -> Result<Option<Owner>> {
        let is_another_route = |named: &Owner| named != self.subject.owner && OwnerKind::ROUTES.contains(&named.kind);
        let Some(named) = owner_named_by(&service.tags).filter(is_another_route) else { return Ok(None) };
        let route: Option<Bare> = self.cluster.get(kinds::of_route(named.kind), &named.namespace, &named.name).await?;
        Ok(route.map(|_| named))
    }

    async fn listeners(&self, service: &str) -> Result<Vec<Listener>> {
        let read = async |Tagged { id, arn, .. }: Tagged| {
            let (listener, tags, rules) =
                try_join!(self.api.listener(service, &id), self.api.tags(&arn), self.rules(service, &id))?;
            Ok(Listener { head: Tagged { tags, ..listener.head }, rules, ..listener })
        };
        try_join_all(self.api.listeners(service).await?.into_iter().map(read)).await
    }

    async fn rules(&self, service: &str, listener: &str) -> Result<Vec<Rule>> {
        let read = async |Tagged { id, arn, .. }: Tagged| {
            let (rule, tags) = try_join!(self.api.rule(service, listener, &id), self.api.tags(&arn))?;
            Ok(Rule { head: Tagged { tags, ..rule.head }, ..rule })
        };
        try_join_all(self.api.rules(service, listener).await?.into_iter().map(read)).await
    }

    async fn associations(&self, service: &str) -> Result<Vec<Association>> {
        let mut associations = self.api.associations(service, &self.subject.desired.identity.account).await?;
        let ours = associations.iter_mut().filter(|association| association.made_by.is_none());
        try_join_all(ours.map(|association| self.read_tags(&mut association.head))).await?;
        Ok(associations)
    }

    /// Finds the network of each association that may have to be made.
    async fn look_up_networks(&self, wanted: &desired::Service, live: &mut Live) -> Result<()> {
        let Some(service) = live.service.as_ref().filter(|service| service.status == Status::Active) else {
            return Ok(());
        };
        let anchor = self.subject.memory.anchor.as_ref();
        let is_successor = anchor.is_some_and(|anchor| anchor.it.id != service.head.id);
        let visitors = anchor.iter().flat_map(|anchor| &anchor.visitors);
        let owed = visitors
            .filter(|(_, visitor)| is_successor || visitor.standing == Standing::Owed)
            .map(|(network, _)| network);
        for network in wanted.networks.iter().chain(owed) {
            if !service.associations.iter().any(|association| association.joins(network)) {
                let found =
                    self.directory.networks_called(self.api, network, &self.subject.desired.identity.vpc).await?;
                live.lookups.insert(network.clone(), found.into_iter().map(|found| found.id).collect());
            }
        }
        Ok(())
    }
}
