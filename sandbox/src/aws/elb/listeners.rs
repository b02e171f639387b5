//! Listeners. A port and a protocol are kept on the load balancer, and all else here.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rules::Rule;
use super::{Elb, LoadBalancer, Pairs, certificates, invalid, page, refusal};
use crate::aws::ApiError;
use crate::aws::acm::Acm;
use crate::aws::api::{Context, Reply};

const APPLICATION_PROTOCOLS: &[&str] = &["HTTP", "HTTPS"];
pub const NETWORK_PROTOCOLS: &[&str] = &["TCP", "TLS", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC"];
const MOST_LISTENERS: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    pub arn: String,
    pub default_actions: Vec<Value>,
    /// The default certificate, the policy and their like, as they are described. Null without TLS.
    pub tls: Value,
    /// The list for SNI, which may have the default certificate too.
    pub certificates: BTreeSet<String>,
    /// Those that have been set.
    pub attributes: Pairs,
    /// By ARN, without the default rule.
    pub rules: BTreeMap<String, Rule>,
}

/// A copy of a listener, and where it is.
pub struct Placed {
    pub balancer: String,
    pub port: u16,
    pub protocol: String,
    pub listener: Listener,
}

impl Placed {
    pub fn is_application(&self) -> bool {
        self.balancer.contains(":loadbalancer/app/")
    }

    fn render(&self) -> Value {
        let mut rendered = json!({
            "ListenerArn": self.listener.arn,
            "LoadBalancerArn": self.balancer,
            "Port": self.port,
            "Protocol": self.protocol,
            "DefaultActions": self.listener.default_actions,
        });
        for (member, value) in self.listener.tls.as_object().into_iter().flatten() {
            rendered[member] = value.clone();
        }
        rendered
    }
}

impl LoadBalancer {
    fn listener_arn(&self, id: &str) -> String {
        format!("{}/{id}", self.arn.replacen(":loadbalancer/", ":listener/", 1))
    }

    /// One that was put in with only a port and a protocol has no actions, and an id made of its port.
    pub(super) fn placed_listeners(&self) -> impl Iterator<Item = Placed> {
        self.listeners.iter().map(|(&port, protocol)| {
            let bare = || Listener { arn: self.listener_arn(&format!("{port:016x}")), ..Listener::default() };
            let listener = self.listener_settings.get(&port).cloned().unwrap_or_else(bare);
            Placed { balancer: self.arn.clone(), port, protocol: protocol.clone(), listener }
        })
    }
}

impl Elb {
    pub(super) fn find_listener(&self, context: &Context, arn: &str) -> Result<Placed, ApiError> {
        let malformed = || invalid(format!("'{arn}' is not a valid listener ARN"));
        let (parent, _) = arn.rsplit_once('/').filter(|_| arn.contains(":listener/")).ok_or_else(malformed)?;
        let found = match self.find(context, &parent.replacen(":listener/", ":loadbalancer/", 1)) {
            Ok(balancer) => balancer.placed_listeners().find(|placed| placed.listener.arn == arn),
            Err(error) if error.code == "LoadBalancerNotFound" => None,
            Err(_) => return Err(malformed()),
        };
        found.ok_or_else(|| refusal("ListenerNotFound", format!("Listener '{arn}' not found")))
    }

    pub(super) fn named_listener(&self, context: &Context) -> Result<Placed, ApiError> {
        self.find_listener(context, context.input.required("ListenerArn")?)
    }

    pub(super) fn put_listener(&mut self, placed: Placed) {
        if let Some(balancer) = self.load_balancers.get_mut(&placed.balancer) {
            balancer.listeners.insert(placed.port, placed.protocol);
            balancer.listener_settings.insert(placed.port, placed.listener);
        }
    }

    fn remove_listener(&mut self, placed: &Placed) {
        if let Some(balancer) = self.load_balancers.get_mut(&placed.balancer) {
            balancer.listeners.remove(&placed.port);
            balancer.listener_settings.remove(&placed.port);
        }
    }

    pub(super) fn describe_listeners(&self, context: &Context) -> Reply {
        let input = context.input;
        let arns: Vec<&str> = input.or_default("ListenerArns")?;
        let found: Vec<Placed> = match (input.optional("LoadBalancerArn")?, arns.is_empty()) {
            (Some(parent), true) => self.find(context, parent)?.placed_listeners().collect(),
            (None, false) => arns.iter().map(|arn| self.find_listener(context, arn)).collect::<Result<_, _>>()?,
            _ => return Err(input.invalid("LoadBalancerArn", "must be given, or else ListenerArns")),
        };
        page(context, "Listeners", &found.iter().map(|it| (it.listener.arn.clone(), it.render())).collect())
    }

    pub(super) fn create_listener(&mut self, context: &Context, acm: &Acm) -> Reply {
        let (input, id) = (context.input, self.mint.hex());
        let balancer = self.find(context, input.required("LoadBalancerArn")?)?;
        let mut new = Placed {
            balancer: balancer.arn.clone(),
            port: input.required("Port")?,
            protocol: input.required("Protocol")?,
            listener: Listener { arn: balancer.listener_arn(&id), ..Listener::default() },
        };
        input.ensure(input.has("DefaultActions"), "DefaultActions", "must not be null")?;
        self.configure_listener(&mut new, context, acm)?;

        let settings =
            |it: &Placed| (it.protocol.clone(), it.listener.default_actions.clone(), it.listener.tls.clone());
        if let Some(other) = balancer.placed_listeners().find(|other| other.port == new.port) {
            let is_repeat = settings(&other) == settings(&new);
            return if is_repeat { Ok(json!({"Listeners": [other.render()]})) } else { Err(duplicate(new.port)) };
        }
        if balancer.listeners.len() >= MOST_LISTENERS {
            return Err(refusal("TooManyListeners", "The load balancer has as many listeners as it can have"));
        }
        let rendered = new.render();
        self.tag(&new.listener.arn, input)?;
        self.put_listener(new);
        Ok(json!({"Listeners": [rendered]}))
    }

    pub(super) fn modify_listener(&mut self, context: &Context, acm: &Acm) -> Reply {
        let mut placed = self.named_listener(context)?;
        self.remove_listener(&placed);
        self.configure_listener(&mut placed, context, acm)?;
        if self.find(context, &placed.balancer)?.listeners.contains_key(&placed.port) {
            return Err(duplicate(placed.port));
        }
        let rendered = placed.render();
        self.put_listener(placed);
        Ok(json!({"Listeners": [rendered]}))
    }

    pub(super) fn delete_listener(&mut self, context: &Context) -> Reply {
        let placed = self.named_listener(context)?;
        self.remove_listener(&placed);
        self.forget_tags_under(&placed.listener.arn);
        Ok(json!({}))
    }

    /// What the call leaves out stays as it is.
    fn configure_listener(&self, placed: &mut Placed, context: &Context, acm: &Acm) -> Result<(), ApiError> {
        let input = context.input;
        placed.port = input.number("Port", 1..=u16::MAX)?.unwrap_or(placed.port);
        if let Some(protocol) = input.optional("Protocol")? {
            placed.protocol = protocol;
        }
        let allowed = if placed.is_application() { APPLICATION_PROTOCOLS } else { NETWORK_PROTOCOLS };
        if !allowed.contains(&placed.protocol.as_str()) {
            return Err(refusal("UnsupportedProtocol", format!("The protocol must be one of {}", allowed.join(", "))));
        }
        certificates::configure_tls(placed, context, acm)?;
        if input.has("DefaultActions") {
            placed.listener.default_actions = self.actions(context, "DefaultActions", placed)?;
        }
        Ok(())
    }
}

fn duplicate(port: u16) -> ApiError {
    refusal("DuplicateListener", format!("A listener already exists on port {port}"))
}
