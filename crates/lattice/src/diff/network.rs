//! A service network, as a ServiceNetwork object declares it and as a Gateway uses it.

use undrift_core::model::{Cause, Class, Path, Resource, absent};

use super::{DiffBuilder, Drift, Remedy, missing_resource, tags::foreign_resource};
use crate::{
    desired::{self, NetworkRole, Policies, VpcAssociation},
    live::{self, Auth, Timeouts},
    memory::{ObservedRoot, OwnedRoot},
    model::{Tags, key, tags_of},
    paths::network_path,
    step::Step,
};

/// What the network's Gateways declare, for a ServiceNetwork object.
fn auth_of_gateways(wanted: &desired::Network) -> Option<&Auth> {
    match &wanted.role {
        NetworkRole::Declares { auth, .. } => auth.as_ref(),
        NetworkRole::Uses { .. } => None,
    }
}

impl DiffBuilder<'_> {
    pub(super) fn network(&mut self, wanted: &desired::Network) {
        let path = network_path(&wanted.name);
        let Some(live) = &self.live.network else { return self.missing_network(&path, wanted) };
        let resource = Resource::new(&path, &live.meta.id);
        self.concerns_others = self.former_id(&path).is_some_and(|former| former != live.meta.id);
        match &wanted.role {
            NetworkRole::Declares { extra_tags, .. } => self.declared_network(&resource, wanted, extra_tags, live),
            NetworkRole::Uses { .. } => self.used_network(&resource, wanted, live),
        }
    }

    fn missing_network(&mut self, path: &Path, wanted: &desired::Network) {
        let resource = self.remember_missing(path);
        let name = &wanted.name;
        let mut root = self.network_root(wanted, None);
        if let (Some(root), None) = (&mut root, auth_of_gateways(wanted)) {
            root.deny_all_after_unseen_change(self.changes, None);
        }
        self.memory.private_dns.clone_from(&self.before.private_dns);
        let declares_nothing =
            wanted.policies == Policies::default() && !matches!(wanted.vpc_association, VpcAssociation::Wanted { .. });
        let remedy = match (&wanted.role, &root) {
            _ if self.live.lookups.get(name).is_some_and(|ids| ids.len() > 1) => {
                Remedy::Blocked(format!("several service networks are called {name}"))
            }
            (NetworkRole::Declares { extra_tags, .. }, Some(root)) => Remedy::Step(Step::CreateNetwork {
                name: name.clone(),
                iam: root.auth.iam,
                is_shareable: root.is_shareable,
                tags: self.desired.identity.full_tags(&Tags::new(), extra_tags),
            }),
            (NetworkRole::Declares { .. }, None) => Remedy::Blocked(
                "undrift has never seen this service network, so building it is left to the controller".to_owned(),
            ),
            (NetworkRole::Uses { has_object, .. }, _) if declares_nothing && (*has_object || resource.id.is_none()) => {
                return;
            }
            (NetworkRole::Uses { has_object: true, .. }, _) => {
                Remedy::Blocked("it has to be restored first, for its ServiceNetwork object".to_owned())
            }
            (NetworkRole::Uses { .. }, _) => Remedy::Blocked(
                "no ServiceNetwork object declares it; create it again with whatever made it, or declare one"
                    .to_owned(),
            ),
        };
        let causes = resource.id.iter().map(|id| Cause::new(&["DeleteServiceNetwork"], id));
        self.drifts.push(missing_resource(&resource, Class::Access, absent("name", name), remedy).caused_by(causes));
        self.memory.owned_root = root;
    }

    /// The remembered network. If it is gone, its successor is to get the auth that is declared now.
    fn network_root(&self, wanted: &desired::Network, live_id: Option<&String>) -> Option<OwnedRoot> {
        let root = self.before.owned_root.clone()?;
        let mut root = if live_id == Some(&root.current.id) { root } else { root.after_deletion(self.clock) };
        if let Some(auth) = auth_of_gateways(wanted).filter(|_| root.must_restore_auth) {
            root.auth = auth.clone();
        }
        Some(root)
    }

    fn declared_network(
        &mut self,
        resource: &Resource,
        wanted: &desired::Network,
        extra_tags: &Tags,
        live: &live::Network,
    ) {
        let meta = &live.meta;
        let is_bound = self.before.owned_root.as_ref().is_some_and(|root| root.current.id == meta.id);
        let unmarked = || "it has no ManagedBy tag, and undrift has never seen that it had one".to_owned();
        let is_ours = is_bound || self.was_created_as_ours(meta);
        if let Some(reason) = self.someone_elses(live).or_else(|| (!is_ours).then(unmarked)) {
            let drift = foreign_resource(resource, meta, tags_of([(key::MANAGED_BY, &self.managed_by)]), reason);
            return self.stop_at_foreign_resource(drift, self.before.owned_root.clone());
        }
        self.remember(&resource.path, meta);
        let declared = auth_of_gateways(wanted);
        let observed = ObservedRoot {
            meta,
            dns_name: None,
            access: &live.access,
            unmanaged_associations: Vec::new(),
            timeouts: Timeouts::default(),
            is_shareable: live.is_shareable,
            is_auth_declared: declared.is_some(),
            changes: self.changes,
        };
        let mut root = OwnedRoot::after(self.network_root(wanted, Some(&meta.id)), &observed, self.clock);
        self.owning_tags(resource, meta, &self.desired.identity.full_tags(&Tags::new(), extra_tags));
        let unrestored = self.auth(resource, meta, &live.access.auth, None, Some(&mut root));
        let policy = declared.and_then(|auth| auth.policy.as_ref());
        let outdated = policy.and_then(|policy| self.why_outdated(policy, &meta.id, "its IAMAuthPolicy"));
        let obstacle = outdated.map(Remedy::Blocked).or(unrestored);
        self.shares_to_restore(&resource.path, &live.access, &root, obstacle.as_ref());
        self.record_recreation(&resource.path, root, declared.is_some(), true);
    }

    /// A network that CloudFormation or Terraform made has no `ManagedBy`. The policies on its Gateway still hold.
    fn used_network(&mut self, resource: &Resource, wanted: &desired::Network, live: &live::Network) {
        let live::Network { meta, access, shared_by, .. } = live;
        let mut obstacle = None;
        self.remember(&resource.path, meta);
        if shared_by.is_none() {
            self.compare_or_block(self.someone_elses(live), |diff| {
                obstacle = diff.auth(resource, meta, &access.auth, wanted.policies.auth.as_deref(), None);
                diff.logs(&resource.path, meta, &access.logs, &wanted.policies.logs, Remedy::Notice);
            });
            if wanted.policies.auth.is_none() {
                self.undeclared_auth(resource, meta, &access.auth);
            }
        } else if wanted.policies != Policies::default() {
            let whose = self.someone_elses(live).unwrap_or_default();
            let remedy = Remedy::Report(format!("{whose}, and its auth and access logs cannot be read from here"));
            self.drifts.push(Drift::field(resource, Class::Access, absent("policies", &wanted.policies), remedy));
        }
        self.vpc_associations(&resource.path, &wanted.vpc_association, live, obstacle.as_ref());
        self.outdated_declared_policy(resource, obstacle.as_ref());
        if matches!(wanted.role, NetworkRole::Uses { has_sibling_policies: true, .. }) {
            // What this Gateway leaves undeclared, the other may be repairing.
            self.drifts.retain(|drift| !matches!(drift.remedy, Remedy::Notice(_)));
        }
    }

    fn someone_elses(&self, live: &live::Network) -> Option<String> {
        match &live.shared_by {
            Some(account) => Some(format!("the service network belongs to account {account}")),
            None => Some(format!("the service network belongs to the cluster {}", self.other_manager(&live.meta)?)),
        }
    }
}
