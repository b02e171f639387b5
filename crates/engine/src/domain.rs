//! The I/O half of a domain. The engine knows nothing else about its resources.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;
use aws_config::SdkConfig;
use undrift_core::{
    cloudtrail::EventSource,
    domain::{Attempt, Declared, DesiredState, DomainInfo, DomainModel, ReadDepth, SubjectOf},
    failure::{Failure, Result},
    model::{Adoption, Drift, Finding, Owner},
};
use undrift_platform::{
    cluster::Cluster,
    event_history::{EventHistory, LookupLimiters},
    settings::{Settings, SettingsError, Variables},
    store::{Lock, Store},
};

use crate::inspect::ControllerChecks;

#[async_trait(?Send)]
pub trait Domain: DomainModel + 'static {
    const INFO: &'static DomainInfo;

    /// Account-wide listings, each made on first use. A sweep shares them among its owners.
    type Listings: Default;

    fn new(context: &DomainContext) -> Result<Self, SettingsError>;

    fn schedule(&self) -> SweepSchedule {
        SweepSchedule::Always
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Self::Desired>>;

    /// What `desired` will be once the controller has taken up the latest edits. Never use it for a write.
    async fn intended(&self, owner: &Owner) -> Result<Declared<Self::Desired>> {
        self.desired(owner).await
    }

    /// Reads everything that `diff` compares, or fails.
    async fn observe(&self, subject: &SubjectOf<'_, Self>, listings: &Self::Listings) -> Result<Self::Live>;

    /// Lists every owner that a sweep checks, and the resources that have none. `depth` is for finding those.
    async fn list(&self, listings: &Self::Listings, depth: ReadDepth) -> Result<OwnerList<Self>>;

    /// Every owner that a person can name. `None` leaves that to the cluster's objects of the repaired kinds.
    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        None
    }

    /// Asks AWS and the cluster whose resource this is.
    async fn owner_of(&self, _id: &str) -> Result<Ownership> {
        Ok(Ownership::Foreign)
    }

    /// For a person who gives an ARN, an id or a name: the ids that `owner_of` takes.
    async fn ids_called(&self, _text: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The cluster that the resource's tags name. It asks only AWS, so a cluster that is down cannot delay it.
    async fn tagged_cluster(&self, _id: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether owners in several clusters may each declare part of this resource.
    fn may_be_shared(_id: &str) -> bool {
        false
    }

    /// Returns the id of what the step created, if anything.
    async fn apply(&self, step: &Self::Step, lease: &WriteLease) -> Result<Option<String>>;

    /// Reads what `attempts` wrote into `live`. Returns `false` if that needs a whole observation.
    async fn read_back(&self, _live: &mut Self::Live, _attempts: &[Attempt<Self::Step>]) -> bool {
        false
    }

    /// Whether the objects that declare what `read_back` reads are still those that `desired` was built from.
    async fn are_sources_unchanged(&self, _owner: &Owner, _desired: &Self::Desired) -> bool {
        false
    }

    /// Reads only what `live` has in transition, and returns whether all of that is still as it was.
    async fn is_still_in_transition(&self, _live: &Self::Live) -> bool {
        false
    }

    /// For `undrift adopt`: the edits that would declare the live side of `findings`.
    async fn adopt(&self, owner: &Owner, _snapshot: &Snapshot<Self>, _findings: &[Finding]) -> Result<Adoption> {
        Err(Failure::invalid(format!("undrift cannot work out an edit for {owner}; make it by hand")))
    }

    /// For `undrift doctor`.
    fn controller(&self) -> Option<&dyn ControllerChecks> {
        None
    }
}

pub struct DomainContext<'a> {
    pub config: &'a SdkConfig,
    /// The same, under the call-rate cap that the repairing domains share.
    pub capped_config: &'a SdkConfig,
    pub(crate) lookup_limiters: &'a LookupLimiters,
    pub(crate) other_clusters: &'a BTreeMap<String, Store>,
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// For settings of its own.
    pub variables: &'a Variables<'a>,
}

impl DomainContext<'_> {
    pub fn event_history(&self, sources: &'static [EventSource]) -> EventHistory {
        EventHistory::new(self.config, sources, self.settings, self.lookup_limiters)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SweepSchedule {
    /// The function leaves the domain alone. A person can still name its owners.
    Off,
    Always,
    /// For a sweep that can take minutes. A sweep that a person asks for always includes the domain.
    AtMostEvery(Duration),
}

/// Shows that the caller holds the owner's lock for as long as a write can take. A preview cannot have one.
pub struct WriteLease(());

impl WriteLease {
    pub(crate) async fn take(lock: &mut Lock<'_>) -> Result<Self> {
        lock.extend().await.map(Self)
    }
}

/// One observation of an owner.
pub struct Snapshot<D: DomainModel> {
    pub spec: DesiredState<D::Desired>,
    pub live: D::Live,
    pub memory: D::Memory,
}

pub enum Ownership {
    Owners(Vec<Owner>),
    /// Someone else's resource.
    Foreign,
    /// Nothing is left to say whose it was.
    Gone,
    /// It is ours, and names no owner.
    Unknown,
}

pub struct OwnerList<D: DomainModel> {
    pub owners: Vec<Listed<D::Desired>>,
    /// Resources of this cluster that no object wants, under the owner that their tags name.
    pub orphans: Vec<(Owner, Drift<D::Step>)>,
    /// Resources that might be orphans but could not be read.
    pub unread: Vec<Finding>,
}

impl<D: DomainModel> Default for OwnerList<D> {
    fn default() -> Self {
        Self { owners: Vec::new(), orphans: Vec::new(), unread: Vec::new() }
    }
}

pub struct Listed<Desired> {
    pub owner: Owner,
    pub spec: ListedSpec<Desired>,
    pub hints: BTreeSet<String>,
}

pub enum ListedSpec<Desired> {
    Built(Box<Declared<Desired>>),
    /// Built on each use. Thousands of desired states take more memory than the objects that they are built from.
    OnDemand(Box<dyn Fn() -> Declared<Desired>>),
}

impl<Desired> Listed<Desired> {
    pub fn new(owner: Owner, declared: Declared<Desired>) -> Self {
        Self { owner, spec: ListedSpec::Built(declared.into()), hints: BTreeSet::new() }
    }
}

impl<Desired> ListedSpec<Desired> {
    pub fn read<T>(&self, read: impl FnOnce(&Declared<Desired>) -> T) -> T {
        match self {
            Self::Built(declared) => read(declared),
            Self::OnDemand(build) => read(&build()),
        }
    }

    pub fn into_declared(self) -> Declared<Desired> {
        match self {
            Self::Built(declared) => *declared,
            Self::OnDemand(build) => build(),
        }
    }
}
