//! The loop behind every check: it does the I/O that the core asks for, and hands back the result.

use std::time::Duration;

use undrift_core::{
    check::{CheckState, Ending, Next, POLL, WaitReason},
    domain::{Declared, DesiredState},
    failure::Result,
};
use undrift_platform::{clock::Clock, event_history::Lookups};

use crate::{
    domain::{Domain, Snapshot},
    engine::Engine,
    write::LockedOwner,
};

pub struct Driver<'a, 'l, D: Domain> {
    pub engine: &'a Engine<D>,
    pub clock: Clock,
    /// A scan and a preview have none, and so cannot write.
    pub locked: Option<&'a mut LockedOwner<'l, D>>,
    /// Shared among many owners. With none, each observation makes its own.
    pub listings: Option<&'a D::Listings>,
    pub lookups: &'a Lookups,
}

impl<D: Domain> Driver<'_, '_, D> {
    /// Also returns the last observation, if the check ended in one.
    pub async fn run(
        &mut self,
        check: &mut CheckState<'_, D>,
        declared: Result<Declared<D::Desired>>,
    ) -> Result<(Ending, Option<Snapshot<D>>)> {
        let (Engine { domain, control, .. }, clock) = (self.engine, self.clock);
        let mut spec = match Ending::unless_desired(declared) {
            Ok(spec) => spec,
            Err(ending) => return Ok((ending, None)),
        };
        let mut live = match self.observe(check, &spec).await {
            Ok(live) => live,
            Err(failure) => return Ok((Ending::Unread(failure), None)),
        };
        let mut next = check.after_observation(&spec, &live, clock.now());
        loop {
            next = match next {
                Next::Observe => match self.observe(check, &spec).await {
                    Ok(fresh) => {
                        live = fresh;
                        check.after_observation(&spec, &live, clock.now())
                    }
                    Err(failure) => Next::Done(Ending::Unread(failure)),
                },
                Next::ReadSpec => {
                    let (declared, controls) =
                        futures::join!(clock.in_time(domain.desired(&check.owner)), control.read(clock));
                    check.after_spec(&mut spec, declared, controls?, clock.time())
                }
                Next::Decide => check.decide(&spec, &live, clock.time()),
                Next::AskHistory => {
                    self.extend_lock().await?;
                    let found = self.ask_history(check).await?;
                    self.extend_lock().await?;
                    check.after_history(&found)
                }
                Next::Apply(plan) => {
                    let locked = self.locked.as_mut().expect("only a reconcile applies a plan, and it has the lock");
                    locked.apply_round(check, &plan).await?;
                    check.after_round()
                }
                Next::ReadBack => {
                    let reading = domain.read_back(&mut live, check.attempts_to_read_back());
                    let is_read = tokio::time::timeout(clock.remaining(), reading).await == Ok(true);
                    check.after_read_back(&spec, is_read.then_some(&live), clock.now())
                }
                Next::Wait(duration, reason) => {
                    let interval = if reason == WaitReason::Transition { duration } else { POLL };
                    let has_new_change = self.wait(check, duration, interval).await?;
                    check.after_wait(reason, has_new_change, clock.time())
                }
                Next::PollTransition => check.after_poll(domain.is_still_in_transition(&live).await),
                Next::Done(Ending::Observed) => {
                    return Ok((Ending::Observed, Some(Snapshot { spec, live, memory: check.record.memory.clone() })));
                }
                Next::Done(ending) => return Ok((ending, None)),
            };
        }
    }

    async fn observe(&self, check: &mut CheckState<'_, D>, spec: &DesiredState<D::Desired>) -> Result<D::Live> {
        let (subject, own) = (check.begin_observation(spec, self.clock.now()), D::Listings::default());
        self.clock.in_time(self.engine.domain.observe(&subject, self.listings.unwrap_or(&own))).await
    }

    /// Ends early if a new change comes in, whose invocation has left the repair to us. Returns whether one did.
    async fn wait(&mut self, check: &mut CheckState<'_, D>, mut left: Duration, interval: Duration) -> Result<bool> {
        loop {
            tokio::time::sleep(left.min(interval)).await;
            left = left.saturating_sub(interval);
            self.extend_lock().await?;
            let open = self.engine.store.owner_state::<D::Memory>(&check.owner).await?.open;
            let has_new_change = check.refresh_changes(open);
            if has_new_change || left.is_zero() {
                return Ok(has_new_change);
            }
        }
    }

    async fn extend_lock(&mut self) -> Result<()> {
        match &mut self.locked {
            Some(locked) => locked.lock.extend().await,
            None => Ok(()),
        }
    }
}
