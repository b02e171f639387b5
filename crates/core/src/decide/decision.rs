//! The one type that carries a decision from the evidence to the plan and the report.

use std::time::Duration;

use crate::{
    evidence::Protection,
    model::{Drift, Outcome, Rule},
};

/// A drift, and what may be done about it.
#[derive(Clone, Debug)]
pub struct Decision<Step> {
    pub drift: Drift<Step>,
    pub verdict: Verdict,
    pub rule: Rule,
    pub counts_as_mass_drift: bool,
    /// The evidence allows its repair, even if something else forbids it.
    pub has_evidence: bool,
    /// Only for a traffic move.
    pub protection: Option<Protection>,
    /// For drift that a person may repair: why the function would leave it, as a kept move or behind a breaker.
    pub unattended: Option<(Verdict, Rule)>,
    /// CloudTrail's event history may tell who made it, and has not been asked.
    pub needs_history: bool,
}

impl<Step> Decision<Step> {
    pub fn breaks_sync(&self) -> bool {
        self.drift.breaks_sync() && self.verdict != Verdict::Ignore
    }

    pub fn is_kept(&self) -> bool {
        matches!(self.protection, Some(Protection::Kept | Protection::KeptAtDeadEnd))
    }

    /// AWS accepts its repair, and it still differs.
    pub fn is_futile(&self) -> bool {
        self.rule == Rule::BREAKER && matches!(self.verdict, Verdict::Leave(Outcome::Failed, _))
    }

    pub fn is_held(&self) -> bool {
        matches!(self.verdict, Verdict::Leave(Outcome::Held, _))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Repair,
    /// Another observation is needed, after this long.
    ObserveAgain(Duration),
    Leave(Outcome, String),
    /// No repair and no finding.
    Ignore,
}
