//! Global Accelerator, for the command line.

use futures::try_join;
use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    domain::Outline,
    failure::{Failure, Result},
    model::{Adoption, Finding, Owner},
};
use undrift_engine::{ControllerChecks, DoctorNames, Install, async_trait};
use undrift_platform::cluster::{ControllerDeployment, Search};

use super::Accelerators;
use crate::{
    adopt,
    controller::{Controller, PROFILE, is_in_charge, watched_namespace},
    desired::{self, Context, Desired, Lookups, Resolution},
    model::Tags,
    objects::{ACCELERATOR, GlobalAccelerator, Surroundings},
    step::Step,
};

impl Accelerators {
    pub(super) async fn edits_to_adopt(&self, owner: &Owner, findings: &[Finding]) -> Result<Adoption> {
        let (whole, deployments, surroundings, load_balancers) = try_join!(
            self.cluster.get::<Value>(&ACCELERATOR, &owner.namespace, &owner.name),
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
}

#[async_trait(?Send)]
impl ControllerChecks for Accelerators {
    fn names(&self) -> DoctorNames {
        DoctorNames {
            controller: PROFILE.name,
            rule_checks: &["accelerator rule"],
            controller_check: "GA controller",
            tags_check: "GA tags",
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

    async fn tags(&self, arn: &str) -> Result<Tags> {
        self.api.tags(arn).await
    }

    async fn set_tag(&self, arn: &str, key: &str, value: Option<&str>) -> Result<()> {
        let (arn, key) = (arn.to_owned(), key.to_owned());
        let step = match value {
            Some(value) => Step::Tag { arn, tags: [(key, value.to_owned())].into() },
            None => Step::Untag { arn, keys: vec![key] },
        };
        self.api.apply(&self.cluster, &step).await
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

pub fn outline(desired: &Desired) -> Vec<Outline> {
    let listeners = desired.listeners.iter().map(|desired::Listener { settings, groups }| {
        Outline::new(format!("listener {settings}, affinity {}", settings.client_affinity))
            .with_leaves(groups.iter().map(group))
    });
    let settings = &desired.settings;
    vec![Outline::new(format!("accelerator {} ({})", settings.name, settings.ip_address_type)).with_leaves(listeners)]
}
