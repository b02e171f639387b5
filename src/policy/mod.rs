//! Decides whether one drift may be repaired. Pure: time is passed in.

use std::{str::FromStr, time::Duration};

/// Long enough for the controller to catch up with a pod that came or went.
const CHURN_GAP: Duration = Duration::from_secs(5);
/// How long after it takes up a spec the controller is assumed to be still applying it.
const CONTROLLER_PASS: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Audit,
    Enforce,
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "audit" => Ok(Self::Audit),
            "enforce" => Ok(Self::Enforce),
            _ => Err(()),
        }
    }
}

/// What is known about how a drift came to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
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
    /// Why nothing may be written for this owner at all.
    pub report_only: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Repair,
    LookAgain { after: Duration },
    Report(String),
}

pub fn decide(evidence: &Evidence, mode: Mode) -> Verdict {
    if let Some(after) = wait_for(evidence) {
        return Verdict::LookAgain { after };
    }
    if !(evidence.explained || evidence.under_way || evidence.baseline || evidence.opted_in) {
        return Verdict::Report(
            "no change explains it, and undrift has never seen this spec in sync: the drift may \
             predate undrift, or the controller may not have applied the spec yet"
                .to_owned(),
        );
    }
    match (evidence.report_only, mode) {
        (Some(reason), _) => Verdict::Report(reason.to_owned()),
        (None, Mode::Audit) => Verdict::Report("audit mode: enforce mode would repair it".to_owned()),
        (None, Mode::Enforce) => Verdict::Repair,
    }
}

fn wait_for(evidence: &Evidence) -> Option<Duration> {
    if evidence.under_way || (evidence.explained && evidence.baseline) {
        return None;
    }
    let seen_for = evidence.seen_for.unwrap_or_default();
    // A controller that has just woken may be on its way to this very drift.
    let for_controller = evidence.controller_idle_for.map(|idle| CONTROLLER_PASS.saturating_sub(idle.max(seen_for)));
    let for_churn = (evidence.churns && !evidence.explained).then(|| CHURN_GAP.saturating_sub(seen_for));
    let wait = for_controller.max(for_churn).unwrap_or_default();
    let lacks_second_look = !evidence.explained && evidence.seen_for.is_none();
    (lacks_second_look || !wait.is_zero()).then_some(wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Evidence = Evidence {
        explained: false,
        under_way: false,
        baseline: false,
        opted_in: false,
        churns: false,
        seen_for: None,
        controller_idle_for: None,
        report_only: None,
    };

    fn seconds(count: u64) -> Option<Duration> {
        Some(Duration::from_secs(count))
    }

    fn again_in(count: u64) -> Verdict {
        Verdict::LookAgain { after: Duration::from_secs(count) }
    }

    #[test]
    fn a_write_needs_a_change_or_a_baseline_and_a_second_look() {
        let baseline = Evidence { baseline: true, ..NONE };
        for (evidence, verdict) in [
            (Evidence { explained: true, ..NONE }, Verdict::Repair),
            (Evidence { explained: true, churns: true, ..NONE }, Verdict::Repair),
            (Evidence { under_way: true, controller_idle_for: seconds(0), ..NONE }, Verdict::Repair),
            (baseline, again_in(0)),
            (Evidence { seen_for: seconds(0), ..baseline }, Verdict::Repair),
            (Evidence { churns: true, ..baseline }, again_in(5)),
            (Evidence { churns: true, seen_for: seconds(2), ..baseline }, again_in(3)),
            (Evidence { churns: true, seen_for: seconds(5), ..baseline }, Verdict::Repair),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..NONE }, again_in(2)),
            (Evidence { explained: true, controller_idle_for: seconds(1), ..baseline }, Verdict::Repair),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(1), ..baseline }, again_in(2)),
            (Evidence { controller_idle_for: seconds(0), seen_for: seconds(3), ..baseline }, Verdict::Repair),
        ] {
            assert_eq!(decide(&evidence, Mode::Enforce), verdict, "{evidence:?}");
        }
    }

    #[test]
    fn drift_without_evidence_is_reported_however_long_it_stands() {
        let verdict = decide(&Evidence { seen_for: seconds(3600), ..NONE }, Mode::Enforce);
        assert!(matches!(verdict, Verdict::Report(reason) if reason.contains("never seen")));
    }

    #[test]
    fn no_evidence_outweighs_audit_mode_or_a_stopped_controller() {
        let all = Evidence { explained: true, under_way: true, baseline: true, opted_in: true, ..NONE };
        assert!(matches!(decide(&all, Mode::Audit), Verdict::Report(_)));
        let stopped = Evidence { report_only: Some("stopped"), ..all };
        assert_eq!(decide(&stopped, Mode::Enforce), Verdict::Report("stopped".to_owned()));
    }
}
