//! Asks CloudTrail's event history who made a drift that no event explains.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;
use undrift_core::{
    check::{CheckState, Purpose},
    failure::Result,
    model::{Calls, Cause, Change},
    sweep::HISTORY_LOOKBACK,
};
use undrift_platform::{clock::Clock, event_history::Lookups};

use crate::{domain::Domain, driver::Driver};

/// Well within what `Lock::extend` leaves of a lease.
const TIME_ALLOWED: Duration = Duration::from_secs(20);

pub fn recent_lookups(clock: Clock) -> Lookups {
    Lookups::since(clock.now() - HISTORY_LOOKBACK)
}

impl<D: Domain> Driver<'_, '_, D> {
    /// Returns the changes that are new to the check. Each is taken as if its event had come.
    pub async fn ask_history(&self, check: &mut CheckState<'_, D>) -> Result<Vec<Change>> {
        let (deadline, mut answers) = (Instant::now() + TIME_ALLOWED.min(self.clock.remaining() / 2), Vec::new());
        for question in check.history_questions(self.clock.now()) {
            let calls = self.calls_fitting(&question.causes, deadline).await;
            answers.push((question, calls));
        }
        let found = check.take_history_answers(answers);
        for change in &found {
            if check.setup.purpose != Purpose::Preview {
                self.engine.accept_change(&check.owner, change, &check.stored, self.clock).await?;
            }
            check.stored.open.push(change.clone());
        }
        Ok(found)
    }

    /// `None` if the history cannot be read.
    async fn calls_fitting(&self, causes: &[Cause], deadline: Instant) -> Option<Calls> {
        let operations = Vec::from_iter(BTreeSet::from_iter(causes.iter().flat_map(Cause::operations)));
        let reading = self.engine.history.as_ref()?.calls_of(&operations, self.lookups);
        let mut calls = tokio::time::timeout_at(deadline, reading).await.ok()?.ok()?;
        calls.retain(|(_, change)| causes.iter().any(|cause| cause.fits(change)));
        Some(calls)
    }
}
