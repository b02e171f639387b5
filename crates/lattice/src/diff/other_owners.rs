//! Blocks the deletion of what a CloudFormation stack made.

use undrift_core::model::State;

use super::{DiffBuilder, Remedy};
use crate::{
    live::{Live, ResourceMeta},
    step::Step,
};

impl DiffBuilder<'_> {
    pub(super) fn leave_to_stacks(&mut self) {
        for drift in self.drifts.iter_mut().filter(|drift| !drift.opted_in) {
            let deleted = drift.step().map(|step| deleted_by(step, self.live)).unwrap_or_default();
            // The tags may come a moment after the resource.
            let is_new =
                |meta: &&ResourceMeta| self.changes.iter().any(|change| change.is_creation_by_a_stack(&meta.id));
            let (meta, stack) = match deleted.iter().find_map(|meta| Some((meta, meta.stack()?))) {
                Some((meta, stack)) => (meta, format!("the CloudFormation stack {stack}")),
                None if let Some(meta) = deleted.iter().find(|meta| is_new(meta)) => {
                    (meta, "a CloudFormation stack".to_owned())
                }
                None => continue,
            };
            let reason =
                format!("{stack} made {}, so undrift does not delete it; change the stack or the spec", meta.id);
            drift.remedy = if drift.state == State::Extra { Remedy::Report(reason) } else { Remedy::Blocked(reason) };
        }
    }
}

/// A listener takes its rules with it.
fn deleted_by<'l>(step: &Step, live: &'l Live) -> Vec<&'l ResourceMeta> {
    match step {
        Step::DeleteListener { on, .. } => (live.listeners().filter(|listener| listener.meta.id == on.listener))
            .flat_map(|listener| [&listener.meta].into_iter().chain(listener.rules.iter().map(|rule| &rule.meta)))
            .collect(),
        Step::DeleteRule { rule, .. } => {
            let rules = live.listeners().flat_map(|listener| &listener.rules);
            rules.map(|rule| &rule.meta).filter(|meta| meta.id == *rule).collect()
        }
        Step::Dissociate { association, .. } | Step::DissociateVpc { association } => {
            let of_service = live.service.iter().flat_map(|service| &service.associations).map(|it| &it.meta);
            let of_vpcs = live.network.iter().flat_map(|network| &network.vpc_associations).map(|it| &it.meta);
            of_service.chain(of_vpcs).filter(|meta| meta.id == *association).collect()
        }
        _ => Vec::new(),
    }
}
