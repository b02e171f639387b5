//! The three kinds of patch that kubectl sends.

use serde_json::Value;

use crate::cluster::api::{JSON_PATCH, MERGE_PATCH, Reply, STRATEGIC_PATCH, Status};
use crate::kinds::Kind;

pub fn apply(kind: &Kind, object: &Value, content_type: &str, patch: Value) -> Reply {
    let mut object = object.clone();
    match content_type {
        MERGE_PATCH => json_patch::merge(&mut object, &patch),
        JSON_PATCH => {
            let patch: json_patch::Patch =
                serde_json::from_value(patch).map_err(|error| Status::new(400, error.to_string()))?;
            json_patch::patch(&mut object, &patch).map_err(|error| Status::new(422, error.to_string()))?;
        }
        // An EndpointSlice has no lists that are merged.
        STRATEGIC_PATCH if kind.name == "EndpointSlice" => json_patch::merge(&mut object, &patch),
        STRATEGIC_PATCH if !kind.custom => merge_strategically(&mut object, &patch),
        _ => {
            let message = format!("the sandbox cannot apply {content_type} to {}; send a merge patch", kind.plural);
            return Err(Status::new(415, message));
        }
    }
    Ok(object)
}

/// A merge patch in which some lists are merged item by item. Directives about order are ignored.
fn merge_strategically(target: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        *target = patch.clone();
        return;
    };
    for (name, change) in changes.iter().filter(|(name, _)| !name.starts_with('$')) {
        let field = fields.entry(name).or_insert(Value::Null);
        match (field, change, merge_key(name, &change[0])) {
            (Value::Array(items), Value::Array(changes), Some(key)) => merge_items(items, changes, key),
            (field, ..) => merge_strategically(field, change),
        }
    }
}

fn merge_items(items: &mut Vec<Value>, changes: &[Value], key: &str) {
    for change in changes {
        if change["$patch"] == "delete" {
            items.retain(|item| item[key] != change[key]);
        } else if let Some(item) = items.iter_mut().find(|item| item[key] == change[key]) {
            merge_strategically(item, change);
        } else {
            items.push(change.clone());
        }
    }
}

fn merge_key(list: &str, item: &Value) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "ports" if item.get("containerPort").is_some() => Some("containerPort"),
        "ports" => Some("port"),
        _ => None,
    }
}
