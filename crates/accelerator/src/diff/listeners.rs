//! An accelerator's listeners.

use serde_json::json;
use undrift_core::model::{Cause, Class, Difference, Path, Resource, State, absent, detail, unwanted};

use super::{DiffBuilder, Drift, Remedy, deletion, listener_path};
use crate::{
    desired,
    live::{Accelerator, Listener},
    model::ListenerSettings,
    step::{ListenerEdit, Step},
};

pub fn creation_of(listener: &str) -> Cause {
    Cause::new(&["CreateListener"], listener)
}

impl DiffBuilder<'_> {
    pub(super) fn listeners(&mut self, parent: &Path, live: &Accelerator) {
        let paths: Vec<Path> = self.desired.listeners.iter().map(|it| listener_path(&it.settings)).collect();
        let (partners, extras) = self.pair(&paths, &live.listeners);
        for ((wanted, path), partner) in self.desired.listeners.iter().zip(&paths).zip(partners) {
            if let Some(found) = partner {
                let resource = self.remember(path, &found.arn);
                self.listener(&resource, &wanted.settings, found);
                self.groups(path, &wanted.groups, found);
                continue;
            }
            let resource = self.remember_missing(path);
            let step =
                Step::CreateListener { accelerator: live.addresses.arn.clone(), settings: wanted.settings.clone() };
            let differences = vec![absent("listener", &wanted.settings)];
            let drift = Drift::whole(&resource, State::Missing, Class::Routing, differences, Remedy::Step(step));
            self.drifts.push(drift.caused_by(deletion(&["DeleteListener"], &resource)));
        }
        for Listener { arn, settings, groups } in extras {
            let resource = Resource::new(&parent.child(format!("extra listener {settings}")), arn);
            let groups: Vec<_> =
                groups.iter().map(|group| json!({"region": group.region, "settings": group.settings})).collect();
            let differences = vec![unwanted("listener", settings), unwanted("endpointGroups", groups)];
            let remedy = Remedy::Step(Step::DeleteListener { arn: arn.clone() });
            let drift = Drift::whole(&resource, State::Extra, Class::Routing, differences, remedy);
            self.drifts.push(drift.caused_by([creation_of(arn)]));
        }
    }

    /// The controller goes by ports alone. We also know a listener whose ports were edited, so that it can be edited
    /// back.
    fn pair<'l>(&self, paths: &[Path], live: &'l [Listener]) -> (Vec<Option<&'l Listener>>, Vec<&'l Listener>) {
        let mut candidates = Vec::new();
        for (index, (wanted, path)) in self.desired.listeners.iter().zip(paths).enumerate() {
            for found in live {
                let (a, b) = (&wanted.settings, &found.settings);
                let has_its_ports = (&a.protocol, &a.port_ranges) == (&b.protocol, &b.port_ranges);
                let was_here = self.before.known.get(path) == Some(&found.arn);
                let similarity = similarity(a, b);
                if was_here || similarity >= 15 {
                    let rank = (has_its_ports && has_its_groups(wanted, found), was_here, has_its_ports, similarity);
                    candidates.push((rank, index, found));
                }
            }
        }
        candidates.sort_by_key(|(rank, ..)| std::cmp::Reverse(*rank));

        let mut partners = vec![None; paths.len()];
        let mut unpaired: Vec<&Listener> = live.iter().collect();
        for (_, index, found) in candidates {
            let position = unpaired.iter().position(|other| other.arn == found.arn);
            if let (None, Some(position)) = (partners[index], position) {
                partners[index] = Some(unpaired.remove(position));
            }
        }
        (partners, unpaired)
    }

    fn listener(&mut self, resource: &Resource, wanted: &ListenerSettings, live: &Listener) {
        let Listener { arn, settings: found, .. } = live;
        let edit = |field: &str| Cause::new(&["UpdateListener"], arn).touching(detail::member(field));

        // One drift, because a protocol cannot always be set without its ports.
        let mut differences = Vec::new();
        if wanted.protocol != found.protocol {
            differences.push(Difference::new("protocol", wanted.protocol.clone(), found.protocol.clone()));
        }
        if wanted.port_ranges != found.port_ranges {
            differences.push(Difference::new("portRanges", json!(wanted.port_ranges), json!(found.port_ranges)));
        }
        if !differences.is_empty() {
            let causes = Vec::from_iter(differences.iter().map(|it| edit(&it.field)).chain([creation_of(arn)]));
            let remedy = Remedy::Step(Step::setting_ports(arn, &wanted.protocol, wanted.port_ranges.clone()));
            self.drifts.push(Drift::fields(resource, "ports", Class::Routing, differences, remedy).caused_by(causes));
        }
        if wanted.client_affinity != found.client_affinity {
            let difference =
                Difference::new("clientAffinity", wanted.client_affinity.clone(), found.client_affinity.clone());
            let setting = ListenerEdit { ports: None, client_affinity: Some(wanted.client_affinity.clone()) };
            let remedy = Remedy::Step(Step::UpdateListener { arn: arn.clone(), edit: setting });
            let drift = Drift::field(resource, Class::Routing, difference, remedy);
            self.drifts.push(drift.caused_by([edit("clientAffinity"), creation_of(arn)]));
        }
    }
}

/// The controller's score. At 15 or more it rewrites a listener in place.
fn similarity(a: &ListenerSettings, b: &ListenerSettings) -> i32 {
    let shared = a.port_ranges.count_shared(&b.port_ranges);
    let either = a.port_ranges.count() + b.port_ranges.count() - shared;
    40 * i32::from(a.protocol == b.protocol)
        + 100 * shared / either.max(1)
        + 10 * i32::from(a.client_affinity == b.client_affinity)
}

/// Whether it leads to the right endpoints, as far as we can tell: its ports must not be moved on a failed lookup.
fn has_its_groups(wanted: &desired::Listener, live: &Listener) -> bool {
    let is_there = |group: &desired::Group| {
        let mut found = live.groups.iter().filter(|found| found.region == group.region);
        found.any(|found| {
            group.endpoints().ok().is_none_or(|endpoints| endpoints.keys().eq(found.settings.endpoints.keys()))
        })
    };
    wanted.groups.iter().all(is_there)
}
