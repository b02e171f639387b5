//! The shared part of `undrift repair` for stacks and NodeClaims, which the function never repairs.

use std::time::Duration;

use anyhow::{Context, Result};
use undrift_core::{
    check::{Preview, Previews},
    failure,
    model::{Finding, Outcome, Owner, Rule},
};
use undrift_platform::store::Claim;

use super::{Exit, output::review, session::Session, terminal};

pub const CHANGED: &str = "It has changed since it was shown, so nothing was written. Run this again.";
const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Drift that a person may repair, as it was shown to them.
pub struct ManualRepair<'a> {
    pub session: &'a Session,
    pub owner: &'a Owner,
    pub findings: Vec<Finding>,
    pub exit: Exit,
}

impl<'a> ManualRepair<'a> {
    /// Prints the audit. `Err` with the exit code if there is nothing to repair.
    pub async fn of(session: &'a Session, owner: &'a Owner) -> Result<Result<Self, Exit>> {
        let previews = Previews { owners: vec![session.preview_one(owner).await?], unowned: Vec::new() };
        terminal::print(&review::text(&previews))?;
        let (exit, findings) = (Exit::after(&previews.owners[0].findings), drift_in(&previews.owners[0]));
        let repair = Self { session, owner, findings, exit };
        match repair.objection().await? {
            Some(objection) => terminal::note(&objection),
            None if repair.findings.is_empty() => terminal::note("There is nothing that undrift can repair."),
            None => return Ok(Ok(repair)),
        }
        Ok(Err(exit))
    }

    /// Journals `steps` and makes the write under the owner's lock, unless the drift or the controls have changed.
    pub async fn write(&self, steps: Vec<String>, write: impl Future<Output = failure::Result<()>>) -> Result<bool> {
        let (session, owner, store) = (self.session, self.owner, &self.session.runtime.store);
        let values =
            |findings: &[Finding]| Vec::from_iter(findings.iter().map(|it| (it.id.clone(), it.differences.clone())));
        let lock = store.await_lock(owner, Claim::Yield, LOCK_WAIT, session.clock()).await?;
        let mut lock = lock.context("the function is still at work on it; run this again")?;
        let writing = async {
            if values(&drift_in(&session.preview_one(owner).await?)) != values(&self.findings) {
                terminal::note(CHANGED);
                return Ok(false);
            }
            if let Some(objection) = self.objection().await? {
                terminal::note(&objection);
                return Ok(false);
            }
            let begun = self.ended(Outcome::Deferred, "repair begun").await?;
            store.journal_plan(owner, session.clock().now(), steps, begun, Default::default()).await?;
            lock.extend().await?;
            write.await?;
            anyhow::Ok(true)
        };
        let written = writing.await;
        lock.leave().await?;
        written
    }

    /// The findings as the person's repair has left them.
    pub async fn ended(&self, outcome: Outcome, reason: &str) -> Result<Vec<Finding>> {
        let (rule, now) = (Rule::of_person(&self.session.identity().await?), self.session.clock().now());
        let end = |it: &Finding| Finding {
            repaired_at: (outcome == Outcome::Repaired).then_some(now),
            ..it.clone().with_outcome(outcome, reason).with_rule(rule.clone())
        };
        Ok(self.findings.iter().map(end).collect())
    }

    pub async fn enqueue(&self, findings: &[Finding]) -> Result<()> {
        let Session { runtime, settings, .. } = self.session;
        terminal::print(&review::endings(findings))?;
        Ok(runtime.store.enqueue(self.owner, self.session.clock().now(), findings, &settings.channels()).await?)
    }

    async fn objection(&self) -> Result<Option<String>> {
        let clock = self.session.clock();
        let controls = self.session.runtime.control.peek(clock).await?;
        let hold = controls.holds_over(self.owner).find(|hold| {
            !hold.has_expired(clock.now()) && self.findings.iter().filter_map(|it| it.class).any(|it| hold.covers(it))
        });
        let freeze = controls.policy.as_ref().ok().and_then(|policy| {
            let shortfall = |class| controls.spent.shortfall(policy, controls.owners, (self.owner, class), clock.now());
            self.findings.iter().filter_map(|it| shortfall(it.class?)).find(|it| it.is_freeze)
        });
        let bad_policy = controls.policy.as_ref().err().map(ToString::to_string);
        let why = hold.map(|hold| format!("{hold} covers it")).or(freeze.map(|it| it.reason)).or(bad_policy);
        Ok(why.map(|why| format!("Nothing was written: {why}.")))
    }
}

pub fn drift_in(preview: &Preview) -> Vec<Finding> {
    preview.findings.iter().filter(|finding| finding.drift.is_some()).cloned().collect()
}
