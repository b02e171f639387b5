//! When a traffic move stays until a person decides.

use std::time::Duration;

use super::{Case, Verdict, leave};
use crate::{
    evidence::Precedent,
    model::{Outcome, Rule},
};

/// A move that has stood for this long is more likely a failover than a mistake.
const OLD_AFTER: Duration = Duration::from_mins(30);
/// A few of these waits together are longer than a read can lag.
const READ_AGAIN_AFTER: Duration = Duration::from_millis(1500);

/// A drift that takes traffic away from somewhere.
#[derive(Clone, Copy, Default)]
pub struct TrafficCase<'a> {
    /// What is gone, empty or unhealthy where a repair would send traffic.
    pub dead_end: Option<&'a str>,
    pub precedent: Precedent,
    /// A lower bound.
    pub stood_for: Duration,
}

/// For a move that nothing else protects, and that could be repaired.
pub(super) fn objection(case: &Case) -> Option<(Verdict, Rule)> {
    let TrafficCase { dead_end, precedent, stood_for } = case.traffic?;
    let is_old = stood_for >= OLD_AFTER;
    Some(match precedent {
        Precedent::Protected { was_dead_end } if was_dead_end || dead_end.is_none() => return None,
        Precedent::JustReverted => (Verdict::ObserveAgain(READ_AGAIN_AFTER), Rule::EVIDENCE),
        _ if dead_end.is_some() => kept(case, ""),
        Precedent::Reverted => kept(case, "it was set again after undrift had reverted it"),
        _ if case.trip.as_ref().is_some_and(|trip| !trip.futile) => {
            kept(case, "traffic has been moved here again and again")
        }
        _ if is_old => kept(case, "it has stood for 30 minutes or more"),
        Precedent::MaybeReverted => {
            let reason = "undrift was stopped while reverting it, and waits for CloudTrail to show whether someone \
                          has set it again since";
            leave(Outcome::Deferred, reason, Rule::GRACE)
        }
        Precedent::None | Precedent::Protected { .. } => return None,
    })
}

/// If a revert would send traffic nowhere, that is given as the reason instead of `why`.
pub(super) fn kept(case: &Case, why: &str) -> (Verdict, Rule) {
    let (why, rule) = match case.traffic.and_then(|it| it.dead_end) {
        Some(dead_end) => {
            (format!("putting it back would send traffic nowhere, since {dead_end}"), Rule::KEPT_DEAD_END)
        }
        None => (why.to_owned(), Rule::KEPT_MOVE),
    };
    leave(Outcome::Held, format!("{why}, so this traffic move stays until a person decides"), rule)
}
