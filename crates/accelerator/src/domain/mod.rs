//! [`Accelerators`] holds the clients, and connects the other modules to the engine.

mod inspect;
mod list;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{future::join_all, join, try_join};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    arn::{Arn, accelerator_arns, account_of},
    decide::Decision,
    digest,
    domain::{
        Attempt, Declared, DiffOf, DomainInfo, DomainModel, Outline, OwnershipTag, Planned, ReadDepth, SubjectOf,
    },
    failure::{Result, retry_if_not_found},
    model::{Adoption, Change, Class, Difference, Fields, Finding, Outcome, Owner, Resource, json},
};
use undrift_engine::{
    ControllerChecks, Domain, DomainContext, OwnerList, Ownership, Snapshot, WriteLease, async_trait,
};
use undrift_platform::{
    cluster::{Cluster, ControllerDeployment, Search},
    settings::SettingsError,
};

use crate::{
    api::Api,
    cloudtrail,
    controller::{Controller, Defaults, PROFILE},
    desired::{self, Context, Desired, Lookups},
    diff::{self, Memory},
    fields, keep,
    live::Live,
    model::key,
    objects::{ACCELERATOR, GLOBAL_ACCELERATOR, GlobalAccelerator, Surroundings},
    plan, readable,
    step::Step,
};

pub struct Accelerators {
    api: Api,
    cluster: Cluster,
    cluster_name: String,
    region: String,
    /// How long a controller that we woke has to replace an accelerator.
    controller_wait: Duration,
}

fn owner_of(object: &GlobalAccelerator) -> Owner {
    Owner::new(GLOBAL_ACCELERATOR, &object.metadata.namespace, &object.metadata.name)
}

impl Accelerators {
    fn defaults(&self) -> Defaults<'_> {
        Defaults { cluster: &self.cluster_name, region: &self.region }
    }

    /// For each of `objects`, which are some of `all`. They share one listing of the load balancers.
    async fn declare(
        &self,
        objects: &[GlobalAccelerator],
        all: &[GlobalAccelerator],
        deployments: &[ControllerDeployment],
    ) -> Vec<Result<Declared<Desired>>> {
        let surroundings = join_all(objects.iter().map(|object| Surroundings::of(&self.cluster, object)));
        let (surroundings, lookups) = join!(surroundings, self.look_up(objects));
        let declare = |(object, surroundings): (&GlobalAccelerator, Result<Surroundings>)| {
            let controller = Controller::read(deployments, Some(&object.metadata.namespace), &self.defaults());
            let (controller, surroundings) = (controller?, surroundings?);
            let context = Context { object, surroundings: &surroundings, lookups: &lookups, controller: &controller };
            Ok(desired::declared(&context, all))
        };
        objects.iter().zip(surroundings).map(declare).collect()
    }

    async fn declare_one(
        &self,
        owner: &Owner,
        all: &[GlobalAccelerator],
        deployments: &[ControllerDeployment],
    ) -> Result<Declared<Desired>> {
        let own = all.iter().find(|object| owner_of(object) == *owner).map(std::slice::from_ref).unwrap_or_default();
        self.declare(own, all, deployments).await.pop().unwrap_or(Ok(Declared::Absent))
    }

    async fn read_all(&self, search: Search) -> Result<(Vec<ControllerDeployment>, Vec<GlobalAccelerator>)> {
        try_join!(self.cluster.controllers(&PROFILE, "", search), self.objects())
    }

    async fn objects(&self) -> Result<Vec<GlobalAccelerator>> {
        let mut all = self.cluster.list(&ACCELERATOR, "", None).await?;
        if self.cluster.has_manifests() {
            all.iter_mut().for_each(GlobalAccelerator::presume_taken_up);
        }
        Ok(all)
    }

    /// Of those that the spec names by ARN. Another account's cannot be described from here.
    async fn gone_load_balancers(&self, desired: &Desired) -> BTreeSet<String> {
        let is_own =
            |it: &&String| it.contains(":loadbalancer/") && account_of(it) == account_of(&desired.addresses.arn);
        let arns = BTreeSet::from_iter(desired.members().filter_map(|member| member.address.as_ref()).filter(is_own));
        let if_gone = async |arn: &String| {
            self.api.is_load_balancer_gone(arn, Arn::parse(arn)?.region).await.then(|| arn.clone())
        };
        join_all(arns.into_iter().map(if_gone)).await.into_iter().flatten().collect()
    }

    async fn look_up(&self, objects: &[GlobalAccelerator]) -> Lookups {
        let has_hostnames =
            objects.iter().any(|object| object.endpoints().any(|endpoint| !object.reference(endpoint).is_literal()));
        let listing = async { if has_hostnames { self.api.load_balancers().await } else { Ok(BTreeMap::new()) } };
        let sources = objects.iter().filter_map(GlobalAccelerator::discovers_from).filter(|source| source.is_literal());
        let ports = sources.map(async |source| (source.name.clone(), self.api.load_balancer_ports(&source.name).await));
        let (load_balancers, listeners) = join!(listing, join_all(ports));
        Lookups { load_balancers, listeners: listeners.into_iter().collect() }
    }
}

impl DomainModel for Accelerators {
    type Desired = Desired;
    type Live = Live;
    type Memory = Memory;
    type Step = Step;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Live, now: Timestamp) -> DiffOf<Self> {
        diff::diff(subject, live, now, self.controller_wait)
    }

    fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
        fields::fields(desired, live, memory)
    }

    fn settings_digest(live: &Live, memory: &Memory, resource: &Resource, class: Class) -> Option<String> {
        let live = live.accelerator.as_ref()?;
        if resource.path.is_root() {
            return Some(digest::text(&(&live.settings, (class == Class::Tags).then_some(&live.tags))));
        }
        let arn = memory.known.get(&resource.path).or(resource.id.as_ref())?;
        let listener = live.listeners.iter().find(|listener| listener.arn == *arn);
        let group = live.listeners.iter().flat_map(|listener| &listener.groups).find(|group| group.arn == *arn);
        listener.map(|listener| digest::text(&listener.settings)).or(group.map(|group| digest::text(&group.settings)))
    }

    fn plan(live: &Live, decisions: &[Decision<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
        plan::plan(live, decisions, attempts)
    }

    fn to_observe(desired: &Desired) -> Option<Value> {
        Some(json((&desired.addresses.arn, desired)))
    }

    fn from_stored(to_observe: &Value) -> Option<Desired> {
        let (arn, mut desired) = <(String, Desired)>::deserialize(to_observe).ok()?;
        desired.addresses.arn = arn;
        Some(desired)
    }

    fn can_keep(finding: &Finding) -> bool {
        keep::can_keep(finding)
    }

    fn steps_to_keep(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
        keep::steps(live, memory, findings)
    }

    fn resource_ids(change: &Change) -> Vec<String> {
        change.resources.iter().filter(|arn| accelerator_arns(arn).len() == 1).cloned().collect()
    }

    fn outline(desired: &Desired) -> Vec<Outline> {
        inspect::outline(desired)
    }

    fn readable(_: &Memory, difference: &Difference) -> Vec<Difference> {
        vec![readable::difference(difference)]
    }

    fn ownership_tag(desired: &Desired, live: &Live) -> Option<OwnershipTag> {
        let found = live.accelerator.as_ref()?.tags.get(key::CLUSTER).cloned();
        let ours = desired.tracking_tags.get(key::CLUSTER)?.clone();
        Some(OwnershipTag { arn: live.arn.clone(), key: key::CLUSTER, ours, found })
    }
}

#[async_trait(?Send)]
impl Domain for Accelerators {
    const INFO: &'static DomainInfo = &DomainInfo {
        event_sources: &[cloudtrail::SOURCE],
        advice: |finding| {
            (finding.outcome == Outcome::Requested)
                .then_some("Expect a second message with the new accelerator's addresses, and be ready to update DNS.")
        },
        short_field_names: &[("trafficDialPercentage", "dial")],
        ..DomainInfo::new("accelerator", &[GLOBAL_ACCELERATOR])
    };

    type Listings = ();

    fn new(context: &DomainContext) -> Result<Self, SettingsError> {
        Ok(Self {
            api: Api::new(context.capped_config),
            cluster: context.cluster.clone(),
            cluster_name: context.settings.cluster.clone(),
            region: context.config.region().map(ToString::to_string).unwrap_or_default(),
            controller_wait: context.variables.seconds("UNDRIFT_CONTROLLER_WAIT_SECONDS", 600)?,
        })
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Desired>> {
        // All of them, since another may name the same accelerator. An account has few.
        let (deployments, all) = self.read_all(Search::Quick).await?;
        self.declare_one(owner, &all, &deployments).await
    }

    async fn intended(&self, owner: &Owner) -> Result<Declared<Desired>> {
        let (deployments, mut all) = self.read_all(Search::Quick).await?;
        all.iter_mut().for_each(GlobalAccelerator::presume_taken_up);
        self.declare_one(owner, &all, &deployments).await
    }

    async fn observe(&self, subject: &SubjectOf<'_, Self>, (): &()) -> Result<Live> {
        let arn = &subject.desired.addresses.arn;
        let is_its_listener = |known: &&String| matches!(&accelerator_arns(known)[..], [parent, _] if parent == arn);
        let expected = Vec::from_iter(subject.memory.known.values().filter(is_its_listener).map(String::as_str));
        let reading = retry_if_not_found(async || self.api.accelerator(arn, &expected).await);
        let (accelerator, gone_load_balancers) = join!(reading, self.gone_load_balancers(subject.desired));
        Ok(Live { arn: arn.clone(), accelerator: accelerator?, gone_load_balancers })
    }

    async fn list(&self, (): &(), _: ReadDepth) -> Result<OwnerList<Self>> {
        self.list_owners().await
    }

    async fn owner_of(&self, arn: &str) -> Result<Ownership> {
        self.owner_of_arn(arn).await
    }

    async fn ids_called(&self, text: &str) -> Result<Vec<String>> {
        if text.starts_with("arn:") {
            return Ok(accelerator_arns(text).into_iter().take(1).collect());
        }
        // A cluster that has none may have no route to Global Accelerator.
        if self.objects().await?.is_empty() {
            return Ok(Vec::new());
        }
        let is_meant = |(arn, name): &(String, String)| name == text || arn.rsplit('/').next() == Some(text);
        Ok(self.api.accelerators().await?.into_iter().filter(is_meant).map(|(arn, _)| arn).collect())
    }

    async fn tagged_cluster(&self, arn: &str) -> Result<Option<String>> {
        Ok(self.api.tags(arn).await?.remove(crate::model::key::CLUSTER))
    }

    async fn apply(&self, step: &Step, _: &WriteLease) -> Result<Option<String>> {
        self.api.apply(&self.cluster, step).await.map(|()| None)
    }

    async fn adopt(&self, owner: &Owner, _: &Snapshot<Self>, findings: &[Finding]) -> Result<Adoption> {
        self.edits_to_adopt(owner, findings).await
    }

    fn controller(&self) -> Option<&dyn ControllerChecks> {
        Some(self)
    }
}
