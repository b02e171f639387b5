//! What the AWS Load Balancer Controller would build from a GlobalAccelerator, quirks included. Pure.

mod endpoints;
mod listeners;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use undrift_core::{
    digest,
    domain::{Declared, DesiredState, Refusal},
    failure::Result,
    kubernetes::Metadata,
};

pub use self::endpoints::Resolver;
use crate::{
    controller::Controller,
    live::Addresses,
    model::{AcceleratorSettings, Endpoint, Endpoints, ListenerSettings, Overrides, Tags, key},
    objects::{GlobalAccelerator, ProtocolPort, Surroundings},
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Desired {
    pub settings: AcceleratorSettings,
    /// Addresses of the user's own, which can be given at creation only.
    pub byoip: Vec<String>,
    pub tracking_tags: Tags,
    pub other_tags: Tags,
    pub external_tags: BTreeSet<String>,
    #[serde(skip)]
    pub any_tag_may_be_external: bool,
    pub listeners: Vec<Listener>,
    /// From the status, which is all that ties the object to an accelerator.
    #[serde(skip)]
    pub addresses: Addresses,
    #[serde(skip)]
    pub uid: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listener {
    pub settings: ListenerSettings,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub region: String,
    pub dial: u8,
    pub port_overrides: Overrides,
    pub members: Vec<Member>,
}

/// One entry of a group's `endpoints`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// A host name or a literal id, if the cluster has one for it.
    pub address: Option<String>,
    pub settings: Endpoint,
    /// Left out of the fingerprint, so that a failed lookup does not look like a change of the spec.
    #[serde(skip, default = "Resolution::not_looked_up")]
    pub resolution: Resolution,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Resolution {
    Id(String),
    /// The controller leaves such an endpoint out.
    Unresolved(String),
    LookupFailed(String),
}

impl Resolution {
    fn not_looked_up() -> Self {
        Self::LookupFailed("the endpoint has not been looked up".to_owned())
    }
}

impl Group {
    /// By id. Of two members with one id, the later wins.
    pub fn endpoints(&self) -> Result<Endpoints, &str> {
        let resolved = self.members.iter().filter_map(|member| match &member.resolution {
            Resolution::Id(id) => Some(Ok((id.clone(), member.settings))),
            Resolution::Unresolved(_) => None,
            Resolution::LookupFailed(why) => Some(Err(why.as_str())),
        });
        resolved.collect()
    }
}

impl Desired {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.listeners.iter().flat_map(|listener| &listener.groups).flat_map(|group| &group.members)
    }
}

/// What Elastic Load Balancing says about the endpoints.
pub struct Lookups {
    /// ARNs by DNS name, which the controller matches case for case.
    pub load_balancers: Result<BTreeMap<String, String>>,
    /// By the ARN of each load balancer that ports are discovered from.
    pub listeners: BTreeMap<String, Result<Vec<ProtocolPort>>>,
}

pub struct Context<'a> {
    pub object: &'a GlobalAccelerator,
    pub surroundings: &'a Surroundings,
    pub lookups: &'a Lookups,
    pub controller: &'a Controller,
}

pub fn declared(context: &Context, all: &[GlobalAccelerator]) -> Declared<Desired> {
    let spec = settled(context).and_then(|(addresses, deployment_failed)| {
        let mut others = all.iter().filter(|other| other.metadata.uid != context.object.metadata.uid);
        if let Some(other) = others.find(|other| other.status.accelerator_arn.as_ref() == Some(&addresses.arn)) {
            let Metadata { namespace, name, .. } = &other.metadata;
            return Err(Refusal::Unstable(format!("the status of {namespace}/{name} names the same accelerator")));
        }
        let desired = Desired { addresses, ..build(context)? };
        let conditions = &context.object.status.conditions;
        Ok(DesiredState {
            sharers: Vec::new(),
            uid: desired.uid.clone(),
            labels: context.object.metadata.labels.clone(),
            fingerprint: digest::text(&desired),
            desired,
            report_only: context.controller.stopped.map(str::to_owned),
            release: context.controller.release.clone(),
            generation: context.object.metadata.generation,
            why_not_applied: deployment_failed.then(|| "the controller's last pass failed".to_owned()),
            why_partial: None,
            // A controller pass that writes takes the accelerator out of DEPLOYED, which changes the Ready condition.
            controller_active_at: conditions.iter().filter_map(|it| it.last_transition_time).max(),
        })
    });
    spec.into()
}

/// The accelerator of an object that the controller is done with, and whether its last pass failed in AWS.
fn settled(context: &Context) -> Result<(Addresses, bool), Refusal> {
    let GlobalAccelerator { metadata, status, .. } = context.object;
    Refusal::if_deleting(metadata)?;
    if status.observed_generation != Some(metadata.generation) {
        return Err(Refusal::not_taken_up(metadata));
    }
    let failure = status.conditions.iter().find(|condition| condition.r#type == "Ready" && condition.status == "False");
    match (failure.map(|condition| condition.reason.as_str()), &status.accelerator_arn) {
        // The drift itself may have caused `DeploymentFailed`.
        (reason @ (None | Some("DeploymentFailed")), Some(arn)) if !arn.is_empty() => {
            let ips = status.ip_sets.iter().flat_map(|set| set.ip_addresses.clone()).collect();
            Ok((Addresses { arn: arn.clone(), dns_name: status.dns_name.clone(), ips }, reason.is_some()))
        }
        (None, _) => {
            build(context).and(Err(Refusal::Pending("the controller has not made its accelerator yet".to_owned())))
        }
        (Some(reason), _) => Err(Refusal::Rejected(format!("{reason}; see the object's Events"))),
    }
}

/// Goes by the spec alone, whatever the status says.
pub fn build(context: &Context) -> Result<Desired, Refusal> {
    let Context { object: GlobalAccelerator { metadata, spec, .. }, controller, .. } = context;
    if let Some(key) = spec.tags.keys().find(|key| controller.external_tags.contains(*key)) {
        return Err(Refusal::Rejected(format!("its tag {key} is one of the controller's --external-managed-tags")));
    }
    let tracking_tags = Tags::from([
        (key::CLUSTER.to_owned(), controller.cluster.clone()),
        (key::REGION.to_owned(), controller.region.clone()),
        (key::STACK.to_owned(), format!("{}/{}", metadata.namespace, metadata.name)),
        (key::RESOURCE.to_owned(), "GlobalAccelerator".to_owned()),
    ]);
    let (losing, winning) = match controller.spec_tags_win {
        true => (&controller.default_tags, &spec.tags),
        false => (&spec.tags, &controller.default_tags),
    };
    let other_tags = losing.iter().chain(winning).filter(|(key, _)| !tracking_tags.contains_key(*key));

    let ip_address_type = spec.ip_address_type.clone().unwrap_or_else(|| "IPV4".to_owned());
    let name = spec.name.clone().unwrap_or_else(|| generated_name(controller, metadata, &ip_address_type));
    Ok(Desired {
        settings: AcceleratorSettings { name, ip_address_type, enabled: true },
        byoip: spec.ip_addresses.clone(),
        other_tags: other_tags.map(|(key, value)| (key.clone(), value.clone())).collect(),
        tracking_tags,
        external_tags: controller.external_tags.clone(),
        any_tag_may_be_external: controller.any_tag_may_be_external,
        listeners: listeners::build(&Resolver(context))?,
        addresses: Addresses::default(),
        uid: metadata.uid.clone(),
    })
}

fn generated_name(controller: &Controller, object: &Metadata, ip_address_type: &str) -> String {
    let Metadata { namespace, name, .. } = object;
    let hash = Sha256::digest([&controller.cluster, &controller.region, namespace, name, ip_address_type].concat());
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let cut = |text: &str| -> String {
        text.chars().filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c)).take(16).collect()
    };
    format!("k8s_{}_{}_{}", cut(namespace), cut(name), &hex[..25])
}
