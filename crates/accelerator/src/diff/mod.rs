//! Compares desired with live. Each drift comes with the changes that would explain it and with its remedy. Pure.

mod dead_ends;
mod groups;
mod listeners;
mod other_owners;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    domain::{self, Diff, DomainMemory, Recreation},
    model::{
        self, Cause, Class, Difference, Outcome, Path, RETAGGING, Replacement, Resource, State, absent, detail, json,
    },
    time::elapsed,
};

use self::dead_ends::DeadEnds;
use crate::{
    desired::{Desired, Resolution},
    live::{Accelerator, Addresses, Live},
    model::{AcceleratorSettings, ListenerSettings, Tags},
    step::{AcceleratorEdit, Step},
};

type Drift = model::Drift<Step>;
type Remedy = model::Remedy<Step>;
type Subject<'a> = domain::Subject<'a, Desired, Memory, Step>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The accelerator that we last saw with this owner's tags, or found deleted.
    #[serde(rename = "anchor")]
    last_addresses: Option<Addresses>,
    /// The ARN last seen at each declared path.
    pub known: BTreeMap<Path, String>,
    /// For each endpoint group, those of its declared endpoints that we have seen in it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    endpoints: BTreeMap<Path, BTreeSet<String>>,
    /// The load balancer that each host name last stood for.
    resolved: BTreeMap<String, String>,
    /// When we woke the controller to replace the deleted accelerator.
    asked_at: Option<Timestamp>,
    /// The extra listeners and groups that an event has shown to be a CloudFormation stack's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    made_by_stacks: BTreeSet<String>,
}

impl DomainMemory for Memory {
    fn ids_by_path(&self) -> BTreeMap<Path, String> {
        let accelerator = self.last_addresses.iter().map(|last| (root(), last.arn.clone()));
        self.known.clone().into_iter().chain(accelerator).collect()
    }

    /// The ARN of a listener or a group starts with its accelerator's.
    fn ids(&self) -> BTreeSet<String> {
        self.last_addresses.iter().map(|last| last.arn.clone()).collect()
    }
}

pub fn root() -> Path {
    Path::root("accelerator")
}

pub fn listener_path(settings: &ListenerSettings) -> Path {
    root().child(format!("listener {settings}"))
}

pub fn group_path(listener: &Path, region: &str) -> Path {
    listener.child(format!("endpoint group {region}"))
}

struct DiffBuilder<'a> {
    desired: &'a Desired,
    before: &'a Memory,
    dead_ends: DeadEnds<'a>,
    memory: Memory,
    drifts: Vec<Drift>,
}

/// `controller_wait` is how long a controller that we woke is given.
pub fn diff(subject: &Subject, live: &Live, now: Timestamp, controller_wait: Duration) -> Diff<Memory, Step> {
    let &Subject { desired, memory: before, .. } = subject;
    let resource = Resource::new(&root(), &live.arn);
    let mut diff =
        DiffBuilder { desired, before, dead_ends: DeadEnds(live), memory: before.clone(), drifts: Vec::new() };
    let (mut recreation, mut is_not_ours) = (None, false);
    match &live.accelerator {
        _ if live.arn != desired.addresses.arn => {
            diff.missing(&resource, Remedy::Await("the controller has just replaced it".to_owned()))
        }
        None => diff.deleted(&resource, subject, now, controller_wait),
        Some(live) if diff.is_ours(live) => {
            recreation = diff.recreation(&resource, &live.addresses);
            diff.accelerator(&resource, live);
        }
        Some(live) => {
            diff.not_ours(&resource, live);
            is_not_ours = true;
        }
    }
    let mut diff = Diff { drifts: diff.drifts, memory: diff.memory, recreation, is_not_ours, concerns_others: false };
    other_owners::leave_to_stacks(&mut diff, subject);
    diff
}

impl DiffBuilder<'_> {
    fn missing(&mut self, resource: &Resource, remedy: Remedy) {
        let differences = vec![absent("name", &self.desired.settings.name)];
        let causes = resource.id.iter().map(|arn| Cause::new(&["DeleteAccelerator"], arn));
        self.drifts.push(Drift::whole(resource, State::Missing, Class::Routing, differences, remedy).caused_by(causes));
    }

    /// The controller knows its accelerator by the ARN in the status alone, so one that we made would be a duplicate.
    fn deleted(&mut self, resource: &Resource, subject: &Subject, now: Timestamp, wait: Duration) {
        let deleted = &self.desired.addresses;
        if self.before.last_addresses.as_ref().is_none_or(|last| last.arn != deleted.arn) {
            self.memory = Memory { last_addresses: Some(deleted.clone()), ..Memory::default() };
        }
        if subject.attempts.iter().any(|it| matches!(it.step, Step::WakeController { .. }) && it.result.is_ok()) {
            self.memory.asked_at.get_or_insert(now);
        }
        let obstacle = self.desired.members().find_map(|member| match &member.resolution {
            Resolution::Id(_) => None,
            Resolution::LookupFailed(why) => Some(Remedy::Ends(Outcome::Unknown, why.clone())),
            Resolution::Unresolved(why) => {
                Some(Remedy::Blocked(format!("the controller was not woken, as it would leave out an endpoint: {why}")))
            }
        });
        let wake = Step::WakeController { object: subject.owner.clone(), uid: self.desired.uid.clone(), at: now };
        let remedy = match self.memory.asked_at {
            Some(at) if elapsed(at, now) < wait => {
                Remedy::Ends(Outcome::Requested, "the controller was woken to make a new accelerator".to_owned())
            }
            Some(at) => {
                let cause = format!("the controller was woken at {at:.0} and has not made a new accelerator");
                Remedy::Ends(Outcome::Failed, format!("{cause}; check that it is running, and its logs"))
            }
            None => obstacle.unwrap_or(Remedy::Step(wake)),
        };
        self.missing(resource, remedy);
    }

    /// A status can be copied from another cluster, so tags that disagree with it need our own memory too.
    fn is_ours(&self, live: &Accelerator) -> bool {
        self.before.last_addresses.as_ref().is_some_and(|last| last.arn == live.addresses.arn)
            || self.desired.tracking_tags.iter().all(|(key, value)| live.tags.get(key) == Some(value))
    }

    fn not_ours(&mut self, resource: &Resource, live: &Accelerator) {
        let differing = self.desired.tracking_tags.iter().filter(|(key, value)| live.tags.get(*key) != Some(value));
        let differences = differing
            .map(|(key, value)| Difference::new(format!("tag {key}"), value.clone(), live.tags.get(key).cloned()));
        let reason = "its tracking tags do not make it this object's, and undrift has never seen that they did";
        let remedy = Remedy::Blocked(reason.to_owned());
        let drift = Drift::whole(resource, State::Modified, Class::Tags, differences.collect(), remedy);
        self.drifts.push(drift.caused_by([Cause::new(RETAGGING, &live.addresses.arn)]));
    }

    fn recreation(&self, resource: &Resource, new: &Addresses) -> Option<Recreation> {
        let old = self.before.last_addresses.as_ref().filter(|old| old.arn != new.arn)?;
        let replacement = Replacement {
            old_arn: old.arn.clone(),
            new_arn: new.arn.clone(),
            old_dns_name: old.dns_name.clone(),
            new_dns_name: new.dns_name.clone(),
            old_addresses: old.ips.clone(),
            new_addresses: new.ips.clone(),
            left_to_do: vec![
                "update the DNS records, allow lists and clients that name the old addresses or DNS name".to_owned(),
                "set up flow logs and health checks again, if it had any".to_owned(),
            ],
        };
        Some(Recreation { path: resource.path.clone(), id: new.arn.clone(), replacement, is_new: true })
    }

    fn accelerator(&mut self, resource: &Resource, live: &Accelerator) {
        let resolved = self.desired.members().filter_map(|member| {
            let address = member.address.as_ref()?;
            let id =
                if let Resolution::Id(id) = &member.resolution { id } else { self.before.resolved.get(address)? };
            (id != address).then(|| (address.clone(), id.clone()))
        });
        self.memory =
            Memory { last_addresses: Some(live.addresses.clone()), resolved: resolved.collect(), ..Memory::default() };
        self.tags(resource, live);
        self.settings(resource, live);
        self.listeners(&resource.path, live);
        self.gone_load_balancers(resource);
    }

    fn tags(&mut self, resource: &Resource, live: &Accelerator) {
        let Desired { tracking_tags, other_tags, external_tags, .. } = self.desired;
        let arn = &live.addresses.arn;
        let keys: BTreeSet<&String> = tracking_tags.keys().chain(other_tags.keys()).chain(live.tags.keys()).collect();
        for key in keys.into_iter().filter(|key| !key.starts_with("aws:") && !external_tags.contains(*key)) {
            let (desired, found) = (tracking_tags.get(key).or(other_tags.get(key)), live.tags.get(key));
            let step = match desired {
                _ if desired == found => continue,
                None if self.desired.any_tag_may_be_external => continue,
                Some(value) => Step::Tag { arn: arn.clone(), tags: Tags::from([(key.clone(), value.clone())]) },
                None => Step::Untag { arn: arn.clone(), keys: vec![key.clone()] },
            };
            let difference = Difference::new(format!("tag {key}"), desired.cloned(), found.cloned());
            let cause = Cause::new(RETAGGING, arn).touching(detail::tag(arn, key));
            self.drifts.push(Drift::field(resource, Class::Tags, difference, Remedy::Step(step)).caused_by([cause]));
        }
    }

    fn settings(&mut self, resource: &Resource, live: &Accelerator) {
        let (wanted, found, arn) = (&self.desired.settings, &live.settings, &live.addresses.arn);
        let edit = |field| Cause::new(&["UpdateAccelerator"], arn).touching(detail::member(field));
        let (AcceleratorSettings { name, ip_address_type, enabled }, none) = (wanted.clone(), AcceleratorEdit::default);
        for (field, setting) in [
            ("name", AcceleratorEdit { name: Some(name), ..none() }),
            ("ipAddressType", AcceleratorEdit { ip_address_type: Some(ip_address_type), ..none() }),
            ("enabled", AcceleratorEdit { enabled: Some(enabled), ..none() }),
        ] {
            let difference = Difference::new(field, json(wanted)[field].take(), json(found)[field].take());
            if difference.desired != difference.live {
                let remedy = Remedy::Step(Step::UpdateAccelerator { arn: arn.clone(), edit: setting });
                let drift = Drift::field(resource, Class::Routing, difference, remedy).caused_by([edit(field)]);
                self.drifts.push(match field {
                    "enabled" => drift.moving_traffic(&resource.path, self.dead_ends.all_groups(&live.listeners)),
                    _ => drift,
                });
            }
        }
        // With one address of the user's own, AWS supplies the second.
        if !self.desired.byoip.iter().all(|address| live.addresses.ips.contains(address)) {
            let difference = Difference::new("ipAddresses", self.desired.byoip.clone(), live.addresses.ips.clone());
            let remedy = Remedy::Report("the controller sets addresses only when it creates an accelerator".to_owned());
            self.drifts
                .push(Drift::field(resource, Class::Routing, difference, remedy).caused_by([edit("ipAddresses")]));
        }
    }

    fn gone_load_balancers(&mut self, resource: &Resource) {
        let gone = self.desired.members().filter_map(|member| match (&member.resolution, &member.address) {
            (Resolution::Id(id), _) => self.dead_ends.0.gone_load_balancers.get(id),
            (Resolution::Unresolved(_), host_name) => host_name.as_ref(),
            (Resolution::LookupFailed(_), _) => None,
        });
        for name in BTreeSet::from_iter(gone) {
            let reason = "the spec declares this endpoint, and its load balancer is gone; make it again, or take the endpoint out of the spec";
            let difference = absent(&format!("load balancer {name}"), "exists");
            self.drifts.push(Drift::field(resource, Class::Targets, difference, Remedy::Report(reason.to_owned())));
        }
    }

    /// Keeps the remembered ids at and under the path of a missing resource.
    fn remember_missing(&mut self, path: &Path) -> Resource {
        let beneath = self.before.known.iter().filter(|(known, _)| path.contains(known));
        self.memory.known.extend(beneath.map(|(path, arn)| (path.clone(), arn.clone())));
        let groups = self.before.endpoints.iter().filter(|(group, _)| path.contains(group));
        self.memory.endpoints.extend(groups.map(|(path, ids)| (path.clone(), ids.clone())));
        Resource { path: path.clone(), id: self.before.known.get(path).cloned() }
    }

    fn remember(&mut self, path: &Path, arn: &str) -> Resource {
        self.memory.known.insert(path.clone(), arn.to_owned());
        Resource::new(path, arn)
    }
}

/// Only the deletion of the resource last seen at this path explains its absence.
fn deletion(operation: &'static [&'static str], resource: &Resource) -> Option<Cause> {
    resource.id.as_ref().map(|former| Cause::new(operation, former))
}
