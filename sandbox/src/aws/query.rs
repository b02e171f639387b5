//! Gives the flat text fields of a query request the shape that a call in process has.

use std::collections::BTreeMap;

use serde_json::Value;

/// The only members read here that are not text.
const NUMBERS: [&str; 2] = ["PageSize", "Port"];

/// `Names.member.1` becomes an item of `Names`. An item that is a structure stays flat: `{"SubnetId": ...}`.
pub fn structure(flat: &Value) -> Value {
    let mut input = serde_json::Map::new();
    let mut lists = BTreeMap::<&str, BTreeMap<usize, Value>>::new();
    for (name, value) in flat.as_object().into_iter().flatten() {
        match list_item(name) {
            Some((list, index, "")) => {
                lists.entry(list).or_default().insert(index, value.clone());
            }
            Some((list, index, member)) => {
                let item = lists.entry(list).or_default().entry(index).or_default();
                if item.is_null() || item.is_object() {
                    item[member] = value.clone();
                }
            }
            // This is how an empty list is sent.
            None if value == "" => {}
            None => {
                let number = value.as_str().filter(|_| NUMBERS.contains(&name.as_str())).map(str::parse::<i64>);
                input.insert(name.clone(), number.and_then(Result::ok).map_or_else(|| value.clone(), Value::from));
            }
        }
    }
    input.extend(lists.into_iter().map(|(name, items)| (name.to_owned(), items.into_values().collect())));
    input.into()
}

fn list_item(name: &str) -> Option<(&str, usize, &str)> {
    let (list, rest) = name.split_once(".member.")?;
    let (index, member) = rest.split_once('.').unwrap_or((rest, ""));
    Some((list, index.parse().ok()?, member))
}
