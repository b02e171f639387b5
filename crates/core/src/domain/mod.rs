//! The pure half of a domain: its types, its diff and its plan. `undrift_engine::Domain` adds the I/O.

mod declared;
mod info;
mod readable;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use self::{
    declared::{Declared, DesiredState, Refusal},
    info::DomainInfo,
    readable::{add_readable_differences, readable_steps},
};
use crate::{
    decide::Decision,
    failure::{FailureKind, Result},
    model::{Change, Class, Difference, Drift, Fields, Finding, Owner, Path, Replacement, Resource},
};

pub type Outline = termtree::Tree<String>;

/// A domain that only reports has `Infallible` as its step, and needs only `diff` and `outline`.
pub trait DomainModel: Sized {
    type Desired;
    type Live;
    type Memory: DomainMemory;
    type Step: Clone + Display;

    /// Its one step puts back all of an owner's drift, so none is repaired while any has to stay.
    const REPAIRS_ALL_AT_ONCE: bool = false;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Self::Live, now: Timestamp) -> DiffOf<Self>;

    /// Every field that `diff` compares. `memory` is the one that it returned.
    fn fields(_desired: &Self::Desired, _live: &Self::Live, _memory: &Self::Memory) -> Fields {
        Fields::default()
    }

    /// A digest of the settings of the resource that is now at this path. Tags count only for their own class.
    fn settings_digest(
        _live: &Self::Live,
        _memory: &Self::Memory,
        _resource: &Resource,
        _class: Class,
    ) -> Option<String> {
        None
    }

    /// The permitted steps that can be taken now, in order. Each relies on the success of those before it.
    fn plan(
        _live: &Self::Live,
        _decisions: &[Decision<Self::Step>],
        _attempts: &[Attempt<Self::Step>],
    ) -> Vec<Planned<Self::Step>> {
        Vec::new()
    }

    /// All of `desired` that an observation depends on. An event's check observes from this, and reads the spec after.
    fn to_observe(_desired: &Self::Desired) -> Option<Value> {
        None
    }

    /// `None` if another release stored it in another form.
    fn from_stored(_to_observe: &Value) -> Option<Self::Desired> {
        None
    }

    /// Notes what a step has just created. If that changes `memory`, it is stored before the next step.
    fn remember_created(_memory: &mut Self::Memory, _step: &Self::Step, _id: &str) {}

    /// Whether `steps_to_keep` can write back what was reverted for this finding.
    fn can_keep(_finding: &Finding) -> bool {
        false
    }

    /// The steps that give AWS the values that `findings` had as live. There are none once it has them.
    fn steps_to_keep(_live: &Self::Live, _memory: &Self::Memory, _findings: &[Finding]) -> Result<Vec<Self::Step>> {
        Ok(Vec::new())
    }

    /// The ids in a change by which its owners can be found, the best first.
    fn resource_ids(_change: &Change) -> Vec<String> {
        Vec::new()
    }

    /// For `undrift explain`.
    fn outline(desired: &Self::Desired) -> Vec<Outline>;

    /// For `undrift audit -f`: a sentence on each part of the spec that the controller leaves out, or that AWS refuses.
    fn spec_faults(_desired: &Self::Desired) -> Vec<String> {
        Vec::new()
    }

    /// The same difference, with the manifest's names in place of AWS ids.
    fn readable(_memory: &Self::Memory, difference: &Difference) -> Vec<Difference> {
        vec![difference.clone()]
    }

    /// For `undrift doctor`. `None` for an owner with no resource that tags tie to this cluster.
    fn ownership_tag(_desired: &Self::Desired, _live: &Self::Live) -> Option<OwnershipTag> {
        None
    }
}

/// What a domain keeps about an owner between checks.
pub trait DomainMemory: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// The resources whose changes concern this owner.
    fn ids(&self) -> BTreeSet<String>;

    /// The id of the resource that was last at each path.
    fn ids_by_path(&self) -> BTreeMap<Path, String> {
        BTreeMap::new()
    }

    /// Whether `change` matters and no observation can have seen its effect, since its resource was deleted first.
    fn has_missed(&self, _change: &Change) -> bool {
        false
    }

    /// Whether `change` may have altered something that is remembered for a rebuild.
    fn needs_a_full_read(_change: &Change) -> bool {
        false
    }
}

impl DomainMemory for () {
    fn ids(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }
}

/// One owner, as a domain sees it.
pub struct Subject<'a, Desired, Memory, Step> {
    pub owner: &'a Owner,
    pub desired: &'a Desired,
    pub memory: &'a Memory,
    /// Resources that may concern the owner. They prove nothing until they are read.
    pub hints: &'a BTreeSet<String>,
    /// The changes to the owner's resources that no check has dealt with, or whose drift still stands.
    pub changes: &'a [Change],
    /// The writes of this check so far.
    pub attempts: &'a [Attempt<Step>],
    pub read_depth: ReadDepth,
    /// When the observation began.
    pub began: Timestamp,
}

pub type SubjectOf<'a, D> =
    Subject<'a, <D as DomainModel>::Desired, <D as DomainModel>::Memory, <D as DomainModel>::Step>;

/// How much an observation reads. It is `Full` unless the owner was last in sync and no change to a tag is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ReadDepth {
    #[default]
    Full,
    /// For a sweep's scan, which writes nothing: tags may come from one listing, where that agrees with the spec.
    UseTagIndex,
    /// For an event that changed no tag: tags that prove no ownership are left to the sweeps.
    SkipChildTags,
}

pub struct Attempt<Step> {
    pub step: Step,
    pub result: Result<Option<String>>,
}

impl<Step> Attempt<Step> {
    pub fn hit_a_quota(&self) -> bool {
        self.result.as_ref().is_err_and(|failure| failure.kind == FailureKind::OverQuota)
    }
}

pub struct Diff<Memory, Step> {
    pub drifts: Vec<Drift<Step>>,
    pub memory: Memory,
    pub recreation: Option<Recreation>,
    /// The owner's resources turned out not to be ours, so the observation went no further.
    pub is_not_ours: bool,
    /// Something that other owners depend on is back under a new id.
    pub concerns_others: bool,
}

pub type DiffOf<D> = Diff<<D as DomainModel>::Memory, <D as DomainModel>::Step>;

impl<Memory, Step> Diff<Memory, Step> {
    pub fn of(drifts: Vec<Drift<Step>>, memory: Memory) -> Self {
        Self { drifts, memory, recreation: None, is_not_ours: false, concerns_others: false }
    }
}

/// A resource that replaces a deleted one.
pub struct Recreation {
    pub path: Path,
    pub id: String,
    pub replacement: Replacement,
    /// No earlier observation has seen the replacement.
    pub is_new: bool,
}

#[derive(Clone, Debug)]
pub struct Planned<Step> {
    pub step: Step,
    /// The drifts that it repairs.
    pub scopes: Vec<Path>,
}

/// The tag that says which cluster a resource belongs to.
pub struct OwnershipTag {
    pub arn: String,
    pub key: &'static str,
    pub ours: String,
    pub found: Option<String>,
}
