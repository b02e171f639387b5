//! Joins the permitted changes to each resource into one write, and orders the writes. Pure.

mod layout;
mod ordering;

use self::{layout::Layout, ordering::Removals};
use super::{
    live::{Accelerator, Live},
    model::{DUAL_STACK, GroupSettings},
    step::Step,
};
use crate::{
    drift::{Drift, Remedy, State},
    engine::{Attempt, Permit, Planned, Ruling},
    report::Outcome,
};

pub fn plan(live: &Live, rulings: &[Ruling<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
    let permitted =
        rulings.iter().filter(|ruling| !has_to_wait(ruling, rulings, attempts)).filter_map(|ruling| match ruling {
            Ruling { permit: Permit::Go, drift, .. } => {
                drift.step().map(|step| Planned { step: step.clone(), scopes: vec![drift.scope.clone()] })
            }
            _ => None,
        });
    let Some(live) = &live.accelerator else { return permitted.collect() };
    let unknown = rulings.iter().filter(|ruling| matches!(ruling.drift.remedy, Remedy::Ends(Outcome::Unknown, _)));
    let layout = Layout::new(&live.listeners, unknown.filter_map(|ruling| ruling.drift.resource.id.clone()).collect());

    let (mut first, mut goals, mut removals, mut last) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for planned in permitted {
        let stage = match &planned.step {
            // Dual stack asks more of the endpoints, so they have to be right before it.
            Step::UpdateAccelerator { settings, .. }
                if settings.ip_address_type == DUAL_STACK && live.settings.ip_address_type != DUAL_STACK =>
            {
                &mut last
            }
            Step::Tag { .. } | Step::Untag { .. } | Step::UpdateAccelerator { .. } | Step::WakeController { .. } => {
                &mut first
            }
            Step::DeleteListener { .. } | Step::DeleteGroup { .. } => &mut removals,
            _ => &mut goals,
        };
        match stage.iter_mut().find_map(|earlier: &mut Planned<Step>| {
            absorb(&mut earlier.step, &planned.step, live, &layout).then_some(earlier)
        }) {
            Some(earlier) => earlier.scopes.extend(planned.scopes),
            None => stage.push(planned),
        }
    }
    // The tag quota may need the room.
    first.sort_by_key(|planned| !matches!(planned.step, Step::Untag { .. }));
    if !(first.is_empty() && goals.is_empty() && removals.is_empty()) {
        last.clear();
    }

    let creates_listener = |step: &Step| matches!(step, Step::CreateListener { .. });
    let is_right_by_then =
        |ruling: &Ruling<Step>| ruling.permit == Permit::Go && !ruling.drift.step().is_some_and(creates_listener);
    let removes_a_group = removals.iter().any(|removal| matches!(removal.step, Step::DeleteGroup { .. }));
    let mut declared = rulings.iter().filter(|ruling| {
        let is_under_a_listener = ruling.drift.resource.id.as_ref() != Some(&live.addresses.arn);
        is_under_a_listener && may_have_a_stand_in(&ruling.drift, removes_a_group)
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
    let arranged = ordering::arrange(&layout, goals, &removals, timing).into_iter().map(|planned| match planned.step {
        // AWS may be refusing an endpoint that we only said again, such as a load balancer that has been deleted.
        Step::UpdateGroup { arn, settings }
            if was_refused(&arn, attempts)
                && layout.group(&arn).is_some_and(|live| live.settings.endpoints == settings.endpoints) =>
        {
            Planned { step: Step::UpdateGroupExceptEndpoints { arn, settings }, ..planned }
        }
        step => Planned { step, ..planned },
    });
    first.into_iter().chain(arranged).chain(last).collect()
}

/// An extra listener can take over from what is missing, on other ports or shut off. An extra group can take any share
/// of the traffic.
fn may_have_a_stand_in(drift: &Drift<Step>, is_a_group: bool) -> bool {
    let is_shut_off = drift.differences.iter().any(|difference| difference.live.as_f64() == Some(0.0));
    match drift.state {
        State::Missing => true,
        State::Modified => is_a_group || is_shut_off || !matches!(drift.step(), Some(Step::UpdateGroup { .. })),
        State::Extra => false,
    }
}

/// An extra endpoint goes only with the arrival of the one that it may stand in for. After a refusal, a change of
/// members goes after the group's other repairs, so that one unusable endpoint does not hold those up.
fn has_to_wait(ruling: &Ruling<Step>, all: &[Ruling<Step>], attempts: &[Attempt<Step>]) -> bool {
    let Some(Step::UpdateGroup { arn, .. }) = ruling.drift.step().filter(|_| ruling.drift.state != State::Modified)
    else {
        return false;
    };
    all.iter().filter(|other| other.drift.resource == ruling.drift.resource).any(|other| match other.drift.state {
        State::Missing => ruling.drift.state == State::Extra && other.permit != Permit::Go,
        State::Modified => other.permit == Permit::Go && was_refused(arn, attempts),
        State::Extra => false,
    })
}

fn was_refused(group: &str, attempts: &[Attempt<Step>]) -> bool {
    attempts.iter().any(|attempt| {
        attempt.result.is_err() && matches!(&attempt.step, Step::UpdateGroup { arn, .. } if arn == group)
    })
}

/// Each step is the live settings with one change. This takes that change over, if it is one.
fn merge<T: Clone + PartialEq>(merged: &mut T, changed: &T, live: &T) {
    if changed != live {
        merged.clone_from(changed);
    }
}

/// Makes `earlier` do the work of `step` too, if they are for the same resource.
fn absorb(earlier: &mut Step, step: &Step, live: &Accelerator, layout: &Layout) -> bool {
    match (earlier, step) {
        (Step::Tag { tags, .. }, Step::Tag { tags: more, .. }) => tags.extend(more.clone()),
        (Step::Untag { keys, .. }, Step::Untag { keys: more, .. }) => keys.extend_from_slice(more),
        (Step::UpdateAccelerator { settings, .. }, Step::UpdateAccelerator { settings: changed, .. }) => {
            merge(&mut settings.name, &changed.name, &live.settings.name);
            merge(&mut settings.ip_address_type, &changed.ip_address_type, &live.settings.ip_address_type);
            merge(&mut settings.enabled, &changed.enabled, &live.settings.enabled);
        }
        (Step::UpdateListener { arn, settings }, Step::UpdateListener { arn: other, settings: changed })
            if arn == other =>
        {
            let Some(live) = layout.listener(arn).map(|listener| &listener.settings) else { return false };
            merge(&mut settings.protocol, &changed.protocol, &live.protocol);
            merge(&mut settings.port_ranges, &changed.port_ranges, &live.port_ranges);
            merge(&mut settings.client_affinity, &changed.client_affinity, &live.client_affinity);
        }
        (Step::UpdateGroup { arn, settings }, Step::UpdateGroup { arn: other, settings: changed }) if arn == other => {
            let Some(live) = layout.group(arn) else { return false };
            merge_group(settings, changed, &live.settings);
        }
        _ => return false,
    }
    true
}

fn merge_group(merged: &mut GroupSettings, changed: &GroupSettings, live: &GroupSettings) {
    merge(&mut merged.traffic_dial_percentage, &changed.traffic_dial_percentage, &live.traffic_dial_percentage);
    merge(&mut merged.port_overrides, &changed.port_overrides, &live.port_overrides);
    merged.endpoints.retain(|id, _| changed.endpoints.contains_key(id) || !live.endpoints.contains_key(id));
    for (id, endpoint) in &changed.endpoints {
        match (merged.endpoints.get_mut(id), live.endpoints.get(id)) {
            (Some(merged), Some(live)) => {
                merge(&mut merged.weight, &endpoint.weight, &live.weight);
                merge(&mut merged.preserves_client_ip, &endpoint.preserves_client_ip, &live.preserves_client_ip);
            }
            (_, None) => _ = merged.endpoints.insert(id.clone(), *endpoint),
            (None, Some(_)) => {}
        }
    }
}
