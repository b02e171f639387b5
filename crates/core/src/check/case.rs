//! Gathers what is known about one drift into the `Case` that `decide` takes.

use std::time::Duration;

use jiff::Timestamp;

use super::CheckState;
use crate::{
    decide::{Case, Inputs, TrafficCase},
    domain::{DesiredState, DomainModel},
    evidence::{Attribution, Comparison, Evidence, LastSeen, MoveContext, ObservedFields},
    model::{Change, Difference, Drift, Outcome, Remedy, State},
    time::elapsed,
};

/// What all the drifts of one observation share.
pub(super) struct Observation<'a, Desired> {
    pub spec: &'a DesiredState<Desired>,
    /// Only the changes that are recent enough to explain a drift.
    pub changes: &'a [Change],
    pub last_seen: &'a LastSeen,
    pub values: ObservedFields<'a>,
    pub inputs: Inputs<'a>,
}

impl<M: DomainModel> CheckState<'_, M> {
    pub(super) fn case<'a>(
        &'a self,
        drift: &'a Drift<M::Step>,
        attribution: &'a Attribution,
        seen_for: Option<Duration>,
        observation: &Observation<'a, M::Desired>,
    ) -> Case<'a> {
        let (Observation { spec, inputs, .. }, progress) = (observation, &self.progress);
        let (change, now) = (drift.explanation(observation.changes), inputs.now);
        let (rebuild, answer) = (progress.rebuild_over(&drift.scope), self.history_on(drift));
        let inherited_author = rebuild.filter(|_| attribution.authors.is_empty()).map(|rebuild| &rebuild.author);
        let was_set_by_the_change = change.is_some() && attribution.unaccounted_for(now).is_none();
        Case {
            classes: drift.classes().collect(),
            tag_key: drift.tag_key(),
            authors: attribution.authors.iter().chain(inherited_author).collect(),
            unwritable: match &drift.remedy {
                Remedy::Step(_) | Remedy::Await(_) | Remedy::Needs(_) => None,
                Remedy::Blocked(why) | Remedy::Report(why) | Remedy::Notice(why) | Remedy::Manual(why) => {
                    Some((Outcome::Reported, why))
                }
                Remedy::Elsewhere(why) => Some((Outcome::Deferred, why)),
                Remedy::Ends(outcome, why) => Some((*outcome, why)),
            },
            is_manual: drift.is_manual(),
            tightens_access: drift.tightens_access,
            may_loosen_access: drift.may_loosen_access,
            traffic: self.traffic_case(drift, attribution, change, now),
            is_kept: inputs.holds().flat_map(|hold| &hold.kept_moves).any(|kept| {
                *kept == drift.scope || drift.is_missing_resource() && kept.parent().as_ref() == Some(&drift.scope)
            }),
            is_requested_by_event: change.is_some_and(|change| change.is_enforced) || progress.is_under_way(drift),
            evidence: Evidence {
                comparison: match drift.may_be_the_controllers {
                    true => Comparison::ControllerMayHaveMovedIt,
                    false => observation.last_seen.compare(drift, &observation.values),
                },
                doubt: spec.doubt(),
                explained: change.is_some(),
                was_set_by_the_change,
                under_way: progress.is_under_way(drift),
                is_left_to_rebuild: rebuild.is_some() && drift.repair_only_adds(),
                // An untested controller may have written since we did, and its value may be the right one.
                is_own: drift.self_made
                    || drift.from_memory
                    || progress.has_tried(&drift.scope) && spec.doubt().is_none(),
                set_by_controller: answer.is_some_and(|answer| answer.set_by_controller),
                opted_in: drift.opted_in,
                churns: drift.churns,
                seen_for,
                controller_idle_for: spec.controller_active_at.map(|at| elapsed(at, now)),
            },
            change: change.map(|change| (change.at, change.actor.as_str())),
            unaccounted_for: attribution.unaccounted_for(now).filter(|_| !progress.accounts_for(drift)),
            was_held: self.record.held.contains(&drift.scope),
            trip: self.record.breakers.trip(drift, self.controls.breaker_limits().unwrap_or_default(), now),
            out_of_tries: progress.out_of_tries(drift),
            was_looked_up: answer.is_some(),
            stood_for: attribution.stood_for(now),
        }
    }

    pub(super) fn with_previous_values(
        &self,
        mut drift: Drift<M::Step>,
        observation: &Observation<M::Desired>,
    ) -> Drift<M::Step> {
        let has_agreed = observation.last_seen.compare(&drift, &observation.values) == Comparison::AwsMoved;
        let id = drift.resource.id.as_deref().unwrap_or_default();
        for Difference { field, desired, live } in drift.differences.iter().filter(|_| drift.state == State::Modified) {
            if let Some(previous) = self.record.values.previous(id, field, live).or(has_agreed.then_some(desired)) {
                drift.previous.entry(field.clone()).or_insert_with(|| previous.clone());
            }
        }
        drift
    }

    fn traffic_case<'a>(
        &self,
        drift: &'a Drift<M::Step>,
        attribution: &Attribution,
        change: Option<&Change>,
        now: Timestamp,
    ) -> Option<TrafficCase<'a>> {
        let dead_end = drift.traffic_move.as_ref().filter(|_| !drift.self_made)?.dead_end.as_deref();
        if self.progress.is_missing_with_its_parent(drift) {
            return Some(TrafficCase { dead_end, ..TrafficCase::default() });
        }
        let latest_call = self.history_on(drift).and_then(|answer| answer.latest_call);
        let period = self.controls.breaker_limits().unwrap_or_default().within.0;
        let precedent = self.record.moves.precedent(drift, &MoveContext { change, latest_call, period, now });
        let stood_for = if self.progress.has_tried(&drift.scope) { Duration::ZERO } else { attribution.stood_for(now) };
        Some(TrafficCase { dead_end, precedent, stood_for })
    }
}
