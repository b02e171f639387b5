//! Chooses the owners that one sweep reads, and their order.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{LastReads, ReadResult, last_reads::LastRead};
use crate::{digest, model::Owner, time::elapsed};

const FEWEST_OWNERS_PER_TICK: usize = 25;
/// A new report may be the controller's backlog, or a change that the event history does not have yet.
const REPORTS_ARE_CHECKED_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug)]
pub struct TickSchedule {
    /// The time between two ticks.
    pub interval: Duration,
    /// Drift that no record tells of is repaired within this time.
    pub full_sweep: Duration,
    /// How many share the tick, and its call-rate cap.
    pub clusters: usize,
}

/// Owners that have waited equally long are shuffled, so that they are a fair sample for the mass-drift stop.
#[derive(Debug, Default)]
pub struct Selection {
    pub due: Vec<Owner>,
    /// Those of `due` that are read out of turn. They are no part of that sample.
    pub out_of_turn: BTreeSet<Owner>,
    /// These are read only if mass drift has to be ruled out.
    pub others: Vec<Owner>,
}

impl Selection {
    /// For a sweep of everything. One that is resumed skips the owners that have been read since `done_since`.
    pub fn everything<'o>(
        listed: impl Iterator<Item = &'o Owner>,
        reads: &LastReads,
        done_since: Option<Timestamp>,
    ) -> Self {
        let is_done = |owner| done_since.zip(reads.0.get(owner)).is_some_and(|(since, read)| read.at >= since);
        let mut due = Vec::from_iter(listed.filter(|owner| !is_done(*owner)).cloned());
        due.sort_by_cached_key(digest::bytes);
        Self { due, ..Self::default() }
    }

    /// For a tick that resumes a sweep, which would otherwise let the alarms of unfinished owners lapse. It takes only
    /// a few, so that the sweep still ends.
    pub fn with_unfinished(mut self, reads: &LastReads, requested: &BTreeSet<Owner>) -> Self {
        let is_urgent = |(owner, read): &(&Owner, &LastRead)| {
            (requested.contains(owner) || read.result >= ReadResult::Unfinished) && !self.due.contains(owner)
        };
        let mut urgent = Vec::from_iter(reads.0.iter().filter(is_urgent));
        urgent.sort_by_key(|(_, read)| read.at);
        self.out_of_turn = urgent.into_iter().take(FEWEST_OWNERS_PER_TICK).map(|(owner, _)| owner.clone()).collect();
        self.due.splice(..0, self.out_of_turn.iter().cloned());
        self
    }

    /// `listed` has each owner's spec version. The `requested` are read whatever their last read found.
    pub fn for_tick(
        listed: &BTreeMap<Owner, String>,
        reads: &LastReads,
        requested: &BTreeSet<Owner>,
        schedule: TickSchedule,
        now: Timestamp,
    ) -> Self {
        let mut owners = Vec::from_iter(listed.iter().map(|(owner, spec)| (owner, spec, reads.0.get(owner))));
        owners.sort_by_cached_key(|(owner, _, read)| (read.map(|it| it.at), digest::bytes(owner)));
        let never_read = owners.iter().filter(|(_, _, read)| read.is_none()).count();
        let (mut selection, longest_waiting) = (Self::default(), never_read + schedule.share_of(listed.len()));
        for (position, (owner, spec, read)) in owners.into_iter().enumerate() {
            let is_in_turn = read.is_some_and(|read| position < longest_waiting || schedule.cannot_wait(read, now));
            if !is_in_turn && (requested.contains(owner) || read.is_none_or(|read| is_out_of_date(read, spec, now))) {
                selection.out_of_turn.insert(owner.clone());
            }
            let is_due = is_in_turn || selection.out_of_turn.contains(owner);
            if is_due { &mut selection.due } else { &mut selection.others }.push(owner.clone());
        }
        selection
    }
}

fn is_out_of_date(read: &LastRead, spec: &str, now: Timestamp) -> bool {
    let is_newly_reported = read.reported_since.is_some_and(|since| elapsed(since, now) < REPORTS_ARE_CHECKED_FOR);
    read.spec != spec || is_newly_reported || read.result >= ReadResult::Unfinished
}

impl TickSchedule {
    /// One tick of each round is left for the jitter, the reads and the repair.
    fn share_of(self, owners: usize) -> usize {
        let ticks = (self.full_sweep.div_duration_f64(self.interval) as usize).saturating_sub(1).max(1);
        owners.div_ceil(ticks).max(FEWEST_OWNERS_PER_TICK.div_ceil(self.clusters))
    }

    fn cannot_wait(self, read: &LastRead, now: Timestamp) -> bool {
        elapsed(read.at, now) + self.interval.mul_f64(1.5) >= self.full_sweep
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULTS: TickSchedule =
        TickSchedule { interval: Duration::from_mins(5), full_sweep: Duration::from_mins(60), clusters: 1 };

    struct Estate {
        listed: BTreeMap<Owner, String>,
        reads: LastReads,
    }

    fn at(minute: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_mins(minute)
    }

    fn owner(number: usize) -> Owner {
        format!("httproute/team-{}/route-{number}", number / 100).parse().unwrap()
    }

    impl Estate {
        fn read_at_minute_0(owners: usize) -> Self {
            let listed = (0..owners).map(|number| (owner(number), "v1".to_owned())).collect();
            let mut estate = Self { listed, reads: LastReads::default() };
            assert_eq!(estate.tick(DEFAULTS, 0).len(), owners);
            estate
        }

        fn due(&self, requested: &[Owner], schedule: TickSchedule, minute: u64) -> Vec<Owner> {
            let requested = requested.iter().cloned().collect();
            Selection::for_tick(&self.listed, &self.reads, &requested, schedule, at(minute)).due
        }

        fn tick(&mut self, schedule: TickSchedule, minute: u64) -> Vec<Owner> {
            let due = self.due(&[], schedule, minute);
            due.iter().for_each(|it| self.reads.note(it, at(minute), &self.listed[it], ReadResult::InSync));
            due
        }
    }

    #[test]
    fn ticks_share_the_owners_evenly_and_read_each_in_time() {
        for (owners, interval, full, per_tick) in [
            (10, 5, 60, 10),
            (200, 5, 60, 25),
            (2000, 5, 60, 182),
            (2000, 1, 60, 34),
            (300, 7, 60, 43),
            (99, 40, 60, 99),
        ] {
            let schedule = TickSchedule {
                interval: Duration::from_mins(interval),
                full_sweep: Duration::from_mins(full),
                clusters: 1,
            };
            let mut estate = Estate::read_at_minute_0(owners);
            for minute in (1..25).map(|tick| tick * interval) {
                let oldest = estate.reads.cycle(owners, &[], at(minute)).unwrap().started_at;
                assert!(elapsed(oldest, at(minute)) <= Duration::from_mins((full - interval).max(interval)));
                assert_eq!(estate.tick(schedule, minute).len(), per_tick, "{owners} owners at minute {minute}");
            }
        }
    }

    #[test]
    fn ticks_that_did_not_run_are_made_up_for() {
        assert_eq!(Estate::read_at_minute_0(200).tick(DEFAULTS, 55).len(), 200);
    }

    #[test]
    fn owners_that_are_new_changed_requested_or_unfinished_come_on_top_of_the_share() {
        let mut estate = Estate::read_at_minute_0(200);
        let [changed, requested, held, unknown, ..] = &estate.tick(DEFAULTS, 5)[..] else { unreachable!() };
        estate.listed.extend([(owner(999), "v1".to_owned()), (changed.clone(), "v2".to_owned())]);
        estate.reads.note(held, at(5), "v1", ReadResult::Unfinished);
        estate.reads.note(unknown, at(5), "v1", ReadResult::Unknown);
        let due = estate.due(std::slice::from_ref(requested), DEFAULTS, 10);
        assert!([&owner(999), changed, requested, held, unknown].iter().all(|it| due.contains(it)));
        assert_eq!(due.len(), 25 + 5);
        let selection = Selection::for_tick(&estate.listed, &estate.reads, &BTreeSet::new(), DEFAULTS, at(10));
        assert_eq!(selection.out_of_turn, [&owner(999), changed, held, unknown].into_iter().cloned().collect());

        let resumed = Selection::everything(estate.listed.keys(), &estate.reads, Some(at(5)));
        let first = resumed.with_unfinished(&estate.reads, &BTreeSet::from([requested.clone()])).due;
        assert_eq!(BTreeSet::from_iter(&first[..3]), BTreeSet::from([requested, held, unknown]));
    }

    #[test]
    fn reported_drift_is_read_by_every_tick_for_half_an_hour() {
        let (mut estate, reported) = (Estate::read_at_minute_0(200), owner(7));
        let was_due = [5, 10, 30, 35].map(|minute| {
            estate.reads.note(&reported, at(minute - 4), "v1", ReadResult::Reported);
            estate.due(&[], DEFAULTS, minute).contains(&reported)
        });
        assert_eq!(was_due, [true, true, true, false]);
    }

    #[test]
    fn a_resumed_sweep_skips_what_it_has_read_and_namespaces_are_mixed() {
        let mut estate = Estate::read_at_minute_0(300);
        estate.tick(DEFAULTS, 5);
        let due = |from| Selection::everything(estate.listed.keys(), &estate.reads, from).due;
        assert_eq!([due(None).len(), due(Some(at(5))).len(), due(Some(at(6))).len()], [300, 272, 300]);
        assert_eq!(BTreeSet::from_iter(due(None)[..25].iter().map(|it| it.namespace.clone())).len(), 3);
    }
}
