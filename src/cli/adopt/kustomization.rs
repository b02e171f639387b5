//! What a kustomization does to a manifest, as far as that decides whether the manifest may be edited.

use std::path::Path;

use serde_json::Value;
use undrift_core::yaml;

use crate::cli::files;

const FILE_NAMES: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

pub fn is_one(path: &Path) -> bool {
    FILE_NAMES.iter().any(|name| path.ends_with(name))
}

pub fn namespace_beside(manifest: &Path) -> Option<String> {
    let text = FILE_NAMES.iter().find_map(|name| files::read(&manifest.with_file_name(name)).ok())?;
    Some(yaml::documents(&text).ok()?.first()?["namespace"].as_str()?.to_owned())
}

/// Whether `content`, from the file `path`, is a kustomization with a patch on `object` other than `manifest` itself.
pub fn patches(path: &Path, content: &Value, object: &Value, manifest: &Path) -> bool {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
    let is_aimed = |patch: &Value| match &patch["target"] {
        Value::Null => patch["patch"].as_str().is_some_and(|text| text.contains(kind) && text.contains(name)),
        // A target's name is a regular expression.
        target => [("kind", kind), ("name", name)]
            .iter()
            .all(|(key, own)| target[key].as_str().is_none_or(|it| it == *own || it.contains(['*', '|', '+', '[']))),
    };
    let is_itself = |patch: &Value| patch["path"].as_str().is_some_and(|it| path.with_file_name(it) == manifest);
    let mut all = ["patches", "patchesJson6902"].into_iter().filter_map(|key| content[key].as_array()).flatten();
    is_one(path) && all.any(|patch| is_aimed(patch) && !is_itself(patch))
}
