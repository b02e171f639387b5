//! How far the ticks have read CloudTrail's event history.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{digest, model::Change, time::MAX_HISTORY_LAG};

/// Ticks may be hours apart, or switched off for a while.
pub const HISTORY_LOOKBACK: Duration = Duration::from_hours(25);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryPosition {
    /// Where the next lookup starts.
    from: Timestamp,
    /// The changes since then that have been dealt with: a digest of each one's id, and its time.
    handled: BTreeMap<String, Timestamp>,
}

impl HistoryPosition {
    pub fn new(from: Timestamp) -> Self {
        Self { from, handled: BTreeMap::new() }
    }

    pub fn start(&self, now: Timestamp) -> Timestamp {
        self.from.max(now - HISTORY_LOOKBACK)
    }

    pub fn has_handled(&self, change: &Change) -> bool {
        self.handled.contains_key(&digest::short(&change.id))
    }

    pub fn note_handled(&mut self, change: &Change) {
        self.handled.insert(digest::short(&change.id), change.at);
    }

    /// The next lookup overlaps the one that began at `read_at`, since a call takes some minutes to appear.
    pub fn advance(&mut self, read_at: Timestamp) {
        let from = self.from.max(read_at - MAX_HISTORY_LAG);
        // A lookup starts at a whole second.
        self.handled.retain(|_, at| at.as_second() >= from.as_second());
        self.from = from;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_mins(minute)
    }

    #[test]
    fn lookups_overlap_and_a_change_is_remembered_for_as_long_as_it_can_come_again() {
        let change = Change { id: "a".to_owned(), at: at(102), ..Change::default() };
        let mut position = HistoryPosition::new(at(100));
        position.note_handled(&change);
        let after = [105, 117, 120].map(|minute| {
            position.advance(at(minute));
            (position.start(at(minute)), position.has_handled(&change))
        });
        assert_eq!(after, [(at(100), true), (at(102), true), (at(105), false)]);
        assert_eq!(position.start(at(9000)), at(9000 - 25 * 60));
    }
}
