//! The one path: lock, read desired, observe, diff, decide, apply, read back, report.

use std::{sync::Arc, time::Duration};

use super::{
    Domain, Engine, Permit, Ruling, Thrift, Wants, attribution,
    pass::{Ending, Pass, Prior},
};
use crate::{
    clock::Clock,
    drift::Remedy,
    event_history::Lookups,
    failure::{Failure, Result},
    owner::Owner,
    pace,
    policy::{Authority, BadPolicy, MAX_READ_LAG},
    report::{self, Finding, Outcome, Rule},
    state::{Dossier, Lock},
};

/// How often a wait checks whether a new change has come in.
const POLL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// Twice the time for which a deregistered target drains.
const MAX_WAIT_FOR_AWS: Duration = Duration::from_secs(120);
const MAX_WAIT_FOR_CONTROLLER: Duration = Duration::from_secs(20);
/// Under steady pod churn every look finds something new to confirm.
const MAX_SECOND_LOOKS: u32 = 4;
const MAX_SPEC_CHANGES: u32 = 3;
const MAX_EARLY_READS: u32 = 2;
const MAX_HISTORY_QUESTIONS: u32 = 4;

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub is_absent: bool,
    /// Other owners may now be repairable.
    pub concerns_others: bool,
    pub has_follow_ups: bool,
    /// The owner could not be read, for a cause that may pass.
    pub is_worth_retrying: bool,
}

impl<D: Domain> Engine<D> {
    /// Makes passes until the lock can be let go with no mark on it.
    pub(super) async fn check(
        &self,
        owner: &Owner,
        mut lock: Lock<'_>,
        mut prior: Prior,
        clock: Clock,
    ) -> Result<Checked> {
        let mut checked = Checked::default();
        loop {
            // A mark is an event's, whose repair must not wait even if a sweep makes it.
            let is_capped = pace::is_capped() && !lock.is_marked();
            let passing = self.pass(owner, &mut lock, std::mem::replace(&mut prior, Prior::of_event()), clock);
            let latest = match pace::capped(is_capped, Box::pin(passing)).await {
                Ok(latest) => latest,
                // The record may hold a write that has not been told. If the table is down, the lease runs out.
                Err(failure) => return lock.abandon().await.and(Err(failure)),
            };
            let released = self.let_go(owner, &mut lock).await;
            report::supersede(&mut checked.findings, latest.findings);
            checked.is_absent = latest.is_absent;
            checked.concerns_others |= latest.concerns_others;
            checked.has_follow_ups |= latest.has_follow_ups;
            checked.is_worth_retrying = latest.is_worth_retrying;
            // A lock that we leave behind keeps its marks for the next sweep.
            if released? || clock.remaining().is_zero() {
                return Ok(checked);
            }
        }
    }

    /// Says `false`, and keeps the lock, if a mark stands for a change that no look has dealt with.
    async fn let_go(&self, owner: &Owner, lock: &mut Lock<'_>) -> Result<bool> {
        while !lock.release().await? {
            let Dossier { record, open } = self.store.dossier::<D::Memory>(owner).await?;
            if !open.iter().all(|change| record.has_no_use_for(change)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Lets a burst of events gather, so that one look serves them all. Says whether there was one.
    async fn sit_out_a_burst(
        &self,
        owner: &Owner,
        Dossier { record, open }: &Dossier<D::Memory>,
        lock: &mut Lock<'_>,
        clock: Clock,
    ) -> Result<bool> {
        let (mut lull, mut has_waited) = (record.looks.lull(open, clock.now()), false);
        while !lull.is_zero() && 2 * lull < clock.remaining() {
            tokio::time::sleep(lull.min(POLL)).await;
            lock.extend().await?;
            let open = self.store.dossier::<D::Memory>(owner).await?.open;
            (lull, has_waited) = (record.looks.lull(&open, clock.now()), true);
        }
        Ok(has_waited)
    }

    pub(super) async fn pass(&self, owner: &Owner, lock: &mut Lock<'_>, prior: Prior, clock: Clock) -> Result<Checked> {
        let mode = if lock.is_marked() { self.settings.mode } else { self.settings.sweep_mode };
        let authority = if prior.order.is_some() { Authority::Person } else { Authority::Stack(mode) };
        let gather = async || {
            let (dossier, controls, declared) = futures::join!(
                self.store.dossier(owner),
                self.control.read(clock),
                clock.in_time(self.domain.desired(owner))
            );
            Ok::<_, Failure>((dossier?, controls?, declared))
        };
        let (mut dossier, mut controls, mut declared) = gather().await?;
        if prior.thrift == Thrift::Event && self.sit_out_a_burst(owner, &dossier, lock, clock).await? {
            (dossier, controls, declared) = gather().await?;
        }
        let lookups = prior.lookups.clone().unwrap_or_else(|| Arc::new(attribution::lookups(clock)));
        let mut pass = Pass::new(self, owner, dossier, controls.into(), prior, authority, clock);
        let ending = match Ending::unless_wanted(declared) {
            Ok(wants) => converge(&mut pass, wants, &lookups, lock).await?,
            Err(ending) => ending,
        };
        let conclusion = pass.conclude(&ending);
        pass.commit(&conclusion, lock).await?;
        let cause = match (&ending, &pass.controls.policy) {
            (Ending::Unread(failure), _) | (_, Err(BadPolicy::Unreadable(failure))) => Some(failure),
            _ => None,
        };
        let is_unknown = conclusion.findings.iter().any(|it| it.outcome == Outcome::Unknown);
        Ok(Checked {
            is_absent: matches!(ending, Ending::Absent),
            concerns_others: pass.concerns_others,
            has_follow_ups: conclusion.news.iter().any(|finding| finding.rule == Rule::LATE_EVENT),
            is_worth_retrying: is_unknown && cause.is_some_and(Failure::is_transient),
            findings: conclusion.findings,
        })
    }
}

/// Looks and writes in rounds, until a look leaves nothing to write or to wait for.
async fn converge<D: Domain>(
    pass: &mut Pass<'_, D>,
    mut wants: Wants<D::Desired>,
    lookups: &Lookups,
    lock: &mut Lock<'_>,
) -> Result<Ending<D::Step>> {
    let clock = pass.clock;
    let mut patience = Patience::default();
    let (mut is_first_round, mut read_back) = (true, None);
    loop {
        pass.take_up(&wants);
        let (began, live) = match read_back.take() {
            Some(look) => look,
            None => match (clock.now(), pass.observe(&wants, &D::Directory::default()).await) {
                (began, Ok(live)) => (began, live),
                (_, Err(failure)) => return Ok(Ending::Unread(failure)),
            },
        };

        let mut assessment = pass.assess(&wants, &live);
        if !std::mem::take(&mut is_first_round) || assessment.drifts.iter().any(|drift| drift.breaks_sync()) {
            // What we compare must be younger than what we saw, or we could undo the controller's work.
            let Engine { domain, control, .. } = pass.engine;
            let (declared, controls) = futures::join!(clock.in_time(domain.desired(pass.owner)), control.read(clock));
            pass.set_controls(controls?);
            let fresh = match Ending::unless_wanted(declared) {
                Ok(fresh) => fresh,
                // The controller is about to run, and only this pass may clear up a twin of what it has just created.
                Err(Ending::Inconclusive { outcome: Outcome::Deferred, .. })
                    if pass.has_created()
                        && patience.waited_for_controller < MAX_WAIT_FOR_CONTROLLER
                        && clock.remaining() > POLL =>
                {
                    patience.waited_for_controller += POLL;
                    rest(pass, POLL, POLL, lock).await?;
                    continue;
                }
                Err(ending) => return Ok(ending),
            };
            let has_moved = !fresh.is_same_as(&wants);
            wants = fresh;
            if has_moved {
                patience.spec_changes += 1;
                if patience.spec_changes > MAX_SPEC_CHANGES && !pass.has_created() {
                    let reason = "the spec keeps changing; the next sweep tries again".to_owned();
                    return Ok(Ending::Inconclusive { outcome: Outcome::Deferred, reason });
                }
                continue;
            }
            assessment = pass.assess(&wants, &live);
        }

        let cut_short = assessment.cut_short;
        let mut rulings = pass.rule(&wants, &live, assessment);
        if pass.has_questions(&rulings) && patience.history_questions < MAX_HISTORY_QUESTIONS {
            patience.history_questions += 1;
            lock.extend().await?;
            pass.take_up_history(&rulings, lookups).await?;
            lock.extend().await?;
            // The answer may have taken seconds, so no write rests on the look from before it.
            continue;
        }
        if let Some(order) = &mut pass.order
            && let Err(stale) = order.confine(&wants, &mut rulings, &pass.ledger)
        {
            return Ok(Ending::Inconclusive { outcome: Outcome::Deferred, reason: stale.to_string() });
        }
        let plan = D::plan(&live, &rulings, &pass.attempts);
        let pause = if plan.is_empty() {
            match patience.wait_for(&rulings).filter(|wait| *wait + POLL < clock.remaining()) {
                Some(wait) if rulings.iter().any(|it| matches!(it.permit, Permit::Later(_))) => wait,
                Some(wait) => {
                    wait_for_transition(pass, &live, wait, &mut patience, lock).await?;
                    continue;
                }
                None if patience.early_reads < MAX_EARLY_READS
                    && pass.may_have_read_too_early(&rulings)
                    && MAX_BACKOFF < clock.remaining() =>
                {
                    patience.early_reads += 1;
                    POLL * patience.early_reads * 2
                }
                None => return Ok(Ending::Looked { rulings, began, cut_short }),
            }
        } else if patience.waited_for_reads < MAX_READ_LAG && plan.iter().any(|planned| has_taken(pass, &planned.step))
        {
            patience.waited_for_reads += POLL;
            POLL
        } else {
            patience.waited_for_reads = Duration::ZERO;
            if rulings.iter().any(|it| it.permit == Permit::Go && it.drift.traffic_move.is_some()) {
                // It takes several looks to outlast a lagging read of a move.
                patience.second_looks = 0;
            }
            let is_retry = plan.iter().flat_map(|planned| &planned.scopes).any(|scope| pass.ledger.has_tried(scope));
            pass.write(&plan, &rulings, lock).await?;
            if let Some(live) = pass.read_back(&wants, live).await {
                read_back = Some((began, live));
                continue;
            }
            let has_failed = pass.attempts.last().is_some_and(|attempt| attempt.result.is_err());
            if is_retry || has_failed { patience.backoff() } else { Duration::ZERO }
        };
        rest(pass, pause, POLL, lock).await?;
    }
}

/// By its text, which leaves out generated names.
fn has_taken<D: Domain>(pass: &Pass<'_, D>, step: &D::Step) -> bool {
    pass.attempts.iter().any(|attempt| attempt.result.is_ok() && attempt.step.to_string() == step.to_string())
}

/// Polls what AWS is at work on, which takes a call or two where a look takes dozens.
async fn wait_for_transition<D: Domain>(
    pass: &mut Pass<'_, D>,
    live: &D::Live,
    mut wait: Duration,
    patience: &mut Patience,
    lock: &mut Lock<'_>,
) -> Result<()> {
    loop {
        let has_new_change = rest(pass, wait, wait, lock).await?;
        let has_time = patience.waited_for_aws < MAX_WAIT_FOR_AWS && 2 * MAX_BACKOFF < pass.clock.remaining();
        if has_new_change || !has_time || !pass.engine.domain.is_still_in_transition(live).await {
            return Ok(());
        }
        wait = patience.backoff();
    }
}

/// Waits, but no longer than until a new change comes in: its invocation has left the repair to us. Says if one did.
async fn rest<D: Domain>(
    pass: &mut Pass<'_, D>,
    mut left: Duration,
    poll: Duration,
    lock: &mut Lock<'_>,
) -> Result<bool> {
    loop {
        let nap = left.min(poll);
        tokio::time::sleep(nap).await;
        left -= nap;
        lock.extend().await?;
        let has_new_change = pass.refresh_changes().await?;
        if has_new_change || left.is_zero() {
            return Ok(has_new_change);
        }
    }
}

#[derive(Default)]
struct Patience {
    second_looks: u32,
    spec_changes: u32,
    history_questions: u32,
    early_reads: u32,
    waited_for_aws: Duration,
    waited_for_controller: Duration,
    waited_for_reads: Duration,
}

impl Patience {
    /// How long until another look could tell more, if it is worth taking.
    fn wait_for<Step>(&mut self, rulings: &[Ruling<Step>]) -> Option<Duration> {
        let waits = rulings.iter().filter_map(|ruling| match ruling.permit {
            Permit::Later(wait) => Some(wait),
            _ => None,
        });
        let soonest = waits.min();
        let is_awaited =
            |ruling: &Ruling<Step>| ruling.permit == Permit::Go && matches!(ruling.drift.remedy, Remedy::Await(_));
        if rulings.iter().any(is_awaited) && self.waited_for_aws < MAX_WAIT_FOR_AWS {
            return Some(self.backoff());
        }
        self.second_looks += 1;
        soonest.filter(|_| self.second_looks <= MAX_SECOND_LOOKS)
    }

    fn backoff(&mut self) -> Duration {
        let wait = (self.waited_for_aws / 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        self.waited_for_aws += wait;
        wait
    }
}
