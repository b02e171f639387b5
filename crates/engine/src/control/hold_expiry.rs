//! What each sweep checks about the controls themselves: that the policy is good, and which holds are ending.

use undrift_core::{
    failure::Result,
    model::{Finding, Outcome, Owner, OwnerKind, Rule},
    policy::{Controls, Hold},
    sweep::SweepCycle,
};
use undrift_platform::{
    clock::Clock,
    store::{Claim, Entry},
};

use super::Control;

impl Control {
    pub async fn review_holds_and_policy(&self, controls: &Controls, clock: Clock) -> Result<Vec<Finding>> {
        let reviewer = Owner::new(OwnerKind::CLUSTER, "control", &self.settings.cluster);
        let Some(mut lock) = self.store.lock(&reviewer, Claim::Yield, clock).await? else { return Ok(Vec::new()) };
        let findings = self.review(&reviewer, controls, clock).await;
        lock.release().await?;
        findings
    }

    async fn review(&self, reviewer: &Owner, controls: &Controls, clock: Clock) -> Result<Vec<Finding>> {
        let state = self.store.control_state().await?;
        let (name, now) = (&self.settings.cluster, clock.now());
        let cluster = Owner::cluster(name);

        let bad_policy = controls.policy.as_ref().err();
        let bad_policy =
            bad_policy.map(|bad| Finding::about_owner(&cluster, bad.outcome(), bad).with_rule(Rule::BAD_POLICY));
        let ending: Vec<&Hold> =
            controls.holds.iter().filter(|hold| hold.is_near_expiry(self.settings.sweep_interval, now)).collect();
        let warnings = ending.iter().map(|hold| {
            let reason = format!(
                "{hold} expires at {:.0}; undrift then reverts the drift that is left, except for traffic moves",
                hold.until
            );
            Finding::about_owner(&hold.scope.owner(name), Outcome::Held, reason).with_rule(Rule::EXPIRING_HOLD)
        });
        let findings: Vec<Finding> = bad_policy.into_iter().chain(warnings).collect();
        self.store.enqueue_once(reviewer, &cluster, now, &findings, &self.settings.channels()).await?;

        // Only after the warning is queued, since `warned_at` lets a hold end.
        for hold in ending.into_iter().filter(|hold| hold.warned_at.is_none()) {
            self.store.replace_hold(hold, Some(&Hold { warned_at: Some(now), ..hold.clone() })).await?;
        }
        let cycles: Option<Vec<&SweepCycle>> =
            self.repairing_domains.iter().map(|domain| state.cycles.get(*domain)).collect();
        let is_removable = |hold: &&Hold| {
            let found_nothing = |cycle: &&SweepCycle| {
                hold.is_removable_by_sweep(cycle.started_at) && !cycle.holds_in_use.contains(&hold.scope)
            };
            cycles.as_ref().is_some_and(|cycles| cycles.iter().all(found_nothing))
        };
        for hold in controls.holds.iter().filter(is_removable) {
            self.store.replace_hold(hold, None).await?;
            let entry = Entry::Release { hold: hold.clone(), by: "expiry".to_owned() };
            self.store.journal(&hold.scope.owner(name), now, entry).await?;
        }
        Ok(findings)
    }
}
