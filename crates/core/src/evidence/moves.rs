//! The history of an owner's traffic moves, which tells a first move from one that someone has repeated.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    model::{Author, Change, Drift, Path, in_order},
    time::{CLOCK_SKEW, MAX_HISTORY_LAG, MAX_READ_LAG, elapsed},
};

/// Nobody notices a revert and sets the value again this soon.
const MIN_REACTION_TIME: Duration = Duration::from_secs(2);
/// Bounds the size of an owner's record. The oldest is dropped.
const MAX_MOVES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moves(Vec<Move>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Move {
    scope: Path,
    /// A digest of the value that took the traffic away.
    value: String,
    state: State,
    since: Timestamp,
    /// The id of the change that set the value.
    change: Option<String>,
    /// What it was before a write that may yet be refused.
    #[serde(skip)]
    before_the_write: Option<Box<Move>>,
    /// It was still there too soon after our write for anyone to have set it again.
    #[serde(skip)]
    survived_the_write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// Stored before the write is sent, so it may or may not have taken effect.
    Reverting,
    /// AWS has accepted the write.
    Written,
    /// An observation has found the value gone.
    Reverted,
    Held,
    Kept,
    /// Kept because a revert would send traffic nowhere, and people have been notified of that.
    KeptAtDeadEnd,
}

/// What happened to this same value before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Precedent {
    #[default]
    None,
    /// We reverted it, and it is back.
    Reverted,
    /// We have just reverted it, and the read may be lagging.
    JustReverted,
    /// We were stopped while reverting it, and cannot tell yet whether the write took effect.
    MaybeReverted,
    /// A hold covered it, or it was kept. If none does now, a person has released it.
    Protected { was_dead_end: bool },
}

/// How an observation left a traffic move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Held,
    Kept,
    KeptAtDeadEnd,
}

/// What is known of a move, besides its value.
pub struct MoveContext<'a> {
    pub change: Option<&'a Change>,
    /// The latest call on its field in the event history. `None` unless the history has been read.
    pub latest_call: Option<Option<(Author, Timestamp)>>,
    /// The breaker's `within` period.
    pub period: Duration,
    pub now: Timestamp,
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn precedent<Step>(&self, drift: &Drift<Step>, context: &MoveContext) -> Precedent {
        let Some(earlier) = self.0.iter().find(|it| it.is(drift)) else { return Precedent::None };
        let (Move { state, since, .. }, age) = (earlier, elapsed(earlier.since, context.now));
        // CloudTrail gives no fractions of a second.
        let is_later = |it: &&Change| Some(&it.id) != earlier.change.as_ref() && it.at.as_second() >= since.as_second();
        match (state, context.change.filter(is_later)) {
            (State::Held | State::Kept, _) => Precedent::Protected { was_dead_end: false },
            (State::KeptAtDeadEnd, _) => Precedent::Protected { was_dead_end: true },
            _ if context.period.is_zero() => Precedent::None,
            (_, Some(later)) if elapsed(*since, later.at) >= context.period => Precedent::None,
            (_, Some(_)) => Precedent::Reverted,
            (State::Written, None) if age < MAX_READ_LAG => Precedent::JustReverted,
            (State::Written, None) if earlier.survived_the_write => Precedent::None,
            // With no event to give its time, it may have been set at any time since the last observation.
            (State::Written | State::Reverted, None) => Precedent::Reverted,
            (State::Reverting, None) if age < MIN_REACTION_TIME => Precedent::None,
            (State::Reverting, None) => match context.latest_call {
                Some(Some((Author::Undrift, at))) if at + CLOCK_SKEW >= *since => Precedent::Reverted,
                Some(_) if age >= MAX_HISTORY_LAG => Precedent::None,
                _ => Precedent::MaybeReverted,
            },
        }
    }

    /// To be stored before the write is sent.
    pub fn begin_revert<Step>(&mut self, drift: &Drift<Step>, change: Option<&Change>, now: Timestamp) {
        let (before_the_write, change) = (self.take(drift).map(Box::new), change.map(|it| it.id.clone()));
        self.add(Move { change, before_the_write, ..Move::new(drift, State::Reverting, now) });
    }

    pub fn note_accepted<Step>(&mut self, drift: &Drift<Step>) {
        if let Some(reverting) = self.take(drift) {
            self.add(Move { state: State::Written, before_the_write: None, ..reverting });
        }
    }

    /// Called for every observation, to tell a write that had no effect from a value that was set again.
    pub fn note_standing<Step>(&mut self, drifts: &[Drift<Step>], observed_at: Timestamp) {
        for written in self.0.iter_mut().filter(|it| it.state == State::Written) {
            let is_soon = written.survived_the_write || elapsed(written.since, observed_at) < MIN_REACTION_TIME;
            written.survived_the_write = is_soon && drifts.iter().any(|drift| written.is(drift));
        }
    }

    /// The write was refused, never sent, or had no effect.
    pub fn note_not_written<Step>(&mut self, drift: &Drift<Step>) {
        let earlier = self.take(drift).and_then(|it| it.before_the_write);
        self.0.extend(earlier.map(|it| *it));
    }

    /// For `keep`: a person has restored the values under a hold, and releasing that should revert them again.
    pub fn forget_reverts(&mut self) {
        self.0.retain(|it| matches!(it.state, State::Held | State::Kept | State::KeptAtDeadEnd));
    }

    /// Called after a full observation, with each remaining drift and, for a move, what protects it.
    pub fn update<Step>(&mut self, standing: &[(&Drift<Step>, Option<Protection>)], period: Duration, now: Timestamp) {
        self.0.retain_mut(|earlier| {
            let hides = |drift: &Drift<Step>| drift.scope != earlier.scope && drift.scope.contains(&earlier.scope);
            match earlier.state {
                _ if standing.iter().any(|(drift, _)| earlier.is(drift) || hides(drift)) => return true,
                State::Held => return false,
                // The controller may be what ended it, and whoever sets it again still means it.
                State::Kept | State::KeptAtDeadEnd => earlier.since = now,
                State::Reverting | State::Written | State::Reverted => {}
            }
            earlier.state = State::Reverted;
            elapsed(earlier.since, now) < period
        });
        for (drift, protection) in standing {
            let state = match protection {
                None => continue,
                Some(Protection::Held) => State::Held,
                Some(Protection::Kept) => State::Kept,
                Some(Protection::KeptAtDeadEnd) => State::KeptAtDeadEnd,
            };
            if !self.0.iter().any(|it| it.is(drift) && it.state == state) {
                self.take(drift);
                self.add(Move::new(drift, state, now));
            }
        }
    }

    fn take<Step>(&mut self, drift: &Drift<Step>) -> Option<Move> {
        self.0.extract_if(.., |it| it.is(drift)).next()
    }

    fn add(&mut self, latest: Move) {
        self.0.push(latest);
        self.0.drain(..self.0.len().saturating_sub(MAX_MOVES));
    }
}

impl Move {
    fn new<Step>(drift: &Drift<Step>, state: State, since: Timestamp) -> Self {
        let (change, before_the_write, survived_the_write) = Default::default();
        let (scope, value) = (drift.scope.clone(), value_of(drift));
        Self { scope, value, state, since, change, before_the_write, survived_the_write }
    }

    fn is<Step>(&self, drift: &Drift<Step>) -> bool {
        let is_there = if drift.has_id_in_scope() {
            self.scope.parent() == drift.scope.parent()
        } else {
            self.scope == drift.scope
        };
        is_there && self.value == value_of(drift)
    }
}

fn value_of<Step>(drift: &Drift<Step>) -> String {
    digest::short(&Vec::from_iter(drift.differences.iter().map(|it| in_order(&it.live))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Class, Difference, Remedy, Resource};

    const PERIOD: Duration = Duration::from_mins(15);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn dial(percent: u8) -> Drift<()> {
        let resource = Resource::new(&Path::root("group"), "arn");
        Drift::field(&resource, Class::Traffic, Difference::new("dial", 100, percent), Remedy::Step(()))
    }

    fn change(id: &str, second: i64) -> Change {
        Change { id: id.to_owned(), at: at(second), ..Change::default() }
    }

    /// A dial of 0, which the change `first` set at second 90, and whose revert began at second 100.
    fn reverting() -> Moves {
        let mut moves = Moves::default();
        moves.begin_revert(&dial(0), Some(&change("first", 90)), at(100));
        moves
    }

    fn precedent(moves: &Moves, percent: u8, change: Option<Change>, second: i64) -> Precedent {
        let context = MoveContext { change: change.as_ref(), latest_call: None, period: PERIOD, now: at(second) };
        moves.precedent(&dial(percent), &context)
    }

    #[test]
    fn the_same_value_within_the_period_is_a_repeat() {
        let mut moves = reverting();
        moves.note_accepted(&dial(0));
        assert_eq!(precedent(&moves, 0, Some(change("first", 90)), 101), Precedent::JustReverted);
        assert_eq!(precedent(&moves, 0, Some(change("second", 100)), 101), Precedent::Reverted);

        moves.update::<()>(&[], PERIOD, at(101));
        for (percent, change, now, expected) in [
            (0, None, 102, Precedent::Reverted),
            (0, Some(change("second", 999)), 5000, Precedent::Reverted),
            (0, None, 5000, Precedent::Reverted),
            (0, Some(change("second", 1000)), 1001, Precedent::None),
            (10, Some(change("second", 200)), 201, Precedent::None),
        ] {
            assert_eq!(precedent(&moves, percent, change.clone(), now), expected, "{percent} by {change:?}");
        }
        moves.begin_revert(&dial(10), None, at(300));
        moves.update::<()>(&[], PERIOD, at(301));
        assert_eq!(precedent(&moves, 0, None, 400), Precedent::Reverted, "after another value");
        moves.update::<()>(&[], PERIOD, at(1200));
        assert!(moves.is_empty());
    }

    #[test]
    fn a_write_with_no_answer_is_made_again_only_at_once_or_when_the_history_shows_that_it_was_lost() {
        let own = |second| Some(Some((Author::Undrift, at(second))));
        for (now, latest_call, expected) in [
            (101, None, Precedent::None),
            (160, Some(None), Precedent::MaybeReverted),
            (160, own(100), Precedent::Reverted),
            (1000, None, Precedent::MaybeReverted),
            (1000, own(10), Precedent::None),
            (1000, Some(Some((Author::Other, at(90)))), Precedent::None),
        ] {
            let context = MoveContext { change: None, latest_call, period: PERIOD, now: at(now) };
            assert_eq!(reverting().precedent(&dial(0), &context), expected, "at {now} with {latest_call:?}");
        }
    }

    #[test]
    fn a_value_that_is_still_there_straight_after_the_write_has_not_been_set_again() {
        for (first_read, expected) in [(101, Precedent::None), (103, Precedent::Reverted)] {
            let mut moves = reverting();
            moves.note_accepted(&dial(0));
            moves.note_standing(&[dial(0)], at(first_read));
            moves.note_standing(&[dial(0)], at(106));
            assert_eq!(precedent(&moves, 0, None, 106), expected);
        }
    }

    #[test]
    fn a_refused_write_leaves_a_release_in_force() {
        let mut moves = Moves::default();
        moves.update(&[(&dial(0), Some(Protection::KeptAtDeadEnd))], PERIOD, at(0));
        moves.begin_revert(&dial(0), None, at(100));
        moves.note_not_written(&dial(0));
        assert_eq!(precedent(&moves, 0, None, 200), Precedent::Protected { was_dead_end: true });
    }

    #[test]
    fn a_kept_move_that_the_controller_ends_is_kept_again_when_it_returns() {
        let mut moves = Moves::default();
        moves.update(&[(&dial(0), Some(Protection::Kept))], PERIOD, at(0));
        moves.update::<()>(&[], PERIOD, at(5000));
        assert_eq!(precedent(&moves, 0, Some(change("again", 5100)), 5101), Precedent::Reverted);
    }
}
