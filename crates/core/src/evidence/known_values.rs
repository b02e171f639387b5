//! The last observed values of the few fields whose values appear in events. The journal takes a change's previous and
//! declared value from here, so that an event which needs no check is recorded in full too.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::{Change, Difference, Drift, Fields, is_same_value},
    time::CLOCK_SKEW,
};

/// These bound the size of an owner's record.
const MAX_VALUES: usize = 150;
const VALUE_BYTES: usize = 300;

/// By the resource's id, and the field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownValues(BTreeMap<String, BTreeMap<String, KnownValue>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KnownValue {
    live: Value,
    /// Null if nothing declares it.
    declared: Value,
    /// What an observation saw before `live`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    previous: Value,
    /// When an observation first saw `live` in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
}

/// The previous and the declared value of a field that a change set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValuesBefore {
    pub id: String,
    pub field: String,
    pub previous: Value,
    pub declared: Value,
}

impl KnownValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn after<'d, Step: 'd>(
        &self,
        fields: &Fields,
        drifts: impl Iterator<Item = &'d Drift<Step>> + Clone,
        now: Timestamp,
    ) -> Self {
        let mut known = BTreeMap::<String, BTreeMap<String, KnownValue>>::new();
        let all =
            fields.live.iter().flat_map(|(id, it)| it.values.plain().map(move |(field, live)| (id, it, field, live)));
        let all = all.filter(|(_, it, _, live)| it.path.is_some() && live.to_string().len() <= VALUE_BYTES);
        for (id, resource, field, live) in all.take(MAX_VALUES) {
            let own = drifts.clone().filter(|drift| drift.resource.id.as_ref() == Some(id));
            let declared = match own.flat_map(|drift| &drift.differences).find(|it| it.field == *field) {
                Some(difference) => difference.desired.clone(),
                None if resource.path.as_ref().is_some_and(|path| fields.is_declared(path, field)) => live.clone(),
                None => Value::Null,
            };
            let value = self.next_value(id, field, live, declared, now);
            known.entry(id.clone()).or_default().insert(field.clone(), value);
        }
        Self(known)
    }

    /// For `keep`, which has read these values back.
    pub fn note_written_back<Step>(&mut self, drift: &Drift<Step>, now: Timestamp) {
        let Some(id) = &drift.resource.id else { return };
        for Difference { field, desired, live } in &drift.differences {
            let value = self.next_value(id, field, live, desired.clone(), now);
            if let Some(known) = self.0.get_mut(id).and_then(|fields| fields.get_mut(field)) {
                *known = value;
            }
        }
    }

    fn next_value(&self, id: &str, field: &str, live: &Value, declared: Value, now: Timestamp) -> KnownValue {
        let known = self.0.get(id).and_then(|fields| fields.get(field));
        let since = known.and_then(|it| if is_same_value(&it.live, live) { it.since } else { Some(now) });
        KnownValue {
            live: live.clone(),
            declared,
            previous: self.previous(id, field, live).cloned().unwrap_or_default(),
            since,
        }
    }

    /// What an observation last saw there, other than `value`.
    pub fn previous(&self, id: &str, field: &str, value: &Value) -> Option<&Value> {
        let known = self.0.get(id)?.get(field)?;
        Some(if is_same_value(&known.live, value) { &known.previous } else { &known.live }).filter(|it| !it.is_null())
    }

    /// Whether a value that `change` set is missing, and no later one of `changes` has overwritten it.
    pub fn lack_value_set_by(&self, change: &Change, changes: &[Change]) -> bool {
        change.sets.iter().any(|set| {
            let Some(known) = self.0.get(&set.id).and_then(|fields| fields.get(&set.field)) else { return false };
            let later = changes.iter().filter(|other| other.at >= change.at).flat_map(|other| &other.sets);
            let mut same_field = later.filter(|it| (&it.id, &it.field) == (&set.id, &set.field));
            !same_field.any(|it| is_same_value(&it.value, &known.live))
        })
    }

    pub fn before(&self, change: &Change) -> Vec<ValuesBefore> {
        let known = change.sets.iter().filter_map(|set| Some((set, self.0.get(&set.id)?.get(&set.field)?)));
        let values = known.map(|(set, known)| {
            // Otherwise an observation may have seen this change before its event came.
            let is_older = known.since.is_some_and(|since| since + CLOCK_SKEW < change.at);
            let earlier = self.previous(&set.id, &set.field, &set.value).filter(|_| !is_older);
            let (id, field) = (set.id.clone(), set.field.clone());
            ValuesBefore {
                id,
                field,
                previous: earlier.unwrap_or(&known.live).clone(),
                declared: known.declared.clone(),
            }
        });
        values.collect()
    }
}
