//! Listeners.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::{Action, Placement};
use super::identifier::{Kind, arn, child_arn};
use super::request::{Request, listing, read_id};
use super::rules::Rule;
use super::{Lattice, TIMES, errors, except, find, find_mut, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;

#[derive(Clone, Serialize, Deserialize)]
pub struct Listener {
    name: String,
    pub protocol: ListenerProtocol,
    port: u16,
    pub default_action: Action,
    /// The id under which the default action is listed among the rules.
    pub default_rule: String,
    pub rules: BTreeMap<String, Rule>,
    #[serde(skip)]
    pub stamps: Timestamps,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ListenerProtocol {
    Http,
    Https,
    TlsPassthrough,
}

/// The ids that lead to a listener.
#[derive(Clone, Copy)]
pub struct ListenerPath<'a> {
    pub service: &'a str,
    pub listener: &'a str,
}

impl<'a> ListenerPath<'a> {
    pub fn read(request: &Request<'a>, service: &'a str) -> Result<ListenerPath<'a>, ApiError> {
        let arn_of = |listener: &str| ListenerPath { service, listener }.arn();
        Ok(ListenerPath { service, listener: read_id(request.input, "listenerIdentifier", &[Kind::Listener], arn_of)? })
    }

    pub fn arn(self) -> String {
        child_arn(&arn(self.service), self.listener)
    }
}

impl Lattice {
    pub(super) fn create_listener(&mut self, request: &Request) -> Reply {
        let input = request.input;
        let name = request.name(Kind::Listener, 63)?;
        let protocol = input.required("protocol")?;
        let port =
            input.number("port", 1..=65535)?.unwrap_or(if protocol == ListenerProtocol::Http { 80 } else { 443 });
        let default_action = Action::required(input, "defaultAction")?;
        let tags = tags::read(request)?;

        let service_id = self.writable_service(request)?;
        let service = find(&self.services, service_id)?;
        let routable = protocol != ListenerProtocol::TlsPassthrough || service.custom_domain.is_some();
        input.ensure(routable, "protocol", "TLS passthrough needs a service with a custom domain name")?;
        if let Some((rival, _)) = service.listeners.iter().find(|(_, other)| other.name == name || other.port == port) {
            return Err(errors::conflict(rival, format!("already has the name {name} or the port {port}")));
        }
        let quota = request.options.quotas.listeners_per_service;
        errors::check_quota(service.listeners.len() + 1, quota, Kind::Listener, "listeners per service")?;
        self.check_action(request, &default_action, Placement { service: service_id, protocol, replaces: None })?;

        let id = Kind::Listener.mint(&mut self.mint, request.account);
        let listener = Listener {
            name: name.to_owned(),
            protocol,
            port,
            default_action,
            default_rule: Kind::Rule.mint(&mut self.mint, request.account),
            rules: BTreeMap::new(),
            stamps: Timestamps::new(request.now),
        };
        let path = ListenerPath { service: service_id, listener: &id };
        let reply = except(listener.render(path), TIMES);
        self.tags.set(&path.arn(), tags, request.now);
        find_mut(&mut self.services, service_id)?.listeners.insert(id, listener);
        self.reindex_forwarding(service_id);
        Ok(reply)
    }

    pub(super) fn get_listener(&self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.visible_service(request)?)?;
        Ok(self.listener(path)?.render(path))
    }

    pub(super) fn list_listeners(&self, request: &Request) -> Reply {
        let service = self.visible_service(request)?;
        let cursor = request.cursor()?;
        let listeners = cursor.entries(&find(&self.services, service)?.listeners);
        Ok(listing(cursor.page(listeners, |id, listener| listener.summary(ListenerPath { service, listener: id }))))
    }

    pub(super) fn update_listener(&mut self, request: &Request) -> Reply {
        let action = Action::required(request.input, "defaultAction")?;
        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let protocol = self.listener(path)?.protocol;
        self.check_action(
            request,
            &action,
            Placement { service: path.service, protocol, replaces: Some(path.listener) },
        )?;

        let listener = self.listener_mut(path)?;
        listener.default_action = action;
        listener.stamps.updated = request.now;
        let reply = except(listener.render(path), TIMES);
        self.reindex_forwarding(path.service);
        Ok(reply)
    }

    pub(super) fn delete_listener(&mut self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let listeners = &mut find_mut(&mut self.services, path.service)?.listeners;
        listeners.remove(path.listener).ok_or_else(|| errors::not_found(path.listener))?;
        self.tags.forget(&path.arn(), request.now);
        self.reindex_forwarding(path.service);
        Ok(json!({}))
    }

    pub(super) fn listener(&self, path: ListenerPath) -> Result<&Listener, ApiError> {
        find(&find(&self.services, path.service)?.listeners, path.listener)
    }

    pub(super) fn listener_mut(&mut self, path: ListenerPath) -> Result<&mut Listener, ApiError> {
        find_mut(&mut find_mut(&mut self.services, path.service)?.listeners, path.listener)
    }
}

impl Listener {
    fn summary(&self, path: ListenerPath) -> Value {
        json!({
            "id": path.listener,
            "arn": path.arn(),
            "name": self.name,
            "protocol": self.protocol,
            "port": self.port,
            "createdAt": self.stamps.created.iso(),
            "lastUpdatedAt": self.stamps.updated.iso(),
        })
    }

    fn render(&self, path: ListenerPath) -> Value {
        let mut listener = self.summary(path);
        listener["serviceId"] = path.service.into();
        listener["serviceArn"] = arn(path.service).into();
        listener["defaultAction"] = json!(self.default_action);
        listener
    }
}
