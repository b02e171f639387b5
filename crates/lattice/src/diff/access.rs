//! The auth of a service or a network.

use undrift_core::model::{Cause, Class, Difference, Resource, detail, unwanted};

use super::{
    DiffBuilder, Drift, Remedy,
    recreation::{AUTH_FIRST, deletion_of},
    tags::creation_cause,
};
use crate::{
    auth_policy,
    live::{Auth, ResourceMeta},
    memory::OwnedRoot,
    step::Step,
    unseen_auth::UnseenAuthChange,
};

impl DiffBuilder<'_> {
    /// Compares with the declared auth, or else with the auth to restore. Returns why the resource may not be exposed.
    pub(super) fn auth(
        &mut self,
        resource: &Resource,
        meta: &ResourceMeta,
        live: &Auth,
        declared: Option<&str>,
        mut root: Option<&mut OwnedRoot>,
    ) -> Option<Remedy> {
        let id = &meta.id;
        if let Some(change) = root.as_ref().and_then(|root| root.unseen_auth_change.as_ref()) {
            let difference = Difference::new("authPolicy", "unknown", live.parsed_policy());
            let drift =
                Drift::fields(resource, "auth", Class::Access, vec![difference], Remedy::Report(change.advice()));
            self.drifts.push(drift.remembered_if(true).caused_by([change.cause()]));
        }
        let wanted = match (declared.map(auth_policy::compact), &mut root) {
            (Some(None), _) => {
                let difference = Difference::new("authPolicy", declared, live.parsed_policy());
                let remedy =
                    Remedy::Blocked("the IAMAuthPolicy's policy is not JSON, so Lattice cannot take it".to_owned());
                self.drifts.push(Drift::field(resource, Class::Access, difference, remedy));
                return (!live.iam).then(|| Remedy::Needs(AUTH_FIRST.to_owned()));
            }
            (Some(policy), root) => {
                root.iter_mut().for_each(|root| root.must_restore_auth = false);
                Auth { iam: true, policy }
            }
            (None, Some(root)) if root.must_restore_auth => root.auth.clone(),
            (None, _) => return None,
        };

        let (first, wanted_type) = (self.drifts.len(), wanted.type_name());
        let root = root.as_deref();
        let unseen = root.and_then(|root| root.unseen_auth_change.as_ref()).map(UnseenAuthChange::cause);
        let causes = |edit: Cause| {
            [edit, creation_cause(id)].into_iter().chain(root.and_then(deletion_of)).chain(unseen.clone())
        };
        if root.is_some_and(|root| root.has_outdated_policy(live)) {
            let difference = unwanted("authPolicy", live.parsed_policy());
            let remedy = Remedy::Step(Step::DeleteAuthPolicy { id: id.clone() });
            let drift = Drift::field(resource, Class::Access, difference, remedy).tightening_if(true);
            self.drifts.push(drift.remembered_if(true).caused_by(unseen.clone()));
        }
        if let Some(policy) = wanted.policy.filter(|policy| !live.has_policy(policy)) {
            let difference = Difference::new("authPolicy", auth_policy::parse(&policy), live.parsed_policy());
            let may_loosen_access = live.policy.as_ref().is_some_and(|live| !auth_policy::is_as_tight(live, &policy));
            let remedy = Remedy::Step(Step::PutAuthPolicy { id: id.clone(), policy });
            // Under IAM auth the live policy may be the stricter one. Without it, anyone gets in.
            let drift = Drift::field(resource, Class::Access, difference, remedy).tightening_if(!live.iam);
            let drift = Drift { may_loosen_access, ..drift };
            self.drifts.push(drift.remembered_if(declared.is_none()).caused_by(causes(policy_edit(id))));
        }
        if wanted.iam && !live.iam {
            let difference = Difference::new("authType", wanted_type, live.type_name());
            let timeouts = self.live.service.as_ref().map(|service| service.timeouts).unwrap_or_default();
            let remedy = Remedy::Step(Step::RequireIam { id: id.clone(), timeouts });
            let drift = Drift::field(resource, Class::Access, difference, remedy).tightening_if(true);
            self.drifts.push(drift.remembered_if(declared.is_none()).caused_by(causes(type_edit(id))));
        }
        let is_restored = self.drifts.len() == first;
        let outdated = declared.and_then(|policy| self.why_outdated(policy, id, "its IAMAuthPolicy"));
        outdated.map(Remedy::Blocked).or_else(|| (!is_restored).then(|| Remedy::Needs(AUTH_FIRST.to_owned())))
    }

    /// What is wrong with a policy that names a deleted predecessor of the resource `id`, and not that resource.
    pub(super) fn why_outdated(&self, policy: &str, id: &str, policy_name: &str) -> Option<String> {
        let former = self.former_ids.iter().find(|former| policy.contains(*former)).filter(|_| !policy.contains(id))?;
        Some(format!(
            "{policy_name} names the deleted {former}, so those statements, any Deny among them, do not apply to its \
             successor {id}; name {id} in that policy, and undrift then makes the associations and shares that wait"
        ))
    }

    /// Reports an outdated IAMAuthPolicy that blocks no other drift, as when the controller has made the associations.
    pub(super) fn outdated_declared_policy(&mut self, resource: &Resource, obstacle: Option<&Remedy>) {
        if let Some(blocked @ Remedy::Blocked(reason)) = obstacle
            && !self.drifts.iter().any(|drift| drift.remedy == *blocked)
        {
            self.outdated_policy(resource, reason.clone());
        }
    }

    pub(super) fn outdated_policy(&mut self, resource: &Resource, reason: String) {
        let difference = unwanted("deletedIdsInAuthPolicy", &self.former_ids);
        let drift = Drift::field(resource, Class::Access, difference, Remedy::Report(reason));
        self.drifts.push(drift.remembered_if(true));
    }
}

pub fn policy_edit(id: &str) -> Cause {
    Cause::new(&["PutAuthPolicy", "DeleteAuthPolicy"], id)
}

pub fn type_edit(id: &str) -> Cause {
    Cause::new(&["UpdateService", "UpdateServiceNetwork"], id).touching(detail::member("authType"))
}
