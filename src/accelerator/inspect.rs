//! Global Accelerator, for the command line.

use futures::try_join;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Accelerators, adopt,
    controller::{Controller, PROFILE, is_in_charge, watched_namespace},
    desired::{self, Context, Desired, Lookups, Resolution},
    diff::Memory,
    live::Live,
    model::{Ports, Tags, key},
    objects::{GlobalAccelerator, Surroundings},
    step::Step,
};
use crate::{
    adoption::Adoption,
    cluster::{ControllerDeployment, Kind, Search},
    drift::Difference,
    engine::{Declared, Inspect, Install, Marking, Outline, Show, Sight},
    failure::{Failure, Result},
    owner::Owner,
    report::Finding,
};

impl Show for Accelerators {
    async fn intended(&self, owner: &Owner) -> Result<Declared<Desired>> {
        let (deployments, mut all) = self.read_all(Search::Quick).await?;
        all.iter_mut().for_each(|object| object.status.observed_generation = Some(object.metadata.generation));
        self.declare_one(owner, &all, &deployments).await
    }

    fn outline(desired: &Desired) -> Vec<Outline> {
        let listeners = desired.listeners.iter().map(|desired::Listener { settings, groups }| {
            Outline::new(format!("listener {settings}, affinity {}", settings.client_affinity))
                .with_leaves(groups.iter().map(group))
        });
        let settings = &desired.settings;
        vec![
            Outline::new(format!("accelerator {} ({})", settings.name, settings.ip_address_type))
                .with_leaves(listeners),
        ]
    }

    fn for_people(_: &Memory, difference: &Difference) -> Vec<Difference> {
        let ports = |value: &Value| Ports::deserialize(value).ok().map(|ports| ports.to_string());
        match difference.field.as_str() {
            "portRanges" => vec![Difference::new("portRanges", ports(&difference.desired), ports(&difference.live))],
            _ => vec![difference.clone()],
        }
    }
}

impl Inspect for Accelerators {
    const CONTROLLER: &str = PROFILE.name;

    async fn adopt(&self, owner: &Owner, _: &Sight<Self>, findings: &[Finding]) -> Result<Adoption> {
        let (whole, deployments, surroundings, load_balancers) = try_join!(
            self.cluster.get::<Value>(&Kind::ACCELERATOR, &owner.namespace, &owner.name),
            self.cluster.controllers(&PROFILE, "", Search::Quick),
            Surroundings::of_cluster(&self.cluster),
            self.api.load_balancers(),
        )?;
        let changed = || Failure::new(format!("{owner} has just changed; run this again"));
        let whole = whole.ok_or_else(changed)?;
        let object = GlobalAccelerator::deserialize(&whole).map_err(|_| changed())?;
        let lookups =
            Lookups { load_balancers: Ok(load_balancers), ..self.look_up(std::slice::from_ref(&object)).await };
        let controller = Controller::read(&deployments, Some(&owner.namespace), &self.defaults())?;
        let context =
            Context { object: &object, surroundings: &surroundings, lookups: &lookups, controller: &controller };
        Ok(adopt::adopt(&whole, &context, &desired::build(&context).map_err(|_| changed())?, findings))
    }

    fn marking(desired: &Desired, live: &Live) -> Option<Marking> {
        let found = live.accelerator.as_ref()?.tags.get(key::CLUSTER).cloned();
        Some(Marking {
            arn: live.arn.clone(),
            key: key::CLUSTER,
            ours: desired.tracking_tags.get(key::CLUSTER)?.clone(),
            found,
        })
    }

    async fn tags(&self, arn: &str) -> Result<Tags> {
        self.api.tags(arn).await
    }

    fn tagging(arn: &str, key: &str, value: Option<&str>) -> Step {
        let (arn, key) = (arn.to_owned(), key.to_owned());
        match value {
            Some(value) => Step::Tag { arn, tags: [(key, value.to_owned())].into() },
            None => Step::Untag { arn, keys: vec![key] },
        }
    }

    async fn installs(&self) -> Result<Vec<Install>> {
        let deployments = self.cluster.controllers(&PROFILE, "", Search::Full).await?;
        let running = deployments.iter().filter(|it| is_in_charge(it, None) && it.is_running());
        let install = |deployment: &ControllerDeployment| {
            let controller = Controller::read(&deployments, watched_namespace(deployment).as_deref(), &self.defaults());
            Ok(Install::of(deployment, controller?.release))
        };
        running.map(install).collect()
    }
}

fn group(group: &desired::Group) -> Outline {
    let overrides = group.port_overrides.iter().map(|(from, to)| format!("port {from} goes to {to}"));
    let endpoints = group.members.iter().map(|member| match &member.resolution {
        Resolution::Id(id) => format!("endpoint {id}, weight {}", member.settings.weight.unwrap_or_default()),
        Resolution::Unresolved(why) | Resolution::LookupFailed(why) => format!("no endpoint: {why}"),
    });
    Outline::new(format!("endpoint group {}, dial {}", group.region, group.dial))
        .with_leaves(overrides.chain(endpoints))
}
