//! Associations between a service and a service network.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identifier::{Kind, arn, owner};
use super::lifecycle::{Status, Step};
use super::request::{Request, listing};
use super::{Lattice, errors, find, find_mut, only, tags};
use crate::aws::api::Reply;
use crate::aws::clock::Time;

const MEMBER: &str = "serviceNetworkServiceAssociationIdentifier";

#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceAssociation {
    pub service: String,
    pub network: String,
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    created: Time,
}

impl Lattice {
    pub(super) fn create_service_association(&mut self, request: &Request) -> Reply {
        let tags = tags::read(request)?;
        let (service, network) = (self.visible_service(request)?, self.visible_network(request)?);
        if !request.owns(service) && !request.owns(network) {
            return Err(errors::not_yours(service));
        }
        find(&self.services, service)?.status.require_usable(service)?;
        let links = &self.index.service_associations;
        if let Some(existing) = links.of(service).intersection(links.of(network)).next() {
            return Err(errors::conflict(existing, format!("already associates {service} with {network}")));
        }
        let quota = request.options.quotas.service_associations_per_network;
        errors::check_quota(
            links.of(network).len() + 1,
            quota,
            Kind::ServiceAssociation,
            "service associations per network",
        )?;

        let id = Kind::ServiceAssociation.mint(&mut self.mint, request.account);
        let association = ServiceAssociation {
            service: service.to_owned(),
            network: network.to_owned(),
            status: Status::CreateInProgress,
            created: request.now,
        };
        let reply = self.render_service_association(&id, &association);
        self.index.service_associations.add(&[service, network], &id);
        self.tags.set(&arn(&id), tags, request.now);
        self.schedule.add(request.transition_end(), Step::Activate(id.clone()));
        self.service_associations.insert(id, association);
        Ok(only(reply, &["id", "arn", "status", "createdBy", "customDomainName", "dnsEntry"]))
    }

    pub(super) fn get_service_association(&self, request: &Request) -> Reply {
        let id = self.visible(request, MEMBER, &[Kind::ServiceAssociation])?;
        Ok(self.render_service_association(id, find(&self.service_associations, id)?))
    }

    pub(super) fn list_service_associations(&self, request: &Request) -> Reply {
        let network = self.network_filter(request)?;
        let service = request.input.has("serviceIdentifier").then(|| self.visible_service(request)).transpose()?;
        let either = || request.input.invalid("serviceIdentifier", "a service or a service network must be given");
        let ids = self.index.service_associations.of(service.or(network).ok_or_else(either)?);

        let cursor = request.cursor()?;
        let listed = cursor.keys(ids).filter_map(|id| self.service_associations.get_key_value(id));
        let listed = listed
            .filter(|(id, it)| network.is_none_or(|network| network == it.network) && self.is_visible(request, id));
        Ok(listing(cursor.page(listed, |id, association| self.render_service_association(id, association))))
    }

    /// Whoever sees an association can remove it: its maker, or the owner of either end.
    pub(super) fn delete_service_association(&mut self, request: &Request) -> Reply {
        let id = self.visible(request, MEMBER, &[Kind::ServiceAssociation])?;
        let association = find_mut(&mut self.service_associations, id)?;
        association.status.require_deletable(id)?;
        association.status = Status::DeleteInProgress;
        self.schedule.add(request.transition_end(), Step::Remove(id.to_owned()));
        Ok(json!({"id": id, "arn": arn(id), "status": association.status}))
    }

    fn render_service_association(&self, id: &str, association: &ServiceAssociation) -> Value {
        let service = self.services.get(&association.service);
        json!({
            "id": id,
            "arn": arn(id),
            "status": association.status,
            "createdBy": owner(id),
            "createdAt": association.created.iso(),
            "serviceId": association.service,
            "serviceArn": arn(&association.service),
            "serviceName": service.map(|service| &service.name),
            "customDomainName": service.map(|service| &service.custom_domain),
            "dnsEntry": service.map(|service| service.dns_entry(&association.service)),
            "serviceNetworkId": association.network,
            "serviceNetworkArn": arn(&association.network),
            "serviceNetworkName": self.networks.get(&association.network).map(|network| &network.name),
        })
    }
}
