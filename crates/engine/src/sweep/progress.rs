//! Scans a sweep's owners without locks, and meanwhile reconciles those that differ.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use undrift_core::{
    check::Checked,
    failure::Result,
    model::{Finding, Owner},
    policy::{Mode, Stop, Tally},
    report::Report,
    sweep::{DifferingOwner, ReadResult, Scans, Selection},
    time::elapsed,
};
use undrift_platform::clock::Clock;

use super::scan::{Scanned, SweepContext};
use crate::{
    domain::{Domain, Listed},
    engine::Engine,
    history::recent_lookups,
};

/// No owner is started with less time left than this, or than a third of the whole.
const TIME_FOR_AN_OWNER: Duration = Duration::from_secs(60);
/// To confirm, to read back, and one to spare.
const OBSERVATIONS_PER_REPAIR: u32 = 3;

/// Is called when a repair has queued a message, and the sweep still has owners to scan.
pub type OnRepair<'a> = dyn Fn() + 'a;

#[derive(Default)]
pub struct Swept {
    pub report: Report,
    /// Of each owner that was checked to the end.
    pub results: BTreeMap<Owner, ReadResult>,
    /// How many owners there was no time for.
    pub left: usize,
    pub tally: Tally,
    /// The mass-drift stop that is in force.
    pub stop: Option<Stop>,
    /// Something that other owners depend on is back under a new id.
    pub concerns_others: bool,
}

impl Swept {
    fn add(&mut self, owner: Owner, findings: Vec<Finding>) {
        self.results.insert(owner, ReadResult::of(&findings));
        self.report.checked += 1;
        self.report.add(findings);
    }
}

/// The owners that are still to be scanned.
struct Queues<Desired> {
    due: VecDeque<Listed<Desired>>,
    others: VecDeque<Listed<Desired>>,
}

impl<Desired> Queues<Desired> {
    fn new(owners: Vec<Listed<Desired>>, Selection { due, others, .. }: Selection) -> Self {
        let mut by_owner = BTreeMap::from_iter(owners.into_iter().map(|listed| (listed.owner.clone(), listed)));
        let mut in_order = |owners: Vec<Owner>| owners.iter().filter_map(|owner| by_owner.remove(owner)).collect();
        Self { due: in_order(due), others: in_order(others) }
    }

    fn next(&mut self, scans: &Scans) -> Option<Listed<Desired>> {
        self.due.pop_front().or_else(|| self.others.pop_front_if(|_| scans.may_be_mass_drift()))
    }
}

impl<D: Domain> Engine<D> {
    /// `tally` is that of the sweep's earlier invocations.
    pub(super) async fn check_owners(
        &self,
        owners: Vec<Listed<D::Desired>>,
        selection: Selection,
        tally: Tally,
        context: &SweepContext<D>,
        on_repair: &OnRepair<'_>,
    ) -> Result<Swept> {
        let policy = context.controls.policy.as_ref().ok().filter(|_| self.settings.mode == Mode::Enforce);
        let scans = Scans::new(&context.controls, policy.map(|policy| policy.mass_drift), tally, &selection);
        let listed = BTreeSet::from_iter(owners.iter().map(|listed| listed.owner.clone()));
        let (queues, (sender, receiver), backlog) = (Queues::new(owners, selection), unbounded_channel(), Cell::new(0));
        let (scanned, reconciled) = futures::join!(
            self.scan_all(queues, scans, &listed, sender, &backlog, context),
            self.reconcile_all(receiver, &backlog, context, on_repair),
        );
        let mut swept = scanned?;
        swept.report = swept.report.and(reconciled.report);
        swept.results.extend(reconciled.results);
        // The next invocation scans and counts those again.
        swept.tally.read -= reconciled.left;
        Ok(Swept { left: swept.left + reconciled.left, concerns_others: reconciled.concerns_others, ..swept })
    }

    /// Stops early enough for the `backlog`: the owners that differ and have not been reconciled.
    async fn scan_all(
        &self,
        mut queues: Queues<D::Desired>,
        mut scans: Scans<'_>,
        listed: &BTreeSet<Owner>,
        to_reconcile: UnboundedSender<DifferingOwner>,
        backlog: &Cell<u32>,
        context: &SweepContext<D>,
    ) -> Result<Swept> {
        let (clock, controls) = (context.clock, &*context.controls);
        let (mut swept, mut running, mut waiting) = (Swept::default(), FuturesUnordered::new(), Vec::new());
        let (began, mut done) = (clock.now(), 0);
        loop {
            let observations_needed = backlog.get() * OBSERVATIONS_PER_REPAIR;
            let has_time = done == 0 || spare_time(clock) > elapsed(began, clock.now()) / done * observations_needed;
            let room = if has_time { self.concurrency() - running.len() } else { 0 };
            running.extend(std::iter::from_fn(|| queues.next(&scans)).take(room).map(|it| self.try_scan(it, context)));
            // Near the end there is nothing to gain, and the order of the stages to lose.
            if !queues.due.is_empty() || scans.may_be_mass_drift() && !queues.others.is_empty() {
                waiting.extract_if(.., |it| scans.is_ready(it)).for_each(|ready| _ = to_reconcile.send(ready));
            }
            let Some((owner, scanned)) = running.next().await else { break };
            done += 1;
            match scanned {
                Scanned::Differs(differing) => {
                    scans.note_differing(&differing);
                    waiting.push(*differing);
                    backlog.update(|count| count + 1);
                }
                Scanned::Done(findings) => {
                    scans.note_done(&owner, &findings);
                    swept.add(owner, findings);
                }
            }
        }

        // The stop is stored before any of the drift that counts towards it is repaired.
        if let Some(limits) = scans.limits {
            let is_resolved = |owner: &Owner| !listed.contains(owner) || scans.is_clear(owner);
            let next = |earlier| Stop::after(earlier, &scans.tally, is_resolved, limits, clock.now());
            swept.stop = self.store.update_stop(D::INFO.name, next).await?.filter(|stop| stop.cleared_by.is_none());
        }
        waiting.sort_by_key(|it| (it.stage(controls), it.owner.clone()));
        waiting.into_iter().for_each(|differing| _ = to_reconcile.send(differing));
        Ok(Swept { left: queues.due.len(), tally: scans.tally, ..swept })
    }

    /// Owners of one stage run side by side.
    async fn reconcile_all(
        &self,
        mut queue: UnboundedReceiver<DifferingOwner>,
        backlog: &Cell<u32>,
        context: &SweepContext<D>,
        on_repair: &OnRepair<'_>,
    ) -> Swept {
        let (clock, mut swept, mut running) = (context.clock, Swept::default(), FuturesUnordered::new());
        let (mut next, mut latest_stage, mut lookups) = (None, None, Rc::new(recent_lookups(clock)));
        loop {
            tokio::select! {
                biased;
                Some(differing) = queue.recv(), if next.is_none() => next = Some(differing),
                Some((owner, checked)) = running.next() => {
                    let Checked { findings, concerns_others, has_follow_ups, .. } = checked;
                    if !queue.is_closed() && findings.iter().any(|finding| finding.repaired_at.is_some()) {
                        on_repair();
                    }
                    swept.report.has_follow_ups |= has_follow_ups;
                    swept.concerns_others |= concerns_others;
                    swept.add(owner, findings);
                    backlog.update(|count| count - 1);
                }
                else => return swept,
            }
            let stage = next.as_ref().map(|it| it.stage(&context.controls));
            let has_room = running.is_empty() || stage == latest_stage && running.len() < self.concurrency();
            let Some(differing) = next.take_if(|_| has_room) else { continue };
            if latest_stage.is_some() && spare_time(clock).is_zero() {
                swept.left += 1;
                continue;
            }
            if running.is_empty() {
                // Writes depend on these lookups, so they are neither the scans' nor those of an earlier batch.
                lookups = Rc::new(recent_lookups(clock));
            }
            latest_stage = stage;
            running.push(self.try_reconcile(differing, lookups.clone(), clock));
        }
    }
}

/// What is left beyond the time to finish one owner.
pub fn spare_time(clock: Clock) -> Duration {
    clock.remaining().saturating_sub(TIME_FOR_AN_OWNER.min(clock.budget() / 3))
}
