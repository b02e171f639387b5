//! Stops repairs when many owners have unexplained drift: that suggests our own mistake, or a controller upgrade.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::document::MassDriftLimits;
use crate::model::Owner;

/// The chance that a sample passes for clean although the share of owners with drift is at the limit.
const ACCEPTED_RISK: f64 = 0.001;

/// What a sweep has seen, over all of its invocations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub read: usize,
    pub showing: BTreeSet<Owner>,
}

impl Tally {
    /// Whether reading the `unread` owners too could not show mass drift, or is most unlikely to. `sample` is how
    /// many of those read were taken by chance.
    pub fn rules_out(&self, limits: MassDriftLimits, sample: usize, unread: usize) -> bool {
        let showing = self.showing.len();
        !limits.is_exceeded_by(showing + unread, self.read + unread)
            || chance_of_at_most(showing, sample, f64::from(limits.percent) / 100.0) < ACCEPTED_RISK
    }
}

impl MassDriftLimits {
    fn is_exceeded_by(self, showing: usize, read: usize) -> bool {
        showing > self.owners && showing * 100 > read * usize::from(self.percent)
    }
}

/// The binomial distribution: the chance that a sample of `read` owners has so few with drift, if `share` of all do.
fn chance_of_at_most(showing: usize, read: usize, share: f64) -> f64 {
    // In logarithms, since the first terms of a large sample are too small for an f64.
    let mut term = read as f64 * (1.0 - share).ln();
    let mut chance = term.exp();
    for count in 1..=showing.min(read) {
        term += ((read - count + 1) as f64 / count as f64 * share / (1.0 - share)).ln();
        chance += term.exp();
    }
    chance
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub since: Timestamp,
    /// As it was when repairs stopped.
    pub cause: String,
    /// Those that still show the drift. Once the stop is cleared, they do not count towards another.
    pub owners: BTreeSet<Owner>,
    pub cleared_by: Option<String>,
}

impl Stop {
    /// `is_resolved` says whether an owner is known to have no unexplained drift any more.
    pub fn after(
        earlier: Option<Self>,
        tally: &Tally,
        is_resolved: impl Fn(&Owner) -> bool,
        limits: MassDriftLimits,
        now: Timestamp,
    ) -> Option<Self> {
        let known = earlier.as_ref().map(|stop| stop.owners.clone()).unwrap_or_default();
        let fresh = &tally.showing - &known;
        let remaining: BTreeSet<Owner> = known.into_iter().filter(|owner| !is_resolved(owner)).collect();
        let is_mass = limits.is_exceeded_by(fresh.len(), tally.read);
        match earlier {
            Some(stop) if stop.cleared_by.is_none() && !remaining.is_empty() => {
                Some(Self { owners: &remaining | &fresh, ..stop })
            }
            _ if is_mass => {
                let cause = format!("{} of {} owners had drift that no change explains", fresh.len(), tally.read);
                Some(Self { since: now, cause, owners: &remaining | &fresh, cleared_by: None })
            }
            Some(stop) if !remaining.is_empty() => Some(Self { owners: remaining, ..stop }),
            _ => None,
        }
    }

    pub fn reason(&self) -> String {
        format!(
            "{} at {:.0}, so repairs of such drift have stopped until it is gone or a person clears the stop",
            self.cause, self.since
        )
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn sweep(earlier: Option<Stop>, showing: Range<usize>, read: usize) -> Option<Stop> {
        let showing: BTreeSet<Owner> = showing.map(|n| format!("httproute/a/{n}").parse().unwrap()).collect();
        let tally = Tally { read, showing: showing.clone() };
        Stop::after(earlier, &tally, |owner| !showing.contains(owner), MassDriftLimits::default(), Timestamp::MIN)
    }

    fn is_stopped(stop: &Option<Stop>) -> bool {
        stop.as_ref().is_some_and(|stop| stop.cleared_by.is_none())
    }

    #[test]
    fn it_takes_more_than_a_tenth_and_more_than_five() {
        for (showing, read, expected) in
            [(5, 5, false), (6, 59, true), (6, 60, false), (10, 100, false), (11, 100, true)]
        {
            assert_eq!(is_stopped(&sweep(None, 0..showing, read)), expected, "{showing} of {read}");
        }
    }

    #[test]
    fn it_is_ruled_out_by_a_large_enough_sample_or_by_too_few_owners_left() {
        for (showing, read, unread, percent, expected) in [
            (1, 88, 1900, 10, false),
            (1, 89, 1900, 10, true),
            (2, 107, 1900, 10, false),
            (2, 108, 1900, 10, true),
            (1, 10, 4, 10, true),
            (1, 10, 5, 10, false),
            (1000, 10_000, 5000, 10, false),
            (800, 10_000, 5000, 10, true),
            (6, 1000, 1, 0, false),
            (25, 25, 1900, 100, true),
        ] {
            let showing = (0..showing).map(|n| format!("httproute/a/{n}").parse().unwrap()).collect();
            let limits = MassDriftLimits { percent, ..MassDriftLimits::default() };
            assert_eq!(
                Tally { read, showing }.rules_out(limits, read, unread),
                expected,
                "{read} read, {unread} unread"
            );
        }
    }

    #[test]
    fn it_lasts_until_the_last_of_the_drift_is_gone() {
        let stop = sweep(sweep(None, 0..20, 100), 19..20, 100);
        assert!(is_stopped(&stop));
        assert_eq!(sweep(stop, 50..52, 100), None);
    }

    #[test]
    fn clearing_it_accepts_that_drift_and_no_other() {
        let cleared = sweep(None, 0..20, 100).map(|stop| Stop { cleared_by: Some("me".to_owned()), ..stop });
        assert!(!is_stopped(&sweep(cleared.clone(), 0..25, 100)));
        assert!(is_stopped(&sweep(cleared.clone(), 0..40, 100)));
        assert!(is_stopped(&sweep(sweep(cleared, 0..0, 100), 0..20, 100)));
    }
}
