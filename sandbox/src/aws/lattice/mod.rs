//! VPC Lattice. Each kind of resource has a file; this one holds the state and dispatches.

mod access_logs;
mod action;
mod errors;
mod health_check;
pub(super) mod identifier;
mod index;
mod lifecycle;
mod listeners;
mod networks;
mod policies;
mod request;
mod routes;
mod rule_batch;
mod rule_match;
mod rules;
mod service_associations;
mod services;
mod sharing;
mod tags;
mod target_groups;
mod targets;
mod vpc_associations;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::tags::Tags;

use self::identifier::Kind;
use self::request::Request;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, is_write, without_nulls};
use super::ids::IdGenerator;
use super::trail::Record;
use super::world::World;
use super::{ACCOUNT, ApiError};

pub const API: Api = Api {
    name: "vpc-lattice",
    protocol: Protocol::RestJson(routes::ROUTES),
    errors: ErrorCodes {
        invalid: "ValidationException",
        throttled: "ThrottlingException",
        internal: "InternalServerException",
    },
    perform,
};

/// Every map is keyed by id. Listeners and rules live inside their service.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lattice {
    mint: IdGenerator,
    networks: BTreeMap<String, networks::Network>,
    services: BTreeMap<String, services::Service>,
    target_groups: BTreeMap<String, target_groups::TargetGroup>,
    service_associations: BTreeMap<String, service_associations::ServiceAssociation>,
    vpc_associations: BTreeMap<String, vpc_associations::VpcAssociation>,
    log_subscriptions: BTreeMap<String, access_logs::LogSubscription>,
    auth_policies: BTreeMap<String, policies::Policy>,
    resource_policies: BTreeMap<String, policies::Policy>,
    pub tags: tags::TagStore,
    #[serde(skip)]
    index: index::Index,
    #[serde(skip)]
    schedule: lifecycle::Schedule,
    /// The destinations of deleted or changed log subscriptions, which stay open to log delivery.
    #[serde(skip)]
    former_log_destinations: BTreeSet<String>,
    /// The input and reply of each create, by account, operation and client token.
    #[serde(skip)]
    creates: BTreeMap<(&'static str, String, String), (Value, Value)>,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let World { lattice, ram, trail, .. } = world;
    let reply = lattice.perform_once(&Request::new(context, ram));
    if is_write(context.operation) {
        // The other account's calls go to a trail of its own.
        if context.caller.account() == ACCOUNT {
            trail.push(Record::api_call(&API, context.operation, context.input.value.clone(), reply.clone()));
        } else if let Ok(reply) = &reply {
            trail.extend(lattice.cross_account_event(context, reply));
        }
    }
    reply
}

impl Lattice {
    /// Answers a create that repeats a client token with the stored reply.
    ///
    /// Unknown: how long a token lasts. Here it outlives its resource, the harder case for a caller.
    fn perform_once(&mut self, request: &Request) -> Reply {
        let token = request.input.text("clientToken", 1..=64)?;
        let Some(token) = token.filter(|_| request.operation.starts_with("Create")) else {
            return self.dispatch(request);
        };
        let key = (request.account, request.operation.to_owned(), token.to_owned());
        match self.creates.get(&key) {
            Some((input, reply)) if input == request.input.value => Ok(reply.clone()),
            Some((_, reply)) => {
                let id = reply["id"].as_str().unwrap_or_default();
                Err(errors::conflict(id, "was created with this client token and other parameters"))
            }
            None => {
                let reply = self.dispatch(request)?;
                self.creates.insert(key, (request.input.value.clone(), reply.clone()));
                Ok(reply)
            }
        }
    }

    fn dispatch(&mut self, request: &Request) -> Reply {
        let reply = match request.operation {
            "CreateServiceNetwork" => self.create_network(request),
            "GetServiceNetwork" => self.get_network(request),
            "ListServiceNetworks" => self.list_networks(request),
            "UpdateServiceNetwork" => self.update_network(request),
            "DeleteServiceNetwork" => self.delete_network(request),
            "CreateService" => self.create_service(request),
            "GetService" => self.get_service(request),
            "ListServices" => self.list_services(request),
            "UpdateService" => self.update_service(request),
            "DeleteService" => self.delete_service(request),
            "CreateListener" => self.create_listener(request),
            "GetListener" => self.get_listener(request),
            "ListListeners" => self.list_listeners(request),
            "UpdateListener" => self.update_listener(request),
            "DeleteListener" => self.delete_listener(request),
            "CreateRule" => self.create_rule(request),
            "GetRule" => self.get_rule(request),
            "ListRules" => self.list_rules(request),
            "UpdateRule" => self.update_rule(request),
            "BatchUpdateRule" => self.batch_update_rule(request),
            "DeleteRule" => self.delete_rule(request),
            "CreateTargetGroup" => self.create_target_group(request),
            "GetTargetGroup" => self.get_target_group(request),
            "ListTargetGroups" => self.list_target_groups(request),
            "UpdateTargetGroup" => self.update_target_group(request),
            "DeleteTargetGroup" => self.delete_target_group(request),
            "RegisterTargets" => self.register_targets(request),
            "DeregisterTargets" => self.deregister_targets(request),
            "ListTargets" => self.list_targets(request),
            "CreateServiceNetworkServiceAssociation" => self.create_service_association(request),
            "GetServiceNetworkServiceAssociation" => self.get_service_association(request),
            "ListServiceNetworkServiceAssociations" => self.list_service_associations(request),
            "DeleteServiceNetworkServiceAssociation" => self.delete_service_association(request),
            "CreateServiceNetworkVpcAssociation" => self.create_vpc_association(request),
            "GetServiceNetworkVpcAssociation" => self.get_vpc_association(request),
            "ListServiceNetworkVpcAssociations" => self.list_vpc_associations(request),
            "UpdateServiceNetworkVpcAssociation" => self.update_vpc_association(request),
            "DeleteServiceNetworkVpcAssociation" => self.delete_vpc_association(request),
            "CreateAccessLogSubscription" => self.create_log_subscription(request),
            "GetAccessLogSubscription" => self.get_log_subscription(request),
            "ListAccessLogSubscriptions" => self.list_log_subscriptions(request),
            "UpdateAccessLogSubscription" => self.update_log_subscription(request),
            "DeleteAccessLogSubscription" => self.delete_log_subscription(request),
            "PutAuthPolicy" => self.put_auth_policy(request),
            "GetAuthPolicy" => self.get_auth_policy(request),
            "DeleteAuthPolicy" => self.delete_auth_policy(request),
            "PutResourcePolicy" => self.put_resource_policy(request),
            "GetResourcePolicy" => self.get_resource_policy(request),
            "DeleteResourcePolicy" => self.delete_resource_policy(request),
            "TagResource" => self.tag_resource(request),
            "UntagResource" => self.untag_resource(request),
            "ListTagsForResource" => self.list_tags(request),
            other => Err(API.not_emulated(other)),
        };
        reply.map(without_nulls)
    }

    /// Whether a resource other than a listener or rule exists.
    fn exists(&self, id: &str) -> bool {
        match Kind::of(id) {
            Some(Kind::Network) => self.networks.contains_key(id),
            Some(Kind::Service) => self.services.contains_key(id),
            Some(Kind::TargetGroup) => self.target_groups.contains_key(id),
            Some(Kind::ServiceAssociation) => self.service_associations.contains_key(id),
            Some(Kind::VpcAssociation) => self.vpc_associations.contains_key(id),
            Some(Kind::LogSubscription) => self.log_subscriptions.contains_key(id),
            Some(Kind::Listener | Kind::Rule) | None => false,
        }
    }
}

fn find<'a, T>(resources: &'a BTreeMap<String, T>, id: &str) -> Result<&'a T, ApiError> {
    resources.get(id).ok_or_else(|| errors::not_found(id))
}

fn find_mut<'a, T>(resources: &'a mut BTreeMap<String, T>, id: &str) -> Result<&'a mut T, ApiError> {
    resources.get_mut(id).ok_or_else(|| errors::not_found(id))
}

/// Keeps only the named members: most replies are a part of what the `Get` call returns.
fn only(mut resource: Value, members: &[&str]) -> Value {
    if let Value::Object(all) = &mut resource {
        all.retain(|name, _| members.contains(&name.as_str()));
    }
    resource
}

fn except(mut resource: Value, members: &[&str]) -> Value {
    if let Value::Object(all) = &mut resource {
        all.retain(|name, _| !members.contains(&name.as_str()));
    }
    resource
}

/// The members that replies to writes leave out.
const TIMES: &[&str] = &["createdAt", "lastUpdatedAt"];
