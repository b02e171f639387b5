//! What limits repairs: the policy, holds, budgets, the breaker and the mass-drift stop.

mod breaker;
mod budget;
mod document;
mod hold;
mod mass_drift;
mod values;

use std::{str::FromStr, sync::Arc};

use jiff::Timestamp;

use self::document::BreakerLimits;
pub use self::{
    breaker::{Breakers, OpenBreaker},
    budget::Spent,
    document::{Action, Budget, MassDriftLimits, Policy},
    hold::{Hold, Scope},
    mass_drift::{Stop, Tally},
    values::{Allowance, Period, Schedule},
};
use crate::{
    failure::Failure,
    model::{Outcome, Owner},
};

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

/// Who authorizes a repair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Stack(Mode),
    /// Someone who approves the plan. That replaces evidence, and the limits on unattended repairs.
    Person,
}

/// All that limits repairs across owners, as it was read at one moment.
#[derive(Clone, Debug)]
pub struct Controls {
    pub policy: Result<Arc<Policy>, BadPolicy>,
    /// A digest of the policy's text.
    pub policy_version: String,
    pub holds: Vec<Hold>,
    /// A mass-drift stop that nobody has cleared.
    pub stop: Option<Stop>,
    pub spent: Spent,
    /// How many owners the last sweeps counted.
    pub owners: usize,
    /// Sweeps have read every owner since.
    pub oldest_read: Option<Timestamp>,
}

impl Controls {
    /// For a check that has yet to read them. These allow no write.
    pub fn unread() -> Self {
        let policy = Err(BadPolicy::Unreadable(Failure::new("the policy has not been read yet")));
        Self {
            policy,
            policy_version: String::new(),
            holds: Vec::new(),
            stop: None,
            spent: Spent::default(),
            owners: 0,
            oldest_read: None,
        }
    }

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

impl BadPolicy {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Unreadable(_) => Outcome::Unknown,
            Self::Invalid(_) => Outcome::Reported,
        }
    }
}
