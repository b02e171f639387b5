//! From an edit of the cluster's object to the smallest one of the object in a file.

use serde_json::{Value, json};
use undrift_core::model::Draft;

use super::editor::{self, Syntax, value_of};

const ANNOTATIONS: &str = "/metadata/annotations";

pub fn draft_for_file(in_file: &Value, draft: &Draft) -> Draft {
    let mut file = Draft::of(in_file);
    for operation in draft.patch.iter() {
        let pointer = operation.path().as_str();
        let top = Vec::from_iter(pointer.split('/').take(3)).join("/");
        // A list that the file leaves to its default, or to a base, can only be given whole.
        if in_file.pointer(&top).is_none_or(Value::is_null) && draft.get(&top).is_array() {
            file.set(&top, draft.get(&top).clone());
        } else {
            set_leaves(&mut file, pointer, value_of(operation).unwrap_or(&Value::Null));
        }
    }
    if *file.get(ANNOTATIONS) == json!({}) && in_file.pointer(ANNOTATIONS) != Some(&json!({})) {
        file.set(ANNOTATIONS, Value::Null);
    }
    file
}

/// Touches only what differs. No list that an adoption replaces has an order that counts.
fn set_leaves(file: &mut Draft, pointer: &str, new: &Value) {
    match (file.get(pointer).clone(), new) {
        (Value::Object(old), Value::Object(members)) => {
            for key in members.keys().chain(old.keys().filter(|key| !members.contains_key(*key))) {
                set_leaves(file, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), &new[key]);
            }
        }
        (Value::Array(old), Value::Array(items)) => {
            let mut added = items.clone();
            let stays = |item: &Value| added.iter().position(|it| it == item).map(|at| added.remove(at)).is_some();
            let staying = Vec::from_iter(old.iter().map(stays));
            let mut spare = (0..old.len()).filter(|index| !staying[*index]).map(|index| format!("{pointer}/{index}"));
            for item in added {
                match spare.next() {
                    Some(place) => set_leaves(file, &place, &item),
                    None => file.push(pointer, item),
                }
            }
            file.remove_items(spare.collect());
        }
        (Value::String(old), Value::String(text)) => {
            file.set(pointer, with_layout_of(&old, text).map_or_else(|| new.clone(), Value::from));
        }
        _ => file.set(pointer, new.clone()),
    }
}

/// For a text that is JSON, such as an auth policy.
fn with_layout_of(old: &str, new: &str) -> Option<String> {
    let [before, after] = [old, new].map(|text| text.parse().ok().filter(Value::is_object));
    let mut inner = Draft::of(&before?);
    set_leaves(&mut inner, "", &after?);
    editor::edited(old, Syntax::Json, 0, "", &inner).ok()
}
