//! Whether a difference is a hand change, and not the controller's backlog or our own mistake.

use std::time::Duration;

/// Long enough for the controller to catch up with a pod that came or went.
const CHURN_GAP: Duration = Duration::from_secs(5);
/// How long after it takes up a spec the controller is assumed to be still applying it.
const CONTROLLER_PASS: Duration = Duration::from_secs(3);

/// What is known about how a drift came to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// A journalled change by someone else accounts for it.
    pub explained: bool,
    /// It is part of a repair that we have already begun.
    pub under_way: bool,
    /// The owner was once in sync with this same desired state.
    pub baseline: bool,
    pub opted_in: bool,
    pub churns: bool,
    /// Since the first of the earlier looks in a row that saw it, if there was one.
    pub seen_for: Option<Duration>,
    /// Since the controller last started a pass on the owner.
    pub controller_idle_for: Option<Duration>,
}

impl Evidence {
    pub(super) fn suffices(&self) -> bool {
        self.explained || self.under_way || self.baseline || self.opted_in
    }

    /// How long until another look could tell more, if one is needed.
    pub(super) fn wait(&self) -> Option<Duration> {
        if self.under_way || (self.explained && self.baseline) {
            return None;
        }
        let seen_for = self.seen_for.unwrap_or_default();
        // A controller that has just woken may be on its way to this very drift.
        let for_controller = self.controller_idle_for.map(|idle| CONTROLLER_PASS.saturating_sub(idle.max(seen_for)));
        let for_churn = (self.churns && !self.explained).then(|| CHURN_GAP.saturating_sub(seen_for));
        let wait = for_controller.max(for_churn).unwrap_or_default();
        let lacks_second_look = !self.explained && self.seen_for.is_none();
        (lacks_second_look || !wait.is_zero()).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_change_it_takes_a_second_look_and_a_busy_controller_is_given_time() {
        let (none, seconds) = (Evidence::default(), |count| Some(Duration::from_secs(count)));
        let baseline = Evidence { baseline: true, ..none };
        for (evidence, wait) in [
            (Evidence { explained: true, ..none }, None),
            (Evidence { explained: true, churns: true, ..none }, None),
            (Evidence { under_way: true, controller_idle_for: seconds(0), ..none }, None),
            (baseline, seconds(0)),
            (Evidence { seen_for: seconds(0), ..baseline }, None),
            (Evidence { churns: true, ..baseline }, seconds(5)),
            (Evidence { churns: true, seen_for: seconds(2), ..baseline }, seconds(3)),
            (Evidence { churns: true, seen_for: seconds(5), ..baseline }, None),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..none }, seconds(2)),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..baseline }, None),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(1), ..baseline }, seconds(2)),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(3), ..baseline }, None),
        ] {
            assert_eq!(evidence.wait(), wait, "{evidence:?}");
        }
    }
}
