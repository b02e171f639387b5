//! Amazon VPC Lattice, as the AWS Gateway API Controller manages it.

mod adopt;
mod api;
mod auth_policy;
mod certificate;
mod cluster_name;
mod condition;
mod controller;
mod describe;
mod desired;
mod diff;
mod directory;
mod fields;
pub mod ids;
mod inspect;
mod keep;
mod live;
mod memory;
mod model;
mod objects;
mod observe;
mod plan;
mod releases;
mod step;
mod survey;
mod trace;
mod unseen_auth;

use std::{collections::BTreeMap, time::Duration};

use aws_config::SdkConfig;
use jiff::Timestamp;

use self::{
    api::Api,
    cluster_name::InferredClusterName,
    controller::Controller,
    desired::{Backend, Desired},
    directory::Directory,
    live::Live,
    memory::{Memory, Moment},
    objects::Objects,
    observe::Observer,
    step::Step,
};
pub use self::{auth_policy::parse as parse_auth_policy, describe::describe_desired, ids::ids_in};
use crate::{
    change::Change,
    cluster::Cluster,
    drift::{Class, Drift, Path, Resource},
    engine::{Assessment, Attempt, Declared, Domain, Planned, Ruling, Subject, Survey, Trace},
    failure::Result,
    fields::Fields,
    owner::{Owner, OwnerKind},
    report::Finding,
    settings::Settings,
};

pub struct Lattice {
    api: Api,
    cluster: Cluster,
    controller_cluster_name: Option<String>,
    inferred_cluster_name: InferredClusterName,
    /// Empty for all namespaces.
    controller_namespace: String,
    settling_time: Duration,
    clear_standalone: bool,
}

impl Lattice {
    pub fn new(config: &SdkConfig, cluster: Cluster, settings: &Settings) -> Self {
        Self {
            api: Api::new(config),
            cluster,
            controller_cluster_name: settings.controller_cluster_name.clone(),
            inferred_cluster_name: InferredClusterName::default(),
            controller_namespace: settings.controller_namespace.clone().unwrap_or_default(),
            settling_time: settings.settling_time,
            clear_standalone: settings.clear_standalone,
        }
    }

    async fn read(&self, gathering: impl Future<Output = Result<Objects>>) -> Result<(Objects, Controller)> {
        let objects = Box::pin(gathering).await?;
        let controller = self.controller(&objects).await?;
        Ok((objects, controller))
    }
}

// The futures are boxed because each holds the SDK's state for dozens of calls.
impl Domain for Lattice {
    const NAME: &str = "lattice";
    const REPAIRS: &[OwnerKind] = &[
        OwnerKind::ServiceNetwork,
        OwnerKind::Gateway,
        OwnerKind::ServiceExport,
        OwnerKind::HttpRoute,
        OwnerKind::GrpcRoute,
        OwnerKind::TlsRoute,
    ];

    type Desired = Desired;
    type Live = Live;
    type Memory = Memory;
    type Step = Step;
    type Directory = Directory;

    async fn desired(&self, owner: &Owner) -> Result<Declared<Desired>> {
        let (objects, controller) =
            self.read(Objects::of_owner(&self.cluster, &self.controller_namespace, owner)).await?;
        Ok(desired::enforceable(owner, &objects, &controller))
    }

    async fn observe(&self, subject: &Subject<'_, Self>, directory: &Directory) -> Result<Live> {
        let observer = Observer { api: &self.api, cluster: &self.cluster, directory, subject };
        let mut live = Box::pin(observer.observe()).await?;
        // The targets of other owners' groups are read only if a repair would send them traffic.
        if subject.desired.service.iter().flat_map(desired::Service::backends).any(|it| !matches!(it, Backend::Own(_)))
        {
            let drifts = self.assess(subject, &live, Timestamp::UNIX_EPOCH).drifts;
            let moves = drifts.iter().filter(|it| it.traffic_move.is_some()).filter_map(Drift::step);
            Box::pin(observer.read_health(moves.flat_map(Step::groups_forwarded_to).collect(), &mut live)).await?;
        }
        Ok(live)
    }

    fn assess(&self, subject: &Subject<'_, Self>, live: &Live, now: Timestamp) -> Assessment<Self> {
        diff::assess(subject, live, Moment { now, settling_time: self.settling_time }, self.clear_standalone)
    }

    fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
        fields::fields(desired, live, memory)
    }

    fn places(memory: &Memory) -> BTreeMap<Path, String> {
        fields::places(memory)
    }

    fn condition(live: &Live, memory: &Memory, resource: &Resource, class: Class) -> Option<String> {
        let in_its_place = memory.known.get(&resource.path).map(|known| &known.id);
        let anchor = memory.anchor.as_ref().filter(|_| resource.path.is_root()).map(|anchor| &anchor.it.id);
        live.condition_of(in_its_place.or(anchor).or(resource.id.as_ref())?, class)
    }

    fn plan(live: &Live, rulings: &[Ruling<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
        plan::plan(live, rulings, attempts)
    }

    async fn apply(&self, step: &Step) -> Result<Option<String>> {
        Box::pin(self.api.apply(&self.cluster, step)).await
    }

    fn remember_created(memory: &mut Memory, step: &Step, id: &str) {
        memory.note_created(step, id);
    }

    async fn read_back(&self, live: Live, attempts: &[Attempt<Step>]) -> Option<Live> {
        Box::pin(observe::read_back(&self.api, live, attempts)).await
    }

    async fn is_still_in_transition(&self, live: &Live) -> bool {
        Box::pin(observe::are_all_unchanged(&self.api, live)).await.unwrap_or(false)
    }

    fn can_keep(finding: &Finding) -> bool {
        keep::can_keep(finding)
    }

    fn steps_to_keep(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
        keep::steps(live, memory, findings)
    }

    fn leads(change: &Change) -> Vec<String> {
        trace::leads(change)
    }

    async fn trace(&self, id: &str) -> Result<Trace> {
        Box::pin(self.trace_id(id)).await
    }

    async fn survey(&self, directory: &Directory) -> Result<Survey<Self>> {
        Box::pin(self.take_survey(directory)).await
    }
}
