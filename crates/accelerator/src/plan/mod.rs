//! Joins the permitted changes to each resource into one write, and orders the writes. Pure.

mod layout;
mod ordering;
#[cfg(test)]
mod tests;

use undrift_core::{
    decide::{Decision, Verdict},
    domain::{Attempt, Planned},
    model::{Drift, Outcome, Path, Remedy, State},
};

use self::{layout::Layout, ordering::Removals};
use crate::{
    live::Live,
    model::{DUAL_STACK, Endpoints},
    step::{GroupEdit, Step},
};

pub fn plan(live: &Live, decisions: &[Decision<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
    let permitted = (decisions.iter())
        .filter(|decision| decision.verdict == Verdict::Repair && !has_to_wait(decision, decisions, live, attempts))
        .filter_map(|Decision { drift, .. }| {
            Some(Planned { step: drift.step()?.clone(), scopes: vec![drift.scope.clone()] })
        });
    let Some(live) = &live.accelerator else { return permitted.collect() };
    let unknown =
        decisions.iter().filter(|decision| matches!(decision.drift.remedy, Remedy::Ends(Outcome::Unknown, _)));
    let read_only = unknown.filter_map(|decision| decision.drift.resource.id.clone()).collect();
    let layout = Layout { listeners: live.listeners.clone(), read_only };

    let (mut first, mut goals, mut removals, mut last) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for planned in permitted {
        let stage = match &planned.step {
            // Dual stack asks more of the endpoints, so they have to be right before it.
            Step::UpdateAccelerator { edit, .. } if edit.ip_address_type.as_deref() == Some(DUAL_STACK) => &mut last,
            Step::Tag { .. } | Step::Untag { .. } | Step::UpdateAccelerator { .. } | Step::WakeController { .. } => {
                &mut first
            }
            Step::DeleteListener { .. } | Step::DeleteGroup { .. } => &mut removals,
            _ => &mut goals,
        };
        let merge = |earlier: &mut Planned<Step>| merge_into(&mut earlier.step, &planned.step, &layout);
        match stage.iter_mut().position(merge) {
            Some(earlier) => stage[earlier].scopes.extend(planned.scopes),
            None => stage.push(planned),
        }
    }
    // The tag quota may need the room.
    first.sort_by_key(|planned| !matches!(planned.step, Step::Untag { .. }));
    if !(first.is_empty() && goals.is_empty() && removals.is_empty()) {
        last.clear();
    }

    let creates_listener = |step: &Step| matches!(step, Step::CreateListener { .. });
    let is_right_by_then = |decision: &Decision<Step>| {
        decision.verdict == Verdict::Repair && !decision.drift.step().is_some_and(creates_listener)
    };
    let removes_a_group = removals.iter().any(|removal| matches!(removal.step, Step::DeleteGroup { .. }));
    let mut declared = decisions.iter().filter(|decision| {
        let is_under_a_listener = decision.drift.resource.id.as_ref() != Some(&live.addresses.arn);
        is_under_a_listener && may_be_replaced_by_an_extra(&decision.drift, removes_a_group)
    });
    let is_at_the_quota =
        attempts.last().is_some_and(|attempt| attempt.hit_a_quota() && creates_listener(&attempt.step));
    let timing = if is_at_the_quota && goals.iter().any(|goal| creates_listener(&goal.step)) {
        Removals::OneListenerFirst
    } else if declared.all(is_right_by_then) {
        Removals::Last
    } else {
        Removals::OnlyIfInTheWay
    };
    let arranged = ordering::arrange(&layout, goals, &removals, timing);
    let arranged = arranged.into_iter().flat_map(|Planned { step, scopes }| {
        let live = if let Step::UpdateGroup { arn, .. } = &step { layout.group(arn) } else { None };
        let steps = live.map_or(vec![step.clone()], |live| split_membership_change(step, &live.settings.endpoints));
        let is_split = steps.len() > 1;
        steps.into_iter().map(move |step| {
            let is_an_edit =
                |scope: &Path| decisions.iter().any(|it| it.drift.scope == *scope && it.drift.state == State::Modified);
            let is_served = |scope: &&Path| !is_split || is_an_edit(scope) == matches!(step, Step::UpdateGroup { .. });
            Planned { scopes: scopes.iter().filter(is_served).cloned().collect(), step }
        })
    });
    first.into_iter().chain(arranged).chain(last).collect()
}

/// Uses `AddEndpoints` or `RemoveEndpoints` where it can, so that the other endpoints are not written again.
pub fn split_membership_change(step: Step, live: &Endpoints) -> Vec<Step> {
    let Step::UpdateGroup { arn, edit: edit @ GroupEdit { endpoints: Some(wanted), .. } } = &step else {
        return vec![step];
    };
    let lacking = |all: &Endpoints, some: &Endpoints| -> Endpoints {
        all.iter().filter(|(id, endpoint)| some.get(*id) != Some(endpoint)).map(|(id, it)| (id.clone(), *it)).collect()
    };
    let (added, removed, arn) = (lacking(wanted, live), lacking(live, wanted), arn.clone());
    let membership = match (added.is_empty(), removed.is_empty()) {
        (false, true) => Step::AddEndpoints { arn: arn.clone(), endpoints: added },
        (true, false) => Step::RemoveEndpoints { arn: arn.clone(), ids: removed.into_keys().collect() },
        _ => return vec![step],
    };
    let rest = Some(GroupEdit { endpoints: None, ..edit.clone() }).filter(|rest| *rest != GroupEdit::default());
    [membership].into_iter().chain(rest.map(|edit| Step::UpdateGroup { arn, edit })).collect()
}

/// An extra listener can take over from what is missing, on other ports or shut off. An extra group can take any share
/// of the traffic.
fn may_be_replaced_by_an_extra(drift: &Drift<Step>, is_a_group: bool) -> bool {
    let is_set_to_zero = drift.differences.iter().any(|difference| difference.live.as_f64() == Some(0.0));
    match drift.state {
        State::Missing => true,
        State::Modified => is_a_group || is_set_to_zero || !matches!(drift.step(), Some(Step::UpdateGroup { .. })),
        State::Extra => false,
    }
}

/// A dial goes up only for a group with an endpoint. An extra endpoint goes only with the return of the one that it may
/// stand in for, or of that one's weight. After a refusal, a change of members goes after the group's other repairs, so
/// that one unusable endpoint does not hold those up.
fn has_to_wait(decision: &Decision<Step>, all: &[Decision<Step>], live: &Live, attempts: &[Attempt<Step>]) -> bool {
    let drift = &decision.drift;
    let Some(Step::UpdateGroup { arn, edit }) = drift.step() else { return false };
    let mut in_its_group = all.iter().filter(|other| other.drift.resource == drift.resource);
    if let Some(dial) = edit.traffic_dial_percentage
        && drift.differences.iter().all(|it| it.live.as_f64() < Some(f64::from(dial)))
    {
        let mut groups = live.accelerator.iter().flat_map(|it| &it.listeners).flat_map(|listener| &listener.groups);
        return groups.any(|it| it.arn == *arn && it.settings.endpoints.is_empty())
            && !in_its_group.any(|other| other.verdict == Verdict::Repair && other.drift.state == State::Missing);
    }
    drift.state != State::Modified
        && in_its_group.any(|other| match other.drift.state {
            State::Missing => drift.state == State::Extra && other.verdict != Verdict::Repair,
            State::Modified if other.verdict == Verdict::Repair => was_refused(arn, attempts),
            State::Modified => drift.state == State::Extra && is_a_lowered_weight(&other.drift),
            State::Extra => false,
        })
}

fn is_a_lowered_weight(drift: &Drift<Step>) -> bool {
    drift.differences.iter().any(|it| it.field.starts_with("weight of ") && it.live.as_f64() < it.desired.as_f64())
}

fn was_refused(group: &str, attempts: &[Attempt<Step>]) -> bool {
    attempts.iter().any(|attempt| {
        attempt.result.is_err() && matches!(&attempt.step, Step::UpdateGroup { arn, .. } | Step::AddEndpoints { arn, .. } | Step::RemoveEndpoints { arn, .. } if arn == group)
    })
}

/// Makes `earlier` do the work of `step` too, if they are for the same resource.
fn merge_into(earlier: &mut Step, step: &Step, layout: &Layout) -> bool {
    fn add<T: Clone>(own: &mut Option<T>, more: &Option<T>) {
        *own = own.take().or_else(|| more.clone());
    }
    match (earlier, step) {
        (Step::Tag { tags, .. }, Step::Tag { tags: more, .. }) => tags.extend(more.clone()),
        (Step::Untag { keys, .. }, Step::Untag { keys: more, .. }) => keys.extend_from_slice(more),
        (Step::UpdateAccelerator { edit, .. }, Step::UpdateAccelerator { edit: more, .. }) => {
            add(&mut edit.name, &more.name);
            add(&mut edit.ip_address_type, &more.ip_address_type);
            add(&mut edit.enabled, &more.enabled);
        }
        (Step::UpdateListener { arn, edit }, Step::UpdateListener { arn: other, edit: more }) if arn == other => {
            add(&mut edit.ports, &more.ports);
            add(&mut edit.client_affinity, &more.client_affinity);
        }
        (Step::UpdateGroup { arn, edit }, Step::UpdateGroup { arn: other, edit: more }) if arn == other => {
            let Some(live) = layout.group(arn) else { return false };
            add(&mut edit.traffic_dial_percentage, &more.traffic_dial_percentage);
            add(&mut edit.port_overrides, &more.port_overrides);
            if let Some((merged, changed)) = edit.endpoints.as_mut().zip(more.endpoints.as_ref()) {
                merge_endpoints(merged, changed, &live.settings.endpoints);
            }
            add(&mut edit.endpoints, &more.endpoints);
        }
        _ => return false,
    }
    true
}

/// `changed` is the live list with one change, which this takes over.
fn merge_endpoints(merged: &mut Endpoints, changed: &Endpoints, live: &Endpoints) {
    merged.retain(|id, _| changed.contains_key(id) || !live.contains_key(id));
    for (id, endpoint) in changed {
        match (merged.get_mut(id), live.get(id)) {
            (Some(merged), Some(live)) if endpoint.weight != live.weight => merged.weight = endpoint.weight,
            (Some(merged), Some(live)) if endpoint != live => merged.preserves_client_ip = endpoint.preserves_client_ip,
            (_, None) => _ = merged.insert(id.clone(), *endpoint),
            (_, Some(_)) => {}
        }
    }
}
