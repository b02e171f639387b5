//! Whether one drift may be repaired, and all that an operator can say about it. Pure: time is passed in.

mod breaker;
mod budget;
mod decide;
mod document;
mod evidence;
mod hold;
pub mod last_seen;
mod mass_drift;
mod moves;
mod principal;
mod values;
mod witness;

use std::{str::FromStr, sync::Arc};

pub use breaker::Breakers;
pub use budget::Spent;
pub use decide::{Case, Decision, Situation, TrafficCase, Verdict, decide};
pub use document::{Action, BreakerLimits, Policy};
pub use evidence::Evidence;
pub use hold::{Hold, Scope};
pub use last_seen::{Comparison, LastSeen};
pub use mass_drift::{Stop, Tally};
pub use moves::{MAX_HISTORY_LAG, MAX_READ_LAG, Moves, Precedent, Protection, Sighting};
pub use principal::{Principal, PrincipalPattern};
pub use values::{Allowance, Period, Schedule};
pub use witness::{Witness, Witnesses};

use crate::{failure::Failure, owner::Owner};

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

/// On whose word a repair would be made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Stack(Mode),
    /// Someone who reads the plan first. That stands in for evidence, and for the brakes on an unattended tool.
    Person,
}

/// All that limits repairs across owners, as it was read at one moment.
#[derive(Clone, Debug)]
pub struct Controls {
    pub policy: Result<Arc<Policy>, BadPolicy>,
    pub holds: Vec<Hold>,
    /// A mass-drift stop that nobody has cleared.
    pub stop: Option<Stop>,
    pub spent: Spent,
    /// How many the last sweeps counted.
    pub owners: usize,
}

impl Controls {
    pub fn holds_over(&self, owner: &Owner) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| hold.scope.covers(owner))
    }

    pub fn has_budgets(&self) -> bool {
        self.policy.as_ref().is_ok_and(|policy| policy.has_budgets())
    }

    pub fn breaker_limits(&self) -> Option<BreakerLimits> {
        self.policy.as_ref().ok().map(|policy| policy.breaker)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("nothing is written meanwhile: {0}")]
pub enum BadPolicy {
    Unreadable(Failure),
    Invalid(String),
}
