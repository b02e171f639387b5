//! AWS Global Accelerator, as the AWS Load Balancer Controller manages it.

mod adopt;
mod api;
mod controller;
mod describe;
mod desired;
mod diff;
mod fields;
mod flags;
mod inspect;
mod keep;
mod live;
mod model;
mod objects;
mod other_owners;
mod plan;
mod releases;
mod step;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use aws_config::SdkConfig;
use futures::{future::join_all, join, try_join};
use jiff::Timestamp;

use self::{
    api::Api,
    controller::{Controller, Defaults, PROFILE},
    desired::{Context, Desired, Lookups},
    diff::Memory,
    live::Live,
    objects::{GlobalAccelerator, Surroundings},
    step::Step,
};
pub use self::{describe::describe_accelerators, model::lineage};
use crate::{
    aws::account_of,
    change::Change,
    cluster::{Cluster, ControllerDeployment, Kind, Search},
    digest,
    drift::{Class, Path, Resource},
    engine::{Assessment, Attempt, Declared, Domain, Planned, Ruling, Subject, Survey, Trace},
    failure::{Result, read_whole},
    fields::Fields,
    owner::{Owner, OwnerKind},
    report::Finding,
    settings::Settings,
};

pub struct Accelerators {
    api: Api,
    cluster: Cluster,
    cluster_name: String,
    region: String,
    controller_wait: Duration,
}

fn owner_of(object: &GlobalAccelerator) -> Owner {
    Owner::new(OwnerKind::GlobalAccelerator, &object.metadata.namespace, &object.metadata.name)
}

impl Accelerators {
    pub fn new(config: &SdkConfig, cluster: Cluster, settings: &Settings) -> Self {
        Self {
            api: Api::new(config),
            cluster,
            cluster_name: settings.cluster.clone(),
            region: config.region().map(ToString::to_string).unwrap_or_default(),
            controller_wait: settings.controller_wait,
        }
    }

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
        try_join!(self.cluster.controllers(&PROFILE, "", search), self.cluster.list(&Kind::ACCELERATOR, "", None))
    }

    /// Of those that the spec names by ARN. Another account's cannot be described from here.
    async fn gone_load_balancers(&self, desired: &Desired) -> BTreeSet<String> {
        let is_own =
            |it: &&String| it.contains(":loadbalancer/") && account_of(it) == account_of(&desired.addresses.arn);
        let arns = BTreeSet::from_iter(desired.members().filter_map(|member| member.address.as_ref()).filter(is_own));
        let checks = arns
            .into_iter()
            .map(async |arn| self.api.is_load_balancer_gone(arn, arn.split(':').nth(3)?).await.then(|| arn.clone()));
        join_all(checks).await.into_iter().flatten().collect()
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

impl Domain for Accelerators {
    const NAME: &str = "accelerator";
    const REPAIRS: &[OwnerKind] = &[OwnerKind::GlobalAccelerator];

    type Desired = Desired;
    type Live = Live;
    type Memory = Memory;
    type Step = Step;
    type Directory = ();

    async fn desired(&self, owner: &Owner) -> Result<Declared<Desired>> {
        // All of them, since another may name the same accelerator. An account has few.
        let (deployments, all) = self.read_all(Search::Quick).await?;
        self.declare_one(owner, &all, &deployments).await
    }

    async fn observe(&self, subject: &Subject<'_, Self>, (): &()) -> Result<Live> {
        let arn = &subject.desired.addresses.arn;
        let reading = read_whole(async || self.api.accelerator(arn).await);
        let (accelerator, gone_load_balancers) = join!(reading, self.gone_load_balancers(subject.desired));
        Ok(Live { arn: arn.clone(), accelerator: accelerator?, gone_load_balancers })
    }

    fn assess(&self, subject: &Subject<'_, Self>, live: &Live, now: Timestamp) -> Assessment<Self> {
        let mut assessment = diff::assess(subject, live, now, self.controller_wait);
        other_owners::leave_to_stacks(&mut assessment, subject);
        assessment
    }

    fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
        fields::fields(desired, live, memory)
    }

    fn places(memory: &Memory) -> BTreeMap<Path, String> {
        memory.places()
    }

    fn condition(live: &Live, memory: &Memory, resource: &Resource, class: Class) -> Option<String> {
        let live = live.accelerator.as_ref()?;
        if resource.path.is_root() {
            return Some(digest::text(&(&live.settings, (class == Class::Tags).then_some(&live.tags))));
        }
        let arn = memory.known.get(&resource.path).or(resource.id.as_ref())?;
        let listener = live.listeners.iter().find(|listener| listener.arn == *arn);
        let group = live.listeners.iter().flat_map(|listener| &listener.groups).find(|group| group.arn == *arn);
        listener.map(|listener| digest::text(&listener.settings)).or(group.map(|group| digest::text(&group.settings)))
    }

    fn plan(live: &Live, rulings: &[Ruling<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
        plan::plan(live, rulings, attempts)
    }

    async fn apply(&self, step: &Step) -> Result<Option<String>> {
        self.api.apply(&self.cluster, step).await.map(|()| None)
    }

    fn can_keep(finding: &Finding) -> bool {
        keep::can_keep(finding)
    }

    fn steps_to_keep(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
        keep::steps(live, memory, findings)
    }

    fn leads(change: &Change) -> Vec<String> {
        change.resources.iter().filter(|arn| lineage(arn).len() == 1).cloned().collect()
    }

    async fn trace(&self, arn: &str) -> Result<Trace> {
        self.trace_arn(arn).await
    }

    async fn survey(&self, (): &()) -> Result<Survey<Self>> {
        self.take_survey().await
    }
}
