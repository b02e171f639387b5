//! A hold stops undrift from writing within a scope, for a time.

use std::{collections::BTreeSet, fmt, str::FromStr, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    kubernetes::is_name,
    model::{Change, Class, Owner, OwnerKind, Path},
    time::elapsed,
};

/// The least time between the warning and the end, unless that is over a quarter of the hold.
const NOTICE: Duration = Duration::from_mins(15);

/// A sweep reads the holds before it begins, so it may not know of a recent one. No invocation lasts this long.
const SEEN_BY_SWEEPS_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(into = "String", try_from = "String")]
pub enum Scope {
    All,
    Namespace(String),
    Owner(Owner),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub scope: Scope,
    pub by: String,
    pub reason: String,
    /// When it was put in the table.
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// undrift set it by itself: after a break-glass role's change, or for kept traffic moves.
    pub automatic: bool,
    #[schemars(with = "Option<String>")]
    pub warned_at: Option<Timestamp>,
    /// It covers only these. With none, it covers all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub classes: BTreeSet<Class>,
    /// `undrift keep` made it, for the change with this id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_change: Option<String>,
    /// undrift made it for these traffic moves, and it covers nothing else. It has no end.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub kept_moves: BTreeSet<Path>,
}

impl Hold {
    pub fn new(scope: Scope, by: &str, reason: &str, since: Timestamp, until: Timestamp) -> Self {
        let (by, reason) = (by.to_owned(), reason.to_owned());
        let (automatic, warned_at, classes, kept_change, kept_moves) = Default::default();
        Self { scope, by, reason, since, until, automatic, warned_at, classes, kept_change, kept_moves }
    }

    pub fn after_break_glass(scope: Scope, change: &Change, lasting: Duration, now: Timestamp) -> Self {
        let reason = format!("a break-glass role called {}", change.operation);
        Self { automatic: true, ..Self::new(scope, &change.actor, &reason, now, change.at + lasting) }
    }

    pub fn for_kept_moves(owner: &Owner, kept_moves: BTreeSet<Path>, now: Timestamp) -> Self {
        let never = Timestamp::constant(253_370_764_800, 0);
        let hold = Self::new(Scope::Owner(owner.clone()), "undrift", "a traffic move is kept", now, never);
        Self { automatic: true, kept_moves, ..hold }
    }

    pub fn is_for_kept_moves(&self) -> bool {
        !self.kept_moves.is_empty()
    }

    pub fn covers(&self, class: Class) -> bool {
        !self.is_for_kept_moves() && (self.classes.is_empty() || self.classes.contains(&class))
    }

    /// Whether it can be removed if a complete sweep that began then found no drift under it. A hold for kept moves
    /// ends that way only if its owner has left the cluster.
    pub fn is_removable_by_sweep(&self, sweep_began: Timestamp) -> bool {
        self.has_expired(sweep_began) || self.is_for_kept_moves() && self.since + SEEN_BY_SWEEPS_AFTER < sweep_began
    }

    /// Only a hold that a person asked for keeps loosened access in place.
    pub fn covers_loosened_access(&self) -> bool {
        !self.automatic && self.kept_change.is_none()
    }

    /// Such as `traffic, tags`.
    pub fn class_list(&self) -> String {
        Vec::from_iter(self.classes.iter().map(Class::to_string)).join(", ")
    }

    /// A hold never ends without a warning, so a late warning extends it.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.warned_at.map(|warned_at| self.until.max(warned_at + self.notice()))
    }

    /// An expired hold still keeps the `traffic` drift that it covered.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.ends_at().is_some_and(|end| end <= now)
    }

    /// Whether a warning from the next sweep could come too late.
    pub fn is_near_expiry(&self, sweep_interval: Duration, now: Timestamp) -> bool {
        !self.has_expired(now) && elapsed(now, self.until) <= self.notice() + sweep_interval
    }

    fn notice(&self) -> Duration {
        NOTICE.min(elapsed(self.since, self.until) / 4)
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = if self.classes.is_empty() { String::new() } else { format!(" for {}", self.class_list()) };
        write!(f, "the hold on {}{classes} by {} ({})", self.scope, self.by, self.reason)
    }
}

impl Scope {
    pub fn covers(&self, owner: &Owner) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(namespace) => *namespace == owner.namespace,
            Self::Owner(held) => held == owner,
        }
    }

    /// The owner under which a hold on this scope is reported and journalled.
    pub fn owner(&self, cluster: &str) -> Owner {
        if let Self::Owner(owner) = self { owner.clone() } else { Owner::cluster(cluster) }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Namespace(namespace) => write!(f, "namespace/{namespace}"),
            Self::Owner(owner) => owner.fmt(f),
        }
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

impl TryFrom<String> for Scope {
    type Error = String;

    /// Strict, since a hold on something that cannot exist would protect nothing.
    fn try_from(text: String) -> Result<Self, String> {
        let is_valid = |name: &str| is_name(name) && name.len() <= 253 && name == name.to_lowercase();
        let is_possible = |owner: &Owner| match owner.kind {
            OwnerKind::CLUSTER => false,
            // AWS names may have capitals.
            kind if kind.object().is_none() => owner.namespace.is_empty() && is_valid(&owner.name.to_lowercase()),
            kind if !kind.has_namespaces() => owner.namespace.is_empty() && is_valid(&owner.name),
            _ => is_valid(&owner.namespace) && is_valid(&owner.name),
        };
        let scope = match text.strip_prefix("namespace/") {
            _ if text == "all" => Some(Self::All),
            Some(namespace) => is_valid(namespace).then(|| Self::Namespace(namespace.to_owned())),
            None => Owner::from_str(&text).ok().filter(is_possible).map(Self::Owner),
        };
        scope.ok_or(format!("{text:?} cannot be held; write all, namespace/NAME or an owner like httproute/shop/cart"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_moves_outlast_a_sweep_that_may_have_read_the_holds_before_they_were_listed() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let owner = "globalaccelerator/edge/web".parse().ok().unwrap();
        let hold = Hold::for_kept_moves(&owner, [Path::root("accelerator")].into(), at(0));
        assert_eq!([1, 900, 3601].map(|second| hold.is_removable_by_sweep(at(second))), [false, false, true]);
    }
}
