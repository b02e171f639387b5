//! A target group's targets.

use undrift_core::model::{Cause, Class, Resource, State, absent, detail, unwanted};

use super::{DiffBuilder, Drift, Remedy, tags::creation_cause};
use crate::{desired, live, model::Target, step::Step};

impl DiffBuilder<'_> {
    pub(super) fn targets(&mut self, resource: &Resource, wanted: &desired::Group, live: &live::Group) {
        let Some(desired) = &wanted.targets else { return };
        let group = &live.meta.id;
        self.empty_groups.extend((live.targets.is_empty() && !desired.is_empty()).then(|| group.clone()));
        let drift = |target: &Target, state, remedy, operations| {
            let field = format!("target {target}");
            let difference =
                if state == State::Missing { absent(&field, "registered") } else { unwanted(&field, "registered") };
            let drift = Drift::field(resource, Class::Targets, difference, remedy);
            Drift { state, churns: true, ..drift }
                .caused_by([Cause::new(operations, group).touching(detail::target(&target.address))])
        };

        for target in desired.difference(&live.targets) {
            // Whether a draining target can be registered again is not known, so we try once and then wait.
            let remedy = match live.draining.contains(target) && self.has_registered(group, target) {
                true => Remedy::Await("the target has to finish draining".to_owned()),
                false => Remedy::Step(Step::Register { group: group.clone(), targets: vec![target.clone()] }),
            };
            self.drifts
                .push(drift(target, State::Missing, remedy, &["DeregisterTargets"]).caused_by([creation_cause(group)]));
        }

        let would_be_empty = !desired.is_empty() && desired.is_disjoint(&live.targets);
        for target in live.targets.difference(desired) {
            let remedy = match would_be_empty {
                true => Remedy::Needs("one of the declared targets has to be registered first".to_owned()),
                false => Remedy::Step(Step::Deregister { group: group.clone(), targets: vec![target.clone()] }),
            };
            self.drifts.push(drift(target, State::Extra, remedy, &["RegisterTargets"]));
        }
    }

    fn has_registered(&self, id: &str, target: &Target) -> bool {
        self.attempts.iter().any(|attempt| match &attempt.step {
            Step::Register { group, targets } => group == id && targets.contains(target),
            _ => false,
        })
    }
}
