//! Endpoint weights. The controller gives a reference the weight of its last occurrence, wherever it occurs.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_core::model::{Draft, Finding};

use super::{SpecLocation, group_pointer, is_gone};
use crate::{
    desired::{Desired, Resolution},
    objects::{GlobalAccelerator, Reference},
};

#[derive(Clone, Default)]
pub struct Weights(BTreeMap<Reference, Uses>);

#[derive(Clone, Default)]
struct Uses {
    /// As the controller has it now.
    declared: i32,
    /// The entries that stay, each with its live weight.
    staying: Vec<(String, i32)>,
    has_lost_one: bool,
}

impl Uses {
    /// The live one if all agree.
    fn weight(&self) -> i32 {
        let last = self.staying.last().map_or(self.declared, |(_, weight)| *weight);
        if self.staying.iter().all(|(_, weight)| *weight == last) { last } else { self.declared }
    }
}

impl Weights {
    pub(super) fn after(
        findings: &[(&Finding, Option<SpecLocation>)],
        object: &GlobalAccelerator,
        desired: &Desired,
    ) -> Self {
        let mut weights = Self::default();
        for (listener, wanted) in desired.listeners.iter().enumerate() {
            // One entry of the spec can stand for a TCP and a UDP listener.
            let written = &object.spec.listeners[listener.min(object.spec.listeners.len() - 1)].endpoint_groups;
            for (index, (group, written)) in wanted.groups.iter().zip(written).enumerate() {
                let own = findings.iter().filter(|(finding, location)| match location {
                    Some(SpecLocation::Listener(it)) => *it == listener && is_gone(finding),
                    Some(SpecLocation::Group(parent, it)) => (*parent, *it) == (listener, index),
                    _ => false,
                });
                let is_group_gone = own.clone().any(|(finding, _)| is_gone(finding));
                let live = |field: String| {
                    own.clone().flat_map(|(it, _)| &it.differences).find(|it| it.field == field).map(|it| &it.live)
                };
                for (position, (member, endpoint)) in group.members.iter().zip(&written.endpoints).enumerate() {
                    let id = if let Resolution::Id(id) = &member.resolution { id } else { "" };
                    let uses = weights.0.entry(object.reference(endpoint)).or_default();
                    uses.declared = member.settings.weight.unwrap_or_default();
                    if is_group_gone || live(format!("endpoint {id}")).is_some_and(Value::is_null) {
                        uses.has_lost_one = true;
                        continue;
                    }
                    let weight =
                        live(format!("weight of {id}")).and_then(Value::as_i64).map_or(uses.declared, |it| it as i32);
                    uses.staying.push((format!("{}/endpoints/{position}", group_pointer(listener, index)), weight));
                }
            }
        }
        weights
    }

    /// Whether the entry at `pointer` is going to have this weight.
    pub fn gives(&self, pointer: &str, weight: &Value) -> bool {
        self.0.values().any(|uses| uses.staying.iter().any(|(it, _)| it == pointer) && *weight == uses.weight())
    }

    /// Whether one more entry can name `reference` with this weight. If so, others have to agree with it.
    pub fn claim(&mut self, reference: &Reference, weight: i32) -> bool {
        let uses = self.0.entry(reference.clone()).or_insert(Uses { declared: weight, ..Uses::default() });
        if uses.staying.is_empty() && std::mem::take(&mut uses.has_lost_one) {
            uses.declared = weight;
        }
        uses.weight() == weight
    }

    pub fn declare(&self, draft: &mut Draft) {
        for uses in self.0.values().filter(|uses| uses.has_lost_one || uses.weight() != uses.declared) {
            for (entry, _) in &uses.staying {
                if draft.get(entry)["weight"].as_i64().unwrap_or(128) != i64::from(uses.weight()) {
                    draft.set_member(entry, "weight", json!(uses.weight()));
                }
            }
        }
    }
}
