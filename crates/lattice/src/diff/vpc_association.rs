//! A service network's associations with VPCs, the cluster's above all.

use std::collections::BTreeSet;

use undrift_core::model::{Cause, Class, Difference, Path, Resource, absent, json, unwanted};

use super::{ASSOCIATION_IS_BUSY, DiffBuilder, Drift, Remedy, extra_resource, missing_resource, tags::creation_cause};
use crate::{
    desired::VpcAssociation,
    live::{self, Status},
    memory::SeenPrivateDns,
    model::Tags,
    paths::association_path,
    step::Step,
};

const VPC_DELETIONS: &[&str] = &["DeleteServiceNetworkVpcAssociation", "DeleteServiceNetworkVpcAssociationByOwner"];
const VPC_UPDATE: &[&str] = &["UpdateServiceNetworkVpcAssociation"];

impl DiffBuilder<'_> {
    pub(super) fn vpc_associations(
        &mut self,
        network: &Path,
        wanted: &VpcAssociation,
        live: &live::Network,
        obstacle: Option<&Remedy>,
    ) {
        let vpc = &self.desired.identity.vpc;
        let path = association_path(network, vpc);
        let own = live.vpc_associations.iter().find(|association| association.vpc == *vpc);
        match (wanted, own) {
            (VpcAssociation::Wanted { security_groups, extra_tags }, Some(own))
                if matches!(own.status, Status::Active | Status::UpdateFailed | Status::Updating) =>
            {
                // The controller leaves an association with another account's network as it finds it.
                match (&live.shared_by, &own.made_by) {
                    (Some(_), _) => _ = self.remember(&path, &own.meta),
                    (None, Some(account)) => self.other_accounts_vpc_association(&path, security_groups, own, account),
                    (None, None) => self.vpc_association(&path, security_groups, extra_tags, own),
                }
                if self.memory.private_dns.is_none() && own.private_dns.enabled {
                    let (association, settings) = (own.meta.id.clone(), own.private_dns.clone());
                    self.memory.private_dns = Some(SeenPrivateDns { association, settings });
                }
            }
            (VpcAssociation::Wanted { security_groups, extra_tags }, own) => {
                self.memory.private_dns.clone_from(&self.before.private_dns);
                let remedy = match own {
                    Some(own) if matches!(own.status, Status::Creating | Status::Deleting) => {
                        Remedy::Await(ASSOCIATION_IS_BUSY.to_owned())
                    }
                    Some(own) if self.was_created_as_ours(&own.meta) => {
                        Remedy::Step(Step::DissociateVpc { association: own.meta.id.clone() })
                    }
                    Some(_) => {
                        Remedy::Blocked("the association has failed, and is not this cluster's to replace".to_owned())
                    }
                    None if let Some(obstacle) = obstacle => obstacle.clone(),
                    None => Remedy::Step(Step::AssociateVpc {
                        network: live.meta.id.clone(),
                        vpc: vpc.clone(),
                        security_groups: security_groups.clone(),
                        private_dns: self.before.private_dns.clone().map(|seen| seen.settings).unwrap_or_default(),
                        tags: self.desired.identity.full_tags(&Tags::new(), extra_tags),
                    }),
                };
                self.missing_vpc_association(&path, remedy);
            }
            (VpcAssociation::Unwanted, Some(own)) => self.unwanted_vpc_association(&path, own),
            (VpcAssociation::Undeclared, Some(own)) if own.status != Status::Deleting => {
                self.remember(&path, &own.meta);
            }
            (VpcAssociation::Undeclared, _) => {
                self.missing_vpc_association(&path, Remedy::Notice("no VpcAssociationPolicy declares it".to_owned()))
            }
            (VpcAssociation::Unwanted, None) => {}
        }

        let undeclared =
            live.vpc_associations.iter().filter(|it| it.vpc != *vpc || *wanted == VpcAssociation::Undeclared);
        for other in undeclared.filter(|other| other.status != Status::Deleting) {
            let id = &other.meta.id;
            let remedy = Remedy::Notice("no VpcAssociationPolicy of this cluster declares it".to_owned());
            let resource = Resource::new(&association_path(network, &other.vpc), id);
            let drift = extra_resource(&resource, Class::Access, unwanted("vpc", &other.vpc), remedy);
            self.drifts.push(drift.caused_by([creation_cause(id), Cause::new(VPC_UPDATE, id)]));
        }
    }

    fn vpc_association(
        &mut self,
        path: &Path,
        security_groups: &BTreeSet<String>,
        extra_tags: &Tags,
        live: &live::VpcAssociation,
    ) {
        let id = &live.meta.id;
        let resource = Resource::new(path, id);
        let why_blocked = match self.other_manager(&live.meta) {
            Some(manager) => Some(format!("the association belongs to the cluster {manager}")),
            None if self.was_created_as_ours(&live.meta) || self.was_ours(path, id) => None,
            None => Some("the association has no ManagedBy tag; the controller adopts it on its next pass".to_owned()),
        };
        let live_groups = live.security_groups.clone().unwrap_or_default();
        if why_blocked.is_none() {
            self.remember(path, &live.meta);
            let is_busy =
                live.status == Status::Updating || !(security_groups.is_empty() || *security_groups == live_groups);
            self.private_dns_to_restore(&resource, live, is_busy);
        }
        self.compare_or_block(why_blocked, |diff| {
            diff.owning_tags(&resource, &live.meta, &diff.desired.identity.full_tags(&Tags::new(), extra_tags));
            let remedy = match live.status {
                Status::Updating => Remedy::Await("the association is being updated".to_owned()),
                _ if *security_groups == live_groups => return,
                _ if security_groups.is_empty() => Remedy::Report(
                    "the last security group can be removed only by replacing the association, which cuts traffic"
                        .to_owned(),
                ),
                _ => Remedy::Step(Step::SetSecurityGroups {
                    association: id.clone(),
                    security_groups: security_groups.clone(),
                    private_dns: live.private_dns.clone(),
                }),
            };
            let difference = Difference::new("securityGroupIds", json(security_groups), json(&live_groups));
            let may_loosen_access = !live_groups.is_subset(security_groups);
            // Security groups only allow, so fewer are tighter, but none at all lets everything in.
            let tightens_access = live_groups.is_empty() || security_groups.is_subset(&live_groups);
            let drift = Drift::field(&resource, Class::Access, difference, remedy);
            let drift = Drift { may_loosen_access, tightens_access, ..drift };
            diff.drifts.push(drift.caused_by([Cause::new(VPC_UPDATE, id), creation_cause(id)]));
        });
    }

    /// For an association that the controller made again before undrift did.
    fn private_dns_to_restore(&mut self, resource: &Resource, live: &live::VpcAssociation, is_busy: bool) {
        let must_restore = |seen: &&SeenPrivateDns| seen.association != live.meta.id && !live.private_dns.enabled;
        let Some(to_restore) = self.before.private_dns.as_ref().filter(must_restore) else { return };
        self.memory.private_dns = Some(to_restore.clone());
        let remedy = match is_busy {
            true => Remedy::Needs("another update of the association has to finish first".to_owned()),
            false => Remedy::Step(Step::SetPrivateDns {
                association: live.meta.id.clone(),
                security_groups: live.security_groups.clone().unwrap_or_default(),
                private_dns: to_restore.settings.clone(),
            }),
        };
        let difference = Difference::new("privateDns", json(&to_restore.settings), json(&live.private_dns));
        let drift = Drift::field(resource, Class::Routing, difference, remedy).remembered_if(true);
        self.drifts.push(drift.caused_by([Cause::new(VPC_DELETIONS, &to_restore.association)]));
    }

    fn other_accounts_vpc_association(
        &mut self,
        path: &Path,
        security_groups: &BTreeSet<String>,
        live: &live::VpcAssociation,
        account: &str,
    ) {
        self.remember(path, &live.meta);
        if !security_groups.is_empty() && live.security_groups.as_ref() != Some(security_groups) {
            let found = live.security_groups.as_ref().map_or_else(|| "unknown".into(), json);
            let difference = Difference::new("securityGroupIds", json(security_groups), found);
            let remedy = Remedy::Report(format!("account {account} made the association, and only it can change it"));
            let drift = Drift::field(&Resource::new(path, &live.meta.id), Class::Access, difference, remedy);
            self.drifts.push(drift.caused_by([creation_cause(&live.meta.id)]));
        }
    }

    fn was_ours(&self, path: &Path, id: &str) -> bool {
        self.before.known.get(path).is_some_and(|known| known.id == id && known.tagged)
    }

    fn missing_vpc_association(&mut self, path: &Path, remedy: Remedy) {
        let resource = self.remember_missing(path);
        let causes = resource.id.iter().map(|id| Cause::new(VPC_DELETIONS, id));
        let drift = missing_resource(&resource, Class::Access, absent("vpc", &self.desired.identity.vpc), remedy);
        self.drifts.push(drift.caused_by(causes));
    }

    fn unwanted_vpc_association(&mut self, path: &Path, live: &live::VpcAssociation) {
        let id = &live.meta.id;
        let step = Step::DissociateVpc { association: id.clone() };
        let remedy = match live.status {
            Status::Deleting if !self.attempts.iter().any(|attempt| attempt.step == step) => return,
            _ if !self.is_marked_ours(&live.meta) => {
                Remedy::Report("its policy says associateWithVpc: false, but this cluster did not make it".to_owned())
            }
            Status::Creating | Status::Updating | Status::Deleting => Remedy::Await(ASSOCIATION_IS_BUSY.to_owned()),
            _ => Remedy::Step(step),
        };
        let drift = extra_resource(&Resource::new(path, id), Class::Access, unwanted("vpc", &live.vpc), remedy);
        self.drifts.push(drift.tightening_if(true).caused_by([creation_cause(id)]));
    }
}
