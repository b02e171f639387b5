//! Tries all the hops at once, with a hand change that harms nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Patient, Verdict, broken};
use crate::{
    engine::{Declared, Engine, Inspect},
    engines::with_engine,
    owner::{Owner, OwnerKind},
    policy::{Mode, Period},
    state::Journalled,
    trigger::Service,
};

const POLL: Duration = Duration::from_millis(250);

impl Patient<'_> {
    pub(super) async fn canary(&self, owner: &Owner, patience: Duration) -> Result<Verdict> {
        ensure!(
            !OwnerKind::AUDITED.contains(&owner.kind),
            "the function never repairs {owner}; name a route or an accelerator"
        );
        with_engine!(self.session.engines, Service::of(owner.kind), |engine| self
            .release_canary(engine, owner, patience))
    }

    async fn release_canary<D: Inspect>(
        &self,
        engine: &Engine<D>,
        owner: &Owner,
        patience: Duration,
    ) -> Result<Verdict> {
        let arn = self.perch(engine, owner).await?;
        // A new key each time, so that neither the breaker nor an earlier event has anything to do with it.
        let key = format!("undrift-canary-{}", Timestamp::now().as_millisecond());
        let started = Instant::now();
        engine.domain.apply(&D::tagging(&arn, &key, Some("harmless"))).await?;

        // A read can trail a write, so the tag counts as removed only once its event is in the journal too.
        let is_heard = async || {
            let lines = engine.store.read_journal(Some(owner)).await?;
            let names_it = |entry: &Journalled| matches!(entry, Journalled::Change { change, .. } if change.details.iter().any(|it| it.ends_with(&key)));
            anyhow::Ok(lines.iter().any(|line| names_it(&line.entry)))
        };
        let watching = async {
            while engine.domain.tags(&arn).await?.contains_key(&key) || !is_heard().await? {
                tokio::time::sleep(POLL).await;
            }
            anyhow::Ok(started.elapsed())
        };
        let watched = tokio::time::timeout(patience, watching).await;
        if let Ok(Ok(time)) = watched {
            return Ok(Verdict::Sound(format!("a tag on {owner} was removed in {:.1} s", time.as_secs_f64())));
        }
        let was_heard = is_heard().await;
        let removal = engine.domain.apply(&D::tagging(&arn, &key, None)).await;
        removal.with_context(|| format!("the tag {key} is still on {arn}"))?;
        watched.ok().transpose()?;
        match was_heard? {
            true => broken(
                format!("its event arrived, and the tag stayed for {}", Period(patience)),
                format!("undrift history {owner} {}", self.session.address()),
            ),
            false => broken(
                format!("its event did not arrive in {}", Period(patience)),
                "mend the hops above, or allow more with --timeout",
            ),
        }
    }

    /// The resource to tag. The event has the function look at the whole owner, so that must be in sync.
    async fn perch<D: Inspect>(&self, engine: &Engine<D>, owner: &Owner) -> Result<String> {
        ensure!(engine.settings.mode == Mode::Enforce, "the stack is in audit mode, and would leave the tag");
        let wants = match engine.domain.desired(owner).await? {
            Declared::Absent => return Err(self.session.absence_of(owner).await),
            Declared::SetAside { reason, .. } => bail!("undrift leaves {owner} alone: {reason}"),
            Declared::Wants(wants) => wants,
        };
        let controls = engine.control.peek(self.session.clock()).await?;
        let (sight, preview) = engine.sight(owner, wants, self.session.clock()).await?;
        ensure!(preview.findings.is_empty(), "{owner} is not in sync; choose an owner that is");
        ensure!(controls.holds_over(owner).next().is_none(), "{owner} is held; choose an owner that is not");
        let marking = D::marking(&sight.wants.desired, &sight.live);
        Ok(marking.context("choose a route, a ServiceExport or a GlobalAccelerator")?.arn)
    }
}
