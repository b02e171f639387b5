//! CloudFormation stacks, by CloudFormation's own drift detection.

pub mod adopt;
mod api;
mod diff;
mod resource_ids;
mod revert;

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    domain::{
        Declared, DesiredState, Diff, DiffOf, DomainInfo, DomainMemory, DomainModel, Outline, ReadDepth, Refusal,
        SubjectOf,
    },
    failure::Result,
    model::{Change, KindInfo, Outcome, Owner},
};
use undrift_engine::{Domain, DomainContext, Listed, OwnerList, Ownership, SweepSchedule, WriteLease, async_trait};
use undrift_platform::{cluster::Cluster, rate_limit::CallRateLimiter, settings::SettingsError};
use wildmatch::WildMatch;

use self::api::Detection;
pub use self::{
    api::{Api, Stack},
    revert::ChangeSet,
};

undrift_core::owner_kinds! {
    pub const STACK = KindInfo::reported(30, "Stack", None);
}

/// CloudFormation detects drift only in these statuses.
const STABLE_STATUSES: [&str; 5] =
    ["CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "UPDATE_ROLLBACK_FAILED", "IMPORT_COMPLETE"];

pub struct Stacks {
    pub api: Api,
    cluster: Cluster,
    region: String,
    /// The stacks that the function audits. A person may name any stack.
    chosen: Vec<WildMatch>,
    interval: Duration,
}

/// The ids of the stack's Lattice and Global Accelerator resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    #[serde(rename = "leads")]
    resource_ids: BTreeSet<String>,
}

impl DomainMemory for Memory {
    fn ids(&self) -> BTreeSet<String> {
        self.resource_ids.clone()
    }
}

/// CloudFormation's own writes are not drift.
fn may_be_drift(change: &Change) -> bool {
    !change.principal.0.iter().any(|name| name == "cloudformation.amazonaws.com")
        && resource_ids::of_change(change).is_some()
}

fn owner_of(name: &str) -> Owner {
    Owner::new(STACK, "", name)
}

fn declared(stack: Stack) -> Declared<Stack> {
    let Stack { id, status, .. } = &stack;
    if !STABLE_STATUSES.contains(&status.as_str()) {
        return Err(Refusal::Unknown(format!("the stack is {status}, in which CloudFormation detects no drift")))
            .into();
    }
    Declared::Desired(DesiredState::without_controller(id.clone(), stack.tags.clone(), stack.updated_at.clone(), stack))
}

impl Stacks {
    fn is_chosen(&self, name: &str) -> bool {
        self.chosen.iter().any(|pattern| pattern.matches(name))
    }
}

impl DomainModel for Stacks {
    type Desired = Stack;
    type Live = Detection;
    type Memory = Memory;
    type Step = Infallible;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Detection, _: Timestamp) -> DiffOf<Self> {
        let resource_ids =
            live.resources.iter().filter_map(|it| resource_ids::of_resource(&it.kind, &it.physical_id)).collect();
        Diff::of(diff::drifts(subject.owner, live), Memory { resource_ids })
    }

    fn resource_ids(change: &Change) -> Vec<String> {
        Vec::from_iter(resource_ids::of_change(change))
    }

    fn outline(stack: &Stack) -> Vec<Outline> {
        vec![Outline::new(format!("{}, {}", stack.id, stack.status))]
    }
}

#[async_trait(?Send)]
impl Domain for Stacks {
    const INFO: &'static DomainInfo = &DomainInfo {
        is_concerned_by: may_be_drift,
        advice: |finding| {
            matches!(finding.outcome, Outcome::Reported | Outcome::Held)
                .then_some("Revert the stack with `undrift repair`, or keep the change with `undrift adopt`.")
        },
        ..DomainInfo::new("stacks", &[STACK])
    };

    type Listings = ();

    fn new(context: &DomainContext) -> Result<Self, SettingsError> {
        let DomainContext { config, cluster, settings, variables, .. } = *context;
        let patterns =
            variables.text("UNDRIFT_AUDIT_STACKS").filter(|_| settings.is_for_first_cluster()).unwrap_or_default();
        Ok(Self {
            // A cap of its own, since it takes nothing from the other domains' quotas.
            api: Api::new(&CallRateLimiter::new(settings.call_rate).applied_to(config)),
            cluster: cluster.clone(),
            region: config.region().map(ToString::to_string).unwrap_or_default(),
            chosen: patterns.split(',').map(str::trim).filter(|it| !it.is_empty()).map(WildMatch::new).collect(),
            interval: variables.minutes("UNDRIFT_STACK_AUDIT_MINUTES", 60)?,
        })
    }

    fn schedule(&self) -> SweepSchedule {
        if self.chosen.is_empty() { SweepSchedule::Off } else { SweepSchedule::AtMostEvery(self.interval) }
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Stack>> {
        Ok(self.api.stack(&owner.name).await?.map_or(Declared::Absent, declared))
    }

    async fn observe(&self, subject: &SubjectOf<'_, Self>, (): &()) -> Result<Detection> {
        self.api.detect(&subject.desired.id).await
    }

    async fn list(&self, (): &(), _: ReadDepth) -> Result<OwnerList<Self>> {
        let stacks = if self.chosen.is_empty() { Vec::new() } else { self.api.stacks().await? };
        let chosen = stacks.into_iter().filter(|stack| self.is_chosen(&stack.name));
        let listed = |stack: Stack| Listed::new(owner_of(&stack.name), declared(stack));
        Ok(OwnerList { owners: chosen.map(listed).collect(), ..OwnerList::default() })
    }

    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        Some(self.api.stacks().await.map(|stacks| stacks.iter().map(|stack| owner_of(&stack.name)).collect()))
    }

    async fn owner_of(&self, id: &str) -> Result<Ownership> {
        let arn = resource_ids::arn_of(id, &self.region, &self.cluster.facts().await?.account);
        let stack = self.api.stack_with(&arn).await?.filter(|name| self.is_chosen(name));
        Ok(stack.map_or(Ownership::Foreign, |name| Ownership::Owners(vec![owner_of(&name)])))
    }

    async fn apply(&self, step: &Infallible, _: &WriteLease) -> Result<Option<String>> {
        match *step {}
    }
}
