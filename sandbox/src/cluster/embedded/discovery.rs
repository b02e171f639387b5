//! The documents from which kubectl learns what the server offers.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::cluster::versions::ServedVersions;
use crate::kinds::{KINDS, Kind, group_version, root_path};

pub fn document(path: &str, versions: &ServedVersions) -> Option<Value> {
    let served: BTreeSet<_> =
        KINDS.iter().flat_map(|kind| versions.of(kind).iter().map(|version| (kind.group, version.as_str()))).collect();
    match path.trim_matches('/') {
        "version" => Some(json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0-sandbox"})),
        "api" => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
        "apis" => Some(groups(&served)),
        "openapi/v3" => {
            let roots = served.iter().map(|(group, version)| root_path(group, version));
            let link = |root: String| (root.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{root}")}));
            Some(json!({"paths": roots.map(link).collect::<Map<_, _>>()}))
        }
        path => {
            let root = path.strip_prefix("openapi/v3/").unwrap_or(path);
            let &(group, version) = served.iter().find(|(group, version)| root_path(group, version) == root)?;
            let members =
                KINDS.iter().filter(|kind| kind.group == group && versions.of(kind).iter().any(|it| it == version));
            Some(if root == path { resources(group, version, members) } else { open_api(root, version, members) })
        }
    }
}

fn groups(served: &BTreeSet<(&str, &str)>) -> Value {
    let names: BTreeSet<_> = served.iter().map(|(group, _)| *group).filter(|group| !group.is_empty()).collect();
    let group = |name: &str| {
        let versions: Vec<_> = served
            .iter()
            .filter(|(group, _)| *group == name)
            .map(|(group, version)| json!({"groupVersion": group_version(group, version), "version": version}))
            .collect();
        json!({"name": name, "preferredVersion": versions[0], "versions": versions})
    };
    json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": names.into_iter().map(group).collect::<Vec<_>>()})
}

fn resources<'a>(group: &str, version: &str, kinds: impl Iterator<Item = &'a Kind>) -> Value {
    let resource = |kind: &Kind| {
        json!({
            "name": kind.plural,
            "singularName": kind.name.to_lowercase(),
            "shortNames": kind.short_names,
            "kind": kind.name,
            "namespaced": kind.namespaced,
            "verbs": ["create", "delete", "get", "list", "patch", "update"],
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": group_version(group, version),
        "resources": kinds.map(resource).collect::<Vec<_>>(),
    })
}

/// Says only that the server validates fields, which stops kubectl from asking for schemas to do so itself.
fn open_api<'a>(root: &str, version: &str, kinds: impl Iterator<Item = &'a Kind>) -> Value {
    let path = |kind: &Kind| {
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": kind.group, "version": version, "kind": kind.name},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
            "requestBody": {"content": {"application/merge-patch+json": {}}},
        });
        (format!("/{root}/{}/{{name}}", kind.plural), json!({"patch": patch}))
    };
    json!({
        "openapi": "3.0.0",
        "info": {"title": "undrift-sandbox", "version": version},
        "paths": kinds.map(path).collect::<Map<_, _>>(),
        "components": {"schemas": {}},
    })
}
