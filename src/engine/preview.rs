//! A person's way down the path: a look that writes nothing, not even to the table, and the repair of what it showed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    Declared, Engine, Listed, Permit, Ruling, Show, Sight, Survey, Trace, Wants,
    order::{Order, Shown},
    pass::{Pass, Prior},
};
use crate::{
    change::Change,
    clock::Clock,
    drift::{Drift, Path, Remedy},
    event_history::Lookups,
    failure::Result,
    owner::Owner,
    pace,
    policy::{Authority, Controls, Scope},
    report::{self, Blame, Finding, Outcome},
    state::Claim,
};

/// Longer than the lease of a holder that has died.
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(60);
/// All that the event history has.
const LOOKS_BACK: Duration = Duration::from_hours(90 * 24 - 1);

pub struct Preview {
    pub owner: Owner,
    pub findings: Vec<Finding>,
    /// The same, with their differences put into the manifest's words.
    pub for_people: Vec<Finding>,
    /// The first round of a repair.
    pub steps: Vec<String>,
    pub has_later_rounds: bool,
    shown: Shown,
    hints: BTreeSet<String>,
}

#[derive(Default)]
pub struct Previews {
    pub owners: Vec<Preview>,
    /// Orphans, and what could not be listed.
    pub unowned: Vec<Finding>,
}

/// What the function would make of a change.
pub enum Rehearsal {
    Foreign,
    Lost,
    Owners(Vec<Preview>),
}

struct Viewpoint<'a, D: Show> {
    authority: Authority,
    controls: Arc<Controls>,
    /// One that the table may not have.
    change: Option<&'a Change>,
    directory: D::Directory,
    lookups: Lookups,
    clock: Clock,
}

struct Looked<D: Show> {
    preview: Preview,
    sight: Sight<D>,
    is_in_sync: bool,
}

impl Preview {
    pub const REPAIRABLE: &str = "a repair would put it back";

    fn of(owner: &Owner, findings: Vec<Finding>) -> Self {
        let (steps, has_later_rounds, shown, hints) = Default::default();
        Self { owner: owner.clone(), for_people: findings.clone(), findings, steps, has_later_rounds, shown, hints }
    }

    fn without_a_look(owner: &Owner, outcome: Outcome, reason: impl ToString) -> Self {
        Self::of(owner, vec![Finding::about_owner(owner, outcome, reason)])
    }
}

impl<D: Show> Engine<D> {
    /// `None` if the controller has nothing to do with it.
    pub async fn preview(&self, owner: &Owner, clock: Clock) -> Result<Option<Preview>> {
        let viewpoint = self.viewpoint(clock).await?;
        Ok(self.preview_listed(self.list_one(owner).await?, &viewpoint).await)
    }

    /// `on_progress` is told how many owners have been read, and of how many.
    pub async fn preview_all(
        &self,
        is_chosen: &dyn Fn(&Owner) -> bool,
        on_progress: &dyn Fn(usize, usize),
        clock: Clock,
    ) -> Result<Previews> {
        let viewpoint = self.viewpoint(clock).await?;
        let Survey { mut owners, orphans, unread: mut unowned } = self.domain.survey(&viewpoint.directory).await?;
        for (owner, drift) in orphans.iter().filter(|(owner, _)| is_chosen(owner)) {
            let Remedy::Report(reason) = &drift.remedy else { continue };
            unowned.push(Finding::about_drift(owner, drift, Blame::of(None), Outcome::Reported, reason));
        }
        owners.retain(|listed| is_chosen(&listed.owner));
        let total = owners.len();
        let looks = stream::iter(owners).map(|listed| self.preview_listed(listed, &viewpoint));
        let counted = looks.buffered(self.concurrency()).enumerate().map(|(index, preview)| {
            on_progress(index + 1, total);
            preview
        });
        let previews: Vec<Option<Preview>> = pace::capped(true, counted.collect()).await;
        Ok(Previews { owners: previews.into_iter().flatten().collect(), unowned })
    }

    /// A look against the latest spec, whether or not the controller has taken it up.
    pub async fn sight(&self, owner: &Owner, wants: Wants<D::Desired>, clock: Clock) -> Result<(Sight<D>, Preview)> {
        let looked = self.look(owner, wants, &BTreeSet::new(), &self.viewpoint(clock).await?).await?;
        Ok((looked.sight, looked.preview))
    }

    /// The same, with the drift that the policy ignores.
    pub async fn sight_without_policy(
        &self,
        owner: &Owner,
        wants: Wants<D::Desired>,
        clock: Clock,
    ) -> Result<(Sight<D>, Preview)> {
        let mut viewpoint = self.viewpoint(clock).await?;
        Arc::make_mut(&mut viewpoint.controls).policy = Ok(Default::default());
        let looked = self.look(owner, wants, &BTreeSet::new(), &viewpoint).await?;
        Ok((looked.sight, looked.preview))
    }

    pub async fn rehearse(&self, change: &Change, clock: Clock) -> Result<Rehearsal> {
        let trace = match (self.known_owners_of(change, clock).await?, D::leads(change).first()) {
            (Some(known), _) => known,
            (None, Some(id)) => self.domain.trace(id).await?,
            (None, None) => Trace::Lost,
        };
        let owners = match trace {
            Trace::Foreign => return Ok(Rehearsal::Foreign),
            Trace::Lost => return Ok(Rehearsal::Lost),
            Trace::Owners(owners) => owners,
        };
        let authority = Authority::Stack(self.settings.mode);
        let mut viewpoint = Viewpoint { authority, change: Some(change), ..self.viewpoint(clock).await? };
        let holds = owners.iter().filter_map(|it| self.control.hold_for(change, Scope::Owner(it.clone()), clock.now()));
        Arc::make_mut(&mut viewpoint.controls).holds.extend(holds);
        let mut previews = Vec::new();
        for owner in &owners {
            previews.extend(self.preview_listed(self.list_one(owner).await?, &viewpoint).await);
        }
        Ok(Rehearsal::Owners(previews))
    }

    /// Takes the one path, under the function's own lock, and writes only what `preview` showed.
    pub async fn repair(&self, preview: &Preview, by: &str, clock: Clock) -> Result<Vec<Finding>> {
        let Preview { owner, shown, hints, .. } = preview;
        let Some(mut lock) = self.store.await_lock(owner, Claim::Yield, LOCK_WAIT, clock).await? else {
            let reason = "the function is still at work on it; run this again";
            return Ok(vec![Finding::about_owner(owner, Outcome::Deferred, reason)]);
        };
        let prior = Prior { hints: hints.clone(), order: Some(Order::new(by, shown.clone())), ..Prior::default() };
        let checked = Box::pin(self.pass(owner, &mut lock, prior, clock)).await;
        let left = lock.leave().await;
        checked.and_then(|checked| left.map(|()| checked.findings))
    }

    async fn viewpoint(&self, clock: Clock) -> Result<Viewpoint<'_, D>> {
        let controls = Arc::new(self.control.peek(clock).await?);
        let (directory, lookups) = (Default::default(), Lookups::since(clock.now() - LOOKS_BACK));
        Ok(Viewpoint { authority: Authority::Person, controls, change: None, directory, lookups, clock })
    }

    async fn list_one(&self, owner: &Owner) -> Result<Listed<D::Desired>> {
        Ok(Listed { owner: owner.clone(), declared: self.domain.desired(owner).await?, hints: BTreeSet::new() })
    }

    async fn preview_listed(&self, listed: Listed<D::Desired>, viewpoint: &Viewpoint<'_, D>) -> Option<Preview> {
        let owner = listed.owner.clone();
        let preview = Box::pin(self.try_preview(listed, viewpoint)).await;
        preview.unwrap_or_else(|failure| Some(Preview::without_a_look(&owner, Outcome::Unknown, failure)))
    }

    async fn try_preview(&self, listed: Listed<D::Desired>, viewpoint: &Viewpoint<'_, D>) -> Result<Option<Preview>> {
        let Listed { owner, declared, hints } = listed;
        let (preview, fingerprint) = match declared {
            Declared::Absent => return Ok(None),
            Declared::SetAside { outcome, reason } => (Preview::without_a_look(&owner, outcome, reason), None),
            Declared::Wants(wants) => match self.look(&owner, wants, &hints, viewpoint).await? {
                Looked { is_in_sync: true, preview, .. } => return Ok(Some(preview)),
                Looked { preview, sight, .. } => (preview, Some(sight.wants.fingerprint)),
            },
        };
        if viewpoint.authority != Authority::Person {
            return Ok(Some(preview));
        }
        // Someone who has just edited the manifest wants to know whether AWS matches that.
        let latest = match self.domain.intended(&owner).await? {
            Declared::Wants(wants) if Some(&wants.fingerprint) != fingerprint.as_ref() => wants,
            _ => return Ok(Some(preview)),
        };
        let Looked { preview: ahead, is_in_sync, .. } = self.look(&owner, latest, &hints, viewpoint).await?;
        let pending = |findings: Vec<Finding>| {
            let reason = "left to the controller, which has not taken up the latest edit yet";
            let defer =
                |it: Finding| if it.outcome == Outcome::Unknown { it } else { it.ending_in(Outcome::Deferred, reason) };
            findings.into_iter().filter(|_| !is_in_sync).map(defer).collect()
        };
        Ok(Some(Preview { for_people: pending(ahead.for_people), ..Preview::of(&owner, pending(ahead.findings)) }))
    }

    async fn look(
        &self,
        owner: &Owner,
        wants: Wants<D::Desired>,
        hints: &BTreeSet<String>,
        viewpoint: &Viewpoint<'_, D>,
    ) -> Result<Looked<D>> {
        let Viewpoint { authority, controls, change, directory, lookups, clock } = viewpoint;
        let mut dossier = self.store.dossier(owner).await?;
        dossier.open.extend(change.filter(|change| !dossier.open.iter().any(|it| it.id == change.id)).cloned());
        let prior = Prior { hints: hints.clone(), ..Prior::default() };
        let mut pass = Pass::new(self, owner, dossier, controls.clone(), prior, *authority, *clock);
        pass.take_up(&wants);
        let live = pass.observe(&wants, directory).await?;
        let assessment = pass.assess(&wants, &live);

        // A preview takes for granted the second look that a repair waits for.
        let seen_long_ago =
            assessment.drifts.iter().map(|it| (it.scope.clone(), (it.differences.clone(), Timestamp::UNIX_EPOCH)));
        pass.ledger.sightings = seen_long_ago.collect();
        let again = (assessment.drifts.iter().any(Drift::breaks_sync)).then(|| pass.assess(&wants, &live));
        let mut rulings = pass.rule(&wants, &live, assessment);
        if let Some(assessment) = again.filter(|_| *authority == Authority::Person) {
            for ruling in rulings.iter_mut().filter(|it| it.drift.breaks_sync()) {
                ruling.needs_history = ruling.drift.explanation(&pass.stored.open).is_none();
            }
            let found = pass.ask_history(&rulings, lookups, Timestamp::MIN).await;
            if !found.is_empty() {
                pass.stored.open.extend(found);
                rulings = pass.rule(&wants, &live, assessment);
            }
        }
        let (shown, plan) = (Shown::of(&wants, &rulings), D::plan(&live, &rulings, &[]));
        let planned: BTreeSet<&Path> = plan.iter().flat_map(|planned| &planned.scopes).collect();
        let mut has_later_rounds = false;
        for Ruling { drift, permit, rule, caution, .. } in
            rulings.iter_mut().filter(|it| it.permit == Permit::Go && !plan.is_empty())
        {
            has_later_rounds |=
                !planned.contains(&drift.scope) || (drift.is_missing_resource() && drift.scope.is_root());
            *permit = match caution.take().filter(|_| *authority == Authority::Person) {
                Some((reason, kept_by)) => {
                    *rule = kept_by;
                    Permit::No(Outcome::Held, reason)
                }
                None => Permit::No(Outcome::Reported, Preview::REPAIRABLE.to_owned()),
            };
        }

        let mut findings = report::merge(pass.ledger.standing(owner, &rulings, &pass.stored.open));
        findings.extend(wants.set_aside(owner));
        let memory = pass.memory().clone();
        let reword = |finding: &Finding| Finding {
            differences: finding.differences.iter().flat_map(|it| D::for_people(&memory, it)).collect(),
            ..finding.clone()
        };
        let preview = Preview {
            owner: owner.clone(),
            for_people: findings.iter().map(reword).collect(),
            findings,
            steps: plan.iter().map(|planned| planned.step.to_string()).collect(),
            has_later_rounds,
            shown,
            hints: hints.clone(),
        };
        let is_in_sync = wants.why_partial.is_none() && !rulings.iter().any(Ruling::breaks_sync);
        Ok(Looked { preview, sight: Sight { wants, live, memory }, is_in_sync })
    }
}
