//! The name that the controller gives this cluster, for a Deployment in which it cannot be read.
//!
//! A tag alone does not tell: a second cluster in the VPC may have routes of the same names. A pod's address does,
//! since no two clusters in a VPC share one. So the name is that on the target groups which hold this cluster's pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use futures::{future::try_join_all, try_join};
use tokio::sync::Mutex;
use undrift_core::{
    arn::account_of,
    domain::Declared,
    failure::{Failure, FailureKind, Result, Tolerate},
};

use super::{Lattice, orphans::name_prefix_of};
use crate::{
    api::GroupSummary,
    controller::{Controller, Identity},
    desired,
    live::Targets,
    model::{key, tag},
    objects::Objects,
};

const SAMPLED_BACKENDS: usize = 5;
const PROVEN_NAME_LIFETIME: Duration = Duration::from_secs(10 * 60);
const ASSUMED_NAME_LIFETIME: Duration = Duration::from_secs(30);

/// With the time until which it is used. Wall-clock time goes on while Lambda freezes the process.
#[derive(Default)]
pub struct InferredClusterName(Mutex<Option<(String, SystemTime)>>);

/// A target group for one of this cluster's backends, whichever cluster made it.
struct SampledGroup {
    cluster: String,
    holds_our_pods: bool,
}

impl Lattice {
    pub(super) async fn controller(&self, objects: &Objects) -> Result<Controller> {
        let facts = self.cluster.facts().await?;
        let mut controller = Controller::read(&objects.deployments, &facts, self.controller_cluster_name.as_deref())?;
        if controller.is_cluster_name_unread {
            controller.identity.cluster = Box::pin(self.infer_cluster_name(objects, &controller)).await?;
        }
        Ok(controller)
    }

    /// `controller` has the name that EKS gives.
    async fn infer_cluster_name(&self, at_hand: &Objects, controller: &Controller) -> Result<String> {
        let mut inferred = self.inferred_cluster_name.0.lock().await;
        if let Some((name, _)) = inferred.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            return Ok(name.clone());
        }
        let listing = self.api.groups().await?;
        let mut sample = self.sample_groups(&listing, at_hand, controller).await?;
        if !sample.iter().any(|group| group.holds_our_pods) {
            let all = Objects::of_cluster(&self.cluster, &self.controller_namespace).await?;
            sample = self.sample_groups(&listing, &all, controller).await?;
        }
        let (name, lifetime) = match proven_name(&sample, &controller.identity.cluster)? {
            Some(name) => (name.to_owned(), PROVEN_NAME_LIFETIME),
            None => (controller.identity.cluster.clone(), ASSUMED_NAME_LIFETIME),
        };
        *inferred = Some((name.clone(), SystemTime::now() + lifetime));
        Ok(name)
    }

    /// All groups of a few backends, so that two clusters' groups for one backend are seen together.
    async fn sample_groups(
        &self,
        listing: &[GroupSummary],
        objects: &Objects,
        controller: &Controller,
    ) -> Result<Vec<SampledGroup>> {
        let (identity, addresses) = (&controller.identity, addresses_by_prefix(objects, controller));
        let mut by_prefix = BTreeMap::<&str, Vec<&GroupSummary>>::new();
        for group in listing.iter().filter(|group| is_in_our_account_and_vpc(group, identity)) {
            if let Some(prefix) = name_prefix_of(&group.meta.name).filter(|it| addresses.contains_key(*it)) {
                by_prefix.entry(prefix).or_default().push(group);
            }
        }
        let chosen = by_prefix.iter().take(SAMPLED_BACKENDS);
        let chosen = chosen.flat_map(|(prefix, groups)| groups.iter().map(|group| (*group, &addresses[*prefix])));
        let reads = chosen.map(|(group, ours)| self.sample_group(group, ours, identity));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// `None` for a group that is gone, or whose two tags do not name the same cluster.
    async fn sample_group(
        &self,
        group: &GroupSummary,
        our_addresses: &BTreeSet<String>,
        identity: &Identity,
    ) -> Result<Option<SampledGroup>> {
        let read = try_join!(self.api.tags(&group.meta.arn), self.api.targets(&group.meta.id));
        let Some((tags, Targets { registered: targets, .. })) = read.tolerate(FailureKind::NotFound)? else {
            return Ok(None);
        };
        let tagged = Identity { cluster: tag(&tags, key::CLUSTER_NAME).to_owned(), ..identity.clone() };
        let holds_our_pods = !targets.is_empty() && targets.iter().all(|it| our_addresses.contains(&it.address));
        let agrees = tag(&tags, key::MANAGED_BY) == tagged.managed_by();
        Ok(agrees.then_some(SampledGroup { cluster: tagged.cluster, holds_our_pods }))
    }
}

fn is_in_our_account_and_vpc(group: &GroupSummary, identity: &Identity) -> bool {
    account_of(&group.meta.arn) == Some(&identity.account)
        && group.config.as_ref().is_some_and(|config| config.vpc == identity.vpc)
}

/// The pods' addresses, by how the names of their target groups begin.
fn addresses_by_prefix(objects: &Objects, controller: &Controller) -> BTreeMap<String, BTreeSet<String>> {
    let mut addresses = BTreeMap::<String, BTreeSet<String>>::new();
    for owner in objects.owners() {
        let Declared::Desired(spec) = desired::declared(&owner, objects, controller) else { continue };
        for group in spec.desired.groups {
            for target in group.targets.into_iter().flatten() {
                addresses.entry(group.name_prefix.clone()).or_default().insert(target.address);
            }
        }
    }
    addresses
}

/// `None` if nothing speaks against the name that EKS gives.
fn proven_name<'s>(sample: &'s [SampledGroup], eks_name: &str) -> Result<Option<&'s str>> {
    let names = |only_proven: bool| {
        let groups = sample.iter().filter(|group| group.holds_our_pods || !only_proven);
        Vec::from_iter(BTreeSet::from_iter(groups.map(|group| group.cluster.as_str())))
    };
    let (proven, all) = (names(true), names(false));
    match proven[..] {
        [name] => Ok(Some(name)),
        [] if all.is_empty() || all.contains(&eks_name) => Ok(None),
        _ => Err(Failure::new(format!(
            "the controller's CLUSTER_NAME cannot be read, and the target groups of {} do not show which is this \
             cluster; give CLUSTER_NAME a plain value in its Deployment, or, only if this is the stack's ClusterName, \
             set ControllerClusterName",
            all.join(" and ")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_on_groups_with_our_pods_is_taken() {
        let cases: [(&[(&str, bool)], _); 7] = [
            (&[], Ok(None)),
            (&[("blue", true), ("blue", false)], Ok(Some("blue"))),
            (&[("blue", false), ("green", true)], Ok(Some("green"))),
            (&[("eks", false), ("green", true)], Ok(Some("green"))),
            (&[("eks", false), ("blue", false)], Ok(None)),
            (&[("blue", false)], Err(())),
            (&[("blue", true), ("eks", true)], Err(())),
        ];
        for (groups, expected) in cases {
            let group =
                |&(name, holds_our_pods): &(&str, bool)| SampledGroup { cluster: name.to_owned(), holds_our_pods };
            let sample = Vec::from_iter(groups.iter().map(group));
            assert_eq!(proven_name(&sample, "eks").map_err(drop), expected, "{groups:?}");
        }
    }
}
