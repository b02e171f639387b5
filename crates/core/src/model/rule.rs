//! What decided a finding's outcome. `docs/reference.md` lists them.

use std::{borrow::Cow, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::shortened;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule(Cow<'static, str>);

impl Rule {
    /// One of the invariants, which no setting overrides.
    pub const SAFETY: Self = Self::named("safety");
    pub const EVIDENCE: Self = Self::named("evidence");
    pub const DEFAULT: Self = Self::named("default");
    pub const MODE: Self = Self::named("mode");
    pub const BAD_POLICY: Self = Self::named("bad-policy");
    pub const HOLD: Self = Self::named("hold");
    pub const EXPIRING_HOLD: Self = Self::named("expiring-hold");
    pub const EXPIRED_HOLD: Self = Self::named("expired-hold");
    pub const OVERWRITTEN_HOLD: Self = Self::named("overwritten-hold");
    pub const ADOPTED_HOLD: Self = Self::named("adopted-hold");
    pub const KEPT_MOVE: Self = Self::named("kept-move");
    pub const KEPT_DEAD_END: Self = Self::named("kept-dead-end");
    pub const KEPT_BY_REQUEST: Self = Self::named("keep");
    pub const UNCONFIRMED_WRITE: Self = Self::named("unconfirmed-write");
    pub const LATE_EVENT: Self = Self::named("late-event");
    pub const UNDECLARED: Self = Self::named("undeclared");
    pub const GRACE: Self = Self::named("grace");
    pub const BREAKER: Self = Self::named("breaker");
    pub const MASS_DRIFT: Self = Self::named("mass-drift");
    /// Only in `undrift audit -f`.
    pub const MANIFESTS: Self = Self::named("manifests");

    const fn named(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn of_policy(name: Option<&str>, position: usize) -> Self {
        Self::listed("policy", name, position)
    }

    pub fn of_budget(name: Option<&str>, position: usize) -> Self {
        Self::listed("budget", name, position)
    }

    pub fn of_person(by: &str) -> Self {
        Self(format!("person:{by}").into())
    }

    fn listed(list: &str, name: Option<&str>, position: usize) -> Self {
        Self(format!("{list}:{}", shortened(name.unwrap_or(&position.to_string()), 100)).into())
    }

    /// Who ran `undrift repair`.
    pub fn person(&self) -> Option<&str> {
        self.0.strip_prefix("person:")
    }

    pub fn is_of_policy(&self) -> bool {
        self.0.starts_with("policy:")
    }

    pub fn is_budget(&self) -> bool {
        self.0.starts_with("budget:")
    }

    /// Whether it delays a repair for long enough that people should be notified.
    pub fn is_lasting_deferral(&self) -> bool {
        self.is_budget() || [Self::BREAKER, Self::MASS_DRIFT, Self::BAD_POLICY].contains(self)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
