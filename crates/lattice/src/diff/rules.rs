//! A listener's rules.

use undrift_core::model::{Cause, Class, Difference, Path, Resource, State, absent, detail, json, unwanted};

use super::{DiffBuilder, Drift, Remedy, tags::creation_cause};
use crate::{
    desired, live,
    model::Tags,
    paths::rule_path,
    step::{ListenerId, Step},
};

/// One test of whether a live rule is the desired rule with this path.
type Pairing<'t> = &'t dyn Fn(&desired::Rule, &Path, &live::Rule) -> bool;

impl DiffBuilder<'_> {
    pub(super) fn rules(
        &mut self,
        listener: &Path,
        on: &ListenerId,
        wanted: &[desired::Rule],
        live: &[live::Rule],
        tags: &Tags,
    ) {
        let paths: Vec<Path> = wanted.iter().map(|rule| rule_path(listener, &rule.matcher)).collect();
        let (partners, extras) = self.pair(wanted, &paths, live);
        for ((rule, path), partner) in wanted.iter().zip(&paths).zip(partners) {
            match partner {
                Some(found) => self.rule(path, on, rule, found, tags),
                None => self.missing_rule(path, on, rule, live, tags),
            }
        }
        for extra in extras {
            let id = &extra.meta.id;
            let resource = Resource::new(&listener.child(format!("extra rule {id}")), id);
            let differences = vec![
                unwanted("priority", extra.priority),
                unwanted("match", &extra.matcher),
                unwanted("action", &extra.action),
            ];
            let remedy = Remedy::Step(Step::DeleteRule { on: on.clone(), rule: id.clone() });
            // It takes its requests away from the declared rules.
            let dead_ends = wanted.iter().map(|rule| self.resolve(&rule.action).why_all_dead());
            let dead_end = dead_ends.collect::<Option<Vec<_>>>().and_then(|mut all| all.pop());
            let drift = Drift::whole(&resource, State::Extra, Class::Routing, differences, remedy);
            self.drifts.push(drift.caused_by([creation_cause(id)]).moving_traffic(&resource.path, dead_end));
        }
    }

    /// The controller knows a rule by its match alone. We also know one whose match was edited, so that it can be
    /// edited back.
    fn pair<'l>(
        &self,
        wanted: &[desired::Rule],
        paths: &[Path],
        live: &'l [live::Rule],
    ) -> (Vec<Option<&'l live::Rule>>, Vec<&'l live::Rule>) {
        let was_here = |path: &Path, found: &live::Rule| self.former_id(path) == Some(&found.meta.id);
        let is_unknown = |found: &live::Rule| self.before.path_of(&found.meta.id).is_none();
        let pairings: [Pairing; 5] = [
            &|rule, path, found| rule.matcher == found.matcher && was_here(path, found),
            &|rule, _, found| rule.matcher == found.matcher && rule.priority == found.priority,
            &|rule, _, found| rule.matcher == found.matcher,
            &|_, path, found| was_here(path, found),
            &|rule, path, found| self.former_id(path).is_none() && is_unknown(found) && rule.priority == found.priority,
        ];
        let mut partners = vec![None; wanted.len()];
        let mut unpaired: Vec<&live::Rule> = live.iter().collect();
        for fits in pairings {
            let rules = wanted.iter().zip(paths).zip(&mut partners);
            for ((rule, path), partner) in rules.filter(|(_, partner)| partner.is_none()) {
                let position = unpaired.iter().position(|found| fits(rule, path, found));
                *partner = position.map(|position| unpaired.remove(position));
            }
        }
        (partners, unpaired)
    }

    fn rule(&mut self, path: &Path, on: &ListenerId, wanted: &desired::Rule, live: &live::Rule, tags: &Tags) {
        let id = &live.meta.id;
        let resource = Resource::new(path, id);
        let update = |matcher, action| Step::UpdateRule { on: on.clone(), rule: id.clone(), matcher, action };
        let routing = |difference, step| Drift::field(&resource, Class::Routing, difference, Remedy::Step(step));
        let drifts = [
            (wanted.matcher != live.matcher).then(|| {
                let step = update(Some(wanted.matcher.clone()), None);
                routing(Difference::new("match", json(&wanted.matcher), json(&live.matcher)), step)
            }),
            self.resolve(&wanted.action).drift(&resource, "action", &live.action, |action| update(None, Some(action))),
            (wanted.priority != live.priority).then(|| {
                let step = Step::MoveRules { on: on.clone(), moves: vec![(id.clone(), wanted.priority)] };
                routing(Difference::new("priority", wanted.priority, live.priority), step)
            }),
        ];
        for drift in drifts.into_iter().flatten() {
            let edit = Cause::new(&["UpdateRule", "BatchUpdateRule"], id)
                .touching(detail::member(&drift.differences[0].field));
            self.drifts.push(drift.caused_by([edit, creation_cause(id)]));
        }
        let was_tagged = self.remember(path, &live.meta);
        self.child_tags(&resource, &live.meta, was_tagged, tags.clone());
    }

    fn missing_rule(
        &mut self,
        path: &Path,
        on: &ListenerId,
        wanted: &desired::Rule,
        siblings: &[live::Rule],
        tags: &Tags,
    ) {
        let mut names = (self.clock.now.as_second()..).map(|second| format!("k8s-{second}-rule-{}", wanted.priority));
        let is_free = |name: &String| !siblings.iter().any(|rule| rule.meta.name == *name);
        let name = names.find(is_free).expect("there are more names than rules");
        let resource = self.remember_missing(path);
        let resolved = self.resolve(&wanted.action);
        let remedy = resolved.remedy(|action| Step::CreateRule {
            on: on.clone(),
            name,
            priority: wanted.priority,
            matcher: wanted.matcher.clone(),
            action,
            tags: tags.clone(),
        });
        let deletion = resource.id.as_ref().map(|former| Cause::new(&["DeleteRule"], former));
        let differences = vec![absent("priority", wanted.priority), absent("action", &resolved.action)];
        let drift = Drift::whole(&resource, State::Missing, Class::Routing, differences, remedy);
        let drift = drift.moving_traffic(path, None);
        let with_a_parent = self.deletion_of_the_service(&resource).into_iter().chain([creation_cause(&on.listener)]);
        self.drifts.push(drift.caused_by(deletion).caused_by(with_a_parent));
    }
}
