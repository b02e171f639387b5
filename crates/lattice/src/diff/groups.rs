//! An owner's target groups: which live one is which, and their health checks.

use std::collections::BTreeSet;

use undrift_core::{
    digest,
    domain::Attempt,
    model::{Cause, Class, Difference, Path, Resource, absent, json, unwanted},
};

use super::{
    DiffBuilder, Drift, Remedy, extra_resource, missing_resource,
    tags::{creation_cause, retagging_cause},
};
use crate::{
    desired::{self, owner_named_by},
    kinds,
    live::{self, Live, Status},
    memory::Memory,
    model::{HealthCheck, has_tags, key, tag},
    paths::group_path,
    step::Step,
};

/// Picks the live target group that corresponds to a desired one.
pub struct GroupChooser<'a> {
    live: &'a Live,
    memory: &'a Memory,
    in_use: BTreeSet<&'a String>,
    created: BTreeSet<&'a String>,
}

impl<'a> GroupChooser<'a> {
    pub fn new(live: &'a Live, memory: &'a Memory, attempts: &'a [Attempt<Step>]) -> Self {
        let created = attempts.iter().filter_map(|attempt| attempt.result.as_ref().ok()?.as_ref());
        Self { live, memory, in_use: live.groups_in_use(), created: created.collect() }
    }

    /// Among duplicates, prefers the controller's to one that this check created, and then the one that has traffic.
    pub fn choose(&self, wanted: &desired::Group) -> Option<&'a live::Group> {
        self.candidates(wanted).max_by_key(|group| {
            let (is_used, is_known) = (self.in_use.contains(&group.meta.id), self.is_known(wanted, group));
            (!self.is_our_new(group), is_used && is_known, !group.targets.is_empty(), is_used, is_known)
        })
    }

    pub fn is_our_new(&self, group: &live::Group) -> bool {
        self.created.contains(&group.meta.id)
    }

    fn candidates(&self, wanted: &desired::Group) -> impl Iterator<Item = &'a live::Group> {
        self.live.groups.iter().filter(move |group| {
            let service = self.live.service.as_ref();
            let serves_another = service.is_some_and(|it| group.service_arns.iter().any(|arn| *arn != it.meta.arn));
            group.config.as_ref() == Some(&wanted.config)
                && !matches!(group.status, Status::Deleting | Status::CreateFailed)
                && (has_tags(&group.meta.tags, &wanted.identity_tags)
                    || (self.has_lost_its_tags(wanted, group) && !serves_another))
        })
    }

    fn is_known(&self, wanted: &desired::Group, group: &live::Group) -> bool {
        self.memory.known.get(&group_path(wanted)).is_some_and(|known| known.id == group.meta.id)
    }

    /// A group of another protocol version is the predecessor of the wanted one, not a damaged copy of it.
    fn has_lost_its_tags(&self, wanted: &desired::Group, group: &live::Group) -> bool {
        let former =
            self.memory.known.get(&group_path(wanted)).filter(|_| self.memory.created.contains(&group.meta.id));
        let is_successor = former.is_some_and(|it| group.meta.name == successor_name(&wanted.name_prefix, &it.id));
        (self.is_known(wanted, group) || is_successor)
            && (wanted.protocol_version.is_none() || wanted.protocol_version == group.protocol_version)
    }
}

impl<'a> DiffBuilder<'a> {
    pub(super) fn groups(&mut self) {
        let chooser = GroupChooser::new(self.live, self.before, self.attempts);
        let mut accounted_for = chooser.in_use.clone();
        for wanted in &self.desired.groups {
            let chosen = chooser.choose(wanted);
            match chosen {
                Some(live) if live.status != Status::Creating => {
                    self.group(wanted, live, chooser.is_known(wanted, live))
                }
                None if wanted.collected_when_unused => {}
                _ => self.missing_group(wanted, chosen),
            }
            let Some(chosen) = chosen else { continue };
            accounted_for.insert(&chosen.meta.id);
            let others = chooser.candidates(wanted).filter(|group| group.meta.id != chosen.meta.id);
            for ours in others.filter(|group| chooser.is_our_new(group)) {
                accounted_for.insert(&ours.meta.id);
                self.own_duplicate(wanted, ours);
            }
        }
        let remaining = self.live.groups.iter().filter(|group| !accounted_for.contains(&group.meta.id));
        for group in remaining.filter(|group| group.status != Status::Deleting) {
            self.extra_group(group);
        }
    }

    fn group(&mut self, wanted: &'a desired::Group, live: &'a live::Group, is_known: bool) {
        let path = group_path(wanted);
        let resource = Resource::new(&path, &live.meta.id);
        self.ready_groups.insert(&wanted.label, &live.meta.id);
        let is_ours = is_known || self.was_created_as_ours(&live.meta);
        if is_ours {
            self.concerns_others |=
                self.owner.kind == kinds::SERVICE_EXPORT && !is_known && self.former_id(&path).is_some();
            self.remember(&path, &live.meta);
        }
        let why_blocked = (!is_ours).then(|| {
            "its ManagedBy tag does not make it this cluster's, and undrift has never seen that it did".to_owned()
        });
        self.compare_or_block(why_blocked, |diff| {
            let tags = diff.desired.identity.full_tags(&wanted.identity_tags, &wanted.extra_tags);
            diff.owning_tags(&resource, &live.meta, &tags);
            diff.health_check(&resource, wanted, live);
            diff.targets(&resource, wanted, live);
        });
    }

    fn missing_group(&mut self, wanted: &desired::Group, being_created: Option<&live::Group>) {
        let resource = self.remember_missing(&group_path(wanted));
        let former = resource.id.as_deref();
        let remedy = match former {
            _ if being_created.is_some() => Remedy::Await("the target group is being created".to_owned()),
            Some(former) if !self.is_superseded(former) => Remedy::Step(Step::CreateGroup {
                name: successor_name(&wanted.name_prefix, former),
                config: wanted.config.clone(),
                protocol_version: wanted.protocol_version.clone(),
                health_check: wanted.health_check.clone(),
                tags: self.desired.identity.full_tags(&wanted.identity_tags, &wanted.extra_tags),
            }),
            _ => Remedy::Blocked(
                "undrift has never seen this target group, so building it is left to the controller".to_owned(),
            ),
        };
        let causes = former.map(|former| Cause::new(&["DeleteTargetGroup"], former));
        let drift = missing_resource(&resource, Class::Targets, absent("config", &wanted.config), remedy);
        self.drifts.push(drift.caused_by(causes));
    }

    /// The group that we knew still exists and is still the owner's: it is the spec that has moved on.
    fn is_superseded(&self, former: &str) -> bool {
        let mut groups = self.live.groups.iter();
        groups.any(|group| group.meta.id == former && group.status == Status::Active && self.bears_owners_tags(group))
    }

    fn own_duplicate(&mut self, wanted: &desired::Group, ours: &'a live::Group) {
        self.own_duplicates.push(&ours.meta.id);
        let group = ours.meta.id.clone();
        let resource = Resource::new(&group_path(wanted).child(format!("duplicate {group}")), &group);
        let remedy = if !ours.service_arns.is_empty() {
            Remedy::Needs("a rule still forwards to it".to_owned())
        } else if ours.status == Status::Creating || (ours.targets.is_empty() && !ours.draining.is_empty()) {
            Remedy::Await("Lattice is at work on the duplicate".to_owned())
        } else if ours.targets.is_empty() {
            Remedy::Step(Step::DeleteDuplicateGroup { group })
        } else {
            Remedy::Step(Step::Deregister { group, targets: ours.targets.iter().take(100).cloned().collect() })
        };
        let drift = extra_resource(&resource, Class::Targets, unwanted("name", &ours.meta.name), remedy);
        self.drifts.push(Drift { self_made: true, ..drift });
    }

    fn extra_group(&mut self, group: &live::Group) {
        if self.bears_owners_tags(group) {
            let resource = Resource::new(&Path::root(format!("target group {}", group.meta.name)), &group.meta.id);
            let reason = "it bears this owner's tags but is not needed, and undrift never deletes a target group";
            let remedy = Remedy::Report(reason.to_owned());
            let drift = extra_resource(&resource, Class::Targets, unwanted("name", &group.meta.name), remedy);
            self.drifts.push(drift.caused_by(retagging_cause(&group.meta.id)));
        }
    }

    fn bears_owners_tags(&self, group: &live::Group) -> bool {
        let tags = &group.meta.tags;
        tag(tags, key::CLUSTER_NAME) == self.desired.identity.cluster
            && owner_named_by(tags).as_ref() == Some(self.owner)
    }

    fn health_check(&mut self, resource: &Resource, wanted: &desired::Group, live: &live::Group) {
        let id = &live.meta.id;
        let differences = check_differences(wanted, &live.health_check);
        if !differences.is_empty() {
            let remedy =
                Remedy::Step(Step::SetHealthCheck { group: id.clone(), health_check: wanted.health_check.clone() });
            let drift = Drift::fields(resource, "healthCheck", Class::Targets, differences, remedy);
            self.drifts.push(drift.caused_by([Cause::new(&["UpdateTargetGroup"], id), creation_cause(id)]));
        }
    }
}

/// The same for every try at replacing `former`, so that a second create collides with the first.
fn successor_name(prefix: &str, former: &str) -> String {
    let letters = digest::bytes(&former).into_iter().take(10).map(|byte| char::from(b'a' + byte % 26));
    prefix.chars().chain(letters).collect()
}

fn check_differences(wanted: &desired::Group, live: &HealthCheck) -> Vec<Difference> {
    // What Lattice returns for a check that is off is not known, and has no effect.
    if wanted.health_check.enabled != Some(true) && live.enabled != Some(true) {
        return Vec::new();
    }
    // Until the controller's second pass, a field that no policy sets has Lattice's default, not the controller's.
    let as_created = HealthCheck {
        protocol: wanted.declared_check.protocol.clone().or_else(|| Some(wanted.config.protocol.clone())),
        protocol_version: wanted.declared_check.protocol_version.clone().or_else(|| Some("HTTP1".to_owned())),
        ..wanted.health_check.clone()
    };
    let (desired, as_created, live) = (json(&wanted.health_check), json(as_created), json(live));
    let fields = desired.as_object().into_iter().flatten();
    fields
        .filter(|(field, value)| !value.is_null() || *field == "port")
        .filter(|(field, value)| live[field] != **value && live[field] != as_created[field])
        .map(|(field, value)| Difference::new(format!("healthCheck.{field}"), value.clone(), live[field].clone()))
        .collect()
}
