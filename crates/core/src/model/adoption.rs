//! Edits to Kubernetes objects that would make a live state the declared one.

use json_patch::{Patch, PatchOperation};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Difference, Finding, Path};

#[derive(Default)]
pub struct Adoption {
    /// The drift that it was made from.
    pub findings: Vec<Finding>,
    pub drafts: Vec<Draft>,
    pub left: Vec<Left>,
    /// What else the edits bring about.
    pub notes: Vec<String>,
}

/// A difference that no edit covers.
#[derive(Debug, PartialEq, Serialize)]
pub struct Left {
    pub resource: Option<Path>,
    pub field: Option<String>,
    pub reason: String,
}

/// One object on its way to a new state, with the JSON Patch that gets it there.
#[derive(Clone)]
pub struct Draft {
    /// `None` for an object that has to be created.
    pub before: Option<Value>,
    pub after: Value,
    pub patch: Patch,
}

impl Adoption {
    pub fn leave(&mut self, finding: &Finding, difference: Option<&Difference>, reason: impl ToString) {
        let field = difference.map(|difference| difference.field.clone());
        let left = Left { resource: finding.resource.clone(), field, reason: reason.to_string() };
        if !self.left.contains(&left) {
            self.left.push(left);
        }
    }

    pub fn add(&mut self, draft: Draft) {
        self.drafts.extend((draft.before.as_ref() != Some(&draft.after)).then_some(draft));
    }
}

impl Draft {
    pub fn of(object: &Value) -> Self {
        Self { before: Some(object.clone()), after: object.clone(), patch: Patch::default() }
    }

    pub fn creating(object: Value) -> Self {
        Self { before: None, after: object, patch: Patch::default() }
    }

    pub fn get(&self, pointer: &str) -> &Value {
        self.after.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// Such as `HTTPRoute shop/cart`.
    pub fn title(&self) -> String {
        let [kind, namespace, name] = self.kind_and_names();
        format!("{kind} {namespace}/{name}")
    }

    pub fn kind_and_names(&self) -> [&str; 3] {
        ["/kind", "/metadata/namespace", "/metadata/name"].map(|pointer| self.get(pointer).as_str().unwrap_or_default())
    }

    /// Creates the maps above it as need be. `null` removes it.
    pub fn set(&mut self, pointer: &str, value: Value) {
        let (parent, key) = pointer.rsplit_once('/').expect("a pointer starts with a slash");
        match (self.get(pointer), &value) {
            (old, new) if old == new => {}
            (_, Value::Null) => self.apply(json!({"op": "remove", "path": pointer})),
            (Value::Null, _) if self.get(parent).is_null() => {
                self.set(parent, json!({key.replace("~1", "/").replace("~0", "~"): value}));
            }
            (Value::Null, _) => self.apply(json!({"op": "add", "path": pointer, "value": value})),
            _ => self.apply(json!({"op": "replace", "path": pointer, "value": value})),
        }
    }

    /// The key may have any character.
    pub fn set_member(&mut self, map: &str, key: &str, value: Value) {
        self.set(&format!("{map}/{}", key.replace('~', "~0").replace('/', "~1")), value);
    }

    pub fn push(&mut self, list: &str, item: Value) {
        match self.get(list).as_array().map(Vec::len) {
            Some(length) => self.set(&format!("{list}/{length}"), item),
            None => self.set(list, json!([item])),
        }
    }

    /// Later items first, so that each index is still the one that the caller saw.
    pub fn remove_items(&mut self, mut pointers: Vec<String>) {
        let indices = |pointer: &String| Vec::from_iter(pointer.split('/').filter_map(|it| it.parse::<usize>().ok()));
        pointers.sort_by_cached_key(|pointer| (indices(pointer), pointer.clone()));
        pointers.dedup();
        pointers.iter().rev().for_each(|pointer| self.set(pointer, Value::Null));
    }

    fn apply(&mut self, operation: Value) {
        let operation: PatchOperation = serde_json::from_value(operation).expect("it is well formed");
        json_patch::patch(&mut self.after, std::slice::from_ref(&operation)).expect("its parent exists");
        self.patch.0.push(operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patch_has_only_what_changes_and_leads_from_before_to_after() {
        let before = json!({"metadata": {}, "spec": {"rules": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10], "same": 1}});
        let mut draft = Draft::of(&before);
        draft.set("/spec/same", json!(1));
        draft.set_member("/metadata/annotations", "a.b/c~", json!("x"));
        draft.push("/spec/rules", json!(11));
        draft.remove_items(["/spec/rules/10", "/spec/rules/9"].map(str::to_owned).into());

        let spec = json!({"rules": [0, 1, 2, 3, 4, 5, 6, 7, 8, 11], "same": 1});
        let (mut patched, expected) = (before, json!({"metadata": {"annotations": {"a.b/c~": "x"}}, "spec": spec}));
        json_patch::patch(&mut patched, &draft.patch).unwrap();
        assert_eq!((&draft.after, &patched, draft.patch.len()), (&expected, &expected, 4));
    }
}
