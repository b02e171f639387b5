//! A rule's backendRefs, from the target groups that it forwards to.

use serde_json::json;
use undrift_core::model::Draft;

use super::{Adopter, rules::pointer};
use crate::{
    desired::{Backend, RuleEntry, status_without_backend},
    diff::GroupChooser,
    kinds,
    model::Action,
    releases::Behavior,
};

impl Adopter<'_> {
    pub(super) fn action(
        &self,
        draft: &mut Draft,
        index: usize,
        written: &[RuleEntry],
        action: &Action,
    ) -> Result<(), String> {
        let list = format!("{}/backendRefs", pointer(index));
        let model = self.desired.model;
        let status = status_without_backend(model);
        if *action == Action::FixedResponse(status) && self.owner.kind != kinds::TLS_ROUTE {
            draft.set(&list, json!(null));
            return Ok(());
        }
        let Action::Forward(shares) = action else {
            return Err(format!(
                "the only fixed response that a route can declare is {status}, by a rule with no backend"
            ));
        };

        let own = written.get(index).map_or(&[][..], |rule| &rule.backends);
        let mut spare =
            Vec::from_iter(own.iter().enumerate().filter_map(|(position, it)| Some((position, it.as_ref()?))));
        for share in shares {
            let group = &share.target_group;
            if let Some(found) = spare.iter().position(|(_, backend)| self.stands_for(backend, group)) {
                let weight = format!("{list}/{}/weight", spare.remove(found).0);
                if draft.get(&weight).as_i64().unwrap_or(1) != i64::from(share.weight) {
                    draft.set(&weight, json!(share.weight));
                }
                continue;
            }
            let elsewhere = written.iter().enumerate().find_map(|(index, rule)| {
                let position =
                    rule.backends.iter().position(|it| it.as_ref().is_some_and(|it| self.stands_for(it, group)))?;
                self.sources.object.pointer(&format!("{}/backendRefs/{position}", pointer(index)))
            });
            let remedy = if model.has(Behavior::ImportByArn) { "; a ServiceImport can name its ARN" } else { "" };
            let mut reference = elsewhere
                .cloned()
                .ok_or(format!("{group} is not the target group of any backend of this route{remedy}"))?;
            reference["weight"] = share.weight.into();
            draft.push(&list, reference);
        }
        draft.remove_items(spare.iter().map(|(position, _)| format!("{list}/{position}")).collect());
        Ok(())
    }

    fn stands_for(&self, backend: &Backend, id: &str) -> bool {
        let (live, desired) = (self.live, self.desired);
        match backend {
            Backend::External(named) => named == id,
            Backend::Import(import) => live.groups.iter().any(|group| group.meta.id == id && import.is_met_by(group)),
            Backend::Own(label) => {
                let chooser = GroupChooser::new(live, self.memory, &[]);
                let mut wanted = desired.groups.iter().filter(|group| group.label == *label);
                wanted.any(|wanted| chooser.choose(wanted).is_some_and(|group| group.meta.id == id))
            }
        }
    }
}
