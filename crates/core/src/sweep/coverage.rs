//! The times in which sweeps did not read every owner as often as they should.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TickSchedule;
use crate::text::counted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Timestamp,
    pub to: Timestamp,
    pub cause: String,
}

impl Gap {
    /// If the owner that has waited longest was last read at `oldest_read`, and is overdue.
    pub fn of_overdue(oldest_read: Timestamp, schedule: TickSchedule, now: Timestamp) -> Option<Self> {
        // A tick may start late and take minutes, so one interval more is as planned.
        let from = oldest_read + schedule.full_sweep.max(schedule.interval);
        let cause = "sweeps did not read every owner within FullSweepMinutes".to_owned();
        (from + schedule.interval < now).then_some(Self { from, to: now, cause })
    }

    pub fn of_unknown(owners: usize, interval: Duration, now: Timestamp) -> Option<Self> {
        let cause = format!("{} could not be read", counted(owners, "owner"));
        (owners > 0).then(|| Self { from: now, to: now + interval, cause })
    }

    /// Each tick of an outage records a gap of its own. Those that are less than `apart` apart become one.
    pub fn joined(mut gaps: Vec<Self>, apart: Duration) -> Vec<Self> {
        gaps.sort_by_key(|gap| gap.from);
        gaps.dedup_by(|later, earlier| {
            let is_same_outage = later.from <= earlier.to + apart;
            if is_same_outage {
                earlier.to = earlier.to.max(later.to);
            }
            is_same_outage
        });
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    #[test]
    fn an_outage_is_one_gap_from_when_a_read_was_due_and_a_late_tick_is_none() {
        let interval = Duration::from_mins(5);
        let schedule = TickSchedule { interval, full_sweep: Duration::from_mins(60), clusters: 1 };
        let overdue = [64, 70, 75, 80].map(|now| Gap::of_overdue(at(0), schedule, at(now)));
        assert_eq!(overdue[0], None);
        let unknown = [(1, 84), (0, 120), (2, 200)].map(|(owners, now)| Gap::of_unknown(owners, interval, at(now)));
        let gaps = Gap::joined(overdue.into_iter().chain(unknown).flatten().collect(), interval);
        assert_eq!(Vec::from_iter(gaps.iter().map(|it| (it.from, it.to))), [(at(60), at(89)), (at(200), at(205))]);
    }
}
