//! The last observed values of the few fields whose values appear in events. The journal takes a change's previous and
//! declared value from here, so that an event which needs no check is recorded in full too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Change, Difference, Drift, Fields, SetValue, ShownValues, is_same_value};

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
}

/// The previous and the declared value of a field that a change set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValuesBefore {
    pub id: String,
    pub field: String,
    pub previous: Value,
    pub declared: Value,
}

/// What the journal keeps beside a change, for the case that no check finds its drift.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangedValues {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    before: Vec<ValuesBefore>,
    /// With names in place of AWS ids. It is left out where that would change nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    readable: Option<ShownValues>,
}

impl ChangedValues {
    pub fn new(change: &Change, known: &KnownValues, readable: impl Fn(&Difference) -> Vec<Difference>) -> Self {
        let values = Self { before: known.before(change), readable: None };
        let shown = ShownValues::new(&values.differences(change), &values.previous(), readable);
        Self { readable: (shown != values.shown(change)).then_some(shown), ..values }
    }

    pub fn before(&self, set: &SetValue) -> Option<&ValuesBefore> {
        self.before.iter().find(|it| (&it.id, &it.field) == (&set.id, &set.field))
    }

    /// From each declared value to the one that `change` set.
    pub fn differences(&self, change: &Change) -> Vec<Difference> {
        let declared = |set| self.before(set).map(|it| it.declared.clone());
        change.sets.iter().map(|set| Difference::new(&set.field, declared(set), set.value.clone())).collect()
    }

    pub fn previous(&self) -> BTreeMap<String, Value> {
        self.before.iter().map(|it| (it.field.clone(), it.previous.clone())).collect()
    }

    pub fn shown(&self, change: &Change) -> ShownValues {
        self.readable.clone().unwrap_or_else(|| ShownValues::plain(&self.differences(change), &self.previous()))
    }
}

impl KnownValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn after<'d, Step: 'd>(&self, fields: &Fields, drifts: impl Iterator<Item = &'d Drift<Step>> + Clone) -> Self {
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
            let previous = self.previous(id, field, live).cloned().unwrap_or_default();
            let value = KnownValue { live: live.clone(), declared, previous };
            known.entry(id.clone()).or_default().insert(field.clone(), value);
        }
        Self(known)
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

    fn before(&self, change: &Change) -> Vec<ValuesBefore> {
        let known = change.sets.iter().filter_map(|set| Some((set, self.0.get(&set.id)?.get(&set.field)?)));
        let values = known.map(|(set, known)| ValuesBefore {
            id: set.id.clone(),
            field: set.field.clone(),
            previous: self.previous(&set.id, &set.field, &set.value).unwrap_or(&known.live).clone(),
            declared: known.declared.clone(),
        });
        values.collect()
    }
}
