//! A listener's endpoint groups and their endpoints.

use std::collections::BTreeMap;

use super::{Diff, Drift, Remedy, deletion, group_path, listeners};
use crate::{
    accelerator::{
        desired::{self, Resolution},
        live,
        model::{Endpoint, GroupSettings, HealthCheck},
        step::Step,
    },
    change::{Cause, detail},
    drift::{Class, Difference, Path, Resource, State, absent, json, unwanted},
    report::Outcome,
};

const DIAL_TOLERANCE: f32 = 0.001;

/// Widening an `f32` would turn 33.3 into 33.29999923706055.
fn as_typed(dial: f32) -> serde_json::Value {
    dial.to_string().parse().unwrap_or_default()
}

fn creation_of(group: &str) -> Cause {
    Cause::new(&["CreateEndpointGroup"], group)
}

fn edit_of(group: &str, member: &str) -> [Cause; 2] {
    [Cause::new(&["UpdateEndpointGroup"], group).touching(detail::member(member)), creation_of(group)]
}

/// The remedy that changes one thing about a group, and says all the rest again as it is.
fn update(live: &live::Group, change: impl FnOnce(&mut GroupSettings)) -> Remedy {
    let mut settings = live.settings.clone();
    change(&mut settings);
    Remedy::Step(Step::UpdateGroup { arn: live.arn.clone(), settings })
}

impl Diff<'_> {
    pub(super) fn groups(&mut self, parent: &Path, wanted: &[desired::Group], listener: &live::Listener) {
        let path_of = |region: &str| group_path(parent, region);
        for group in wanted {
            let path = path_of(&group.region);
            let found = listener.groups.iter().find(|found| found.region == group.region);
            let resource = match found {
                Some(found) => self.occupied(&path, &found.arn),
                None => self.vacant(&path),
            };
            if let Some(found) = found {
                self.note_endpoints(&path, group, found);
            }
            match (group.endpoints(), found) {
                // To the controller a failed lookup means "remove the endpoint". To us it means "write nothing".
                (Err(why), _) => {
                    let state = if found.is_some() { State::Modified } else { State::Missing };
                    let remedy = Remedy::Ends(Outcome::Unknown, why.to_owned());
                    self.drifts.push(Drift::whole(&resource, state, Class::Targets, Vec::new(), remedy));
                }
                (Ok(endpoints), Some(found)) => self.group(&resource, group, &endpoints, found),
                (Ok(endpoints), None) => self.missing_group(&resource, group, endpoints, &listener.arn),
            }
        }
        for extra in listener.groups.iter().filter(|found| !wanted.iter().any(|group| group.region == found.region)) {
            let resource = Resource::new(&path_of(&extra.region), &extra.arn);
            let remedy = Remedy::Step(Step::DeleteGroup { arn: extra.arn.clone() });
            let drift = Drift::whole(
                &resource,
                State::Extra,
                Class::Routing,
                vec![unwanted("endpointGroup", &extra.settings)],
                remedy,
            );
            self.drifts.push(drift.caused_by([creation_of(&extra.arn)]));
        }
    }

    fn note_endpoints(&mut self, path: &Path, wanted: &desired::Group, live: &live::Group) {
        let declared = wanted.endpoints().ok();
        let seen = self.before.endpoints.get(path).into_iter().flatten().chain(live.settings.endpoints.keys());
        let kept = seen.filter(|id| declared.as_ref().is_none_or(|declared| declared.contains_key(*id)));
        self.memory.endpoints.insert(path.clone(), kept.cloned().collect());
    }

    fn missing_group(
        &mut self,
        resource: &Resource,
        wanted: &desired::Group,
        mut endpoints: BTreeMap<String, Endpoint>,
        listener: &str,
    ) {
        let differences = vec![absent("trafficDialPercentage", wanted.dial), absent("endpoints", &endpoints)];
        // One that we have never seen in it is judged on its own, once the group is back.
        if let Some(seen) = self.before.endpoints.get(&resource.path) {
            endpoints.retain(|id, _| seen.contains(id));
        }
        let settings = GroupSettings {
            traffic_dial_percentage: wanted.dial.into(),
            port_overrides: wanted.port_overrides.clone(),
            endpoints,
            health_check: HealthCheck::default(),
        };
        let remedy =
            Remedy::Step(Step::CreateGroup { listener: listener.to_owned(), region: wanted.region.clone(), settings });
        let causes = deletion(&["DeleteEndpointGroup"], resource).into_iter().chain([listeners::creation_of(listener)]);
        self.drifts.push(Drift::whole(resource, State::Missing, Class::Routing, differences, remedy).caused_by(causes));
    }

    fn group(
        &mut self,
        resource: &Resource,
        wanted: &desired::Group,
        endpoints: &BTreeMap<String, Endpoint>,
        live: &live::Group,
    ) {
        let found = &live.settings;
        let mut differs = |field: &str, class, desired, found, remedy| {
            let drift = Drift::field(resource, class, Difference::new(field, desired, found), remedy);
            self.drifts.push(drift.caused_by(edit_of(&live.arn, field)));
        };
        let dial = f32::from(wanted.dial);
        if (dial - found.traffic_dial_percentage).abs() > DIAL_TOLERANCE {
            let remedy = update(live, |group| group.traffic_dial_percentage = dial);
            differs(
                "trafficDialPercentage",
                Class::Traffic,
                json(wanted.dial),
                as_typed(found.traffic_dial_percentage),
                remedy,
            );
        }
        if wanted.port_overrides != found.port_overrides {
            let remedy = update(live, |group| group.port_overrides.clone_from(&wanted.port_overrides));
            differs("portOverrides", Class::Routing, json(&wanted.port_overrides), json(&found.port_overrides), remedy);
        }

        for (id, endpoint) in endpoints {
            self.endpoint(resource, id, Some(*endpoint), live);
        }
        for id in found.endpoints.keys().filter(|id| !endpoints.contains_key(*id)) {
            // A load balancer that has dropped out of the listing is the controller's to take out of service.
            let was_a_member = wanted.members.iter().any(|member| {
                matches!(member.resolution, Resolution::Unresolved(_))
                    && member.address.as_ref().is_some_and(|address| self.before.resolved.get(address) == Some(id))
            });
            if !was_a_member {
                self.endpoint(resource, id, None, live);
            }
        }
    }

    fn endpoint(&mut self, resource: &Resource, id: &str, wanted: Option<Endpoint>, group: &live::Group) {
        let found = group.settings.endpoints.get(id).copied();
        let membership = Cause::new(&["AddEndpoints", "RemoveEndpoints"], &group.arn).touching(detail::target(id));
        let mut differs = |field: String, state, class, desired, live, endpoint: Option<Endpoint>| {
            let remedy = update(group, |settings| {
                settings.endpoints.remove(id);
                settings.endpoints.extend(endpoint.map(|endpoint| (id.to_owned(), endpoint)));
            });
            let drift = Drift { state, ..Drift::field(resource, class, Difference::new(field, desired, live), remedy) };
            self.drifts
                .push(drift.caused_by(edit_of(&group.arn, "endpointConfigurations")).caused_by([membership.clone()]));
        };
        let (Some(wanted), Some(found)) = (wanted, found) else {
            let state = if found.is_some() { State::Extra } else { State::Missing };
            return differs(format!("endpoint {id}"), state, Class::Targets, json(wanted), json(found), wanted);
        };
        if wanted.weight != found.weight {
            let endpoint = Some(Endpoint { weight: wanted.weight, ..found });
            differs(
                format!("weight of {id}"),
                State::Modified,
                Class::Traffic,
                json(wanted.weight),
                json(found.weight),
                endpoint,
            );
        }
        let (desired, live) = (wanted.preserves_client_ip, found.preserves_client_ip);
        // AWS may leave the flag out where it is off.
        if desired.unwrap_or_default() != live.unwrap_or_default() {
            let endpoint = Some(Endpoint { preserves_client_ip: desired, ..found });
            differs(
                format!("clientIPPreservationEnabled of {id}"),
                State::Modified,
                Class::Routing,
                json(desired),
                json(live),
                endpoint,
            );
        }
    }
}
