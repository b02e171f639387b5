//! Finds the owners in the cluster, and the owner of a resource.

use std::collections::BTreeMap;

use futures::{future::try_join_all, try_join};
use undrift_accelerator::controller::PROFILE;
use undrift_core::{
    domain::{Declared, Refusal},
    failure::{Failure, Result},
    model::{Owner, OwnerKind},
};
use undrift_engine::{Listed, OwnerList, Ownership};
use undrift_platform::cluster::{ControllerDeployment, Search};

use super::LoadBalancers;
use crate::{
    fields::text,
    objects::{self, Declaration, GATEWAY, INGRESS, INGRESS_GROUP, Object, SERVICE, member_kind, tag},
    part::parent_arn,
};

const NO_ROLE: &str = "without the controller's IAM role, its writes cannot be told from hand changes; set the stack's \
                       ControllerRoleArns, or with no stack UNDRIFT_CONTROLLER_ROLE_ARNS";

impl LoadBalancers {
    async fn objects(&self, kind: OwnerKind) -> Result<Vec<Object>> {
        self.cluster.list(kind.object().expect("a member is a Kubernetes object"), "", None).await
    }

    fn declare(
        &self,
        owner: &Owner,
        members: &[&Object],
        deployments: &[ControllerDeployment],
    ) -> Declared<Declaration> {
        match objects::declared(owner, members, deployments, &self.cluster_name) {
            Declared::Desired(_) if !self.knows_the_controllers_role => {
                Err(Refusal::Unknown(NO_ROLE.to_owned())).into()
            }
            declared => declared,
        }
    }

    pub(super) async fn declared(&self, owner: &Owner) -> Result<Declared<Declaration>> {
        let kind = member_kind(owner);
        let candidates = async {
            match owner.kind.object() {
                Some(own) => Ok(Vec::from_iter(self.cluster.get(own, &owner.namespace, &owner.name).await?)),
                None => self.objects(kind).await,
            }
        };
        let (candidates, deployments) = try_join!(candidates, self.cluster.controllers(&PROFILE, "", Search::Quick))?;
        let members = Vec::from_iter(candidates.iter().filter(|it| it.owners(kind).any(|own| own == *owner)));
        let group = candidates.iter().flat_map(|it| it.owners(kind)).find(|it| it.kind == INGRESS_GROUP);
        match group.filter(|_| members.is_empty() && owner.kind == INGRESS) {
            Some(group) => Err(Failure::invalid(format!("{owner} shares the load balancer of {group}; name that"))),
            None => Ok(self.declare(owner, &members, &deployments)),
        }
    }

    pub(super) async fn list_owners(&self) -> Result<OwnerList<Self>> {
        let kinds = [INGRESS, SERVICE, GATEWAY];
        let listing = try_join_all(kinds.map(|kind| self.objects(kind)));
        let (all, deployments) = try_join!(listing, self.cluster.controllers(&PROFILE, "", Search::Full))?;
        let mut by_owner = BTreeMap::<Owner, Vec<&Object>>::new();
        for (kind, object) in kinds.into_iter().zip(&all).flat_map(|(kind, own)| own.iter().map(move |it| (kind, it))) {
            object.owners(kind).for_each(|owner| by_owner.entry(owner).or_default().push(object));
        }
        let listed = by_owner.into_iter().map(|(owner, members)| {
            let declared = self.declare(&owner, &members, &deployments);
            // A new name in the status then brings the owner's turn forward.
            let hints =
                if let Declared::Desired(it) = &declared { [it.desired.hostname.clone()].into() } else { [].into() };
            Listed { hints, ..Listed::new(owner, declared) }
        });
        Ok(OwnerList { owners: listed.collect(), ..OwnerList::default() })
    }

    pub(super) async fn owner_by_tags(&self, id: &str) -> Result<Ownership> {
        let Some(tags) = self.api.tags(id).await? else { return Ok(Ownership::Gone) };
        let Some(cluster) = tags.get(tag::CLUSTER) else { return Ok(Ownership::Foreign) };
        let deployments = self.cluster.controllers(&PROFILE, "", Search::Quick).await?;
        Ok(match tag::owner(&tags) {
            _ if !objects::cluster_names(&deployments, &self.cluster_name).contains(cluster) => Ownership::Foreign,
            Some(owner) => Ownership::Owners(vec![owner]),
            None => Ownership::Unknown,
        })
    }

    /// For an ARN, a security group's id, or a load balancer's name or DNS name.
    pub(super) async fn ids_of(&self, given: &str) -> Result<Vec<String>> {
        if given.starts_with("sg-") || given.contains(":elasticloadbalancing:") {
            return Ok(Vec::from_iter(std::iter::successors(Some(given.to_owned()), |it| parent_arn(it)).last()));
        }
        let all = if given.starts_with("arn:") { Vec::new() } else { self.api.load_balancers().await? };
        let called = all
            .iter()
            .filter(|it| ["loadBalancerName", "dNSName"].iter().any(|key| text(&it[key]).eq_ignore_ascii_case(given)));
        Ok(called.map(|it| text(&it["loadBalancerArn"]).to_owned()).collect())
    }
}
