//! A domain's engine with the domain's types hidden, so that all domains fit in one list.

use std::{any::Any, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use undrift_core::{
    check::{Preview, Previews},
    domain::{Declared, DomainInfo, Outline, OwnershipTag},
    failure::{Failure, Result},
    model::{Adoption, Change, Finding, Outcome, Owner},
    report::Report,
    sweep::SweepStart,
};
use undrift_platform::{clock::Clock, settings::SettingsError, store::Store};

use crate::{
    control::Control,
    domain::{Domain, DomainContext, OwnerList, SweepSchedule},
    engine::Engine,
    inspect::ControllerChecks,
    keep::Keep,
    preview::DryRun,
};

pub struct DomainEntry {
    pub info: &'static DomainInfo,
    pub(crate) build: Build,
}

type Build = fn(&DomainContext, &Store, &Control) -> Result<Box<dyn Reconciler>, SettingsError>;

impl DomainEntry {
    pub const fn of<D: Domain>() -> Self {
        Self {
            info: D::INFO,
            build: |context, store, control| Ok(Box::new(Engine::<D>::new(context, store, control)?)),
        }
    }
}

#[async_trait(?Send)]
pub trait Reconciler {
    fn info(&self) -> &'static DomainInfo;
    fn domain(&self) -> &dyn Any;
    fn schedule(&self) -> SweepSchedule;
    fn controller(&self) -> Option<&dyn ControllerChecks>;

    async fn on_change(&self, change: Change, clock: Clock) -> Result<Report>;
    async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report>;
    async fn keep(&self, request: &Keep, reverts: &[Finding], clock: Clock) -> Result<Report>;
    async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>>;

    /// `None` if the controller has nothing to do with the owner.
    async fn preview(&self, owner: &Owner, clock: Clock) -> Result<Option<Preview>>;
    /// `on_progress` is given how many owners have been read, and of how many.
    async fn preview_all(
        &self,
        is_chosen: &OwnerFilter,
        on_progress: &dyn Fn(usize, usize),
        clock: Clock,
    ) -> Result<Previews>;
    async fn dry_run(&self, change: &Change, clock: Clock) -> Result<DryRun>;

    /// The owners that a sweep would check and whether each has a desired state, and what could not be listed.
    async fn list(&self) -> Result<(Vec<(Owner, bool)>, Vec<Finding>)>;
    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>>;
    /// The outline of the desired state, and then of the one that the latest edits will give.
    async fn outlines(&self, owner: &Owner) -> Result<[Declared<Vec<Outline>>; 2]>;
    /// Adopts `findings`, or else all the drift that there is now. Drift that the policy ignores counts too.
    async fn adopt(&self, owner: &Owner, findings: Option<Vec<Finding>>, clock: Clock) -> Result<Option<Adoption>>;
    /// With the owner's findings. Here and above, `None` is for an owner that the controller has nothing to do with.
    async fn ownership_tag(&self, owner: &Owner, clock: Clock) -> Result<Option<(Option<OwnershipTag>, Vec<Finding>)>>;
}

type OwnerFilter<'a> = dyn Fn(&Owner) -> bool + 'a;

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

    fn controller(&self) -> Option<&dyn ControllerChecks> {
        self.domain.controller()
    }

    async fn on_change(&self, change: Change, clock: Clock) -> Result<Report> {
        self.on_change(change, clock).await
    }

    async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        self.sweep(start, clock).await
    }

    async fn keep(&self, request: &Keep, reverts: &[Finding], clock: Clock) -> Result<Report> {
        self.keep(request, reverts, clock).await
    }

    async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>> {
        self.repair(preview, by, clock).await
    }

    async fn preview(&self, owner: &Owner, clock: Clock) -> Result<Option<Preview>> {
        self.preview(owner, clock).await
    }

    async fn preview_all(
        &self,
        is_chosen: &OwnerFilter,
        on_progress: &dyn Fn(usize, usize),
        clock: Clock,
    ) -> Result<Previews> {
        self.preview_all(is_chosen, on_progress, clock).await
    }

    async fn dry_run(&self, change: &Change, clock: Clock) -> Result<DryRun> {
        self.dry_run(change, clock).await
    }

    async fn list(&self) -> Result<(Vec<(Owner, bool)>, Vec<Finding>)> {
        let OwnerList { owners, unread, .. } = self.domain.list(&D::Listings::default()).await?;
        Ok((owners.into_iter().map(|it| (it.owner, matches!(it.declared, Declared::Desired(_)))).collect(), unread))
    }

    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        self.domain.all_owners().await
    }

    async fn outlines(&self, owner: &Owner) -> Result<[Declared<Vec<Outline>>; 2]> {
        let (desired, intended) = futures::try_join!(self.domain.desired(owner), self.domain.intended(owner))?;
        Ok([desired, intended].map(|declared| declared.map(|desired| D::outline(&desired))))
    }

    async fn adopt(&self, owner: &Owner, findings: Option<Vec<Finding>>, clock: Clock) -> Result<Option<Adoption>> {
        let cannot_compare = |reason| Err(Failure::invalid(format!("cannot compare {owner}: {reason}")));
        let spec = match self.domain.intended(owner).await? {
            Declared::Absent => return Ok(None),
            Declared::SetAside { reason, .. } => return cannot_compare(&reason),
            Declared::Desired(spec) => spec,
        };
        let mut context = self.preview_context(clock).await?;
        Arc::make_mut(&mut context.controls).policy = Ok(Default::default());
        let (preview, snapshot) = self.compare(owner, spec, &BTreeSet::new(), &context).await?;
        if let Some(unknown) = preview.findings.iter().find(|finding| finding.outcome == Outcome::Unknown) {
            return cannot_compare(&unknown.reason);
        }
        self.domain.adopt(owner, &snapshot, &findings.unwrap_or(preview.findings)).await.map(Some)
    }

    async fn ownership_tag(&self, owner: &Owner, clock: Clock) -> Result<Option<(Option<OwnershipTag>, Vec<Finding>)>> {
        let spec = match self.domain.desired(owner).await? {
            Declared::Absent => return Ok(None),
            Declared::SetAside { reason, .. } => {
                return Err(Failure::invalid(format!("undrift leaves {owner} alone: {reason}")));
            }
            Declared::Desired(spec) => spec,
        };
        let (preview, snapshot) =
            self.compare(owner, spec, &BTreeSet::new(), &self.preview_context(clock).await?).await?;
        Ok(Some((D::ownership_tag(&snapshot.spec.desired, &snapshot.live), preview.findings)))
    }
}
