//! Blocks the deletion of what a CloudFormation stack made. Only an event shows that: these resources have no tags.

use undrift_core::domain::Diff;

use super::{Memory, Remedy, Subject};
use crate::step::Step;

pub fn leave_to_stacks(diff: &mut Diff<Memory, Step>, subject: &Subject) {
    let has_stack_added_to = |arn: &str| subject.changes.iter().any(|change| change.is_creation_by_a_stack(arn));
    for drift in &mut diff.drifts {
        let Some(Step::DeleteListener { arn } | Step::DeleteGroup { arn }) = drift.step() else { continue };
        let reason = if subject.memory.made_by_stacks.contains(arn) || has_stack_added_to(arn) {
            diff.memory.made_by_stacks.insert(arn.clone());
            "a CloudFormation stack made it, so undrift does not delete it; change the stack or the spec"
        } else if drift.explanation(subject.changes).is_none() && has_stack_added_to(&subject.desired.addresses.arn) {
            "no event says who made it, and a CloudFormation stack adds to this accelerator, so undrift does not \
             delete it; delete it yourself if it is not the stack's"
        } else {
            continue;
        };
        drift.remedy = Remedy::Report(reason.to_owned());
    }
}
