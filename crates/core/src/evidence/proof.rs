//! Whether a difference is a hand change, and not the controller's backlog or our own misreading of the controller.

use std::time::Duration;

use super::Comparison;

/// Long enough for the controller to catch up with a pod that came or went.
const CHURN_GAP: Duration = Duration::from_secs(5);
/// How long after it takes up a spec the controller is assumed to be still applying it.
const CONTROLLER_PASS: Duration = Duration::from_secs(3);

/// What is known about how a drift came to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    pub comparison: Comparison,
    /// Why desired state may not be what the controller builds or has built. `None` if it can be relied on.
    pub doubt: Option<&'a str>,
    /// A journalled change by someone else accounts for it.
    pub explained: bool,
    /// That change came before we first saw the value, so it did not merely repeat it.
    pub was_set_by_the_change: bool,
    /// It is part of a repair that we have already begun.
    pub under_way: bool,
    /// It is something that a resource which we are rebuilding does not have yet.
    pub is_left_to_rebuild: bool,
    /// Our model of the controller does not matter: we wrote the live value, or remembered the desired one.
    pub is_own: bool,
    /// The event history shows that a controller's role set the live value.
    pub set_by_controller: bool,
    pub opted_in: bool,
    pub churns: bool,
    /// Since the first of the earlier observations in a row that saw it, if there was one.
    pub seen_for: Option<Duration>,
    /// Since the controller last started a pass on the owner.
    pub controller_idle_for: Option<Duration>,
}

impl Evidence<'_> {
    /// Why the evidence does not allow a write, if it does not.
    pub(crate) fn objection(&self) -> Option<String> {
        const UNPROVEN: &str = "it may predate undrift, or the controller may not have applied the spec";
        let reason = match (self.comparison, self.doubt) {
            _ if self.is_own || (self.opted_in && self.doubt.is_none()) => return None,
            (_, Some(_)) if self.set_by_controller => "CloudTrail shows that the controller set it",
            (Comparison::AwsMoved, _) | (Comparison::BothMoved, None) => return None,
            (Comparison::ControllerMayHaveMovedIt, _) if self.explained || self.is_left_to_rebuild => return None,
            (Comparison::StillInDoubt, _) if self.was_set_by_the_change => return None,
            (Comparison::NeverSeen, None) if self.explained => return None,

            (Comparison::ControllerMayHaveMovedIt | Comparison::StillInDoubt, _) => {
                "no change explains it, and it may be the controller's work"
            }
            (Comparison::AsLastSeen, _) => &format!("AWS holds what undrift last saw there: {UNPROVEN}"),
            (Comparison::BothMoved, Some(_)) => "undrift has not seen it agree with this spec beside this controller",
            (Comparison::NeverSeen, None) => {
                &format!("undrift has never seen it, and no change explains it: {UNPROVEN}")
            }
            (Comparison::NeverSeen, Some(_)) => "undrift has never seen it as declared",
            (Comparison::NeverExisted, _) => {
                "undrift has never seen it exist, and makes again only what it has seen; the controller may not \
                 have built it"
            }
        };
        Some(self.doubt.map_or_else(|| reason.to_owned(), |doubt| format!("{reason} ({doubt})")))
    }

    pub fn suffices(&self) -> bool {
        self.objection().is_none()
    }

    /// How long to wait before another observation, if one is needed.
    pub(crate) fn wait(&self) -> Option<Duration> {
        let has_agreed = matches!(self.comparison, Comparison::AwsMoved | Comparison::ControllerMayHaveMovedIt);
        if self.under_way || (self.explained && has_agreed) {
            return None;
        }
        let seen_for = self.seen_for.unwrap_or_default();
        // A controller that has just started a pass may be about to fix this drift.
        let for_controller = self.controller_idle_for.map(|idle| CONTROLLER_PASS.saturating_sub(idle.max(seen_for)));
        let for_churn = (self.churns && !self.explained).then(|| CHURN_GAP.saturating_sub(seen_for));
        let wait = for_controller.max(for_churn).unwrap_or_default();
        let is_unconfirmed = !self.explained && self.seen_for.is_none();
        (is_unconfirmed || !wait.is_zero()).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::{Comparison::*, *};

    #[test]
    fn a_write_needs_agreement_or_else_a_tested_release() {
        // Beside a tested release and then an untested one: with no change, with one, and as part of a rebuild.
        for (comparison, expected) in [
            (AwsMoved, [[true, true, true], [true, true, true]]),
            (ControllerMayHaveMovedIt, [[false, true, true], [false, true, true]]),
            (StillInDoubt, [[false, false, false], [false, false, false]]),
            (AsLastSeen, [[false, false, false], [false, false, false]]),
            (BothMoved, [[true, true, true], [false, false, false]]),
            (NeverSeen, [[false, true, false], [false, false, false]]),
            (NeverExisted, [[false, false, false], [false, false, false]]),
        ] {
            let allowed = [None, Some("untested")].map(|doubt| {
                [(false, false), (true, false), (false, true)].map(|(explained, is_left_to_rebuild)| {
                    Evidence { comparison, doubt, explained, is_left_to_rebuild, ..Evidence::default() }.suffices()
                })
            });
            assert_eq!(allowed, expected, "{comparison:?}");
        }
    }

    #[test]
    fn opting_in_does_not_stand_in_for_a_tested_release() {
        let older = Evidence { comparison: AsLastSeen, ..Evidence::default() };
        let untested = Evidence { doubt: Some("v9 is untested"), ..older };
        assert!(Evidence { opted_in: true, ..older }.suffices());
        assert!(Evidence { opted_in: true, ..untested }.objection().unwrap().ends_with("(v9 is untested)"));
        assert!(Evidence { is_own: true, ..untested }.suffices());
    }

    #[test]
    fn unexplained_drift_needs_a_second_observation_and_a_busy_controller_is_given_time() {
        let (none, seconds) = (Evidence::default(), |count| Some(Duration::from_secs(count)));
        let agreed = Evidence { comparison: AwsMoved, ..none };
        for (evidence, wait) in [
            (Evidence { explained: true, ..none }, None),
            (Evidence { explained: true, churns: true, ..none }, None),
            (Evidence { under_way: true, controller_idle_for: seconds(0), ..none }, None),
            (agreed, seconds(0)),
            (Evidence { seen_for: seconds(0), ..agreed }, None),
            (Evidence { churns: true, ..agreed }, seconds(5)),
            (Evidence { churns: true, seen_for: seconds(2), ..agreed }, seconds(3)),
            (Evidence { churns: true, seen_for: seconds(5), ..agreed }, None),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..none }, seconds(2)),
            (Evidence { explained: true, controller_idle_for: seconds(1), comparison: BothMoved, ..none }, seconds(2)),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..agreed }, None),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(1), ..agreed }, seconds(2)),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(3), ..agreed }, None),
        ] {
            assert_eq!(evidence.wait(), wait, "{evidence:?}");
        }
    }
}
