//! Differences and earlier values as people read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Difference, is_same_value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShownValues {
    /// One for each value that differs.
    pub differences: Vec<Difference>,
    /// What undrift last saw before the live values, by the same names.
    pub previous: BTreeMap<String, Value>,
}

impl ShownValues {
    /// With the names and values that AWS has.
    pub fn plain(differences: &[Difference], previous: &BTreeMap<String, Value>) -> Self {
        Self::new(differences, previous, |difference| vec![difference.clone()])
    }

    /// `readable` may split a difference into several, and leave out the parts on which both sides agree.
    pub fn new(
        differences: &[Difference],
        previous: &BTreeMap<String, Value>,
        readable: impl Fn(&Difference) -> Vec<Difference>,
    ) -> Self {
        let mut shown = Self::default();
        for Difference { field, desired, live } in differences {
            let compare = |from: &Value, to: &Value| {
                let parts = readable(&Difference::new(field, from.clone(), to.clone()));
                Vec::from_iter(parts.iter().flat_map(Difference::leaves))
            };
            let mut own = compare(desired, live);
            if own.is_empty() {
                // A change that set the declared value still says what it set.
                let earlier = previous.get(field).filter(|it| !is_same_value(it, live));
                own = compare(earlier.unwrap_or(&Value::Null), live);
                own.iter_mut().for_each(|it| it.desired = it.live.clone());
            }
            if let Some(previous) = previous.get(field) {
                // Where the declared and the live part differ, the earlier one differs from at least one of them.
                let to_live =
                    compare(previous, live).into_iter().filter(|it| own.iter().any(|own| own.field == it.field));
                shown.previous.extend(to_live.map(|it| (it.field, it.desired)));
                if !is_same_value(previous, desired) {
                    shown.previous.extend(compare(desired, previous).into_iter().map(|it| (it.field, it.live)));
                }
            }
            shown.differences.extend(own);
        }
        shown.previous.retain(|_, value| !value.is_null());
        shown
    }

    /// The earlier values that were not simply the declared ones.
    pub fn undeclared_previous(&self) -> impl Iterator<Item = (&String, &Value)> {
        let is_declared = |field: &str, value| {
            self.differences.iter().any(|it| it.field == field && is_same_value(&it.desired, value))
        };
        self.previous.iter().filter(move |(field, value)| !is_declared(field, value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_part_that_differs_gets_its_earlier_value() {
        let earlier_values = |previous: Value| {
            let difference =
                Difference::new("weights", json!({"a": 8, "b": 1, "c": 1}), json!({"a": 0, "b": 9, "c": 1}));
            let shown = ShownValues::plain(&[difference], &[("weights".to_owned(), previous)].into());
            (
                json!(shown.previous),
                Vec::from_iter(shown.undeclared_previous().map(|(field, _)| field.clone())).join(" "),
            )
        };
        let as_declared = (json!({"weights.a": 8, "weights.b": 1}), String::new());
        assert_eq!(earlier_values(json!({"a": 8, "b": 1, "c": 1})), as_declared);
        let changed_twice = (json!({"weights.a": 0, "weights.b": 1, "weights.c": 9}), "weights.a weights.c".to_owned());
        assert_eq!(earlier_values(json!({"a": 0, "b": 1, "c": 9})), changed_twice);
        assert_eq!(earlier_values(json!("respond 503")), (json!({"weights": "respond 503"}), "weights".to_owned()));
    }
}
