//! The auth of a service or a network.

use super::{Diff, Drift, Remedy, succession::loss_of, tags::creation_of, unwanted};
use crate::{
    change::{Cause, detail},
    drift::{Class, Difference, Resource},
    lattice::{
        auth_policy,
        live::{Auth, Tagged},
        memory::Anchor,
        step::Step,
    },
};

impl Diff<'_> {
    /// Compares with what is declared, or else with what a successor is owed. Says whether it may be exposed.
    pub(super) fn auth(
        &mut self,
        resource: &Resource,
        head: &Tagged,
        live: &Auth,
        declared: Option<&str>,
        mut anchor: Option<&mut Anchor>,
    ) -> bool {
        let id = &head.id;
        let wanted = match (declared.map(auth_policy::compact), &mut anchor) {
            (Some(None), _) => {
                let difference =
                    Difference::new("authPolicy", declared, live.policy.as_deref().map(auth_policy::parse));
                let remedy =
                    Remedy::Blocked("the IAMAuthPolicy's policy is not JSON, so Lattice cannot take it".to_owned());
                self.drifts.push(Drift::field(resource, Class::Access, difference, remedy));
                return live.iam;
            }
            (Some(policy), anchor) => {
                anchor.iter_mut().for_each(|anchor| anchor.auth_is_owed = false);
                Auth { iam: true, policy }
            }
            (None, Some(anchor)) if anchor.auth_is_owed => anchor.auth.clone(),
            (None, _) => return true,
        };

        let first = self.drifts.len();
        let causes = |edit: Cause| [edit, creation_of(id)].into_iter().chain(anchor.as_deref().and_then(loss_of));
        if let Some(policy) =
            wanted.policy.filter(|policy| !live.policy.as_ref().is_some_and(|live| auth_policy::is_same(live, policy)))
        {
            let difference = Difference::new(
                "authPolicy",
                auth_policy::parse(&policy),
                live.policy.as_deref().map(auth_policy::parse),
            );
            let remedy = Remedy::Step(Step::PutAuthPolicy { id: id.clone(), policy });
            // Under IAM auth the live policy may be the stricter one. Without it, anyone gets in.
            let drift = Drift::field(resource, Class::Access, difference, remedy).tightening_if(!live.iam);
            self.drifts.push(drift.remembered_if(declared.is_none()).caused_by(causes(policy_edit(id))));
        }
        if wanted.iam && !live.iam {
            let difference = Difference::new("authType", auth_type(true), auth_type(live.iam));
            let remedy = Remedy::Step(Step::RequireIam { id: id.clone() });
            self.drifts.push(
                Drift::field(resource, Class::Access, difference, remedy)
                    .tightening_if(true)
                    .remembered_if(declared.is_none())
                    .caused_by(causes(type_edit(id))),
            );
        }
        self.drifts.len() == first
    }

    pub(super) fn undeclared_auth(&mut self, resource: &Resource, head: &Tagged, live: &Auth) {
        let id = &head.id;
        let sharing = Cause::new(&["PutResourcePolicy", "DeleteResourcePolicy"], id);
        for (difference, cause, reason) in [
            (unwanted("authType", auth_type(live.iam)), type_edit(id), "no IAMAuthPolicy declares its auth"),
            (
                unwanted("authPolicy", live.policy.as_deref().map(auth_policy::parse)),
                policy_edit(id),
                "no IAMAuthPolicy declares its auth",
            ),
            (unwanted("resourcePolicy", "changed"), sharing, "no Kubernetes object declares a resource policy"),
        ] {
            // Where a successor is owed its auth, the field already has a drift of its own.
            let notice = Drift::field(resource, Class::Access, difference, Remedy::Notice(reason.to_owned()));
            if !self.drifts.iter().any(|drift| drift.scope == notice.scope) {
                self.drifts.push(notice.caused_by([cause]));
            }
        }
    }
}

fn policy_edit(id: &str) -> Cause {
    Cause::new(&["PutAuthPolicy", "DeleteAuthPolicy"], id)
}

fn type_edit(id: &str) -> Cause {
    Cause::new(&["UpdateService", "UpdateServiceNetwork"], id).touching(detail::member("authType"))
}

fn auth_type(iam: bool) -> &'static str {
    if iam { "AWS_IAM" } else { "NONE" }
}
