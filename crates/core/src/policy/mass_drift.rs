//! Stops repairs when many owners have unexplained drift: that suggests our own mistake, or a controller upgrade.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::document::MassDriftLimits;
use crate::model::Owner;

/// What a sweep has seen, over all of its invocations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub read: usize,
    pub showing: BTreeSet<Owner>,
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
        let is_mass = fresh.len() > limits.owners && fresh.len() * 100 > tally.read * usize::from(limits.percent);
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
