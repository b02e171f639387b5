//! A service's associations with service networks.

use undrift_core::model::{Cause, Class, Difference, Path, Resource, absent, unwanted};

use super::{
    ASSOCIATION_IS_BUSY, DiffBuilder, Drift, Remedy, extra_resource, missing_resource, recreation::deletion_of,
    tags::creation_cause,
};
use crate::{
    desired,
    live::{self, Association, Status},
    memory::{OwnedRoot, RestoreState},
    model::Tags,
    paths::association_path,
    step::Step,
};

const DELETIONS: &[&str] = &[
    "DeleteServiceNetworkServiceAssociation",
    "DeleteServiceNetworkServiceAssociationByOwner",
    "DeleteServiceNetworkServiceAssociationBySharee",
];

impl<'a> DiffBuilder<'a> {
    /// The associations that others made and that may stay. On a standalone service no new hand-made one may.
    pub(super) fn unmanaged_associations(
        &self,
        wanted: &desired::Service,
        live: &'a live::Service,
        earlier: Option<&OwnedRoot>,
    ) -> Vec<&'a Association> {
        let predates = |association: &Association| {
            let id = &association.meta.id;
            earlier.is_none_or(|earlier| earlier.unmanaged_associations.values().any(|unmanaged| unmanaged.id == *id))
                || self.before.path_of(id).is_some()
        };
        let is_others = |it: &&Association| !is_wanted(it, wanted) && !self.is_marked_ours(&it.meta);
        let may_stay =
            |it: &&Association| !wanted.standalone || it.made_by.is_some() || it.meta.stack().is_some() || predates(it);
        live.associations.iter().filter(is_others).filter(may_stay).collect()
    }

    pub(super) fn associations(
        &mut self,
        service: &Path,
        wanted: &desired::Service,
        live: &live::Service,
        root: &mut OwnedRoot,
        obstacle: Option<&Remedy>,
    ) {
        let tags = self.desired.identity.full_tags(&Tags::new(), &wanted.extra_tags);
        for network in &wanted.networks {
            let path = association_path(service, network);
            match live.associations.iter().find(|association| association.joins(network)) {
                Some(found) if found.status == Status::Active => {
                    // One made by hand in place of the controller's is not the controller's to remove, so it stays
                    // unmarked.
                    let was_replaced = self.former_id(&path) != Some(&found.meta.id);
                    let was_tagged =
                        self.remember(&path, &found.meta) && (!was_replaced || self.was_created_as_ours(&found.meta));
                    self.memory.known.entry(path.clone()).and_modify(|known| known.tagged = was_tagged);
                    if found.made_by.is_none() {
                        self.child_tags(&Resource::new(&path, &found.meta.id), &found.meta, was_tagged, tags.clone());
                    }
                }
                found => {
                    let resource = self.remember_missing(&path);
                    let causes = resource.id.iter().map(|id| Cause::new(DELETIONS, id)).chain(deletion_of(root));
                    let drift = self.missing_association(&resource, network, found, live, &tags, obstacle);
                    self.drifts.push(drift.caused_by(causes));
                }
            }
        }

        self.drop_unrestorable_associations(wanted, root);
        let unmanaged = root.unmanaged_associations.iter();
        for (network, unmanaged) in unmanaged.filter(|(_, it)| it.restore_state == RestoreState::ToRestore) {
            let resource = Resource::new(&association_path(service, &unmanaged.network_name), &unmanaged.id);
            let found = live.associations.iter().find(|association| association.joins(network));
            let drift = self.missing_association(&resource, network, found, live, &unmanaged.tags, obstacle);
            self.drifts.push(drift.remembered_if(true).caused_by(deletion_of(root)));
        }

        for association in live.associations.iter().filter(|association| !is_wanted(association, wanted)) {
            let is_unmanaged =
                root.unmanaged_associations.values().any(|unmanaged| unmanaged.id == association.meta.id);
            if wanted.standalone || self.is_marked_ours(&association.meta) {
                self.extra_association(service, association, is_unmanaged);
            }
        }
    }

    /// Reports each outdated policy of a network that the service is already in, and says whether there is one.
    pub(super) fn outdated_network_policies(&mut self, service: &Path, live: &live::Service) -> bool {
        let first = self.drifts.len();
        for association in live.associations.iter().filter(|association| association.status == Status::Active) {
            if let Some(reason) = self.why_network_policy_is_outdated(&association.network_id, live) {
                let path = association_path(service, &association.meta.name);
                self.outdated_policy(&Resource::new(&path, &association.meta.id), reason);
            }
        }
        self.drifts.len() > first
    }

    fn why_network_policy_is_outdated(&self, network: &str, service: &live::Service) -> Option<String> {
        let name = format!("the auth policy of the service network {network}");
        self.why_outdated(self.live.network_policies.get(network)?, &service.meta.id, &name)
    }

    fn missing_association(
        &self,
        resource: &Resource,
        network: &str,
        found: Option<&Association>,
        service: &live::Service,
        tags: &Tags,
        obstacle: Option<&Remedy>,
    ) -> Drift {
        let remedy = match (found, self.live.lookups.get(network).map_or(&[][..], Vec::as_slice)) {
            (Some(found), _) => match (found.status, &found.made_by) {
                (Status::Creating | Status::Deleting, _) => Remedy::Await(ASSOCIATION_IS_BUSY.to_owned()),
                (_, Some(account)) => {
                    Remedy::Blocked(format!("the association has failed, and is account {account}'s to make again"))
                }
                (_, None) => {
                    let step = Step::Dissociate { association: found.meta.id.clone(), in_the_way: true };
                    let difference = Difference::new("status", "active", "failed");
                    let drift = missing_resource(resource, Class::Access, difference, Remedy::Step(step));
                    return drift.caused_by([creation_cause(&found.meta.id)]);
                }
            },
            (None, []) => Remedy::Blocked(format!("the service network {network} does not exist")),
            (None, [_, _, ..]) => Remedy::Blocked(format!("several service networks are called {network}")),
            (None, [_]) if let Some(obstacle) = obstacle => obstacle.clone(),
            (None, [id]) if let Some(reason) = self.why_network_policy_is_outdated(id, service) => {
                Remedy::Blocked(reason)
            }
            (None, [id]) => Remedy::Step(Step::Associate {
                service: service.meta.id.clone(),
                network: id.clone(),
                tags: tags.clone(),
            }),
        };
        missing_resource(resource, Class::Access, absent("serviceNetwork", network), remedy)
    }

    fn drop_unrestorable_associations(&self, wanted: &desired::Service, root: &mut OwnedRoot) {
        let OwnedRoot { unmanaged_associations, deletion, .. } = root;
        unmanaged_associations.retain(|network, unmanaged| {
            let name = &unmanaged.network_name;
            let why_not = match unmanaged.restore_state {
                RestoreState::ToRestore if wanted.networks.contains(name) || wanted.networks.contains(network) => {
                    return false;
                }
                RestoreState::ToRestore if wanted.standalone => "the service is standalone",
                RestoreState::ToRestore if self.live.lookups.get(network).is_some_and(Vec::is_empty) => {
                    "that network is gone"
                }
                _ => return true,
            };
            if let Some(deletion) = deletion {
                let note = format!("the association with the service network {name} was not restored: {why_not}");
                deletion.left_to_do.push(note);
            }
            false
        });
    }

    fn extra_association(&mut self, service: &Path, association: &Association, is_unmanaged: bool) {
        let (id, name) = (&association.meta.id, &association.meta.name);
        let step = Step::Dissociate { association: id.clone(), in_the_way: false };
        let remedy = match association.status {
            Status::Deleting if self.attempts.iter().any(|attempt| attempt.step == step) => {
                Remedy::Await("the association is being deleted".to_owned())
            }
            Status::Deleting => return,
            _ if is_unmanaged && !self.clear_standalone => {
                let origin = match (&association.made_by, association.meta.stack()) {
                    (Some(account), _) => format!("was made by account {account}"),
                    (None, Some(stack)) => format!("was made by the CloudFormation stack {stack}"),
                    (None, None) => "was there before".to_owned(),
                };
                Remedy::Report(format!(
                    "the service is standalone, but this association {origin}; \
                     set UNDRIFT_CLEAR_STANDALONE to have it removed"
                ))
            }
            Status::Creating => Remedy::Await("the association cannot be deleted while it is being created".to_owned()),
            _ => Remedy::Step(step),
        };
        let resource = Resource::new(&association_path(service, name), id);
        let drift = extra_resource(&resource, Class::Access, unwanted("serviceNetwork", name), remedy);
        let drift = Drift { opted_in: is_unmanaged && self.clear_standalone, tightens_access: true, ..drift };
        self.drifts.push(drift.caused_by([creation_cause(id)]));
    }
}

fn is_wanted(association: &Association, service: &desired::Service) -> bool {
    service.networks.iter().any(|network| association.joins(network))
}
