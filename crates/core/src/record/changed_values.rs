//! What the journal keeps beside a change, for the case that no check finds its drift.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::OwnerRecord;
use crate::{
    domain::{DomainMemory, DomainModel},
    evidence::ValuesBefore,
    model::{Change, Difference, Path, SetValue, ShownValues, is_same_value},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangedValues {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    before: Vec<ValuesBefore>,
    /// With names in place of AWS ids. It is left out where that would change nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    readable: Option<ShownValues>,
    /// The innermost known resource that the call named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Path>,
}

impl ChangedValues {
    pub fn new<M: DomainModel>(change: &Change, OwnerRecord { values, memory, .. }: &OwnerRecord<M::Memory>) -> Self {
        let named = memory.ids_by_path().into_iter().filter(|(_, id)| change.resources.contains(id));
        let resource =
            named.map(|(path, _)| path).reduce(|outer, path| if outer.contains(&path) { path } else { outer });
        let values = Self { before: values.before(change), readable: None, resource };
        let shown = ShownValues::new(&values.differences(change), &values.previous(), |it| M::readable(memory, it));
        Self { readable: (shown != values.shown(change)).then_some(shown), ..values }
    }

    /// Why the change has no finding, as far as its values tell.
    pub fn effect(&self, change: &Change) -> &'static str {
        let known = Vec::from_iter(change.sets.iter().filter_map(|set| Some((&set.value, self.before(set)?))));
        let is_all_known = !known.is_empty() && known.len() == change.sets.len();
        match known.iter().find(|(value, before)| !is_same_value(value, &before.declared)) {
            None if is_all_known => "it set the declared values",
            None => "no drift was traced to it",
            Some(_) if known.iter().all(|(value, before)| is_same_value(value, &before.previous)) => {
                "undrift had found these values there already"
            }
            Some((_, before)) if before.declared.is_null() => "no spec declares what it set",
            Some(_) => "it led to no new finding: its values were gone before a read, or were there already",
        }
    }

    fn before(&self, set: &SetValue) -> Option<&ValuesBefore> {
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
