//! Checks for a person, which write nothing, not even to the table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use undrift_core::{
    check::{CheckRequest, CheckState, Ending, Preview, Previews, Purpose},
    domain::{Declared, DesiredState, OwnershipTag, ReadDepth},
    failure::{Failure, Result},
    model::{Adoption, Change, Finding, Outcome, Owner},
    policy::{Authority, Controls, Scope},
    sweep::orphan_finding,
};
use undrift_platform::{clock::Clock, event_history::Lookups, rate_limit};

use crate::{
    domain::{Domain, Listed, OwnerList, Ownership, Snapshot},
    driver::Driver,
    engine::Engine,
};

/// All that the event history has.
const HISTORY_LOOKBACK: Duration = Duration::from_hours(90 * 24 - 1);

/// What the function would make of a change.
pub enum DryRun {
    Foreign,
    NoOwner,
    Owners(Vec<Preview>),
}

/// What the previews of one command share.
struct PreviewContext<'a, D: Domain> {
    authority: Authority,
    controls: Arc<Controls>,
    /// A replayed change, which the table may not have.
    change: Option<&'a Change>,
    listings: D::Listings,
    lookups: Lookups,
    clock: Clock,
}

/// The part of a `Reconciler` that only reads.
#[async_trait(?Send)]
pub trait Previewer {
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
    /// Adopts what `choose` makes of the drift that there is now, which includes drift that the policy ignores.
    async fn adopt(&self, owner: &Owner, choose: &FindingFilter, clock: Clock) -> Result<Option<Adoption>>;
    /// For each owner, a text that changes with its desired state, or with the reason why it has none.
    async fn spec_versions(&self) -> Result<BTreeMap<Owner, String>>;
    /// Of the resources with this ARN, id or name.
    async fn owners_called(&self, text: &str, clock: Clock) -> Result<BTreeSet<Owner>>;
    /// With the owner's findings. Here and above, `None` is for an owner that the controller has nothing to do with.
    async fn ownership_tag(&self, owner: &Owner, clock: Clock) -> Result<Option<(Option<OwnershipTag>, Vec<Finding>)>>;
}

type OwnerFilter<'a> = dyn Fn(&Owner) -> bool + 'a;
type FindingFilter<'a> = dyn Fn(Vec<Finding>) -> Vec<Finding> + 'a;

#[async_trait(?Send)]
impl<D: Domain> Previewer for Engine<D> {
    async fn preview(&self, owner: &Owner, clock: Clock) -> Result<Option<Preview>> {
        let context = self.preview_context(clock).await?;
        Ok(self.preview_listed(self.list_one(owner).await?, &context).await)
    }

    async fn preview_all(
        &self,
        is_chosen: &OwnerFilter,
        on_progress: &dyn Fn(usize, usize),
        clock: Clock,
    ) -> Result<Previews> {
        let context = self.preview_context(clock).await?;
        let OwnerList { mut owners, orphans, unread: mut unowned } =
            self.domain.list(&context.listings, ReadDepth::Full).await?;
        unowned.extend(orphans.iter().filter(|(owner, _)| is_chosen(owner)).filter_map(|it| orphan_finding(it, &[])));
        owners.retain(|listed| is_chosen(&listed.owner));
        let total = owners.len();
        on_progress(0, total);
        let previews = stream::iter(owners).map(|listed| self.preview_listed(listed, &context));
        let counted = previews.buffered(self.concurrency()).enumerate().map(|(index, preview)| {
            on_progress(index + 1, total);
            preview
        });
        let previews: Vec<Option<Preview>> = rate_limit::capped(true, counted.collect()).await;
        Ok(Previews { owners: previews.into_iter().flatten().collect(), unowned })
    }

    async fn dry_run(&self, change: &Change, clock: Clock) -> Result<DryRun> {
        let ownership = match (self.known_owners_of(change, clock).await?, D::resource_ids(change).first()) {
            (Some(known), _) => known,
            (None, Some(id)) => self.domain.owner_of(id).await?,
            (None, None) => Ownership::Unknown,
        };
        let owners = match ownership {
            Ownership::Foreign => return Ok(DryRun::Foreign),
            Ownership::Gone | Ownership::Unknown => return Ok(DryRun::NoOwner),
            Ownership::Owners(owners) => owners,
        };
        let authority = Authority::Stack(self.settings.mode);
        let mut context = PreviewContext { authority, change: Some(change), ..self.preview_context(clock).await? };
        let holds = owners.iter().filter_map(|it| self.control.hold_for(change, Scope::Owner(it.clone()), clock.now()));
        Arc::make_mut(&mut context.controls).holds.extend(holds);
        let mut previews = Vec::new();
        for owner in &owners {
            previews.extend(self.preview_listed(self.list_one(owner).await?, &context).await);
        }
        Ok(DryRun::Owners(previews))
    }

    async fn spec_versions(&self) -> Result<BTreeMap<Owner, String>> {
        let version = |declared: &Declared<D::Desired>| match declared {
            Declared::Desired(spec) => {
                format!("{} {:?} {:?}", spec.fingerprint, spec.why_partial, D::spec_faults(&spec.desired))
            }
            Declared::SetAside { reason, .. } => reason.clone(),
            Declared::Absent => String::new(),
        };
        let list = self.domain.list(&D::Listings::default(), ReadDepth::UseTagIndex).await?;
        Ok(list.owners.into_iter().map(|listed| (listed.owner, listed.spec.read(version))).collect())
    }

    async fn owners_called(&self, text: &str, clock: Clock) -> Result<BTreeSet<Owner>> {
        let mut owners = BTreeSet::new();
        for id in self.domain.ids_called(text).await? {
            // The table answers while the cluster is down, and for a resource that is gone.
            let bound = self.store.binding(&id, clock.now()).await?.owners;
            let found = if bound.is_empty() { self.domain.owner_of(&id).await? } else { Ownership::Owners(bound) };
            if let Ownership::Owners(found) = found {
                owners.extend(found);
            }
        }
        Ok(owners)
    }

    async fn adopt(&self, owner: &Owner, choose: &FindingFilter, clock: Clock) -> Result<Option<Adoption>> {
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
        let findings = choose(preview.findings);
        let adoption = self.domain.adopt(owner, &snapshot, &findings).await?;
        Ok(Some(Adoption { findings, ..adoption }))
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

impl<D: Domain> Engine<D> {
    async fn preview_context(&self, clock: Clock) -> Result<PreviewContext<'_, D>> {
        let controls = Arc::new(self.control.peek(clock).await?);
        let (listings, lookups) = (Default::default(), Lookups::since(clock.now() - HISTORY_LOOKBACK));
        Ok(PreviewContext { authority: Authority::Person, controls, change: None, listings, lookups, clock })
    }

    /// Compares AWS with `spec`, whether or not the controller has taken it up.
    async fn compare(
        &self,
        owner: &Owner,
        spec: DesiredState<D::Desired>,
        hints: &BTreeSet<String>,
        context: &PreviewContext<'_, D>,
    ) -> Result<(Preview, Snapshot<D>)> {
        let PreviewContext { authority, controls, change, listings, lookups, clock } = context;
        let mut stored = self.store.owner_state(owner).await?;
        stored.open.extend(change.filter(|change| !stored.open.iter().any(|it| it.id == change.id)).cloned());
        let setup = self.setup(Purpose::Preview, *authority, *clock);
        let request = CheckRequest::new(hints.clone(), ReadDepth::Full);
        let mut check = CheckState::new(&self.domain, owner, setup, request, stored, controls.clone());
        let mut driver = Driver { engine: self, clock: *clock, locked: None, listings: Some(listings), lookups };
        match driver.run(&mut check, Some(Declared::Desired(spec))).await? {
            (_, Some((spec, live))) => {
                let memory = check.record.memory.clone();
                Ok((check.preview(&spec, &live, hints.clone()), Snapshot { spec, live, memory }))
            }
            (Ending::Unread(failure), None) => Err(failure),
            (ending, None) => unreachable!("a preview never reads the spec again, so it cannot end in {ending:?}"),
        }
    }

    async fn list_one(&self, owner: &Owner) -> Result<Listed<D::Desired>> {
        Ok(Listed::new(owner.clone(), self.domain.desired(owner).await?))
    }

    async fn preview_listed(&self, listed: Listed<D::Desired>, context: &PreviewContext<'_, D>) -> Option<Preview> {
        let owner = listed.owner.clone();
        let preview = Box::pin(self.try_preview(listed, context)).await;
        preview.unwrap_or_else(|failure| Some(Preview::unobserved(&owner, Outcome::Unknown, failure)))
    }

    async fn try_preview(
        &self,
        listed: Listed<D::Desired>,
        context: &PreviewContext<'_, D>,
    ) -> Result<Option<Preview>> {
        let Listed { owner, spec, hints } = listed;
        let (preview, fingerprint) = match spec.into_declared() {
            Declared::Absent => return Ok(None),
            Declared::SetAside { outcome, reason } => (Preview::unobserved(&owner, outcome, reason), None),
            Declared::Desired(spec) => {
                let (preview, snapshot) = self.compare(&owner, spec, &hints, context).await?;
                (preview, Some(snapshot.spec.fingerprint))
            }
        };
        if preview.is_in_sync || context.authority != Authority::Person {
            return Ok(Some(preview));
        }
        // Someone who has just edited the manifest wants to know whether AWS matches that.
        Ok(Some(match self.domain.intended(&owner).await? {
            Declared::Desired(latest) if Some(&latest.fingerprint) != fingerprint.as_ref() => {
                self.compare(&owner, latest, &hints, context).await?.0.left_to_the_controller()
            }
            _ => preview,
        }))
    }
}
