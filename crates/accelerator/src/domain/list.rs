//! Every GlobalAccelerator, and the accelerators with this cluster's tags that none of them names.

use futures::future::join_all;
use undrift_core::{
    domain::Refusal,
    failure::{Failure, FailureKind, Result, Tolerate},
    model::{Cause, Class, Drift, Finding, Outcome, Owner, Path, RETAGGING, Remedy, Resource, State, unwanted},
};
use undrift_engine::{Listed, OwnerList, Ownership};
use undrift_platform::cluster::{ControllerDeployment, Search};

use super::{Accelerators, owner_of};
use crate::{
    controller::Controller,
    model::{Tags, key},
    objects::{GLOBAL_ACCELERATOR, GlobalAccelerator},
    step::Step,
};

impl Accelerators {
    pub(super) async fn list_owners(&self) -> Result<OwnerList<Self>> {
        let mut list = OwnerList::default();
        let (deployments, objects) = self.read_all(Search::Full).await?;
        if !self.is_in_use(&deployments, &objects) {
            return Ok(list);
        }
        // The account first: an accelerator that is listed then has its object in the cluster, unless it is an orphan.
        let listing = self.api.accelerators().await;
        let objects = self.objects().await?;
        let declared = objects.iter().zip(self.declare(&objects, &objects, &deployments).await);
        list.owners.extend(declared.map(|(object, declared)| {
            Listed::new(
                owner_of(object),
                declared.unwrap_or_else(|failure| Err(Refusal::Unknown(failure.message)).into()),
            )
        }));

        let cluster = Owner::cluster(&self.cluster_name);
        let unread = |failure: Failure| Finding::about_owner(&cluster, Outcome::Unknown, failure);
        let listing = listing.map_err(|failure| list.unread.push(unread(failure))).unwrap_or_default();
        let unnamed = listing.iter().filter(|(arn, _)| named_by(&objects, arn).next().is_none());
        let tagged = join_all(unnamed.map(async |listed| (listed, self.api.tags(&listed.0).await))).await;
        for ((arn, name), tags) in tagged {
            let owner = match tags.tolerate(FailureKind::NotFound) {
                Ok(tags) => tags.and_then(|tags| self.owner_in_tags(&tags, &deployments)),
                Err(failure) => {
                    list.unread.push(Finding { id: Some(arn.clone()), ..unread(failure) });
                    continue;
                }
            };
            let Some(owner) = owner else { continue };
            let is_listed = |own: &String| listing.iter().any(|(arn, _)| arn == own);
            let reason = match objects.iter().find(|object| owner_of(object) == owner) {
                None => "an orphan: it bears this cluster's tags and no object wants it",
                Some(object) if object.status.accelerator_arn.as_ref().is_some_and(is_listed) => {
                    "a duplicate: its object's status names another accelerator"
                }
                // The controller writes the status only when it has finished building.
                Some(_) => continue,
            };
            list.orphans.push((owner, unowned_accelerator(arn, name, reason)));
        }
        Ok(list)
    }

    pub(super) async fn owner_of_arn(&self, arn: &str) -> Result<Ownership> {
        let (deployments, objects) = self.read_all(Search::Quick).await?;
        let owners: Vec<Owner> = named_by(&objects, arn).map(owner_of).collect();
        if !owners.is_empty() {
            return Ok(Ownership::Owners(owners));
        }
        if !self.is_in_use(&deployments, &objects) {
            return Ok(Ownership::Foreign);
        }
        let tags = self.api.tags(arn).await.tolerate(FailureKind::NotFound)?;
        let owner = tags.and_then(|tags| self.owner_in_tags(&tags, &deployments));
        Ok(if owner.is_some() { Ownership::Unknown } else { Ownership::Foreign })
    }

    /// A cluster that has no use for Global Accelerator may have no route to it either.
    fn is_in_use(&self, deployments: &[ControllerDeployment], objects: &[GlobalAccelerator]) -> bool {
        let is_stopped = || Controller::read(deployments, None, &self.defaults()).is_ok_and(|it| it.stopped.is_some());
        !objects.is_empty() || !is_stopped()
    }

    /// The object that an accelerator's tags name, if they are this cluster's.
    fn owner_in_tags(&self, tags: &Tags, deployments: &[ControllerDeployment]) -> Option<Owner> {
        let stack = tags.get(key::STACK).and_then(|stack| stack.split_once('/'));
        let controller = Controller::read(deployments, stack.map(|(namespace, _)| namespace), &self.defaults()).ok()?;
        let is_ours = tags.get(key::CLUSTER) == Some(&controller.cluster)
            && tags.get(key::REGION).is_none_or(|region| *region == controller.region);
        is_ours.then(|| match stack {
            Some((namespace, name)) => Owner::new(GLOBAL_ACCELERATOR, namespace, name),
            None => Owner::cluster(&self.cluster_name),
        })
    }
}

fn named_by<'o>(objects: &'o [GlobalAccelerator], arn: &str) -> impl Iterator<Item = &'o GlobalAccelerator> {
    objects.iter().filter(move |object| object.status.accelerator_arn.as_deref() == Some(arn))
}

fn unowned_accelerator(arn: &str, name: &str, reason: &str) -> Drift<Step> {
    let resource = Resource::new(&Path::root(format!("accelerator {name}")), arn);
    let remedy = Remedy::Report(format!("{reason}; undrift never deletes an accelerator"));
    let causes = [Cause::new(&["CreateAccelerator"], arn), Cause::new(RETAGGING, arn)];
    Drift::whole(&resource, State::Extra, Class::Routing, vec![unwanted("name", name)], remedy).caused_by(causes)
}
