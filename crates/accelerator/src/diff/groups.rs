//! A listener's endpoint groups and their endpoints.

use undrift_core::model::{Cause, Class, Difference, Outcome, Path, Resource, State, absent, detail, json, unwanted};

use super::{DiffBuilder, Drift, Remedy, deletion, group_path, listeners};
use crate::{
    desired::{self, Resolution},
    live,
    model::{Endpoint, Endpoints, GroupSettings, HealthCheck, dial_as_json},
    step::{GroupEdit, Step},
};

const DIAL_TOLERANCE: f32 = 0.001;

fn creation_of(group: &str) -> Cause {
    Cause::new(&["CreateEndpointGroup"], group)
}

fn edit_of(group: &str, member: &str) -> [Cause; 2] {
    [Cause::new(&["UpdateEndpointGroup"], group).touching(detail::member(member)), creation_of(group)]
}

fn listener_of(group: &Resource) -> Path {
    group.path.parent().unwrap_or_else(super::root)
}

fn update(live: &live::Group, edit: GroupEdit) -> Remedy {
    Remedy::Step(Step::UpdateGroup { arn: live.arn.clone(), edit })
}

/// Something extra is a failover if what is declared could not take its traffic.
fn failover_if(dead_end: Option<String>, extra: Drift, listener: &Path) -> Drift {
    if dead_end.is_some() { extra.moving_traffic(listener, dead_end) } else { extra }
}

impl DiffBuilder<'_> {
    pub(super) fn groups(&mut self, parent: &Path, wanted: &[desired::Group], listener: &live::Listener) {
        for group in wanted {
            let (path, found) = (group_path(parent, &group.region), listener.group_in(&group.region));
            let resource = match found {
                Some(found) => {
                    self.note_endpoints(&path, group, found);
                    self.remember(&path, &found.arn)
                }
                None => self.remember_missing(&path),
            };
            match (group.endpoints(), found) {
                // To the controller a failed lookup means "remove the endpoint". To us it means "write nothing".
                (Err(why), _) => {
                    let state = if found.is_some() { State::Modified } else { State::Missing };
                    let remedy = Remedy::Ends(Outcome::Unknown, why.to_owned());
                    self.drifts.push(Drift::whole(&resource, state, Class::Targets, Vec::new(), remedy));
                }
                (Ok(endpoints), Some(found)) => {
                    let others = self.dead_ends.declared_groups(wanted, listener, &group.region);
                    self.group(&resource, group, &endpoints, found, others);
                }
                (Ok(endpoints), None) => self.missing_group(&resource, group, endpoints, &listener.arn),
            }
        }
        for extra in listener.groups.iter().filter(|found| !wanted.iter().any(|group| group.region == found.region)) {
            let resource = Resource::new(&group_path(parent, &extra.region), &extra.arn);
            let remedy = Remedy::Step(Step::DeleteGroup { arn: extra.arn.clone() });
            let differences = vec![unwanted("endpointGroup", &extra.settings)];
            let drift = Drift::whole(&resource, State::Extra, Class::Routing, differences, remedy);
            let dead_end = self.dead_ends.declared_groups(wanted, listener, &extra.region);
            self.drifts.push(failover_if(dead_end, drift, parent).caused_by([creation_of(&extra.arn)]));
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
        mut endpoints: Endpoints,
        listener: &str,
    ) {
        let differences = vec![absent("trafficDialPercentage", wanted.dial), absent("endpoints", &endpoints)];
        // One that we have never seen in it is judged on its own, once the group is back.
        if let Some(seen) = self.before.endpoints.get(&resource.path) {
            endpoints.retain(|id, _| seen.contains(id));
        }
        let dead_end = self.dead_ends.all_endpoints(&endpoints, None);
        let settings = GroupSettings {
            traffic_dial_percentage: wanted.dial.into(),
            port_overrides: wanted.port_overrides.clone(),
            endpoints,
            health_check: HealthCheck::default(),
        };
        let remedy =
            Remedy::Step(Step::CreateGroup { listener: listener.to_owned(), region: wanted.region.clone(), settings });
        let causes = deletion(&["DeleteEndpointGroup"], resource).into_iter().chain([listeners::creation_of(listener)]);
        let drift = Drift::whole(resource, State::Missing, Class::Routing, differences, remedy);
        self.drifts.push(drift.caused_by(causes).moving_traffic(&listener_of(resource), dead_end));
    }

    fn group(
        &mut self,
        resource: &Resource,
        wanted: &desired::Group,
        endpoints: &Endpoints,
        live: &live::Group,
        why_the_others_are_dead: Option<String>,
    ) {
        let found = &live.settings;
        let differs = |field: &str, class, desired, found, remedy| {
            Drift::field(resource, class, Difference::new(field, desired, found), remedy)
                .caused_by(edit_of(&live.arn, field))
        };
        let (dial, found_dial) = (f32::from(wanted.dial), found.traffic_dial_percentage);
        if (dial - found_dial).abs() > DIAL_TOLERANCE {
            let remedy = update(live, GroupEdit { traffic_dial_percentage: Some(dial), ..GroupEdit::default() });
            let drift =
                differs("trafficDialPercentage", Class::Traffic, json(wanted.dial), dial_as_json(found_dial), remedy);
            // The endpoints that it lacks come back with the dial, unless they are gone.
            let is_refilled = endpoints
                .keys()
                .any(|id| !found.endpoints.contains_key(id) && self.dead_ends.endpoint(id, None).is_none());
            let dead_end = match dial > found_dial {
                true => (self.dead_ends.group(live).filter(|_| !is_refilled))
                    .or_else(|| self.dead_ends.declared(wanted, Some(live), None)),
                false => why_the_others_are_dead,
            };
            self.drifts.push(drift.moving_traffic(&listener_of(resource), dead_end));
        }
        if wanted.port_overrides != found.port_overrides {
            let remedy = Remedy::Step(Step::setting_overrides(&live.arn, wanted.port_overrides.clone()));
            let (desired, found) = (json(&wanted.port_overrides), json(&found.port_overrides));
            self.drifts.push(differs("portOverrides", Class::Routing, desired, found, remedy));
        }

        for (id, endpoint) in endpoints {
            self.endpoint(resource, id, Some(*endpoint), wanted, live);
        }
        for id in found.endpoints.keys().filter(|id| !endpoints.contains_key(*id)) {
            // A load balancer that has dropped out of the listing is the controller's to take out of service.
            let was_a_member = wanted.members.iter().any(|member| {
                matches!(member.resolution, Resolution::Unresolved(_))
                    && member.address.as_ref().is_some_and(|address| self.before.resolved.get(address) == Some(id))
            });
            if !was_a_member {
                self.endpoint(resource, id, None, wanted, live);
            }
        }
    }

    fn endpoint(
        &mut self,
        resource: &Resource,
        id: &str,
        wanted: Option<Endpoint>,
        declared: &desired::Group,
        group: &live::Group,
    ) {
        let (found, listener, arn) = (group.settings.endpoints.get(id).copied(), listener_of(resource), &group.arn);
        let differs = |field: String, state, class, desired, live, endpoint: Option<Endpoint>| {
            let mut endpoints = group.settings.endpoints.clone();
            endpoints.remove(id);
            endpoints.extend(endpoint.map(|endpoint| (id.to_owned(), endpoint)));
            let remedy = update(group, GroupEdit { endpoints: Some(endpoints), ..GroupEdit::default() });
            let ([listing, creation], target) = (edit_of(arn, "endpointConfigurations"), detail::target(id));
            let causes = match state {
                State::Missing => [
                    listing.leaving_out(target.clone()),
                    creation.leaving_out(target.clone()),
                    Cause::new(&["RemoveEndpoints"], arn).touching(target),
                ],
                _ => [listing, creation, Cause::new(&["AddEndpoints"], arn)].map(|cause| cause.touching(&target)),
            };
            Drift { state, ..Drift::field(resource, class, Difference::new(field, desired, live), remedy) }
                .caused_by(causes)
        };
        let membership =
            |state| differs(format!("endpoint {id}"), state, Class::Targets, json(wanted), json(found), wanted);
        let (wanted, found) = match (wanted, found) {
            (Some(wanted), Some(found)) => (wanted, found),
            (_, None) => {
                let dead_end = self.dead_ends.endpoint(id, None);
                return self.drifts.push(membership(State::Missing).moving_traffic(&listener, dead_end));
            }
            (None, Some(_)) => {
                let dead_end = self.dead_ends.declared(declared, Some(group), None);
                return self.drifts.push(failover_if(dead_end, membership(State::Extra), &listener));
            }
        };
        if wanted.weight != found.weight {
            let (endpoint, field) = (Some(Endpoint { weight: wanted.weight, ..found }), format!("weight of {id}"));
            let drift =
                differs(field, State::Modified, Class::Traffic, json(wanted.weight), json(found.weight), endpoint);
            let dead_end = match wanted.weight > found.weight {
                true => self.dead_ends.endpoint(id, Some(group)),
                false => self.dead_ends.declared(declared, Some(group), Some(id)),
            };
            self.drifts.push(drift.moving_traffic(&listener, dead_end));
        }
        let (desired, live) = (wanted.preserves_client_ip, found.preserves_client_ip);
        // AWS may leave the flag out where it is off.
        if desired.unwrap_or_default() != live.unwrap_or_default() {
            let endpoint = Some(Endpoint { preserves_client_ip: desired, ..found });
            let field = format!("clientIPPreservationEnabled of {id}");
            self.drifts.push(differs(field, State::Modified, Class::Routing, json(desired), json(live), endpoint));
        }
    }
}
