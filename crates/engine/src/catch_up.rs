//! The start of a tick: it finds in CloudTrail's event history the changes whose event did not come, and handles them.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use undrift_core::{
    check::{CheckRequest, Checked},
    failure::Result,
    model::{Change, Finding, Outcome, Owner},
    policy::Mode,
    report::Report,
    sweep::{HistoryPosition, SweepStart},
};
use undrift_platform::{
    clock::Clock,
    event_history::{RecentChanges, TickHistory},
    store::Claim,
};

use crate::{
    domain::{Domain, Ownership},
    engine::Engine,
};

/// The changes that no event brought, by owner.
type Missed = BTreeMap<Owner, Vec<Change>>;

impl<D: Domain> Engine<D> {
    /// Also returns the kind of sweep that has to follow.
    pub async fn catch_up(&self, tick: &TickHistory, clock: Clock) -> Result<(Report, SweepStart)> {
        let (mut report, sweeper, began) = (Report::default(), self.sweeper(), clock.now());
        let Some(history) = &self.history else { return Ok((report, SweepStart::FullTick)) };
        let (stored, state) = futures::try_join!(self.store.history_position(&sweeper), self.store.control_state())?;
        let mut position = match state.cycles.get(D::INFO.name) {
            None => return Ok((report, SweepStart::FullTick)),
            // A cluster with no use for the service may have no route to its Region.
            Some(cycle) if cycle.owners == 0 => return Ok((report, SweepStart::PartialTick)),
            Some(cycle) => stored.clone().unwrap_or_else(|| HistoryPosition::new(cycle.started_at)),
        };
        let first_position = position.clone();
        if stored.is_none() {
            // If the history cannot be read, the sweep that follows moves the start of the cycle.
            self.store.set_history_position(&sweeper, &position, began).await?;
        }
        let RecentChanges { read_at, changes, is_complete } =
            clock.in_time(history.changes_since(position.start(began), began, tick)).await?;

        let (mut missed, filing, mut reached) = (Missed::new(), clock.part(0.5), read_at);
        for change in changes {
            if filing.remaining().is_zero() {
                reached = change.at;
                break;
            }
            if !position.has_handled(&change) {
                let is_enforced = self.settings.sweep_mode == Mode::Enforce;
                self.file_if_missed(&Change { is_enforced, ..change.clone() }, &mut missed, tick, clock).await?;
                position.note_handled(&change);
            }
        }
        if !is_complete || reached != read_at {
            tracing::warn!(domain = D::INFO.name, "reading every owner, since the event history is too busy to finish");
            self.set_all_due(clock).await?;
        }
        position.advance(reached);
        if position != first_position {
            self.store.set_history_position(&sweeper, &position, clock.now()).await?;
        }

        // A budget goes to access drift first, and only the sweep's scans can tell which that is.
        if !missed.is_empty() && self.control.read(clock).await?.has_budgets() {
            missed.clear();
        }
        // In order of kind, so that a network is back before its routes are checked.
        for of_one_kind in Vec::from_iter(missed).chunk_by(|(a, _), (b, _)| a.kind == b.kind) {
            let in_time = stream::iter(of_one_kind).take_while(|_| std::future::ready(!clock.remaining().is_zero()));
            let checks = in_time.map(|(owner, changes)| self.check_for_missed(owner, changes, clock));
            for checked in checks.buffered(self.concurrency()).collect::<Vec<_>>().await {
                report.has_follow_ups |= checked.has_follow_ups;
                report.add(checked.findings);
            }
        }
        Ok((report, SweepStart::PartialTick))
    }

    async fn check_for_missed(&self, owner: &Owner, changes: &[Change], clock: Clock) -> Checked {
        // No mark, since that would lift the cap and `SweepMode`.
        let mut checked = self.reconcile_when_free(owner, Claim::Yield, CheckRequest::for_event(), None, clock).await;
        for change in changes {
            if let Err(failure) = self.pass_on(owner, change, &checked, clock).await {
                checked.findings.push(Finding::about_owner(owner, Outcome::Unknown, failure));
            }
        }
        checked
    }

    /// The journal tells whether its event came. Either way the sweep that follows reads its owners.
    async fn file_if_missed(
        &self,
        change: &Change,
        missed: &mut Missed,
        tick: &TickHistory,
        clock: Clock,
    ) -> Result<()> {
        let ownership = match self.known_owners_of(change, clock).await? {
            Some(known) => Ok(known),
            None if self.is_another_clusters(change, tick, clock).await => return Ok(()),
            None => self.look_up_owners_of(change, clock).await?,
        };
        let (owners, is_untraced) = match ownership {
            Ok(Ownership::Foreign) => return Ok(()),
            Ok(Ownership::Owners(owners)) => (owners, false),
            Ok(Ownership::Unknown) => (Vec::new(), true),
            Ok(Ownership::Gone) | Err(_) => (Vec::new(), false),
        };
        if owners.is_empty() && !self.store.is_journalled(&self.sweeper(), change).await? {
            if is_untraced {
                self.set_all_due(clock).await?;
            }
            self.file_without_owner(change, clock).await?;
        }
        for owner in owners {
            self.store.set_due(&self.sweeper(), &owner, clock.now()).await?;
            if self.store.is_journalled(&owner, change).await? {
                continue;
            }
            let owner_state = self.store.owner_state::<D::Memory>(&owner).await?;
            let is_open = !owner_state.record.can_skip(change);
            // The journal comes last, since its entry keeps a later tick from doing this again.
            if is_open {
                self.open_change(&owner, change, &owner_state.open, clock).await?;
            }
            self.journal_change(&owner, change, &owner_state.record).await?;
            if is_open {
                missed.entry(owner).or_default().push(change.clone());
            }
        }
        Ok(())
    }
}
