//! A service network, as a ServiceNetwork object declares it and as a Gateway uses it.

use std::collections::BTreeSet;

use super::{
    Diff, Drift, Remedy, absent, json,
    tags::{creation_of, retagging_of},
    unwanted,
};
use crate::{
    change::Cause,
    drift::{Class, Difference, Path, Resource, State},
    lattice::{
        desired::{self, NetworkRole, Policies, VpcAssociation},
        live::{self, Status},
        memory::{Anchor, Sighting},
        model::{Tags, key},
        step::Step,
    },
};

const VPC_DELETIONS: &[&str] = &["DeleteServiceNetworkVpcAssociation", "DeleteServiceNetworkVpcAssociationByOwner"];
const VPC_UPDATE: &[&str] = &["UpdateServiceNetworkVpcAssociation"];

pub fn network_path(name: &str) -> Path {
    Path::root(format!("service network {name}"))
}

impl Diff<'_> {
    pub(super) fn network(&mut self, wanted: &desired::Network) {
        let path = network_path(&wanted.name);
        let Some(live) = &self.live.network else { return self.missing_network(&path, wanted) };
        let resource = Resource::new(&path, &live.head.id);
        self.concerns_others = self.former_id(&path).is_some_and(|former| former != live.head.id);
        match &wanted.role {
            NetworkRole::Declares { extra_tags, .. } => self.declared_network(&resource, wanted, extra_tags, live),
            NetworkRole::Uses { has_sibling_policies, .. } => {
                self.used_network(&resource, wanted, live, *has_sibling_policies)
            }
        }
    }

    fn missing_network(&mut self, path: &Path, wanted: &desired::Network) {
        let resource = self.vacant(path);
        let name = &wanted.name;
        let anchor = self.network_anchor(wanted, None);
        let declares_nothing =
            wanted.policies == Policies::default() && !matches!(wanted.vpc_association, VpcAssociation::Wanted { .. });
        let remedy = match (&wanted.role, &anchor) {
            _ if self.live.lookups.get(name).is_some_and(|ids| ids.len() > 1) => {
                Remedy::Blocked(format!("several service networks are called {name}"))
            }
            (NetworkRole::Declares { extra_tags, .. }, Some(anchor)) => Remedy::Step(Step::CreateNetwork {
                name: name.clone(),
                iam: anchor.auth.iam,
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
        self.drifts.push(
            Drift::whole(&resource, State::Missing, Class::Access, vec![absent("name", name)], remedy)
                .caused_by(causes),
        );
        self.memory.anchor = anchor;
    }

    /// What we remember. If that network is gone, its successor is owed the auth that is declared by now.
    fn network_anchor(&self, wanted: &desired::Network, live_id: Option<&String>) -> Option<Anchor> {
        let anchor = self.before.anchor.clone()?;
        let mut anchor = if live_id == Some(&anchor.it.id) { anchor } else { anchor.lost(self.moment) };
        if let (NetworkRole::Declares { auth: Some(auth), .. }, true) = (&wanted.role, anchor.auth_is_owed) {
            anchor.auth = auth.clone();
        }
        Some(anchor)
    }

    fn declared_network(
        &mut self,
        resource: &Resource,
        wanted: &desired::Network,
        extra_tags: &Tags,
        live: &live::Network,
    ) {
        let head = &live.head;
        let is_bound = self.before.anchor.as_ref().is_some_and(|anchor| anchor.it.id == head.id);
        let unmarked = || "it has no ManagedBy tag, and undrift has never seen that it had one".to_owned();
        if let Some(reason) =
            self.someone_elses(live).or_else(|| (!is_bound && !self.was_created_as_ours(head)).then(unmarked))
        {
            let difference = Difference::new(
                format!("tag {}", key::MANAGED_BY),
                self.managed_by.clone(),
                head.tags.get(key::MANAGED_BY).cloned(),
            );
            let drift = Drift::whole(resource, State::Modified, Class::Tags, vec![difference], Remedy::Blocked(reason));
            return self.stand_back(drift.caused_by(retagging_of(&head.id)), self.before.anchor.clone());
        }
        self.remember(&resource.path, head);
        let sighting = Sighting { head, dns_name: None, access: &live.access, visitors: Vec::new() };
        let mut anchor = Anchor::after(self.network_anchor(wanted, Some(&head.id)), &sighting, self.moment);
        self.owning_tags(resource, head, &self.desired.identity.full_tags(&Tags::new(), extra_tags));
        let has_its_auth = self.auth(resource, head, &live.access.auth, None, Some(&mut anchor));
        self.owed_shares(&resource.path, &live.access, &anchor, has_its_auth);
        self.settle_succession(&resource.path, anchor, true);
    }

    /// A network that CloudFormation or Terraform made has no `ManagedBy`. The policies on its Gateway still hold.
    fn used_network(
        &mut self,
        resource: &Resource,
        wanted: &desired::Network,
        live: &live::Network,
        has_sibling_policies: bool,
    ) {
        let live::Network { head, access, shared_by, .. } = live;
        let mut has_its_auth = true;
        self.remember(&resource.path, head);
        if shared_by.is_none() {
            self.unless_barred(self.someone_elses(live), |diff| {
                has_its_auth = diff.auth(resource, head, &access.auth, wanted.policies.auth.as_deref(), None);
                diff.logs(&resource.path, head, &access.logs, &wanted.policies.logs, Remedy::Notice);
            });
            if wanted.policies.auth.is_none() {
                self.undeclared_auth(resource, head, &access.auth);
            }
        } else if wanted.policies != Policies::default() {
            let remedy = Remedy::Report(format!(
                "{}, and its auth and access logs cannot be read from here",
                self.someone_elses(live).unwrap_or_default()
            ));
            self.drifts.push(Drift::field(resource, Class::Access, absent("policies", &wanted.policies), remedy));
        }
        self.vpc_associations(&resource.path, &wanted.vpc_association, live, has_its_auth);
        if has_sibling_policies {
            // What this Gateway leaves undeclared, the other may be repairing.
            self.drifts.retain(|drift| !matches!(drift.remedy, Remedy::Notice(_)));
        }
    }

    fn someone_elses(&self, live: &live::Network) -> Option<String> {
        let account =
            live.shared_by.as_ref().map(|account| format!("the service network belongs to account {account}"));
        account.or_else(|| {
            self.other_manager(&live.head)
                .map(|manager| format!("the service network belongs to the cluster {manager}"))
        })
    }

    fn vpc_associations(&mut self, network: &Path, wanted: &VpcAssociation, live: &live::Network, has_its_auth: bool) {
        let vpc = &self.desired.identity.vpc;
        let path_of = |vpc: &str| network.child(format!("association {vpc}"));
        let path = path_of(vpc);
        let own = live.vpc_associations.iter().find(|association| association.vpc == *vpc);
        match (wanted, own) {
            (VpcAssociation::Wanted { security_groups, extra_tags }, Some(own))
                if matches!(own.status, Status::Active | Status::UpdateFailed | Status::Updating) =>
            {
                // The controller leaves an association with another account's network as it finds it.
                match live.shared_by {
                    Some(_) => _ = self.remember(&path, &own.head),
                    None => self.vpc_association(&path, security_groups, extra_tags, own),
                }
            }
            (VpcAssociation::Wanted { security_groups, extra_tags }, own) => {
                let remedy = match own {
                    Some(own) if matches!(own.status, Status::Creating | Status::Deleting) => {
                        Remedy::Await("Lattice is at work on the association".to_owned())
                    }
                    Some(own) if self.was_created_as_ours(&own.head) => {
                        Remedy::Step(Step::DissociateVpc { association: own.head.id.clone() })
                    }
                    Some(_) => {
                        Remedy::Blocked("the association has failed, and is not this cluster's to replace".to_owned())
                    }
                    None if !has_its_auth => Remedy::Needs(super::succession::AUTH_FIRST.to_owned()),
                    None => Remedy::Step(Step::AssociateVpc {
                        network: live.head.id.clone(),
                        vpc: vpc.clone(),
                        security_groups: security_groups.clone(),
                        tags: self.desired.identity.full_tags(&Tags::new(), extra_tags),
                    }),
                };
                self.missing_vpc_association(&path, remedy);
            }
            (VpcAssociation::Unwanted, Some(own)) => self.unwanted_vpc_association(&path, own),
            (VpcAssociation::Undeclared, Some(own)) if own.status != Status::Deleting => {
                self.remember(&path, &own.head);
            }
            (VpcAssociation::Undeclared, _) => {
                self.missing_vpc_association(&path, Remedy::Notice("no VpcAssociationPolicy declares it".to_owned()))
            }
            (VpcAssociation::Unwanted, None) => {}
        }

        let is_undeclared =
            |association: &&live::VpcAssociation| association.vpc != *vpc || *wanted == VpcAssociation::Undeclared;
        for other in live.vpc_associations.iter().filter(is_undeclared).filter(|other| other.status != Status::Deleting)
        {
            let id = &other.head.id;
            let remedy = Remedy::Notice("no VpcAssociationPolicy of this cluster declares it".to_owned());
            let drift = Drift::whole(
                &Resource::new(&path_of(&other.vpc), id),
                State::Extra,
                Class::Access,
                vec![unwanted("vpc", &other.vpc)],
                remedy,
            );
            self.drifts.push(drift.caused_by([creation_of(id), Cause::new(VPC_UPDATE, id)]));
        }
    }

    fn vpc_association(
        &mut self,
        path: &Path,
        security_groups: &BTreeSet<String>,
        extra_tags: &Tags,
        live: &live::VpcAssociation,
    ) {
        let id = &live.head.id;
        let resource = Resource::new(path, id);
        let barred = match self.other_manager(&live.head) {
            Some(manager) => Some(format!("the association belongs to the cluster {manager}")),
            None if self.was_created_as_ours(&live.head) || self.was_ours(path, id) => None,
            None => Some("the association has no ManagedBy tag; the controller adopts it on its next pass".to_owned()),
        };
        if barred.is_none() {
            self.remember(path, &live.head);
        }
        self.unless_barred(barred, |diff| {
            diff.owning_tags(&resource, &live.head, &diff.desired.identity.full_tags(&Tags::new(), extra_tags));
            let remedy = match live.status {
                Status::Updating => Remedy::Await("the association is being updated".to_owned()),
                _ if *security_groups == live.security_groups => return,
                _ if security_groups.is_empty() => Remedy::Report(
                    "the last security group can be removed only by replacing the association, which cuts traffic"
                        .to_owned(),
                ),
                _ => Remedy::Step(Step::SetSecurityGroups {
                    association: id.clone(),
                    security_groups: security_groups.clone(),
                }),
            };
            let difference = Difference::new("securityGroupIds", json(security_groups), json(&live.security_groups));
            diff.drifts.push(
                Drift::field(&resource, Class::Access, difference, remedy)
                    // Security groups only allow, so fewer are tighter, but none at all lets everything in.
                    .tightening_if(live.security_groups.is_empty() || security_groups.is_subset(&live.security_groups))
                    .caused_by([Cause::new(VPC_UPDATE, id), creation_of(id)]),
            );
        });
    }

    fn was_ours(&self, path: &Path, id: &str) -> bool {
        self.before.known.get(path).is_some_and(|known| known.id == id && known.tagged)
    }

    fn missing_vpc_association(&mut self, path: &Path, remedy: Remedy) {
        let resource = self.vacant(path);
        let causes = resource.id.iter().map(|id| Cause::new(VPC_DELETIONS, id));
        let drift = Drift::whole(
            &resource,
            State::Missing,
            Class::Access,
            vec![absent("vpc", &self.desired.identity.vpc)],
            remedy,
        );
        self.drifts.push(drift.caused_by(causes));
    }

    fn unwanted_vpc_association(&mut self, path: &Path, live: &live::VpcAssociation) {
        let id = &live.head.id;
        let step = Step::DissociateVpc { association: id.clone() };
        let remedy = match live.status {
            Status::Deleting if !self.attempts.iter().any(|attempt| attempt.step == step) => return,
            _ if !self.is_marked_ours(&live.head) => {
                Remedy::Report("its policy says associateWithVpc: false, but this cluster did not make it".to_owned())
            }
            Status::Creating | Status::Updating | Status::Deleting => {
                Remedy::Await("Lattice is at work on the association".to_owned())
            }
            _ => Remedy::Step(step),
        };
        let drift = Drift::whole(
            &Resource::new(path, id),
            State::Extra,
            Class::Access,
            vec![unwanted("vpc", &live.vpc)],
            remedy,
        );
        self.drifts.push(drift.tightening_if(true).caused_by([creation_of(id)]));
    }
}
