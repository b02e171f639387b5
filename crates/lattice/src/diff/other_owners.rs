//! What a CloudFormation stack made is the stack's to delete.

use undrift_core::model::State;

use super::{DiffBuilder, Remedy};
use crate::{
    live::{Live, Tagged},
    step::Step,
};

impl DiffBuilder<'_> {
    pub(super) fn leave_to_stacks(&mut self) {
        for drift in self.drifts.iter_mut().filter(|drift| !drift.opted_in) {
            let deleted = drift.step().map(|step| deleted_by(step, self.live)).unwrap_or_default();
            // The tags may come a moment after the resource.
            let is_new = |head: &&Tagged| self.changes.iter().any(|change| change.is_creation_by_a_stack(&head.id));
            let (head, stack) = match deleted.iter().find_map(|head| Some((head, head.stack()?))) {
                Some((head, stack)) => (head, format!("the CloudFormation stack {stack}")),
                None if let Some(head) = deleted.iter().find(|head| is_new(head)) => {
                    (head, "a CloudFormation stack".to_owned())
                }
                None => continue,
            };
            let reason =
                format!("{stack} made {}, so undrift does not delete it; change the stack or the spec", head.id);
            drift.remedy = if drift.state == State::Extra { Remedy::Report(reason) } else { Remedy::Blocked(reason) };
        }
    }
}

/// A listener takes its rules with it.
fn deleted_by<'l>(step: &Step, live: &'l Live) -> Vec<&'l Tagged> {
    let listeners = live.service.iter().flat_map(|service| &service.listeners);
    match step {
        Step::DeleteListener { on, .. } => (listeners.filter(|listener| listener.head.id == on.listener))
            .flat_map(|listener| [&listener.head].into_iter().chain(listener.rules.iter().map(|rule| &rule.head)))
            .collect(),
        Step::DeleteRule { rule, .. } => {
            let rules = listeners.flat_map(|listener| &listener.rules);
            rules.map(|rule| &rule.head).filter(|head| head.id == *rule).collect()
        }
        Step::Dissociate { association, .. } | Step::DissociateVpc { association } => {
            let of_service = live.service.iter().flat_map(|service| &service.associations).map(|it| &it.head);
            let of_vpcs = live.network.iter().flat_map(|network| &network.vpc_associations).map(|it| &it.head);
            of_service.chain(of_vpcs).filter(|head| head.id == *association).collect()
        }
        _ => Vec::new(),
    }
}
