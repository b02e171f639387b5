//! The loop behind every check: it does the I/O that the core asks for, and hands back the result.

use std::time::Duration;

use undrift_core::{
    check::{CheckState, Ending, Next, POLL, WaitReason},
    domain::{Declared, DesiredState, DomainMemory},
    failure::Result,
    policy::Controls,
};
use undrift_platform::{clock::Clock, event_history::Lookups};

use crate::{domain::Domain, engine::Engine, write::LockedOwner};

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
    /// With no `declared`, the spec and the controls are still to be read. Also returns the last observation, if the
    /// check ended in one.
    pub async fn run(
        &mut self,
        check: &mut CheckState<'_, D>,
        declared: Option<Declared<D::Desired>>,
    ) -> Result<(Ending, Option<(DesiredState<D::Desired>, D::Live)>)> {
        let (domain, clock) = (&self.engine.domain, self.clock);
        let (mut spec, mut live) = match self.observe_first(check, declared).await? {
            Ok(observed) => observed,
            Err(ending) => return Ok((ending, None)),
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
                    let (declared, controls) = self.read_spec(check).await?;
                    check.after_spec(&mut spec, declared, controls, clock.time())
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
                Next::CheckSources => {
                    let reading = domain.are_sources_unchanged(&check.owner, &spec.desired);
                    check.after_sources(tokio::time::timeout(clock.remaining(), reading).await == Ok(true))
                }
                Next::Wait(duration, reason) => {
                    let interval = if reason == WaitReason::Transition { duration } else { POLL };
                    let has_new_change = self.wait(check, duration, interval).await?;
                    check.after_wait(reason, has_new_change, clock.time())
                }
                Next::PollTransition => check.after_poll(domain.is_still_in_transition(&live).await),
                Next::Done(Ending::Observed) => return Ok((Ending::Observed, Some((spec, live)))),
                Next::Done(ending) => return Ok((ending, None)),
            };
        }
    }

    async fn observe_first(
        &self,
        check: &mut CheckState<'_, D>,
        declared: Option<Declared<D::Desired>>,
    ) -> Result<Result<(DesiredState<D::Desired>, D::Live), Ending>> {
        let mut failed = None;
        if declared.is_none()
            && let Some(stored) = check.stored_spec()
        {
            match self.observe(check, &stored).await {
                Ok(live) => return Ok(Ok((stored, live))),
                // The spec still says whether there is an owner to be concerned about.
                Err(cause) => failed = Some((D::to_observe(&stored.desired), cause)),
            }
        }
        let declared = match declared {
            Some(declared) => Ok(declared),
            None => {
                let (declared, controls) = self.read_spec(check).await?;
                check.set_controls(controls.into());
                declared
            }
        };
        Ok(match (Ending::unless_desired(declared), failed) {
            (Err(ending), _) => Err(ending),
            (Ok(spec), Some((tried, cause))) if tried == D::to_observe(&spec.desired) => Err(Ending::Unread(cause)),
            (Ok(spec), _) => self.observe(check, &spec).await.map(|live| (spec, live)).map_err(Ending::Unread),
        })
    }

    /// Fails only for the table: a spec that cannot be read is a finding.
    async fn read_spec(&self, check: &CheckState<'_, D>) -> Result<(Result<Declared<D::Desired>>, Controls)> {
        let Engine { domain, control, .. } = self.engine;
        let (declared, controls, holds_elsewhere) = futures::join!(
            self.clock.in_time(domain.desired(&check.owner)),
            control.read(self.clock),
            self.engine.holds_elsewhere(&check.owner, check.record.memory.ids(), self.clock.now()),
        );
        let mut controls = controls?;
        controls.holds.extend(holds_elsewhere?);
        Ok((declared, controls))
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
