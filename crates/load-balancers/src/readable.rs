//! Differences in words, with names in place of ARNs. Pure.

use serde_json::Value;
use undrift_core::{model::Difference, text::bare};

use crate::fields::{EGRESS, INGRESS, items, shares, text};

pub fn difference(Difference { field, desired, live }: &Difference) -> Vec<Difference> {
    if has_the_same_groups(desired, live) {
        let pairs = shares(desired).zip(shares(live)).filter(|(before, after)| before != after);
        let weight =
            |((arn, before), (_, after))| Difference::new(format!("weight of {}", group_name(arn)), before, after);
        return pairs.map(weight).collect();
    }
    let [desired, live] = [desired, live].map(|value| match (field.as_str(), value) {
        (_, Value::Null | Value::String(_)) => value.clone(),
        ("actions" | "defaultActions", _) => joined(items(value).map(action), ", then "),
        ("conditions", _) => joined(items(value).map(condition), " and "),
        _ if field.starts_with(INGRESS) || field.starts_with(EGRESS) => "allowed".into(),
        _ => scalars(value).join(", ").into(),
    });
    vec![Difference::new(field, desired, live)]
}

/// Whether two lists of actions differ only in their weights.
pub fn has_the_same_groups(a: &Value, b: &Value) -> bool {
    let others = |actions: &'_ Value| Vec::from_iter(items(actions).filter(|it| it["type"] != "forward").cloned());
    shares(a).count() > 1 && shares(a).map(|(arn, _)| arn).eq(shares(b).map(|(arn, _)| arn)) && others(a) == others(b)
}

pub fn group_name(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or(arn)
}

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> Value {
    Vec::from_iter(parts).join(separator).into()
}

fn action(action: &Value) -> String {
    let own = Value::Array(vec![action.clone()]);
    let groups = Vec::from_iter(shares(&own).map(|(arn, weight)| format!("{} (weight {weight})", group_name(arn))));
    match text(&action["type"]) {
        "forward" => format!("forward to {}", groups.join(", ")),
        kind => format!("{kind} {}", settings_of(action)),
    }
}

fn condition(condition: &Value) -> String {
    format!("{} {}", text(&condition["field"]), settings_of(condition))
}

fn settings_of(item: &Value) -> String {
    let members = item.as_object().into_iter().flatten();
    Vec::from_iter(members.filter(|(key, _)| key.ends_with("Config")).flat_map(|(_, it)| scalars(it))).join(", ")
}

fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::Array(all) => all.iter().flat_map(scalars).collect(),
        Value::Object(all) if all.len() == 1 => all.values().flat_map(scalars).collect(),
        Value::Object(all) => all.iter().map(|(key, it)| format!("{key} {}", scalars(it).join(" "))).collect(),
        scalar => vec![bare(scalar)],
    }
}
