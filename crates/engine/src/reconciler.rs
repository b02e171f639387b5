//! A domain's engine with the domain's types hidden, so that all domains fit in one list.

use std::{any::Any, collections::BTreeSet};

use async_trait::async_trait;
use undrift_core::{
    check::Preview,
    domain::{Declared, DomainInfo, Outline, ReadDepth},
    failure::Result,
    model::{Change, Finding, Owner},
    report::Report,
    sweep::SweepStart,
};
use undrift_platform::{clock::Clock, event_history::TickHistory, settings::SettingsError, store::Store};

use crate::{
    control::Control,
    domain::{Domain, DomainContext, OwnerList, Ownership, SweepSchedule},
    engine::Engine,
    inspect::ControllerChecks,
    keep::Keep,
    preview::Previewer,
    sweep::OnRepair,
};

pub struct DomainEntry {
    pub info: &'static DomainInfo,
    pub(crate) build: fn(&DomainContext) -> Result<Box<dyn BuiltDomain>, SettingsError>,
}

impl DomainEntry {
    pub const fn of<D: Domain>() -> Self {
        Self { info: D::INFO, build: |context| Ok(Box::new(D::new(context)?)) }
    }
}

/// A domain before it has an engine, whose controls depend on which domains are switched on.
pub(crate) trait BuiltDomain {
    fn is_switched_on(&self) -> bool;
    fn into_engine(self: Box<Self>, context: &DomainContext, store: &Store, control: &Control) -> Box<dyn Reconciler>;
}

impl<D: Domain> BuiltDomain for D {
    fn is_switched_on(&self) -> bool {
        self.schedule() != SweepSchedule::Off
    }

    fn into_engine(self: Box<Self>, context: &DomainContext, store: &Store, control: &Control) -> Box<dyn Reconciler> {
        Box::new(Engine::new(*self, context, store, control))
    }
}

#[async_trait(?Send)]
pub trait Reconciler: Previewer {
    fn info(&self) -> &'static DomainInfo;
    fn domain(&self) -> &dyn Any;
    fn schedule(&self) -> SweepSchedule;
    /// The name under which the table has the state of its sweep.
    fn sweeper(&self) -> Owner;
    fn controller(&self) -> Option<&dyn ControllerChecks>;

    async fn known_owners_of(&self, change: &Change, clock: Clock) -> Result<Option<Ownership>>;
    async fn look_up_owners_of(&self, change: &Change, clock: Clock) -> Result<Result<Ownership>>;
    async fn tagged_cluster(&self, change: &Change) -> Result<Option<String>>;
    async fn on_change(&self, change: Change, ownership: Result<Ownership>, clock: Clock) -> Result<Report>;
    async fn catch_up(&self, tick: &TickHistory, clock: Clock) -> Result<(Report, SweepStart)>;
    async fn sweep(&self, start: SweepStart, on_repair: &OnRepair<'_>, clock: Clock) -> Result<Report>;
    async fn keep(&self, request: &Keep, reverts: &[Finding], clock: Clock) -> Result<Report>;
    async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>>;

    /// The owners that a sweep would check and whether each has a desired state, and what could not be listed.
    async fn list(&self) -> Result<(Vec<(Owner, bool)>, Vec<Finding>)>;
    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>>;
    /// The outline of the desired state, and then of the one that the latest edits will give.
    async fn outlines(&self, owner: &Owner) -> Result<[Declared<Vec<Outline>>; 2]>;
}

#[async_trait(?Send)]
impl<D: Domain> Reconciler for Engine<D> {
    fn info(&self) -> &'static DomainInfo {
        D::INFO
    }

    fn domain(&self) -> &dyn Any {
        &self.domain
    }

    fn schedule(&self) -> SweepSchedule {
        self.domain.schedule()
    }

    fn sweeper(&self) -> Owner {
        self.sweeper()
    }

    fn controller(&self) -> Option<&dyn ControllerChecks> {
        self.domain.controller()
    }

    async fn known_owners_of(&self, change: &Change, clock: Clock) -> Result<Option<Ownership>> {
        self.known_owners_of(change, clock).await
    }

    async fn look_up_owners_of(&self, change: &Change, clock: Clock) -> Result<Result<Ownership>> {
        self.look_up_owners_of(change, clock).await
    }

    async fn tagged_cluster(&self, change: &Change) -> Result<Option<String>> {
        let Some(id) = D::resource_ids(change).into_iter().next() else { return Ok(None) };
        self.domain.tagged_cluster(&id).await
    }

    async fn on_change(&self, change: Change, ownership: Result<Ownership>, clock: Clock) -> Result<Report> {
        self.on_change(change, ownership, clock).await
    }

    async fn catch_up(&self, tick: &TickHistory, clock: Clock) -> Result<(Report, SweepStart)> {
        self.catch_up(tick, clock).await
    }

    async fn sweep(&self, start: SweepStart, on_repair: &OnRepair<'_>, clock: Clock) -> Result<Report> {
        self.sweep(start, on_repair, clock).await
    }

    async fn keep(&self, request: &Keep, reverts: &[Finding], clock: Clock) -> Result<Report> {
        self.keep(request, reverts, clock).await
    }

    async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>> {
        self.repair(preview, by, clock).await
    }

    async fn list(&self) -> Result<(Vec<(Owner, bool)>, Vec<Finding>)> {
        // Otherwise each of several clusters would read the tags of all the others' resources.
        let depth = if self.settings.has_several_clusters() { ReadDepth::UseTagIndex } else { ReadDepth::Full };
        let OwnerList { owners, unread, .. } = self.domain.list(&D::Listings::default(), depth).await?;
        let is_desired = |declared: &Declared<_>| matches!(declared, Declared::Desired(_));
        Ok((owners.into_iter().map(|it| (it.owner, it.spec.read(is_desired))).collect(), unread))
    }

    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        self.domain.all_owners().await
    }

    async fn outlines(&self, owner: &Owner) -> Result<[Declared<Vec<Outline>>; 2]> {
        let (desired, intended) = futures::try_join!(self.domain.desired(owner), self.domain.intended(owner))?;
        Ok([desired, intended].map(|declared| declared.map(|desired| D::outline(&desired))))
    }
}
