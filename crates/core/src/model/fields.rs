//! The declared and the live value of each of an owner's fields, as digests.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Path, json};
use crate::digest;

/// The digest of a field that is not there.
pub const ABSENT: &str = "";
/// The digest of a pod's target that is there.
pub const PRESENT: &str = "1";

#[derive(Default)]
pub struct Fields {
    pub declared: BTreeMap<Path, Values>,
    /// By id.
    pub live: BTreeMap<String, LiveResource>,
    /// Only some resources and fields were compared, so nothing follows from one that is not listed.
    pub is_partial: bool,
}

pub struct LiveResource {
    /// `None` for a resource that the spec does not declare.
    pub path: Option<Path>,
    pub values: Values,
}

/// One resource's fields. Each has the name that a drift of it has in its scope.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<String, Value>);

#[derive(Clone)]
struct Value {
    digest: String,
    /// It comes and goes with pods.
    churns: bool,
    /// Its name and its value as a difference has them, if events set it by value.
    plain: Option<(String, serde_json::Value)>,
}

/// A field's name as it is stored. A tag's may have over a hundred characters.
pub fn key_of(name: &str) -> String {
    digest::short(&name)
}

impl Values {
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(key_of(name), Value { digest: digest::short(&value), churns: false, plain: None });
        self
    }

    /// As `with`, for a field whose value is worth having in the journal.
    pub fn with_plain(self, name: &str, value: impl Serialize) -> Self {
        self.with(name, &value).shown_as(name, json(&value))
    }

    pub fn shown_as(mut self, name: &str, value: serde_json::Value) -> Self {
        self.0.entry(key_of(name)).and_modify(|it| it.plain = Some((name.to_owned(), value)));
        self
    }

    pub fn plain(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        self.0.values().filter_map(|it| it.plain.as_ref().map(|(name, value)| (name, value)))
    }

    pub fn with_optional(self, name: &str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |values, value| values.with(name, value))
    }

    pub fn with_tags<'t>(self, tags: impl IntoIterator<Item = (&'t String, &'t String)>) -> Self {
        tags.into_iter().fold(self, |values, (name, value)| values.with(&format!("tag {name}"), value))
    }

    /// Each is either there or not.
    pub fn with_churning(mut self, names: impl IntoIterator<Item = String>) -> Self {
        let present = Value { digest: PRESENT.to_owned(), churns: true, plain: None };
        self.0.extend(names.into_iter().map(|name| (key_of(&name), present.clone())));
        self
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or(ABSENT, |value| &value.digest)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn churns(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.churns)
    }
}

impl Fields {
    pub fn declare(&mut self, path: Path, values: Values) {
        self.declared.insert(path, values);
    }

    pub fn observe(&mut self, ids_by_path: &BTreeMap<Path, String>, id: &str, values: Values) {
        let path = ids_by_path.iter().find(|(_, known)| *known == id).map(|(path, _)| path.clone());
        self.live.insert(id.to_owned(), LiveResource { path, values });
    }

    pub fn declared_value(&self, path: &Path, key: &str) -> &str {
        self.declared.get(path).map_or(ABSENT, |values| values.get(key))
    }

    pub fn is_declared(&self, path: &Path, name: &str) -> bool {
        self.declared_value(path, &key_of(name)) != ABSENT
    }

    pub fn live_value(&self, id: &str, key: &str) -> &str {
        self.live.get(id).map_or(ABSENT, |live| live.values.get(key))
    }

    /// The path and the id of the live resource that `path` lies directly under.
    pub fn parent_of(&self, path: &Path) -> Option<(&Path, &str)> {
        let with_paths = self.live.iter().filter_map(|(id, live)| Some((live.path.as_ref()?, id.as_str())));
        // Of two paths that contain the same one, the longer sorts last.
        with_paths.filter(|(parent, _)| *parent != path && parent.contains(path)).max()
    }
}
