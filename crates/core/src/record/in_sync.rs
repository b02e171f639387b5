//! When an owner was last found in sync, and what that says about a change whose event comes afterwards.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    model::Change,
    time::{CLOCK_SKEW, elapsed},
};

/// CloudTrail gives no fractions.
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InSyncTimes {
    /// The start of the last observation that left nothing to repair.
    in_sync_at: Option<Timestamp>,
    /// The same, for observations that read every tag.
    tags_in_sync_at: Option<Timestamp>,
    /// The same, for an event's observation that found nothing to do, or only repeated the one before.
    idle_at: Option<Timestamp>,
}

impl InSyncTimes {
    pub fn found_in_sync(&mut self, began: Timestamp, read_every_tag: bool, was_idle: bool) {
        self.in_sync_at = Some(began);
        self.tags_in_sync_at = read_every_tag.then_some(began).or(self.tags_in_sync_at);
        self.idle_at = was_idle.then_some(began);
    }

    /// Whether an observation that clearly came after `change` found the owner in sync.
    pub fn was_in_sync_after(&self, change: &Change) -> bool {
        self.latest_for(change).is_some_and(|observed_at| change.at + CLOCK_SKEW < observed_at)
    }

    /// How long to delay a check for `changes`, if the last observation was idle and has most likely seen them all.
    pub fn debounce(&self, changes: &[Change], now: Timestamp) -> Duration {
        let until = |change: &Change| {
            let observed_at = self.latest_for(change).filter(|at| Some(*at) == self.idle_at && change.at <= *at)?;
            Some(if observed_at < change.at + SECOND { change.at + SECOND } else { observed_at + CLOCK_SKEW })
        };
        changes.iter().map(until).min().flatten().map(|until| elapsed(now, until)).unwrap_or_default()
    }

    fn latest_for(&self, change: &Change) -> Option<Timestamp> {
        if change.is_retagging() { self.tags_in_sync_at } else { self.in_sync_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    fn change(operation: &str, second: i64) -> Change {
        Change { at: at(second * 1000), operation: operation.to_owned(), ..Change::default() }
    }

    #[test]
    fn an_observation_that_skipped_tags_says_nothing_about_a_change_to_them() {
        let mut times = InSyncTimes::default();
        times.found_in_sync(at(20_000), true, false);
        times.found_in_sync(at(60_000), false, false);
        let changes = [change("UpdateRule", 30), change("UpdateRule", 55), change("UntagResource", 30)];
        assert_eq!(changes.map(|change| times.was_in_sync_after(&change)), [true, false, false]);
        assert!(times.was_in_sync_after(&change("UntagResource", 5)));
    }

    #[test]
    fn only_changes_that_an_idle_observation_has_most_likely_seen_are_delayed() {
        let debounce = |was_idle, seconds: &[i64]| {
            let mut times = InSyncTimes::default();
            times.found_in_sync(at(20_400), true, was_idle);
            times.debounce(&Vec::from_iter(seconds.iter().map(|it| change("UpdateRule", *it))), at(20_500)).as_millis()
        };
        assert_eq!([debounce(true, &[18, 19]), debounce(true, &[19, 20]), debounce(true, &[19, 21])], [9_900, 500, 0]);
        assert_eq!([debounce(false, &[19]), debounce(true, &[])], [0, 0]);
    }
}
