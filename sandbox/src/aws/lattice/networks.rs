//! Service networks.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identifier::{Kind, arn};
use super::policies::AuthType;
use super::request::{Request, listing};
use super::{Lattice, errors, except, find, find_mut, only, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;

const MEMBER: &str = "serviceNetworkIdentifier";

#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    pub name: String,
    pub auth_type: AuthType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing_enabled: Option<bool>,
    #[serde(skip)]
    stamps: Timestamps,
}

impl Lattice {
    pub(super) fn create_network(&mut self, request: &Request) -> Reply {
        let sharing = request.input.nested("sharingConfig")?;
        let network = Network {
            name: request.name(Kind::Network, 63)?.to_owned(),
            auth_type: request.input.or_default("authType")?,
            sharing_enabled: sharing.map(|sharing| sharing.optional("enabled")).transpose()?.flatten(),
            stamps: Timestamps::new(request.now),
        };
        let tags = tags::read(request)?;
        self.index.check_room(
            request.account,
            Kind::Network,
            &network.name,
            request.options.quotas.service_networks,
        )?;

        let id = Kind::Network.mint(&mut self.mint, request.account);
        let reply = only(self.render_network(&id, &network), &["id", "arn", "name", "authType", "sharingConfig"]);
        self.index.claim_name(&id, &network.name);
        self.tags.set(&arn(&id), tags, request.now);
        self.networks.insert(id, network);
        Ok(reply)
    }

    pub(super) fn get_network(&self, request: &Request) -> Reply {
        let id = self.visible_network(request)?;
        Ok(self.render_network(id, find(&self.networks, id)?))
    }

    pub(super) fn list_networks(&self, request: &Request) -> Reply {
        let cursor = request.cursor()?;
        let visible = cursor.entries(&self.networks).filter(|(id, _)| request.can_see(id));
        let summary = |id: &str, network| {
            let mut summary = except(self.render_network(id, network), &["authType", "sharingConfig"]);
            summary["numberOfAssociatedResourceConfigurations"] = 0.into();
            summary
        };
        Ok(listing(cursor.page(visible, summary)))
    }

    pub(super) fn update_network(&mut self, request: &Request) -> Reply {
        let auth_type = request.input.required("authType")?;
        let id = self.owned(request, MEMBER, &[Kind::Network])?;
        let network = find_mut(&mut self.networks, id)?;
        network.auth_type = auth_type;
        network.stamps.updated = request.now;
        Ok(only(self.get_network(request)?, &["id", "arn", "name", "authType"]))
    }

    pub(super) fn delete_network(&mut self, request: &Request) -> Reply {
        let id = self.owned(request, MEMBER, &[Kind::Network])?;
        if !self.index.service_associations.of(id).is_empty() || !self.index.vpc_associations.of(id).is_empty() {
            return Err(errors::conflict(id, "still has services or VPCs associated"));
        }
        self.remove(id, request.now);
        Ok(json!({}))
    }

    pub(super) fn visible_network<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        self.visible(request, MEMBER, &[Kind::Network])
    }

    /// The network that a list is narrowed to, if any.
    ///
    /// Unknown: the answer when a list's filter names nothing. Here it is a 404, which the model does not declare.
    pub(super) fn network_filter<'a>(&self, request: &Request<'a>) -> Result<Option<&'a str>, ApiError> {
        request.input.has(MEMBER).then(|| self.visible_network(request)).transpose()
    }

    fn render_network(&self, id: &str, network: &Network) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "name": network.name,
            "authType": network.auth_type,
            "sharingConfig": {"enabled": network.sharing_enabled.unwrap_or(true)},
            "numberOfAssociatedServices": self.index.service_associations.of(id).len(),
            "numberOfAssociatedVPCs": self.index.vpc_associations.of(id).len(),
            "createdAt": network.stamps.created.iso(),
            "lastUpdatedAt": network.stamps.updated.iso(),
        })
    }
}
