//! A service's listeners, and the actions that they share with rules.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use undrift_core::model::{Cause, Class, Difference, Path, Resource, State, absent, json, unwanted};

use super::{DiffBuilder, Drift, Remedy, recreation::deletion_of, tags::creation_cause};
use crate::{
    desired::{self, Backend, Import},
    live::{self, Health, Status},
    memory::Memory,
    model::{Action, Tags, Weighted, has_tags, key},
    paths::listener_path,
    step::{ListenerId, Step},
};

/// A desired action in Lattice's terms.
pub struct Resolved<'a> {
    /// A backend without a target group goes by its label.
    pub action: Action,
    obstacle: Option<Remedy>,
    diff: &'a DiffBuilder<'a>,
}

impl Resolved<'_> {
    pub fn remedy(&self, step: impl FnOnce(Action) -> Step) -> Remedy {
        self.obstacle.clone().unwrap_or_else(|| Remedy::Step(step(self.action.clone())))
    }

    fn why_dead(&self, group: &str) -> Option<String> {
        match self.diff.live.health_of(group)? {
            Health::Usable => None,
            Health::Empty => Some(format!("the target group {group} has no targets")),
            Health::Unhealthy => Some(format!("every target of {group} is unhealthy")),
            Health::Gone => Some(format!("the target group {group} is gone")),
        }
    }

    pub fn why_all_dead(&self) -> Option<String> {
        let weighted = self.action.shares().iter().filter(|share| share.weight > 0).map(|share| &share.target_group);
        let reasons = weighted.map(|group| self.why_dead(group).filter(|_| !self.diff.empty_groups.contains(group)));
        reasons.collect::<Option<Vec<_>>>()?.pop()
    }

    /// The order of target groups has no effect on traffic.
    pub fn drift(
        &self,
        resource: &Resource,
        field: &str,
        live: &Action,
        step: impl FnOnce(Action) -> Step,
    ) -> Option<Drift> {
        let class = match self.action {
            _ if self.action.in_order() == live.in_order() => return None,
            Action::Forward(_) if BTreeSet::from_iter(self.action.groups()) == live.groups().collect() => {
                Class::Traffic
            }
            _ => Class::Routing,
        };
        let gaining = self.action.groups().filter(|group| self.action.fraction_for(group) > live.fraction_for(group));
        let (empty, others): (Vec<_>, Vec<_>) = gaining.partition(|group| self.diff.empty_groups.contains(*group));
        let dead_end = others.into_iter().find_map(|group| self.why_dead(group));
        let remedy = match !empty.is_empty() && self.obstacle.is_none() {
            true => Remedy::Needs("its target group is empty, and has to get its targets first".to_owned()),
            false => self.remedy(step),
        };
        let drift = Drift::field(resource, class, Difference::new(field, json(&self.action), json(live)), remedy);
        let is_a_move = matches!(self.action, Action::Forward(_));
        let drift = if is_a_move { drift.moving_traffic(&resource.path, dead_end) } else { drift };
        let is_reweighted = |share: &Weighted<String>| {
            live.shares().iter().any(|found| found.target_group == share.target_group && found.weight != share.weight)
        };
        let entails =
            (class == Class::Routing && self.action.shares().iter().any(is_reweighted)).then_some(Class::Traffic);
        let self_made = live.groups().any(|group| self.diff.own_duplicates.contains(&group));
        Some(Drift { self_made, entails, ..drift })
    }
}

impl DiffBuilder<'_> {
    pub(super) fn listeners(&mut self, service: &Path, wanted: &desired::Service, live: &live::Service) {
        let tags = self.desired.identity.full_tags(&Tags::new(), &wanted.extra_tags);
        let id_of = |listener| ListenerId::of(live, listener);
        for listener in &wanted.listeners {
            let path = listener_path(service, &listener.protocol, listener.port);
            let on_its_port = live.listeners.iter().find(|found| found.port == listener.port);
            let Some(found) = on_its_port.filter(|found| found.protocol == listener.protocol) else {
                self.missing_listener(&path, listener, live, on_its_port.is_some(), &tags);
                continue;
            };
            let (resource, id) = (Resource::new(&path, &found.meta.id), &found.meta.id);
            let set = |action| Step::SetDefaultAction { on: id_of(found), action };
            let resolved = self.resolve(&listener.default_action);
            let drift = resolved.drift(&resource, "defaultAction", &found.default_action, set);
            self.drifts.extend(drift.map(|it| it.caused_by([Cause::new(&["UpdateListener"], id), creation_cause(id)])));
            let was_tagged = self.remember(&path, &found.meta);
            self.child_tags(&resource, &found.meta, was_tagged, tags.clone());
            // For a route without rules, the controller leaves alone whichever it finds.
            if !listener.rules.is_empty() {
                self.rules(&path, &id_of(found), &listener.rules, &found.rules, &tags);
            }
        }

        for extra in &live.listeners {
            let on_its_port = wanted.listeners.iter().find(|listener| listener.port == extra.port);
            if on_its_port.is_some_and(|listener| listener.protocol == extra.protocol) {
                continue;
            }
            let resource = Resource::new(&listener_path(service, &extra.protocol, extra.port), &extra.meta.id);
            let rule = |it: &live::Rule| json!({"priority": it.priority, "match": it.matcher, "action": it.action});
            let rules = Vec::from_iter(extra.rules.iter().map(rule));
            let differences = vec![unwanted("defaultAction", &extra.default_action), unwanted("rules", rules)];
            let remedy = Remedy::Step(Step::DeleteListener { on: id_of(extra), in_the_way: on_its_port.is_some() });
            let drift = Drift::whole(&resource, State::Extra, Class::Routing, differences, remedy);
            self.drifts.push(drift.caused_by([creation_cause(&extra.meta.id)]));
        }
    }

    fn missing_listener(
        &mut self,
        path: &Path,
        wanted: &desired::Listener,
        service: &live::Service,
        is_port_taken: bool,
        tags: &Tags,
    ) {
        let resource = self.remember_missing(path);
        let resolved = self.resolve(&wanted.default_action);
        let remedy = match is_port_taken && resolved.obstacle.is_none() {
            true => Remedy::Needs("a listener of another protocol holds its port".to_owned()),
            false => resolved.remedy(|default_action| Step::CreateListener {
                service: service.meta.id.clone(),
                name: free_name(&wanted.name, service),
                port: wanted.port,
                protocol: wanted.protocol.clone(),
                default_action,
                tags: tags.clone(),
            }),
        };
        let deletion = resource.id.as_ref().map(|former| Cause::new(&["DeleteListener"], former));
        let differences = vec![absent("port", wanted.port), absent("defaultAction", &resolved.action)];
        let drift = Drift::whole(&resource, State::Missing, Class::Routing, differences, remedy);
        self.drifts.push(drift.caused_by(deletion).caused_by(self.deletion_of_the_service(&resource)));
    }

    /// Deleting a service explains the absence of the parts that were seen, until its successor is whole.
    pub(super) fn deletion_of_the_service(&self, part: &Resource) -> Option<Cause> {
        self.before.owned_root.as_ref().filter(|_| part.id.is_some()).and_then(deletion_of)
    }

    pub(super) fn resolve(&self, action: &Action<Backend>) -> Resolved<'_> {
        let mut obstacle = None;
        let action = action.map_groups(|backend| {
            let (label, found) = match backend {
                Backend::External(id) => return id.clone(),
                Backend::Import(import) => (&import.label, self.exported_group(import)),
                Backend::Own(label) => {
                    let needed =
                        || Box::new(Remedy::Needs(format!("the target group for {label} has to be restored first")));
                    (label, self.ready_groups.get(label.as_str()).copied().ok_or_else(needed))
                }
            };
            found.map_err(|remedy| obstacle = Some(*remedy)).unwrap_or(label).to_owned()
        });
        Resolved { action, obstacle, diff: self }
    }

    /// The controller takes whichever match is listed first. We keep the one in use, and never pick among several.
    fn exported_group(&self, import: &Import) -> Result<&str, Box<Remedy>> {
        let in_use = self.live.groups_in_use();
        let matching: Vec<&live::Group> = self.live.groups.iter().filter(|group| import.is_met_by(group)).collect();
        let used = Vec::from_iter(matching.iter().copied().filter(|group| in_use.contains(&group.meta.id)));
        let label = &import.label;
        Err(Box::new(match (&used[..], &matching[..]) {
            ([group], _) | ([], [group]) if group.status != Status::Creating => return Ok(&group.meta.id),
            ([_], _) | ([], [_]) => Remedy::Await("the exported target group is being created".to_owned()),
            (_, []) => Remedy::Blocked(format!("no cluster exports a target group for the ServiceImport {label}")),
            _ => Remedy::Blocked(format!(
                "several exported target groups fit the ServiceImport {label}; \
                 annotate it with the cluster or the VPC that is meant"
            )),
        }))
    }
}

impl Import {
    pub fn is_met_by(&self, group: &live::Group) -> bool {
        let is_in_vpc = |vpc: &String| group.config.as_ref().is_some_and(|config| config.vpc == *vpc);
        has_tags(&group.meta.tags, &self.tags)
            && self.vpc.as_ref().is_none_or(is_in_vpc)
            && !matches!(group.status, Status::Deleting | Status::CreateFailed)
    }
}

/// Nothing goes by a listener's name, but it has to be unique.
fn free_name(name: &str, service: &live::Service) -> String {
    let mut names = std::iter::once(name.to_owned()).chain((2..).map(|count| format!("{name}-{count}")));
    let is_free = |name: &String| !service.listeners.iter().any(|listener| listener.meta.name == *name);
    names.find(is_free).expect("there are more names than listeners")
}

/// Of the groups that are imported, or that the spec no longer has.
pub(super) fn backend_names(
    desired: &desired::Desired,
    live: &live::Live,
    memory: &Memory,
) -> BTreeMap<String, String> {
    let name = |group: &live::Group| {
        let import = desired.backends().find_map(|it| match it {
            Backend::Import(import) if import.is_met_by(group) => Some(import.label.clone()),
            _ => None,
        });
        let tag = |key| group.meta.tags.get(key);
        import.or_else(|| Some(format!("{}/{}", tag(key::SERVICE_NAMESPACE)?, tag(key::SERVICE_NAME)?)))
    };
    let others = live.groups.iter().filter(|group| memory.path_of(&group.meta.id).is_none());
    others.filter_map(|group| Some((group.meta.id.clone(), name(group)?))).collect()
}
