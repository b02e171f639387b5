//! Chooses the steps that can be taken now, joins those that one call can serve, and orders them. Pure.

mod priorities;
#[cfg(test)]
mod tests;

use undrift_core::{
    decide::{Decision, Verdict},
    domain::{Attempt, Planned},
    model::{Class, Drift, Remedy, State},
};

use crate::{live::Live, step::Step};

const TARGETS_PER_CALL: usize = 100;

/// The order of a plan. Access is tightened before anything is exposed, and additions precede removals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Reclaim,
    AuthPolicy,
    Access,
    MakeRoom,
    Create,
    Targets,
    Routing,
    Expose,
    Remove,
    Reorder,
    Other,
}

pub fn plan(live: &Live, decisions: &[Decision<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
    let unclaimed: Vec<&Drift<Step>> = (decisions.iter().map(|decision| &decision.drift))
        .filter(|drift| matches!(drift.remedy, Remedy::Step(Step::Tag { reclaims: true, .. })))
        .collect();

    let may_all_be_restored = decisions.iter().all(may_be_restored);
    let mut steps: Vec<(Stage, Planned<Step>)> = Vec::new();
    for Decision { drift, verdict, .. } in decisions {
        let (Verdict::Repair, Remedy::Step(step)) = (verdict, &drift.remedy) else { continue };
        let stage = match stage(step) {
            Stage::Reclaim => Stage::Reclaim,
            _ if unclaimed.iter().any(|unclaimed| unclaimed.resource.path.contains(&drift.scope)) => continue,
            Stage::Remove if attempts.iter().any(|attempt| needs_its_quota(attempt, step)) => Stage::MakeRoom,
            Stage::MakeRoom if matches!(step, Step::DeleteListener { .. }) && !may_all_be_restored => continue,
            Stage::Remove if decisions.iter().any(|other| must_precede(other, drift)) => continue,
            stage => stage,
        };
        match steps.iter_mut().find_map(|(_, earlier)| merge_into(&mut earlier.step, step).then_some(earlier)) {
            Some(earlier) => earlier.scopes.push(drift.scope.clone()),
            None => steps.push((stage, Planned { step: step.clone(), scopes: vec![drift.scope.clone()] })),
        }
    }
    steps.sort_by_key(|(stage, _)| *stage);
    priorities::without_collisions(steps.into_iter().map(|(_, planned)| planned).collect(), live)
}

fn stage(step: &Step) -> Stage {
    match step {
        Step::Tag { reclaims: true, .. } => Stage::Reclaim,
        // `AWS_IAM` without a policy denies everything.
        Step::PutAuthPolicy { .. } | Step::DeleteAuthPolicy { .. } => Stage::AuthPolicy,
        Step::RequireIam { .. }
        | Step::SetSecurityGroups { .. }
        | Step::SetCertificate { .. }
        | Step::DissociateVpc { .. } => Stage::Access,
        Step::DeleteListener { in_the_way: true, .. }
        | Step::Dissociate { in_the_way: true, .. }
        | Step::Untag { .. } => Stage::MakeRoom,
        Step::CreateNetwork { .. } | Step::CreateService { .. } | Step::CreateGroup { .. } => Stage::Create,
        Step::SetHealthCheck { .. } | Step::Register { .. } => Stage::Targets,
        Step::CreateListener { .. }
        | Step::SetDefaultAction { .. }
        | Step::CreateRule { .. }
        | Step::UpdateRule { .. } => Stage::Routing,
        Step::Associate { .. } | Step::AssociateVpc { .. } | Step::Share { .. } => Stage::Expose,
        Step::DeleteListener { .. } | Step::DeleteRule { .. } | Step::Dissociate { .. } => Stage::Remove,
        Step::MoveRules { .. } => Stage::Reorder,
        Step::Deregister { .. }
        | Step::DeleteDuplicateGroup { .. }
        | Step::Tag { .. }
        | Step::SetTimeouts { .. }
        | Step::SetPrivateDns { .. }
        | Step::CreateLog { .. }
        | Step::SetLogDestination { .. }
        | Step::Annotate { .. }
        | Step::PointDns { .. } => Stage::Other,
    }
}

/// At a quota, AWS does not let the old and the new exist together.
fn needs_its_quota(attempt: &Attempt<Step>, removal: &Step) -> bool {
    attempt.hit_a_quota()
        && match (&attempt.step, removal) {
            (Step::CreateRule { on, .. }, Step::DeleteRule { on: other, .. }) => on == other,
            (Step::CreateListener { .. }, Step::DeleteListener { .. }) => true,
            _ => false,
        }
}

/// A listener gives up its port only if nothing else keeps the declared one from taking it.
fn may_be_restored(decision: &Decision<Step>) -> bool {
    let Decision { drift, verdict, .. } = decision;
    let is_missing = drift.is_missing_resource();
    match drift.class {
        Class::Routing if is_missing => *verdict == Verdict::Repair,
        Class::Targets => !is_missing,
        _ => true,
    }
}

/// Whether `removal` may be serving the traffic of `addition`, which this plan does not restore.
fn must_precede(addition: &Decision<Step>, removal: &Drift<Step>) -> bool {
    let is_back_by_then =
        addition.verdict == Verdict::Repair && matches!(addition.drift.remedy, Remedy::Step(Step::CreateRule { .. }));
    // An unwanted exposure does not wait for a wanted one that cannot be made.
    let is_given_up =
        removal.class == Class::Access && matches!(addition.verdict, Verdict::Leave(..) | Verdict::Ignore);
    // A rule serves its own listener alone.
    let is_elsewhere = matches!(removal.step(), Some(Step::DeleteRule { .. }))
        && !removal.scope.parent().is_some_and(|listener| listener.contains(&addition.drift.scope));
    let is_missing_in_same_class = addition.drift.state == State::Missing && addition.drift.class == removal.class;
    is_missing_in_same_class && !is_back_by_then && !is_given_up && !is_elsewhere
}

/// Makes `earlier` do the work of `step` too, if one call can.
fn merge_into(earlier: &mut Step, step: &Step) -> bool {
    match (earlier, step) {
        (Step::Tag { arn, tags, reclaims }, Step::Tag { arn: other, tags: more, reclaims: too })
            if arn == other && reclaims == too =>
        {
            tags.extend(more.clone());
        }
        (Step::Untag { arn, keys }, Step::Untag { arn: other, keys: more }) if arn == other => {
            keys.extend_from_slice(more)
        }
        (Step::Register { group, targets }, Step::Register { group: other, targets: more })
        | (Step::Deregister { group, targets }, Step::Deregister { group: other, targets: more })
            if group == other && targets.len() + more.len() <= TARGETS_PER_CALL =>
        {
            targets.extend_from_slice(more);
        }
        (
            Step::UpdateRule { rule, matcher, action, .. },
            Step::UpdateRule { rule: other, matcher: new_matcher, action: new_action, .. },
        ) if rule == other => {
            *matcher = matcher.take().or_else(|| new_matcher.clone());
            *action = action.take().or_else(|| new_action.clone());
        }
        (Step::Annotate { uid, annotations, .. }, Step::Annotate { uid: other, annotations: more, .. })
            if uid == other =>
        {
            annotations.extend(more.clone())
        }
        _ => return false,
    }
    true
}
