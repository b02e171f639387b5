//! Tests the whole chain from event to repair, with a harmless hand change.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use undrift_core::{
    model::{Change, Owner},
    policy::{Mode, Period},
};
use undrift_engine::Reconciler;
use undrift_platform::store::Entry;

use super::{CheckResult, Deployment, broken};

const POLL: Duration = Duration::from_millis(250);

impl Deployment<'_> {
    pub(super) async fn canary(&self, owner: &Owner, timeout: Duration) -> Result<CheckResult> {
        let domain = self.session.runtime.domain_of(owner.kind)?;
        let controller = domain.controller();
        let controller = controller
            .with_context(|| format!("the function never repairs {owner}; name a route or an accelerator"))?;
        let arn = self.resource_to_tag(domain, owner).await?;
        // A new key each time, so that neither the breaker nor an earlier event has anything to do with it.
        let key = format!("undrift-canary-{}", Timestamp::now().as_millisecond());
        let started = Instant::now();
        controller.set_tag(&arn, &key, Some("harmless")).await?;

        // A read can trail a write, so the tag counts as removed only once its event is in the journal too.
        let has_event_arrived = async || {
            let lines = self.session.runtime.store.read_journal(Some(owner)).await?;
            let names_it = |change: &Change| change.details.iter().any(|detail| detail.ends_with(&key));
            anyhow::Ok(lines.iter().any(|line| matches!(&line.entry, Entry::Change { change, .. } if names_it(change))))
        };
        let watching = async {
            while controller.tags(&arn).await?.contains_key(&key) || !has_event_arrived().await? {
                tokio::time::sleep(POLL).await;
            }
            anyhow::Ok(started.elapsed())
        };
        let watched = tokio::time::timeout(timeout, watching).await;
        if let Ok(Ok(time)) = watched {
            return Ok(CheckResult::ok(format!("a tag on {owner} was removed in {:.1} s", time.as_secs_f64())));
        }
        let had_event_arrived = has_event_arrived().await;
        let removal = controller.set_tag(&arn, &key, None).await;
        removal.with_context(|| format!("the tag {key} is still on {arn}"))?;
        watched.ok().transpose()?;
        match had_event_arrived? {
            true => broken(
                format!("its event arrived, and the tag stayed for {}", Period(timeout)),
                format!("undrift history {owner} {}", self.session.cli_flags()),
            ),
            false => broken(
                format!("its event did not arrive in {}", Period(timeout)),
                "mend the hops above, or allow more with --timeout",
            ),
        }
    }

    /// The resource to tag. The event makes the function check the whole owner, so that must be in sync.
    async fn resource_to_tag(&self, domain: &dyn Reconciler, owner: &Owner) -> Result<String> {
        let session = self.session;
        ensure!(session.settings.mode == Mode::Enforce, "the stack is in audit mode, and would leave the tag");
        let Some((tag, findings)) = domain.ownership_tag(owner, session.clock()).await? else {
            return Err(session.not_found_error(owner).await);
        };
        let controls = session.runtime.control.peek(session.clock()).await?;
        ensure!(findings.is_empty(), "{owner} is not in sync; choose an owner that is");
        ensure!(controls.holds_over(owner).next().is_none(), "{owner} is held; choose an owner that is not");
        Ok(tag.context("choose a route, a ServiceExport or a GlobalAccelerator")?.arn)
    }
}
