//! The tags of any resource.

use undrift_core::model::{Cause, Class, Difference, RETAGGING, Resource, State, detail};

use super::{DiffBuilder, Drift, Remedy};
use crate::{
    ids,
    live::ResourceMeta,
    model::{Tags, is_system_tag, key, tag},
    releases::Behavior,
    step::Step,
};

impl DiffBuilder<'_> {
    /// For a resource that is ours through its parent, and may never have had a `ManagedBy`.
    pub(super) fn child_tags(&mut self, resource: &Resource, live: &ResourceMeta, was_tagged: bool, mut wanted: Tags) {
        let takes_over = self.desired.service.as_ref().is_some_and(|service| service.takeover_from.is_some());
        // A takeover stamps listeners, rules and associations, and leaves log subscriptions as they are.
        if !(was_tagged || (takes_over && !live.id.starts_with(ids::LOG))) {
            wanted.remove(key::MANAGED_BY);
        }
        self.compare_tags(resource, live, &wanted, false);
    }

    /// For a resource that is ours through these very tags.
    pub(super) fn owning_tags(&mut self, resource: &Resource, live: &ResourceMeta, wanted: &Tags) {
        self.compare_tags(resource, live, wanted, true);
    }

    fn compare_tags(&mut self, resource: &Resource, live: &ResourceMeta, wanted: &Tags, are_owning: bool) {
        // Beside a release that has no way to declare a tag, those outside its own prefix are other people's.
        let model = self.desired.model;
        let governs = |name: &str| model.has(Behavior::AdditionalTags) || name.starts_with(key::PREFIX);
        let is_extra = |name: &&String| {
            governs(name) && !wanted.contains_key(*name) && !is_system_tag(name) && *name != key::MANAGED_BY
        };
        for name in wanted.keys().chain(live.tags.keys().filter(is_extra)) {
            let (desired, found) = (wanted.get(name), live.tags.get(name));
            let arn = live.arn.clone();
            let step = match desired {
                _ if desired == found => continue,
                None => Step::Untag { arn, keys: vec![name.clone()] },
                Some(value) => {
                    let reclaims = are_owning && name.starts_with(key::PREFIX);
                    Step::Tag { arn, tags: Tags::from([(name.clone(), value.clone())]), reclaims }
                }
            };
            let difference = Difference::new(format!("tag {name}"), desired.cloned(), found.cloned());
            let causes =
                [Cause::new(RETAGGING, &live.id).touching(detail::tag(&live.id, name)), creation_cause(&live.id)];
            self.drifts.push(Drift::field(resource, Class::Tags, difference, Remedy::Step(step)).caused_by(causes));
        }
    }
}

/// For a service or a network that has the declared name and is not ours, with the `owning` tags that it lacks.
pub fn foreign_resource(resource: &Resource, live: &ResourceMeta, owning: Tags, reason: String) -> Drift {
    let differing = owning.into_iter().filter(|(name, value)| tag(&live.tags, name) != value);
    let differences =
        differing.map(|(name, value)| Difference::new(format!("tag {name}"), value, live.tags.get(&name).cloned()));
    let drift = Drift::whole(resource, State::Modified, Class::Tags, differences.collect(), Remedy::Blocked(reason));
    drift.caused_by(retagging_cause(&live.id))
}

/// A resource that was made by hand may differ in anything.
pub fn creation_cause(id: &str) -> Cause {
    const CREATIONS: [(&str, &[&str]); 8] = [
        (ids::SERVICE, &["CreateService"]),
        (ids::LISTENER, &["CreateListener"]),
        (ids::RULE, &["CreateRule"]),
        (ids::GROUP, &["CreateTargetGroup"]),
        (ids::NETWORK, &["CreateServiceNetwork"]),
        (
            ids::ASSOCIATION,
            &["CreateServiceNetworkServiceAssociation", "CreateServiceNetworkServiceAssociationBySharee"],
        ),
        (ids::VPC_ASSOCIATION, &["CreateServiceNetworkVpcAssociation", "CreateServiceNetworkVpcAssociationBySharee"]),
        (ids::LOG, &["CreateAccessLogSubscription"]),
    ];
    let creation = CREATIONS.iter().find(|(prefix, _)| id.starts_with(prefix));
    Cause::new(creation.map_or(&[], |(_, operations)| operations), id)
}

/// The ways in which a resource comes to have the wrong `ManagedBy` or identity.
pub fn retagging_cause(id: &str) -> [Cause; 2] {
    [Cause::new(RETAGGING, id), creation_cause(id)]
}
