//! CloudFormation stacks, by CloudFormation's own drift detection.

pub mod adopt;
mod api;
mod diff;
mod leads;
mod revert;

use std::{collections::BTreeSet, convert::Infallible};

use aws_config::SdkConfig;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use self::api::Detection;
pub use self::{
    api::{Api, Stack},
    revert::ChangeSet,
};
use crate::{
    change::Change,
    cluster::Cluster,
    engine::{Assessment, Declared, Domain, Listed, Outline, Refusal, Remembered, Show, Subject, Survey, Trace, Wants},
    failure::Result,
    owner::{Owner, OwnerKind},
    settings::Settings,
};

/// The only ones in which CloudFormation detects drift.
const AT_REST: [&str; 5] =
    ["CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "UPDATE_ROLLBACK_FAILED", "IMPORT_COMPLETE"];

pub struct Stacks {
    pub api: Api,
    cluster: Cluster,
    region: String,
    /// The names that the function looks after. A person may name any stack.
    chosen: Vec<WildMatch>,
}

/// The leads of the stack's Lattice and Global Accelerator resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    leads: BTreeSet<String>,
}

impl Remembered for Memory {
    fn ids(&self) -> BTreeSet<String> {
        self.leads.clone()
    }
}

/// CloudFormation's own writes are not.
pub fn may_be_drift(change: &Change) -> bool {
    !change.principal.0.iter().any(|name| name == "cloudformation.amazonaws.com") && leads::of_change(change).is_some()
}

fn owner_of(name: &str) -> Owner {
    Owner::new(OwnerKind::Stack, "", name)
}

fn declared(stack: Stack) -> Declared<Stack> {
    let Stack { id, status, .. } = &stack;
    if !AT_REST.contains(&status.as_str()) {
        return Err(Refusal::Unknown(format!("the stack is {status}, in which CloudFormation detects no drift")))
            .into();
    }
    Declared::Wants(Wants::to_report(id.clone(), stack.tags.clone(), stack.updated_at.clone(), stack))
}

impl Stacks {
    pub fn new(config: &SdkConfig, cluster: Cluster, settings: &Settings) -> Self {
        let chosen = settings.audited_stacks.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self {
            api: Api::new(config),
            cluster,
            region: config.region().map(ToString::to_string).unwrap_or_default(),
            chosen,
        }
    }

    pub fn is_on(&self) -> bool {
        !self.chosen.is_empty()
    }

    fn is_chosen(&self, name: &str) -> bool {
        self.chosen.iter().any(|pattern| pattern.matches(name))
    }

    pub async fn all(&self) -> Result<BTreeSet<Owner>> {
        Ok(self.api.stacks().await?.iter().map(|stack| owner_of(&stack.name)).collect())
    }
}

impl Domain for Stacks {
    const NAME: &str = "stacks";

    type Desired = Stack;
    type Live = Detection;
    type Memory = Memory;
    type Step = Infallible;
    type Directory = ();

    async fn desired(&self, owner: &Owner) -> Result<Declared<Stack>> {
        Ok(self.api.stack(&owner.name).await?.map_or(Declared::Absent, declared))
    }

    async fn observe(&self, subject: &Subject<'_, Self>, (): &()) -> Result<Detection> {
        Box::pin(self.api.detect(&subject.desired.id)).await
    }

    fn assess(&self, subject: &Subject<'_, Self>, live: &Detection, _: Timestamp) -> Assessment<Self> {
        let leads = live.resources.iter().filter_map(|it| leads::of_resource(&it.kind, &it.physical_id)).collect();
        Assessment::of(diff::drifts(subject.owner, live), Memory { leads })
    }

    async fn apply(&self, step: &Infallible) -> Result<Option<String>> {
        match *step {}
    }

    fn leads(change: &Change) -> Vec<String> {
        Vec::from_iter(leads::of_change(change))
    }

    async fn trace(&self, lead: &str) -> Result<Trace> {
        let arn = leads::arn_of(lead, &self.region, &self.cluster.facts().await?.account);
        let stack = self.api.stack_with(&arn).await?.filter(|name| self.is_chosen(name));
        Ok(stack.map_or(Trace::Foreign, |name| Trace::Owners(vec![owner_of(&name)])))
    }

    async fn survey(&self, (): &()) -> Result<Survey<Self>> {
        let stacks = if self.is_on() { self.api.stacks().await? } else { Vec::new() };
        let chosen = stacks.into_iter().filter(|stack| self.is_chosen(&stack.name));
        let listed =
            |stack: Stack| Listed { owner: owner_of(&stack.name), declared: declared(stack), hints: BTreeSet::new() };
        Ok(Survey { owners: chosen.map(listed).collect(), ..Survey::default() })
    }
}

impl Show for Stacks {
    fn outline(stack: &Stack) -> Vec<Outline> {
        vec![Outline::new(format!("{}, {}", stack.id, stack.status))]
    }
}
