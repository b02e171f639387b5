//! A sweep's look at one owner, with no lock and no write, and the pass that follows if the owner differs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Declared, Domain, Engine, Listed, Ruling, Thrift,
    pass::{Ending, Pass, Prior},
};
use crate::{
    change::Change,
    clock::Clock,
    drift::Class,
    event_history::Lookups,
    failure::Result,
    owner::Owner,
    policy::{Authority, Controls},
    report::{Finding, Outcome},
    state::Claim,
};

/// An event's repair seldom holds an owner's lock for longer.
const OWNER_LOCK_WAIT: Duration = Duration::from_secs(5);

/// What all of one sweep's owners share.
pub struct Shared<D: Domain> {
    pub directory: D::Directory,
    /// Changes that led to no owner, and may explain anyone's drift.
    pub changes: Vec<Change>,
    pub abandoned: Vec<Owner>,
    pub controls: Arc<Controls>,
    pub lookups: Lookups,
    pub clock: Clock,
}

pub enum Glance {
    /// There is nothing to repair, or no way to tell.
    Done(Vec<Finding>),
    Differs(Box<Differing>),
}

pub struct Differing {
    pub owner: Owner,
    pub has_access_drift: bool,
    /// It counts towards a mass-drift stop.
    pub is_suspect: bool,
    claim: Claim,
    prior: Prior,
}

impl<D: Domain> Engine<D> {
    pub(super) async fn glance_at(&self, listed: Listed<D::Desired>, shared: &Shared<D>) -> Result<Glance> {
        let (Listed { owner, declared, hints }, clock) = (listed, shared.clock);
        let thrift = if shared.changes.iter().any(Change::is_retagging) { Thrift::None } else { Thrift::Glance };
        let (dossier, prior) = (self.store.dossier(&owner).await?, Prior { hints, thrift, ..Prior::default() });
        let authority = Authority::Stack(self.settings.sweep_mode);
        let mut pass = Pass::new(self, &owner, dossier, shared.controls.clone(), prior, authority, clock);
        let listed_spec = spec_of(&declared);
        let ending = look(&mut pass, declared, &shared.directory).await;

        let rulings = match &ending {
            Ending::Looked { rulings, .. } => &rulings[..],
            Ending::Absent | Ending::Unread(_) | Ending::Inconclusive { .. } => &[],
        };
        // Before the count towards a mass-drift stop, which is for drift that nobody is known to have made.
        let is_first_look = pass.stored.record.uid.is_empty();
        let recalled = if is_first_look { Vec::new() } else { pass.take_up_history(rulings, &shared.lookups).await? };
        let explanation = |ruling: &Ruling<D::Step>| ruling.drift.explanation(&shared.changes);
        let explaining: Vec<&Change> = rulings.iter().filter_map(explanation).collect();
        let has_work_left = shared.abandoned.contains(&owner) || pass.stored.record.untold.has_a_first_message();
        if explaining.is_empty() && recalled.is_empty() && !rulings.iter().any(Ruling::breaks_sync) && !has_work_left {
            return self.record_glance(pass, ending).await.map(Glance::Done);
        }

        let mut handed_over = BTreeSet::new();
        for change in explaining.iter().filter(|change| handed_over.insert(&change.id)) {
            self.hand_over(&owner, change, &pass.stored.open, clock).await?;
        }
        let is_explained = |it: &Ruling<D::Step>| explanation(it).or(it.drift.explanation(&recalled)).is_some();
        let is_suspect = rulings.iter().any(|ruling| ruling.is_suspect && !is_explained(ruling));
        Ok(Glance::Differs(Box::new(Differing {
            has_access_drift: rulings.iter().any(|ruling| ruling.breaks_sync() && ruling.drift.class == Class::Access),
            is_suspect: is_suspect && !self.has_been_edited(&owner, listed_spec, clock).await,
            claim: if explaining.is_empty() { Claim::Yield } else { Claim::Mark },
            prior: pass.into_prior(),
            owner,
        })))
    }

    /// The survey may be minutes old, and a rollout since then looks like drift that no change explains.
    async fn has_been_edited(&self, owner: &Owner, listed_spec: Option<(String, String)>, clock: Clock) -> bool {
        clock.in_time(self.domain.desired(owner)).await.is_ok_and(|latest| spec_of(&latest) != listed_spec)
    }

    pub(super) async fn confirm(
        &self,
        differing: Differing,
        lookups: &Arc<Lookups>,
        clock: Clock,
    ) -> Result<Vec<Finding>> {
        let Differing { owner, claim, prior, .. } = differing;
        let prior = Prior { lookups: Some(lookups.clone()), ..prior };
        match self.store.await_lock(&owner, claim, OWNER_LOCK_WAIT, clock).await? {
            Some(lock) => Ok(self.check(&owner, lock, prior, clock).await?.findings),
            None => {
                let reason = "it differs, and another invocation is checking it";
                Ok(vec![Finding::about_owner(&owner, Outcome::Deferred, reason)])
            }
        }
    }

    /// Stores what a look that found nothing to repair has learned, unless someone has looked since.
    async fn record_glance(&self, mut pass: Pass<'_, D>, ending: Ending<D::Step>) -> Result<Vec<Finding>> {
        let (owner, clock) = (pass.owner, pass.clock);
        // The survey's spec may be minutes old, so it does not get to replace the one in the record.
        let is_of_stored_spec = pass.is_of_stored_spec(&ending);
        let mut conclusion = pass.conclude(&ending);
        if pass.has_news(&conclusion)
            && let Some(mut lock) = self.store.lock(owner, Claim::Yield, clock).await?
        {
            let is_current = is_of_stored_spec && !lock.is_marked() && self.store.dossier(owner).await? == pass.stored;
            if is_current {
                pass.commit(&conclusion, &mut lock).await?;
            }
            if !(is_current && lock.release().await?) {
                conclusion.findings = self.check(owner, lock, pass.into_prior(), clock).await?.findings;
            }
        }
        Ok(conclusion.findings)
    }
}

fn spec_of<Desired>(declared: &Declared<Desired>) -> Option<(String, String)> {
    match declared {
        Declared::Wants(wants) => Some((wants.uid.clone(), wants.fingerprint.clone())),
        Declared::Absent | Declared::SetAside { .. } => None,
    }
}

async fn look<D: Domain>(
    pass: &mut Pass<'_, D>,
    declared: Declared<D::Desired>,
    directory: &D::Directory,
) -> Ending<D::Step> {
    let wants = match Ending::unless_wanted(Ok(declared)) {
        Ok(wants) => wants,
        Err(ending) => return ending,
    };
    pass.take_up(&wants);
    let began = pass.clock.now();
    match pass.observe(&wants, directory).await {
        Ok(live) => {
            let assessment = pass.assess(&wants, &live);
            let cut_short = assessment.cut_short;
            Ending::Looked { rulings: pass.rule(&wants, &live, assessment), began, cut_short }
        }
        Err(failure) => Ending::Unread(failure),
    }
}
