//! What one account can see of the other's resources, and which of the other's calls reach its trail.

use serde_json::Value;

use super::identifier::{self, Kind};
use super::request::{Request, read_id};
use super::{API, Lattice, errors};
use crate::aws::api::Context;
use crate::aws::trail::Record;
use crate::aws::{ACCOUNT, ApiError};

impl Lattice {
    /// The id in `member`, if that resource exists and the caller may read it.
    pub(super) fn visible<'a>(&self, request: &Request<'a>, member: &str, kinds: &[Kind]) -> Result<&'a str, ApiError> {
        let id = read_id(request.input, member, kinds, identifier::arn)?;
        if self.exists(id) && self.is_visible(request, id) { Ok(id) } else { Err(errors::not_found(id)) }
    }

    /// The id in `member`, if that resource exists and the caller may change it.
    pub(super) fn owned<'a>(&self, request: &Request<'a>, member: &str, kinds: &[Kind]) -> Result<&'a str, ApiError> {
        let id = self.visible(request, member, kinds)?;
        if request.owns(id) { Ok(id) } else { Err(errors::not_yours(id)) }
    }

    /// An association belongs to whoever made it, but the owners of its ends see it too.
    pub(super) fn is_visible(&self, request: &Request, id: &str) -> bool {
        request.can_see(id) || self.ends(id).into_iter().any(|end| request.owns(end))
    }

    /// The account that owns a service or service network, if it exists.
    pub fn shareable_owner(&self, arn: &str) -> Option<&'static str> {
        let (_, id) = arn.rsplit_once('/')?;
        let exists = self.services.contains_key(id) || self.networks.contains_key(id);
        (exists && identifier::arn(id) == arn).then(|| identifier::owner(id))
    }

    pub fn is_sharing_disabled(&self, arn: &str) -> bool {
        let network = arn.rsplit_once('/').and_then(|(_, id)| self.networks.get(id));
        network.is_some_and(|network| network.sharing_enabled == Some(false))
    }

    /// What our trail gets when the other account makes or removes an association with a resource of ours.
    pub(super) fn cross_account_event(&self, context: &Context, reply: &Value) -> Option<Record> {
        let (id, account) = (reply["id"].as_str()?, context.caller.account());
        let touches_ours = self.ends(id).into_iter().any(|end| identifier::owner(end) == ACCOUNT);
        if !touches_ours || context.operation.starts_with("Update") {
            return None;
        }
        let role = if identifier::owner(id) == account { "Sharee" } else { "Owner" };
        let resource_type = match Kind::of(id)? {
            Kind::VpcAssociation => "AWS::VpcLattice::ServiceNetworkVpcAssociation",
            _ => "AWS::VpcLattice::ServiceNetworkServiceAssociation",
        };
        Some(Record::service_event(&API, format!("{}By{role}", context.operation), resource_type, identifier::arn(id)))
    }

    /// The Lattice resources that an association joins.
    fn ends(&self, id: &str) -> Vec<&str> {
        match (self.service_associations.get(id), self.vpc_associations.get(id)) {
            (Some(association), _) => vec![&association.network, &association.service],
            (_, Some(association)) => vec![&association.network],
            (None, None) => Vec::new(),
        }
    }
}
