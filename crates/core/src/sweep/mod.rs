//! Which owners a sweep reads, when it repairs them, and what it leaves for the next.

mod coverage;
mod history_position;
mod last_reads;
mod retention;
mod scans;
mod selection;
mod streaks;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    coverage::Gap,
    history_position::{HISTORY_LOOKBACK, HistoryPosition},
    last_reads::{LastReads, ReadResult, spec_version},
    retention::RetentionHistory,
    scans::{DifferingOwner, Scans},
    selection::{Selection, TickSchedule},
    streaks::Streaks,
};
use crate::{
    model::{Blame, Change, Drift, Finding, Outcome, Owner, Remedy},
    policy::{Scope, Tally},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepStart {
    /// A tick that knows from the event history what has changed. Every other kind reads all owners.
    PartialTick,
    FullTick,
    Requested,
    /// A change could not be traced to one owner.
    SharedCheck,
}

/// What the latest reads of all of a domain's owners add up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepCycle {
    /// Every owner has been read since.
    pub started_at: Timestamp,
    pub owners: usize,
    pub unknown_owners: usize,
    /// The scopes of the holds that covered drift, or an owner that could not be read.
    pub holds_in_use: BTreeSet<Scope>,
}

/// A sweep of everything that ran out of time. It goes on with the owners that have not been read since it began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepPosition {
    /// Only in a position of `4d45668`, which had read the owners up to this one, except for `pending`.
    after: Option<Owner>,
    pending: BTreeSet<Owner>,
    pub tally: Tally,
    so_far: SweepCycle,
}

impl SweepPosition {
    pub fn start(started_at: Timestamp) -> Self {
        Self { so_far: SweepCycle { started_at, ..SweepCycle::default() }, ..Self::default() }
    }

    pub fn started_at(&self) -> Timestamp {
        self.so_far.started_at
    }

    /// Moves the progress of a position of `4d45668` into `reads`. What those reads found is not known.
    pub fn migrate<'o>(&mut self, listed: impl Iterator<Item = &'o Owner>, reads: &mut LastReads) {
        let (after, pending) = (self.after.take(), std::mem::take(&mut self.pending));
        for owner in listed.filter(|owner| Some(*owner) <= after.as_ref() && !pending.contains(owner)) {
            reads.note(owner, self.started_at(), "", ReadResult::Reported);
        }
    }
}

/// For a resource that no object wants. One of `changes` may have made it.
pub fn orphan_finding<Step>((owner, drift): &(Owner, Drift<Step>), changes: &[Change]) -> Option<Finding> {
    let Remedy::Report(reason) = &drift.remedy else { return None };
    Some(Finding::about_drift(owner, drift, Blame::of(drift.explanation(changes)), Outcome::Reported, reason))
}
