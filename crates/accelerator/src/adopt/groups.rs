//! An endpoint group's dial, overrides and endpoints.

use serde_json::{Value, json};
use undrift_core::model::Difference;

use super::{Adopted, Adopter, group_pointer, parse};
use crate::{
    desired::{Resolution, Resolver},
    model::{Endpoint, GroupSettings, Overrides},
    objects::Reference,
};

const WEIGHTS_DIFFER: &str = "the controller gives an endpoint one weight in all its groups, and they differ";

impl Adopter<'_> {
    pub(super) fn group(&mut self, listener: usize, index: usize, difference: &Difference) -> Adopted {
        let Difference { field, live, .. } = difference;
        let pointer = group_pointer(listener, index);
        let id = field.rsplit(' ').next().unwrap_or_default();
        let members = self.desired.listeners[listener].groups[index].members.iter().enumerate();
        let own = members.filter(|(_, member)| matches!(&member.resolution, Resolution::Id(it) if it == id));
        let entries = Vec::from_iter(own.map(|(position, _)| format!("{pointer}/endpoints/{position}")));
        match field.split(' ').next().unwrap_or_default() {
            "trafficDialPercentage" => self.draft.set_member(&pointer, field, dial(parse(live)?)?),
            "portOverrides" => self.draft.set_member(&pointer, field, overrides(&parse(live)?)),
            "endpoint" if entries.is_empty() && !live.is_null() => {
                let endpoint = self.written_endpoint(id, parse(live)?)?;
                self.write_out_ports();
                self.draft.push(&format!("{pointer}/endpoints"), endpoint);
            }
            _ if entries.is_empty() => return Err("the spec has no such endpoint any more"),
            "endpoint" if live.is_null() => entries.into_iter().try_for_each(|entry| self.remove(entry))?,
            "weight" if entries.iter().all(|entry| self.weights.gives(entry, live)) => {}
            "weight" => return Err(WEIGHTS_DIFFER),
            setting @ "clientIPPreservationEnabled" if !live.is_null() => {
                entries.iter().for_each(|entry| self.draft.set_member(entry, setting, live.clone()))
            }
            _ => return Err("the spec has changed in this place too"),
        }
        Ok(())
    }

    pub(super) fn written_group(&mut self, region: &str, settings: &GroupSettings) -> Result<Value, &'static str> {
        let endpoints: Result<Value, _> =
            settings.endpoints.iter().map(|(id, it)| self.written_endpoint(id, *it)).collect();
        let dial = dial(settings.traffic_dial_percentage)?;
        let mut group = json!({"region": region, "trafficDialPercentage": dial, "endpoints": endpoints?});
        if !settings.port_overrides.is_empty() {
            group["portOverrides"] = overrides(&settings.port_overrides);
        }
        Ok(group)
    }

    /// By the object that stands for it, if there is one, since that outlives its load balancer.
    fn written_endpoint(&mut self, id: &str, endpoint: Endpoint) -> Result<Value, &'static str> {
        let (resolver, weight) = (Resolver(self.context), endpoint.weight.unwrap_or(128));
        let literal = Reference { kind: "EndpointID".to_owned(), namespace: String::new(), name: id.to_owned() };
        let mut candidates = resolver.references_to(id).cloned().chain([literal]);
        let reference = candidates.find(|it| self.weights.claim(it, weight)).ok_or(WEIGHTS_DIFFER)?;

        let mut written = json!({"type": reference.kind, "weight": weight});
        written[if reference.is_literal() { "endpointID" } else { "name" }] = json!(reference.name);
        if !reference.is_literal() && reference.namespace != self.context.object.metadata.namespace {
            written["namespace"] = json!(reference.namespace);
        }
        if endpoint.preserves_client_ip == Some(false) {
            written["clientIPPreservationEnabled"] = false.into();
        }
        Ok(written)
    }
}

fn dial(percentage: f32) -> Result<Value, &'static str> {
    (percentage.fract() == 0.0).then(|| json!(percentage as u8)).ok_or("the CRD's dial is a whole number")
}

fn overrides(overrides: &Overrides) -> Value {
    let entries = overrides.iter().map(|(from, to)| json!({"listenerPort": from, "endpointPort": to}));
    if overrides.is_empty() { Value::Null } else { entries.collect() }
}
