//! What the engine needs from a kind of AWS resource. It knows nothing else about them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::Declared;
use crate::{
    change::Change,
    drift::{Class, Drift, Path, Resource},
    failure::{FailureKind, Result},
    fields::Fields,
    owner::{Owner, OwnerKind},
    policy::Protection,
    report::{Finding, Outcome, Replacement, Rule},
};

/// One that only reports needs no `fields`, `places`, `condition` or `plan`.
pub trait Domain: Sized {
    /// Keeps this domain's sweep apart from the others' in the table.
    const NAME: &str;
    /// The kinds of owner that it writes for.
    const REPAIRS: &[OwnerKind] = &[];

    type Desired;
    type Live;
    type Memory: Remembered;
    type Step: Clone + Display;
    /// Account-wide listings, each made on first use. A sweep shares one among its owners.
    type Directory: Default;

    async fn desired(&self, owner: &Owner) -> Result<Declared<Self::Desired>>;

    /// Reads everything that `assess` looks at, or fails.
    async fn observe(&self, subject: &Subject<'_, Self>, directory: &Self::Directory) -> Result<Self::Live>;

    fn assess(&self, subject: &Subject<'_, Self>, live: &Self::Live, now: Timestamp) -> Assessment<Self>;

    /// Every field that `assess` compares. `memory` is the one that it returned.
    fn fields(_desired: &Self::Desired, _live: &Self::Live, _memory: &Self::Memory) -> Fields {
        Fields::default()
    }

    /// The id of the resource that last filled each place.
    fn places(_memory: &Self::Memory) -> BTreeMap<Path, String> {
        BTreeMap::new()
    }

    /// A digest of the settings of whatever fills a resource's place now. Tags count only for their own class.
    fn condition(_live: &Self::Live, _memory: &Self::Memory, _resource: &Resource, _class: Class) -> Option<String> {
        None
    }

    /// The permitted steps that can be taken now, in order. Each relies on the success of those before it.
    fn plan(
        _live: &Self::Live,
        _rulings: &[Ruling<Self::Step>],
        _attempts: &[Attempt<Self::Step>],
    ) -> Vec<Planned<Self::Step>> {
        Vec::new()
    }

    /// Returns the id of what the step created, if anything.
    async fn apply(&self, step: &Self::Step) -> Result<Option<String>>;

    /// Notes what a step has just created. If that changes `memory`, it is stored before the next step.
    fn remember_created(_memory: &mut Self::Memory, _step: &Self::Step, _id: &str) {}

    /// `live` with a new read of what `attempts` wrote. `None` where that takes a whole look.
    async fn read_back(&self, _live: Self::Live, _attempts: &[Attempt<Self::Step>]) -> Option<Self::Live> {
        None
    }

    /// Reads only what `live` has in transition, and says whether all of that is still as it was.
    async fn is_still_in_transition(&self, _live: &Self::Live) -> bool {
        false
    }

    /// Whether `steps_to_keep` can write back what was reverted for this finding.
    fn can_keep(_finding: &Finding) -> bool {
        false
    }

    /// The steps that give AWS the values that `findings` had as live. There are none once it has them.
    fn steps_to_keep(_live: &Self::Live, _memory: &Self::Memory, _findings: &[Finding]) -> Result<Vec<Self::Step>> {
        Ok(Vec::new())
    }

    /// The ids in a change that can lead to its owners, the most telling first.
    fn leads(change: &Change) -> Vec<String>;

    /// Asks AWS and the cluster whose resource this is.
    async fn trace(&self, id: &str) -> Result<Trace>;

    /// Lists every owner, and the resources that have none. It leaves its listings in `directory`.
    async fn survey(&self, directory: &Self::Directory) -> Result<Survey<Self>>;
}

/// What a domain keeps about an owner between looks.
pub trait Remembered: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// The resources whose changes concern this owner.
    fn ids(&self) -> BTreeSet<String>;

    /// Whether no look can have seen what `change` did, since its resource was deleted first, and that matters.
    fn has_missed(&self, _change: &Change) -> bool {
        false
    }

    /// Whether `change` may have altered something that is remembered for a rebuild.
    fn needs_a_full_look(_change: &Change) -> bool {
        false
    }
}

impl Remembered for () {
    fn ids(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }
}

/// One owner, as a domain sees it.
pub struct Subject<'a, D: Domain> {
    pub owner: &'a Owner,
    pub desired: &'a D::Desired,
    pub memory: &'a D::Memory,
    /// Resources that may concern the owner. They prove nothing until they are read.
    pub hints: &'a BTreeSet<String>,
    /// The changes to the owner's resources that no look has dealt with, or whose drift still stands.
    pub changes: &'a [Change],
    /// The writes of this pass so far.
    pub attempts: &'a [Attempt<D::Step>],
    pub thrift: Thrift,
}

/// What a look may spare itself. It is `None` unless the owner was last seen at rest and no change to a tag is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Thrift {
    #[default]
    None,
    /// It writes nothing, so it may believe an index of tags where that agrees with the spec.
    Glance,
    /// It is for a change to something else, so it may leave the tags that prove no ownership to the sweeps.
    Event,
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

pub struct Assessment<D: Domain> {
    pub drifts: Vec<Drift<D::Step>>,
    pub memory: D::Memory,
    pub succession: Option<Succession>,
    /// The owner's resources turned out not to be ours, so the look went no further.
    pub cut_short: bool,
    /// Something that other owners lean on is back under a new id.
    pub concerns_others: bool,
}

impl<D: Domain> Assessment<D> {
    pub fn of(drifts: Vec<Drift<D::Step>>, memory: D::Memory) -> Self {
        Self { drifts, memory, succession: None, cut_short: false, concerns_others: false }
    }
}

/// A resource that stands in for a deleted one.
pub struct Succession {
    pub path: Path,
    pub id: String,
    pub replacement: Replacement,
    /// No earlier look has seen the successor.
    pub is_news: bool,
}

/// A drift, and what may be done about it.
pub struct Ruling<Step> {
    pub drift: Drift<Step>,
    pub permit: Permit,
    pub rule: Rule,
    /// It counts towards a mass-drift stop.
    pub is_suspect: bool,
    /// The evidence allows its repair, whatever else forbids it.
    pub is_proven: bool,
    /// Only for a traffic move.
    pub protection: Option<Protection>,
    /// Why undrift would not make this repair by itself, if a person may.
    pub caution: Option<(String, Rule)>,
    /// CloudTrail's event history may tell who made it, and has not been asked.
    pub needs_history: bool,
}

impl<Step> Ruling<Step> {
    pub fn breaks_sync(&self) -> bool {
        self.drift.breaks_sync() && self.permit != Permit::Ignore
    }

    pub fn is_kept(&self) -> bool {
        matches!(self.protection, Some(Protection::Kept | Protection::KeptAtDeadEnd))
    }

    pub fn is_held(&self) -> bool {
        matches!(self.permit, Permit::No(Outcome::Held, _))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Permit {
    Go,
    /// It takes another look, after this long, to tell.
    Later(Duration),
    No(Outcome, String),
    /// Not even a finding.
    Ignore,
}

#[derive(Clone, Debug)]
pub struct Planned<Step> {
    pub step: Step,
    /// The drifts that it serves.
    pub scopes: Vec<Path>,
}

pub enum Trace {
    Owners(Vec<Owner>),
    /// Someone else's resource.
    Foreign,
    /// It is gone, or is ours and names no owner.
    Lost,
}

pub struct Survey<D: Domain> {
    pub owners: Vec<Listed<D::Desired>>,
    /// Resources of this cluster that no object wants, under the owner that their tags name.
    pub orphans: Vec<(Owner, Drift<D::Step>)>,
    /// Resources that might be orphans but could not be read.
    pub unread: Vec<Finding>,
}

impl<D: Domain> Default for Survey<D> {
    fn default() -> Self {
        Self { owners: Vec::new(), orphans: Vec::new(), unread: Vec::new() }
    }
}

pub struct Listed<Desired> {
    pub owner: Owner,
    pub declared: Declared<Desired>,
    pub hints: BTreeSet<String>,
}
