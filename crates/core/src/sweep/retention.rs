//! How far back the journal is whole. An entry expires by the retention that was set when it was written.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// That of the releases without `HistoryDays`.
const FIRST_RETENTION: Duration = Duration::from_hours(90 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetentionHistory {
    /// The first sweep of a release that records gaps and the facts for a forecast.
    pub recorded_since: Timestamp,
    current: Duration,
    /// Each with the time at which it ended.
    earlier: Vec<(Duration, Timestamp)>,
}

impl RetentionHistory {
    /// `stored`, now that `current` is set. If none is stored and the table `was_swept`, an earlier release wrote it.
    pub fn with(stored: Option<&Self>, was_swept: bool, current: Duration, now: Timestamp) -> Self {
        let earlier = Vec::from_iter(was_swept.then_some((FIRST_RETENTION, now)));
        let first = || Self { recorded_since: now, current, earlier };
        let mut history = stored.cloned().unwrap_or_else(first);
        if history.current != current {
            history.earlier.push((std::mem::replace(&mut history.current, current), now));
        }
        history
    }

    /// Entries from before this may have expired.
    pub fn whole_since(&self, now: Timestamp) -> Timestamp {
        let limits = self.earlier.iter().map(|(retention, ended_at)| (now - *retention).min(*ended_at));
        limits.fold(now - self.current, Timestamp::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_retention_brings_nothing_back() {
        let (now, day): (Timestamp, _) = ("2027-01-01T00:00:00Z".parse().unwrap(), Duration::from_hours(24));
        let days_kept = |settings: &[(u32, u32)]| {
            let set = |stored: Option<_>, (days, ago): &(u32, u32)| {
                Some(RetentionHistory::with(stored.as_ref(), true, day * *days, now - day * *ago))
            };
            now.duration_since(settings.iter().fold(None, set).unwrap().whole_since(now)).as_hours() / 24
        };
        assert_eq!([[(400, 10)], [(400, 200)], [(400, 500)], [(30, 10)]].map(|it| days_kept(&it)), [90, 200, 400, 30]);
        assert_eq!([days_kept(&[(30, 365), (400, 1)]), days_kept(&[(30, 365), (400, 50)])], [30, 50]);
        assert_eq!(RetentionHistory::with(None, false, day * 400, now).whole_since(now), now - day * 400);
    }
}
