//! Changes to access that no spec declares. Each is reported once, by the first observation that finds it.

use undrift_core::{
    arn::account_of,
    model::{Cause, Class, Path, Resource, json, unwanted},
};

use super::{
    DiffBuilder, Drift, Remedy,
    access::{policy_edit, type_edit},
    extra_resource,
    tags::creation_cause,
};
use crate::{
    live::{self, Auth, ResourceMeta},
    memory::{OwnedRoot, SeenAuth},
    paths::association_path,
};

const UNDECLARED: &str = "no IAMAuthPolicy declares its auth, so undrift does not put it back";

impl DiffBuilder<'_> {
    pub(super) fn undeclared_auth(&mut self, resource: &Resource, meta: &ResourceMeta, live: &Auth) {
        let (id, policy_of) = (&meta.id, |auth: &Auth| json(auth.parsed_policy()));
        let last_seen = self.before.undeclared_auth.as_ref().filter(|seen| seen.id == *id).map(|seen| &seen.auth);
        // While a successor's auth is being restored, the changes to it are our own.
        let is_being_restored = self.drifts.iter().any(|drift| {
            drift.resource == *resource && drift.class == Class::Access && drift.from_memory && drift.breaks_sync()
        });
        self.memory.undeclared_auth = (!is_being_restored).then(|| SeenAuth { id: id.clone(), auth: live.clone() });
        let last_seen = last_seen.filter(|_| !is_being_restored);
        let sharing = Cause::new(&["PutResourcePolicy", "DeleteResourcePolicy"], id);
        for (field, value, previous, cause, reason) in [
            ("authType", json(live.type_name()), last_seen.map(|it| json(it.type_name())), type_edit(id), UNDECLARED),
            ("authPolicy", policy_of(live), last_seen.map(policy_of), policy_edit(id), UNDECLARED),
            ("resourcePolicy", json("changed"), None, sharing, "no Kubernetes object declares a resource policy"),
        ] {
            let notice =
                Drift::field(resource, Class::Access, unwanted(field, &value), Remedy::Notice(reason.to_owned()));
            // While a successor's auth is being restored, the field already has a drift of its own.
            if previous.as_ref() != Some(&value) && !self.drifts.iter().any(|drift| drift.scope == notice.scope) {
                let previous = previous.into_iter().map(|it| (field.to_owned(), it)).collect();
                // Whoever tightens access is named when their event comes. A loosening cannot wait for that.
                let is_loosened = last_seen.is_some_and(|earlier| match field {
                    "authType" => earlier.iam,
                    _ => earlier.may_keep_out_some_of(live),
                });
                let is_explained = self.changes.iter().any(|change| cause.fits(change));
                let is_new = last_seen.is_some() && field != "resourcePolicy" && (is_loosened || is_explained);
                self.drifts.push(Drift { is_new, previous, ..notice }.caused_by([cause]));
            }
        }
    }

    /// A service with no auth takes requests from every VPC in the networks that it is in.
    pub(super) fn new_exposures(&mut self, service: &Path, live: &live::Service, root: &OwnedRoot) {
        let earlier = self.before.owned_root.as_ref().filter(|it| it.current.id == root.current.id);
        let Some(earlier) = earlier.filter(|_| !live.access.auth.iam) else { return };
        for association in &live.associations {
            let network = &association.network_id;
            let is_new = root.unmanaged_associations.contains_key(network)
                && !earlier.unmanaged_associations.contains_key(network);
            let account = account_of(&association.network_arn).filter(|it| *it != self.desired.identity.account);
            if let Some(account) = account.filter(|_| is_new) {
                let reason = format!(
                    "the service has no auth, and has been joined to a service network of account {account}, whose \
                     VPCs can now reach it; no Kubernetes object has a say in that, so undrift leaves it"
                );
                let (id, name) = (&association.meta.id, &association.meta.name);
                let resource = Resource::new(&association_path(service, name), id);
                let notice =
                    extra_resource(&resource, Class::Access, unwanted("serviceNetwork", name), Remedy::Notice(reason));
                self.drifts.push(Drift { is_new: true, ..notice }.caused_by([creation_cause(id)]));
            }
        }
    }
}
