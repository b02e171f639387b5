//! How far a NodePool has come in replacing its drifted nodes. Pure.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use undrift_core::{kubernetes::ObjectTable, time::elapsed};

use super::{
    budget::Budgets,
    objects::{Claim, Node, Pool, pool_of, with_status},
};

pub struct Rollout {
    pub pool: String,
    /// `None` if the NodePool is gone.
    pub budgets: Option<Budgets>,
    claims: usize,
    drifted: usize,
    leaving: usize,
    /// What a budget's percentage is of: those that have started up, and whose instance is still there.
    pub counted: usize,
    /// Those of them that use the budget up, by being deleted or not ready.
    pub busy: usize,
    last_deletion: Option<Timestamp>,
    last_creation: Option<Timestamp>,
}

impl Rollout {
    pub fn of(name: &str, pool: Option<&Pool>, claims: &ObjectTable<Claim>, nodes: &ObjectTable<Node>) -> Self {
        let own = || claims.all().filter(|claim| pool_of(&claim.metadata) == name);
        let counted = || {
            own().filter(|it| it.condition("Initialized").is_some() && it.condition("InstanceTerminating").is_none())
        };
        let is_busy = |claim: &&Claim| {
            let is_serving = |node: &Node| {
                !node.metadata.is_deleting() && with_status(&node.status.conditions, "Ready", "True").is_some()
            };
            claim.metadata.is_deleting() || !nodes.get("", &claim.status.node_name).is_some_and(is_serving)
        };
        let drifted = || own().filter(|claim| claim.condition("Drifted").is_some());
        let up_to_date = own().filter(|claim| claim.condition("Drifted").is_none());
        Self {
            pool: name.to_owned(),
            budgets: pool.map(Budgets::of),
            claims: own().count(),
            drifted: drifted().count(),
            leaving: drifted().filter(|claim| claim.metadata.is_deleting()).count(),
            counted: counted().count(),
            busy: counted().filter(is_busy).count(),
            last_deletion: drifted().filter_map(|claim| claim.metadata.deletion_timestamp).max(),
            last_creation: up_to_date.filter_map(|it| it.metadata.creation_timestamp).max(),
        }
    }

    /// A replacement that is done leaves only its new node, which counts unless the budget has no room for one.
    pub fn has_moved_within(&self, period: Duration, now: Timestamp) -> bool {
        let is_recent = |at: Option<Timestamp>| at.is_some_and(|at| elapsed(at, now) < period);
        let has_room =
            |budgets: &Budgets| budgets.tightest(self.counted, now).is_none_or(|(_, allowed)| allowed > self.busy);
        is_recent(self.last_deletion) || (is_recent(self.last_creation) && self.budgets.as_ref().is_some_and(has_room))
    }
}

impl fmt::Display for Rollout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, claims, drifted, leaving, .. } = self;
        let current = claims - drifted;
        write!(f, "the NodePool {pool} has {current} of {claims} nodes up to date and {leaving} being replaced")
    }
}
