//! What each sweep checks about the controls themselves: that the policy is good, and which holds are ending.

use super::Control;
use crate::{
    clock::Clock,
    failure::Result,
    owner::{Owner, OwnerKind},
    policy::{Controls, Hold},
    report::{Finding, Outcome, Rule},
    state::{Claim, Cycle, Entry},
};

impl Control {
    /// `domains` are all those that sweep.
    pub async fn oversee(&self, controls: &Controls, domains: &[&str], clock: Clock) -> Result<Vec<Finding>> {
        let overseer = Owner::new(OwnerKind::Cluster, "control", &self.settings.cluster);
        let Some(mut lock) = self.store.lock(&overseer, Claim::Yield, clock).await? else { return Ok(Vec::new()) };
        let findings = self.look_over(&overseer, controls, domains, clock).await;
        lock.release().await?;
        findings
    }

    async fn look_over(
        &self,
        overseer: &Owner,
        controls: &Controls,
        domains: &[&str],
        clock: Clock,
    ) -> Result<Vec<Finding>> {
        let standing = self.store.standing().await?;
        let (name, now) = (&self.settings.cluster, clock.now());
        let cluster = Owner::cluster(name);

        let bad_policy = controls.policy.as_ref().err();
        let bad_policy =
            bad_policy.map(|bad| Finding::about_owner(&cluster, bad.outcome(), bad).under(Rule::BAD_POLICY));
        let ending: Vec<&Hold> =
            controls.holds.iter().filter(|hold| hold.is_near_expiry(self.settings.sweep_interval, now)).collect();
        let warnings = ending.iter().map(|hold| {
            let reason = format!(
                "{hold} expires at {:.0}; undrift then reverts the drift that is left, except for traffic moves",
                hold.until
            );
            Finding::about_owner(&hold.scope.owner(name), Outcome::Held, reason).under(Rule::EXPIRING_HOLD)
        });
        let findings: Vec<Finding> = bad_policy.into_iter().chain(warnings).collect();
        self.store.tell_once(overseer, &cluster, now, &findings, &self.settings.channels()).await?;

        // Only now, since the warning is what lets a hold end.
        for hold in ending.into_iter().filter(|hold| hold.warned_at.is_none()) {
            self.store.replace_hold(hold, Some(&Hold { warned_at: Some(now), ..hold.clone() })).await?;
        }
        let cycles: Option<Vec<&Cycle>> = domains.iter().map(|domain| standing.cycles.get(*domain)).collect();
        let is_spent = |hold: &&Hold| {
            let found_nothing =
                |cycle: &&Cycle| hold.could_be_spent_by(cycle.started_at) && !cycle.holds_in_use.contains(&hold.scope);
            cycles.as_ref().is_some_and(|cycles| cycles.iter().all(found_nothing))
        };
        for hold in controls.holds.iter().filter(is_spent) {
            self.store.replace_hold(hold, None).await?;
            self.store.journal(&hold.scope.owner(name), now, &Entry::Release { hold, by: "expiry" }).await?;
        }
        Ok(findings)
    }
}
