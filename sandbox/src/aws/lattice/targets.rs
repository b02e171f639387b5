//! The targets of a group. Nothing is probed: a checked target is healthy once it has started, unless
//! a test says otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identifier::{Kind, is_ec2_id};
use super::lifecycle::Step;
use super::request::{Request, listing};
use super::target_groups::{GroupType, IpType, TargetGroup};
use super::{API, Lattice, errors, find, find_mut};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Time;
use crate::aws::input::Input;

/// Keyed by [`Target::key`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Targets {
    listed: BTreeSet<String>,
    #[serde(skip)]
    passing: BTreeMap<String, Phase>,
}

/// A state that a target leaves at the given time.
#[derive(Clone, Copy)]
enum Phase {
    Initial(Time),
    Draining(Time),
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// Ends the phases that are over. A target may have entered a later one since this was scheduled.
    pub fn settle(&mut self, keys: &[String], now: Time) {
        for key in keys {
            match self.passing.get(key) {
                Some(&Phase::Initial(end)) if end <= now => {}
                Some(&Phase::Draining(end)) if end <= now => {
                    self.listed.remove(key);
                }
                _ => continue,
            }
            self.passing.remove(key);
        }
    }

    fn is_draining(&self, key: &str) -> bool {
        matches!(self.passing.get(key), Some(Phase::Draining(_)))
    }

    fn is_registered(&self, key: &str) -> bool {
        self.listed.contains(key) && !self.is_draining(key)
    }
}

#[derive(Clone, Copy, Serialize)]
struct Target<'a> {
    id: &'a str,
    port: Option<u16>,
}

impl<'a> Target<'a> {
    fn read_all(input: Input<'a>, group: &TargetGroup, least: usize, most: usize) -> Result<Vec<Target<'a>>, ApiError> {
        let read = |item: Input<'a>| {
            let id = item.present("id", item.text("id", 1..=200)?)?;
            Ok(Target { id, port: item.number("port", 1..=65535)?.or(group.config.port) })
        };
        input.items("targets", least..=most)?.into_iter().map(read).collect()
    }

    fn key(self) -> String {
        self.port.map_or_else(|| self.id.to_owned(), |port| format!("{} {port}", self.id))
    }

    fn from_key(key: &'a str) -> Target<'a> {
        let (id, port) = key.rsplit_once(' ').unwrap_or((key, ""));
        Target { id, port: port.parse().ok() }
    }

    /// Every VPC's subnets cover the private IPv4 ranges, 100.64.0.0/10, 2001:db8::/32 and fd00::/8.
    fn suits(self, group: &TargetGroup) -> bool {
        match group.r#type {
            GroupType::Ip => match (self.id.parse(), group.config.ip_address_type) {
                (Ok(IpAddr::V4(address)), Some(IpType::Ipv4)) => {
                    address.is_private() || matches!(address.octets(), [100, 64..=127, ..])
                }
                (Ok(IpAddr::V6(address)), Some(IpType::Ipv6)) => {
                    matches!(address.octets(), [0x20, 0x01, 0x0d, 0xb8, ..] | [0xfd, ..])
                }
                _ => false,
            },
            GroupType::Instance => is_ec2_id(self.id, "i-"),
            GroupType::Lambda => self.id.starts_with("arn:aws:lambda:"),
            GroupType::Alb => self.id.starts_with("arn:aws:elasticloadbalancing:"),
        }
    }
}

/// Unknown: the codes that a failed target is given, other than `UnsupportedTarget`.
type Failure = (&'static str, &'static str);

/// Splits a batch into the targets to act on and the reply.
fn partition_batch(
    request: &Request,
    targets: Vec<Target>,
    refusal: impl Fn(Target) -> Option<Failure>,
) -> (Vec<String>, Value) {
    let (mut successful, mut unsuccessful) = (Vec::new(), Vec::new());
    for (position, target) in targets.into_iter().enumerate() {
        let injected =
            (request.fail_first_item && position == 0).then_some((API.errors.internal, "An internal error occurred"));
        match injected.or_else(|| refusal(target)) {
            None => successful.push(target),
            Some((code, message)) => unsuccessful
                .push(json!({"id": target.id, "port": target.port, "failureCode": code, "failureMessage": message})),
        }
    }
    let keys = successful.iter().map(|target| target.key()).collect();
    (keys, json!({"successful": successful, "unsuccessful": unsuccessful}))
}

impl Lattice {
    pub(super) fn register_targets(&mut self, request: &Request) -> Reply {
        let id = self.writable_group(request)?;
        let group = find_mut(&mut self.target_groups, id)?;
        let (mut keys, reply) = partition_batch(request, Target::read_all(request.input, group, 1, 100)?, |target| {
            if !target.suits(group) {
                Some(("UnsupportedTarget", "The target is not of the group's type, or not in its VPC"))
            } else if !request.options.registering_revives_draining && group.targets.is_draining(&target.key()) {
                Some(("TargetDraining", "The target is still draining"))
            } else {
                None
            }
        });

        let targets = &mut group.targets;
        keys.retain(|key| !targets.is_registered(key));
        let added: BTreeSet<_> = keys.iter().filter(|key| !targets.listed.contains(*key)).collect();
        let quota = match group.r#type {
            GroupType::Lambda | GroupType::Alb => 1,
            GroupType::Ip | GroupType::Instance => request.options.quotas.targets_per_group,
        };
        errors::check_quota(targets.listed.len() + added.len(), quota, Kind::TargetGroup, "targets per group")?;

        let end = request.transition_end();
        targets.listed.extend(keys.iter().cloned());
        targets.passing.extend(keys.iter().map(|key| (key.clone(), Phase::Initial(end))));
        self.schedule.add(end, Step::SettleTargets { group: id.to_owned(), targets: keys });
        Ok(reply)
    }

    /// Unknown: the answer for a target that is not registered. Here it is a success.
    pub(super) fn deregister_targets(&mut self, request: &Request) -> Reply {
        let id = self.writable_group(request)?;
        let group = find_mut(&mut self.target_groups, id)?;
        let (mut keys, reply) = partition_batch(request, Target::read_all(request.input, group, 1, 100)?, |_| None);
        keys.retain(|key| group.targets.is_registered(key));

        let end = request.now + request.options.draining;
        group.targets.passing.extend(keys.iter().map(|key| (key.clone(), Phase::Draining(end))));
        self.schedule.add(end, Step::SettleTargets { group: id.to_owned(), targets: keys });
        Ok(reply)
    }

    pub(super) fn list_targets(&self, request: &Request) -> Reply {
        let id = self.owned_group(request)?;
        let group = find(&self.target_groups, id)?;
        let wanted = request.input.has("targets").then(|| Target::read_all(request.input, group, 0, 20)).transpose()?;
        let wanted: Vec<_> = wanted.into_iter().flatten().map(Target::key).collect();
        let in_use = !self.index.forwarding.of(id).is_empty();
        let checked = group.config.health_check.as_ref().is_some_and(|check| check.enabled == Some(true));

        let cursor = request.cursor()?;
        let keys = cursor.keys(&group.targets.listed).filter(|key| wanted.is_empty() || wanted.contains(key));
        let page = cursor.page(keys.map(|key| (key, group.targets.passing.get(key))), |key, phase| {
            let (status, reason) = match phase {
                Some(Phase::Draining(_)) => ("DRAINING", Some("DeregistrationInProgress")),
                _ if !in_use => ("UNUSED", Some("NotInUse")),
                _ if !checked => ("UNAVAILABLE", Some("HealthCheckDisabled")),
                Some(Phase::Initial(_)) => ("INITIAL", Some("RegistrationInProgress")),
                None if request.unhealthy.contains(id) => ("UNHEALTHY", Some("StatusCodeMismatch")),
                None => ("HEALTHY", None),
            };
            let Target { id, port } = Target::from_key(key);
            json!({"id": id, "port": port, "status": status, "reasonCode": reason})
        });
        Ok(listing(page))
    }
}
