//! From the live side of findings to edits of a GlobalAccelerator. Pure.

mod groups;
mod weights;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use undrift_core::model::{Adoption, Difference, Draft, Finding, Path, State};

use self::weights::Weights;
use crate::{
    desired::{Context, Desired},
    diff::{group_path, listener_path, root},
    model::{GroupSettings, ListenerSettings, Ports},
};

const LISTENERS: &str = "/spec/listeners";

type Adopted = Result<(), &'static str>;

#[derive(Clone, Copy)]
enum SpecLocation {
    Accelerator,
    Listener(usize),
    Group(usize, usize),
    NewListener,
    NewGroup(usize),
}

struct Adopter<'a> {
    context: &'a Context<'a>,
    desired: &'a Desired,
    draft: Draft,
    weights: Weights,
    /// These wait until the end, so that indices hold.
    removals: Vec<String>,
    /// The spec's listeners state their protocols and ports, so each matches exactly one live listener.
    has_explicit_ports: bool,
}

pub fn adopt(whole: &Value, context: &Context, desired: &Desired, findings: &[Finding]) -> Adoption {
    let located = Vec::from_iter(findings.iter().map(|finding| (finding, location_of(finding, desired))));
    let weights = Weights::after(&located, context.object, desired);
    let has_explicit_ports = context.object.discovers_from().is_none();
    let mut adopter =
        Adopter { context, desired, draft: Draft::of(whole), weights, removals: Vec::new(), has_explicit_ports };
    let mut adoption = Adoption::default();
    for (finding, location) in located {
        let Some(location) = location else {
            adoption.leave(finding, None, "the spec has no such thing any more");
            continue;
        };
        let has_fields =
            !matches!(location, SpecLocation::NewListener | SpecLocation::NewGroup(_)) && !is_gone(finding);
        let parts = if has_fields { finding.differences.iter().map(Some).collect() } else { vec![None] };
        for difference in parts {
            let earlier = (adopter.draft.clone(), adopter.weights.clone(), adopter.has_explicit_ports);
            if let Err(reason) = adopter.adopt(location, finding, difference) {
                (adopter.draft, adopter.weights, adopter.has_explicit_ports) = earlier;
                adoption.leave(finding, difference, reason);
            }
        }
    }
    let Adopter { mut draft, weights, removals, .. } = adopter;
    weights.declare(&mut draft);
    draft.remove_items(removals);
    adoption.add(draft);
    adoption
}

impl Adopter<'_> {
    fn adopt(&mut self, location: SpecLocation, finding: &Finding, difference: Option<&Difference>) -> Adopted {
        let is_split = self.desired.listeners.len() > self.context.object.spec.listeners.len();
        if is_split && !matches!(location, SpecLocation::Accelerator) {
            self.write_out_ports();
        }
        match (location, difference) {
            (SpecLocation::Accelerator, Some(difference)) => self.accelerator(difference),
            (SpecLocation::Accelerator, None) => Err("to do without the accelerator, delete the object"),
            (SpecLocation::Listener(index), Some(difference)) => self.listener(index, difference),
            (SpecLocation::Listener(index), None) => self.remove(listener_pointer(index)),
            (SpecLocation::Group(listener, index), Some(difference)) => self.group(listener, index, difference),
            (SpecLocation::Group(listener, index), None) => self.remove(group_pointer(listener, index)),
            (SpecLocation::NewListener, _) => self.new_listener(finding),
            (SpecLocation::NewGroup(listener), _) => {
                let region = finding.resource.as_ref().and_then(|path| path.last_segment().rsplit(' ').next());
                let group = self.written_group(region.unwrap_or_default(), &live(finding, "endpointGroup")?)?;
                self.write_out_ports();
                self.draft.push(&format!("{}/endpointGroups", listener_pointer(listener)), group);
                Ok(())
            }
        }
    }

    fn accelerator(&mut self, Difference { field, live, .. }: &Difference) -> Adopted {
        let (tracking_tags, default_tags) = (&self.desired.tracking_tags, &self.context.controller.default_tags);
        match (field.as_str(), field.strip_prefix("tag ")) {
            ("name", _) => self.draft.set("/spec/name", live.clone()),
            ("ipAddressType", _) => {
                // A generated name depends on it.
                if self.draft.get("/spec/name").is_null() {
                    self.draft.set("/spec/name", json!(self.desired.settings.name));
                }
                self.draft.set("/spec/ipAddressType", live.clone());
            }
            (_, Some(key)) if tracking_tags.contains_key(key) || default_tags.contains_key(key) => {
                return Err("the controller sets this tag itself");
            }
            (_, Some(key)) => self.draft.set_member("/spec/tags", key, live.clone()),
            ("enabled", _) => return Err("the CRD has no field for it; dials of 0 are the nearest"),
            _ => return Err("the controller sets it only when it creates an accelerator"),
        }
        Ok(())
    }

    fn listener(&mut self, index: usize, Difference { field, live, .. }: &Difference) -> Adopted {
        if field != "clientAffinity" {
            self.write_out_ports();
        }
        let value = if field == "portRanges" { ranges(&parse(live)?) } else { live.clone() };
        self.draft.set_member(&listener_pointer(index), field, value);
        Ok(())
    }

    fn new_listener(&mut self, finding: &Finding) -> Adopted {
        #[derive(Deserialize)]
        struct Group {
            region: String,
            settings: GroupSettings,
        }
        let (settings, groups): (ListenerSettings, Vec<Group>) =
            (live(finding, "listener")?, live(finding, "endpointGroups")?);
        let groups: Result<Value, _> = groups.iter().map(|it| self.written_group(&it.region, &it.settings)).collect();
        let listener = json!({
            "protocol": settings.protocol,
            "portRanges": ranges(&settings.port_ranges),
            "clientAffinity": settings.client_affinity,
            "endpointGroups": groups?,
        });
        self.write_out_ports();
        self.draft.push(LISTENERS, listener);
        Ok(())
    }

    fn remove(&mut self, pointer: String) -> Adopted {
        self.write_out_ports();
        self.removals.push(pointer);
        Ok(())
    }

    /// The controller discovers ports only for a lone listener with a lone endpoint.
    fn write_out_ports(&mut self) {
        if std::mem::replace(&mut self.has_explicit_ports, true) {
            return;
        }
        for (index, listener) in self.desired.listeners.iter().enumerate() {
            let pointer = listener_pointer(index);
            if index > 0 {
                self.draft.push(LISTENERS, self.draft.get(&listener_pointer(0)).clone());
            }
            self.draft.set_member(&pointer, "protocol", json!(listener.settings.protocol));
            self.draft.set_member(&pointer, "portRanges", ranges(&listener.settings.port_ranges));
        }
    }
}

fn location_of(finding: &Finding, desired: &Desired) -> Option<SpecLocation> {
    let path = finding.resource.as_ref()?;
    if *path == root() {
        return Some(SpecLocation::Accelerator);
    }
    let paths: Vec<Path> = desired.listeners.iter().map(|listener| listener_path(&listener.settings)).collect();
    let Some(listener) = paths.iter().position(|listener| listener.contains(path)) else {
        return path.last_segment().starts_with("extra listener ").then_some(SpecLocation::NewListener);
    };
    let mut groups = desired.listeners[listener].groups.iter();
    let is_new = finding.differences.iter().any(|difference| difference.field == "endpointGroup");
    match groups.position(|group| group_path(&paths[listener], &group.region) == *path) {
        Some(group) => (!is_new).then_some(SpecLocation::Group(listener, group)),
        None if *path == paths[listener] => Some(SpecLocation::Listener(listener)),
        None => is_new.then_some(SpecLocation::NewGroup(listener)),
    }
}

/// The whole resource, as opposed to one of a group's endpoints.
fn is_gone(finding: &Finding) -> bool {
    finding.drift == Some(State::Missing) && !finding.differences.iter().any(|it| it.field.starts_with("endpoint "))
}

fn listener_pointer(index: usize) -> String {
    format!("{LISTENERS}/{index}")
}

fn group_pointer(listener: usize, index: usize) -> String {
    format!("{}/endpointGroups/{index}", listener_pointer(listener))
}

fn ranges(ports: &Ports) -> Value {
    ports.0.iter().map(|(from, to)| json!({"fromPort": from, "toPort": to})).collect()
}

fn live<T: DeserializeOwned>(finding: &Finding, field: &str) -> Result<T, &'static str> {
    parse(finding.differences.iter().find(|difference| difference.field == field).map_or(&Value::Null, |it| &it.live))
}

fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, &'static str> {
    T::deserialize(value).map_err(|_| "its value was too large for the journal")
}
